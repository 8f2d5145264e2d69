"""The Secondary Capture and the structured report."""

import subprocess
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid

from lithoscope import InputError
from lithoscope.bundle.folder import Bundle
from lithoscope.bundle.manifest import ClassInfo
from lithoscope.drawing.canvas import from_png
from lithoscope.engine import Engine
from lithoscope.image.geometry import edges
from lithoscope.report.codes import read_site_codes
from lithoscope.report.dicom import Plan, State, build_capture, read_state
from lithoscope.report.sources import Instance
from lithoscope.report.structured_report import build_report
from lithoscope.result import TrackRecord, marked, unread_parts
from lithoscope.wording.case import with_case_summary
from support.archives import FakeArchive, classify_stored
from support.dicoms import compressed, dataset, to_bytes
from support.needs import program
from support.pictures import encode, phantom
from support.reports import validate
from support.server import TINY_FLOW
from support.studies import (
    classify,
    coded,
    image,
    items,
    new_study,
    parse,
    referenced,
    small_image,
    small_stone,
    study_classifier,
)
from support.toys import small_planted

PEOPLE = {
    "japanese": {
        "SpecificCharacterSet": ["", "ISO 2022 IR 87"],
        "PatientName": "Shiken^Kamei=試験^仮名=しけん^かめい",
        "StudyDescription": "尿管鏡",
    },
    "latin": {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müster^Prüf", "IssuerOfPatientID": "Süd"},
    "cyrillic": {"SpecificCharacterSet": "ISO_IR 144", "PatientName": "Тест^Образец", "PatientSex": "F"},
    "utf-8": {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "测试^样本", "AccessionNumber": "A-1"},
}


@pytest.mark.parametrize("name", PEOPLE)
def test_the_patient_and_study_are_kept_exactly(classifier, tmp_path, name):
    study = new_study(**PEOPLE[name])
    source = to_bytes(image(study))
    outcome, *objects = classify(classifier, source)
    for result, file in zip(objects, outcome.files.values(), strict=True):
        assert result.get_item("PatientName").value == parse(source).get_item("PatientName").value
        assert all(
            result.get(keyword) == value for keyword, value in study.items() if "Series" not in keyword
        )
        assert result.SeriesInstanceUID != study["SeriesInstanceUID"]
        validate(file, tmp_path)


def test_a_flows_objects_are_valid_too(tmp_path):
    source = dataset(small_planted(np.random.default_rng(3), "red"), **new_study())
    outcome, capture, report = classify(study_classifier(TINY_FLOW), source)
    assert capture.ManufacturerModelName.startswith("protoflow ")
    assert any("closest match to red" in item.value for item in report.iterall() if item.VR == "UT")
    for file in outcome.files.values():
        validate(file, tmp_path)


def test_a_kanji_that_holds_a_backslash_byte_makes_it_utf8(classifier, tmp_path):
    study = new_study(**PEOPLE["japanese"] | {"PatientName": "Shiken^Mihon=試験^見本"})
    outcome, capture, report = classify(classifier, image(study))
    assert capture.PatientName == report.PatientName == study["PatientName"]
    for file in outcome.files.values():
        validate(file, tmp_path)


def test_class_names_beyond_the_sources_character_set_make_it_utf8(classifier, tmp_path):
    model = copy(classifier.model)
    classes = [ClassInfo(label=entry.label, name="Цистин\\" + "é" * 70) for entry in model.manifest.classes]
    model.manifest = model.manifest.model_copy(update={"classes": classes})
    model._engine = Engine(Bundle(model.manifest, model.files), "cpu")
    outcome, capture, report = classify(
        replace(classifier, model=model), image(new_study(**PEOPLE["japanese"]))
    )
    assert capture.PatientName == report.PatientName == PEOPLE["japanese"]["PatientName"]
    assert report.StudyDescription == "尿管鏡"
    assert report.SeriesDescription.startswith("Lithoscope DEMO: Цистин/é")
    for file in outcome.files.values():
        validate(file, tmp_path)


@pytest.mark.parametrize(
    ("labels", "status", "reasons"),
    [(["UA"], "ok", []), (["WW", "STR"], "uncertain", ["mixed"]), ([], "rejected", ["no_stone"])],
)
def test_every_status_is_plain_and_valid_from_a_source_without_type_2_attributes(
    classifier, tmp_path, labels, status, reasons
):
    source = image({}, labels)
    del source.PatientName, source.PatientID
    outcome, capture, report = classify(classifier, source)
    assert (coded(report, "Status"), coded(report, "Reason"), coded(report, "Demo model")) == (
        [status],
        reasons,
        ["yes"],
    )
    assert coded(report, "Finding") == (labels if status == "ok" else [])
    mixed = "Whewellite with struvite", "Struvite with whewellite"  # they have about half each
    headlines = {"ok": ["Uric acid"], "uncertain": mixed, "rejected": ["REJECTED"]}
    assert capture.SeriesDescription in [f"Lithoscope DEMO: {words}" for words in headlines[status]]
    assert "phantoms" in capture.ImageComments
    assert bool(coded(report, "Part of a mixed stone")) == (status == "uncertain")
    for file in outcome.files.values():
        validate(file, tmp_path)


def test_the_report_carries_the_cases_numbers_regions_and_sources(classifier, tmp_path):
    study = new_study()
    frames = np.stack([0 * phantom(["CYS"], 1).frame, phantom(["CYS"], 1).frame])
    source = dataset(frames, SOPClassUID=uid.MultiFrameTrueColorSecondaryCaptureImageStorage, **study)
    other = image(study, [])
    outcome, capture, report = classify(classifier, source, other)
    numbers = [float(item.MeasuredValueSequence[0].NumericValue) for item in items(report, "Probability")]
    assert numbers == pytest.approx([score.probability for score in outcome.case.classes], abs=1e-6)
    assert coded(report, "Candidate type") == [score.label for score in outcome.case.classes]

    region = next(items(report, "Image Region"))
    shown = marked(next(frame for frame in outcome.case.frames if frame.used).result)
    assert (*region.GraphicData[:2], *region.GraphicData[4:6]) == edges(shown[0].box)
    comments = [item.TextValue for item in items(report, "Comment")][1:]
    assert [text.split(". ")[0] for text in comments] == [f"{entry.mark}: {entry.id}" for entry in shown]
    assert all(entry.sentence in text for entry, text in zip(shown, comments, strict=True))
    (pointer,) = region.ContentSequence[0].ReferencedSOPSequence
    assert (pointer.ReferencedSOPInstanceUID, pointer.ReferencedFrameNumber) == (source.SOPInstanceUID, 2)
    both = {source.SOPInstanceUID, other.SOPInstanceUID}
    assert referenced(report.CurrentRequestedProcedureEvidenceSequence) == both
    assert {item.ReferencedSOPInstanceUID for item in capture.SourceImageSequence} == both
    assert outcome.case.model.id in report.ManufacturerModelName
    validate(outcome.files[outcome.plan.report], tmp_path)


def test_uids_follow_the_sources_and_settings_but_not_their_order(classifier, tmp_path):
    study = new_study()
    first, second = image(study, number=1), image(study, number=2)
    (tmp_path / "codes.toml").write_text('[cystine]\nvalue = 123\nscheme = "99SITE"\nmeaning = "Our cystine"')
    mapped = replace(
        classifier, codes=read_site_codes(tmp_path / "codes.toml", classifier.model.manifest.classes)
    )
    both, swapped = classify(classifier, first, second)[2], classify(classifier, second, first)[2]
    alone, recoded = classify(classifier, first)[2], classify(mapped, first)[2]
    assert both.SOPInstanceUID == swapped.SOPInstanceUID != alone.SOPInstanceUID != recoded.SOPInstanceUID
    assert coded(recoded, "Finding") == ["123"]


LOSSLESS = [
    f"1.2.840.10008.1.2{end}"
    for end in [
        "",
        ".1",
        ".1.99",
        ".2",
        ".4.57",
        ".4.70",
        ".4.80",
        ".4.90",
        ".4.92",
        ".4.201",
        ".4.202",
        ".5",
    ]
]
JPEG_XL, PRIVATE = "1.2.840.10008.1.2.4.112", "1.2.3.4"


def test_only_a_syntax_that_cannot_lose_anything_counts_as_lossless(tiny):
    source = small_image(new_study())
    outcome, *_ = classify(tiny, source)
    sheet = encode(source.pixel_array)

    def flag(syntax):
        source.file_meta.TransferSyntaxUID = syntax
        return parse(
            build_capture(sheet, outcome.case, replace(outcome.plan, side=None), source)
        ).LossyImageCompression

    syntaxes = {*uid.AllTransferSyntaxes, *LOSSLESS, uid.JPEGLSNearLossless, JPEG_XL, PRIVATE}
    assert {s: flag(s) for s in syntaxes} == {s: "00" if s in LOSSLESS else "01" for s in syntaxes}
    source.LossyImageCompression = "01"
    assert flag(uid.ExplicitVRLittleEndian) == "01"


def test_both_objects_say_how_much_of_a_cut_video_was_read(tiny, tmp_path):
    options = (
        "-f lavfi -i testsrc2=size=64x64:rate=10:duration=4 -pix_fmt yuv420p -movflags faststart clip.mp4"
    )
    subprocess.run(
        [program("ffmpeg", "ffmpeg"), *options.split()], cwd=tmp_path, check=True, capture_output=True
    )
    clip = (tmp_path / "clip.mp4").read_bytes()
    video = new_study(SOPClassUID=uid.VideoEndoscopicImageStorage, NumberOfFrames=40)
    pixels, cut = np.zeros((64, 64, 3), np.uint8), clip[: len(clip) * 3 // 4]
    outcome, capture, report = classify(
        tiny, compressed(pixels, cut, uid.MPEG4HP41, "YBR_PARTIAL_420", **video)
    )
    (note,) = unread_parts(outcome.case)
    assert "cut short" in note
    assert note in capture.ImageComments
    assert note in next(items(report, "Comment")).TextValue
    assert "files could not be read" not in capture.ImageComments


def test_a_damaged_attribute_that_must_be_copied_is_the_images_fault(tiny):
    whole = to_bytes(small_image(new_study(PatientWeight="70")))
    with pytest.raises(InputError, match="header is truncated or damaged"):
        classify(tiny, whole.replace(b"\x10\x00\x30\x10DS", b"\x10\x00\x30\x10FD"))


def test_the_uids_are_those_that_the_first_release_derived(tiny):
    sources = [Instance(sop_class="1.2", uid=f"1.2.3.{n}", series="1.9") for n in (2, 1)]
    plan = Plan.of("1.2.3", sources, tiny.settings.model, {"codes": {}, "follows": None})
    assert [plan.capture.uid, plan.capture.series, plan.report.uid, plan.report.series] == [
        f"2.25.128371823433203366773629334943151580418.{end}"
        for end in [
            "9604516277559932983",
            "9899948234342954238",
            "7199146618343511750",
            "4969258771626332304",
        ]
    ]


def test_the_service_returns_the_sheet_as_a_capture_in_the_same_study(client, frame, tmp_path):
    study = new_study(**PEOPLE["japanese"])
    source = to_bytes(image(study))
    reply = client.post("/classify", content=source, headers={"accept": "application/dicom"})
    capture = parse(reply.content)
    assert (capture.StudyInstanceUID, capture.PatientName) == (
        study["StudyInstanceUID"],
        study["PatientName"],
    )
    assert np.array_equal(
        capture.pixel_array, from_png(client.post("/classify?format=png", content=source).content)
    )
    validate(reply.content, tmp_path)
    again, cropped = (
        parse(client.post(f"/classify?format=dicom{more}", content=source).content)
        for more in ("", "&roi=400,200,400,400")
    )
    assert capture.SOPInstanceUID == again.SOPInstanceUID != cropped.SOPInstanceUID

    reply = client.post("/classify?format=dicom", content=encode(frame))
    assert (reply.status_code, reply.json()["code"]) == (422, "not_dicom")
    reply = client.post(
        "/classify/case?format=dicom", files=[("file", source), ("file", to_bytes(image(new_study())))]
    )
    assert (reply.status_code, reply.json()["code"]) == (422, "several_studies")


def test_sides_replacements_and_withdrawals_are_valid(tiny, tmp_path):
    study = new_study(Laterality="R")
    archive = FakeArchive(*(stills := [small_image(study, seed) for seed in range(2)]))
    classify_stored(archive, study, tiny)
    for still in stills:
        archive.remove(still)
        classify_stored(archive, study, tiny)
    *_, capture, report = archive.stored
    assert (len(archive.stored), capture.SeriesDescription) == (6, "Lithoscope, right: WITHDRAWN")
    assert (coded(report, "Status"), coded(report, "Finding")) == (["withdrawn"], [])
    for file in archive.files.values():
        validate(file, tmp_path)


def test_both_objects_give_the_track_record(tiny, tmp_path):
    source = small_image(new_study())
    outcome, *_ = classify(tiny, source)
    record = TrackRecord(right=41, of=48, unit="specimens", interval=(0.72, 0.93))
    case = with_case_summary(outcome.case.model_copy(update={"track_record": record}), tiny.model.manifest)
    file = build_report(case, outcome.plan, source, tiny.model.manifest.classes, {})
    report, capture = parse(file), parse(build_capture(None, case, outcome.plan, source))
    assert "right for 41 of 48 specimens." in capture.ImageComments
    assert next(items(report, "Comment")).TextValue == capture.ImageComments
    numbers = [next(items(report, f"Track record {name}")) for name in ("right", "of", "low", "high")]
    assert [item.MeasuredValueSequence[0].NumericValue for item in numbers] == [41, 48, 0.72, 0.93]
    assert coded(report, "Track record unit") == ["specimens"]
    validate(file, tmp_path)


def test_the_objects_say_what_the_summary_says_of_a_mixed_stone_and_of_a_region(classifier, client):
    outcome, capture, report = classify(classifier, image(new_study(), ["WW", "STR"]))
    case, result = outcome.case.summary, outcome.case.frames[0].result
    assert all(
        text in capture.ImageComments for text in (case.brief, case.model, *case.statements, *case.advice)
    )
    numbers = [float(item.MeasuredValueSequence[0].NumericValue) for item in items(report, "Contribution")]
    assert numbers == pytest.approx([entry.contributions[entry.label] for entry in marked(result)], abs=1e-6)
    assert result.summary.statements[0] in list(items(report, "Comment"))[-1].TextValue

    source = to_bytes(image(new_study()))
    capture = parse(client.post("/classify?format=dicom&roi=400,200,400,300", content=source).content)
    assert capture.SeriesDescription.startswith("Lithoscope DEMO, region only: ")
    assert "400 by 300 px, at x 400 and y 200" in capture.ImageComments


@pytest.mark.parametrize(
    "steps", [[], ["+ti"], ["+ti", "+te"]], ids=["explicit", "implicit", "and back as UN"]
)
def test_the_state_is_data_that_survives_another_transfer_syntax(tmp_path, steps):
    study, flow = new_study(ImageLaterality="R"), study_classifier(TINY_FLOW)
    outcome, *_ = classify(flow, still := small_stone(study, 1))
    named = outcome.case.prediction.model_copy(update={"name": "St. Цистин\\1"})
    renamed = build_capture(None, outcome.case.model_copy(update={"prediction": named}), outcome.plan, still)
    incomplete, *_ = classify(flow, still, to_bytes(small_stone(study))[:-1000])
    files = [renamed, *outcome.files.values(), *incomplete.files.values()]
    states = [State(status="ok", type=name) for name in (named.name, "blue", "blue")]
    for file, state in zip(files, [*states, *[State(status="uncertain", unread=1)] * 2], strict=True):
        (path := tmp_path / "object.dcm").write_bytes(file)
        for step in steps:
            subprocess.run([program("dcmconv", "dcmtk"), step, path, path], check=True)
        assert read_state(parse(path.read_bytes())) == (state, "R")
