"""A mask of the stone from a person's clicks. It needs no training.

The cells form a graph whose edges join near, similar cells. A random walk spreads the clicks over it,
and the cells that look like the region so found are added.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import expit, softmax

from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import edges as box_edges
from lithoscope.observe.stone import SIDE, Square
from lithoscope_training.segmentation.encoder import GRID, Features, as_cells, cells_in_view, square_of
from lithoscope_training.segmentation.proposer import Proposer

_CENTRING = 0.8  # removing all of the frame's mean would leave nothing of a stone that fills the view
_UNLIKE = 0.12  # the cosine distance over which an edge weakens by e
_REACH = 0.15  # of an edge, as a share of the view
_CLICK_RADIUS = 0.9 / GRID
_STOP_AT_CLICK, _STOP_AT_RIM, _STOP_ANYWHERE = 6.0, 0.3, 0.003  # how readily a walk ends
_CORE = 0.45  # cells that the walk scores above this show what the stone looks like
_LEVEL = 0.42  # the score at the outline
_MARGIN = 0.2  # by which a click's cells lie on their side of it
_PROPOSER = 0.5  # its weight, where it agrees with every click


class Click(NamedTuple):
    """In pixels of the frame."""

    x: float
    y: float
    on_stone: bool = True


def click(
    frame: Pixels, features: Features, clicks: Sequence[Click], proposer: Proposer | None = None
) -> Mask:
    """The mask from all of a frame's clicks. It is empty unless one is on the stone, and in the view."""
    square = square_of(frame)
    points = square.place(np.array([(x, y) for x, y, _ in clicks], float).reshape(-1, 2) + 0.5)
    in_view = _in_view(points, square)
    points, on = points[in_view], np.array([each.on_stone for each in clicks], bool)[in_view]
    if not on.any():
        return np.zeros(frame.shape[:2], bool)
    scores = _on_grid(_cell_scores(features, points, on, proposer), cells_in_view(features))
    left, top, right, bottom = box_edges(square.box)
    mask, obeyed = np.zeros(frame.shape[:2], bool), _obey(square.refine(scores), points, on, square)
    mask[top:bottom, left:right] = cv2.resize(obeyed, (right - left, bottom - top)) > 0
    return mask


def _in_view(points: FloatArray, square: Square) -> Mask:
    within = np.asarray(((points >= 0) & (points < 1)).all(axis=1))
    columns, rows = (points[within] * SIDE).astype(int).T
    within[within] = square.inside[rows, columns]
    return within


def _on_grid(scores: FloatArray, seen: Mask) -> FloatArray:
    """A cell outside the view has the score of the nearest inside it."""
    grid = np.zeros(seen.shape, np.float32)
    grid[seen] = scores
    nearest = ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True)
    return np.asarray(grid[tuple(nearest)])


def _cell_scores(features: Features, points: FloatArray, on: Mask, proposer: Proposer | None) -> FloatArray:
    """Positive on the stone, for each cell in view."""
    seen = cells_in_view(features)
    cells = as_cells(features[seen]).numpy()
    cells = cells - _CENTRING * cells.mean(axis=0)
    cells /= np.linalg.norm(cells, axis=1, keepdims=True)
    centres = (np.argwhere(seen)[:, ::-1] + 0.5) / GRID
    edges = _edges(cells, centres)
    seeds = softmax(-_squared_distances(points, centres) / _CLICK_RADIUS**2, axis=1)  # clicks × cells
    rim = ~ndimage.binary_erosion(seen, np.ones((3, 3)))[seen]
    stops = _STOP_ANYWHERE + _STOP_AT_RIM * rim + _STOP_AT_CLICK * seeds.sum(axis=0)
    # For each click, the chance that a walk from a cell ends there.
    walks = np.linalg.solve(np.diag(edges.sum(axis=1) + stops) - edges, seeds.T).T
    walks /= (walks * seeds).sum(axis=1, keepdims=True)

    reached = walks[on].sum(axis=0)
    reached /= (seeds[on] @ reached).mean()
    core = (reached - _CORE).clip(0)
    likeness = cells @ (core @ cells)
    scores = (reached + likeness / np.average(likeness, weights=core)) / 2
    if proposer:
        learnt = expit(proposer.scores(features)[seen])
        agreement = np.abs(seeds @ learnt - ~on).min()
        scores += _PROPOSER * agreement * (learnt - scores)
    scores -= _LEVEL
    for seed, walk, sign in zip(seeds, walks, np.where(on, 1, -1), strict=True):
        scores += sign * max(0, _MARGIN - sign * (seed @ scores)) * walk
    return np.asarray(scores)


def _squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray(((first[:, None] - second) ** 2).sum(axis=2))


def _edges(cells: FloatArray, centres: FloatArray) -> FloatArray:
    """Scaled by the degrees, so that smooth mucosa does not conduct better than a rough stone."""
    edges = np.exp((cells @ cells.T - 1) / _UNLIKE - _squared_distances(centres, centres) / (2 * _REACH**2))
    np.fill_diagonal(edges, 0)
    degrees = edges.sum(axis=1) + 1e-12
    return np.asarray(edges / np.sqrt(np.outer(degrees, degrees)))


def _obey(scores: FloatArray, points: FloatArray, on: Mask, square: Square) -> FloatArray:
    """Put each click on its side of the outline, and keep only the regions that were clicked.

    Holes, such as glare makes, are filled. The scores keep their sizes, so that the enlarged edge is smooth.
    """
    columns, rows = (points * SIDE).astype(int).T
    y, x = np.indices(scores.shape, sparse=True)
    for row, column, sign in zip(rows, columns, np.where(on, 1, -1), strict=True):
        bump = np.exp(-((y - row) ** 2 + (x - column) ** 2) / (_CLICK_RADIUS * SIDE) ** 2)
        scores = scores + sign * max(0, _MARGIN / 2 - sign * scores[row, column]) * bump
    numbered = ndimage.label(ndimage.binary_fill_holes(scores > 0) & square.inside)[0]
    outside = ndimage.label(scores <= 0)[0]
    refused = np.isin(outside, outside[rows[~on], columns[~on]]) & (outside > 0)  # a hole that was clicked
    kept = np.isin(numbered, numbered[rows[on], columns[on]]) & (numbered > 0) & ~refused
    return np.asarray(np.where(kept, 1, -1) * np.maximum(np.abs(scores), 1e-6), np.float32)
