import csv
import errno
import itertools
import os
import random
import shutil
import signal
import stat
import sys
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from lithoscope.image.geometry import Box
from lithoscope_training.cohort.census import Census
from lithoscope_training.cohort.readiness import require_review
from lithoscope_training.cohort.records import CohortError
from lithoscope_training.cohort.store import open_cohort, read_records
from lithoscope_training.config.recipes import make_recipe
from lithoscope_training.data.dataset import check_dataset, list_data
from lithoscope_training.data.masks import read_mask
from support.cohorts import fill_cohort

FIRST, SECOND, OTHER = "recording-0-0", "recording-0-1", "recording-3-0"
BOX = Box(x=10, y=10, width=30, height=12)
MASK = np.pad(np.ones((8, 8), bool), ((20, 20), (28, 28)))


def manifest(folder):
    with (folder / "manifest.csv").open() as stream:
        return list(csv.DictReader(stream))


def save(folder, rows, **options):
    with (folder / "manifest.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], **options)
        writer.writeheader()
        writer.writerows(rows)


def test_the_manifest_shows_each_step_and_its_undoing(folder):
    with open_cohort(folder) as cohort:
        start = cohort.records
        marked = {FIRST: {"mask": cohort.store_mask(MASK), "confirmed": True}, SECOND: {"no_stone": True}}
        cohort.change(marked | {OTHER: {"dropped": True}}, "mark")
        listing = list_data(folder)
        assert len(listing.samples) == 11
        assert not listing.warnings
        assert (read_mask(listing.samples[0].mask) == MASK).all()
        assert listing.samples[1].label == "no_stone"
        assert [row["mask_confirmed"] for row in manifest(folder)[:2]] == ["yes", "no"]
        cohort.change({"recording-5-0": {"no_stone": True}})  # a proposal, which undo passes over
        assert cohort.undo() == [FIRST, SECOND, OTHER]
        assert cohort.undo() == []
        assert [key for key, f in cohort.records.frames.items() if f != start.frames[key]] == [
            "recording-5-0"
        ]
        assert len(manifest(folder)) == 12
    assert not list(folder.glob("outlines/*/*"))


@pytest.mark.parametrize("change", [{"nowhere": {"dropped": True}}, {FIRST: {"label": "=1+1"}}])
def test_a_bad_change_changes_nothing(folder, change):
    before = read_records(folder)
    with open_cohort(folder) as cohort, pytest.raises(CohortError):
        cohort.change({OTHER: {"dropped": True}} | change)
    assert read_records(folder) == before


def test_what_cannot_be_opened_is_named(folder):
    with (
        open_cohort(folder),
        pytest.raises(CohortError, match="another collect or review"),
        open_cohort(folder),
    ):
        pass
    with pytest.raises(CohortError, match="other things"), open_cohort(folder.parent, create=True):
        pass
    journal = folder / "cohort.jsonl"
    good = journal.read_text()
    for bad, message in [
        (good.replace('"format":3', '"format":4'), "format 4"),
        (good.replace('"picture"', '"x"'), "damaged"),
        (good[:200], "damaged"),
    ]:
        journal.write_text(bad)
        with pytest.raises(CohortError, match=message), open_cohort(folder):
            pass
        assert journal.read_text() == bad
        assert len(manifest(folder)) == 12


def stored_pictures(folder):
    return {path.relative_to(folder).as_posix() for path in folder.glob("frames/*/*")}


def test_a_blank_is_final_and_leaves_no_old_picture_behind(folder):
    with open_cohort(folder) as cohort:
        old, start = cohort.picture(FIRST), cohort.records
        assert cohort.blank("recording-0", BOX) == 2
        assert not (folder / start.frames[FIRST].picture).exists()
        assert cohort.undo() == []
        assert cohort.picture(FIRST)[12:20, 12:38].std() < old[12:20, 12:38].std() / 3
        assert cohort.records.frames[OTHER] == start.frames[OTHER]
        damaged = folder / start.frames[OTHER].picture
        damaged.write_bytes(damaged.read_bytes()[:900])
        assert cohort.blank("64x48", BOX) == 12
        assert [key for key, frame in cohort.records.frames.items() if frame.dropped] == [OTHER]
        assert stored_pictures(folder) == {frame.picture for frame in cohort.records.frames.values()}
        assert not damaged.exists()


def blank_until_killed(folder, write):
    writes = itertools.count(1)
    with open_cohort(folder) as cohort, patch("lithoscope_training.cohort.store._BLANK_BATCH", 5):
        sys.addaudithook(
            lambda event, _: event in ("os.rename", "os.remove") and next(writes) == write and os._exit(9)
        )
        cohort.blank("64x48", BOX)
        os._exit(0)


def test_the_next_opening_finishes_a_blank_that_was_killed_at_any_write(folder, tmp_path):
    old = stored_pictures(folder)
    for write in itertools.count(1, 3):
        copy = shutil.copytree(folder, tmp_path / str(write))
        with warnings.catch_warnings(action="ignore"):  # about other tests' threads
            child = os.fork()
        if not child:
            try:
                blank_until_killed(copy, write)
            finally:
                os._exit(1)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == 0:
            break
        assert code == 9
        if old & stored_pictures(copy):
            with pytest.raises(CohortError, match="still show text"):
                require_review(copy)
        with open_cohort(copy) as cohort:
            assert stored_pictures(copy) == {row["path"] for row in manifest(copy)}
            assert len(stored_pictures(copy) - old) == len(cohort.records.frames) == 12
    assert write > 24
    assert not old & stored_pictures(copy)


@pytest.mark.parametrize("exists", [False, True])
def test_a_cohort_is_for_its_owner_alone(department, exists):
    if exists:
        department.out.mkdir()
    department.add("P-101")
    department.collect()
    save(department.out, [row | {"label": "UA"} for row in manifest(department.out)])
    with open_cohort(department.out) as cohort:
        cohort.store_mask(MASK)
        paths = [cohort.folder, *cohort.folder.rglob("*")]
        assert {"frames", "outlines", "edited"} < {path.name for path in paths}
        assert not [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


@contextmanager
def refusing(name, number):
    """As when Windows will not replace a file that is open in Excel."""
    replace = Path.replace

    def refuse(partial, target):
        if target.name == name:
            raise OSError(number, os.strerror(number), str(partial))
        return replace(partial, target)

    with patch.object(Path, "replace", refuse):
        yield


@pytest.mark.parametrize("name", ["manifest.csv", "mixed.csv"])
@pytest.mark.parametrize(
    ("number", "cause"),
    [(errno.EACCES, "such as Excel"), (errno.ENOSPC, "is full"), (errno.EROFS, "read-only")],
)
def test_a_table_that_cannot_be_replaced_is_named_and_nothing_is_lost(folder, name, number, cause):
    with open_cohort(folder) as cohort:
        cohort.change({OTHER: {"label": "mixed"}})
    before, rows = read_records(folder), manifest(folder)
    message = f"{name} cannot be written.*{cause}"
    with refusing(name, number), pytest.raises(CohortError, match=message), open_cohort(folder) as cohort:
        cohort.change({FIRST: {"dropped": True}})
    assert (read_records(folder), cohort.records, manifest(folder)) == (before, before, rows)

    with open_cohort(folder) as cohort:
        save(folder, [rows[0] | {"label": "UA"}, *rows[1:]])  # saved in Excel, and left open
        for _ in range(2):
            with refusing(name, number), pytest.raises(OSError, match=name):
                cohort.change({SECOND: {"dropped": True}})
        cohort.change({SECOND: {"dropped": True}})
    frames = read_records(folder).frames
    assert (frames[FIRST].label, frames[SECOND].dropped) == ("UA", True)
    assert len(list(folder.glob("edited/*"))) == 1


def test_a_step_that_does_not_reach_the_disk_is_not_in_the_journal(folder):
    with open_cohort(folder) as cohort:
        before = cohort.records
        with (
            patch("os.fsync", side_effect=OSError(errno.ENOSPC, "full")),
            pytest.raises(OSError, match="full"),
        ):
            cohort.change({FIRST: {"dropped": True}})
        assert read_records(folder) == cohort.records == before


def test_edits_in_a_spreadsheet_are_taken_in_or_named(folder, capsys):
    rows = manifest(folder)
    rows[0]["label"], rows[1]["label"], rows[2]["split"] = "No stone", "ua", "test"
    save(folder, rows[:-1][::-1], delimiter=";")
    typed = (folder / "manifest.csv").read_bytes()
    with open_cohort(folder) as cohort:
        frames = cohort.records.frames
        assert (frames[FIRST].no_stone, frames[SECOND].label, frames["recording-5-1"].dropped) == (
            True,
            "UA",
            True,
        )
    assert "Not taken in: the column split" in capsys.readouterr().err
    assert (folder / "edited" / "manifest-1.csv").read_bytes() == typed
    assert manifest(folder)[2]["split"] == "train"


def test_a_stale_spreadsheet_does_not_take_back_later_work(folder, capsys):
    rows = manifest(folder)
    with open_cohort(folder) as cohort:
        cohort.change({FIRST: {"no_stone": True}}, "mark")
        save(folder, rows[:5])
        cohort.change({SECOND: {"no_stone": True}}, "mark")
    assert [row["label"] for row in manifest(folder)].count("no_stone") == 2
    assert len(manifest(folder)) == 12
    assert "were not taken in" in capsys.readouterr().err
    assert (folder / "edited" / "manifest-1.csv").exists()


def test_training_waits_for_the_review(folder, capsys):
    with open_cohort(folder) as cohort:
        mask = cohort.store_mask(MASK)
        cohort.change({key: {"mask": mask} for key in list(cohort.records.frames)[1:]})
        with pytest.raises(CohortError, match="1 of the cohort's 12 frames"):
            require_review(folder / "manifest.csv")
        cohort.change({FIRST: {"no_stone": True}})
    require_review(folder)
    assert "No person has confirmed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rare", "frames_kept", "expected"),
    [(["CYS"], 2, {}), (["CYS", "STR"], 2, {"other_stone": 4}), (["CYS"] * 3, 1, {})],
)
def test_a_class_of_too_few_frames_does_not_stop_training(tmp_path, rare, frames_kept, expected):
    with open_cohort(tmp_path, create=True) as cohort:
        fill_cohort(cohort, ["WW"] * 3 + ["UA"] * 3 + rare)
        assert len(manifest(tmp_path)) == len(cohort.records.frames)
        changes = {key: {"mask": cohort.store_mask(MASK)} for key in cohort.records.frames}
        for key in list(changes)[12:]:
            changes[key]["no_stone"] = cohort.records.frames[key].seconds >= frames_kept
        cohort.change(changes)
        assert "CYS " + ("counts as" if expected else "is left out") in Census(cohort.records).lacking()[0]
    dataset, findings = check_dataset(tmp_path, (recipe := make_recipe({})).data, recipe.least_images, 0)
    assert not findings.problems
    assert Counter(sample.label for sample in dataset.samples) == {"WW": 6, "UA": 6} | expected


