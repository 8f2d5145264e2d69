"""Move each cue of a tile by the difference between two classes, and leave its other cues alone.

A difference that is small beside the variation within the classes is shrunk, since it may be chance.
"""

from collections.abc import Sequence
from math import degrees, exp, pi, remainder, sqrt, tau
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from lithoscope.bundle.manifest import ClassCues, Spread
from lithoscope.explain.cues import (
    BLACK,
    EVENNESS,
    Cues,
    SplitTile,
    mean_colour,
    split_bands,
    strengths,
    value_of,
)
from lithoscope.image.arrays import FloatArray, Mask, Pixels, mean_over

GREY = 0.1  # below this saturation, a hue counts for less
_HALF_SHRUNK = 0.5  # Cohen's d at which half of a difference is kept
_SWAP = (0.8, 2.0)  # Cohen's d of a texture measure at which the swap starts, and at which it is whole
_LEAST_DEVIATION = 0.02
_MOST_GAIN = 8.0
_EVEN = sqrt(2 / pi)  # the evenness of Gaussian noise


class Contrast(NamedTuple):
    """From one class to its rival, in the units of `Cues`."""

    hue: float
    saturation: float
    intensity: float
    bands: FloatArray
    swap: float  # the share of the detail that is replaced by the rival's
    greyer: float  # the share of its saturation that a colour keeps, where the rival has less
    rival_hue: float
    evener: float = 0  # the share of the way to an even pattern, where the rival's has fewer gaps


def summarise(tiles: Sequence[Cues]) -> ClassCues:
    """A class's typical cues."""
    hues, saturations, intensities, bands, shapes = map(np.array, zip(*tiles, strict=True))
    direction = (np.minimum(1, saturations / GREY) * np.exp(1j * hues)).mean()

    def spread(values: FloatArray) -> Spread:
        return Spread(mean=round(values.mean(), 4), deviation=round(values.std(), 4))

    return ClassCues(
        hue=round(np.angle(direction), 4),
        hue_agreement=round(abs(direction), 4),
        saturation=spread(saturations),
        intensity=spread(intensities),
        bands=[spread(column) for column in bands.T],
        shape=[spread(column) for column in shapes.T],
    )


def contrast(own: ClassCues, rival: ClassCues) -> Contrast:
    turn = remainder(rival.hue - own.hue, tau) * sqrt(own.hue_agreement * rival.hue_agreement)
    scatter = sqrt(2 - own.hue_agreement - rival.hue_agreement)  # the angular deviation, pooled
    saturation = _shrunk(*_difference(own.saturation, rival.saturation))
    light = rival.intensity.mean - own.intensity.mean
    bands = [_difference(*pair, light) for pair in zip(own.bands, rival.bands, strict=True)]
    shapes = [_difference(*pair) for pair in zip(own.shape, rival.shape, strict=True)]
    evener = max(
        _shrunk(*gap) / max(_EVEN - mine.mean, _LEAST_DEVIATION)
        for gap, mine in zip(shapes[EVENNESS], own.shape[EVENNESS], strict=True)
    )
    return Contrast(
        hue=_shrunk(turn, turn / max(scatter, _LEAST_DEVIATION)),
        saturation=saturation,
        intensity=_shrunk(*_difference(own.intensity, rival.intensity)),
        bands=np.array([_shrunk(*band) for band in bands]),
        swap=float(np.interp(max(abs(effect) for _, effect in bands + shapes), _SWAP, (0, 1))),
        greyer=1 + saturation / max(own.saturation.mean, 1e-6),
        rival_hue=rival.hue,
        evener=min(max(evener, 0), 1),
    )


def _difference(own: Spread, rival: Spread, light: float = 0) -> tuple[float, float]:
    """Of the means, and Cohen's d.

    The same grain has less contrast on a lighter ground. So a band differs only as far as it does both
    with and without `light`, the difference in intensity.
    """
    gap = median([0, rival.mean - own.mean, rival.mean - own.mean + light])
    return gap, gap / max(sqrt((own.deviation**2 + rival.deviation**2) / 2), _LEAST_DEVIATION)


def _shrunk(gap: float, effect: float) -> float:
    return gap * effect**2 / (effect**2 + _HALF_SHRUNK**2)


def move_cues(tile: SplitTile, change: Contrast, sample: FloatArray) -> list[Pixels]:
    """Four copies of the tile, in the order of `DESCRIPTORS`.

    `sample` has the rival's bands of detail at the tile's size.
    """
    colours, value = tile.pixels.astype(np.float32), tile.value
    brighter = (value + BLACK) * exp(change.intensity) - BLACK
    return [
        _with_value(_turn_hue(colours, change.hue), value),
        _with_value(_saturate(colours, value, tile.counted, change), value),
        _with_value(colours, brighter),
        move_texture(tile, change.bands, change.swap, sample, change.evener),
    ]


def _with_value(colours: FloatArray, value: FloatArray) -> Pixels:
    """Each pixel keeps its hue and saturation, and black stays black."""
    gain = value.clip(0, 255) / value_of(colours).clip(min=1e-3)
    return cv2.multiply(colours, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def _turn_hue(colours: FloatArray, angle: float) -> FloatArray:
    hsv = cv2.cvtColor(colours, cv2.COLOR_RGB2HSV)
    turned = hsv[..., 0] + degrees(angle) % 360
    hsv[..., 0] = np.where(turned < 360, turned, turned - 360)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _saturate(colours: FloatArray, value: FloatArray, cells: Mask, change: Contrast) -> FloatArray:
    white = cv2.merge([value] * 3)
    if change.saturation <= 0:
        return np.asarray(white + change.greyer * (colours - white), np.float32)
    # Scaling would amplify the noise of a grey picture, so a tint is added.
    hue, saturation, _ = mean_colour(colours, cells)
    tint = np.degrees(hue if saturation > GREY / 4 else change.rival_hue) % 360
    pure = cv2.cvtColor(np.array([[[tint, 1, 1]]], np.float32), cv2.COLOR_HSV2RGB)
    return np.asarray(
        colours - min(change.saturation, 1 - saturation) * cv2.transform(white, np.diag(1 - pure.ravel()))
    ).clip(min=0)


def move_texture(
    tile: SplitTile, gains: FloatArray, swap: float, sample: FloatArray, evener: float = 0
) -> Pixels:
    """The bands' `gains`, as logarithms, move strength and scale. The `swap` for the sample moves shape.

    The sample is as strong as the detail that it replaces, except that `evener` fills the pattern's gaps.
    """
    bands, before, cells = tile.bands, tile.strengths, tile.counted
    if swap:
        local = np.sqrt((1 - evener) * tile.local_strengths**2 + evener * before[:, None, None] ** 2)
        theirs = sample * local / strengths(sample, cells)[:, None, None]
        bands = sqrt(1 - swap**2) * bands + swap * theirs
    gains = np.exp(gains).clip(1 / _MOST_GAIN, _MOST_GAIN) * before / strengths(bands, cells)
    moved = np.exp(tile.shading + np.einsum("b,byx->yx", gains.astype(np.float32), bands))
    moved *= (mean_over(tile.value, cells) + BLACK) / mean_over(moved, cells)
    return _with_value(tile.pixels, moved - BLACK)


def texture_sample(picture: Pixels, size: int) -> FloatArray:
    """The bands of a small square picture that is mirrored until it fills size × size."""
    margin = max(0, size - len(picture))
    return split_bands(np.pad(picture, ((0, margin), (0, margin), (0, 0)), "symmetric")[:size, :size])[1]
