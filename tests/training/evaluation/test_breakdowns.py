"""Untaught labels, extra columns and the track record, on the tiny bundle."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lithoscope
from lithoscope.bundle.folder import Bundle, read_bundle, write_bundle
from lithoscope.bundle.manifest import Band, Calibration, CaseCalibration, Thresholds
from lithoscope.engine import Engine
from lithoscope.result import TrackRecord
from lithoscope_training.calibration.bounds import share_interval
from lithoscope_training.data.samples import Sample, class_table
from lithoscope_training.evaluation.inputs import hide_names
from lithoscope_training.evaluation.outcomes import classes_of
from lithoscope_training.evaluation.run import run_evaluation
from lithoscope_training.evaluation.stills import check_track_record, misspellings, record_of, score_columns
from support.observations import decide
from support.server import TINY, run
from support.toys import planted

ROWS = [  # the model's answer, the label, the group and the device
    ("red", "red", "smith", "Storz"),
    ("red", "red", "smith", "storz"),
    ("blue", "blue", "jones", "Storz"),
    ("blue", "blue", "brown", "<i>Wolf"),
    ("blue", "red", "davis", "<i>Wolf"),
    ("red", "<b>pink", "evans", "Storz"),
    ("red", "<b>pink", "evans", "Storz"),
    (None, "<b>pink", "green", "<i>Wolf"),
    ("blue", "bleu", "baker", ""),
    (None, "No stone", "smith", "Storz"),
]


def band(ok, least, right, interval):
    return Band(
        ok=ok, least=least, record=TrackRecord(right=right, of=50, unit="specimens", interval=interval)
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    tiny, folder = read_bundle(TINY), tmp_path_factory.mktemp("recorded") / "model"
    case = CaseCalibration(plausible=0.49, confident=0.5, bands=[band(True, 0, 49, (0.9, 1))])
    bands = [band(False, 0, 20, (0.2, 0.6)), band(True, 0, 40, (0.7, 0.9)), band(True, 1, 48, (0.9, 1))]
    thresholds = Thresholds(min_brightness=60, plausible=0.49)
    calibration = Calibration(error_rate=0.1, thresholds=thresholds, bands=bands, case=case)
    write_bundle(
        Bundle(tiny.manifest.model_copy(update={"format": 2, "calibration": calibration}), tiny.files), folder
    )
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory, model):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(1)
    classifier = lithoscope.load(model)

    def answered(label):
        """The tiny model is often wrong, so several are drawn."""
        for _ in range(20):
            found = classifier.classify(picture := planted(rng, label), descriptors="none").prediction
            if found and found.label == label:
                return picture
        pytest.fail(f"nothing is taken for {label}")

    Image.new("L", (64, 64)).save(folder / "empty.png")
    lines = ["path,label,group,device,donor,mask"]
    for n, (drawn, label, group, device) in enumerate(ROWS):
        picture = answered(drawn) if drawn else np.full((64, 64, 3), n, np.uint8)
        Image.fromarray(picture).save(folder / f"{n}.png")
        lines.append(f"{n}.png,{label},{group},{device},Mr {group},{'empty.png' * (label == 'No stone')}")
    for name, rows in {"all": lines[1:], "taught": lines[1:6], "untaught": lines[6:]}.items():
        (folder / f"{name}.csv").write_text("\n".join([lines[0], *rows]))
    return folder


@pytest.fixture(scope="module")
def evaluated(model, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    done = run("evaluate", model, data / "all.csv", "--out", out, "--sample", 1)
    assert done.returncode == 0, done.stderr
    said = " ".join((done.stdout + done.stderr).split())
    return json.loads((out / "metrics.json").read_text()), (out / "report.html").read_text(), said


def evaluate(model, data, out):
    return run_evaluation(Engine(read_bundle(model), "cpu"), data, out, sample=1)


def test_untaught_labels_are_counted_as_they_are_served(evaluated):
    metrics, page, _ = evaluated
    frames, cases = metrics["untaught"]["frames"], metrics["untaught"]["cases"]
    assert (frames["ok_count"], frames["count"], cases["ok_count"], cases["count"]) == (3, 4, 2, 3)
    assert {label: own["count"] for label, own in frames["ok_as"].items()} == {"red": 2, "blue": 1}
    pink = frames["labels"]["<b>pink"]
    assert pink["ok"] == pink["ok_as"]["red"]["share"]
    assert pink["ok"] == {"count": 2, "value": 2 / 3, "interval": list(share_interval(2, list("eeg")))}
    assert metrics["no_stone"]["frames"]["labels"]["no_stone"]["rejected"]["value"] == 1
    assert "&lt;b&gt;pink, frames</th><td>2 of 3</td>" in page
    assert "looks like its class blue" in " ".join(metrics["warnings"])


def test_untaught_labels_change_no_other_figure_and_may_stand_alone(evaluated, model, data, tmp_path):
    taught, untaught = (evaluate(model, data / f"{name}.csv", tmp_path) for name in ("taught", "untaught"))
    both = evaluated[0]
    assert {key for key in both if both[key] != taught[key]} == {
        "study",
        "stones",
        "data",
        "warnings",
        "columns",
        "untaught",
        "no_stone",
    }
    assert untaught.keys() == both.keys()
    assert (untaught["frames"], untaught["cases"], untaught["untaught"]) == (None, None, both["untaught"])
    assert "no image is of a class that the model was taught" in (tmp_path / "report.html").read_text()


def test_a_device_is_reported_and_a_donor_is_not(evaluated):
    metrics, page, said = evaluated
    assert list(metrics["columns"]) == ["device"]
    devices = metrics["columns"]["device"]
    assert {name: own["frames"] and own["frames"]["accuracy"]["value"] for name, own in devices.items()} == {
        "Storz": 1,
        "<i>Wolf": 0.5,
        "(missing)": None,
    }
    assert [own["untaught"]["ok_count"] for own in devices.values()] == [0, 2, 1]
    assert '<th scope="row">Storz</th><td>3</td><td>100%' in page
    assert "&lt;i&gt;Wolf" in page
    assert said.count("The column donor is not reported") == 1
    assert not [group for _, _, group, _ in ROWS if group in json.dumps(metrics) + said]


@pytest.fixture(scope="module")
def manifest(model):
    return read_bundle(model).manifest


def records(manifest, count, **columns):
    """Right answers, each of a group of its own. A column's cells are repeated as needed."""
    answer = decide(np.array([9.0, 0.0]), manifest)
    extras = [tuple((name, cells[n % len(cells)]) for name, cells in columns.items()) for n in range(count)]
    return [
        record_of(
            Sample(Path(), answer.classes[0].label, str(n), extras=extras[n]), answer, classes_of(manifest)
        )
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("note", [f"Secret {n}" for n in range(21)]),
        ("note", ["Secret", *[""] * 59]),
        ("seen", ["2024-03-01", "2024-03-02T10:00"]),
        ("seen", ["1.3.2024", "2.3.2024"]),
        ("seen", ["20240301", "20240302"]),
        ("source", ["Secret.MP4", "other.mp4"]),
        ("patient name", ["Secret", "Other"]),
    ],
)
def test_a_column_that_identifies_is_left_out(manifest, name, cells):
    given = records(manifest, 60, **{name: cells, "firmware": ["2.1.10", "3.0"]})
    scores, (warning,) = score_columns(given)
    assert list(scores) == ["firmware"]
    assert name in warning
    assert cells[0] not in warning


