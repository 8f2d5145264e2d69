"""Lay square tiles on a frame: around the stone, or at the scale of training. Nothing is squashed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, isclose
from typing import Literal, NamedTuple

import cv2
import numpy as np

from lithoscope.bundle.manifest import Preprocessing
from lithoscope.errors import InputError
from lithoscope.image.arrays import Mask, Pixels
from lithoscope.image.geometry import Box, Lattice, coverage, intersect, spread, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import View, black_out, corners, find_view, full_view, polygon_mask
from lithoscope.observe.honeycomb import find_honeycomb, without_honeycomb
from lithoscope.observe.quality import SLIGHT_BLUR, Focus, blur_of, measure_blur

InputKind = Literal["auto", "frame", "patch"]
FindStone = Callable[[Pixels, View], Outline]

PATCH_BORDER = 0.08  # a patch may have a dark corner, but no more
LEAST_TILE_SHARE = 0.25  # of a tile's cells must show something for it to count
_PATCH_TOLERANCE = 1.5
_STRIDE = 0.8  # of a tile's side, at most
_MOST_TILES = 12  # along a side; beyond that, tiles are spaced out
_MOST_CELLS = 256  # along a side, which bounds the heatmaps of very long pictures
_MOST_SHARED_CELLS = 32  # along a side, for the tiles to be taken from one picture
_ROUNDED_FROM = 25  # pixels along a cell; rounding then changes the scale by 2% at most
_LEAST_STONE = 0.12  # of the view's size: a smaller stone shows no surface
_DOUBLINGS = 5  # of the number of reflections
_FOCUS_TILE = 128  # blur is measured at the scale at which a tile has at most this side,
_FOCUS_PITCH = 4  # and fibres lie at most this far apart: what they cannot resolve is no fault of focus


@dataclass(frozen=True)
class Tile:
    row: int  # of its top left cell, on the lattice
    column: int
    box: Box  # square, so it may reach beyond the frame
    pixels: Pixels
    inside: Mask  # pixels in the view and the region of interest
    cells: Mask  # cells that are mostly inside
    context: Mask  # those, and the cells in view that only the region of interest leaves out
    closer: tuple[Pixels, Mask] | None = None  # `pixels` and `inside` at the size for measuring quality
    stone: Mask | None = None  # the cells on the stone, unless the network's own graph finds them

    @property
    def seen(self) -> Pixels:
        """What the network is given. Black costs it next to nothing, so that stands for no stone."""
        return self.pixels if self.stone is None or self.stone.any() else np.zeros_like(self.pixels)


@dataclass(frozen=True)
class Layout:
    view: View
    lattice: Lattice
    tiles: list[Tile]
    frame: Pixels  # what the tiles were cut from: the frame itself, unless a honeycomb was removed
    focus: Focus
    stone: Outline | None = None  # None unless a stone finder was given
    only_stone: bool = False  # whether the tiles are black around it
    roi: Box | None = None

    def cut(self, box: Box, size: int) -> Pixels:
        """A square of the frame, with no more in it than the network is shown."""
        return _cut(self.frame, self.view, self.stone if self.only_stone else None, box, size)[0]


class _Square(NamedTuple):
    """Cells of the lattice at the network's scale. Tiles that are taken from one share their cells."""

    row: int
    column: int
    pixels: Pixels
    inside: Mask


def patch_side(view: View, preprocessing: Preprocessing) -> float:
    """The side, on this frame, of a patch that shows as much of the scene as a training patch."""
    return preprocessing.patch_size * (view.size / preprocessing.view_size if preprocessing.view_size else 1)


