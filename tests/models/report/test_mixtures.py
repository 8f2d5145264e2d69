"""A mixed stone is an answer: every output names both types, and gives each its frame and its reference."""

import csv
import json
from functools import partial

import numpy as np
import pytest

from lithoscope import Limits
from lithoscope.case.case import CaseBuilder
from lithoscope.classifier import load_engine
from lithoscope.cli.classify import classify_paths
from lithoscope.report.findings import Findings
from support.pictures import encode, phantom, view, write_video
from support.reports import case_findings, pages_of, sheet_text, validate, write
from support.studies import coded, items, parse

TITLE = "Whewellite with uric acid"


@pytest.fixture(scope="module")
def engine():
    return load_engine(None, "cpu")


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """Five seconds of a shell, then three of its core."""
    frames = [view("WW")] * 5 + [view("UA")] * 3
    return write_video(tmp_path_factory.mktemp("core") / "a.avi", frames, "MJPG", rate=1)


@pytest.fixture(scope="module")
def findings(core):
    """A still stands first, so that a frame's position in the case is not that in its file."""
    return case_findings(encode(view()), core.read_bytes())


def test_each_component_of_a_case_has_its_own_frame_result_and_picture(findings):
    case = findings.result
    assert (case.status, case.prediction, case.reasons[0].code) == ("uncertain", None, "mixed")
    found = [(one.label, round(one.share, 1), one.later) for one in case.mixture]
    assert found == [("WW", 0.6, False), ("UA", 0.4, True)]
    for one in case.mixture:
        assert case.frames[one.shown].result.prediction.label == one.label
        assert np.abs(findings.pictures[one.shown].pixels.astype(int) - view(one.label)).mean() < 5


def test_the_note_the_sheet_the_pdf_and_the_capture_say_which_came_later(findings, core):
    seconds = int(findings.result.frames[findings.result.mixture[1].shown].time + 0.5)
    capture = parse(write("dicom", findings, core.read_bytes(), patient_id="1"))
    texts = write("text", findings).decode(), sheet_text(findings), pages_of(findings.pdf())[0]
    for text in (*texts, capture.ImageComments):
        wanted = TITLE, "Only later did uric acid appear", f"uric acid at 0:0{seconds} of file 2"
        assert [part for part in wanted if part not in text] == []
    assert capture.SeriesDescription == f"Lithoscope DEMO: {TITLE}"


def test_the_command_and_its_table_name_both_types(engine, core, tmp_path, capsys):
    assert classify_paths(engine, [core], tmp_path, as_json=False)
    brief = f"Mixed: {TITLE} (uric acid only later)"
    assert f"uncertain (mixed), plausible: WW, UA. {brief}" in capsys.readouterr().out
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines())
    assert (row["status"], row["label"], row["mixture"], row["answer"]) == ("uncertain", "", "WW|UA", brief)


def test_the_structured_report_has_a_group_for_each_component(findings, core, tmp_path):
    validate(file := write("sr", findings, encode(view()), core.read_bytes(), patient_id="1"), tmp_path)
    report = parse(file)
    assert (coded(report, "Component type"), coded(report, "Finding")) == (["WW", "UA"], [])
    assert coded(report, "Appeared only later") == ["no", "yes"]
    shares = [
        item.MeasuredValueSequence[0].NumericValue for item in items(report, "Component's visible share")
    ]
    assert shares == pytest.approx([one.share for one in findings.result.mixture], abs=1e-6)


def test_stills_of_two_types_each_stand_beside_their_reference_and_fhir_codes_both():
    findings = case_findings(*(encode(frame) for frame in (view("WW"), view("UA"), phantom(["WW"], 2).frame)))
    text = sheet_text(findings)
    wanted = TITLE, "True colour, in File 2", "Uric acid reference", "Whewellite reference"
    assert [part for part in wanted if part not in text] == []
    assert "later" not in text
    resources = [entry["resource"] for entry in json.loads(write("fhir", findings))["entry"]]
    (observation,) = (one for one in resources if one["resourceType"] == "Observation")
    parts = {one["code"]["coding"][0]["code"]: one for one in observation["component"]}
    assert [parts[f"part-{n}"]["valueCodeableConcept"]["coding"][0]["code"] for n in (1, 2)] == ["WW", "UA"]
    assert parts["part-2-share"]["valueQuantity"]["value"] == pytest.approx(1 / 3, abs=0.05)
    assert parts["part-2-later"]["valueBoolean"] is False
    assert ("valueCodeableConcept" in observation, TITLE in resources[0]["conclusion"]) == (False, True)


def test_a_sightings_components_point_into_the_cases_frames(tmp_path):
    video = write_video(tmp_path / "a.avi", [view()] * 3 + [view("WW", "STR")] * 3, "MJPG", rate=1)
    findings = case_findings(encode(view()), video.read_bytes())
    (sighting,), (words,) = findings.result.sightings, findings.result.summary.sightings
    assert words.title == "Whewellite with struvite"
    for one in sighting.mixture:
        assert sighting.start <= findings.result.frames[one.shown].time < sighting.end
        assert one.label in [part.label for part in findings.pictures[one.shown].result.mixture]
    text = sheet_text(findings)
    assert all(one.title in text for one in words.components)
    assert "Struvite reference" in text


def test_a_component_that_was_observed_earlier_keeps_its_frame_though_it_has_no_picture(engine):
    explain = partial(engine.explain, descriptors="none", overlays="none")
    earlier, builder = (CaseBuilder(engine, Limits(), explain) for _ in range(2))
    builder.files.append(earlier.add("a", view("UA")))
    for name, frame in (("b", view("WW")), ("c", phantom(["WW"], 2).frame)):
        builder.add(name, frame)
    case = builder.conclude()
    assert (case.result.mixture[1].shown, 0 in case.pictures) == (0, False)
    assert "uric acid in File 1" in sheet_text(Findings.of_case(engine, case))
