"""From observations of every kind of stone to thresholds and records, and back to answers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.bundle.manifest import Calibration, Manifest
from lithoscope.decide.advice import advise_on_region
from lithoscope.decide.verdict import conclude
from lithoscope_training.calibration.held_out import Observed, measure
from lithoscope_training.calibration.run import calibrate_answers
from lithoscope_training.data.samples import Sample
from lithoscope_training.export.card import card_warnings
from support.observations import filmed, observed

BARE = read_bundle(DEMO).manifest.model_copy(update={"calibration": Calibration(error_rate=0.2)})


def still(leader, sure=0.97, **shares):
    logits = np.log([sure if entry.label == leader else (1 - sure) / 5 for entry in BARE.classes])
    shares = {leader: 1 - sum(shares.values()), **shares}
    mixed = tuple(shares) if len(shares) > 1 and min(shares.values()) > 0.12 else ()
    return observed(logits, BARE, shares=shares, mixed=mixed)


def video(*frames):
    return filmed([one for one in frames for _ in range(12 // len(frames))], 0.5)


def department(*kinds, grouped=True):
    """Each kind is a number of stones, the laboratory's shares, and what they look like."""
    stones = [(shares, looks) for count, shares, looks in kinds for _ in range(count)]
    samples = [
        Sample(Path(), "mixed" if min(shares.values()) < 0.8 else next(iter(shares)), digest=str(n))
        for n, (shares, _) in enumerate(stones)
    ]
    return [
        (replace(sample, group=sample.digest if grouped else None, shares=tuple(shares.items())), looks)
        for sample, (shares, looks) in zip(samples, stones, strict=True)
    ]


def calibrated(stones, *, recordings=True, independent=False):
    stills = [Observed(sample, [looks]) for sample, looks in stones]
    videos = [Observed(sample, video(looks)) for sample, looks in stones] * recordings
    calibration, unnamed = calibrate_answers(stills, videos, BARE, independent=independent)
    manifest = BARE.model_copy(update={"calibration": calibration})
    manifest = manifest.model_copy(update={"results": {"val": measure(stills, manifest)}})
    return Manifest.model_validate_json(manifest.model_dump_json()), card_warnings(manifest, set(), unnamed)


USUAL = department(
    (24, {"WW": 1}, still("WW")),
    (6, {"WW": 0.6, "WD": 0.4}, still("WW")),  # the core is hidden
    (1, {"WD": 0.7, "WW": 0.3}, still("WW")),
    (1, {"DRUG": 1}, still("WW")),
    (9, {"UA": 1}, still("UA")),
    (8, {"WW": 0.6, "WD": 0.4}, still("WW", WD=0.4)),
    (1, {"WW": 0.6, "UA": 0.4}, still("WW", WD=0.4)),
    (5, {"WW": 1}, still("WW", WD=0.16)),
)


@pytest.fixture(scope="module")
def model():
    return calibrated(USUAL)[0]


def counts(answer):
    return answer.track_record.right, answer.track_record.of, answer.track_record.second_component


def test_the_record_counts_mixed_and_untaught_stones_for_the_type_that_is_named(model):
    one, whole = (conclude(seen, model).answer for seen in ([still("WW")], video(still("WW"))))
    assert (one.status, counts(one)) == ("ok", (30, 32, 7))
    assert (whole.status, counts(whole)) == ("ok", (35, 37, 7))


def test_a_type_with_too_few_stones_leads_with_its_own_record_and_the_true_cause(model):
    answer = conclude(video(still("UA")), model).answer
    assert (answer.status, answer.classes[0].label, counts(answer)) == ("uncertain", "UA", (9, 9, 0))
    assert [reason.code for reason in answer.reasons] == ["unproven"]
    assert "closer" not in answer.reasons[0].message
    assert any("Uric acid 9 of 9" in line and "14 of 14, 21 of 22" in line for line in calibrated(USUAL)[1])


def test_a_rare_type_is_not_named_on_the_strength_of_a_common_one():
    stones = department(
        (200, {"WW": 1}, still("WW")), (10, {"WW": 1}, still("CYS")), (20, {"CYS": 1}, still("CYS"))
    )
    assert list(calibrated(stones, recordings=False)[0].calibration.thresholds.by_type) == ["WW"]


def test_a_mixture_has_its_own_record_and_the_card_counts_second_components(model):
    answer = conclude(video(still("WW", WD=0.4)), model).answer
    assert (answer.reasons[0].code, counts(answer)) == ("mixed", (8, 9, 9))
    tally = model.results["val"].by_class["WD"]
    assert (tally.found_second.count, tally.found_second.of) == (8, 14)
    assert (tally.claimed_falsely.count, tally.claimed_falsely.of) == (6, 14)


def test_a_recording_is_mixed_only_above_what_pure_stones_show_but_a_brief_core_counts(model):
    def mixture(*frames):
        return [(part.label, part.later) for part in conclude(video(*frames), model).mixture]

    assert model.calibration.case.mixed_share == 0.175
    assert mixture(still("WW", WD=0.16)) == []
    assert mixture(still("WW", WD=0.1), still("WW", WD=0.3), still("WW", WD=0.2))[1][0] == "WD"
    assert mixture(*[still("WW")] * 3, still("WW", UA=0.45)) == [("WW", False), ("UA", True)]


def test_an_input_of_a_kind_that_was_not_calibrated_shows_no_record(model):
    one, views = [still("WW")], [still("WW"), still("WW", 0.9)]
    of_stills = calibrated(USUAL, recordings=False)[0]
    region = advise_on_region(conclude(one, model).answer, model)
    answers = region, conclude(views, model).answer, conclude(video(*views), of_stills).answer
    assert [(answer.status, answer.track_record) for answer in answers] == [("ok", None)] * 3


def test_without_groups_nothing_is_named_unless_the_images_are_independent():
    stones = department((40, {"WW": 1}, still("WW")), grouped=False)
    silent, _ = calibrated(stones, recordings=False)
    answer = conclude([still("WW")], silent).answer
    assert (answer.status, answer.track_record.of) == ("uncertain", 0)
    assert answer.reasons[0].message.startswith("This model names no type")
    vouched, _ = calibrated(stones, recordings=False, independent=True)
    assert conclude([still("WW")], vouched).answer.status == "ok"


def test_a_model_that_rejects_every_input_names_nothing():
    blurred = replace(still("WW"), logits=None, faults=("blurred",), shares={})
    assert calibrated(department((20, {"WW": 1}, blurred)))[0].calibration.names_nothing
