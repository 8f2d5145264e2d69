"""The sheet and the PDF, which one layout draws."""

import io
import warnings
from dataclasses import replace

import cv2
import numpy as np
import pypdf
import pytest

from lithoscope import Limits
from lithoscope.bundle.folder import Bundle
from lithoscope.bundle.session import Network
from lithoscope.drawing.canvas import WARNING, from_png, mark_demo, to_png
from lithoscope.image.geometry import around
from lithoscope.report import typesetting
from lithoscope.report.findings import Findings
from lithoscope.report.identifiers import IdentifierError, Identifiers
from lithoscope.report.reporter import Reporter
from lithoscope.result import DEMO_NOTICE, marked
from lithoscope.wording.frame import with_summary
from support.dicoms import dataset, to_bytes
from support.needs import ROOT
from support.pictures import encode, swatches
from support.reports import (
    PLANTED,
    case_findings,
    frame_findings,
    pages_of,
    repeated,
    sheet_text,
    still,
    video_findings,
    write,
)
from support.server import TINY, TINY_FLOW


def pictures_in(pdf):
    return sum(len(page.images) for page in pypdf.PdfReader(io.BytesIO(pdf)).pages)


def strip(name):
    """The ink of the name's rows on the sheet."""
    findings = frame_findings(encode(swatches()), TINY)
    sheet = from_png(write("png", findings, patient_name=name))
    return sheet[: len(sheet) - len(from_png(findings.sheet())) + 24, :, 0] > 128


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.setattr(typesetting, "_EXTRA", ("no_such_fonts",))
    typesetting._fonts.cache_clear(), typesetting._has.cache_clear()
    yield
    typesetting._fonts.cache_clear(), typesetting._has.cache_clear()


@pytest.mark.parametrize("kind", ["ok", "uncertain", "rejected", "case"])
def test_the_sheet_and_the_pdf_say_all_of_the_result_and_run_no_network(kind, monkeypatch):
    findings = case_findings(still("ok"), b"no picture") if kind == "case" else frame_findings(still(kind))
    monkeypatch.delattr(Network, "run")
    summary, own = findings.result.summary, findings.shown.result
    texts = [summary.demo, summary.heading, summary.record, summary.model, own.summary.runner_up]
    texts += [
        *summary.notices,
        *summary.statements,
        *summary.advice,
        *(one.text for one in own.summary.outlines),
    ]
    for entry in marked(own):
        words = own.summary.references[entry.id]
        texts += [entry.sentence, entry.against, words.title, words.contribution.text, words.note]
        texts += [*words.local.values(), *words.global_.values()]
    for page in (sheet_text(findings), *pages_of(findings.pdf())):
        assert [text for text in texts if text and text not in page] == []


def test_the_answer_comes_before_the_scores_and_the_frame_is_large():
    findings = frame_findings(still("ok"))
    (page,), summary = pages_of(findings.pdf()), findings.result.summary
    order = [summary.heading, summary.record, marked(findings.result)[0].sentence, "Details", "scores"]
    assert sorted(order, key=page.index) == order
    widest = max(one.image.width for one in pypdf.PdfReader(io.BytesIO(findings.pdf())).pages[0].images)
    assert widest / typesetting.PDF.density * 2.54 / 72 > 8  # centimetres


def with_a_whole_stone(findings, side):
    """Mark A is a whole stone's, and every reference's picture has this side."""
    manifest, result = findings.bundle.manifest, findings.result
    first, tile = marked(result)[0].id, around([entry.box for entry in marked(result)])
    prototypes = [one.model_copy(update={"whole": one.id == first}) for one in manifest.prototypes]
    manifest = manifest.model_copy(update={"prototypes": prototypes})
    picture = to_png(mark_demo(np.full((side, side, 3), (7, 99, 201), np.uint8)))
    files = {**findings.bundle.files, **{one.picture: picture for one in prototypes}}
    entries = [one.model_copy(update={"box": tile}) if one.id == first else one for one in result.prototypes]
    result = with_summary(result.model_copy(update={"prototypes": entries}), manifest)
    return Findings(result, Bundle(manifest, files), findings.shown._replace(result=result))