def relabel_for_ever(folder, first, pipe):
    with open_cohort(folder) as cohort:
        for step in range(first, first + 100_000):
            mask = cohort.store_mask(np.roll(MASK, step))
            cohort.change(
                {key: {"label": f"type {step}", "mask": mask} for key in cohort.records.frames}, "mark"
            )
            os.write(pipe, b".")
            if step % 5 == 4:
                cohort.forget_history()


def test_a_kill_at_any_moment_loses_no_saved_step(folder, capsys):
    rng, saved = random.Random(0), 0
    for _ in range(12):
        reader, writer = os.pipe()
        with warnings.catch_warnings(
            action="ignore"
        ):  # about other tests' threads, which the child does not use
            child = os.fork()
        if not child:
            try:
                relabel_for_ever(folder, saved + 1, writer)
            finally:
                os._exit(1)
        os.close(writer)
        with os.fdopen(reader, "rb", buffering=0) as acknowledgements:
            saved += len(acknowledgements.read(1))
            time.sleep(rng.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
            assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
            saved += len(acknowledgements.readall())
        assert all((folder / row["mask"]).exists() for row in manifest(folder))
        with (folder / "cohort.jsonl").open("ab") as journal:
            journal.write(b'{"revision":' * rng.randrange(2))  # as a power cut may leave it
        with open_cohort(folder) as cohort:
            (label,) = {frame.label for frame in cohort.records.frames.values()}
            assert label in (f"type {saved}", f"type {saved + 1}")
            assert {row["label"] for row in manifest(folder)} == {label}
            saved = int(label.split()[1])
    assert not capsys.readouterr().err
    assert not list(folder.rglob("*.partial"))
