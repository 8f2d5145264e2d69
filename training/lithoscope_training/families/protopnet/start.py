"""Start a head from a convex fit, so that the seed matters little.

A cell's vector gets two parts. The first is a logistic regression's logits, which tell the classes apart.
The second is the leading principal components of what those leave unsaid, which tell one class's looks
apart. Each class's prototypes start at the centres of its clusters.
"""

import numpy as np
import torch
from torch import Tensor, nn

from lithoscope.image.arrays import FloatArray
from lithoscope_training.core.trainer import batches
from lithoscope_training.data.tiles import TileSet
from lithoscope_training.families.protopnet.network import PrototypeHead
from lithoscope_training.families.protopnet.recipe import NetworkRecipe
from lithoscope_training.features.source import PLAIN, FeatureSource

_MOST_TILES = 4000  # in each view
_CELLS = 3  # of each tile stand for its looks
_ITERATIONS = 30
_TINY = 1e-6


@torch.no_grad()
def start_head(
    head: PrototypeHead, source: FeatureSource, tiles: TileSet, weights: Tensor, recipe: NetworkRecipe
) -> None:
    """`weights` has one entry for each of the tiles."""
    by_class = [tiles.train[tiles.labels[tiles.train] == k] for k in range(head.last.out_features)]
    most = _MOST_TILES // len(by_class)
    indices = np.sort(np.concatenate([own[:: 1 + len(own) // most] for own in by_class]))
    seen = [_read(source, indices, view, head.owners.device) for view in source.fixed_views]
    means, cells = torch.cat([view[:, 0] for view in seen]), seen[PLAIN][:, 1:].flatten(0, 1)
    labels, weights = torch.from_numpy(tiles.labels[indices]).to(weights.device), weights[indices]
    weights = weights / labels.bincount(weights)[labels]
    head.standardise.fit(means)
    addons = head.addons
    parts = (head.standardise(values).chunk(len(addons), dim=1) for values in (means, cells))
    for addon, own_means, own_cells in zip(addons, *parts, strict=True):
        weight, bias = _regression(own_means, labels.repeat(len(seen)), weights.repeat(len(seen)), recipe)
        layer = addon.get_submodule("0")
        layer.load_state_dict(_embedding(own_cells, torch.cat([weight, bias[None]]), recipe))

    z, owners = head.embed(cells[:, None])[:, 0], labels.repeat_interleave(_CELLS)
    for members in head.kinds():
        own = z[owners == head.owners[members[0]]].chunk(len(addons), dim=1)[int(head.whole[members[0]])]
        head.prototypes[members] = cluster(own, len(members))


def _read(source: FeatureSource, indices: FloatArray, view: int, device: torch.device) -> Tensor:
    """N × (1 + a few) × C: each tile's mean over the cells that count, and some of those cells."""
    found = [torch.empty(0, 1 + _CELLS, source.channels, device=device)]  # a process may have no tiles
    for part in batches(source.processes.shard(indices), 64):
        features, counted = source.cached(part, view)
        counts = counted.sum(dim=1, keepdim=True)
        ranks = (torch.arange(_CELLS, device=device) + 0.5) * counts / _CELLS
        chosen = torch.searchsorted(counted.cumsum(dim=1), ranks.long() + 1)
        some = features.take_along_dim(chosen[..., None], dim=1)
        found.append(torch.cat([(counted / counts)[:, None] @ features, some], dim=1))
    return source.processes.gather_rows(indices, torch.cat(found))


@torch.enable_grad()
def _regression(
    inputs: Tensor, labels: Tensor, weights: Tensor, recipe: NetworkRecipe
) -> tuple[Tensor, Tensor]:
    """C × K weights and K biases."""
    weight = inputs.new_zeros(inputs.shape[1], int(labels.max()) + 1).requires_grad_()
    bias = torch.zeros_like(weight[0]).requires_grad_()
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        losses = nn.functional.cross_entropy(inputs @ weight + bias, labels, reduction="none")
        total = losses @ weights / weights.sum() + recipe.regression_penalty / 2 * weight.square().sum()
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)
    return weight.detach(), bias.detach()


def _embedding(cells: Tensor, regression: Tensor, recipe: NetworkRecipe) -> dict[str, Tensor]:
    """A linear layer's tensors. Maps are (C + 1) × outputs here, with the bias in the last row."""
    inputs = nn.functional.pad(cells, (0, 1), value=1.0)

    def scaled(linear: Tensor, length: float) -> Tensor:
        return linear * length / (inputs @ linear).square().sum(dim=1).mean().sqrt().clamp(min=_TINY)

    rank = min(regression.shape[1] - 1, recipe.dimensions)  # the logits sum to 0
    telling = scaled(regression @ _principal_axes(inputs @ regression, rank), 1)
    given = nn.functional.pad(telling, (0, 1))
    given[-1, -1] = 1
    explained = torch.linalg.pinv(inputs @ given) @ cells
    unsaid = torch.eye(inputs.shape[1], cells.shape[1], device=cells.device) - given @ explained
    looks = unsaid @ _principal_axes(cells - inputs @ given @ explained, recipe.dimensions - rank)
    looks = looks / (inputs @ looks).std(dim=0, correction=0).sqrt().clamp(min=0.1)  # half whitened
    linear = torch.cat([telling, scaled(looks, recipe.appearance_weight)], dim=1)
    return {"weight": linear[:-1].T, "bias": linear[-1]}


def _principal_axes(points: Tensor, count: int) -> Tensor:
    """C × count, the widest first, and zeros where there are too few."""
    axes = torch.linalg.eigh(points.T @ points)[1].flip(1)[:, :count]
    return nn.functional.pad(axes, (0, count - axes.shape[1]))


def cluster(points: Tensor, count: int) -> Tensor:
    """k-means on the sphere, from equal parts along the points' widest axis."""
    along = (points @ _principal_axes(points - points.mean(dim=0), 1))[:, 0]
    members = along.argsort().argsort() * count // len(points)
    for _ in range(_ITERATIONS):
        sums = nn.functional.one_hot(members, count).T.to(points) @ points
        centres = nn.functional.normalize(sums + _TINY * points.mean(dim=0))
        members = (points @ centres.T).argmax(dim=1)
    return centres
