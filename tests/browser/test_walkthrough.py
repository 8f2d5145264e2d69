"""From a rendered department to a served model, by the walkthrough's commands and clicks alone."""

import json

import cv2
from playwright.sync_api import expect

from browser.steps import answer
from browser.walkthrough import COMMANDS, followed, viewing_a_later_procedure
from lithoscope.limits import Limits
from lithoscope.media.sources import read_frame
from lithoscope.stones import find_stone
from support.burned_in import LEGIBLE, likeness
from support.videos import sample_video

SIZES = range(12, 33)  # in pixels, of the burned-in name as a bundle's pictures may scale it


def test_a_department_becomes_a_served_model_in_one_sitting(tmp_path):
    assert ["phantoms", "department", "--procedures", "100"] in COMMANDS
    assert not [words for words in COMMANDS[:-1] if "--model" in words]
    with followed(tmp_path) as client:
        assert client.clicks <= 60
        assert_nameless(tmp_path)
        metrics = json.loads((tmp_path / "evaluation/metrics.json").read_text())
        assert metrics["model"]["id"] == client.get("/model").json()["id"]
        stones = metrics["stones"]
        assert stones["count"] == stones["with_video"] - stones["mixed"]["count"] == 20
        assert stones["right"]["value"] >= 0.8
        assert stones["wrong"]["value"] <= 0.05
        with viewing_a_later_procedure(client, tmp_path) as (page, label):
            expect(answer(page)).to_contain_text(find_stone(label).name)


def assert_nameless(home):
    """A small crop could hold too little of the name to be found, so the frames are searched as well."""
    (first, *_) = json.loads((home / "department/truth.json").read_text())["procedures"]
    with (home / "department" / first["recordings"][0]["file"]).open("rb") as stream:
        _, recorded = next(sample_video(stream, Limits()))
    for scale in (0.8, 1.2, 1.6):
        assert likeness(cv2.resize(recorded, None, fx=scale, fy=scale), sizes=SIZES) > LEGIBLE

    pictures, frames = list(home.glob("model/**/*.png")), list(home.glob("cohort/frames/*/*"))
    assert len(pictures) > 20
    assert len(frames) > 200
    assert not [path for path in pictures if likeness(read_frame(path, Limits()), sizes=SIZES) > LEGIBLE]
    assert not [path for path in frames if likeness(read_frame(path, Limits())) > LEGIBLE]
    assert not [path for path in home.glob("model/**/*.*") if b"PATIENT" in path.read_bytes()]
