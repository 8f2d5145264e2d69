import json
import sys
from collections import Counter

import cv2
import numpy as np
import pytest

from lithoscope import Limits, LithoscopeError
from lithoscope.decide.verdict import MOMENT
from lithoscope.errors import UsageError
from lithoscope.stones import matching_classes
from lithoscope_training.cli.phantoms import phantoms
from lithoscope_training.laboratory import read_laboratory
from lithoscope_training.phantoms.department import Stone, plan_procedure, write_department, write_workbook
from support.videos import sample_video


@pytest.fixture(scope="module")
def department(tmp_path_factory):
    folder = tmp_path_factory.mktemp("department")
    phantoms(folder, procedures=2, seed=5)
    return folder, json.loads((folder / "truth.json").read_text())


def test_the_truth_says_where_the_stone_and_the_text_are(department):
    folder, truth = department
    procedure = truth["procedures"][1]
    assert procedure["label"] == "UA"
    recording = procedure["recordings"][0]
    shown = {entry["frame"]: entry for entry in recording["stone_frames"]}
    assert recording["rate"] < len(shown) < recording["frames"] / 2
    with (folder / recording["file"]).open("rb") as stream:
        frames = dict(sample_video(stream, Limits()))

    close = [number for number in frames if number in shown and shown[number]["share"] > 0.1]
    assert len(close) >= 4
    for number in close:
        x, y = shown[number]["point"]
        assert cv2.pointPolygonTest(np.array(shown[number]["outline"]), (x, y), True) > 10
        red, green, blue = np.median(frames[number][y - 9 : y + 9, x - 9 : x + 9], axis=(0, 1))
        assert red > green > blue  # uric acid is orange

    always_white = np.min(list(frames.values()), axis=(0, 3)) > 200
    x, y, width, height = procedure["text_box"].values()
    assert always_white.sum() == always_white[y : y + height, x : x + width].sum() > 200


def test_a_larger_department_begins_with_the_smaller_one(department, tmp_path):
    folder, truth = department
    write_department(tmp_path, 1, 5)
    (first,) = json.loads((tmp_path / "truth.json").read_text())["procedures"]
    assert first == truth["procedures"][0]
    file = first["recordings"][0]["file"]
    assert (tmp_path / file).read_bytes() == (folder / file).read_bytes()


def test_four_stones_in_ten_are_mixed_and_the_laboratory_says_so():
    procedures = [plan_procedure(0, index) for index in range(100)]
    stones = [pair for one in procedures for pair in zip(one.stones, one.compositions, strict=True)]
    kinds = Counter(stone.arrangement for stone, _ in stones)
    assert kinds == {"pure": 62, "patch": 20, "core": 10, "hidden": 10}
    for stone, shares in stones:
        assert [label for label, share in shares.items() if share >= 20] == stone.labels
        assert max(shares, key=shares.get) == stone.labels[0]


@pytest.mark.parametrize("arrangement", ["core", "hidden"])
def test_a_core_shows_only_after_its_shell_and_a_hidden_one_never(tmp_path, monkeypatch, arrangement):
    planned = plan_procedure(0, 0)._replace(stones=[Stone(["WW", "UA"], arrangement)])
    monkeypatch.setattr("lithoscope_training.phantoms.department.plan_procedure", lambda *_: planned)
    write_department(tmp_path, 1, 0)
    recording = json.loads((tmp_path / "truth.json").read_text())["procedures"][0]["recordings"][0]
    video = cv2.VideoCapture(tmp_path / recording["file"])
    frames = [video.read()[1] for _ in range(recording["frames"])]
    close = [(one["frame"], *one["point"]) for one in recording["stone_frames"]]
    orange = [np.median(frames[n][y - 20 : y + 20, x - 20 : x + 20, 2]) > 185 for n, x, y in close]
    assert orange == sorted(orange)
    if arrangement == "core":
        assert orange.count(False) > MOMENT * recording["rate"] > orange.count(True) > recording["rate"]
    else:
        assert not any(orange)


def test_seeds_share_no_number_and_some_patients_return():
    procedures = [plan_procedure(seed, index) for seed in (0, 1, 10) for index in range(100)]
    for field in ("number", "accession", "folder"):
        assert len({getattr(procedure, field) for procedure in procedures}) == 300
    assert Counter(Counter(procedure.patient for procedure in procedures).values()) == {1: 264, 2: 18}


@pytest.mark.parametrize("seed", [0, 1])
def test_both_forms_of_workbook_are_read_back_and_match_the_folders(tmp_path, seed):
    procedures = [plan_procedure(seed, index) for index in range(50)]
    write_workbook(tmp_path / "lab.xlsx", procedures, seed)
    laboratory = read_laboratory(tmp_path / "lab.xlsx")
    assert not laboratory.problems
    for procedure in procedures:
        for stone, shares in zip(laboratory.match(procedure.folder), procedure.compositions, strict=True):
            read = {matching_classes(name, shares)[0]: 100 * s for name, s in stone.composition.items()}
            assert read == pytest.approx(shares)


def test_without_openpyxl_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(LithoscopeError, match=r"needs openpyxl.*\[train\]"):
        write_department(tmp_path, 1, 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["count", "mixed", "no_stone", "fibre_optic"])
def test_flags_for_stills_are_refused(tmp_path, flag):
    with pytest.raises(UsageError, match="only with --seed"):
        phantoms(tmp_path, procedures=1, **{flag: 1})
