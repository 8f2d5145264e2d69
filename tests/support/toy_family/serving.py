"""The library's half, which needs no torch."""

import numpy as np

from lithoscope.bundle.manifest import ManifestPart
from lithoscope.families.base import Family
from lithoscope.families.protopnet import BestCells


class ToyHead(ManifestPart):
    gain: float


class Toy(Family):
    generated = True

    def __init__(self, manifest):
        gain = ToyHead.model_validate(manifest.head).gain / manifest.calibration.temperature
        self.bias, self.weights = np.zeros(len(manifest.classes)), np.full(len(manifest.classes), gain)

    def match(self, tile, similarity, cells, network):
        return BestCells(similarity, cells, 1, np.zeros(len(similarity), bool))

    def logits(self, scores):
        return self.weights * scores

    def contributions(self, scores):
        return np.diag(self.weights) * scores[..., None, :]

    def backdrop(self, network):
        return np.zeros(3, np.uint8)
