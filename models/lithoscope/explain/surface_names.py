"""Everyday words for a picture's texture. Lengths are pixels of a picture that is 64 wide."""

import cv2
import numpy as np

from lithoscope.explain.cues import structure
from lithoscope.image.arrays import FloatArray

_SMOOTH, _PATTERNED = 2.0, 3.2  # root mean square of the detail, in L*
_SPECK = 7  # L* by which the plainest spot stands out


def surface_names(lightness: FloatArray) -> tuple[float, tuple[str, ...]]:
    """The root mean square of L*'s detail, and the words that fit, the most telling first."""
    sharp, soft, blurred, shading = (cv2.GaussianBlur(lightness, (0, 0), blur) for blur in (0.6, 2, 4, 7))
    detail, marks = sharp - shading, sharp - blurred
    roughness = max(float(detail.std()), 1e-3)
    fine = (sharp - soft).std() / roughness
    centred = marks - marks.mean()
    skew = (centred * centred * centred).mean() / max(marks.std(), 1e-3) ** 3
    edged, aligned = _alignment(sharp, 2.5), _alignment(detail, None)
    # One edge or one highlight is no pattern: a pattern shows in most parts of the picture.
    calm = np.quantile(np.sqrt(cv2.resize(detail * detail, (4, 4), interpolation=cv2.INTER_AREA)), 0.25)
    pattern = roughness > _PATTERNED and calm > 0.6 * _PATTERNED
    faint = 0.85 * _SMOOTH < roughness < 1.25 * _PATTERNED and calm > 0.6 * _SMOOTH and fine > 0.38
    shaded = roughness < 1.2 * _SMOOTH and fine * roughness < 0.37 * _SMOOTH  # light and shade are no texture
    fits = {
        "marked by dark lines": roughness > _PATTERNED and skew < -1 and edged > 0.72 and fine > 0.3,
        "marked by bright spots": marks.max() > _SPECK and skew > 1.3 and edged < 0.7,
        "marked by dark specks": marks.min() < -_SPECK and skew < -2 and edged < 0.45,
        "smooth": shaded or (roughness < _SMOOTH and fine * roughness < _SMOOTH / 2),
        "streaked": pattern and aligned > 0.6 and calm > 0.45 * roughness,
        "marked by sharp edges": pattern and roughness > 5 and edged > 0.66 and fine > 0.33,
        "grainy": pattern and aligned < 0.45 and fine > 0.62,
        "mottled": pattern and aligned < 0.45 and edged < 0.65 and fine < 0.7,
        "uneven": pattern,
        "faintly grainy": faint and aligned < 0.45 and fine > 0.62,
        "faintly mottled": faint and aligned < 0.45 and edged < 0.58,
        "slightly uneven": faint,
    }
    return roughness, tuple(word for word, fit in fits.items() if fit)


def _alignment(picture: FloatArray, reach: float | None) -> float:
    """From 0 to 1: how far the slopes share a direction, within `reach` or over the whole picture."""
    parts = structure(picture)
    total, cosine, sine = (cv2.GaussianBlur(part, (0, 0), reach) if reach else part.mean() for part in parts)
    return float(np.sqrt(cosine * cosine + sine * sine).mean() / (np.mean(total) + 1e-9))
