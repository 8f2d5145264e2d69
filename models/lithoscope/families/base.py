"""The interface of a family, for K classes, P prototypes and tiles of g × g cells."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from lithoscope.bundle.manifest import Manifest
from lithoscope.bundle.session import Network
from lithoscope.image.arrays import FloatArray, Mask, Pixels


class Match(ABC):
    """How one tile matches each prototype."""

    scores: FloatArray  # P
    cell_scores: FloatArray  # P × g × g: the scores that each cell would have as a tile of its own

    @property
    @abstractmethod
    def maps(self) -> FloatArray:
        """P × g × g heatmaps. They may cost passes of the network, so a decision does without them."""

    @property
    def heatmaps(self) -> FloatArray:
        """P × gs × gs: the same, with s steps along each cell's side. A cell's steps average to its value."""
        return self.maps

    def cells_read(self, prototypes: Sequence[int]) -> Mask:
        """What these prototypes' scores depend on: each of the g² cells, and last the whole tile."""
        return np.ones(self.cell_scores[0].size + 1, bool)

    @abstractmethod
    def scores_on(self, similarity: FloatArray) -> FloatArray:
        """The scores of a changed copy of the tile, read in the same places of the graph's output."""


class Family(ABC):
    """Logits and their parts include the calibration, so their plain softmax is the probability."""

    generated: bool  # whether the prototypes' pictures are drawn, rather than cut from training images
    bias: FloatArray  # K
    weights: FloatArray  # P: how much each prototype counts for its own class

    @abstractmethod
    def __init__(self, manifest: Manifest) -> None:
        """Raises `ValueError` unless the manifest's `head` is this family's, and fits its prototypes."""

    @abstractmethod
    def match(self, tile: Pixels, similarity: FloatArray, cells: Mask, network: Network) -> Match:
        """`similarity` is the graph's output for the tile, and `cells` marks those that count."""

    @abstractmethod
    def logits(self, scores: FloatArray) -> FloatArray:
        """… × P → … × K."""

    @abstractmethod
    def contributions(self, scores: FloatArray) -> FloatArray:
        """… × P → … × K × P. With the bias, they add up to the logits."""

    @abstractmethod
    def backdrop(self, network: Network) -> Pixels:
        """A tile, or a colour, that stands for nothing to see."""
