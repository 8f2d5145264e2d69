"""DICOM results for the files that a caller sends, DICOM or not."""

import hashlib

import pytest
from pydicom import uid

from lithoscope.report.identifiers import IdentifierError
from lithoscope.result import marked
from support.dicoms import compressed, dataset, to_bytes
from support.pictures import encode, swatches
from support.reports import (
    PLANTED,
    case_findings,
    frame_findings,
    still,
    validate,
    video,
    video_findings,
    views,
    write,
)
from support.server import TINY
from support.studies import classify, coded, items, new_study, parse

SMALL = encode(swatches())


def small(format, file=SMALL, **typed):
    return write(format, frame_findings(file, TINY), file, **typed)


def numbers(report, meaning):
    return [float(item.MeasuredValueSequence[0].NumericValue) for item in items(report, meaning)]


def test_a_plain_video_gets_valid_objects_that_refer_to_no_image(tmp_path):
    files = [write(format, video_findings(), video(), **PLANTED) for format in ("dicom", "sr")]
    for file in files:
        validate(file, tmp_path)
        one = parse(file)
        stated = (
            one.PatientName,
            one.PatientID,
            one.StudyDate,
            one.StudyID,
            one.AccessionNumber,
            one.StudyInstanceUID,
        )
        assert stated == ("Planted^Name", "PLANTED-7", "20260314", "PLANTED-P", "PLANTED-A", "1.2.826.555001")
        assert "DEMO" in one.SeriesDescription
        assert "ReferencedSOPInstanceUID" not in {element.keyword for element in one.iterall()}
    report, sightings = parse(files[1]), video_findings().result.sightings
    assert numbers(report, "Sighting end") == pytest.approx([one.end for one in sightings])
    assert (coded(report, "Sighting status"), coded(report, "Sighting type")) == (
        ["ok", "uncertain"],
        ["CYS"],
    )
    digests = {item.TextValue for item in items(report, "SHA-256 of a source file that is not DICOM")}
    assert digests == {hashlib.sha256(video()).hexdigest()}


def test_the_pacs_commands_report_refers_to_each_sightings_frames(classifier, tmp_path):
    attributes = {"SOPClassUID": uid.VideoEndoscopicImageStorage, "NumberOfFrames": 14, "FrameTime": 1000}
    source = compressed(views()[0], video(), uid.MPEG4HP41, "YBR_PARTIAL_420", **new_study(**attributes))
    outcome, _, report = classify(classifier, source)
    validate(list(outcome.files.values())[1], tmp_path)
    groups = [group for group in items(report, "Measurement Group") if coded(group, "Sighting status")]
    assert len(groups) == 2
    for group, sighting in zip(groups, outcome.case.sightings, strict=True):
        (image,) = [
            item.ReferencedSOPSequence[0] for item in group.ContentSequence if item.ValueType == "IMAGE"
        ]
        frames = image["ReferencedFrameNumber"]
        assert image.ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert (list(frames.value) if frames.VM > 1 else [frames.value]) == [n + 1 for n in sighting.frames]


def test_one_dicom_frame_gets_a_report_with_its_regions(tmp_path):
    file = to_bytes(dataset(views()[0], **new_study()))
    report = write("sr", frame_findings(file), file, accession="Ä-1", procedure="Side: left. \\ " * 5)
    validate(report, tmp_path)
    assert len(list(items(parse(report), "Image Region"))) == len(marked(frame_findings(file).result)) > 1
    assert (parse(report).AccessionNumber, parse(report).PatientID) == ("Ä-1", "TEST-1")
    assert not any("Side:" in item.TextValue for item in items(parse(report), "Comment"))


def test_a_plain_file_joins_the_study_of_a_dicom_file(tmp_path):
    source = dataset(swatches(), **new_study())
    files = SMALL, to_bytes(source)
    capture = write("dicom", case_findings(*files, model=TINY), *files, patient_id="TEST-1")
    validate(capture, tmp_path)
    assert parse(capture).StudyInstanceUID == source.StudyInstanceUID
    assert [item.ReferencedSOPInstanceUID for item in parse(capture).SourceImageSequence] == [
        source.SOPInstanceUID
    ]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("Тестовая-Испытательная, Проверка Образцовна", "Тестовая-Испытательная^Проверка Образцовна"),
        ("Δοκιμαστικός-Παραδειγματόπουλος, Δείγμα", "Δοκιμαστικός-Παραδειγματόπουλος^Δείγμα"),
        ("اختبار بن تجربة بن مثال بن نموذج بن فحص", None),
        ("Shiken^Kamei=試験^仮名", None),
        ("Test\n<b>&\u202eName", "Test <b>&Name"),
    ],
    ids=range(5),
)
def test_a_name_in_any_script_is_stored_whole(typed, stored, tmp_path):
    for format in ("dicom", "sr"):
        file = small(format, patient_name=typed, patient_id="1", procedure=typed[:5])
        validate(file, tmp_path)
        assert parse(file).PatientName == (stored or typed)


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("patient_name", "A\\B"),
        ("patient_name", "a^b^c^d^e^f"),
        ("patient_name", "a=b=c=d"),
        ("patient_name", "試" * 22),
        ("patient_id", "1" * 65),
        ("accession", "1" * 17),
    ],
)
def test_what_dicom_cannot_hold_is_refused_there_and_printed_elsewhere(field, text):
    typed = {"patient_id": "1", field: text}
    with pytest.raises(IdentifierError, match="DICOM") as refused:
        small("sr", **typed)
    assert refused.value.field == field
    assert text in small("text", **typed).decode()


def test_uids_repeat_and_differ_by_patient_and_content():
    def uids(file=SMALL, format="dicom", **typed):
        one = parse(small(format, file, **{"patient_id": "1", "accession": "A"} | typed))
        return one.StudyInstanceUID, one.SOPInstanceUID

    first = uids()
    assert uids(accession=" A ") == first
    same_study = [uids(still("rejected")), uids(format="sr"), uids(patient_name="Test")]
    other_study = [uids(patient_id="2"), uids(accession="B"), uids(accession="")]
    assert {study for study, _ in same_study} == {first[0]}
    assert len({study for study, _ in [first, *other_study]}) == 4
    assert len({instance for _, instance in [first, *same_study, *other_study]}) == 7
