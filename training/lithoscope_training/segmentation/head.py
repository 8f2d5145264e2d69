"""The stone finder's head: which of a frame's cells show stone, and whether the frame shows one at all.

A logistic regression scores each cell from its own features, its neighbours' and the frame's. That alone
would take any tissue for stone that is rougher than the tissue it has seen. So the region that it finds must
also be like one of the stones that it learnt from.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lithoscope.image.arrays import FloatArray, Mask
from lithoscope.image.geometry import coverage
from lithoscope_training.core.stone_head import Standardise
from lithoscope_training.errors import TrainingError
from lithoscope_training.segmentation.encoder import GRID, Features, as_cells, cells_in_view

_PENALTY, _PRIOR = 0.007, 1.6  # of the squared weights: the second is divided by the number of examples
_ITERATIONS = 25
_USUAL_SHARE = 0.2  # of the view; the cells of a smaller stone weigh more
_SMOOTHING = 1e-3  # of the targets, so that the fit has an optimum even if every cell is stone
_PEAK_CELLS = 5  # a frame scores as its fifth best cell, since a few may be glare or a bubble
_EDGE_SLOPE, _EDGE_OFFSET = 0.35, -2.1  # the logit at the stone's edge rises with the frame's best logit
_LIKENESS = 20.0  # in logits, for a cosine of 1


class Example(NamedTuple):
    """A marked frame, without its pixels."""

    features: Features
    shares: FloatArray  # GRID × GRID: how much of each cell is stone; NaN where it is not to be learnt

    @property
    def shows_stone(self) -> bool:
        return bool((self.shares[cells_in_view(self.features)] > 0).any())


def cell_shares(mask: Mask, inside: Mask) -> FloatArray:
    """From masks of the square: how much of each cell's part of the view is stone."""
    return np.asarray(coverage(mask & inside, GRID) / coverage(inside, GRID).clip(min=1e-6))


class FinderHead(nn.Module):
    """Fitted as it is made. Its methods take N × GRID × GRID × channels cells from an `Encoder`."""

    stones: Tensor  # a unit vector for each stone that it learnt from

    def __init__(self, examples: Sequence[Example], *, whole_frame: bool = True) -> None:
        """Without `whole_frame`, the frame's mean has no part in a cell's logit."""
        super().__init__()
        self._whole_frame = float(whole_frame)
        stones = torch.tensor([example.shows_stone for example in examples])
        if not stones.any():
            raise TrainingError("Mark a stone in at least one frame first.")
        cells = as_cells(np.stack([example.features for example in examples]))
        shares = torch.from_numpy(np.stack([example.shares for example in examples])).float()
        seen = _seen(cells)
        self.standardise = Standardise(cells.shape[-1])
        self.standardise.fit(cells[seen][:: 1 + len(cells) // 50])
        self.weights = nn.Parameter(torch.zeros(cells.shape[-1], 3))  # of the cell, its neighbours, the frame
        self.bias = nn.Parameter(torch.zeros(1))
        self.threshold = 0.0  # of `evidence`

        standard = self.standardise(cells)
        self._fit(standard, seen, shares)
        self.requires_grad_(False)
        self.register_buffer("stones", _region(standard, self._logits(standard, seen), seen)[stones])

    def _fit(self, standard: Tensor, seen: Tensor, shares: Tensor) -> None:
        known, shares = seen & ~shares.isnan(), shares.nan_to_num()
        emphasis = (_USUAL_SHARE / _frame_mean(shares, seen).clamp(min=0.01)).sqrt()
        weights = known * (1 + shares * (emphasis - 1))
        weights, targets = weights / weights.sum(), shares.clamp(_SMOOTHING, 1 - _SMOOTHING)
        optimiser = torch.optim.LBFGS(self.parameters(), max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = self._logits(standard, seen)
            total = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
            total = total + (_PENALTY + _PRIOR / len(seen)) * self.weights.square().sum()
            torch.autograd.backward(total)
            return total

        optimiser.step(loss)  # type: ignore[no-untyped-call]

    def _logits(self, standard: Tensor, seen: Tensor) -> Tensor:
        """Averaging is linear, so it can wait until each cell is one number."""
        own, near, whole = (standard @ self.weights).unbind(dim=3)
        return own + _neighbour_mean(near, seen) + self._whole_frame * _frame_mean(whole, seen) + self.bias

    def logits(self, cells: Tensor) -> Tensor:
        """N × GRID × GRID. A cell outside the view has the mean of its neighbours in it, or else the frame's."""
        seen = _seen(cells)
        logits = self._logits(self.standardise(cells), seen)
        mean = _frame_mean(logits, seen)
        return torch.where(seen, logits, mean + _neighbour_mean(logits - mean, seen))

    def scores(self, cells: Tensor) -> Tensor:
        """N × GRID × GRID: positive on the stone, supposing that the frame shows one."""
        logits = self.logits(cells)
        return logits - _EDGE_SLOPE * _best(logits, _seen(cells))[:, :1, None] - _EDGE_OFFSET

    def peak(self, cells: Tensor) -> Tensor:
        """N logits that the frames show a stone, by their best cells."""
        return _best(self.logits(cells), _seen(cells))[:, -1]

    def evidence(self, cells: Tensor) -> Tensor:
        """The peak, and more as the region is like the nearest of the known stones."""
        region = _region(self.standardise(cells), self.logits(cells), _seen(cells))
        return self.peak(cells) + _LIKENESS * (region @ self.stones.T).amax(dim=1)

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs of the exported graph: see `lithoscope.observe.stone`."""
        return self.scores(cells), self.evidence(cells) - self.threshold


def _seen(cells: Tensor) -> Tensor:
    return cells.square().sum(dim=3) > 0.5


def _neighbour_mean(values: Tensor, seen: Tensor) -> Tensor:
    """Over those of the 3 × 3 cells around each that are in view."""
    sums = functional.avg_pool2d(torch.stack([values * seen, seen.float()], dim=1), 3, stride=1, padding=1)
    return sums[:, 0] / sums[:, 1].clamp(min=1e-6)


def _frame_mean(values: Tensor, seen: Tensor) -> Tensor:
    count = seen.float().sum(dim=(1, 2), keepdim=True)
    return (values * seen).sum(dim=(1, 2), keepdim=True) / count.clamp(min=1)


def _best(logits: Tensor, seen: Tensor) -> Tensor:
    """N × _PEAK_CELLS, the highest first."""
    return logits.masked_fill(~seen, -99).flatten(1).topk(_PEAK_CELLS).values


def _region(standard: Tensor, logits: Tensor, seen: Tensor) -> Tensor:
    """N unit vectors: the mean of each frame's most stone-like cells."""
    weights = (logits.sigmoid().square() * seen).flatten(1)
    return functional.normalize((weights[:, None] @ standard.flatten(1, 2))[:, 0], dim=1)
