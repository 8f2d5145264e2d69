"""Format 3 of the bundle, the checkpoint and the cohort, made from the second release's phantoms."""

import shutil

import pytest

import lithoscope
from lithoscope_training.cli.train import export
from lithoscope_training.cohort.store import open_cohort
from support.needs import ROOT

STORED, STILL = ROOT / "tests/fixtures/format-3", ROOT / "tests/fixtures/second-release/still.jpg"


def check_answer(bundle):
    stored = lithoscope.Result.model_validate_json((STORED / "result.json").read_bytes())
    now = lithoscope.load(bundle, device="cpu").classify(STILL, overlays="none")
    assert (now.status, now.reasons[0].code, now.plausible) == ("uncertain", "unproven", ["COM"])
    old, new = ({entry.id: entry.similarity for entry in one.prototypes} for one in (stored, now))
    assert new == pytest.approx(old, abs=0.02)


def test_the_bundle_gives_the_answer_that_it_gave():
    check_answer(STORED / "bundle")


def test_the_checkpoint_exports_the_same_network(tmp_path):
    (run := tmp_path / "model.run").mkdir()
    shutil.copy(STORED / "best.safetensors", run)
    export(run, shutil.copytree(STORED / "cohort", tmp_path / "cohort"), out=tmp_path / "model")
    check_answer(tmp_path / "model")


def test_the_cohort_keeps_its_frames_and_what_calibration_replays(tmp_path):
    with open_cohort(shutil.copytree(STORED / "cohort", tmp_path / "cohort")) as opened:
        records = opened.records
        assert [opened.picture(key).shape for key in records.frames] == [(112, 112, 3)] * 44
        pictures = [name for replay in records.replays.values() for name in replay.pictures if name]
        assert len(records.replays) == 11
        assert pictures
        assert all((tmp_path / "cohort" / name).is_file() for name in pictures)
