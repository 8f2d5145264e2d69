import random
import shutil

import numpy as np
import pytest

from lithoscope.classifier import DEMO
from lithoscope.errors import UsageError
from lithoscope.report.sources import MANUFACTURER
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.records import CohortError
from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.data.masks import read_mask
from support.cohorts import tissue
from support.dicoms import dataset, to_bytes
from support.pictures import encode, phantom, write_video


def test_labels_follow_the_purity_and_the_number_of_patients(department, capsys):
    for number, composition in enumerate(
        ["COM 100%", "80% COM + 20% COD", "Ia", "cystine", "70% COM + 30% COD"]
    ):
        department.add(f"P-10{number}", composition)
    department.collect()
    assert list(department.column("label").values()) == ["COM", "COM", "COM", "other_stone"]
    assert department.column("composition", "mixed.csv") == {"P-104": "COM 70%+COD 30%"}
    said = capsys.readouterr().err
    assert "CYSTINE counts as other_stone until it has 2 more patients" in said
    assert f"lithoscope review {department.out}" in said
    department.add("P-105", "cystine")
    department.collect(purity=70, min_patients=2)
    department.collect()  # the settings stay
    assert list(department.column("label").values()) == ["COM", "COM", "COM", "CYSTINE", "COM", "CYSTINE"]
    with pytest.raises(UsageError, match="--purity"):
        department.collect(purity=40)


def test_the_background_is_learnt_from_a_patient_whose_stones_are_all_mixed_too(department):
    department.add("P-101", "70% COM + 30% COD")
    department.put("P-101/tissue.png")
    department.collect()
    with open_cohort(department.out) as cohort:
        cohort.change({min(cohort.records.frames): {"no_stone": True}})
    assert department.column("label") == {"P-101": "no_stone"}
    assert department.column("composition", "mixed.csv") == {"P-101": "COM 70%+COD 30%"}


def test_only_the_key_and_the_problems_name_anyone(department):
    department.add("P-4711")
    department.put("P-4711/x.dcm", to_bytes(dataset(department.still())))
    department.put("=P-9 secret/a.png")
    department.collect()
    files = [path for path in department.out.rglob("*") if path.is_file()]
    words = (b"P-4711", b"TEST PATIENT", b"secret", b"Planted", b"ACC77")
    naming = [path for path in files if any(word in path.read_bytes() + bytes(path)[-40:] for word in words)]
    assert {(path.name, path.stat().st_mode & 0o777) for path in naming} == {
        ("key.json", 0o600),
        ("problems.csv", 0o600),
    }
    assert list(department.problems()) == ["'=P-9 secret"]


def test_a_second_run_adds_only_what_is_new_and_keeps_the_review(department):
    department.add("P-101")
    department.add("P-102", "pending")
    department.collect()
    assert set(department.problems()) == {"P-102"}
    with open_cohort(department.out) as cohort:
        (key,) = cohort.records.frames
        cohort.change({key: {"mask": cohort.store_mask(np.eye(48, 64) > 0), "confirmed": True}}, "mark")
    before = (department.out / "manifest.csv").read_bytes()
    department.move("P-101", "2025-01-02 p101 (left)")
    department.collect()
    assert (department.out / "manifest.csv").read_bytes() == before
    department.results["P-101"][1], department.results["P-102"][1] = "struvite", "cystine"
    department.collect()
    assert department.column("component") == {"P-101": "MAP", "P-102": "CYSTINE"}
    assert department.column("mask_confirmed") == {"P-101": "yes", "P-102": "no"}
    assert not department.problems()
    department.results["P-101"][1] = "pending"
    department.collect()
    assert list(department.column("label")) == ["P-102"]
    department.results["P-101"][1] = "struvite"
    shutil.rmtree(department.root / "2025-01-02 p101 (left)")  # archived
    department.collect()
    assert department.column("mask_confirmed")["P-101"] == "yes"


def test_no_patient_or_frame_crosses_into_another_split(department):
    rng, patients, frames = random.Random(1), {}, {}
    for _ in range(6):
        for _ in range(3):
            who = f"TEST PATIENT {rng.randrange(14)}"
            department.add(
                f"P-{100 + len(department.results)}", rng.choice(["COM", "COM", "COM", "cystine"]), who
            )
        department.collect()
        for row in department.table() + department.table("mixed.csv"):
            assert patients.setdefault(row["group"], row["split"]) == row["split"]
            assert frames.setdefault(row["path"], row["split"] == "test") == (row["split"] == "test")
        rng.choice(list(department.results.values()))[0] = f"TEST PATIENT {rng.randrange(20)}"
        rng.choice(list(department.results.values()))[1] = rng.choice(["struvite", "COM 50% + COD 50%"])
    assert set(patients.values()) == {"train", "val", "test"}


