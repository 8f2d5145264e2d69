"""ProtoPNet: a prototype is a point, found in a tile's best cells, and the last layer is linear."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from lithoscope.bundle.manifest import Manifest, ManifestPart
from lithoscope.bundle.session import Network
from lithoscope.families.base import Family, Match
from lithoscope.image.arrays import FloatArray, Mask, Pixels


class LinearHead(ManifestPart):
    """The last layer, before calibration."""

    pooled_cells: int = Field(gt=0)
    weights: list[list[float]]  # class × prototype
    bias: list[float]


class BestCells(Match):
    """A prototype that is `whole` has one similarity to the tile, which every cell shares."""

    def __init__(self, similarity: FloatArray, cells: Mask, count: int, whole: Mask) -> None:
        self._heatmaps, self._grid, self._whole = similarity, len(cells), whole
        self.cell_scores = self._by_cell(similarity)
        counted = np.where(cells, self.cell_scores, -np.inf).reshape(len(similarity), -1)
        self._pooled = np.argsort(-counted, kind="stable")[:, : min(count, cells.sum())].copy()
        self.scores = self._pool(self.cell_scores)

    @property
    def maps(self) -> FloatArray:
        return self.cell_scores

    @property
    def heatmaps(self) -> FloatArray:
        return self._heatmaps

    def cells_read(self, prototypes: Sequence[int]) -> Mask:
        read, whole = np.zeros(self._grid**2 + 1, bool), self._whole[list(prototypes)]
        read[self._pooled[list(prototypes)][~whole]] = True
        read[-1] = whole.any()
        return read

    def scores_on(self, similarity: FloatArray) -> FloatArray:
        return self._pool(self._by_cell(similarity))

    def _by_cell(self, similarity: FloatArray) -> FloatArray:
        steps = similarity.shape[1] // self._grid
        cells = similarity.reshape(-1, self._grid, steps, self._grid, steps).mean(axis=(2, 4))
        cells[self._whole] = cells[self._whole].mean(axis=(1, 2), keepdims=True)
        return np.asarray(cells)

    def _pool(self, cells: FloatArray) -> FloatArray:
        flat = cells.reshape(len(cells), -1).astype(np.float64)
        return np.asarray(np.take_along_axis(flat, self._pooled, axis=1).mean(axis=1))


class ProtoPNet(Family):
    generated = False

    def __init__(self, manifest: Manifest) -> None:
        head, classes = LinearHead.model_validate(manifest.head), len(manifest.classes)
        if np.shape(head.weights) != (classes, len(manifest.prototypes)) or len(head.bias) != classes:
            raise ValueError("the last layer does not fit the classes and prototypes")
        temperature = manifest.calibration.temperature
        self._pooled_cells, self._mean = head.pooled_cells, manifest.preprocessing.mean
        self._whole = np.array([bool(prototype.whole) for prototype in manifest.prototypes])
        self._layer, self.bias = np.array(head.weights) / temperature, np.array(head.bias) / temperature
        self.weights = self._layer[manifest.owners, np.arange(len(manifest.prototypes))]

    def match(self, tile: Pixels, similarity: FloatArray, cells: Mask, network: Network) -> Match:
        return BestCells(similarity, cells, self._pooled_cells, self._whole)

    def logits(self, scores: FloatArray) -> FloatArray:
        return np.asarray(scores @ self._layer.T + self.bias)

    def contributions(self, scores: FloatArray) -> FloatArray:
        return np.asarray(self._layer * scores[..., None, :])

    def backdrop(self, network: Network) -> Pixels:
        return np.asarray(np.rint(255 * np.array(self._mean)).astype(np.uint8))
