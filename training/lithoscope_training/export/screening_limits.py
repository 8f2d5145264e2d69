"""Fit the limits beyond which a tile is dark, glared, blurred, grey or unfamiliar.

Each starts from what all but a small share of the validation tiles satisfy, and stands back from
that by a margin: validation groups show only part of what is normal, the less the fewer they are.
"""

import numpy as np

from lithoscope.familiarity import Familiarity
from lithoscope.manifest import Manifest, Thresholds
from lithoscope.screening import mean_strangeness
from lithoscope_training.export.held_out import HeldOut

_DARK_MARGIN = 2.0
_LEAST_GLARE = 0.3  # the limit where the validation tiles have none
_GREY = 2.0  # a spread between the channels that compression alone can cause


def fit_limits(
    images: list[HeldOut], manifest: Manifest, familiarity: Familiarity, rate: float, *, many_groups: bool
) -> Thresholds:
    blur_margin, strange_margin, least_tint = (1.25, 1.1, 3.0) if many_groups else (2.0, 1.3, 4.0)
    frames = [stone for image in images if (stone := [r for r in image.readings if r.shows_stone])]
    frames = frames or [image.readings for image in images]
    readings = [reading for frame in frames for reading in frame]
    brightness, glare, sharpness, colour = np.transpose([reading.quality for reading in readings])

    def beyond(distances: list[float]) -> float:
        return float(np.quantile(distances, 1 - rate) * strange_margin)

    limits = Thresholds(
        min_brightness=np.quantile(brightness, rate) / _DARK_MARGIN,
        max_glare=np.interp(np.quantile(glare, 1 - rate), (0, 1), (_LEAST_GLARE, 1)),
        min_sharpness=np.quantile(sharpness, rate) / blur_margin,
        min_colour=min(_GREY, np.quantile(colour, rate) / 2),
        max_strangeness=beyond([familiarity.features.distance(reading.features) for reading in readings]),
        max_tint_strangeness=max(least_tint, beyond([familiarity.tint.distance(r.tint) for r in readings])),
    )
    if not manifest.preprocessing.finds_stone:  # then the background is unfamiliar too, and rightly so
        return limits
    limit = beyond([mean_strangeness(frame, familiarity) for frame in frames])
    return limits.model_copy(update={"max_stone_strangeness": limit})
