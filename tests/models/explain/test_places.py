"""Boxes, and which of them get a mark."""

import re
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lithoscope
from lithoscope.case.live import LiveVideo
from lithoscope.classifier import load_engine
from lithoscope.explain.boxes import cell_box, peak_box, with_marks
from lithoscope.image.geometry import Box, Lattice, edges, intersect
from lithoscope.media.sources import read_frame
from lithoscope.result import marked
from support.needs import ROOT
from support.pictures import phantom, tiled_demo

FIXTURES = ROOT / "tests/fixtures"
RED = next(FIXTURES.glob("format-1/data/red/*/private0.png"))
GRIDS = st.sampled_from([5, 8, 10, 16, 20])


def stored(version):
    return lithoscope.Result.model_validate_json((FIXTURES / f"format-{version}/result.json").read_bytes())


@given(st.integers(0, 999), GRIDS, st.integers(1, 30), st.integers(1, 30))
def test_a_box_is_a_small_square_that_holds_the_peak(seed, grid, rows, columns):
    rng, lattice = np.random.default_rng(seed), Lattice(5, 7, 10, rows, columns)
    values = np.where(rng.random((rows, columns)) < 0.4, np.nan, rng.random((rows, columns)))
    peak = rng.integers(rows), rng.integers(columns)
    values[peak] = 2
    box, cell = peak_box(values, lattice, grid, lattice.box(0, 0, rows, columns)), lattice.box(*peak, 1, 1)
    assert intersect(box, cell) == cell
    assert min(2 * grid, 10 * rows, 10 * columns) <= box.width == box.height <= 2.5 * grid


def test_a_box_keeps_off_the_cells_that_do_not_count():
    values = np.array([[np.nan, 8, 0], [8, 9, 0], [0, 0, 0]])
    box = peak_box(values, Lattice(0, 0, 10, 3, 3), 8, Box(x=0, y=0, width=30, height=30))
    assert (box.x, box.y) != (0, 0)


@given(GRIDS, st.integers(0, 399))
def test_a_reference_holds_its_cell_and_stays_within_an_eighth_of_a_tile(grid, number):
    tile, side = Box(x=40, y=80, width=320, height=320), 320 // grid
    cell = Lattice(40, 80, side, grid, grid).box(*divmod(number % grid**2, grid), 1, 1)
    box = cell_box(number % grid**2, grid, tile, Box(x=0, y=0, width=999, height=999))
    assert (intersect(box, cell), intersect(box, tile), box.width) == (cell, box, box.height)
    assert np.abs(np.subtract(edges(box), edges(cell))).max() <= 40


@pytest.mark.parametrize(
    ("places", "contributions", "chosen"),
    [
        ((0, 0, 20, 40), (4, 3, 2, 1), "023"),
        ((0, 1, 20), (4, 3, 2), "012"),
        ((0, 1, 2), (4, 3, 2), "01"),
        ((0, 20, 40), (4, 0.1, -1), "0"),
        ((0,), (-1,), "0"),
    ],
)
def test_marks_go_to_weighty_prototypes_in_different_places(places, contributions, chosen):
    result = stored(2)
    first = result.prototypes[0]
    prototypes = [
        first.model_copy(
            update={
                "id": str(n),
                "box": Box(x=x, y=0, width=10, height=10),
                "contribution": value,
                "contributions": {first.label: value},
            }
        )
        for n, (x, value) in enumerate(zip(places, contributions, strict=True))
    ]
    result = with_marks(result.model_copy(update={"prototypes": prototypes, "plausible": [first.label]}))
    assert [(entry.mark, entry.id) for entry in marked(result)] == list(zip("ABC", chosen, strict=False))


def test_in_a_doubt_each_plausible_class_gets_one_mark():
    result = with_marks(stored(2).model_copy(update={"plausible": ["blue", "red"]}))
    assert [(entry.mark, entry.label) for entry in marked(result)] == [("A", "blue"), ("B", "red")]


def test_a_result_stored_without_marks_still_has_regions_to_show():
    assert [entry.id for entry in marked(stored(1))] == [entry.id for entry in stored(1).prototypes[:3]]


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_bundle_explains_as_it_did_in_live_video_too(version):
    engine = load_engine(FIXTURES / f"format-{version}/bundle", "cpu")
    analysis = engine.analyse(read_frame(RED, lithoscope.Limits()))
    for result in (
        engine.explain(analysis),
        LiveVideo(engine, lithoscope.Limits()).answer(analysis, 0, "top"),
    ):
        for now, then in zip(result.prototypes, stored(version).prototypes, strict=True):
            assert (now.id, now.box, now.against, now.descriptors.rival) == (then.id, then.box, None, None)
            assert dict(now.descriptors.local) == pytest.approx(dict(then.descriptors.local), abs=0.02)
            assert re.sub(r"\d+\.\d+", "", now.sentence) == re.sub(r"\d+\.\d+", "", then.sentence)
            assert f" {abs(now.contribution):.2f} " in now.sentence


def test_descriptors_are_measured_in_the_best_of_the_tiles_that_hold_the_box():
    engine = tiled_demo()
    analysis = engine.analyse(phantom(["CYS"], 0).frame)
    with patch.object(engine._references, "descriptors", wraps=engine._references.descriptors) as measure:
        result = engine.explain(analysis, descriptors="all", overlays="none")
    boxes, choices = {entry.id: entry.box for entry in result.prototypes}, 0
    for change in measure.call_args.args[0]:
        for p in change.wanted:
            used, box = analysis.assessment.used, boxes[engine.manifest.prototypes[p].id]
            peaks = [output.similarity[p][output.cells].max() for output in used]
            holders = [output for output, peak in zip(used, peaks, strict=True) if peak == max(peaks)]
            assert change.output.scores[p] == max(output.scores[p] for output in holders)
            assert intersect(box, change.output.box)
            choices += change.output is not holders[0]
    assert choices
