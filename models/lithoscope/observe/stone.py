"""Find the stone on a frame: one small pass over the field of view, and an outline that follows its edges.

Training and `review` take their pictures and draw their outlines with the same `Square`.
"""

import cv2
import numpy as np

from lithoscope.bundle.session import Device, Graph
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import Box, edges, resize
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import View, black_out, polygon_mask

# The graph's outputs, for N pictures.
SCORES = "scores"  # N × g × g: positive in the stone's cells, supposing that there is one
PRESENCE = "presence"  # N: positive if there is one

SIDE = 224  # of the square
_GUIDE, _WINDOWS, _WINDOW = 112, 28, 3  # sides: of the guide, of its grid of windows, and of one in that grid
_FLAT = 1e-3  # a variance of colour below this is noise, and no edge
_LESSER_REGION = 0.3  # the least sum of scores, as a share of the best region's


class StoneFinder:
    """Safe to call from several threads."""

    def __init__(self, graph: bytes, device: Device) -> None:
        self.graph = Graph(graph, device, (SCORES, PRESENCE))

    def find(self, frame: Pixels, view: View) -> Outline:
        """Empty if there is no stone. The frame is without text and honeycomb."""
        square = Square(frame, view)
        side = self.graph.shape[0]
        scores, presence = self.graph.run([resize(square.pixels, side, side)])
        return square.outline(scores[0]) if presence[0] > 0 else Outline()


class Square:
    """The box around a field of view, stretched to SIDE × SIDE.

    `pixels` are pure black exactly where `inside` is false, which is how a network knows the view.
    """

    def __init__(self, frame: Pixels, view: View) -> None:
        self.box = view.bounds
        left, top, right, bottom = edges(self.box)
        pixels = frame[top:bottom, left:right]
        if min(pixels.shape[:2]) > 2 * SIDE:  # averaging every pixel of 1080p would take ten times as long
            pixels = cv2.resize(pixels, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_LINEAR)
        unit = Box(x=0, y=0, width=1, height=1)
        self.inside: Mask = polygon_mask(self.place(view.outline), unit, SIDE)
        self.pixels: Pixels = black_out(np.maximum(resize(pixels, SIDE, SIDE), 1), self.inside)

    def place(self, points: FloatArray) -> FloatArray:
        """Points of the frame, n × (x, y), as shares of the square's side."""
        return np.asarray((points - (self.box.x, self.box.y)) / (self.box.width, self.box.height))

    def outline(self, scores: FloatArray) -> Outline:
        """Of the main regions in which g × g scores are positive. Holes, such as glare makes, are filled."""
        fine = self.refine(scores)
        positive = (fine > 0) & self.inside
        regions = cv2.connectedComponents(positive.view(np.uint8))[1]
        sums = np.bincount(regions[positive], fine[positive], minlength=1)
        return Outline.of((sums > _LESSER_REGION * sums.max())[regions], self.box)

    def refine(self, scores: FloatArray) -> FloatArray:
        """g × g scores as a map of the square, whose edges are the picture's.

        In each window, the map is the linear function of the colours that fits the scores best. This is
        the fast guided filter (He and Sun, 2015), which OpenCV has only in its contrib wheel.
        """

        def smooth(array: FloatArray) -> FloatArray:
            return cv2.blur(array, (_WINDOW, _WINDOW))

        def mean(array: FloatArray) -> FloatArray:
            return smooth(cv2.resize(array, (_WINDOWS, _WINDOWS), interpolation=cv2.INTER_AREA))

        def moments(factor: FloatArray) -> FloatArray:
            return mean(colours * cv2.merge([factor] * 3))

        colours = resize(self.pixels, _GUIDE, _GUIDE).astype(np.float32) / 255
        values = cv2.resize(scores.astype(np.float32), (_GUIDE, _GUIDE), interpolation=cv2.INTER_CUBIC)
        colour, value = mean(colours), mean(values)
        variance = np.stack([moments(channel) for channel in cv2.split(colours)], axis=-1)
        variance += _FLAT * np.eye(3, dtype=np.float32) - colour[..., None] * colour[..., None, :]
        covariance = moments(values) - colour * value[..., None]
        slope = np.linalg.solve(variance, covariance[..., None])[..., 0]
        offset = value - (slope * colour).sum(axis=2)
        slope, offset = (cv2.resize(smooth(part), (_GUIDE, _GUIDE)) for part in (slope, offset))
        return cv2.resize(np.einsum("yxc,yxc->yx", slope, colours) + offset, (SIDE, SIDE))
