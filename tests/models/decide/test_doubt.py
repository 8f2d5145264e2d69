"""When the demo answers, doubts and refuses."""

from itertools import cycle

import cv2
import numpy as np
import pytest

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.drawing.canvas import BLACK, blank, write
from lithoscope.image.geometry import resize
from lithoscope.result import ReasonCode
from lithoscope.stones import STONES
from support.needs import real_data
from support.observations import decide
from support.pictures import centre, phantom

LABELS = [stone.label for stone in STONES]


@pytest.fixture(scope="module")
def quick(demo):
    return lambda picture: demo.classify(picture, descriptors="none", overlays="none")


def page_of_text():
    page = blank(850, 1100, (255, 255, 255))
    for line in range(34):
        write(
            page,
            "The quick brown fox jumps over the lazy dog, again and again.",
            60,
            70 + 29 * line,
            24,
            BLACK,
        )
    return page


SPOILT = {
    "black": (lambda frame: 0 * frame, "too_dark"),
    "white": (lambda frame: 0 * frame + 255, "glare"),
    "text": (lambda _: page_of_text(), "glare"),
    "noise": (lambda frame: np.random.default_rng(0).integers(0, 256, frame.shape, np.uint8), None),
    "tissue": (lambda _: phantom([], 1).frame, "no_stone"),
    "dim": (lambda frame: frame // 8, "too_dark"),
    "burnt out": (lambda frame: np.where(frame > 20, 255, frame).astype(np.uint8), "glare"),
    "grey": (lambda frame: frame[..., [1, 1, 1]], "greyscale"),
    "blurred": (lambda frame: cv2.GaussianBlur(frame, (0, 0), 14), "blurred"),
    "false colour": (lambda frame: frame[..., [2, 0, 1]], None),
}


@pytest.mark.parametrize("name", SPOILT)
def test_what_cannot_be_judged_is_rejected_with_its_reason(demo, frame, name):
    spoil, code = SPOILT[name]
    picture = spoil(frame)
    result = demo.classify(picture)
    assert result.status == "rejected"
    assert {reason.code for reason in result.reasons} & (
        {code} if code else {"no_stone", "unfamiliar", "light"}
    )
    assert (result.prediction, result.plausible, result.classes, result.prototypes) == (None, [], [], [])
    assert all(tile.reason and not tile.used for tile in result.tiles)
    assert demo.sheet(picture, result).startswith(b"\x89PNG")


def test_unseen_phantoms_are_named_with_boxes_on_the_stone(quick):
    cases = [(label, phantom([label], number)) for label in LABELS for number in range(5)]
    results = [quick(case.frame) for _, case in cases]
    named = [
        (r.prediction.label, label) for r, (label, _) in zip(results, cases, strict=True) if r.prediction
    ]
    assert len(named) >= 0.85 * len(cases)
    assert all(found == label for found, label in named)
    hits = [
        case.mask[centre(p.box)] > 0
        for r, (_, case) in zip(results, cases, strict=True)
        for p in r.prototypes[:3]
    ]
    assert np.mean(hits) >= 0.9


def test_two_type_stones_are_mixed_with_shares_and_places(quick):
    pairs = [(first, second) for first in LABELS for second in LABELS if first < second]
    told = 0
    for pair in pairs:
        frame, mask = phantom(pair, 0)
        result = quick(frame)
        if {part.label for part in result.mixture} != set(pair):
            continue
        told += 1
        assert (result.status, result.prediction, result.reasons[0].code) == ("uncertain", None, "mixed")
        assert set(pair) <= set(result.plausible)
        for part in result.mixture:
            own = mask == (255 if part.label == pair[0] else 128)
            assert part.share == pytest.approx(own.sum() / (mask > 0).sum(), abs=0.25)
            assert own[centre(part.boxes[0])]
    assert told >= 0.8 * len(pairs)


@pytest.mark.parametrize("scale", [0.6, 1.5])
def test_the_answer_does_not_depend_on_the_resolution(quick, frame, scale):
    resized = resize(frame, round(frame.shape[1] * scale), round(frame.shape[0] * scale))
    assert quick(resized).prediction.label == "CYS"


def test_real_frames_without_a_stone_get_no_answer(quick):
    paths = sorted(real_data("cystoscopy").glob("*/*.jpg"))[::10]
    assert len(paths) > 100
    assert np.mean([quick(path).status == "ok" for path in paths]) <= 0.02


def test_a_close_call_has_no_prediction():
    answer = decide(np.array([5.0, 4.5, 0, 0, 0, 0]), read_bundle(DEMO).manifest)
    assert (answer.status, answer.prediction, answer.plausible) == ("uncertain", None, ["WW", "WD"])
    assert [reason.code for reason in answer.reasons] == ["close_call"]


def test_a_frame_whose_tiles_fail_in_many_ways_is_rejected_with_a_reason(demo, monkeypatch):
    faults = cycle(list(ReasonCode)[2:])
    monkeypatch.setattr("lithoscope.decide.screening._tile_fault", lambda *_: next(faults))
    tissue = phantom([], 1).frame
    for answer in (demo.classify(tissue), demo.classify_case([tissue])):
        assert answer.status == "rejected"
        assert answer.reasons
