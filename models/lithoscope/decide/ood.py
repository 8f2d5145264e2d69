"""Out-of-distribution (OOD) scores: how far a tile lies from the training tiles.

A prototype network explains anything, so its own scores cannot say that a picture is foreign.
Mahalanobis distances do. One is on the backbone's averaged features, before the add-on layers discard
what does not separate the taught classes. One is on the tile's tint, to which an ImageNet backbone is
nearly blind. Two more are from the mean of one class (Lee et al., 2018), in features and in texture.
They catch a type that lies between the taught ones.
"""

import json
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from lithoscope.image.arrays import FloatArray

_COMPONENTS = 48


class GaussianFit(NamedTuple):
    """A probabilistic PCA (Tipping and Bishop, 1999) of points in C dimensions."""

    mean: FloatArray  # C
    scale: FloatArray  # C
    axes: FloatArray  # components × C, orthonormal
    variances: FloatArray  # along each axis, and last along every direction that they leave out

    def distance(self, point: FloatArray) -> float:
        """Per dimension: about 1 for a typical point."""
        centred = (point - self.mean) / self.scale
        along = self.axes.reshape(-1, len(centred)) @ centred
        rest = max(0.0, centred @ centred - along @ along)
        return sqrt((along @ (along / self.variances[:-1]) + rest / self.variances[-1]) / len(centred))

    def of_class(self, index: int) -> "GaussianFit":
        return self._replace(mean=self.mean[index])


def fit_gaussian(points: FloatArray) -> GaussianFit:
    count, dimensions = points.shape
    mean, deviation = points.mean(axis=0), points.std(axis=0)
    scale = deviation + 0.1 * deviation.mean() + 1e-4  # a silent channel must not dominate
    _, singular, axes = np.linalg.svd((points - mean) / scale, full_matrices=False)
    variances = singular**2 / count
    kept = min(_COMPONENTS, count // 4, dimensions // 2)
    rest = variances[kept:].sum() / (dimensions - kept)
    return GaussianFit(mean, scale, axes[:kept], np.append(variances[:kept], rest) + 1e-3)


def fit_by_class(points: FloatArray, classes: FloatArray) -> GaussianFit:
    """A mean for each class, K × C, and one spread for all. `classes` must hold each of 0 to K − 1."""
    means = np.array([points[classes == k].mean(axis=0) for k in range(classes.max() + 1)])
    return fit_gaussian(points - means[classes])._replace(mean=means)


@dataclass(frozen=True)
class OodDetector:
    features: GaussianFit
    tint: GaussianFit
    # From `fit_by_class`. A bundle of format 1 has neither.
    class_features: GaussianFit | None = None
    class_texture: GaussianFit | None = None

    def appearance(self, features: FloatArray, tint: FloatArray) -> FloatArray:
        """Both in one vector. In either part, two unrelated training tiles lie about 1.4 apart."""
        parts = ((features, self.features), (tint, self.tint))
        return np.concatenate([(part - fit.mean) / fit.scale / np.sqrt(len(part)) for part, fit in parts])

    def to_json(self) -> bytes:
        digits = {"axes": 3}  # they are most of the file, and their errors average out
        fits = {
            name: {
                k: values.astype(float).round(digits.get(k, 4)).tolist()
                for k, values in fit._asdict().items()
            }
            for name, fit in vars(self).items()
            if fit
        }
        return json.dumps(fits, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        fits = {
            name: GaussianFit(**{part: np.array(values) for part, values in fit.items()})
            for name, fit in json.loads(data).items()
        }
        return cls(**fits)
