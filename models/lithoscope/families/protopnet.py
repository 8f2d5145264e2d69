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
    def __init__(self, similarity: FloatArray, cells: Mask, count: int) -> None:
        ranked = np.argsort(-np.where(cells, similarity, -np.inf).reshape(len(similarity), -1), kind="stable")
        self._pooled = ranked[:, : min(count, cells.sum())].copy()
        self.scores, self.cell_scores = self.scores_on(similarity), similarity

    @property
    def maps(self) -> FloatArray:
        return self.cell_scores

    def cells_read(self, prototypes: Sequence[int]) -> Mask:
        read = np.zeros(self.cell_scores.shape[1:], bool)
        read.flat[self._pooled[list(prototypes)]] = True
        return read

    def scores_on(self, similarity: FloatArray) -> FloatArray:
        flat = similarity.reshape(len(similarity), -1).astype(np.float64)
        return np.asarray(
            flat[np.arange(len(flat))[:, None], self._pooled].sum(axis=1) / self._pooled.shape[1]
        )


class ProtoPNet(Family):
    generated = False

    def __init__(self, manifest: Manifest) -> None:
        head, classes = LinearHead.model_validate(manifest.head), len(manifest.classes)
        if np.shape(head.weights) != (classes, len(manifest.prototypes)) or len(head.bias) != classes:
            raise ValueError("the last layer does not fit the classes and prototypes")
        temperature = manifest.calibration.temperature
        self._pooled_cells, self._mean = head.pooled_cells, manifest.preprocessing.mean
        self._layer, self.bias = np.array(head.weights) / temperature, np.array(head.bias) / temperature
        self.weights = self._layer[manifest.owners, np.arange(len(manifest.prototypes))]

    def match(self, tile: Pixels, similarity: FloatArray, cells: Mask, network: Network) -> Match:
        return BestCells(similarity, cells, self._pooled_cells)

    def logits(self, scores: FloatArray) -> FloatArray:
        return np.asarray(scores @ self._layer.T + self.bias)

    def contributions(self, scores: FloatArray) -> FloatArray:
        return np.asarray(self._layer * scores[..., None, :])

    def backdrop(self, network: Network) -> Pixels:
        return np.asarray(np.rint(255 * np.array(self._mean)).astype(np.uint8))
