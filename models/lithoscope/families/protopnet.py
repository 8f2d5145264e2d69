"""ProtoPNet: a prototype is a point, found in a tile's best cells, and the last layer is linear."""

import numpy as np

from lithoscope.arrays import Floats, Mask, Pixels
from lithoscope.families.family import Family, Match
from lithoscope.manifest import Head, Manifest
from lithoscope.runtime import Network


class BestCells(Match):
    def __init__(self, similarity: Floats, cells: Mask, count: int) -> None:
        ranked = np.argsort(-np.where(cells, similarity, -np.inf).reshape(len(similarity), -1), kind="stable")
        self._pooled = ranked[:, : min(count, cells.sum())].copy()
        self.scores, self.cell_scores = self.scores_on(similarity), similarity

    @property
    def maps(self) -> Floats:
        return self.cell_scores

    def scores_on(self, similarity: Floats) -> Floats:
        flat = similarity.reshape(len(similarity), -1).astype(np.float64)
        return np.asarray(np.take_along_axis(flat, self._pooled, axis=1).mean(axis=1))


class ProtoPNet(Family):
    generated = False

    def __init__(self, manifest: Manifest, head: Head) -> None:
        temperature = manifest.calibration.temperature
        self._pooled_cells, self._mean = head.pooled_cells, manifest.preprocessing.mean
        self._layer, self.bias = np.array(head.weights) / temperature, np.array(head.bias) / temperature
        self.weights = self._layer[manifest.owners, np.arange(len(manifest.prototypes))]

    def match(self, tile: Pixels, similarity: Floats, cells: Mask, network: Network) -> Match:
        return BestCells(similarity, cells, self._pooled_cells)

    def logits(self, scores: Floats) -> Floats:
        return np.asarray(scores @ self._layer.T + self.bias)

    def contributions(self, scores: Floats) -> Floats:
        return np.asarray(self._layer * scores[..., None, :])

    def backdrop(self, network: Network) -> Pixels:
        return np.asarray(np.rint(255 * np.array(self._mean)).astype(np.uint8))