@pytest.mark.parametrize("side", [60, 600])
def test_a_whole_stone_is_called_so_and_a_reference_of_any_size_fills_its_place(side):
    findings = with_a_whole_stone(frame_findings(still("ok")), side)
    (page,) = pages_of(write("pdf", findings, **PLANTED))
    assert [
        text for text in ("Whole stone A", "(whole stone)", "Region B", "True colour") if text not in page
    ] == []
    shown = np.abs(from_png(findings.sheet()).astype(int) - (7, 99, 201)).max(axis=2) < 4
    _, _, (_, *places), _ = cv2.connectedComponentsWithStats(shown.view(np.uint8))
    assert len(places) == len(marked(findings.result))
    for *_, width, height, area in places:
        assert area == pytest.approx(max(width, height, 150) ** 2, rel=0.03)


def test_a_result_without_descriptors_is_drawn_as_it_is(demo):
    full = frame_findings(still("ok"))
    bare = demo.classify(still("ok"), descriptors="none", overlays="none")
    text = sheet_text(Findings(bare, full.bundle, full.shown._replace(result=bare)))
    assert bare.summary.references[marked(bare)[0].id].title in text
    assert marked(full.result)[0].sentence not in text


def test_a_case_without_pixels_keeps_its_answer_and_its_sightings():
    findings = Findings(video_findings().result, video_findings().bundle, None)
    summary = findings.result.summary
    texts = [summary.heading, "No picture can be shown", *(one.span for one in summary.sightings)]
    for page in (sheet_text(findings), *pages_of(findings.pdf())):
        assert [text for text in texts if text not in page] == []
    assert pictures_in(findings.pdf()) == 0


def test_the_sheet_shows_each_sighting_at_its_time():
    sheet = from_png(Findings(video_findings().result, video_findings().bundle, None).sheet())[:, 28:-28]
    seconds = sheet[:, (sheet.shape[1] * (np.arange(14) + 0.25) / 14).astype(int)]
    rows = {
        (tuple(np.flatnonzero((row == 240).all(axis=1))), tuple(np.flatnonzero((row == WARNING).all(axis=1))))
        for row in seconds
    }
    assert ((0, 1, 2, 3), (10, 11, 12, 13)) in rows


def test_a_sheet_of_many_sightings_is_bounded_and_counts_the_rest():
    findings = replace(repeated(150), sighting_picture=lambda _: None)
    assert f"Sightings not listed here: {300 - typesetting.SHEET.rows}." in sheet_text(findings)
    assert len(from_png(findings.sheet())) < 3000


@pytest.mark.parametrize("name", ["Thử Nghiệm Łęż İğ", "Δείγμα Проверка", "تجربة", "בדיקה"], ids=range(4))
def test_our_own_font_prints_these_scripts(without_the_extra, name):
    (page,) = pages_of(write("pdf", frame_findings(still("rejected")), patient_name=name))
    assert name in page


@pytest.mark.parametrize("format", ["png", "pdf", "fhir", "dicom"])
def test_a_name_that_needs_the_extra_is_refused_before_any_work(without_the_extra, format):
    given = Identifiers(patient_name="Test 試験", patient_id="1")
    with pytest.raises(IdentifierError, match=r"lithoscope\[fonts\]") as refused:
        Reporter({"0": still("ok")}, [format], given, {}, Limits())
    assert (refused.value.field, "試" in str(refused.value)) == ("patient_name", False)


def test_without_the_extra_a_dicom_files_name_is_refused_only_where_it_is_drawn(without_the_extra):
    file = to_bytes(dataset(swatches(), SpecificCharacterSet="ISO_IR 192", PatientName="試験"))
    findings = frame_findings(still("rejected"))
    with pytest.raises(IdentifierError, match="fonts"):
        write("pdf", findings, file)
    assert all("試験" in write(format, findings, file).decode() for format in ("text", "fhir"))


def test_without_the_extra_a_models_words_lose_no_letter_and_name_the_extra(without_the_extra):
    findings = frame_findings(still("rejected"))
    summary = findings.result.summary.model_copy(update={"title": "石"})
    text = sheet_text(replace(findings, result=findings.result.model_copy(update={"summary": summary})))
    assert ("[U+77F3]" in text, "lithoscope[fonts]" in text) == (True, True)


