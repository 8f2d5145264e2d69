"""Run tiles through a graph that takes single cells.

An isolated cell's outputs depend on its own pixels alone. So a cell that several tiles share passes the
network once, and so do all black ones. Only the stone finder looks at a cell's neighbours, and its last step
is therefore taken here.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from lithoscope.image.arrays import FloatArray, Pixels


def distinct_cells(tiles: Sequence[Pixels], side: int) -> tuple[Pixels, FloatArray]:
    """The different cells of N tiles, and N × g × g indices that put them back."""
    grid = len(tiles[0]) // side
    cells = np.stack(tiles).reshape(-1, side, grid, side * 3).swapaxes(1, 2).reshape(-1, side, side, 3)
    numbers: dict[bytes, int] = {}
    places = np.array([numbers.setdefault(cell.tobytes(), len(numbers)) for cell in cells])
    return cells[np.unique(places, return_index=True)[1]], places.reshape(-1, grid, grid)


def as_maps(values: FloatArray, places: FloatArray) -> FloatArray:
    """From cells × C to N × C × g × g."""
    return np.moveaxis(values[places], -1, 1)


def stone_logits(hidden: FloatArray, weights: FloatArray) -> FloatArray:
    """N × g × g, from the stone finder's first layer and its last one.

    `hidden` is N × 2H × g × g: what each cell adds to its own H units, and then to those of the 3 × 3 cells
    around it, as a part of their mean. `weights` has H values and the bias.
    """
    count, _, grid, _ = hidden.shape
    own, shared = np.split(np.moveaxis(hidden, 1, -1).reshape(count, grid**2, -1), 2, axis=-1)
    units = np.maximum(own + _neighbourhood_means(grid) @ shared, 0)
    return np.reshape(units @ weights[:-1] + weights[-1], (count, grid, grid))


@cache
def _neighbourhood_means(grid: int) -> FloatArray:
    """g² × g²."""
    near = np.abs(np.subtract.outer(range(grid), range(grid))) <= 1
    along = near / near.sum(axis=1, keepdims=True)
    return np.kron(along, along).astype(np.float32)
