"""`conclude`, on made-up observations."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import TypeAdapter

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.bundle.manifest import Calibration, Thresholds
from lithoscope.decide.sightings import segment
from lithoscope.decide.verdict import conclude
from lithoscope.observe.observation import Observation
from lithoscope.result import ReasonCode
from support.observations import decide, filmed, observed

CALIBRATION = Calibration(error_rate=0.1, thresholds=Thresholds(plausible=0.2, confident=0.6))
MANIFEST = read_bundle(DEMO).manifest.model_copy(update={"calibration": CALIBRATION})


def frame(surface=0, **probabilities):
    logits = np.log([probabilities.get(entry.label, 1e-4) for entry in MANIFEST.classes])
    return observed(logits, MANIFEST, appearance=np.eye(5)[surface])


SIGNS = {
    ".": Observation(faults=(ReasonCode.NO_STONE,)),
    "~": Observation(faults=(ReasonCode.BLURRED,)),
    "?": Observation(faults=(ReasonCode.UNFAMILIAR,), appearance=np.eye(5)[4]),
    "a": frame(0, UA=0.97, WW=0.03),
    "d": frame(0, UA=0.55, WW=0.45),  # the same stone, in doubt
    "t": replace(frame(0, UA=0.97, WW=0.03), atypical=True),
    "b": frame(1, WW=0.97, UA=0.03),
    "c": frame(2, CYS=0.99),
    "m": replace(frame(3, UA=0.9, WD=0.1), mixed=("UA", "WD")),
}


def answer(observations):
    return conclude(observations, MANIFEST).answer


def recording(script, step=0.5):
    return filmed([SIGNS[sign] for sign in script], step)


def verdict(*scripts, step=0.5):
    found = answer([one for script in scripts for one in recording(script, step)])
    return found.prediction.label if found.prediction else (found.status, found.reasons[0].code)


def test_a_stone_that_is_mostly_atypical_leads_but_is_not_named():
    case = answer([SIGNS["t"]])
    assert (case.status, case.reasons[0].code, case.classes[0].label) == ("uncertain", "unfamiliar", "UA")
    assert verdict("ttttttaaaa") == ("uncertain", "unfamiliar")
    assert verdict("tttaaaaaaa") == "UA"


def test_two_uncertain_frames_make_no_sure_case():
    case = answer([frame(WW=0.55, WD=0.45), frame(WW=0.55, UA=0.45)])
    assert (case.status, case.plausible) == ("uncertain", ["WW", "WD", "UA"])
    assert case.classes[0].probability == pytest.approx(0.55, abs=1e-3)


def test_frames_that_each_doubt_in_their_own_way_make_no_ok():
    case = answer([frame(WW=0.7, **{other: 0.3}) for other in ("WD", "UA", "STR")])
    assert (case.status, case.reasons[0].code) == ("uncertain", "close_call")


@pytest.mark.parametrize(("leaning", "status"), [(1, "ok"), (2, "uncertain"), (4, "uncertain")])
def test_frames_that_only_lean_to_another_type_count_against_the_answer(leaning, status):
    case = answer([frame(WW=0.55, UA=0.45)] * leaning + [frame(UA=1)] * (8 - leaning))
    assert (case.status, case.classes[0].label) == (status, "UA")
    assert ("WW" in case.plausible) == (status == "uncertain")


@given(arrays(float, st.tuples(st.integers(1, 8), st.just(6)), elements=st.floats(-30, 30)))
def test_a_case_is_never_surer_than_its_surest_frame(logits):
    answers = [decide(row, MANIFEST) for row in logits]
    case = answer([observed(row, MANIFEST) for row in logits])
    assert case.classes[0].probability <= max(one.classes[0].probability for one in answers) + 1e-9
    if case.prediction:
        assert {one.prediction.label for one in answers if one.prediction} == {case.prediction.label}


def test_a_frame_weighs_as_much_as_the_time_that_it_stands_for():
    long, short = filmed([frame(UA=0.9, WW=0.1)] * 12, 2.5), filmed([frame(UA=0.7, WW=0.3)] * 20, 0.5)
    found, weights, *_ = conclude(long + short, MANIFEST)
    assert found.classes[0].probability == pytest.approx(0.75 * 0.9 + 0.25 * 0.7, abs=1e-3)
    assert (weights[0], weights[-1]) == pytest.approx((2.5 / 40, 0.5 / 40))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("aaaaaa", "UA"),
        ("." * 120 + "a" + "." * 119, ("rejected", "no_stone")),
        ("d" * 120 + "a" + "d" * 119, ("uncertain", "close_call")),
        ("~" * 120 + "aa" + "~" * 119, ("rejected", "blurred")),
        ("a" * 600 + "??????", ("uncertain", "unfamiliar")),
        ("a" * 600 + "mmmmmm", ("uncertain", "mixed")),
        ("." * 600 + "??????", ("rejected", "unfamiliar")),
        ("a~a~a~a~a~", "UA"),
        ("aaam" * 20, ("uncertain", "mixed")),
        ("aabaac" * 20, ("uncertain", "close_call")),  # each alone would be a stray
        (("a" * 48 + "b") * 4 + "aaaa", "UA"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_what_lasts_counts_and_an_instant_does_not(script, expected):
    assert verdict(script) == expected


@pytest.mark.parametrize(
    ("frames", "status", "plausible"), [(1, "ok", ["UA"]), (6, "uncertain", ["UA", "WW"])]
)
def test_a_second_surface_counts_even_if_its_own_type_is_in_doubt(frames, status, plausible):
    case = answer(filmed([SIGNS["a"]] * 600 + [frame(1, WW=0.5, WD=0.45, UA=0.05)] * frames, 0.5))
    assert (case.status, case.plausible) == (status, plausible)


def test_a_glimpse_is_named_as_such_unless_the_recorder_held_it_or_the_clip_is_no_longer():
    glimpse = recording("..........a..........")
    found, _, left_out, _ = conclude(glimpse, MANIFEST)
    assert ([reason.code for reason in found.reasons], left_out[10]) == (
        ["no_stone", "too_brief"],
        "too_brief",
    )
    assert answer([*glimpse[:10], replace(glimpse[10], start=5, end=8, held=3), *glimpse[11:]]).status == "ok"
    assert verdict("..aaaa", step=0.04) == "UA"
    assert conclude(recording("a"), MANIFEST, length=60).answer.status == "rejected"


def test_a_still_was_chosen_so_one_of_another_or_an_unknown_surface_stops_the_ok():
    for sign, reason in (("b", "mixed"), ("m", "mixed"), ("?", "unfamiliar")):
        assert answer([*recording("a" * 600), SIGNS[sign]]).reasons[0].code == reason


def test_a_model_without_a_stone_finder_takes_the_unfamiliar_for_tissue():
    preprocessing = MANIFEST.preprocessing.model_copy(update={"finds_stone": False})
    plain = MANIFEST.model_copy(update={"preprocessing": preprocessing})
    assert conclude(recording("??????aaaaaa"), plain).answer.prediction.label == "UA"


def test_an_observation_gives_the_same_verdict_once_it_is_saved():
    adapter, made = TypeAdapter(list[Observation]), recording("..aadaa~aa??")
    again = adapter.validate_json(adapter.dump_json(made))
    assert answer(again) == answer(made)
    assert list(segment(again)) == list(segment(made))


# A recording as scenes of 3 to 90 seconds, sampled twice a second or at every frame of 25.
scenes = st.lists(st.tuples(st.sampled_from("aaaad..~~bm?"), st.integers(3, 90)), min_size=1, max_size=6)
rates = st.sampled_from([2, 25])


def written(scenes, rate):
    return "".join(sign * (seconds * rate) for sign, seconds in scenes)


@given(scenes, rates, st.integers(2, 4))
def test_a_verdict_does_not_change_when_the_recording_is_repeated(scenes, rate, times):
    script = written(scenes, rate)
    once, again = (answer(recording(script * n, 1 / rate)) for n in (1, times))
    assert (again.status, again.reasons, again.plausible) == (once.status, once.reasons, once.plausible)
    assert [s.probability for s in again.classes] == pytest.approx([s.probability for s in once.classes])


@given(scenes, rates, st.data())
def test_a_verdict_does_not_change_when_the_recording_is_split_anywhere(scenes, rate, data):
    script = written(scenes, rate)
    cuts = sorted(data.draw(st.sets(st.integers(1, len(script) - 1), min_size=1, max_size=4)))
    parts = [script[start:end] for start, end in pairwise([0, *cuts, len(script)])]
    assert verdict(*parts, step=1 / rate) == verdict(script, step=1 / rate)


@given(scenes, rates, st.data())
def test_a_verdict_does_not_change_when_the_recording_gains_stretches_without_a_stone(scenes, rate, data):
    scenes = [*scenes, (data.draw(st.sampled_from("ad?")), 3)]
    longer = [part for scene in scenes for part in ((".", data.draw(st.integers(0, 100))), scene)]
    assert verdict(written(longer, rate), step=1 / rate) == verdict(written(scenes, rate), step=1 / rate)


@given(
    st.lists(st.tuples(st.sampled_from("aaa..~"), st.integers(3, 90)), min_size=1, max_size=6),
    rates,
    st.integers(0, 999),
    st.sampled_from("a?dm"),
)
def test_one_stray_frame_in_a_hundred_changes_neither_the_verdict_nor_its_sightings(
    scenes, rate, seed, stone
):
    clean, rng = written([*scenes, (".", 50)], rate).replace("a", stone), np.random.default_rng(seed)
    script = list(clean)
    for at in rng.choice(len(script), len(script) // 100, replace=False):
        script[at] = rng.choice([*"bc?m~"])
    assert verdict(script, step=1 / rate) == verdict(clean, step=1 / rate)
    strayed = recording(script, 1 / rate)
    named = {conclude(strayed[part], MANIFEST, length=60).answer.prediction for *_, part in segment(strayed)}
    assert {found.label for found in named if found} == ({"UA"} if "a" in clean else set())


@given(st.integers(3, 3000), st.floats(0, 1), st.sampled_from([1, 2, 25]), st.sampled_from("bcm?"))
def test_a_second_surface_for_three_seconds_does_change_it(seconds, where, rate, other):
    script = "a" * min(seconds * rate, 6000)
    at = round(where * len(script))
    assert verdict(script, step=1 / rate) == "UA"
    found = verdict(script[:at] + other * 3 * rate + script[at:], step=1 / rate)
    assert found[1] == ("unfamiliar" if other == "?" else "mixed")


def spans(script):
    """A sign for each second."""
    found = segment(recording("".join(sign * 2 for sign in script)))
    return [(round(part.start, 3), round(part.end, 3)) for part in found]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("....", []),
        ("..aaa..", [(2, 5)]),
        ("aaa..aaa", [(0, 8)]),
        ("aaa...aaa", [(0, 3), (6, 9)]),
        ("aaa~~~~aaa", [(0, 10)]),
        ("aaa~~~~~~aaa", [(0, 3), (9, 12)]),
        ("aaabbb", [(0, 3), (3, 6)]),
        ("aaa???", [(0, 3), (3, 6)]),
        ("aaaabaaaa", [(0, 9)]),
        ("aaa~bbb", [(0, 3.5), (3.5, 7)]),
        ("aaa~~~~bbb", [(0, 3), (7, 10)]),
        ("aaa~~~~bb", [(0, 3), (7, 9)]),
        ("aaa~~~~b", [(0, 3)]),
    ],
)
def test_gaps_and_other_surfaces_divide_sightings_and_interruptions_do_not(script, expected):
    assert spans(script) == expected


@given(st.text("abc.~", min_size=1, max_size=60))
def test_sightings_are_in_order_and_hold_once_every_frame_that_counts(script):
    found = spans(script)
    assert all(one <= two for one, two in pairwise([0, *np.ravel(found), len(script)]))
    weights = conclude(recording("".join(sign * 2 for sign in script)), MANIFEST).weights
    for at in np.flatnonzero(weights):
        assert sum(start < at / 2 + 0.25 < end for start, end in found) == 1


def part(**shares):
    """A frame that shows these shares, and is mixed by itself."""
    return replace(frame(3, **shares), shares=shares, mixed=tuple(shares))


def test_a_mixture_has_each_type_s_share_and_best_frame():
    frames = [part(WW=0.7, WD=0.3)] * 4 + [part(WW=0.5, WD=0.5), part(WW=0.8, WD=0.2)] * 2
    found = conclude(filmed(frames, 0.5), MANIFEST).mixture
    assert [(one.label, round(one.share, 3), one.later, one.shown) for one in found] == [
        ("WW", 0.675, False, 5),
        ("WD", 0.325, False, 4),
    ]


def test_a_core_appears_later_but_a_second_still_does_not():
    frames = [SIGNS["b"]] * 8 + [part(WW=0.5, UA=0.5)] * 6
    assert [(one.label, one.later) for one in conclude(filmed(frames, 0.5), MANIFEST).mixture] == [
        ("WW", False),
        ("UA", True),
    ]
    assert [one.later for one in conclude(frames, MANIFEST).mixture] == [False, False]


def test_a_stone_of_one_type_has_no_mixture():
    assert conclude(recording("aaaaaa"), MANIFEST).mixture == []
    assert conclude(recording("......"), MANIFEST).mixture == []


def test_an_observation_that_was_saved_without_shares_still_gives_a_mixture():
    adapter = TypeAdapter(Observation)
    saved = adapter.validate_json(adapter.dump_json(SIGNS["m"], exclude={"shares"}))
    assert {one.label: one.share for one in conclude([saved], MANIFEST).mixture} == {"WD": 0.5, "UA": 0.5}


def test_a_stretch_in_another_light_stands_against_ok_and_names_its_cause():
    tinted = Observation(faults=(ReasonCode.LIGHT,), appearance=np.eye(5)[4])
    beside = answer(filmed([SIGNS["a"]] * 8 + [tinted] * 6, 0.5))
    alone = answer(filmed([SIGNS["."]] * 8 + [tinted] * 6, 0.5))
    assert (beside.status, beside.reasons[0].code) == ("uncertain", "light")
    assert (alone.status, alone.reasons[0].code) == ("rejected", "light")
