import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from lithoscope.bundle.folder import PREFILTER
from lithoscope.bundle.prefilter import Prefilter, block_features, is_doubtful
from lithoscope.classifier import load_engine
from lithoscope.engine import Engine
from lithoscope.image.geometry import whole
from support.needs import ROOT
from support.pictures import phantom


@pytest.fixture(scope="module")
def engines():
    """The demo, with and without its prefilter."""
    engine = load_engine(None, "cpu")
    files = {name: data for name, data in engine.bundle.files.items() if name != PREFILTER}
    return engine, Engine(replace(engine.bundle, files=files), "cpu")


def analyse(engine, frame, **options):
    with patch.object(engine.network, "_fetch", wraps=engine.network._fetch) as fetch:
        return engine.analyse(frame, **options).assessment, sum(
            len(call.args[1]) for call in fetch.call_args_list
        )


def stone_cells(assessment):
    return np.array([output.cells & output.shows_stone for output in assessment.outputs])


def test_fewer_cells_give_the_same_answers(engines):
    counts = []
    for labels in (["WW"], ["WD"], ["UA"], ["STR"], ["BRU"], ["CYS"], ["WW", "UA"], []):
        (ours, few), (plain, many) = (analyse(engine, phantom(labels, 0).frame) for engine in engines)
        assert (ours.answer.status, ours.answer.reasons) == (plain.answer.status, plain.answer.reasons)
        for one, other in zip(ours.answer.classes, plain.answer.classes, strict=True):
            assert one.probability == pytest.approx(other.probability, abs=0.02)
        counts.append((few, many))
    few, many = np.sum(counts, axis=0)
    assert few < 0.7 * many


def test_what_the_finder_sees_of_stones_in_colours_that_were_not_taught_is_kept(engines):
    frames = [
        np.where(drawn.mask[..., None], drawn.frame[..., channels], drawn.frame)
        for drawn in (phantom(["CYS"], 0), phantom(["WW"], 0))
        for channels in ((2, 1, 0), (1, 0, 2), (0, 2, 1))
    ]
    ours, plain = (np.concatenate([stone_cells(analyse(e, frame)[0]) for frame in frames]) for e in engines)
    assert (ours & plain).sum() >= 0.9 * plain.sum() > 0


def test_a_frame_of_which_every_cell_is_ruled_out_has_no_stone_unless_a_user_points_at_it(engines):
    engine, frame = Engine(engines[0].bundle, "cpu"), phantom(["WW"], 0).frame
    engine.prefilter.last_layer[-1, 0] = -1e6
    assert [reason.code for reason in analyse(engine, frame)[0].answer.reasons] == ["no_stone"]
    assert analyse(engine, frame, roi=whole(frame))[0].answer.prediction.label == "WW"


def test_stone_that_was_nearly_ruled_out_brings_back_all_that_was(engines):
    engine, frame = Engine(engines[0].bundle, "cpu"), phantom(["WW"], 0).frame
    engine.prefilter.last_layer[-1, 0] -= 3  # it now rules out a part of the stone
    (ours, count), (plain, every) = analyse(engine, frame), analyse(engines[1], frame)
    assert count == every
    assert np.array_equal(stone_cells(ours), stone_cells(plain))


@pytest.mark.parametrize(
    ("logits", "doubtful"), [([], False), ([5] * 7, True), ([5] * 8, False), ([5] * 8 + [0.5], True)]
)
def test_little_stone_or_stone_that_narrowly_passed_is_doubtful(logits, doubtful):
    assert is_doubtful(np.array(logits), 16) == doubtful


def test_a_stored_prefilter_keeps_its_meaning():
    folder = ROOT / "tests/fixtures/prefilter-1"
    stored = json.loads((folder / "outputs.json").read_text())
    cells = (np.arange(6 * 32 * 32 * 3).reshape(6, 32, 32, 3) ** 2 // 997 % 256).astype(np.uint8)
    logits, context = Prefilter.from_json((folder / PREFILTER).read_bytes())(block_features(cells))
    assert (logits >= 0).tolist() == stored["kept"]
    np.testing.assert_allclose(context, stored["context"], atol=1e-3)
