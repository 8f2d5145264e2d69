"""The stone finder as `review` uses it: fitted to a few marked frames, it proposes masks for the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import whole
from lithoscope_training.errors import TrainingError
from lithoscope_training.segmentation.encoder import GRID, Features, as_cells, mask_in, square_of
from lithoscope_training.segmentation.head import Example, FinderHead, cell_shares

_THRESHOLD = -0.3  # for a frame's peak
_THRESHOLD_IF_ALL_STONES = -1.5  # while every marked frame shows a stone, the others are expected to


class Guess(NamedTuple):
    stone: bool
    doubt: float  # from 0 to 1; it orders frames, and is no probability


def example(frame: Pixels, features: Features, mask: Mask | None) -> Example:
    """`mask` is None for a frame without a stone."""
    if mask is None:
        return Example(features, np.zeros((GRID, GRID), np.float32))
    if mask.shape != frame.shape[:2]:
        raise TrainingError("A mask must have the size of its frame.")
    square = square_of(frame)
    return Example(features, cell_shares(mask_in(square, mask), square.inside))


class Proposer:
    """One marked stone is enough to begin with.

    A stone need not be like the marked ones, as it must be in a bundle: they are too few to say, and a
    person checks the proposals.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        self._head = FinderHead(examples)
        all_stones = all(example.shows_stone for example in examples)
        self._threshold = _THRESHOLD_IF_ALL_STONES if all_stones else _THRESHOLD

    def guess(self, features: Features) -> Guess:
        """Whether the frame shows a stone, from its features alone."""
        margin = self._head.peak(as_cells(features[None])).item() - self._threshold
        return Guess(margin > 0, float(np.exp(-abs(margin))))

    def scores(self, features: Features) -> FloatArray:
        """GRID × GRID: positive on the stone, supposing that the frame shows one."""
        return self._head.scores(as_cells(features[None]))[0].numpy()

    def mask(self, frame: Pixels, features: Features) -> Mask | None:
        """None for a frame without a stone."""
        if self.guess(features).stone and (outline := square_of(frame).outline(self.scores(features))):
            return outline.mask(whole(frame), frame.shape[1], frame.shape[0])
        return None
