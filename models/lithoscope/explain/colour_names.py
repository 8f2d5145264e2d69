"""Everyday names for a picture's colour. Their ranges overlap, as people's do."""

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Pixels

_SIDE = 12  # grain mixes to the eye, so the picture is averaged down to this
_MOST, _ALL = 0.66, 0.85  # of the picture
_ANY = (0, 360)
# Ranges of HSV's hue, saturation and value. Of names that fit equally well, the first is used.
_NAMES = {
    "black": (_ANY, (0, 1), (0, 0.11)),
    "white": (_ANY, (0, 0.09), (0.86, 1)),
    "grey": (_ANY, (0, 0.13), (0.11, 0.88)),
    "cream": ((28, 65), (0.08, 0.33), (0.78, 1)),
    "beige": ((20, 55), (0.1, 0.42), (0.56, 0.92)),
    "yellow": ((43, 68), (0.28, 1), (0.64, 1)),
    "orange": ((17, 40), (0.52, 1), (0.68, 1)),
    "red": ((345, 373), (0.52, 1), (0.2, 1)),
    "pink": ((312, 377), (0.12, 0.54), (0.64, 1)),
    "brown": ((15, 44), (0.28, 1), (0.1, 0.66)),
    "purple": ((255, 322), (0.1, 1), (0.1, 1)),
    "blue": ((192, 258), (0.1, 1), (0.1, 1)),
    "green": ((74, 168), (0.1, 1), (0.1, 1)),
    "olive": ((45, 82), (0.2, 1), (0.1, 0.68)),
    "reddish brown": ((358, 382), (0.28, 0.9), (0.1, 0.7)),
    "yellowish brown": ((32, 50), (0.34, 1), (0.36, 0.78)),
    "orange-brown": ((16, 34), (0.4, 1), (0.5, 0.8)),
    "yellowish orange": ((32, 48), (0.36, 1), (0.7, 1)),
    "pinkish orange": ((13, 30), (0.22, 0.6), (0.68, 1)),
    "reddish orange": ((7, 20), (0.52, 1), (0.62, 1)),
    "pinkish red": ((338, 372), (0.38, 0.7), (0.55, 1)),
    "purplish pink": ((290, 340), (0.1, 0.7), (0.5, 1)),
    "purplish red": ((318, 352), (0.28, 1), (0.1, 0.7)),
    "greyish pink": ((318, 376), (0.08, 0.36), (0.42, 0.8)),
    "greyish brown": ((355, 402), (0.12, 0.34), (0.1, 0.62)),
    "yellowish green": ((60, 90), (0.16, 1), (0.5, 1)),
    "greenish grey": ((50, 170), (0.05, 0.22), (0.15, 0.75)),
    "blue-green": ((160, 200), (0.1, 1), (0.1, 1)),
}
_RANGES = np.array(list(_NAMES.values()))[..., None]  # name × channel × (least, most) × 1


def name_shares(picture: Pixels) -> FloatArray:
    """For each name, the share of the picture that it fits."""
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    hsv = cv2.cvtColor(small, cv2.COLOR_RGB2HSV).reshape(-1, 3).T
    above = hsv - _RANGES[:, :, 0]
    above[:, 0] += 360 * (above[:, 0] < 0)
    return np.asarray(
        ((above >= 0) & (above <= _RANGES[:, :, 1] - _RANGES[:, :, 0])).all(axis=1).mean(axis=1)
    )


def colour_name(shares: FloatArray, tone: str | None) -> str | None:
    """The name that fits most of a picture, if any does. A tone such as "dark" is added where it suits."""
    best = int(np.minimum(shares, _ALL).argmax())
    if shares[best] < _MOST:
        return None
    name = list(_NAMES)[best]
    if tone in ("dark", "pale") and name not in ("black", "white", "cream"):
        name = f"{tone} {name}"
    return name if shares[best] >= _ALL else f"mostly {name}"
