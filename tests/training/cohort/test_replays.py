"""What a cohort keeps of each video, for calibration."""

import numpy as np
import pytest

from lithoscope.case.files import FootageReader
from lithoscope.classifier import load_engine
from lithoscope.image.geometry import Box
from lithoscope.limits import Limits
from lithoscope.media.footage import WHOLE, Moment, open_footage
from lithoscope.media.sources import read_frame
from lithoscope_training.cohort.reading import MOST_REPLAYED, Samples
from lithoscope_training.cohort.replays import read_replays
from lithoscope_training.cohort.store import open_cohort, read_records
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import class_table
from support.cohorts import tissue
from support.pictures import write_video


def film(department, number, composition="COM 100%"):
    """Four seconds: one dark, one frozen, and two that move."""
    scenes = [tissue(10 * number + n, 160, 120) for n in range(9)]
    for n, scene in enumerate(scenes):
        scene[44:52, 46 + 4 * n : 54 + 4 * n] = (20, 20, 250)  # it moves, so it is not taken for text
    department.results[f"P-{number}"] = [f"TEST PATIENT {number}", composition]
    (folder := department.root / f"P-{number}").mkdir()
    return write_video(folder / "a.mp4", [0 * scenes[0]] * 4 + [scenes[0]] * 4 + scenes[1:], rate=4)


def replays(department):
    table = class_table({"COM", "COD"})
    return read_replays(Dataset([], table, {}, [], manifest=department.out / "manifest.csv"))


def files(department):
    return set(department.out.glob("frames/*/*"))


def is_marked(path):
    red, _, blue = read_frame(path, Limits())[40:56, 40:100].astype(int).T
    return bool((blue > red + 60).any())


def times(observations):
    return np.array([[one.time, one.start, one.end, one.held] for one in observations])


def test_a_replay_has_the_frames_and_times_that_serving_takes(department):
    video = film(department, 101, "COD 30% + COM 70%")
    department.collect()
    ((sample, frames),) = replays(department)
    with video.open("rb") as stream, open_footage(stream, Limits()) as footage:
        served = FootageReader(load_engine(None, "cpu"), footage).read("a", WHOLE).observations
        pixels = list(footage.read_numbers([one.frame for one in served]))
    assert times(one for _, one in frames) == pytest.approx(times(served), abs=1e-5)
    assert (sample.split, sample.shares) == ("train", (("COM", 0.7), ("COD", 0.3)))
    assert [path is None for path, _ in frames] == [one.time < 1 for one in served]
    for (path, _), true in zip(frames, pixels, strict=True):
        assert not path or np.median(np.abs(read_frame(path, Limits()).astype(int) - true)) < 3
    assert files(department) == {path for path, _ in frames if path}  # the chosen frames are among them
    assert {path.stat().st_mode & 0o777 for path in files(department)} == {0o600}


def test_dropping_frames_leaves_a_replay_whole_but_removing_the_patient_removes_it(department):
    film(department, 101)
    department.collect()
    before = replays(department)
    with open_cohort(department.out) as cohort:
        first, *others = cohort.records.frames
        cohort.change({key: {"dropped": True} for key in others})
        assert [times(one for _, one in video.frames).tolist() for video in replays(department)] == [
            times(one for _, one in before[0].frames).tolist()
        ]
        cohort.change({first: {"dropped": True}})
    assert replays(department) == []


def test_a_result_that_is_withdrawn_or_a_video_that_crossed_the_test_split_is_not_replayed(department):
    for number in range(101, 106):
        film(department, number)
    department.collect()
    department.results["P-101"][1] = "pending"
    department.move("P-102/a.mp4", "P-105/b.mp4")
    department.collect()
    assert [video.sample.split for video in replays(department)] == ["val", "train", "test"]


def test_a_blank_reaches_every_picture_of_a_replay(department):
    film(department, 101)
    department.collect()
    old = files(department)
    assert all(map(is_marked, old))
    with open_cohort(department.out) as cohort:
        assert len(cohort.records.frames) < len(old)
        cohort.blank("160x120", Box(x=40, y=40, width=60, height=16))
    ((_, frames),) = replays(department)
    assert files(department) == {path for path, _ in frames if path}
    assert old.isdisjoint(files(department))
    assert not any(map(is_marked, files(department)))


def test_an_older_cohort_gains_its_replays_with_its_blanks_and_keeps_its_review(department):
    film(department, 101)
    department.collect()
    with open_cohort(department.out) as cohort:
        cohort.commit({"replays": dict.fromkeys(cohort.records.replays)})
        cohort.blank("160x120", Box(x=40, y=40, width=60, height=16))
        cohort.change({min(cohort.records.frames): {"no_stone": True}})
    before = read_records(department.out)
    assert replays(department) == []
    department.collect()
    after, ((_, frames),) = read_records(department.out), replays(department)
    assert (after.frames, after.blanks, after.recordings) == (before.frames, before.blanks, before.recordings)
    assert {is_marked(path) for path, _ in frames if path} == {False}


def test_the_replay_of_an_hour_is_bounded_and_has_unbroken_runs_from_all_over():
    samples = Samples()
    samples.end = 3600
    for number in range(1440):
        samples.add(Moment(number, 2.5 * number, 2.5 * number + 0.04), None, None)
    kept = [one for _, one in samples.timed()]
    gaps = np.diff([one.time for one in kept])
    assert MOST_REPLAYED / 2 < len(kept) <= MOST_REPLAYED
    assert ((gaps == 2.5).mean() > 0.85, gaps.max() < 70, kept[-1].time > 3500) == (True, True, True)
    assert max(one.seconds for one in kept) == pytest.approx(2.5)