def test_a_correction_that_would_cross_the_test_split_is_held_back(department):
    for number in range(101, 107):
        department.add(f"P-{number}")
    department.collect()
    assert list(department.column("split").values()) == ["train", "train", "val", "train", "test", "train"]
    department.results["P-101"][0] = "test patient 0105"
    department.move("P-102/secret.png", "P-105/from 102.png")
    department.move("P-104/secret.png", "P-103/from 104.png")
    department.collect()
    assert [row["split"] for row in department.table()] == ["val", "val", "test", "train"]
    assert "another patient" in department.problems()["P-101"]
    assert "was moved here" in department.problems()["P-105"]
    department.results["P-101"][0] = "TEST PATIENT 101"
    department.collect()
    assert department.column("split")["P-101"] == "train"


def test_without_its_own_key_nothing_is_added(department):
    department.add("P-101")
    department.collect()
    department.add("P-102")
    (department.out / "key.json").unlink()
    with pytest.raises(CohortError, match="is missing"):
        department.collect()
    Key.new().write(department.out)
    with pytest.raises(CohortError, match="another cohort"):
        department.collect()
    with open_cohort(department.out) as cohort:
        assert len(cohort.records.frames) == 1


def test_every_file_that_is_left_out_has_its_cause(department):
    for number in range(101, 105):
        department.add(f"P-{number}")
    department.results["P-105"] = ["TEST PATIENT 105", "COM"]
    shutil.copy(department.root / "P-101/secret.png", department.root / "P-102/copy.png")
    shutil.copy(department.root / "P-103/secret.png", department.root / "P-103/copy.png")
    video = write_video(department.root / "P-103/cut.avi", [tissue(n, 80, 64) for n in range(20)], rate=5)
    whole = video.read_bytes()
    video.write_bytes(whole[: len(whole) * 2 // 3])
    department.put("P-103/x-ray", to_bytes(dataset(department.still(), Modality="RF")))
    department.put("P-103/sheet", to_bytes(dataset(department.still(), Manufacturer=MANUFACTURER)))
    department.put("P-103/broken.mp4", b"\0\0\0\x18ftypmp42" + bytes(99))
    department.put("P-103/dark.png", encode(np.zeros((48, 64, 3), np.uint8)))
    department.put("P-103/a.heic", b"")
    department.put("P-104/again.bmp", encode(picture := department.still(), "BMP"))
    department.put("P-999/a.png")
    department.collect()
    department.put("P-102/converted.png", encode(picture))
    department.collect()
    expected = {
        "P-101/secret.png": "same recording",
        "P-102/copy.png": "same recording",
        "P-102/converted.png": "same pictures",
        "P-103/cut.avi": "cut short",
        "P-103/broken.mp4": "damaged",
        "P-103/dark.png": "no usable frame",
        "P-103/a.heic": "HEIC",
        "P-103/x-ray": "modality is RF",
        "P-103/sheet": "Lithoscope wrote",
        "P-999": "No row",
        "P-105": "No recording",
    }
    problems = department.problems()
    assert problems.keys() == expected.keys()
    assert all(words in problems[place] for place, words in expected.items())
    assert any(row["device"] == "80x64" for row in department.table())
    assert "P-101" not in department.column("label")
    video.write_bytes(whole)
    department.collect()
    assert department.problems().keys() == expected.keys() - {"P-103/cut.avi"}


def test_a_model_proposes_masks_and_no_stone(department):
    stone = phantom(["CYS"], 1)
    department.results["P-101"] = ["TEST PATIENT 01", "cystine"]
    department.put("P-101/a.png", encode(stone.frame))
    department.put("P-101/b.png", encode(phantom([], 1).frame))
    department.collect(model=DEMO, device="cpu")
    first, second = department.table()
    mask = read_mask(department.out / first["mask"])
    assert (mask & (stone.mask > 0)).sum() / (mask | (stone.mask > 0)).sum() > 0.6
    assert (second["label"], second["mask"]) == ("no_stone", "")
    assert first["mask_confirmed"] == second["mask_confirmed"] == "no"
