"""Measure whether a picture is fit to be read: each tile's light and detail, and the whole view's blur.

A tile's sharpness cannot tell a smooth stone from a blurred one. The view's strongest edges can: in focus,
they are about as strong at a fine scale as at a coarse one.
"""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Mask, Pixels, mean_over
from lithoscope.image.geometry import box_between, edges
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import BLACK, View, strongest_channel

_CLIPPED = 245  # every channel above this: the sensor saturated, and the colour is gone
_TILE_RIM = np.ones((9, 9), np.uint8)  # the view's own edge is sharp, however blurred the scene
_TISSUE_SIDE, _LEAST_TISSUE = 64, 0.15  # the second is a share of the view
SLIGHT_BLUR = 3.0  # a view below this is in focus
HEAVY_BLUR = 3.5  # no fitted limit is lower

_FINE, _COARSE = 1.2, 3.0  # standard deviations, in pixels of the measured picture
_STRONGEST = 0.1  # the share of the view that stands for its edges
_LARGEST_SIDE = 1024  # of a larger view, the middle is measured
_RIM = np.ones((17, 17), np.uint8)  # likewise


class Quality(NamedTuple):
    brightness: float  # mean of the strongest channel, 0 to 255
    glare: float  # share of clipped pixels
    sharpness: float  # fine detail, relative to the brightness
    colour: float  # mean spread between the channels, 0 to 255


def measure_quality(tile: Pixels, inside: Mask, subject: Mask) -> Quality:
    """`inside` marks the pixels in view, and `subject` those of them whose focus matters."""
    red, green, blue = cv2.split(tile)
    high, low = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32)
    # A band just above the pixel scale: sensor noise lies below it, and shading above.
    detail = cv2.absdiff(cv2.GaussianBlur(grey, (0, 0), 0.8), cv2.GaussianBlur(grey, (0, 0), 1.3))
    core = subject & (cv2.erode(inside.view(np.uint8), _TILE_RIM) > 0)
    core = core if core.any() else inside
    return Quality(
        brightness=mean_over(high, inside),
        glare=mean_over((low > _CLIPPED).view(np.uint8), inside),
        sharpness=mean_over(detail, core) / (mean_over(grey, core) + 8),
        colour=mean_over(high - low, inside),
    )


def measure_tint(tile: Pixels, subject: Mask) -> FloatArray:
    """ln(red / green) and ln(blue / green) of the subject's mean colour, which exposure leaves alone."""
    red, green, blue = np.array(cv2.mean(tile, subject.astype(np.uint8))[:3]) + 4
    return np.log([red / green, blue / green])


def measure_tissue_tint(frame: Pixels, view: View, stone: Outline) -> FloatArray | None:
    """The same of what lies around the stone, or None if too little of that is well lit."""
    left, top, right, bottom = edges(view.bounds)
    small = cv2.resize(frame[top:bottom, left:right], (_TISSUE_SIDE,) * 2)
    in_view, on_stone = (part.mask(view.bounds, _TISSUE_SIDE) for part in (Outline((view.outline,)), stone))
    tissue = cv2.erode((in_view & ~on_stone).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    brightness = strongest_channel(small)
    tissue &= (brightness > 2 * BLACK) & (brightness < _CLIPPED)
    return measure_tint(small, tissue) if tissue.sum() >= _LEAST_TISSUE * in_view.sum() > 0 else None


def measure_texture(tile: Pixels, subject: Mask) -> FloatArray:
    """The logarithm of the subject's detail at four scales, in brightness and in two colour differences."""
    red, green, blue = cv2.split(np.log(tile.astype(np.float32) + 8))
    channels = cv2.merge([green, red - green, blue - green])
    levels = [channels, *(cv2.GaussianBlur(channels, (0, 0), sigma) for sigma in (1, 2, 4, 8))]
    detail = [np.median(np.abs(fine - coarse)[subject], axis=0) for fine, coarse in pairwise(levels)]
    return np.asarray(np.log(np.ravel(detail) + 1e-4))


class Focus(NamedTuple):
    blur: float  # from `measure_blur`
    # A region may hold nothing but smooth surface, so in a view that is in focus it needs no detail.
    excuses_smoothness: bool = False


def measure_blur(frame: Pixels, view: View, scale: float) -> float:
    """The ratio of the strongest scale-normalised Laplacians, coarse to fine, in the view resized by `scale`.

    It is about 1 for a sharp step, and tends to 6.25 as the blur grows. With nothing to measure, it is 0.
    """
    bounds = view.bounds
    side = round(min(max(bounds.width, bounds.height), _LARGEST_SIDE / scale))
    left, top = bounds.x + (bounds.width - side) // 2, bounds.y + (bounds.height - side) // 2
    square = box_between(left, top, left + side, top + side)
    return blur_of(*view.cut(frame, square, max(1, round(side * scale))))


def blur_of(picture: Pixels, inside: Mask) -> float:
    """Likewise, for a view that is cut already."""
    lit = inside & (strongest_channel(picture) > BLACK)
    core = cv2.erode(lit.view(np.uint8), _RIM, borderValue=(0,)) > 0
    if not core.any():
        return 0.0
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)

    def strength(sigma: float) -> float:
        response = np.abs(cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), sigma), -1))[core]
        weaker = int((1 - _STRONGEST) * len(response))
        return float(sigma**2 * np.partition(response, weaker)[weaker:].mean())

    return strength(_COARSE) / (strength(_FINE) + 1e-3)
