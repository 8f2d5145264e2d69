"""Where the stone is on a frame, as polygons."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Mask
from lithoscope.image.geometry import Box, box_between

_TOLERANCE = 0.7  # in pixels of the mask: its steps are no part of the outline


@dataclass(frozen=True, eq=False)
class Outline:
    """Each polygon is n × (x, y), in pixels of the frame, and has no hole. The largest is first."""

    polygons: tuple[FloatArray, ...] = ()

    @classmethod
    def of(cls, mask: Mask, box: Box) -> Self:
        """From a mask, of any size, that covers this `box` of the frame."""
        scale = np.array([box.width / mask.shape[1], box.height / mask.shape[0]])
        found, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        lines = (cv2.approxPolyDP(line, _TOLERANCE, closed=True)[:, 0] for line in found)
        largest = sorted((line for line in lines if len(line) > 2), key=lambda line: -cv2.contourArea(line))
        return cls(tuple((line + 0.5) * scale + (box.x, box.y) for line in largest))

    def __bool__(self) -> bool:
        return bool(self.polygons)

    @property
    def bounds(self) -> Box:
        points = np.concatenate(self.polygons)
        return box_between(*points.min(axis=0), *points.max(axis=0))

    def mask(self, box: Box, width: int, height: int | None = None) -> Mask:
        """As it is seen in a `box` of the frame that is resized to width × height, or to a square."""
        mask = np.zeros((height or width, width), np.uint8)
        scale = np.array([width / box.width, len(mask) / box.height])
        for polygon in self.polygons:
            points = (polygon - (box.x, box.y)) * scale - 0.5
            cv2.fillPoly(mask, [np.rint(16 * points).astype(np.int32)], 1, shift=4)
        return mask > 0

    def points(self) -> list[list[tuple[int, int]]]:
        """As a result gives it."""
        return [[(round(x), round(y)) for x, y in polygon.tolist()] for polygon in self.polygons]
