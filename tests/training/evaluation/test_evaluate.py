"""`evaluate` on the demo. What needs a model's training data is in test_evidence.py."""

import base64
import json
import os
import re
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from lithoscope.bundle.folder import DEMO, Bundle, read_bundle
from lithoscope.engine import Engine
from lithoscope.errors import LithoscopeError
from lithoscope.image.geometry import Box, edges
from lithoscope_training.data.samples import Sample
from lithoscope_training.evaluation.explanations import describe_prototypes, random_box
from lithoscope_training.evaluation.run import run_evaluation
from lithoscope_training.evaluation.stills import classify_stills
from support.needs import ROOT
from support.pictures import phantom
from support.server import run

ROWS = [  # the stone that is drawn, and its row
    ("CYS", "0.png,cystine,Smith,SUR"),
    ("CYS", "1.png,CYS,Smith,SEC"),
    ("WW", "2.png,WW,Jones,SUR"),
    ("WW", "<i>Brown.png,UA,Brown,<b>"),  # mislabelled
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "mask").mkdir()
    for seed, (label, row) in enumerate(ROWS):
        drawn, name = phantom([label], seed + 1), row.partition(",")[0]
        Image.fromarray(drawn.frame).save(folder / name, compress_level=1)
        Image.fromarray(drawn.mask > 0).save(folder / "mask" / name)
    Image.new("RGB", (320, 240)).save(folder / "dark.png")
    rows = ["path,label,group,view", *(row for _, row in ROWS), "dark.png,WW,Jones,SUR"]
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def engine():
    return Engine(read_bundle(DEMO), "cpu")


