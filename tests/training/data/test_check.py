import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from lithoscope_training.cli.check import check
from lithoscope_training.cohort.census import LEAST_FRAMES
from lithoscope_training.data import audit
from lithoscope_training.data.samples import Listing, Sample
from lithoscope_training.errors import DataError
from lithoscope_training.phantoms.scene import render
from support.toys import toy_recipe


def test_the_command_prints_one_object_despite_problems_and_needs_no_torch(lab):
    lab.folders("{label}/s{n}/a.png", "{label}/s{n}/a_mask.png")
    (lab.root / "WW/broken.png").write_text("no picture")
    program = "import sys; sys.modules['torch'] = None; from lithoscope.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "check", lab.root, "--json"], capture_output=True, check=False
    )
    summary = json.loads(done.stdout)
    assert done.returncode == 1
    assert all("broken.png" in problem for problem in summary["problems"])
    assert len(summary.pop("problems")) == 2  # it cannot be read, and has no mask
    assert summary == {
        "images": 12,
        "classes": {"WW": 6, "WD": 6},
        "groups": 6,
        "splits": {"train": 10, "val": 2},
        "masks": 12,
        "stone_free": 0,
        "mixed": 0,
        "unlearnt": 0,
        "mask_share": round(lab.disc.mean(), 4),
        "warnings": [],
    }


@pytest.mark.parametrize("name", ["nowhere", "", "latin.csv"])
def test_data_that_cannot_be_listed_give_an_object_too(lab, capsys, name):
    (lab.root / "latin.csv").write_bytes("path,label\né.png,WW".encode("cp1252"))
    with pytest.raises(DataError) as caught:
        check(lab.root / name, json=True, out=lab.root / "out")
    summary = json.loads(capsys.readouterr().out)
    assert (summary["images"], summary["problems"]) == (0, caught.value.problems)


def test_the_contact_sheet_shows_masks_is_bounded_and_is_no_data(lab, capsys, monkeypatch):
    def sheet():
        check(lab.root, out=lab.root / "out")
        assert "Images: 12. Groups: 0. Masks: 12." in capsys.readouterr().out
        with Image.open(lab.root / "out/contact-sheet.png") as image:
            return np.asarray(image)

    lab.folders(at="{label}/mask/{n}.png")
    whole = sheet()
    assert not any(path.stat().st_mode & 0o077 for path in (lab.root / "out", *(lab.root / "out").iterdir()))
    monkeypatch.setattr("lithoscope_training.cli.check.MOST_FRAMES", 4)
    part = sheet()
    outlines = [(picture == (0, 255, 120)).all(axis=2).sum() for picture in (whole, part)]
    assert outlines[0] == 3 * outlines[1] > 0
    assert len(part) < len(whole)


def test_classes_are_held_to_the_default_recipe():
    assert type(toy_recipe().network)().prototypes_per_class == LEAST_FRAMES


def test_a_frame_with_a_wide_black_surround_is_not_taken_for_a_mask(tmp_path):
    frame = render(np.random.default_rng([0, 5, 19, False]), ["CYS"]).frame
    Image.fromarray(frame).save(tmp_path / "frame.png")
    findings = Listing()
    audit.inspect([Sample(tmp_path / "frame.png", "CYS")], findings.problems, findings)
    assert findings.warnings == []