def lay_tiles(
    frame: Pixels,
    preprocessing: Preprocessing,
    *,
    roi: Box | None = None,
    kind: InputKind = "auto",
    find_stone: FindStone | None = None,
) -> Layout:
    """At least one tile over the field of view, or over the part of it inside `roi`."""
    if honeycomb := find_honeycomb(frame):
        frame = without_honeycomb(frame, honeycomb)
    view = full_view(frame) if kind == "patch" else find_view(frame)
    by_stone = preprocessing.tiling == "stone"
    single = not by_stone and (kind == "patch" or preprocessing.tiling == "view")
    if kind == "auto" and preprocessing.tiling == "patches" and _is_patch(frame, view, preprocessing):
        view, single = full_view(frame), True

    region = view.extent if single else view.bounds
    if roi is not None:
        roi = intersect(roi, whole(frame))
        if roi is None or (part := intersect(roi, view.bounds)) is None:
            raise InputError("bad_roi", "The region of interest lies outside the picture's field of view.")
        region = part

    stone, shared = find_stone(frame, view) if find_stone else None, None
    if by_stone:
        lattice, tiles = _stone_tile(frame, view, stone or Outline(), region, preprocessing)
    else:
        lattice, tiles, shared = _spaced_tiles(frame, view, region, roi, preprocessing, single=single)
        if stone is not None:
            size, grid = preprocessing.input_size, preprocessing.grid
            tiles = [replace(tile, stone=coverage(stone.mask(tile.box, size), grid) >= 0.5) for tile in tiles]
    if not tiles:
        raise InputError("bad_roi", "The region of interest lies outside the picture's field of view.")

    span = max(view.extent.width, view.extent.height) if single else patch_side(view, preprocessing)
    scale = min(_FOCUS_TILE, preprocessing.patch_size) / span
    scale = min(scale, _FOCUS_PITCH / honeycomb.pitch) if honeycomb else scale
    if shared and roi is None and isclose(scale * span, preprocessing.input_size):
        blur = blur_of(shared.pixels, shared.inside)  # it is the view at that very scale
    else:
        blur = measure_blur(frame, view, scale)
    # A single tile enlarges its region, which may then lack detail however sharp the frame.
    focus = Focus(blur, excuses_smoothness=roi is not None and not single and blur < SLIGHT_BLUR)
    return Layout(view, lattice, tiles, frame, focus, stone, by_stone, roi)


def _cut(frame: Pixels, view: View, stone: Outline | None, box: Box, size: int) -> tuple[Pixels, Mask]:
    pixels, inside = view.cut(frame, box, size)
    inside = inside & stone.mask(box, size) if stone else inside
    return black_out(pixels, inside), inside


def _stone_tile(
    frame: Pixels, view: View, stone: Outline, region: Box, preprocessing: Preprocessing
) -> tuple[Lattice, list[Tile]]:
    """The square around the stone, so that distance matters little.

    If the region holds only a part of the stone, that part is mirrored over the rest. The network then sees
    a whole stone at its usual scale, and nothing from beyond the region. Without a stone, the tile is the
    square around the region, from which the picture's faults are told.
    """
    size, grid = preprocessing.input_size, preprocessing.grid
    large = bool(stone) and max(stone.bounds.width, stone.bounds.height) >= _LEAST_STONE * view.size
    part = stone.bounds if large else region
    side = max(part.width, part.height)
    left, top = part.x + (part.width - side) // 2, part.y + (part.height - side) // 2
    box = Box(x=left, y=top, width=side, height=side)
    pixels, inside = _cut(frame, view, stone if large else None, box, size)
    context = _mostly(inside, grid)
    if large and region != view.bounds:
        if not (inside & polygon_mask(corners(region), box, size)).any():
            return _stone_tile(frame, view, Outline(), region, preprocessing)
        # Mirroring less than a cell would make a pattern that the stone does not have.
        wider = np.maximum(0, side / grid - np.array([region.width, region.height])) / 2
        chosen = inside & polygon_mask(
            corners(region) + wider * np.sign(corners(region) - corners(region).mean(axis=0)), box, size
        )
        pixels, inside = black_out(_mirrored(pixels, chosen), inside), chosen
    cells = _mostly(inside, grid)
    tile = Tile(0, 0, box, pixels, inside, cells, context | cells, stone=(context | cells) & large)
    return Lattice(left, top, side / grid, grid, grid), [tile] if cells.any() else []


def _mostly(inside: Mask, grid: int) -> Mask:
    shares = coverage(inside, grid)
    return np.asarray((shares > 0) & (shares >= shares.max() / 2))


