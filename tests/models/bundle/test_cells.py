from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from lithoscope.bundle.session import as_maps, distinct_cells, stone_logits
from lithoscope.classifier import load_engine
from lithoscope.engine import Engine
from lithoscope.image.geometry import Box
from support.pictures import phantom


@pytest.mark.parametrize("seed", range(8))
def test_the_distinct_cells_put_the_tiles_together_again(seed):
    rng = np.random.default_rng(seed)
    count, grid, side = rng.integers(1, 6, 3)
    stock = rng.integers(256, size=(4, side, side, 3), dtype=np.uint8)
    chosen = rng.integers(4, size=(count, grid, grid))
    tiles = stock[chosen].swapaxes(2, 3).reshape(count, grid * side, grid * side, 3)
    cells, places = distinct_cells(tiles, side)
    assert len(cells) == len(np.unique(chosen))
    assert np.array_equal(np.array(cells)[places], stock[chosen])
    corners = as_maps(np.array(cells)[:, 0, 0], places)
    assert np.array_equal(corners, tiles[:, ::side, ::side].transpose(0, 3, 1, 2))


@pytest.mark.parametrize("grid", [1, 2, 5])
def test_the_stone_finder_takes_the_mean_of_the_neighbours_that_a_tile_has(grid):
    rng = np.random.default_rng(grid)
    hidden, weights = rng.normal(size=(2, 6, grid, grid)), rng.normal(size=4)
    logits = stone_logits(hidden, weights)
    for n, y, x in np.ndindex(logits.shape):
        around = hidden[n, 3:, max(0, y - 1) : y + 2, max(0, x - 1) : x + 2].mean(axis=(1, 2))
        expected = (hidden[n, :3, y, x] + around).clip(0) @ weights[:3] + weights[3]
        assert logits[n, y, x] == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def engines():
    """The demo, and the demo made to change all of a tile's cells."""
    engine = load_engine(None, "cpu")
    apart = engine.manifest.preprocessing.model_copy(update={"isolated_cells": False})
    manifest = engine.manifest.model_copy(update={"preprocessing": apart})
    return engine, Engine(replace(engine.bundle, manifest=manifest), "cpu")


def counting(engine, work):
    with patch.object(engine.network.graph, "run", wraps=engine.network.graph.run) as fetch:
        return work(), sum(len(call.args[0]) for call in fetch.call_args_list)


@pytest.mark.parametrize("roi", [None, Box(x=420, y=250, width=520, height=200)])
@pytest.mark.parametrize("rows", [slice(None), slice(101, 612)], ids=["whole view", "cropped view"])
def test_tiles_that_share_their_cells_are_those_that_are_cut_alone(engines, roi, rows, monkeypatch):
    frame, engine = np.ascontiguousarray(phantom(["WD"], 3).frame[rows]), engines[0]
    ours = engine.analyse(frame, roi=roi)
    monkeypatch.setattr("lithoscope.observe.tiling._MOST_SHARED_CELLS", 0)
    plain = engine.analyse(frame, roi=roi)
    assert ours.assessment.answer.classes[0].label == plain.assessment.answer.classes[0].label == "WD"
    for one, other in zip(ours.layout.tiles, plain.layout.tiles, strict=True):
        assert one.box == other.box
        assert np.abs(one.pixels.astype(int) - other.pixels)[one.inside & other.inside].mean() < 0.1
    tiles = [tile.pixels for tile in ours.layout.tiles]
    assert counting(engine, lambda: engine.network.run(tiles))[1] < len(tiles) * 16
    assert ours.layout.focus.blur == pytest.approx(plain.layout.focus.blur, rel=0.05)


def test_changing_only_the_cells_that_are_read_gives_the_same_descriptors(engines):
    analysis = engines[0].analyse(phantom(["CYS"], 3).frame)
    (ours, few), (plain, many) = (
        counting(e, lambda e=e: e.explain(analysis, descriptors="all", overlays="none")) for e in engines
    )
    assert few < many / 2
    for one, other in zip(ours.prototypes, plain.prototypes, strict=True):
        assert dict(one.descriptors.local) == pytest.approx(dict(other.descriptors.local), abs=1e-4)
