"""Start a head from a convex fit, so that the seed matters little.

A cell's vector gets two parts. The first is a logistic regression's logits, which tell the classes apart.
The second is the leading principal components of what those leave unsaid, which tell one class's looks
apart. Each class's prototypes start at the centres of its clusters.

The regression is fitted to each tile's mean. With masks, every cell shows the stone, so the regions' is
fitted to single cells, and to those of mixed stones too: such a cell shows one of the laboratory's types.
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
_MIXED_WEIGHT = 0.6  # of a mixed stone's tile, beside an average pure one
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
    addons, allowed = head.addons, nn.functional.one_hot(labels, len(by_class)).bool()
    taught = [(view, allowed, weights) for view in seen]
    for scale, addon in enumerate(addons):
        by_cell = tiles.preprocessing.finds_stone and not scale
        mixed = [_mixed(source, tiles, weights.mean() * len(seen))] if by_cell and len(tiles.mixed) else []
        rows, types, shares = map(torch.cat, zip(*taught, *mixed, strict=True))
        rows = rows[:, 1:] if by_cell else rows[:, :1]
        types, shares = (part.repeat_interleave(rows.shape[1], dim=0) for part in (types, shares))
        inputs, looks = (
            head.standardise(values).chunk(len(addons), dim=1)[scale].contiguous()
            for values in (rows.flatten(0, 1), cells)
        )
        weight, bias = _regression(inputs, types, shares, recipe)
        addon.get_submodule("0").load_state_dict(_embedding(looks, torch.cat([weight, bias[None]]), recipe))

    z, owners = head.embed(cells[:, None])[:, 0], labels.repeat_interleave(_CELLS)
    for members in head.kinds():
        own = z[owners == head.owners[members[0]]].chunk(len(addons), dim=1)[int(head.whole[members[0]])]
        head.prototypes[members] = cluster(own, len(members))


def _mixed(source: FeatureSource, tiles: TileSet, pure_weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mixed stones' rows, as from `_read`, with the types that each may show and its weight."""
    indices = tiles.mixed[:: 1 + len(tiles.mixed) // _MOST_TILES]
    types = torch.from_numpy(tiles.types[indices]).to(pure_weight.device)
    return _read(source, indices, PLAIN, types.device), types, _MIXED_WEIGHT * pure_weight.expand(len(types))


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
    inputs: Tensor, allowed: Tensor, weights: Tensor, recipe: NetworkRecipe
) -> tuple[Tensor, Tensor]:
    """C × K weights and K biases. `allowed` is N × K: the classes of which an input may be."""
    weight = inputs.new_zeros(inputs.shape[1], allowed.shape[1]).requires_grad_()
    bias = torch.zeros_like(weight[0]).requires_grad_()
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        losses = (
            -(inputs @ weight + bias).log_softmax(dim=1).masked_fill(~allowed, -torch.inf).logsumexp(dim=1)
        )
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