def _mirrored(picture: Pixels, kept: Mask) -> Pixels:
    """Every other pixel is reflected in the nearest kept one, again and again, until it lands on one."""
    nearest = cv2.distanceTransformWithLabels(
        (~kept).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    mirrors = np.argwhere(kept)[nearest.astype(int) - 1]
    reflected = np.abs(2 * mirrors - np.moveaxis(np.indices(kept.shape), 0, -1))
    reflected = np.minimum(reflected, 2 * (len(kept) - 1) - reflected)  # and in the picture's edges
    sources = (reflected @ (len(kept), 1)).ravel()
    for _ in range(_DOUBLINGS):
        sources = sources[sources]
    sources = (mirrors @ (len(kept), 1)).ravel()[sources]
    return np.reshape(picture.reshape(-1, 3)[sources], picture.shape)


def _spaced_tiles(
    frame: Pixels, view: View, region: Box, roi: Box | None, preprocessing: Preprocessing, *, single: bool
) -> tuple[Lattice, list[Tile], _Square | None]:
    """One tile over the region, or several at the scale of training, with the square that they share."""
    grid, longest = preprocessing.grid, max(region.width, region.height)
    cell = longest / grid if single else max(patch_side(view, preprocessing) / grid, longest / _MOST_CELLS)
    # On whole pixels, a cell is the same picture whether it is cut with one tile or with the whole view.
    rounded = preprocessing.isolated_cells and not single and cell >= _ROUNDED_FROM
    lattice = _lattice(region, cell, whole_pixels=rounded)
    rows, columns = lattice.rows, lattice.columns
    starts = list(product(_starts(rows, grid), _starts(columns, grid)))

    def cut_cells(row: int, column: int, cells: int) -> _Square:
        box, size = _square_box(lattice, row, column, cells), cells * preprocessing.input_size // grid
        return _Square(row, column, *view.cut(frame, box, size, round(lattice.cell) if rounded else 1))

    shares = preprocessing.isolated_cells and len(starts) > 1 and max(rows, columns) <= _MOST_SHARED_CELLS
    shared = cut_cells(*starts[0], max(rows, columns)) if shares else None
    tiles = [_tile(shared or cut_cells(*at, grid), lattice, *at, roi, preprocessing) for at in starts]
    if side := preprocessing.quality_size:
        tiles = [replace(t, closer=(view.cut(frame, t.box, side)[0], spread(t.inside, side))) for t in tiles]
    enough = min(LEAST_TILE_SHARE, max(tile.cells.mean() for tile in tiles))
    return lattice, [tile for tile in tiles if tile.cells.any() and tile.cells.mean() >= enough], shared


def _lattice(region: Box, cell: float, *, whole_pixels: bool) -> Lattice:
    """Centred on the region."""
    snap = np.rint if whole_pixels else float
    cell = float(snap(cell))
    rows, columns = (max(1, round(length / cell)) for length in (region.height, region.width))
    x, y = region.x + (region.width - columns * cell) / 2, region.y + (region.height - rows * cell) / 2
    return Lattice(float(snap(x)), float(snap(y)), cell, rows, columns)


def _is_patch(frame: Pixels, view: View, preprocessing: Preprocessing) -> bool:
    return view.border < PATCH_BORDER and max(frame.shape[:2]) <= _PATCH_TOLERANCE * preprocessing.patch_size


def _starts(cells: int, grid: int) -> list[int]:
    if cells <= grid:
        return [(cells - grid) // 2]
    count = min(_MOST_TILES, ceil((cells - grid) / max(1, round(_STRIDE * grid))) + 1)
    return [round(start) for start in np.linspace(0, cells - grid, count)]


def _square_box(lattice: Lattice, row: int, column: int, cells: int) -> Box:
    box = lattice.box(row, column, cells, cells)
    return box.model_copy(update={"height": box.width})


def _tile(
    square: _Square, lattice: Lattice, row: int, column: int, roi: Box | None, preprocessing: Preprocessing
) -> Tile:
    size, grid = preprocessing.input_size, preprocessing.grid
    box = _square_box(lattice, row, column, grid)
    top, left = (size // grid * offset for offset in (row - square.row, column - square.column))
    place = np.s_[top : top + size, left : left + size]
    pixels, inside = np.ascontiguousarray(square.pixels[place]), np.ascontiguousarray(square.inside[place])
    context = np.zeros((grid, grid), bool)
    if roi is not None:
        context = coverage(inside, grid) >= 0.5
        inside = inside & polygon_mask(corners(roi), box, size)
    rows, columns = row + np.arange(grid)[:, None], column + np.arange(grid)
    on_lattice = (rows >= 0) & (rows < lattice.rows) & (columns >= 0) & (columns < lattice.columns)
    shares = coverage(inside, grid) * on_lattice
    cells = (shares > 0) & (shares >= shares.max() / 2)
    return Tile(row, column, box, pixels, inside, cells, cells | context)
