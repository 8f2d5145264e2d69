"""Why a region resembles a prototype: the fall in its score when one property is changed.

Flores-Araiza et al., Eq. 3: Φ = s(x) − s(perturbed x), both read at the same cells.
"""

import cv2
import numpy as np

from lithoscope.arrays import Floats, Pixels
from lithoscope.manifest import Perturbations
from lithoscope.observation import Reading
from lithoscope.result import DESCRIPTORS, Descriptors
from lithoscope.runtime import Network

_TEMPLATE_WINDOW = 7


def perturb(tile: Pixels, name: str, strengths: Perturbations) -> Pixels:
    """The tile with the property `name`, one of `DESCRIPTORS`, changed."""
    if name == "texture":
        h, bgr = strengths.texture, cv2.cvtColor(tile, cv2.COLOR_RGB2BGR)
        smooth = cv2.fastNlMeansDenoisingColored(bgr, None, h, h, _TEMPLATE_WINDOW, strengths.texture_window)
        return cv2.cvtColor(smooth, cv2.COLOR_BGR2RGB)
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


def local_descriptors(tile: Pixels, reading: Reading, network: Network, strengths: Perturbations) -> Floats:
    """prototypes × 4, in the order of `DESCRIPTORS`."""
    changed = network.run([perturb(tile, name, strengths) for name in DESCRIPTORS]).similarity
    return np.stack([reading.scores - reading.scores_on(maps) for maps in changed], axis=1)


def named(values: Floats) -> Descriptors:
    return Descriptors(**dict(zip(DESCRIPTORS, values.tolist(), strict=True)))


def agreement(local: Descriptors, overall: Descriptors) -> float:
    """The cosine of the two, or 0 if either is zero."""
    first, second = (np.array(list(dict(values).values())) for values in (local, overall))
    length = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.clip(first @ second / length, -1, 1)) if length else 0.0
