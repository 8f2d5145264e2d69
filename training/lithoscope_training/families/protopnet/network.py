"""ProtoPNet (Chen et al., 2019).

Shapes: N tiles, L cells, C channels, D dimensions, P prototypes, K classes.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from lithoscope.bundle.manifest import Preprocessing
from lithoscope.bundle.session import CELLS, PROTOTYPES
from lithoscope_training.core.family import PrototypeNetwork
from lithoscope_training.core.stone_head import Standardise
from lithoscope_training.families.protopnet.recipe import NetworkRecipe, ProtoPNetRecipe
from lithoscope_training.features.backbone import Backbone


class Output(NamedTuple):
    logits: Tensor  # N × K
    nearest: Tensor  # N × P: squared distance from each prototype to its best cell
    centres: Tensor  # N × D for each scale: each tile's cells, averaged
    maps: Tensor = torch.empty(0)  # N × L × P similarities
    counted: Tensor = torch.empty(0)  # N × L


class _UnitLength(nn.Module):
    def forward(self, cells: Tensor) -> Tensor:
        return nn.functional.normalize(cells, dim=-1)


def _addon(channels: int, recipe: NetworkRecipe) -> nn.Sequential:
    """Linear layers on cells, which are the paper's 1×1 convolutions."""
    first = nn.Linear(channels, recipe.dimensions)
    if recipe.addon == "normalised":
        return nn.Sequential(first, _UnitLength())
    second = nn.Linear(recipe.dimensions, recipe.dimensions)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)
    return nn.Sequential(first, nn.ReLU(), second, nn.Sigmoid())


