"""A small network that spares the backbone the cells which are surely background.

It looks at a cell's colours and detail at low resolution. It is the first stage of a cascade, as in Viola and
Jones (2001): it can only rule a cell out, and the stone finder decides on all the others.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from lithoscope.bundle.cells import as_maps, distinct_cells, stone_logits
from lithoscope.bundle.session import STONE_WEIGHTS, Maps, Network
from lithoscope.image.arrays import FloatArray, Mask, Pixels

BLOCKS = 8  # along a cell's side
BLOCK_FEATURES = 7
_NARROWLY = 1.0  # a cell with a lower logit has only just passed


class Prefilter(NamedTuple):
    """Each layer is a matrix whose last row is the bias."""

    block_layer: FloatArray
    cell_layer: FloatArray
    last_layer: FloatArray  # gives a logit that is below 0 for background, and then the `context`

    def __call__(self, blocks: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For N cells' `block_features`: N logits, and N × H estimates of their context.

        The context is what a cell adds to its neighbours in the stone finder.
        """
        # One large product would wake BLAS's threads, which then spin on the cores that the network needs.
        each = np.maximum(_apply(self.block_layer, blocks), 0)
        units = np.full(BLOCKS**2, BLOCKS**-2, np.float32) @ each
        outputs = _apply(self.last_layer, np.maximum(_apply(self.cell_layer, units), 0))
        return outputs[:, 0], outputs[:, 1:]

    def to_json(self) -> bytes:
        layers = {name: layer.astype(float).round(5).tolist() for name, layer in self._asdict().items()}
        return json.dumps(layers, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        return cls(**{name: np.array(layer, np.float32) for name, layer in json.loads(data).items()})


def run_filtered(
    network: Network, tiles: Sequence[Pixels], in_view: Sequence[Mask], prefilter: Prefilter | None
) -> Maps:
    """Like `network.run`, but a `prefilter` rules out background, and the cells that no tile has `in_view`.

    Those are not stone, and their other maps are 0.
    """
    if prefilter is None or len(tiles) == 1 or (weights := network.constant(STONE_WEIGHTS)) is None:
        return network.run(tiles)
    cells, places = distinct_cells(tiles, network.shape[0])
    logits, context = prefilter(block_features(cells))
    wanted = np.bincount(places[np.array(in_view)], minlength=len(cells)) > 0
    kept = wanted & (logits >= 0)
    kept[0] |= not kept.any()  # the outputs' sizes are known only from a pass
    found = network.run_cells(cells[kept])
    similarity, features, hidden = (np.zeros((len(cells), part.shape[1]), part.dtype) for part in found)
    hidden[:, -context.shape[1] :] = context
    similarity[kept], features[kept], hidden[kept] = found
    stone = np.where(kept[places], stone_logits(as_maps(hidden, places), weights), -np.inf)
    on_stone = np.unique(places[(stone > 0) & np.array(in_view)])
    if is_doubtful(logits[on_stone], places[0].size) and not kept.all():
        similarity[~kept], features[~kept], hidden[~kept] = network.run_cells(cells[~kept])
        stone = stone_logits(as_maps(hidden, places), weights)
    return Maps(as_maps(similarity, places), as_maps(features, places), stone)


def is_doubtful(logits: FloatArray, tile_cells: int) -> bool:
    """Whether a frame needs all its cells after all, by the prefilter's logits for those that were stone.

    Stone that was nearly ruled out suggests more that was, such as a part of another colour. And with less
    than half a tile of stone, one cell can decide whether the frame counts.
    """
    return bool((logits < _NARROWLY).any()) or 0 < len(logits) < tile_cells / 2


def _apply(layer: FloatArray, values: FloatArray) -> FloatArray:
    return np.asarray(values @ layer[:-1] + layer[-1])


def block_features(cells: Pixels) -> FloatArray:
    """From N × s × s × 3 to N × BLOCKS² × 7.

    They are each block's detail, its brightness and two colour ratios, and those three against its cell's.
    """
    column, size = cells.reshape(-1, *cells.shape[2:]), (BLOCKS, BLOCKS * len(cells))
    means, grey = cv2.resize(column, size, interpolation=cv2.INTER_AREA), column[..., 1].copy()
    flat = cv2.resize(means[..., 1], grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    detail = cv2.resize(cv2.absdiff(grey, flat).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    red, green, blue = cv2.split(np.log(means.astype(np.float32) + 8))
    # The constants only bring each feature to about 0 ± 1.
    planes = [np.log(detail + 0.5) - green + 4, green - 4.5, 3 * (red - green), 3 * (blue - green)]
    own = np.reshape(planes, (len(planes), len(cells), -1))
    return np.stack([*own, *(3 * (own[1:] - own[1:].mean(axis=2, keepdims=True)))], axis=-1)
