"""Tiles as the rows of a graph that takes single cells, and its outputs as the tiles' maps again.

An isolated cell's outputs depend on its own pixels alone. So a cell that several tiles share passes the
network once, and so do all black ones. A network of two scales also takes each whole tile, at a cell's size.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from lithoscope.image.arrays import FloatArray, Mask, Pixels


def distinct_cells(
    tiles: Sequence[Pixels], side: int, *, whole: bool = False, read: Sequence[Mask] | None = None
) -> tuple[Pixels, FloatArray]:
    """The different pictures of N tiles, and N × L indices that put them back.

    L counts a tile's cells, row by row, and then the whole tile. `read` is N × L: the rest is left black.
    """
    grid = len(tiles[0]) // side
    cells = (
        np.stack(tiles)
        .reshape(-1, side, grid, side * 3)
        .swapaxes(1, 2)
        .reshape(len(tiles), -1, side, side, 3)
    )
    if whole:
        small = [
            cv2.resize(tile.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA) for tile in tiles
        ]
        cells = np.concatenate([cells, np.rint(small).astype(np.uint8)[:, None]], axis=1)
    if read is not None:
        cells[~np.array(read)[:, : cells.shape[1]]] = 0
    rows = cells.reshape(-1, side, side, 3)
    numbers: dict[bytes, int] = {}
    places = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])
    return rows[np.unique(places, return_index=True)[1]], places.reshape(len(tiles), -1)


def as_maps(values: FloatArray, places: FloatArray) -> FloatArray:
    """From rows × C to N × C × g × g. The whole tile's C channels follow, the same in every cell."""
    grid = int(np.sqrt(places.shape[1]))
    cells = values[places[:, : grid**2]]
    if places.shape[1] > grid**2:
        cells = np.concatenate([cells, np.broadcast_to(values[places[:, -1:]], cells.shape)], axis=-1)
    return np.reshape(cells.swapaxes(1, 2), (len(places), -1, grid, grid))


def as_heatmaps(values: FloatArray, places: FloatArray, whole: Mask | None) -> FloatArray:
    """From rows × P × s × s to N × P × gs × gs. The prototypes that are `whole` take the whole tile's row."""
    grid, (prototypes, steps) = int(np.sqrt(places.shape[1])), values.shape[1:3]
    cells = values[places[:, : grid**2]].reshape(-1, grid, grid, prototypes, steps, steps)
    maps = cells.transpose(0, 3, 1, 4, 2, 5).reshape(-1, prototypes, grid * steps, grid * steps)
    if whole is not None:
        enlarge = cv2.resize(np.eye(steps, dtype=np.float32), (steps, grid * steps))  # it keeps the mean
        maps[:, whole] = enlarge @ values[places[:, -1]][:, whole] @ enlarge.T
    return np.asarray(maps)


def stone_logits(hidden: FloatArray, weights: FloatArray) -> FloatArray:
    """N × g × g, from the first layer and the last of a stone finder that is a part of the graph.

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
