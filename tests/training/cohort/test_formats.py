"""The fixture is a cohort of rendered frames, as a review that was killed left it, with its sources."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lithoscope_training.cli.collect import collect
from lithoscope_training.cohort.store import open_cohort, read_records
from lithoscope_training.data.dataset import list_data
from lithoscope_training.data.masks import read_mask

STORED = Path(__file__).parents[2] / "fixtures/cohort-1"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "cohort", tmp_path / "cohort")


def test_a_cohort_of_format_1_opens_whole(stored, capsys):
    with open_cohort(stored) as cohort:
        records = cohort.records
        marked, empty, relabelled, dropped, *_ = records.frames.values()
        assert [cohort.picture(key).shape for key in records.frames] == [(32, 48, 3)] * 8
        assert (marked.confirmed, read_mask(stored / marked.mask).sum()) == (True, 320)
        assert (empty.no_stone, relabelled.label, dropped.dropped) == (True, "CYSTINE", True)
        assert [(blank.scope, blank.edges) for blank in records.blanks.values() if not blank.automatic] == [
            ("48x32", [2, 2, 14, 6])
        ]
        assert [p.split for p in records.patients.values()] == ["train", "train", "val", "train", "train"]
        assert [p.label for p in records.procedures.values()] == ["COM", "COM", "COM", "CYSTINE", "mixed"]
        assert records.settings.purity == 0.75
        assert len(list_data(stored).samples) == 6
        cohort.undo()
        assert not any(frame.dropped for frame in cohort.records.frames.values())
    assert not capsys.readouterr().err


def test_a_cohort_of_format_1_becomes_private_once_and_its_blanks_final(stored):
    """Its review was killed after a blank, so the picture from before that is still there."""
    key, frame = next(iter(read_records(stored).frames.items()))
    new = f"frames/7d/7d{'0' * 18}.jpg"
    shutil.copy(stored / frame.picture, stored / new)
    changes = {"frames": {key: {"picture": new}}, "blanks": {"a": {"scope": "48x32", "edges": [0, 0, 9, 9]}}}
    with (stored / "cohort.jsonl").open("a") as journal:
        print(
            json.dumps({"revision": 14, "tables": {}, "action": "blank a region", "changes": changes}),
            file=journal,
        )
    stored.chmod(0o755)
    with open_cohort(stored) as cohort:
        assert stored.stat().st_mode & 0o777 == 0o700
        assert not (stored / frame.picture).exists()
        assert [len(cohort.undo()) for _ in range(4)] == [1, 1, 2, 0]
        assert cohort.records.frames[key].picture == new
    stored.chmod(0o770)  # its owner shares it on purpose
    with open_cohort(stored):
        assert stored.stat().st_mode & 0o777 == 0o770


def test_collect_knows_the_patients_and_files_of_a_cohort_of_format_1(stored):
    collect(STORED / "recordings", STORED / "lab.csv", out=stored)
    assert replace(read_records(stored), replays={}) == read_records(STORED / "cohort")
    assert [len(replay.times) for replay in read_records(stored).replays.values()] == [4]