def test_a_procedure_is_one_page_with_each_sighting_beside_its_reference():
    pdf, summary = write("pdf", video_findings(), **PLANTED), video_findings().result.summary
    (page,) = pages_of(pdf)
    texts = [DEMO_NOTICE, summary.heading, summary.model, summary.sightings_note, *PLANTED.values()]
    texts += [text for one in summary.sightings for text in (one.span, one.brief, one.record)]
    texts += [tick.text for tick in summary.recordings[0].ticks]
    assert [text for text in texts if text not in page] == []
    assert pictures_in(pdf) == 2 + 4 + 2 * 3  # the frame and the colour scale, a sighting, and two components


@pytest.mark.parametrize("status", ["ok", "uncertain", "rejected"])
def test_a_still_is_one_page_and_only_ok_has_probabilities(status):
    findings = frame_findings(still(status))
    (page,), summary = pages_of(write("pdf", findings)), findings.result.summary
    assert findings.result.status == status
    assert all(text in page for text in (summary.heading, *summary.advice, summary.record or ""))
    assert ("looks most like" in page) == (status == "ok")


@pytest.mark.parametrize("model", [TINY, TINY_FLOW])
def test_a_bundle_of_the_first_format_has_a_report(model):
    findings = frame_findings(next((ROOT / model.parent / "data/red").rglob("private0.png")), model)
    (page,) = pages_of(write("pdf", findings))
    assert findings.result.prototypes[0].sentence in page
    assert ("(generated)" in page, "Demo" in page) == (model == TINY_FLOW, False)


def test_many_sightings_take_bounded_pages_that_each_name_the_patient():
    pages = pages_of(write("pdf", repeated(150), patient_id="TEST-9"))
    assert 2 < len(pages) < 20
    assert all("TEST-9" in page and DEMO_NOTICE in page for page in pages)
    assert f"not listed here: {300 - 12 - typesetting.PDF.rows}." in pages[-1]


@pytest.mark.parametrize(
    "name",
    [
        "Δοκιμαστικός-Παραδειγματόπουλος, Δείγμα",
        "Тестовая-Испытательная, Проверка Образцовна",
        "試験 仮名 しけん 测试 시험",
        "Thử Nghiệm Łęż İğ",
        "تجربة",
        "בדיקה",  # one word: pypdf reads several from the left
        '#panic("x") *b* _i_ $m$ <l> @r \\ ^ = -- "q" // c',
        "Testtesttesttest " * 11,
        "W" * 200,
    ],
    ids=range(9),
)
def test_a_name_is_selectable_text_as_it_was_typed(name):
    (page,) = pages_of(write("pdf", frame_findings(still("rejected")), patient_name=name))
    assert "".join(name.split()) in "".join(page.split())


def test_a_letter_that_no_font_has_is_spelt_out():
    (page,) = pages_of(write("pdf", frame_findings(still("rejected")), patient_name="A\U00013000B"))
    assert "A[U+13000]B" in page


def test_the_longest_identifiers_leave_room_for_the_report():
    findings = frame_findings(still("rejected"))
    typed = dict.fromkeys(("patient_name", "patient_id", "procedure", "accession"), "\U00013000" * 200)
    with warnings.catch_warnings(action="ignore"):  # pydicom's, which the commands silence
        faulty = to_bytes(dataset(swatches(), PatientName="Test name " * 3000))
        pdfs = write("pdf", findings, **typed), write("pdf", findings, faulty)
    for (page,) in map(pages_of, pdfs):
        assert "…" in page
        assert findings.result.summary.heading in page


def test_a_long_word_stays_inside_the_margin():
    ink = strip("W" * 200)
    assert not ink[:, -20:].any()
    assert ink.sum() > 1.9 * (strip("W" * 100).sum() - strip("W").sum())


def test_arabic_is_joined_and_hebrew_runs_from_the_right():
    def gaps(name):
        return np.count_nonzero(np.diff(strip(name).any(axis=0)))

    assert gaps("ببببب") == gaps("ب") < gaps("\u200c".join("ببببب"))
    ink = strip("לםםםםם")[:, 100:]  # lamed is the only letter that rises above the others
    top, columns = ink[ink.any(axis=1)][0], np.flatnonzero(ink.any(axis=0))
    assert np.flatnonzero(top).min() > columns.mean()