def test_a_value_of_one_group_is_not_named(manifest):
    scores, _ = score_columns(records(manifest, 5, site=["A", "A", "B", "B", "Smith's home"]))
    assert {value: own["frames"]["count"] for value, own in scores["site"].items()} == {
        "A": 2,
        "B": 2,
        "(rare values)": 1,
    }


def test_each_answer_is_checked_in_the_band_that_it_was_served_from(evaluated):
    def rows(unit):
        found = evaluated[0]["track_record"][unit]
        return [
            (row["record"]["right"], row["answers"], row["accuracy"]["value"], row["holds"]) for row in found
        ]

    unused = [(48, 0, None, None), (20, 0, None, None)]
    assert rows("frames") == [unused[0], (40, 5, 0.8, True), unused[1]]
    assert rows("cases") == [(49, 1, 1, True), unused[0], (40, 3, 2 / 3, False), unused[1]]
    assert "too few to tell" in evaluated[1]
    assert "no, worse" in evaluated[1]


def test_each_type_is_checked_against_its_own_record_even_if_two_are_alike(manifest):
    (one,) = records(manifest, 1)
    bands = [band(True, 0, 40, (0.7, 0.9)).model_copy(update={"label": label}) for label in one.classes]
    calibration = Calibration(error_rate=0.1, bands=bands)
    rows = check_track_record([replace(one, track_record=bands[0].record)], [], calibration)["frames"]
    assert {row["label"]: row["answers"] for row in rows} == {k: k == one.leader for k in one.classes}


def test_a_misspelling_is_told_from_another_type():
    labels = ["CSY", "Wewellitte", "tumour", "WD", "WW+WD", "apatite", "no_stone"]
    found = misspellings(labels, class_table({"WW", "CYS", "tumor"}))
    assert [(text.split()[2], text.split(". ")[0].split()[-1]) for text in found] == [
        ("CSY", "CYS"),
        ("Wewellitte", "WW"),
        ("tumour", "tumor"),
    ]


def test_labels_that_may_be_names_are_numbered():
    given = [Sample(Path(), "Smith", "smith"), Sample(Path(), "apatite", "smith"), Sample(Path(), "WD", "wd")]
    assert [sample.label for sample in hide_names(given)[0]] == ["untaught 1", "apatite", "WD"]
    many, (warning,) = hide_names([Sample(Path(), f"Smith {n}") for n in range(41)])
    assert "Smith" not in f"{many}{warning}"


def test_what_the_listing_warns_of_is_kept_and_printed_once(model, data, tmp_path, capsys):
    (tmp_path / "list.csv").write_text(f"path,label\n{data / '0.png'},pink\n{data / '1.png'},pink?")
    warnings = evaluate(model, tmp_path / "list.csv", tmp_path)["warnings"]
    assert sum("seem to name one class" in warning for warning in warnings) == 1
    assert "".join(capsys.readouterr()).count("seem to name one class") == 1
