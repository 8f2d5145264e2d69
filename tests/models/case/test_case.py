import subprocess

import cv2
import numpy as np
import pytest
from pydicom import uid

import lithoscope
from lithoscope.image.geometry import resize
from support.dicoms import compressed, dataset, to_bytes
from support.needs import program
from support.pictures import encode, phantom, swatches, write_video
from support.videos import sample_video


def small(labels, number=1):
    """A phantom on a canvas of one size, as in a video."""
    frame = phantom(labels, number).frame
    return resize(np.pad(frame, ((0, 0), (0, 1280 - frame.shape[1]), (0, 0))), 848, 480)


@pytest.fixture(scope="module")
def case(demo):
    return lambda files: demo.classify_case(files, descriptors="none")


def used(result):
    return [frame for frame in result.frames if frame.used]


def test_views_of_one_stone_give_one_answer_no_surer_than_the_surest(case):
    result = case([phantom(["UA"], number).frame for number in (0, 1, 3)])
    assert result.prediction.label == "UA"
    assert [frame.file for frame in used(result)] == ["0", "1", "2"]
    assert result.prediction.probability <= max(f.result.classes[0].probability for f in result.frames)


def test_near_copies_neither_add_certainty_nor_outvote(case, frame):
    other = phantom(["CYS"], 2).frame
    copies = [encode(np.roll(frame, shift, axis=1), "JPEG", quality=95) for shift in range(1, 5)]
    few, many = case([frame, other]), case([frame, *copies, other])
    assert len(used(many)) == 2
    assert [f.reason for f in many.frames].count("duplicate") == 4
    assert many.prediction.probability == pytest.approx(few.prediction.probability, abs=0.005)


def test_one_confident_dissent_makes_the_case_mixed(case):
    result = case([phantom(["UA"], number).frame for number in range(4)] + [phantom(["WW"], 1).frame])
    assert (result.status, result.prediction, result.reasons[0].code) == ("uncertain", None, "mixed")
    assert result.plausible[:2] == ["UA", "WW"]


def test_a_broken_or_empty_view_does_not_fail_the_case_but_stops_its_ok(case, frame):
    result = case([encode(frame)[:5000], b"", 0 * frame, frame])
    assert (result.status, result.reasons[0].code, result.plausible) == ("uncertain", "incomplete", ["CYS"])
    assert [f.error.code if f.error else f.reason for f in result.frames] == [
        "damaged",
        "empty",
        "too_dark",
        None,
    ]


def test_a_case_with_no_usable_frame_is_rejected_and_one_with_no_readable_file_fails(case, frame):
    assert [reason.code for reason in case([0 * frame, b"text"]).reasons] == ["too_dark"]
    for files, cause in (([b"text", b""], "No file of the case"), ([], "no files")):
        with pytest.raises(lithoscope.InputError, match=cause):
            case(files)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "mp4v"), ("a.mov", "mp4v"), ("a.avi", "MJPG"), ("a.mpg", "mpg2")]
)
def test_a_stone_is_found_in_each_kind_of_video(case, tmp_path, name, codec):
    result = case(write_video(tmp_path / name, [small([])] * 4 + [small(["STR"])] * 4, codec))
    assert result.prediction.label == "STR"
    assert all(frame.frame >= 4 and frame.file == name and frame.result for frame in used(result))
    assert result.frames[0].reason == "no_stone"


def test_three_seconds_of_stone_are_found_and_the_sharp_frame_is_kept(case, tmp_path):
    stone = small(["WD"])
    frames = [small([])] * 100 + [cv2.GaussianBlur(stone, (0, 0), 1.2)] * 10 + [stone] * 5 + [small([])] * 60
    result = case(write_video(tmp_path / "a.avi", frames, "MJPG", rate=5))
    assert result.prediction.label == "WD"
    assert [frame.frame for frame in used(result) if frame.frame >= 110] == [110]  # and not its copies


def test_every_frame_of_a_video_counts_and_the_few_with_a_result_hold_the_dissent(case, tmp_path):
    frames = [small(["WD"], number) for number in range(11)] + [small(["UA"])] * 3
    result = case(write_video(tmp_path / "a.avi", frames, "MJPG", rate=1))
    assert len(used(result)) == 8 < sum(frame.weight > 0 for frame in result.frames)
    assert sum(frame.weight for frame in result.frames) == pytest.approx(1)
    assert {frame.result.classes[0].label for frame in used(result)} == {"WD", "UA"}
    assert "surplus" in {frame.reason for frame in result.frames}
    assert {"WD", "UA"} <= set(result.plausible)


def test_multi_frame_dicom_and_dicom_video_are_cases(case, tmp_path):
    frames = [small([]), small(["BRU"]), small(["BRU"])]
    stream = write_video(tmp_path / "a.mpg", frames * 2, "mpg2").read_bytes()
    for ds in (
        dataset(np.stack(frames)),
        compressed(frames[0], stream, uid.MPEG2MPML, "YBR_PARTIAL_420", fragments=3),
    ):
        assert case(to_bytes(ds)).prediction.label == "BRU"


def test_files_of_two_patients_are_never_merged(case, frame):
    with pytest.raises(lithoscope.InputError, match="more than one patient"):
        case([to_bytes(dataset(frame)), to_bytes(dataset(frame, PatientID="TEST-2"))])


def test_a_truncated_video_says_so(case, tmp_path):
    data = write_video(tmp_path / "a.mp4", [small(["STR"])] * 3).read_bytes()
    with pytest.raises(lithoscope.InputError, match="truncated"):
        case(data[: len(data) // 2])


def test_one_familiar_frame_among_unfamiliar_ones_of_a_stone_is_not_ok(case, frame):
    tinted = [(phantom(["CYS"], number).frame * (0.55, 1, 1)).astype(np.uint8) for number in (2, 3)]
    result = case([*tinted, frame])
    assert [f.reason for f in result.frames] == ["light", "unfamiliar", None]
    assert (result.status, result.reasons[0].code, result.plausible) == ("uncertain", "light", ["CYS"])


@pytest.mark.parametrize(
    ("codec", "matrix"), [("libx264", "bt709"), ("libx264", "smpte170m"), ("libx265", "bt709")]
)
def test_video_keeps_its_colours_under_either_matrix(tmp_path, codec, matrix):
    picture = swatches().repeat(4, axis=0).repeat(4, axis=1)
    (tmp_path / "a.png").write_bytes(encode(picture))
    colour = ["-vf", f"scale=out_color_matrix={matrix}", "-colorspace", matrix, "-pix_fmt", "yuv420p"]
    command = [program("ffmpeg", "ffmpeg"), "-i", "a.png", *colour, "-c:v", codec, "-crf", "5", "a.mp4"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    with (tmp_path / "a.mp4").open("rb") as stream:
        ((_, decoded),) = sample_video(stream, lithoscope.Limits())
    assert np.abs(decoded.astype(int) - picture)[48::96, 64::128].max() <= 4