class PrototypeHead(nn.Module):
    """Everything after the backbone.

    With two scales, a cell's channels are its own and then the whole tile's. Each half has its own add-on and
    its own prototypes, so a cell's vector has 2D entries.
    """

    owners: Tensor  # P class indices
    whole: Tensor  # P: whether a prototype is of the whole tile

    def __init__(self, channels: int, classes: int, recipe: NetworkRecipe) -> None:
        super().__init__()
        self.epsilon, self.pooled_cells = recipe.epsilon, recipe.pooled_cells
        self.standardise = Standardise(channels)
        self._on_sphere, counts = recipe.addon == "normalised", recipe.counts
        self.addon = _addon(channels // len(counts), recipe)
        self.whole_addon = _addon(channels // 2, recipe) if len(counts) > 1 else None
        whole = torch.arange(sum(counts)).repeat(classes) >= counts[0]
        self.register_buffer("owners", torch.arange(classes).repeat_interleave(sum(counts)))
        self.register_buffer("whole", whole, persistent=len(counts) > 1)
        shape = len(self.owners), recipe.dimensions
        self.prototypes = nn.Parameter(
            nn.functional.normalize(torch.randn(shape)) if self._on_sphere else torch.rand(shape)
        )
        self.last = nn.Linear(len(self.owners), classes, bias=recipe.bias)
        each = recipe.class_weight / torch.tensor(counts)[whole.long()] if recipe.class_weight else 1.0
        with torch.no_grad():
            self.last.weight.copy_(each * torch.where(self.own(), 1.0, recipe.cross_class_weight))
            if recipe.bias:
                self.last.bias.zero_()

    @torch.no_grad()
    def keep(self, indices: Sequence[int]) -> None:
        """Drop every other prototype, with its column of the last layer. An index may repeat."""
        chosen = list(indices)
        self.owners, self.whole = self.owners[chosen], self.whole[chosen]
        self.prototypes = nn.Parameter(self.prototypes[chosen])
        self.last.weight, self.last.in_features = nn.Parameter(self.last.weight[:, chosen]), len(chosen)

    @property
    def addons(self) -> list[nn.Sequential]:
        """One for each scale."""
        return [self.addon] if self.whole_addon is None else [self.addon, self.whole_addon]

    @property
    def kind(self) -> Tensor:
        """P numbers, which are equal for the prototypes of one class and scale."""
        return 2 * self.owners + self.whole

    def kinds(self) -> list[list[int]]:
        """The prototypes of each kind, in their order."""
        return [(self.kind == kind).nonzero()[:, 0].tolist() for kind in self.kind.unique()]

    def own(self) -> Tensor:
        """K × P: whether a prototype belongs to a class."""
        return torch.arange(self.last.out_features, device=self.owners.device)[:, None] == self.owners

    def embed(self, features: Tensor) -> Tensor:
        """N × L × C to cells z."""
        statistics = (part.chunk(len(self.addons)) for part in self.standardise.buffers())
        inputs, scales = features.chunk(len(self.addons), dim=-1), list[Tensor]()
        for (first, *rest), part, mean, deviation in zip(self.addons, inputs, *statistics, strict=True):
            # Standardising the layer's weights in place of its many inputs is the same, and far quicker.
            weight = cast("Tensor", first.weight) / deviation
            part = part[:, :1] if scales else part  # the whole tile's are alike in all its cells
            cells = nn.functional.linear(part, weight, cast("Tensor", first.bias) - weight @ mean)
            for layer in rest:
                cells = layer(cells)
            scales.append(cells.expand(-1, features.shape[1], -1))
        return torch.cat(scales, dim=-1)

    def at_own_scale(self, z: Tensor) -> Tensor:
        """P × D, from one cell for each prototype."""
        scales = z.chunk(len(self.addons), dim=-1)
        return torch.where(self.whole[:, None], scales[-1], scales[0])

    def distances(self, z: Tensor) -> Tensor:
        """d = ‖z − p‖², N × L × P."""
        scales = [self._distances(part) for part in z.chunk(len(self.addons), dim=-1)]
        return scales[0] if len(scales) == 1 else torch.where(self.whole, scales[1], scales[0])

    def _distances(self, z: Tensor) -> Tensor:
        p = nn.functional.normalize(self.prototypes) if self._on_sphere else self.prototypes
        if not self.training:  # the quick form below cancels badly near 0, where similarity is steepest
            return (z[:, :, None] - p).square().sum(dim=-1)
        if not self._on_sphere:
            z, p = z - 0.5, p - 0.5
        return (z.square().sum(dim=-1, keepdim=True) - 2 * z @ p.T + p.square().sum(dim=-1)).relu()

    def similarity(self, d: Tensor) -> Tensor:
        return torch.log((d + 1) / (d + self.epsilon))

    def scores(self, d: Tensor, counted: Tensor) -> Tensor:
        """N × P: the mean similarity of the best cells among those that count (N × L)."""
        return self._pool(self.similarity(d), counted)

    def _pool(self, maps: Tensor, counted: Tensor) -> Tensor:
        k = min(self.pooled_cells, maps.shape[1])
        best = (maps * counted[..., None]).topk(k, dim=1).values
        return best.sum(dim=1) / counted.sum(dim=1, keepdim=True).clamp(max=k)

    def forward(self, features: Tensor, counted: Tensor) -> Output:
        z = self.embed(features)
        d = self.distances(z)
        maps = self.similarity(d)
        return Output(
            logits=self.last(self._pool(maps, counted)),
            nearest=d.masked_fill(~counted[..., None], torch.inf).amin(dim=1),
            centres=(z * counted[..., None]).sum(dim=1) / counted.sum(dim=1, keepdim=True),
            maps=maps,
            counted=counted,
        )


def backbone_of(
    recipe: ProtoPNetRecipe, preprocessing: Preprocessing, *, pretrained: bool = True
) -> Backbone:
    isolated, whole = recipe.network.isolated_cells, recipe.two_scales
    return Backbone(recipe.backbone, preprocessing, pretrained=pretrained, isolated=isolated, whole=whole)


class ProtoPNet(PrototypeNetwork):
    """Calling it gives what a served `Network` gives: see `lithoscope.bundle.session`."""

    MORE_OUTPUTS = (CELLS, PROTOTYPES)

    def __init__(
        self, recipe: ProtoPNetRecipe, preprocessing: Preprocessing, classes: int, *, pretrained: bool
    ) -> None:
        super().__init__()
        self.grid = preprocessing.grid
        self.backbone = backbone_of(recipe, preprocessing, pretrained=pretrained)
        self.head = PrototypeHead(self.backbone.channels, classes, recipe.network)
        self.refits = nn.ModuleList()  # more heads, which only calibration runs

    @property
    def heads(self) -> list[PrototypeHead]:
        """The one that serves, and then the refitted ones."""
        return [self.head, *cast("Iterable[PrototypeHead]", self.refits)]

    def _in_context(self, features: Tensor) -> Tensor:
        """An isolated cell may not show whether it is stone, so it gets its neighbourhood's mean as well."""
        if not self.backbone.isolated:
            return features
        maps = features.transpose(1, 2).unflatten(2, (self.grid, self.grid))
        around = nn.functional.avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False)
        return torch.cat([features, around.flatten(2).transpose(1, 2)], dim=-1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        features = self.backbone(pixels)
        z = self.head.embed(features)
        similarity = self.head.similarity(self.head.distances(z))
        grid = (self.grid, self.grid)
        return (
            similarity.transpose(1, 2).unflatten(2, grid),
            features.transpose(1, 2).unflatten(2, grid),
            *([self.stone(self._in_context(features)).unflatten(1, grid)] if self.stone else []),
            z.transpose(1, 2).unflatten(2, grid),
            self.head.prototypes.clone(),
        )
