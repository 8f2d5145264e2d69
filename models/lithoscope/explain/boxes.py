"""Where each prototype's strongest evidence lies, and which few of those boxes every output marks."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lithoscope.image.arrays import FloatArray, Mask
from lithoscope.image.geometry import Box, Lattice, box_between, clip, intersect, spread, square_inside
from lithoscope.result import MARKS, Evidence, Result

_SIDE = 0.23  # of a tile's
_MARGIN = 1 / 8  # of a tile's side: the furthest that a reference reaches beyond its cell
_BOX_STEPS = 16  # samples along a cell's side
_LEAST_SHARE = 0.2  # of the largest contribution
_SAME_PLACE = 0.5  # of the smaller box


def box_cells(grid: int) -> int:
    """Cells along a box's side."""
    return max(1, round(_SIDE * grid))


def peak_box(similarity: FloatArray, lattice: Lattice, grid: int, bounds: Box) -> Box:
    """Of the squares that hold the peak of a map on the lattice, the one with the most evidence.

    The map is NaN where no cell counted, and the square keeps off such cells as far as it can.
    """
    side = min(box_cells(grid), *similarity.shape)
    row, column = divmod(int(np.fmax(similarity, -np.inf).argmax()), similarity.shape[1])
    if side > 1:
        row, column = _best_corner(similarity, row, column, side)
    box = lattice.box(row, column, side, side)
    return square_inside(box, box.width, bounds)


def _best_corner(similarity: FloatArray, row: int, column: int, side: int) -> tuple[int, int]:
    top, left = max(0, row - side + 1), max(0, column - side + 1)
    near = similarity[top : row + side, left : column + side]
    worth = np.nan_to_num(near - np.nanmin(near), nan=-1 - side**2 * (np.nanmax(near) - np.nanmin(near)))
    sums = sliding_window_view(worth, (side, side)).sum(axis=(2, 3))
    down, across = np.unravel_index(sums.argmax(), sums.shape)
    return top + int(down), left + int(across)


def cell_box(cell: int, grid: int, tile: Box, bounds: Box) -> Box:
    """A square of the same size around a tile's cell, which is a flat index. It is smaller at an edge."""
    lattice, margin = Lattice(tile.x, tile.y, tile.width / grid, grid, grid), _MARGIN * grid
    row, column = divmod(cell, grid)
    room = lattice.box(row - margin, column - margin, 1 + 2 * margin, 1 + 2 * margin)
    side = round(box_cells(grid) * lattice.cell)
    return square_inside(lattice.box(row, column, 1, 1), side, clip(clip(room, tile), bounds))


def evidence_box(similarity: FloatArray, cells: Mask, best: int, tile: Box) -> Box:
    """The part of the upsampled g × g map's top 5% that is connected to the cell `best`.

    A box around the whole top 5% swells to span two peaks. `best` is a flat index.
    """
    grid = len(similarity)
    size = grid * _BOX_STEPS
    values = np.where(cells, similarity, similarity[cells].min()).astype(np.float32)
    fine = cv2.resize(values, (size, size), interpolation=cv2.INTER_LINEAR)
    rank = int(0.95 * (fine.size - 1))
    top = (fine > np.partition(fine, rank, axis=None)[rank]) & spread(cells, size)
    y, x = (_BOX_STEPS * index for index in divmod(best, grid))
    top[y : y + _BOX_STEPS, x : x + _BOX_STEPS] = True
    part = cv2.floodFill(top.view(np.uint8), None, (int(x), int(y)), 2)[3]
    left, upper, width, height = (length * tile.width / size for length in part)
    return box_between(tile.x + left, tile.y + upper, tile.x + left + width, tile.y + upper + height)


def with_marks(result: Result) -> Result:
    """It marks the leading class's best prototypes, or the best region of each class that is in doubt."""
    doubted = [part.label for part in result.mixture] or result.plausible
    if len(doubted) > 1:
        chosen = [min(_supporters(result, label), key=lambda entry: entry.whole) for label in doubted]
    else:
        chosen = (
            _in_different_places(_supporters(result, result.classes[0].label)) if result.prototypes else []
        )
    marks = dict(zip((entry.id for entry in chosen), MARKS, strict=False))
    prototypes = [entry.model_copy(update={"mark": marks.get(entry.id)}) for entry in result.prototypes]
    return result.model_copy(update={"prototypes": prototypes})


def _supporters(result: Result, label: str) -> list[Evidence]:
    own = (entry for entry in result.prototypes if entry.label == label)
    return sorted(own, key=lambda entry: -entry.contributions[label])


def _in_different_places(ranked: list[Evidence]) -> list[Evidence]:
    """A place is shown a second time only if no other has evidence, and never a third time."""
    chosen = ranked[:1]
    weighty = [e for e in ranked[1:] if e.contribution > _LEAST_SHARE * abs(ranked[0].contribution)]
    for repeats in (0, 1):
        for entry in weighty:
            fresh = all(entry is not other for other in chosen)
            if fresh and len(chosen) < len(MARKS) and sum(_same_place(entry, e) for e in chosen) <= repeats:
                chosen.append(entry)
    return sorted(chosen, key=lambda entry: -entry.contribution)


def _same_place(first: Evidence, second: Evidence) -> bool:
    shared = intersect(first.box, second.box)
    smaller = min(box.width * box.height for box in (first.box, second.box))
    return (
        first.whole == second.whole
        and shared is not None
        and shared.width * shared.height >= _SAME_PLACE * smaller
    )
