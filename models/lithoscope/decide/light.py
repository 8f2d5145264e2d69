"""The colour of the endoscope's light, as the tissue around the stone shows it.

A stone's colour is evidence, so a wrong white balance can make one type pass for another while nothing looks
unfamiliar. Tissue differs so much between patients that it cannot correct a small shift: training's changes
of lighting cover those. It does tell a large one.
"""

from collections.abc import Iterable

import numpy as np

from lithoscope.image.arrays import FloatArray

Tint = tuple[float, float]  # see `measure_tint`


def fit_light(tints: Iterable[FloatArray | None], rate: float, margin: float) -> tuple[Tint, Tint] | None:
    """The least and the most, from held-out frames. None if none showed tissue beside its stone."""
    if not (seen := [tint for tint in tints if tint is not None]):
        return None
    low, high = np.quantile(seen, [rate, 1 - rate], axis=0) + np.array([[-margin], [margin]])
    return tuple(low.tolist()), tuple(high.tolist())


def is_other_light(tint: FloatArray | None, limits: tuple[Tint, Tint] | None) -> bool:
    return tint is not None and limits is not None and bool(((tint < limits[0]) | (tint > limits[1])).any())
