"""How far a tile's features lie from those of the training tiles.

A prototype network explains anything, so its own scores cannot say that a picture is foreign.
This is the Mahalanobis distance to a probabilistic PCA (Tipping and Bishop, 1999) of the
backbone's averaged features.
"""

import json
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lithoscope.arrays import Floats

_COMPONENTS = 48


@dataclass(frozen=True)
class Familiarity:
    mean: Floats  # C
    scale: Floats  # C
    axes: Floats  # components × C, orthonormal
    variances: Floats  # along each axis, and last along every direction that they leave out

    @classmethod
    def fit(cls, features: Floats) -> Self:
        """From N × C features of training tiles."""
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        scale = deviation + 0.1 * deviation.mean() + 1e-6  # a silent channel must not dominate
        _, singular, axes = np.linalg.svd((features - mean) / scale, full_matrices=False)
        variances = singular**2 / len(features)
        kept = min(_COMPONENTS, min(features.shape) // 4)
        rest = variances[kept:].sum() / (features.shape[1] - kept)
        return cls(mean, scale, axes[:kept], np.append(variances[:kept], rest) + 1e-3)

    def strangeness(self, features: Floats) -> float:
        """The distance per dimension: about 1 for a training tile."""
        centred = (features - self.mean) / self.scale
        along = self.axes.reshape(-1, len(centred)) @ centred
        squares = np.append(along**2, max(0.0, centred @ centred - along @ along))
        return float(np.sqrt((squares / self.variances).sum() / len(centred)))

    def to_json(self) -> bytes:
        parts = {part.name: getattr(self, part.name).astype(float).round(7).tolist() for part in fields(self)}
        return json.dumps(parts, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        return cls(**{name: np.array(values) for name, values in json.loads(data).items()})
