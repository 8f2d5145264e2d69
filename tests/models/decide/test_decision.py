"""From logits to a status and a track record, under a made-up calibration."""

import numpy as np
import pytest

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.bundle.manifest import Band, Calibration, CaseCalibration, Thresholds
from lithoscope.decide.verdict import conclude
from lithoscope.result import ReasonCode, TrackRecord
from lithoscope.wording.answer import summarise_answer
from lithoscope.wording.phrases import percent
from support.observations import decide, observed, reject


def record(right, of):
    return TrackRecord(right=right, of=of, unit="specimens", interval=(0, 1))


BANDS = [
    Band(ok=False, least=0, record=record(3, 9)),
    Band(ok=True, least=0, record=record(20, 25)),
    Band(ok=True, least=0.9, record=record(41, 48)),
]


def manifest(confident=0.7, case=None, **changes):
    thresholds = Thresholds(plausible=0.2, confident=confident)
    calibration = Calibration(error_rate=0.2, thresholds=thresholds, bands=BANDS, case=case)
    return read_bundle(DEMO).manifest.model_copy(update={"demo": False, "calibration": calibration} | changes)


def logits(leading):
    return np.log([leading, *[(1 - leading) / 5 + 1e-300] * 5])


def test_an_answer_gets_the_record_of_its_band():
    model = manifest()
    assert [decide(logits(p), model).track_record.of for p in (0.5, 0.8, 0.95)] == [9, 25, 48]
    assert decide(logits(0.95), model, mixed=["WW", "UA"]).track_record.of == 9
    assert reject([ReasonCode.GLARE], model).track_record is None
    summary = summarise_answer(decide(logits(0.95), model), model, "This frame")
    assert summary.record.startswith("Answers this sure were right for 41 of 48 stones. Of the next 50")


def test_a_model_without_a_threshold_gives_no_ok_however_sure():
    answer = decide(logits(1), manifest(confident=1))
    assert (answer.classes[0].probability, answer.status) == (1, "uncertain")
    assert (answer.reasons[0].code, answer.reasons[0].message[:24]) == (
        "close_call",
        "This model names no type",
    )


def test_a_case_of_several_frames_has_its_own_threshold_and_record():
    bands = [Band(ok=False, least=0, record=record(1, 7))]
    model = manifest(case=CaseCalibration(plausible=0.2, confident=0.9, bands=bands))
    frame = observed(logits(0.8), model)
    alone, together = conclude([frame], model).answer, conclude([frame, frame], model).answer
    assert (alone.status, alone.track_record.of) == ("ok", 25)
    assert (together.status, together.track_record.of) == ("uncertain", 7)


@pytest.mark.parametrize(("version", "codes"), [(2, ["other_type"]), (1, [])])
def test_other_stone_is_never_named_but_by_an_older_bundle(version, codes):
    model = manifest(reserves_other_stone=version > 1)
    classes = [model.classes[0].model_copy(update={"label": "Other stone"}), *model.classes[1:]]
    prototypes = [
        p.model_copy(update={"label": p.label.replace("WW", "Other stone")}) for p in model.prototypes
    ]
    answer = decide(logits(0.99), model.model_copy(update={"classes": classes, "prototypes": prototypes}))
    assert [reason.code for reason in answer.reasons] == codes
    assert (answer.prediction is None) == bool(codes)


def test_no_more_certainty_is_shown_than_the_record_supports():
    records = (None, record(41, 48), record(48, 48), record(200, 200))
    assert [percent(0.9999, one) for one in records] == [">90%", ">90%", ">98%", ">99%"]
    assert [percent(p, record(48, 48)) for p in (0.001, 0.5, 0.97)] == ["<1%", "50%", "97%"]
