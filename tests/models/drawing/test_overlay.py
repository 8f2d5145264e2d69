"""Heatmaps, on a drawn stone whose outline and similarities are known."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from lithoscope.bundle.folder import DEMO, Bundle, read_bundle
from lithoscope.bundle.manifest import Thresholds
from lithoscope.drawing.overlay import VIRIDIS, HeatmapPainter, Scene
from lithoscope.engine import Engine
from lithoscope.image.geometry import Box, coverage, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import View, corners
from lithoscope.result import Heatmap, similarity_range
from lithoscope.wording.frame import with_summary
from support.pictures import phantom

TILE = Box(x=60, y=20, width=280, height=280)
STONE = cv2.circle(np.zeros((320, 400), np.uint8), (200, 160), 135, 1, -1) > 0
OUTLINE = Outline.of(STONE, Box(x=0, y=0, width=400, height=320))
CELLS = coverage(STONE[20:300, 60:340], 7) > 0.5
INNER = cv2.erode(STONE.view(np.uint8), np.ones((9, 9))) > 0
OUTER = cv2.dilate(STONE.view(np.uint8), np.ones((9, 9))) == 0
SLOPE = np.tile(np.linspace(0.4, 2.4, 7), (7, 1))


def evidence(values, cells=CELLS):
    return SimpleNamespace(heatmap=Heatmap(box=TILE, values=np.where(cells, values, None).tolist()))


def painted(frame, values, stone=OUTLINE, cells=CELLS, seen=None):
    bounds, entries = whole(frame), [evidence(values, cells), evidence(SLOPE, cells)]
    scene = Scene.of(frame, View(corners(seen or bounds), bounds, bounds, 0), bounds, 400)
    return HeatmapPainter(scene, stone, entries).paint(entries[0].heatmap)


def flat(colour=(90, 60, 30)):
    return np.full((320, 400, 3), colour, np.uint8)


def levels(pixels):
    """What a reader gets from the legend."""
    return np.abs(pixels[..., None, :].astype(int) - VIRIDIS).sum(axis=-1).argmin(axis=-1)


def test_it_fills_the_stone_and_leaves_all_else_as_it_is():
    changed = (painted(flat(), SLOPE) != flat()).any(axis=2)
    assert changed[INNER].all()
    assert not changed[OUTER].any()


@pytest.mark.parametrize("colour", [(50, 30, 15), (240, 200, 60)])
def test_a_similarity_has_the_legends_colour_on_any_stone_and_up_to_its_edge(colour):
    assert np.abs(painted(flat(colour), 1.9)[INNER].astype(int) - VIRIDIS[191]).max() <= 2


def test_it_rises_without_steps():
    row = levels(painted(flat(), SLOPE)[160, 72:328])
    assert (row[0] < 15, row[-1] > 240) == (True, True)
    assert 0 <= np.diff(row).min() <= np.diff(row).max() <= 3


def test_the_surfaces_grain_shows_through():
    grain = np.random.default_rng(0).integers(-15, 16, (320, 400))
    picture = painted((flat() + grain[..., None]).astype(np.uint8), 1.4)
    assert np.corrcoef(picture.mean(axis=2)[INNER], grain[INNER])[0, 1] > 0.95


@pytest.mark.parametrize(("stone", "reach"), [(None, 0), (Outline(), 0), (OUTLINE, 40)])
def test_it_keeps_to_the_view_and_near_the_cells_that_counted(stone, reach):
    left_half = CELLS & (np.arange(7) < 3)
    picture = painted(flat(), 1.4, stone, left_half, seen=Box(x=0, y=100, width=400, height=220))
    (columns,) = np.nonzero((picture[160] != flat()[160]).any(axis=1) & INNER[160])
    assert columns.max() == pytest.approx(180 + reach, abs=3)
    assert not picture[60:98, 130:170].any()


def test_a_stone_that_lies_beside_the_cells_is_not_painted():
    elsewhere = Outline((corners(Box(x=0, y=0, width=30, height=15)),))
    assert (painted(flat(), SLOPE, elsewhere)[20:] == flat()[20:]).all()


@pytest.mark.parametrize(
    ("values", "ends"), [(SLOPE, (0.4, 2.4)), (SLOPE / 10 + 2, (1.12, 2.24)), (SLOPE - 1, (0, 1.4))]
)
def test_the_scale_spans_the_results_values_but_does_not_magnify_small_differences(values, ends):
    assert similarity_range([evidence(values)]) == pytest.approx(ends)


def test_a_stone_that_the_frames_edge_cuts_keeps_its_heatmap_in_scale_and_its_crop_square():
    demo, (frame, mask) = read_bundle(DEMO), phantom(["CYS"], 1)
    rows = np.flatnonzero(mask.any(axis=1))
    frame, mask = (part[: (rows[0] + rows[-1]) // 2] for part in (frame, mask))
    changes = {
        "preprocessing": demo.manifest.preprocessing.model_copy(update={"tiling": "stone"}),
        "calibration": demo.manifest.calibration.model_copy(update={"thresholds": Thresholds()}),
    }
    engine = Engine(Bundle(demo.manifest.model_copy(update=changes), demo.files), "cpu")
    engine.finder = SimpleNamespace(find=lambda *_: Outline.of(mask > 0, whole(frame)))
    analysis = engine.analyse(frame)
    result, (tile,) = engine.explain(analysis, descriptors="none"), analysis.layout.tiles
    entry, step = result.prototypes[0], tile.box.width / analysis.used[0][1].match.heatmaps.shape[1]
    assert tile.box.y + tile.box.height > len(frame) + 2 * step
    assert entry.heatmap.box.height / len(entry.heatmap.values) == pytest.approx(step, rel=0.15)

    as_whole = entry.model_copy(update={"whole": True, "box": result.tiles[0].box})
    summary = with_summary(result.model_copy(update={"prototypes": [as_whole]}), engine.manifest).summary
    assert summary.references[entry.id].crop.width == summary.references[entry.id].crop.height
