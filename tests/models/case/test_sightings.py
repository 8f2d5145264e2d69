from functools import partial

import numpy as np
import pytest

import lithoscope
from lithoscope.case.case import classify_case
from lithoscope.classifier import load_engine
from lithoscope.result import Stretch
from support.pictures import view, write_video


@pytest.fixture(scope="module")
def engine():
    return load_engine(None, "cpu")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    frames = [view()] + [view("STR")] * 3 + [view()] * 3 + [view("WD")] * 3 + [view("BRU")] * 3
    return write_video(tmp_path_factory.mktemp("sightings") / "a.avi", frames, "MJPG", rate=1)


@pytest.fixture(scope="module")
def case(engine, video):
    explain = partial(engine.explain, descriptors="none", overlays="none")
    return classify_case(engine, [("a.avi", video)], lithoscope.Limits(), explain)


def test_each_surface_gets_its_own_answer_and_the_case_stays_mixed(case):
    result = case.result
    found = [(one.start, one.end, one.prediction.label) for one in result.sightings]
    assert found == [(1, 4, "STR"), (7, 10, "WD"), (10, 13, "BRU")]
    assert (result.status, result.reasons[0].code) == ("uncertain", "mixed")
    for index, one in enumerate(result.sightings):
        assert all(one.start <= frame < one.end for frame in one.frames)
        assert result.frames[one.shown].result.prediction.label == one.prediction.label
        assert np.abs(case.sighting_picture(index).pixels.astype(int) - view(one.prediction.label)).mean() < 5


def test_a_stretch_is_answered_alone(demo, video):
    result = demo.classify_case(video, descriptors="none", start="0:06", end=10)
    assert (result.prediction.label, result.stretch) == ("WD", Stretch(start=6, end=10))
    assert [frame.time for frame in result.frames] == [6, 7, 8, 9]
    assert [(one.start, one.end) for one in result.sightings] == [(7, 10)]


def test_a_stretch_that_cannot_be_had_names_the_cause(demo, video, frame):
    for files, times, cause in (
        (video, {"start": 13}, "before the video's end"),
        (video, {"start": 5, "end": 5}, "later than start"),
        ([video, video], {"end": 5}, "one video"),
        (frame, {"end": 5}, "one video"),
    ):
        with pytest.raises(lithoscope.InputError, match=cause) as caught:
            demo.classify_case(files, **times)
        assert caught.value.code == "bad_stretch"
