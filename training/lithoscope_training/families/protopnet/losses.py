"""The four losses, each a weighted sum of named terms."""

from collections.abc import Callable, Container
from functools import partial
from math import isqrt

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lithoscope_training.families.protopnet import icnn
from lithoscope_training.families.protopnet.network import Output, PrototypeHead
from lithoscope_training.families.protopnet.recipe import LossRecipe

TERMS = {
    "ce": ("cross-entropy",),
    "protopnet": ("cross-entropy", "cluster", "separation", "l1"),
    "cic": ("cross-entropy", "icnn"),
    "ppic": ("cross-entropy", "cluster", "separation", "l1", "icnn"),
}
_LAST_LAYER_TERMS = ("cross-entropy", "l1")  # the others do not depend on it
_REGION_SCALE = 4.0  # from a region's similarity to a class's nearest prototype, to its logit
_FREE_CORRELATION = 0.7  # prototypes of one class are bound to have something in common


def margin_loss(prototypes: Tensor, owners: Tensor, margin: float) -> Tensor:
    """The mean of max(0, margin − ‖p − q‖) over pairs of one class's prototypes, or 0 without any."""
    first, second = (owners[:, None] == owners).triu(diagonal=1).nonzero().T
    shortfall: Tensor = (margin - (prototypes[first] - prototypes[second]).norm(dim=1)).relu()
    return shortfall.sum() / max(1, len(shortfall))


def correlations(cells: Tensor) -> Tensor:
    """P × P, between the columns of cells × P similarities."""
    centred = torch.nn.functional.normalize(cells - cells.mean(dim=0), dim=0)
    return centred.T @ centred


def correlation_loss(cells: Tensor, owners: Tensor) -> Tensor:
    """The mean of max(0, r − 0.7) over pairs of one class's prototypes, where r correlates their maps."""
    excess = (correlations(cells)[(owners[:, None] == owners).triu(diagonal=1)] - _FREE_CORRELATION).relu()
    return excess.sum() / max(1, len(excess))


def neighbourhood_scores(maps: Tensor, counted: Tensor) -> Tensor:
    """N × L × P: each cell's maps, averaged over the 3 × 3 cells around it as for finding a mixed stone."""
    steps = torch.arange(isqrt(maps.shape[1]), device=maps.device)
    along = (2 - (steps[:, None] - steps).abs()).relu().to(maps)
    weights = torch.kron(along, along) * counted[:, None]
    return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1) @ maps


class Objective:
    """`class_weights` has one entry a class, so that unequal classes count equally.

    `masked` says that every cell that counts shows its tile's class, which the local term relies on.
    A call may give each tile a weight of its own instead.
    """

    def __init__(
        self, head: PrototypeHead, recipe: LossRecipe, class_weights: Tensor, *, masked: bool = False
    ) -> None:
        self._head, self._recipe, self._class_weights = head, recipe, class_weights
        self._terms: dict[str, tuple[float, Callable[[Output, Tensor, Tensor], Tensor]]] = {
            "cross-entropy": (1, lambda output, *known: _cross_entropy(output.logits, *known)),
            "cluster": (recipe.cluster_weight, partial(self._least_distance, own=True)),
            "separation": (-recipe.separation_weight, partial(self._least_distance, own=False)),
            "l1": (recipe.l1_weight, lambda *_: (head.last.weight * ~head.own()).abs().sum()),
            "icnn": (recipe.icnn_weight, self._icnn),
            "margin": (
                recipe.margin_weight,
                lambda *_: margin_loss(head.prototypes, head.kind, recipe.margin),
            ),
            "correlation": (recipe.correlation_weight, self._correlation),
            "local": (recipe.local_weight, self._local_cross_entropy),
        }
        optional = {
            "margin": recipe.margin,
            "correlation": recipe.correlation_weight,
            "local": masked and recipe.local_weight,
        }
        self._names = (*TERMS[recipe.name], *(name for name, value in optional.items() if value))

    def terms(
        self,
        output: Output,
        labels: Tensor,
        weights: Tensor | None = None,
        only: Container[str] | None = None,
    ) -> dict[str, Tensor]:
        weights = self._class_weights[labels] if weights is None else weights
        chosen = {name: self._terms[name] for name in self._names if only is None or name in only}
        return {name: weight * term(output, labels, weights) for name, (weight, term) in chosen.items()}

    def last_layer_terms(
        self, logits: Tensor, labels: Tensor, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        return self.terms(Output(logits, torch.empty(0), torch.empty(0)), labels, weights, _LAST_LAYER_TERMS)

    def mixed_term(self, output: Output, allowed: Tensor) -> Tensor:
        """Each cell of a mixed stone shows one of the types that the laboratory found: `allowed`, N × K.

        A core may never come into view, so nothing asks that each of them is shown.
        """
        chances = self._local_logits(output).log_softmax(dim=-1).masked_fill(~allowed[:, None], -torch.inf)
        return -self._recipe.local_weight * chances.logsumexp(dim=-1)[output.counted].mean()

    def _correlation(self, output: Output, *_: Tensor) -> Tensor:
        return correlation_loss(output.maps[output.counted], self._head.kind)

    def _local_logits(self, output: Output) -> Tensor:
        """N × L × K, from the scores that `lithoscope.decide.mixed_stone` reads."""
        head = self._head
        if head.whole_addon is None:
            logits: Tensor = head.last(neighbourhood_scores(output.maps, output.counted))
            return logits
        return _REGION_SCALE * (output.maps[:, :, None] * (head.own() & ~head.whole)).amax(dim=-1)

    def _local_cross_entropy(self, output: Output, labels: Tensor, weights: Tensor) -> Tensor:
        tiles = output.counted.nonzero()[:, 0]
        return _cross_entropy(self._local_logits(output)[output.counted], labels[tiles], weights[tiles])

    def _least_distance(self, output: Output, labels: Tensor, weights: Tensor, *, own: bool) -> Tensor:
        among = self._head.own()[labels] == own
        return output.nearest.masked_fill(~among, torch.inf).amin(dim=1) @ weights / weights.sum()

    def _icnn(self, output: Output, labels: Tensor, _: Tensor) -> Tensor:
        """The mean over the scales, whose distances cannot be compared."""
        head, k, losses = self._head, self._recipe.neighbours, []
        for scale, centres in enumerate(output.centres.chunk(len(head.addons), dim=1)):
            own = head.whole == scale
            if self._recipe.icnn == "printed":
                score = icnn.printed(output.nearest[:, own], labels, head.owners[own], k or 5)
            else:
                points = torch.cat([head.prototypes[own], centres])
                score = icnn.released(points, torch.cat([head.owners[own], labels]), k or 4)
            losses.append(icnn.loss(score))
        return torch.stack(losses).mean()


def _cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return cross_entropy(logits, labels, reduction="none") @ weights / weights.sum()
