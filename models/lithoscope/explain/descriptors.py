"""Why a region resembles a prototype: the fall in its score when one property is changed.

Flores-Araiza et al., Eq. 3: Φ = s(x) − s(perturbed x), both read at the same cells.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from math import hypot

import cv2
import numpy as np

from lithoscope.bundle.manifest import Perturbations
from lithoscope.bundle.session import Network
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.observe.inference import TileOutput
from lithoscope.result import DESCRIPTORS, Descriptors

_TEMPLATE_WINDOW = 7
_CLOSE_SECOND = 0.6  # of the leading descriptor
_NEGLIGIBLE = 0.01  # of the similarity: a smaller fall explains nothing


def perturb(tile: Pixels, name: str, strengths: Perturbations) -> Pixels:
    """The tile with the property `name`, one of `DESCRIPTORS`, changed."""
    if name == "texture":
        return _smooth(tile, strengths)
    values = tile.astype(np.float32)
    if name == "hue":
        hsv = cv2.cvtColor(values, cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0] + 360 * strengths.hue) % 360
        values = np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))
    elif name == "saturation":
        values += strengths.saturation * (cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)[..., None] - values)
    else:
        values *= 1 - strengths.intensity
    return np.asarray(np.rint(values).clip(0, 255).astype(np.uint8))


def _smooth(tile: Pixels, strengths: Perturbations) -> Pixels:
    """Colour non-local means, which filters lightness and chroma apart.

    Chroma has little fine detail, but needs a wide search. At half size it gets both cheaply.
    """
    h, window, size = strengths.texture, strengths.texture_window, tile.shape[1::-1]
    lab = cv2.cvtColor(tile, cv2.COLOR_LRGB2Lab)

    def denoise(channels: Pixels, template: int = _TEMPLATE_WINDOW) -> Pixels:
        return cv2.fastNlMeansDenoising(channels, None, h, template, window)

    if strengths.half_size_chroma:
        lab[..., 0] = denoise(lab[..., 0])
        half = cv2.resize(lab[..., 1:], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        lab[..., 1:] = cv2.resize(denoise(half, _TEMPLATE_WINDOW // 2), size)
    else:
        with ThreadPoolExecutor(2) as pool:  # on a picture this small, OpenCV uses one core
            lab[..., 0], lab[..., 1:] = pool.map(denoise, (lab[..., 0].copy(), lab[..., 1:].copy()))
    return cv2.cvtColor(lab, cv2.COLOR_Lab2LRGB)


def local_descriptors(
    tile: Pixels, output: TileOutput, network: Network, strengths: Perturbations
) -> FloatArray:
    """prototypes × 4, in the order of `DESCRIPTORS`."""
    # Texture first: it frees the interpreter for whatever runs beside this.
    tiles = {name: perturb(tile, name, strengths) for name in reversed(DESCRIPTORS)}
    return falls(output, network.run([tiles[name] for name in DESCRIPTORS]).similarity)


def falls(output: TileOutput, changed: Iterable[FloatArray]) -> FloatArray:
    """prototypes × copies: how far each score falls on the maps of each changed copy of the tile."""
    return np.asarray(
        output.scores[:, None] - np.stack([output.match.scores_on(maps) for maps in changed], axis=1)
    )


def named(values: FloatArray) -> Descriptors:
    return Descriptors(**dict(zip(DESCRIPTORS, values.tolist(), strict=True)))


def agreement(local: Descriptors, overall: Descriptors) -> float:
    """The cosine of the two, or 0 if either is zero."""
    first, second = ([getattr(values, name) for name in DESCRIPTORS] for values in (local, overall))
    length = hypot(*first) * hypot(*second)
    return max(-1.0, min(1.0, float(np.dot(first, second)) / length)) if length else 0.0


def describe(
    title: str,
    local: Descriptors,
    similarity: float,
    contribution: float,
    leader: str,
    subject: str = "region",
) -> str:
    """What a prototype found, in one sentence that rests on the measured numbers alone.

    `title` is the prototype's, and `contribution` its effect on the class named `leader`.
    """
    ranked = sorted(dict(local).items(), key=lambda entry: -entry[1])
    (first, most), (second, next_most) = ranked[:2]
    if most <= _NEGLIGIBLE * abs(similarity):
        cause = "though not by hue, saturation, intensity or texture"
    elif next_most >= _CLOSE_SECOND * most:
        cause = f"mostly by {first} and {second}"
    else:
        cause = f"mostly by {first}"
    effect = f"adds {contribution:.2f} to" if contribution >= 0 else f"takes {-contribution:.2f} from"
    return f"This {subject} is the closest match to {title}, {cause}; it {effect} the score for {leader}."
