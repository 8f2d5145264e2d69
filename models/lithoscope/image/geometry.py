"""Rectangles and grids on a frame. Units are pixels, x to the right and y down, from the top left."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from lithoscope.image.arrays import FloatArray, Mask, Pixels


class Box(BaseModel):
    """A rectangle in pixels of the image as a viewer shows it, from the top left."""

    model_config = ConfigDict(frozen=True)

    x: int = Field(description="The left edge, in pixels from the picture's left.")
    y: int = Field(description="The top edge, in pixels from the picture's top.")
    width: int = Field(description="In pixels.")
    height: int = Field(description="In pixels.")


def box_between(left: float, top: float, right: float, bottom: float) -> Box:
    """The nearest box of whole pixels, at least one wide and high."""
    x, y = round(left), round(top)
    return Box(x=x, y=y, width=max(1, round(right) - x), height=max(1, round(bottom) - y))


def edges(box: Box) -> tuple[int, int, int, int]:
    """Left, top, right and bottom; the last two are exclusive."""
    return box.x, box.y, box.x + box.width, box.y + box.height


def whole(picture: Pixels) -> Box:
    return Box(x=0, y=0, width=picture.shape[1], height=picture.shape[0])


def around(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds them all."""
    lefts, tops, rights, bottoms = zip(*map(edges, boxes), strict=True)
    return box_between(min(lefts), min(tops), max(rights), max(bottoms))


def intersect(first: Box, second: Box) -> Box | None:
    left, top = max(first.x, second.x), max(first.y, second.y)
    right, bottom = map(min, edges(first)[2:], edges(second)[2:])
    return box_between(left, top, right, bottom) if left < right and top < bottom else None


def clip(box: Box, bounds: Box) -> Box:
    """The part of `box` inside `bounds`, or the pixel of `bounds` nearest to it."""
    left, top, right, bottom = edges(bounds)
    at_least = map(max, edges(box), (left, top, left, top))
    return box_between(*map(min, at_least, (right - 1, bottom - 1, right, bottom)))


def resize(picture: Pixels, width: int, height: int) -> Pixels:
    """The one resampling that training and serving share."""
    # OpenCV averages 2 × 2 pixels far more quickly than other areas. Up to a reduction by four, linear
    # interpolation to twice the size passes over no pixel, and the two steps blur as much as one. A larger
    # picture is halved first.
    while 4 * width < picture.shape[1] and 4 * height < picture.shape[0]:
        picture = cv2.resize(picture, ((picture.shape[1] + 1) // 2, (len(picture) + 1) // 2))
    if 2 * width < picture.shape[1] <= 4 * width and 2 * height < picture.shape[0] <= 4 * height:
        picture = cv2.resize(picture, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    method = cv2.INTER_AREA if width < picture.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(picture, (width, height), interpolation=method)


def cut(picture: Pixels, box: Box, size: int, cell: int = 1) -> Pixels:
    """A square `box` of a picture at size × size. What lies beyond the picture is black.

    If the box is made of cells of that side, those on the picture's edge are filled from it, so none shifts.
    """
    tile = np.zeros((size, size, *picture.shape[2:]), picture.dtype)
    if part := intersect(box, whole(picture)):
        left, top, right, bottom = edges(part)
        pixels = picture[top:bottom, left:right]
        margins = [gap % cell for gap in (top - box.y, box.y - bottom, left - box.x, box.x - right)]
        if any(margins):
            above, below, before, after = margins
            pixels = cv2.copyMakeBorder(pixels, above, below, before, after, cv2.BORDER_REPLICATE)
            part = box_between(left - before, top - above, right + after, bottom + below)
        target = clip(rescale(part, box, size), whole(tile))
        x0, y0, x1, y1 = edges(target)
        tile[y0:y1, x0:x1] = resize(pixels, target.width, target.height)
    return tile


def rescale(box: Box, square: Box, size: int) -> Box:
    """Where `box` lands when `square` is cut at size × size."""
    return box_between(*((np.array(edges(box)) - 2 * (square.x, square.y)) * size / square.width))


def square_inside(box: Box, side: int, bounds: Box) -> Box:
    """A square on the centre of `box`, moved into `bounds`, and made smaller only if it does not fit."""
    side = max(1, min(side, bounds.width, bounds.height))
    return _square_on(box, side, bounds)


def context_box(box: Box, tile_side: float, bounds: Box) -> Box:
    """A square of the box and enough around it to be recognised, for bundles whose boxes vary in size."""
    longest = max(box.width, box.height)
    side = round(min(max(1.25 * longest, 0.4 * tile_side), max(longest, min(bounds.width, bounds.height))))
    return _square_on(box, side, bounds)


def _square_on(box: Box, side: int, bounds: Box) -> Box:
    x = max(bounds.x, min(box.x + (box.width - side) // 2, bounds.x + bounds.width - side))
    y = max(bounds.y, min(box.y + (box.height - side) // 2, bounds.y + bounds.height - side))
    return Box(x=x, y=y, width=side, height=side)


def coverage(mask: Mask, grid: int) -> FloatArray:
    """The share of each of grid × grid cells that a square mask covers."""
    return cv2.resize(mask.astype(np.float32), (grid, grid), interpolation=cv2.INTER_AREA)


def spread(cells: Mask, size: int) -> Mask:
    """A square mask of cells as one of size × size pixels."""
    return cv2.resize(cells.astype(np.uint8), (size, size), interpolation=cv2.INTER_NEAREST_EXACT) > 0


@dataclass(frozen=True)
class Lattice:
    """Square cells laid over a frame. Tiles start on whole cells, so that their maps line up."""

    x: float
    y: float
    cell: float
    rows: int
    columns: int

    def box(self, row: float, column: float, rows: float, columns: float) -> Box:
        left, top = self.x + column * self.cell, self.y + row * self.cell
        return box_between(left, top, left + columns * self.cell, top + rows * self.cell)
