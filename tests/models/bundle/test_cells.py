from unittest.mock import patch

import numpy as np
import pytest

from lithoscope.bundle.cells import as_heatmaps, as_maps, distinct_cells, stone_logits
from lithoscope.classifier import load_engine
from lithoscope.image.geometry import Box
from support.pictures import phantom, tiled_demo


@pytest.mark.parametrize("seed", range(8))
def test_the_distinct_cells_put_the_tiles_together_again(seed):
    rng = np.random.default_rng(seed)
    count, grid, side = rng.integers(1, 6, 3)
    stock = rng.integers(256, size=(4, side, side, 3), dtype=np.uint8)
    chosen = rng.integers(4, size=(count, grid, grid))
    tiles = stock[chosen].swapaxes(2, 3).reshape(count, grid * side, grid * side, 3)
    cells, places = distinct_cells(tiles, side)
    assert len(cells) == len(np.unique(chosen))
    assert np.array_equal(cells[places], stock[chosen.reshape(count, -1)])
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


@pytest.mark.parametrize("seed", range(4))
def test_a_whole_tiles_heatmap_keeps_its_mean_and_a_cells_its_place(seed):
    rng = np.random.default_rng(seed)
    grid, steps = rng.integers(1, 5, 2)
    values, places = rng.random((grid**2 + 1, 2, steps, steps)), np.arange(grid**2 + 1)[None]
    ((region, whole),) = as_heatmaps(values, places, np.array([False, True]))
    assert np.array_equal(region[-steps:, :steps], values[grid * (grid - 1), 0])
    assert whole.mean() == pytest.approx(values[-1, 1].mean())


def counting(engine, work):
    with patch.object(engine.network.graph, "run", wraps=engine.network.graph.run) as fetch:
        return work(), sum(len(call.args[0]) for call in fetch.call_args_list)


@pytest.mark.parametrize("roi", [None, Box(x=420, y=250, width=520, height=200)])
@pytest.mark.parametrize("rows", [slice(None), slice(101, 612)], ids=["whole view", "cropped view"])
def test_tiles_that_share_their_cells_are_those_that_are_cut_alone(roi, rows, monkeypatch):
    frame, engine = np.ascontiguousarray(phantom(["WD"], 3).frame[rows]), tiled_demo()
    ours = engine.analyse(frame, roi=roi)
    monkeypatch.setattr("lithoscope.observe.tiling._MOST_SHARED_CELLS", 0)
    plain = engine.analyse(frame, roi=roi)
    logits = [analysis.assessment.observation.logits for analysis in (ours, plain)]
    assert logits[0] == pytest.approx(logits[1], abs=0.1)
    for one, other in zip(ours.layout.tiles, plain.layout.tiles, strict=True):
        assert one.box == other.box
        assert np.abs(one.pixels.astype(int) - other.pixels)[one.inside & other.inside].mean() < 0.1
    tiles = [tile.pixels for tile in ours.layout.tiles]
    assert counting(engine, lambda: engine.network.run(tiles))[1] <= len(tiles) * 10 - 3 * (len(tiles) - 1)
    assert ours.layout.focus.blur == pytest.approx(plain.layout.focus.blur, rel=0.05)


def test_changing_only_the_cells_that_are_read_gives_the_same_descriptors():
    engine = load_engine(None, "cpu")
    analysis = engine.analyse(phantom(["CYS"], 3).frame)

    def explain():
        return engine.explain(analysis, descriptors="all", overlays="none")

    ours, few = counting(engine, explain)
    with patch("lithoscope.families.protopnet.BestCells.cells_read", return_value=np.ones(10, bool)):
        plain, many = counting(engine, explain)
    assert few < 0.7 * many
    for one, other in zip(ours.prototypes, plain.prototypes, strict=True):
        assert dict(one.descriptors.local) == pytest.approx(dict(other.descriptors.local), abs=1e-4)
