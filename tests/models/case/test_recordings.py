"""The verdict's promises on real video files, through the sampler and the demo."""

import subprocess
from functools import cache

import cv2
import numpy as np
import pytest

from lithoscope.image.geometry import resize
from support.needs import program
from support.pictures import phantom

RATE = 10


@cache
def view(sign):
    """U and W are two types, ? is a stone of a colour that the demo does not know, and a dot is tissue."""
    frame = phantom({"U": ["UA"], "W": ["WW"], "?": ["CYS"], ".": []}[sign], 1 + 2 * (sign == "?")).frame
    frame = (frame * (0.55, 1, 1)).astype(np.uint8) if sign == "?" else frame
    small = resize(np.pad(frame, ((0, 0), (0, 1280 - frame.shape[1]), (0, 0))), 848, 480)
    return cv2.imencode(".jpg", small[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 92))[1].tobytes()


@pytest.fixture
def classify(demo, tmp_path):
    def classify(*scripts):
        """Each script is a file, with a sign for each frame."""
        paths = [tmp_path / f"part{number}.avi" for number in range(len(scripts))]
        for script, path in zip(scripts, paths, strict=True):
            command = f"-v error -y -f mjpeg -framerate {RATE} -i - -c copy".split()
            frames = b"".join(map(view, script))
            subprocess.run([program("ffmpeg", "ffmpeg"), *command, path], input=frames, check=True)
        return demo.classify_case(paths, descriptors="none")

    return classify


def words(answer):
    return answer.prediction.label if answer.prediction else f"{answer.status} {answer.reasons[0].code}"


def test_strays_change_nothing_even_if_they_are_the_frames_that_are_sampled(classify):
    result = classify(("W" + "U" * 99) * 2, ("W" + "." * 99) * 2)
    assert [words(one) for one in (result, *result.sightings)] == ["UA", "UA"]
    strays = [frame for frame in result.frames if frame.reason == "too_brief"]
    assert [frame.frame for frame in strays] == [0, 100, 0, 100]
    assert result.frames[result.shown.index].result.prediction.label == "UA"


@pytest.mark.parametrize(
    ("strays", "ground", "answers"),
    [(range(0, 600, 100), "U", ["UA", "UA"]), ((40, 70, 100, 135), ".", ["rejected no_stone"])],
)
def test_strays_change_nothing_where_the_encoder_made_them_the_key_frames(
    demo, tmp_path, monkeypatch, strays, ground, answers
):
    monkeypatch.setattr("lithoscope.media.sampling._LONG", 5)  # so that 12 seconds are skimmed
    monkeypatch.setattr("lithoscope.media.sampling._LEAST_SAMPLES", 1)
    keys = "+".join(f"eq(n,{number})" for number in strays)
    command = "-v error -f mjpeg -framerate 50 -i - -c:v libx264 -preset ultrafast -g 999 -force_key_frames"
    subprocess.run(
        [program("ffmpeg", "ffmpeg"), *command.split(), f"expr:{keys}", path := tmp_path / "cuts.mp4"],
        input=b"".join(view("W" if number in strays else ground) for number in range(600)),
        check=True,
    )
    result = demo.classify_case(path, descriptors="none")
    assert [words(one) for one in (result, *result.sightings)] == answers


def test_one_frame_among_hundreds_makes_neither_a_case_nor_a_sighting_ok(classify):
    result = classify("U" + "." * 239)
    assert (result.status, result.sightings) == ("rejected", [])
    assert [reason.code for reason in result.reasons] == ["no_stone", "too_brief"]


@pytest.mark.parametrize(
    ("sign", "case", "sighting"),
    [("W", "uncertain mixed", "WW"), ("?", "uncertain unfamiliar", "rejected unfamiliar")],
)
def test_a_second_surface_of_three_seconds_stops_the_ok(classify, sign, case, sighting):
    result = classify("U" * 83 + sign * 3 * RATE + "U" * 60)
    assert [words(one) for one in (result, *result.sightings)] == [case, "UA", sighting, "UA"]


def test_a_second_stone_counts_where_two_files_meet_in_the_middle_of_it(classify):
    assert words(classify("U" * 40 + "W" * 10, "W" * 10 + "U" * 40)) == "uncertain mixed"


def test_a_long_recording_is_looked_at_closely_only_at_first_and_where_it_changes(classify):
    result = classify("U" * 700 + "W" * 3 * RATE + "U" * 700 + "W" + "U" * 69)
    assert [words(one) for one in (result, *result.sightings)] == ["uncertain mixed", "UA", "WW", "UA"]
    times = np.array([frame.time for frame in result.frames])
    steady = times[(times >= 1) & (times < 60)]
    for change in (0.5, 70, 73, 143):
        assert np.diff(times[abs(times - change) < 0.9]).max() <= 0.5 < np.diff(steady).min()