@pytest.fixture(scope="module")
def evaluated(data, tmp_path_factory):
    """By a real process, in which importing torch fails."""
    out = tmp_path_factory.mktemp("evaluated")
    (out / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    done = run(
        "evaluate",
        DEMO,
        data,
        "--out",
        out,
        "--sample",
        2,
        env={"PYTHONPATH": os.pathsep.join([str(out), *sys.path])},
    )
    assert done.returncode == 0, done.stderr
    return (out / "metrics.json").read_text(), (out / "report.html").read_text(), done.stdout + done.stderr


def test_the_numbers_are_those_of_serving(evaluated, data, demo):
    metrics, brief = json.loads(evaluated[0]), {"descriptors": "none", "overlays": "none"}
    truth = {"0.png": "CYS", "1.png": "CYS", "2.png": "WW", "<i>Brown.png": "UA", "dark.png": "WW"}
    served = {name: demo.classify(data / name, **brief) for name in truth}
    leaders = {name: result.classes[0] for name, result in served.items() if result.classes}
    wrong = [name for name, leader in leaders.items() if leader.label != truth[name]]
    assert "<i>Brown.png" in wrong
    assert "dark.png" not in leaders
    assert metrics["frames"]["accuracy"]["value"] == (len(leaders) - len(wrong)) / 5
    assert metrics["frames"]["rejected"]["value"] == (5 - len(leaders)) / 5
    (mistake,) = (entry for entry in metrics["mistakes"] if entry["label"] == "UA")
    assert mistake["leading"] == leaders["<i>Brown.png"].label
    assert mistake["probability"] == pytest.approx(leaders["<i>Brown.png"].probability)

    cases = {"CYS": ["0.png", "1.png"], "WW": ["2.png", "dark.png"], "UA": ["<i>Brown.png"]}
    for label, names in cases.items():
        answer = demo.classify_case([data / name for name in names], **brief)
        row = metrics["cases"]["confusion"][metrics["labels"].index(label)]
        assert row == [name == answer.classes[0].label for name in [*metrics["labels"], None]]
    views = {view: scores["count"] for view, scores in metrics["views"].items()}
    assert views == {"SUR": 3, "SEC": 1, "<B>": 1}


def test_the_explanations_are_checked_on_a_sample(evaluated):
    metrics = json.loads(evaluated[0])
    masking = metrics["masking"]
    assert masking["images"] == metrics["stability"]["images"] == 2
    assert 0 < masking["drop"]["value"] < masking["score"]["value"]
    assert 0 < metrics["stability"]["jpeg"]["box_overlap"]["value"] <= 1
    placement = metrics["placement"]
    assert placement["area_on_mask"]["value"] > 0.7 > placement["view_on_mask"]["value"]
    assert "phantoms" in metrics["warnings"][0]


def test_every_part_is_documented(evaluated):
    page = (ROOT / "docs/evidence.md").read_text()
    assert [key for key in json.loads(evaluated[0]) if f"`{key}`" not in page] == []


def test_only_the_report_names_a_patient_and_it_stands_alone(evaluated):
    numbers, page, log = evaluated
    assert not re.search("smith|jones|brown", numbers + log, re.IGNORECASE)
    assert "holds patient images" in page
    assert "&lt;i&gt;Brown.png" in page
    assert not re.search("<i>|<B>|<script|href=", page)
    assert {address[:11] for address in re.findall('src="(.*?)"', page)} == {"data:image/"}


def test_a_report_of_nothing_but_rejections_keeps_odd_labels_as_text(engine, data, tmp_path):
    odd = "_$x^$<i>石"
    renamed = engine.manifest.model_validate_json(
        engine.manifest.model_dump_json().replace('"WW"', f'"{odd}"')
    )
    (tmp_path / "list.csv").write_text(f"path,label\n{data / 'dark.png'},{odd.upper()}")
    older = Engine(Bundle(renamed.model_copy(update={"seen": {}}), engine.bundle.files), "cpu")
    metrics = run_evaluation(older, tmp_path / "list.csv", tmp_path)
    assert metrics["frames"]["classes"][odd]["count"] == 1
    assert [metrics[name] for name in ("masking", "calibration", "latent", "frechet")] == [None] * 4
    assert metrics["study"]["sentence"].startswith("The promise cannot be tested, since none")
    page = (tmp_path / "report.html").read_text()
    assert "could not be checked" in page
    assert "<i>" not in page
    plot = base64.b64decode(re.search('svg\\+xml;base64,(.*?)"', page)[1])
    assert odd in ElementTree.fromstring(plot).itertext()


def test_faults_are_counted_in_the_error_and_named_in_a_file(engine, data, tmp_path):
    for name in ("WW/Smith.png", "UA/Miller.png"):
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        shutil.copy(data / "dark.png", tmp_path / "data" / name)
    shutil.copy(data / "dark.png", tmp_path / "data/WW/copy.png")
    (tmp_path / "data/WW/Smith.png").write_bytes(b"broken")
    with pytest.raises(LithoscopeError, match=r"(?s)unusable: 1.*two labels: 1") as caught:
        run_evaluation(engine, tmp_path / "data", tmp_path / "out")
    assert not (tmp_path / "out").stat().st_mode & 0o077
    for name in ("Smith", "Miller"):
        assert name not in str(caught.value)
        assert name in (tmp_path / "out/problems.txt").read_text()


@pytest.mark.parametrize(("split", "cause"), [("Validation", "no image as val"), ("held", "must be train")])
def test_a_split_that_is_not_there(engine, data, tmp_path, split, cause):
    with pytest.raises(LithoscopeError, match=cause):
        run_evaluation(engine, data, tmp_path, split=split)


def test_a_file_is_no_place_for_the_report(engine, data):
    with pytest.raises(LithoscopeError, match="is a file"):
        run_evaluation(engine, data, data / "manifest.csv")


def test_random_boxes_keep_their_size_and_lie_on_the_stone(engine):
    drawn, rng = phantom(["CYS"], 1), np.random.default_rng(0)
    analysis = engine.analyse(drawn.frame)
    boxes = [random_box(Box(x=0, y=0, width=40, height=30), analysis, rng) for _ in range(50)]
    parts = [drawn.mask[top:bottom, left:right] > 0 for left, top, right, bottom in map(edges, boxes)]
    assert {part.shape for part in parts} == {(30, 40)}
    assert len(set(boxes)) > 40
    assert np.mean(parts) > 0.7


def test_purity_and_duplicates(engine, tmp_path):
    stills = []
    for drawn, label in (("WW", "WW"), ("CYS", "UA"), ("UA", "CYS")):
        Image.fromarray(phantom([drawn], 1).frame).save(path := tmp_path / f"{drawn}.bmp")
        stills.append(Sample(path, label, label))
    maps = np.random.default_rng(0).random((len(engine.manifest.prototypes), 50))
    maps[-1], maps[1] = 2 * maps[0], 1
    frames, _ = classify_stills(engine, stills)
    rows = {row["id"]: row for row in describe_prototypes(engine.manifest, frames, [maps])}
    assert [rows[name]["purity"] for name in ("WW-1", "UA-1", "STR-1")] == [1, 0, None]
    assert engine.manifest.prototypes[-1].id in rows["WW-1"]["duplicates"]
    assert "UA-1" not in rows["WW-1"]["duplicates"]
