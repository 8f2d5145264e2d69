"""Measure a tile's four cues: hue, saturation, intensity and texture.

The first three are the HSV of a region's mean colour. Texture is the detail of ln V, so that it stays
the same under more or less light.
"""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Mask, Pixels, mean_over
from lithoscope.image.geometry import spread
from lithoscope.observe.field_of_view import strongest_channel

BLURS = (0.8, 1.6, 3.2, 6.4, 12.8)  # in pixels of a tile; a band of detail lies between two blurs
BLACK = 8.0  # added to V before its logarithm, so that noise in the dark is not taken for texture
_FAINTEST = 1e-3  # about the rounding to 8 bits
_ZONES = 5  # along a tile's side, each about as large as a box
_SHAPE_BANDS = (slice(0, 2), slice(2, 4))  # fine and coarse
EVENNESS = slice(1, None, 5)  # where `Cues.shape` has each one's mean |detail|, as a share of its deviation


class Cues(NamedTuple):
    hue: float  # in radians
    saturation: float
    intensity: float  # ln V
    bands: FloatArray  # ln of each band's root mean square, the finest first
    shape: FloatArray  # what tells dots, streaks and noise of one spectrum apart


class SplitTile:
    """A tile with its shading and its bands of detail. `cells` marks the cells, or pixels, that count."""

    def __init__(self, pixels: Pixels, cells: Mask) -> None:
        self.pixels, self.value = pixels, value_of(pixels)
        self.counted = self._lit(spread(cells, len(pixels)))
        self.shading, self.bands = split_bands(pixels)
        self.strengths = strengths(self.bands, self.counted)

    def _lit(self, region: Mask) -> Mask:
        """Without the black around the view or the stone, unless it is all black."""
        lit = region & (self.value > 0)
        return lit if lit.any() else region

    @cached_property
    def local_strengths(self) -> FloatArray:
        """So that the contrast of an edge or a highlight is not spread over the smooth parts of the tile."""
        coarse = (
            cv2.resize(band * band, (_ZONES, _ZONES), interpolation=cv2.INTER_AREA) for band in self.bands
        )
        return np.stack([cv2.resize(np.sqrt(zones), self.shading.shape) for zones in coarse])

    def cues(self, region: Mask) -> Cues:
        """Without the shape, which takes longest. Colour is measured in `region`; texture needs more."""
        return Cues(*mean_colour(self.pixels, self._lit(region)), np.log(self.strengths), np.empty(0))


def measure_cues(tile: Pixels, cells: Mask, region: Mask) -> Cues:
    """With the shape."""
    split = SplitTile(tile, cells)
    shape = [_shape(split.bands[part].sum(axis=0), split.counted, BLURS[part.stop]) for part in _SHAPE_BANDS]
    return split.cues(region)._replace(shape=np.concatenate(shape))


def mean_colour(picture: Pixels, region: Mask | None = None) -> tuple[float, float, float]:
    """Hue, saturation and intensity, as in `Cues`."""
    mean = cv2.mean(picture, None if region is None else region.view(np.uint8))[:3]
    hue, saturation, value = cv2.cvtColor(np.array([[mean]], np.float32), cv2.COLOR_RGB2HSV)[0, 0].tolist()
    return float(np.radians(hue)), saturation, float(np.log(value + BLACK))


def value_of(picture: FloatArray) -> FloatArray:
    """HSV's V."""
    return np.asarray(strongest_channel(picture), np.float32)


def split_bands(picture: Pixels) -> tuple[FloatArray, FloatArray]:
    """The shading of ln V, and its bands of detail. Together they add up to it."""
    value = value_of(picture)
    levels = [np.log(value + BLACK)]
    if (lit := value > 0).any() and not lit.all():  # the edge of the field of view is no texture
        levels[0][~lit] = mean_over(levels[0], lit)
    levels += [cv2.GaussianBlur(levels[0], (0, 0), blur) for blur in BLURS]
    return levels[-1], np.stack([finer - coarser for finer, coarser in pairwise(levels)])


def strengths(bands: FloatArray, cells: Mask) -> FloatArray:
    squares = [cv2.norm(band, cv2.NORM_L2SQR, cells.view(np.uint8)) for band in bands]
    return np.asarray(
        np.sqrt(np.array(squares) / max(1, int(np.count_nonzero(cells))) + _FAINTEST**2), bands.dtype
    )


def structure(detail: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The structure tensor of each pixel: its trace, and its parts along cos 2θ and sin 2θ."""
    x, y = cv2.Scharr(detail, -1, 1, 0), cv2.Scharr(detail, -1, 0, 1)
    return x * x + y * y, x * x - y * y, 2 * x * y


def _shape(detail: FloatArray, cells: Mask, reach: float) -> FloatArray:
    """Skewness, evenness, local alignment, and the direction of alignment as cos 2θ and sin 2θ."""
    values = detail[cells] - detail[cells].mean()
    values /= np.hypot(values.std(), _FAINTEST)
    total, cosine, sine = (cv2.GaussianBlur(part, (0, 0), reach)[cells] for part in structure(detail))
    aligned = np.array([np.hypot(cosine, sine).mean(), cosine.mean(), sine.mean()]) / (total.mean() + 1e-9)
    return np.array([np.arcsinh((values * values * values).mean()), np.abs(values).mean(), *aligned])
