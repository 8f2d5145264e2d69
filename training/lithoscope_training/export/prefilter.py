"""Teach a prefilter to imitate the stone finder, and keep it only if it is safe and saves work."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from lithoscope.bundle.cells import as_maps, distinct_cells, stone_logits
from lithoscope.bundle.manifest import Preprocessing
from lithoscope.bundle.prefilter import BLOCK_FEATURES, Prefilter, block_features
from lithoscope.bundle.session import STONE_WEIGHTS, Network
from lithoscope.frame.tiling import lay_tiles
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.io.sources import read_frame
from lithoscope.io.terminal import track
from lithoscope.limits import Limits
from lithoscope_training.data.samples import Sample

_MOST_FRAMES = 300
_HELD_OUT = 3  # one group in so many sets the threshold
_MISSED = 0.005, 0.03  # of the held-out stone cells, as they are and recoloured
_LEAST_SKIPPED = 0.25  # of the held-out cells
_WIDTHS = 32, 64
_STEPS, _BATCH = 2000, 256


class _Cells(NamedTuple):
    """With what the stone finder made of them."""

    blocks: FloatArray
    stone: FloatArray  # logits
    context: FloatArray
    held_out: Mask
    recoloured: Mask


def fit_prefilter(
    samples: Sequence[Sample], preprocessing: Preprocessing, network: Network, seed: int
) -> Prefilter | None:
    """None if the frames are too few to check it on, or if it could rule out too little."""
    if not (preprocessing.finds_stone and preprocessing.isolated_cells):
        return None
    rng = np.random.default_rng(seed)
    chosen = [samples[index] for index in rng.permutation(len(samples))[:_MOST_FRAMES]]
    groups = np.unique([sample.specimen for sample in chosen], return_inverse=True)[1]
    held_out = rng.permutation(groups.max() + 1)[groups] % _HELD_OUT == 1
    if not (parts := list(_label_cells(chosen, held_out, preprocessing, network, rng))):
        return None
    cells = _Cells(*map(np.concatenate, zip(*parts, strict=True)))
    stone = cells.held_out & (cells.stone > 0)
    checks = list(zip((stone & ~cells.recoloured, stone & cells.recoloured), _MISSED, strict=True))
    if cells.held_out.all() or any(rate * among.sum() < 1 for among, rate in checks):
        return None
    student = _train(cells, rng)
    with torch.no_grad():
        logits = student(torch.from_numpy(cells.blocks))[:, 0]
        student.last.bias[0] -= min(logits[among].quantile(rate) for among, rate in checks)
    prefilter = Prefilter(*(_matrix(layer) for layer in (student.block, student.cell, student.last)))
    kept = prefilter(cells.blocks[cells.held_out & ~cells.recoloured])[0] >= 0
    return prefilter if 1 - kept.mean() >= _LEAST_SKIPPED else None


def _label_cells(
    samples: list[Sample],
    held_out: Mask,
    preprocessing: Preprocessing,
    network: Network,
    rng: np.random.Generator,
) -> Iterator[_Cells]:
    """Of the frames that take several tiles. A single tile is never filtered."""
    weights = network.constant(STONE_WEIGHTS)
    assert weights is not None
    for number, sample in enumerate(track(samples, "Learning which cells can be left out")):
        tiles = lay_tiles(read_frame(sample.path, Limits()), preprocessing).tiles
        if len(tiles) == 1:
            continue
        cells, places = distinct_cells([tile.pixels for tile in tiles], network.shape[0])
        if recoloured := number % 2 == 1:
            cells = _recoloured(cells, rng)
        hidden = network.run_cells(cells).stone
        if recoloured:  # each in its own way, so each is judged as if its neighbours were like it
            stone = stone_logits(hidden[..., None, None], weights).ravel()
        else:
            stone, counted = (
                np.full(len(cells), -np.inf, np.float32),
                np.array([tile.cells for tile in tiles]),
            )
            np.maximum.at(stone, places[counted], stone_logits(as_maps(hidden, places), weights)[counted])
        flags = (np.full(len(cells), flag) for flag in (held_out[number], recoloured))
        yield _Cells(block_features(cells), stone, np.split(hidden, 2, axis=1)[1], *flags)


def _recoloured(cells: Pixels, rng: np.random.Generator) -> Pixels:
    """So that a stone of a type that was not taught, or under another light, is not ruled out by colour."""
    hsv = cv2.cvtColor(cells.reshape(len(cells), -1, 3).astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (
        hsv[..., 0] + rng.choice([20, 120], (len(cells), 1)) * rng.normal(size=(len(cells), 1))
    ) % 360
    hsv[..., 1:] = (hsv[..., 1:] * np.exp(rng.normal(-0.1, 0.3, (len(cells), 1, 2)))).clip(max=(1, 255))
    return np.asarray(np.rint(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)), np.uint8).reshape(cells.shape)


class _Student(nn.Module):
    """`Prefilter` in PyTorch."""

    def __init__(self, context: int) -> None:
        super().__init__()
        self.block, self.cell = nn.Linear(BLOCK_FEATURES, _WIDTHS[0]), nn.Linear(*_WIDTHS)
        self.last = nn.Linear(_WIDTHS[1], 1 + context)

    def forward(self, blocks: Tensor) -> Tensor:
        outputs: Tensor = self.last(self.cell(self.block(blocks).relu().mean(dim=1)).relu())
        return outputs


def _train(cells: _Cells, rng: np.random.Generator) -> _Student:
    torch.manual_seed(rng.integers(2**31))
    blocks, stone, context = (torch.from_numpy(values[~cells.held_out]).float() for values in cells[:3])
    student, spread = _Student(context.shape[1]), context.var(dim=0).mean()
    optimiser = torch.optim.Adam(student.parameters(), 2e-2)
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for _ in range(_STEPS):
        batch = torch.from_numpy(rng.integers(len(stone), size=_BATCH))
        outputs = student(blocks[batch])
        loss = nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], stone[batch].sigmoid())
        optimiser.zero_grad()
        (loss + nn.functional.mse_loss(outputs[:, 1:], context[batch]) / spread).backward()
        optimiser.step()
        annealing.step()
    return student


def _matrix(layer: nn.Linear) -> FloatArray:
    return torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy()
