"""The one description of a result that every output lays out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lithoscope
from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.bundle.manifest import Band, ClassInfo, SplitResults, Thresholds
from lithoscope.decide.advice import advise_on_region
from lithoscope.image.geometry import Box
from lithoscope.result import CaseFrame, CaseResult, Failure, Heatmap, ReasonCode, SkipCode, TrackRecord
from lithoscope.wording.answer import in_words, summarise_answer
from lithoscope.wording.case import with_case_summary
from lithoscope.wording.frame import with_summary
from lithoscope.wording.phrases import signed
from support.needs import ROOT
from support.observations import decide, reject
from support.server import TINY

SURE = 50 * np.eye(6)[5]
_DEMO = read_bundle(DEMO).manifest


def manifest(labels=None, *, counts=(41, 48), unit="specimens", confident=0.5, **changes):
    record = counts and TrackRecord(right=counts[0], of=counts[1], unit=unit, interval=(0.72, 0.94))
    bands = record and [Band(ok=ok, least=0, record=record) for ok in (True, False)]
    thresholds = Thresholds(plausible=0.1, confident=confident)
    calibration = _DEMO.calibration.model_copy(
        update={"bands": bands, "thresholds": thresholds, "case": None}
    )
    changes = {"demo": False, "warnings": [], "results": {}, "calibration": calibration} | changes
    if labels:
        names = {entry.label: label for entry, label in zip(_DEMO.classes, labels, strict=True)}
        changes["classes"] = [ClassInfo(label=label, name=label) for label in labels]
        changes["prototypes"] = [p.model_copy(update={"label": names[p.label]}) for p in _DEMO.prototypes]
    return _DEMO.model_copy(update=changes)


@pytest.fixture
def stored():
    return lithoscope.Result.model_validate_json((ROOT / "tests/fixtures/format-1/result.json").read_bytes())


def summary(model, logits=SURE, **doubts):
    return summarise_answer(decide(logits, model, **doubts), model, "This frame")


@pytest.mark.parametrize(
    ("model", "doubt", "title"),
    [
        (manifest([*"abcde", "other_stone"]), None, "it may be a rarer type"),
        (manifest(), ReasonCode.UNFAMILIAR, "a part of it is unfamiliar"),
        (manifest(), ReasonCode.INCOMPLETE, "a part could not be read"),
        (manifest(), ReasonCode.CLOSE_CALL, "no type is named"),
        (manifest(confident=1), None, "cystine leads, but is unproven"),
    ],
)
def test_each_doubt_has_its_own_words_and_no_probability(model, doubt, title):
    found = summary(model, doubt=doubt)
    assert (found.heading, found.probabilities) == (f"Uncertain: {title}", [])
    assert "the leading type was right for 41 of 48" in found.record
    assert ("names no type, however clear" in found.advice[-1]) == ("unproven" in title)


def by_type(second=12, **changes):
    """It names only cystine."""

    def band(right, **kind):
        record = TrackRecord(
            right=right, of=48, unit="specimens", interval=(0.7, 0.9), second_component=second
        )
        return Band(least=0, record=record, **kind)

    model = manifest(**changes)
    first, *_, last = (entry.label for entry in model.classes)
    bands = [band(45, ok=True, label=last), band(30, ok=False, label=first), band(40, ok=False, mixed=True)]
    thresholds = Thresholds(plausible=0.1, confident=0.5, by_type={last: 0.5})
    calibration = model.calibration.model_copy(update={"bands": bands, "thresholds": thresholds})
    return model.model_copy(update={"calibration": calibration})


def test_a_record_is_of_the_named_type_as_the_main_component():
    assert summary(by_type()).record.startswith(
        "When cystine was named this surely, it was the main component of 45 of 48 stones. "
        "Of those 48, 12 had a second component."
    )
    assert summary(by_type(None, labels="ABCDEF")).record == (
        "When F was named this surely, it was right for 45 of 48 specimens. "
        "Of the next 50, expect 35 to 45 to be right."
    )
    assert summary(by_type(), mixed=["WW", "CYS"]).record.startswith("Mixed answers were right for 40 of 48")


@pytest.mark.parametrize("model", [by_type(0), by_type(None), manifest(), manifest(counts=None)])
def test_no_named_stone_passes_for_pure(model):
    assert "A second component is not ruled out." in summary(model).record
    assert "as the main component" in in_words(decide(SURE, model))


def test_a_type_that_cannot_be_named_leads_with_the_real_cause_and_its_record():
    answer = decide(SURE[::-1], by_type())
    found = summarise_answer(answer, by_type(), "This frame")
    assert found.title == found.brief == "Uncertain: whewellite leads, but is unproven"
    assert found.record.startswith("When whewellite led like this, it was the main component of 30 of 48")
    assert (found.probabilities, "closer view" in found.advice[0]) == ([], False)
    assert in_words(answer, found) == f"uncertain (unproven), plausible: WW. {found.brief}"


def test_an_input_that_was_not_calibrated_says_that_it_has_no_record():
    model = by_type().model_copy(update={"results": {"test": _TESTED}})
    found = summarise_answer(advise_on_region(decide(SURE, model), model), model, "The drawn region")
    assert found.record == "Answers like this one have no track record. A second component is not ruled out."


def test_a_close_call_lists_what_is_left_without_ranking_it():
    assert summary(manifest("fedcba"), np.array([3, 2.9, 2.8, 0, 0, 0])).statements == [
        "Not ruled out: d, e and f."
    ]


def test_a_negative_leading_score_is_given_with_its_lead(stored):
    first, second, *rest = stored.classes
    scores = [first.model_copy(update={"logit": -0.25}), second.model_copy(update={"logit": -6.0}), *rest]
    result = with_summary(stored.model_copy(update={"classes": scores}), read_bundle(TINY).manifest)
    leader, rival, *_ = (entry.score for entry in result.summary.classes)
    assert " scores −0.25, a lead of 5.75: " in leader
    assert " scores −6.00: " in rival


_TESTED = SplitResults(
    images=9, groups=9, accuracy=1, balanced_accuracy=1, ok=1, accuracy_when_ok=0.998, rejected=0, coverage=1
)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            manifest(),
            "Answers this sure were right for 41 of 48 stones. Of the next 50, expect 36 to 47 to be",
        ),
        (manifest(demo=True), "41 of 48 phantoms."),
        (manifest("abcdef"), "41 of 48 specimens."),
        (manifest(unit="images"), "41 of 48 images."),
        (manifest(counts=(0, 0)), "no track record: no unseen stones got one."),
        (manifest(warnings=["a", "b"]), "not ruled out. The model card has 2 warnings."),
        (manifest(counts=None), "have not been measured on test images."),
        (manifest(counts=None, results={"test": _TESTED}), "On test images, >90% of"),
    ],
)
def test_what_was_measured_stands_beside_a_named_type(model, words):
    assert words in summary(model).record


@given(st.floats(-1e3, 1e3))
def test_a_written_number_is_the_nearest_and_zero_has_no_sign(value):
    text = signed(value)
    assert float(text.replace("\N{MINUS SIGN}", "-")) == round(value, 2)
    assert (text == "0.00") == text[0].isdigit()


def test_a_region_is_returned_as_far_as_it_lies_in_the_picture(demo, frame):
    result = demo.classify(frame, roi=(-50, 100, 5000, 400), descriptors="none", overlays="none")
    assert dict(result.roi) == {"x": 0, "y": 100, "width": frame.shape[1], "height": 400}
    assert (result.summary.outlines[0].kind, result.summary.outlines[0].box) == ("region", result.roi)
    assert demo.classify(frame, descriptors="none", overlays="none").roi is None


def test_a_model_of_other_things_says_nothing_of_stones(frame):
    result = lithoscope.load(TINY).classify(frame[300:396, 600:696], roi=(0, 0, 60, 60))
    assert "not the whole picture" in result.summary.statements[0]
    other = manifest("abcdef")
    assert (
        summarise_answer(reject([ReasonCode.NO_STONE], other), other, "").brief
        == "Rejected: nothing to classify"
    )


def test_a_result_of_the_first_release_gets_its_summary_for_a_sheet(stored):
    assert stored.summary is None
    assert set(with_summary(stored, read_bundle(TINY).manifest).summary.references) == {
        entry.id for entry in stored.prototypes
    }


@pytest.mark.parametrize(("values", "warned"), [([2, 1, None], False), ([1, 2, 0], True), ([2, 0, 2], False)])
def test_an_old_bundle_says_if_its_box_is_not_on_the_heatmaps_peak(values, warned, stored):
    heatmap = Heatmap(box=Box(x=5, y=5, width=30, height=10), values=[values])
    box = Box(x=5, y=5, width=10, height=10)
    entry = stored.prototypes[0].model_copy(update={"heatmap": heatmap, "box": box})
    result = with_summary(stored.model_copy(update={"prototypes": [entry]}), read_bundle(TINY).manifest)
    assert ("peak is not in the box" in result.summary.references[entry.id].note) == warned


def test_a_case_tells_files_of_one_name_apart_and_counts_those_that_failed():
    failure = Failure(code="damaged", message="It broke.")
    entries = [
        (0, None, None),
        (0, ReasonCode.BLURRED, None),
        (15, SkipCode.SURPLUS, None),
        (20, None, failure),
        (None, None, failure),
        (0, ReasonCode.BLURRED, None),
    ]
    frames = [
        CaseFrame(
            file="Doe",
            frame=number,
            weight=0.5 * (not error and reason != "blurred"),
            used=not (reason or error),
            reason=reason,
            result=None,
            error=error,
        )
        for number, reason, error in entries
    ]
    found = with_case_summary(CaseResult(**dict(decide(SURE, manifest())), frames=frames), manifest()).summary
    names = ["File 1", "File 2, frame 0", "File 2, frame 15", "File 2", "File 3", "File 4"]
    assert [frame.name for frame in found.frames] == names
    assert found.statements == ["2 of 5 frames counted. Left out: blurred (2), unreadable (1)."]
    assert found.notices == ["It broke.", "1 of the files could not be read."]
    assert "Doe" not in found.model_dump_json()
