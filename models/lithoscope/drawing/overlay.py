"""Draw a prototype's heatmap on the stone. The viewer's `heatmap.js` draws the same.

The map's colours replace the stone's, since a blend of the two could be read as neither. What is finer than
the map's cells is added back as light and shade, so the surface's structure shows.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np

from lithoscope.drawing import canvas as c
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import Box, box_between, clip, edges, resize, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import View, black_out
from lithoscope.result import Evidence, Heatmap, similarity_range

_LONGEST_SIDE = 640
_SHORTEST_SIDE = 256
_SPREAD = 0.45  # in cells: the deviation of the Gaussian that smooths the map
# The least weight of counted cells at a painted place: to their edge or, on an outlined stone, a cell beyond.
_TO_THE_EDGE, _A_CELL_BEYOND = 0.5, 0.004
_RELIEF = 1.2  # the gain of the surface's light and shade
_RELIEF_STEPS = 2  # to a cell; shading that is coarser than a step could pass for similarity
VIRIDIS: Pixels = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)[0, :, ::-1]
_LOOKUP = np.ascontiguousarray(VIRIDIS[:, None])


@dataclass(frozen=True)
class Scene:
    """A part of the frame, resized, and black outside the field of view, where names are burned in."""

    picture: Pixels
    part: Box
    inside: Pixels  # 1 in the field of view, and 0 outside it

    @classmethod
    def of(cls, frame: Pixels, view: View, part: Box, longest: int) -> "Scene":
        scale = longest / max(part.width, part.height)
        left, top, right, bottom = edges(part)
        size = max(1, round(part.width * scale)), max(1, round(part.height * scale))
        picture = resize(frame[top:bottom, left:right], *size)
        inside = np.zeros(picture.shape[:2], np.uint8)
        cv2.fillConvexPoly(inside, np.rint((view.outline - (left, top)) * scale).astype(np.int32), 1)
        return cls(black_out(picture, inside), part, inside)

    @property
    def scale(self) -> float:
        return float(max(self.picture.shape[:2]) / max(self.part.width, self.part.height))

    def place(self, box: Box) -> Box:
        """Where a box of the frame lies in the picture."""
        return box_between(*((np.array(edges(box)) - 2 * (self.part.x, self.part.y)) * self.scale))

    def outlined(self, picture: Pixels, stone: Outline | None) -> Pixels:
        """Draw a thin line around the stone on a `picture` of this scene, and return it."""
        polygons, corner = stone.polygons if stone else (), (self.part.x, self.part.y)
        lines = [np.rint(16 * ((line - corner) * self.scale - 0.5)).astype(np.int32) for line in polygons]
        cv2.polylines(picture, lines, True, c.INK, 1, cv2.LINE_AA, shift=4)
        return picture


class HeatmapPainter:
    """For the heatmaps of one result, which have their box, their counted cells and their scale in common."""

    def __init__(self, scene: Scene, stone: Outline | None, prototypes: Sequence[Evidence]) -> None:
        self._scene, self._stone = scene, stone
        self.low, self.top = similarity_range(prototypes)
        counted = ~np.isnan(np.array(prototypes[0].heatmap.values, float))
        grid = scene.place(prototypes[0].heatmap.box)
        area = clip(grid, whole(scene.picture))
        if stone:
            area = clip(scene.place(stone.bounds), area)
        left, top, right, bottom = edges(area)
        self._area = np.s_[top:bottom, left:right]
        rows, columns = counted.shape[0] / grid.height, counted.shape[1] / grid.width  # to a pixel
        self._down = _gaussian_weights((np.arange(top, bottom) + 0.5 - grid.y) * rows, counted.shape[0])
        self._across = _gaussian_weights((np.arange(left, right) + 0.5 - grid.x) * columns, counted.shape[1])
        self._weight = self._smooth(counted)
        painted = (self._weight > (_A_CELL_BEYOND if stone else _TO_THE_EDGE)) & scene.inside[self._area]
        if stone:
            painted &= stone.mask(scene.part, *scene.inside.shape[::-1])[self._area]
        self._painted = painted.astype(np.uint8)
        steps = [max(1, round(_RELIEF_STEPS * n)) for n in (area.width * columns, area.height * rows)]
        self._light, self._shade = _relief(scene.picture[self._area], steps)

    def paint(self, heatmap: Heatmap) -> Pixels:
        shares = (np.array(heatmap.values, float) - self.low) / (self.top - self.low)
        levels = cv2.divide(self._smooth(np.nan_to_num(shares)), self._weight, scale=255, dtype=cv2.CV_8U)
        colours = cv2.subtract(cv2.add(cv2.applyColorMap(levels, _LOOKUP), self._light), self._shade)
        picture = self._scene.picture.copy()
        cv2.copyTo(colours, self._painted, picture[self._area])
        return self._scene.outlined(picture, self._stone)

    def _smooth(self, cells: FloatArray) -> FloatArray:
        return np.asarray(self._down @ cells.astype(np.float32) @ self._across.T)


def _gaussian_weights(positions: FloatArray, cells: int) -> FloatArray:
    """positions × cells, where each row adds up to 1. Positions are in cells, from the grid's edge."""
    distances = np.abs(positions[:, None] - np.arange(cells) - 0.5) / _SPREAD
    weights = np.exp(-0.5 * np.minimum(distances, 8) ** 2)  # tinier floats are slow to multiply
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _relief(picture: Pixels, steps: Sequence[int]) -> tuple[Pixels, Pixels]:
    """How much lighter, and how much darker, each pixel is than its surroundings, as two grey pictures."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    around = cv2.resize(cv2.resize(grey, steps, interpolation=cv2.INTER_AREA), grey.shape[::-1])
    light, shade = (cv2.addWeighted(grey, gain, around, -gain, 0) for gain in (_RELIEF, -_RELIEF))
    return cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), cv2.cvtColor(shade, cv2.COLOR_GRAY2RGB)


def ramp(width: int, height: int) -> Pixels:
    """The colour scale, from the least similarity on the left."""
    return np.tile(VIRIDIS[np.linspace(0, 255, width).round().astype(int)], (height, 1, 1))


@lru_cache(256)
def _legend(start: str, end: str) -> Pixels:
    size, length = 11, 48
    x = c.text_width(start, size) + 7
    legend = c.blank(x + length + c.text_width(end, size) + 7, 16, c.BLACK)
    c.write(legend, start, 3, 12, size)
    c.paste(legend, ramp(length, 8), x, 4)
    c.write(legend, end, x + length + 4, 12, size)
    return legend


def overlay_pngs(
    frame: Pixels,
    view: View,
    stone: Outline | None,
    prototypes: Sequence[Evidence],
    count: int,
    pool: Executor,
    *,
    demo: bool,
) -> Iterable[bytes]:
    """One for each of the first `count` prototypes. They are drawn at once, and encoded in the `pool`."""
    if not count:
        return []
    longest = int(np.clip(max(frame.shape[:2]), _SHORTEST_SIDE, _LONGEST_SIDE))
    scene = Scene.of(frame, view, whole(frame), longest)
    painter, (height, width) = HeatmapPainter(scene, stone, prototypes), scene.inside.shape
    legend = _legend(f"similarity {painter.low:.1f}", f"{painter.top:.1f}")[:height, :width]

    def draw(evidence: Evidence) -> Pixels:
        picture, box = painter.paint(evidence.heatmap), scene.place(evidence.box)
        c.outline(picture, box)
        c.paste(picture, legend, 0, 0 if 2 * box.y + box.height > height else height - len(legend))
        return c.mark_demo(picture) if demo else picture

    # A patch has no black surround, so compressing it saves only a third, at eight times the cost.
    encode = partial(c.to_png, packing="quick" if longest > _SHORTEST_SIDE else "none")
    return pool.map(encode, map(draw, prototypes[:count]))
