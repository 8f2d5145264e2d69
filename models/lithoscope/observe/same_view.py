"""Whether two frames show the same view."""

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import edges, resize
from lithoscope.observe.field_of_view import View

_SIDE = 12
_SAME = 0.08  # the most that any part may differ, as a share of the brightness


def signature(frame: Pixels, view: View) -> FloatArray:
    """A few hundred numbers, which a change of exposure leaves alone."""
    left, top, right, bottom = edges(view.bounds)
    sampled = cv2.resize(frame[top:bottom, left:right], (16 * _SIDE,) * 2)  # averaging all pixels is slow
    small = resize(sampled, _SIDE, _SIDE).astype(np.float32)
    return np.asarray(small / max(1.0, small.mean()), np.float16).ravel()


def same_view(one: FloatArray, other: FloatArray) -> bool:
    """Of two signatures. The largest difference decides, so that a small stone makes a new view."""
    return bool(same_views(one, other))


def same_views(one: FloatArray, others: FloatArray) -> Mask:
    """Likewise, for each row of `others`."""
    return np.asarray(np.abs(one.astype(np.float32) - others).max(axis=-1) < _SAME)
