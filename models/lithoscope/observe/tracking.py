"""Move a stone's outline with the picture, between the frames that the stone finder looks at.

Corners on the stone are tracked by pyramidal Lucas-Kanade flow, always from the frame in which it was found,
so no error adds up. Only the screen uses this: no answer depends on it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import resize, whole
from lithoscope.image.outline import Outline

SIDE = 180  # the shorter side of the frames as they are tracked
_CORNERS, _LEAST_CORNERS = 60, 8
_RIM = np.ones((7, 7), np.uint8)  # a stone's edge is easier to track than a smooth surface
_MOST_ZOOM = 1.5


@dataclass
class _Keyframe:
    outline: Outline
    grey: Pixels
    scale: FloatArray  # from the pixels of `grey` to those of the frame, across and down
    corners: FloatArray  # n × 1 × (x, y), in `grey`
    motion: FloatArray  # 2 × 3, from `grey` to the frame that was tracked last


class OutlineTracker:
    """One for each stream. `start` and `track` may run in two threads."""

    def __init__(self) -> None:
        self._keyframe: _Keyframe | None = None
        self._newest: Pixels | None = None

    def start(self, frame: Pixels, outline: Outline) -> Outline:
        """Take what the finder saw. Returns it where it lies by now, if newer frames have come."""
        keyframe = None
        if outline:
            zoom = SIDE / min(frame.shape[:2])
            grey = _prepared(frame, *(round(zoom * side) for side in frame.shape[1::-1]))
            stone = cv2.dilate(outline.mask(whole(frame), *grey.shape[::-1]).view(np.uint8), _RIM)
            corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.001, 5, mask=stone)
            scale = np.divide(frame.shape[1::-1], grey.shape[::-1])
            keyframe = _Keyframe(
                outline, grey, scale, np.empty(0) if corners is None else corners, np.eye(2, 3)
            )
        self._keyframe = keyframe
        return outline if self._newest is None else self.track(self._newest)

    def track(self, frame: Pixels) -> Outline:
        """From a frame of any size, in the pixels of the one that the finder saw. If lost, it stays put."""
        self._newest = frame
        if not (key := self._keyframe):
            return Outline()
        if len(key.corners) >= _LEAST_CORNERS:
            key.motion = _motion(key, _prepared(frame, *key.grey.shape[::-1]))
        moved = (cv2.transform(line[None] / key.scale - 0.5, key.motion)[0] for line in key.outline.polygons)
        return Outline(tuple((line + 0.5) * key.scale for line in moved))


def _prepared(frame: Pixels, width: int, height: int) -> Pixels:
    """Detail alone: the flow takes a place to keep its brightness, which the exposure does not allow."""
    grey = cv2.cvtColor(resize(frame, width, height), cv2.COLOR_RGB2GRAY)
    return cv2.divide(grey, cv2.max(cv2.blur(grey, (41, 41)), 1), scale=128)


def _motion(key: _Keyframe, grey: Pixels) -> FloatArray:
    guess = cv2.transform(key.corners, key.motion)
    found, followed, _ = cv2.calcOpticalFlowPyrLK(
        key.grey, grey, key.corners, guess, winSize=(15, 15), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    if (kept := followed[:, 0] > 0).sum() < _LEAST_CORNERS:
        return key.motion
    motion, agreeing = cv2.estimateAffinePartial2D(key.corners[kept], found[kept], ransacReprojThreshold=2)
    sound = agreeing.sum() >= _LEAST_CORNERS and 1 / _MOST_ZOOM < np.hypot(*motion[:, 0]) < _MOST_ZOOM
    return np.asarray(motion) if sound else key.motion
