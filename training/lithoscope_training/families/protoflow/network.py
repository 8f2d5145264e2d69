"""The flow and its Gaussian mixtures as one model, and its inverse.

Shapes: N tiles of side S, C classes, K prototypes a class, P = C K, and d dimensions.
"""

from math import log, pi

import torch
from torch import Tensor, nn
from torch.nn import functional

from lithoscope.bundle.session import BACKDROP, BITS
from lithoscope_training.core.family import PrototypeNetwork
from lithoscope_training.families.protoflow.flow import LEVELS, Flow
from lithoscope_training.families.protoflow.recipe import GRID, FlowNetworkRecipe

_SEEN = 4  # of a level's last couplings give features
_FLOOR = 0.05


class GaussianMixtures(nn.Module):
    """For each class, a mixture of K diagonal Gaussians. Each Gaussian is a prototype."""

    def __init__(self, classes: int, components: int, dimensions: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(classes, components, dimensions))
        self.log_deviations = nn.Parameter(torch.zeros(classes, components, dimensions))
        self.shares = nn.Parameter(torch.zeros(classes, components))  # π, before the softmax

    @property
    def log_weights(self) -> Tensor:
        return self.shares.log_softmax(dim=1)

    def start(self, label: int, z: Tensor) -> None:
        """Begin a class's means at those of K even parts of its latents, cut across their widest direction.

        Clustering would give an odd image a prototype of its own, which could then be drawn.
        """
        along = torch.linalg.svd(z - z.mean(dim=0), full_matrices=False)[0][:, 0]
        parts = z[along.argsort()].tensor_split(self.shares.shape[1])
        self.means[label] = torch.stack([part.mean(dim=0) for part in parts])

    def forward(self, z: Tensor) -> Tensor:
        """ln N(z; μ, Σ): N × d → N × C × K. The square is multiplied out, to spare N × C × K × d values."""
        means, log_deviations = self.means.flatten(0, 1), self.log_deviations.flatten(0, 1)
        precisions = (-2 * log_deviations).exp()
        constant = (means.square() * precisions / 2 + log_deviations + log(2 * pi) / 2).sum(dim=1)
        densities = z @ (means * precisions).T - z.square() @ precisions.T / 2 - constant
        return densities.view(-1, *self.shares.shape)

    def by_class(self, densities: Tensor) -> Tensor:
        """ln p(z | class), N × C, from the components' N × C × K."""
        return (densities + self.log_weights).logsumexp(dim=2)

    def diversity(self) -> Tensor:
        """Minus the mean, over the pairs within a class, of a squared Hellinger distance per dimension:

        1 − (|Σ₁|^¼ |Σ₂|^¼ / |S|^½)^(1/d) · exp(−ΔᵀS⁻¹Δ / 8d), with S = (Σ₁ + Σ₂) / 2 and Δ = μ₁ − μ₂.

        The determinants themselves would overflow, so they stay logarithms.
        """
        count = self.shares.shape[1]
        first, second = torch.triu_indices(count, count, offset=1, device=self.shares.device)
        one, other = self.log_deviations[:, first], self.log_deviations[:, second]
        log_s = torch.logaddexp(2 * one, 2 * other) - log(2)
        gap = (self.means[:, first] - self.means[:, second]).square() * (-log_s).exp()
        return ((one + other - log_s) / 2 - gap / 8).mean(dim=2).expm1().mean()


class ProtoFlow(PrototypeNetwork):
    """Calling it gives what the exported graph gives: see `lithoscope.families.protoflow`."""

    MORE_OUTPUTS = BITS, BACKDROP
    noise: Tensor
    mean_tile: Tensor  # not named as its output is: ONNX would have two values of one name

    def __init__(self, recipe: FlowNetworkRecipe, classes: int) -> None:
        super().__init__()
        self.scale, self._colour, side = recipe.scale, recipe.colour, recipe.input_size
        channels = 3 if recipe.colour else 1
        self.flow = Flow(channels, side, recipe.steps, recipe.widths, recipe.overview_width)
        # Checkpoints store the Gaussian mixtures under this name.
        self.mixtures = GaussianMixtures(classes, recipe.prototypes_per_class, self.flow.dimensions)
        # Training spreads each pixel over its level with new noise. Without any, a flat area would be
        # unlike all that the flow has seen, so serving adds this one draw, and its answers repeat.
        self.register_buffer("noise", torch.rand(channels, side, side))
        self.register_buffer("mean_tile", torch.zeros(side, side, 3, dtype=torch.uint8))

    def values(self, pixels: Tensor, *, fresh_noise: bool = False) -> Tensor:
        """N × S × S × 3 bytes as the flow takes them."""
        values = pixels.permute(0, 3, 1, 2).float()
        values = values.contiguous() if self._colour else values.mean(dim=1, keepdim=True).round()
        return values + (torch.rand_like(values) if fresh_noise else self.noise)

    def bits(self, log_likelihood: Tensor) -> Tensor:
        return log_likelihood / (-self.flow.dimensions * log(2))

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        z, log_det, hidden = self.flow(self.values(pixels))
        joint = (self.mixtures(z) + self.mixtures.log_weights).flatten(1)
        count, classes = joint.shape[1], len(self.mixtures.shares)
        median = joint.sort(dim=1).values[:, (count - 1) // 2 : count // 2 + 1].mean(dim=1, keepdim=True)
        features = _on_grid(hidden)
        return (
            (joint - median) / self.scale,
            features,
            *([self.stone(features.permute(0, 2, 3, 1))] if self.stone else []),
            self.bits(joint.logsumexp(dim=1) - log(classes) + log_det),
            self.mean_tile.clone(),
        )


class Inverse(nn.Module):
    """What `lithoscope.bundle.session.Decoder` runs."""

    def __init__(self, network: ProtoFlow) -> None:
        super().__init__()
        self.flow, self.mixtures = network.flow, network.mixtures

    def forward(self, blends: Tensor, noise: Tensor) -> Tensor:
        means, deviations = self.mixtures.means, self.mixtures.log_deviations.exp()
        values = self.flow.inverse(blends @ means.flatten(0, 1) + blends @ deviations.flatten(0, 1) * noise)
        return values.clamp(0, LEVELS - 1).expand(-1, 3, -1, -1).permute(0, 2, 3, 1).to(torch.uint8)


def _on_grid(hidden: list[list[Tensor]]) -> Tensor:
    """Each cell's features, as logarithms: a few strong responses must not set what is familiar."""
    levels = []
    for layers in hidden:
        step = max(1, layers[0].shape[2] // GRID)
        pooled = torch.cat([functional.avg_pool2d(maps, step) for maps in layers[-_SEEN:]], dim=1)
        levels.append(functional.interpolate(pooled, (GRID, GRID), mode="bilinear"))
    return (torch.cat(levels, dim=1) / _FLOOR).log1p()
