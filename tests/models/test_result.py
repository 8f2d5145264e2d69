"""The contract of a result, on the demo."""

import base64
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lithoscope
from lithoscope.bundle.folder import DEMO, find_manifest
from lithoscope.drawing.canvas import STRIP, WARNING, from_png
from lithoscope.explain.boxes import evidence_box
from lithoscope.image.arrays import softmax
from lithoscope.image.geometry import Box, edges, intersect, whole
from support.dicoms import dataset, to_bytes
from support.pictures import centre, encode, phantom, with_orientation

_OWNERS = [prototype.label for prototype in find_manifest(DEMO).prototypes]
PROTOTYPES, CYSTINE = len(_OWNERS), _OWNERS.count("CYS")


@pytest.fixture(scope="module")
def result(demo, frame):
    return demo.classify(frame)


def test_the_prediction_names_the_stone(result):
    assert (result.status, result.reasons, result.plausible) == ("ok", [], ["CYS"])
    assert (result.prediction.name, result.prediction.subtype) == ("Cystine", "Va")
    assert result.model.demo


def test_contributions_add_up_to_the_logits_and_those_to_the_probabilities(result):
    for score in result.classes:
        total = sum(prototype.contributions[score.label] for prototype in result.prototypes)
        assert score.logit == pytest.approx(score.bias + total, abs=1e-9)
    logits = np.array([score.logit for score in result.classes])
    assert [score.probability for score in result.classes] == pytest.approx(softmax(logits))
    assert list(logits) == sorted(logits, reverse=True)


def test_all_prototypes_come_in_order_of_contribution(result):
    contributions = [prototype.contribution for prototype in result.prototypes]
    assert contributions == sorted(contributions, reverse=True)
    assert contributions == [prototype.contributions["CYS"] for prototype in result.prototypes]
    assert len({prototype.id for prototype in result.prototypes}) == PROTOTYPES


def test_the_heatmap_peaks_on_the_stone_and_is_null_off_it(result):
    mask, heatmap = phantom(["CYS"], 1).mask, result.prototypes[0].heatmap
    values = np.array(heatmap.values, float)
    rows, columns = np.nonzero(~np.isnan(values))
    y = heatmap.box.y + (rows + 0.5) * heatmap.box.height / len(values)
    x = heatmap.box.x + (columns + 0.5) * heatmap.box.width / values.shape[1]
    assert (mask[y.astype(int), x.astype(int)] > 0).mean() > 0.85
    left, top, right, bottom = edges(heatmap.box)
    assert np.isnan(values).any()
    assert mask[top:bottom, left:right].sum() > 0.95 * mask.sum()


@pytest.mark.parametrize(
    ("choice", "overlays", "least"), [("none", 0, 0), ("top", 3, CYSTINE), ("all", PROTOTYPES, PROTOTYPES)]
)
def test_the_options_choose_descriptors_and_overlays(demo, frame, result, choice, overlays, least):
    chosen = demo.classify(frame, descriptors=choice, overlays=choice)
    assert chosen.classes == result.classes
    assert [bool(p.overlay_png) for p in chosen.prototypes] == [True] * overlays + [False] * (
        PROTOTYPES - overlays
    )
    described = [p for p in chosen.prototypes if p.descriptors.local]
    assert len(described) >= least
    assert sum(p.label == "CYS" for p in described) == min(CYSTINE, least)
    for prototype in chosen.prototypes:
        assert (
            (prototype.sentence is None)
            == (prototype.descriptors.agreement is None)
            == (prototype not in described)
        )


def test_agreement_is_the_cosine_of_local_and_global(result):
    pair = json.loads(result.model_dump_json())["prototypes"][0]["descriptors"]
    local, overall = (np.array(list(pair[name].values())) for name in ("local", "global"))
    assert pair["agreement"] == pytest.approx(
        local @ overall / np.linalg.norm(local) / np.linalg.norm(overall)
    )


def test_the_same_picture_gives_the_same_result_however_it_comes(demo, frame, result, tmp_path):
    (tmp_path / "misnamed.jpg").write_bytes(encode(frame, "TIFF"))
    for source in (tmp_path / "misnamed.jpg", with_orientation(frame, 6), to_bytes(dataset(frame))):
        assert demo.classify(source) == result


def test_every_picture_of_the_demo_carries_the_warning_strip(demo, frame, result):
    overlay, sheet = (
        from_png(base64.b64decode(result.prototypes[0].overlay_png)),
        from_png(demo.sheet(frame, result)),
    )
    assert tuple(overlay[-STRIP, -1]) == tuple(sheet[0, 0]) == WARNING


def test_an_overlay_fills_the_stone_and_leaves_the_tissue_its_own_colour(demo):
    frame, mask = (part[:, 200:840][40:680] for part in phantom(["CYS"], 1))  # 640 px: not resized
    overlay = from_png(base64.b64decode(demo.classify(frame).prototypes[0].overlay_png))[:-STRIP]
    changed, tissue = (overlay != frame).any(axis=2), (mask == 0) & (frame.max(axis=2) > 60)
    assert changed[mask > 0].mean() > 0.7
    assert changed[tissue].mean() < 0.05


def test_a_region_of_interest_chooses_one_type_of_a_mixed_stone(demo):
    frame, mask = phantom(["WW", "STR"], 1)
    for label, value in (("WW", 255), ("STR", 128)):
        y, x = (int(np.median(axis)) for axis in np.nonzero(mask == value))
        roi = Box(x=x - 75, y=y - 75, width=150, height=150)
        result = demo.classify(frame, roi=(roi.x, roi.y, 150, 150), descriptors="none", overlays="none")
        assert result.classes[0].label == label
        assert mask[centre(result.prototypes[0].box)] == value
        assert intersect(result.prototypes[0].box, roi)


@pytest.mark.parametrize(
    "option", [{"descriptors": "some"}, {"input": "tile"}, {"roi": (1, 2, 3)}, {"roi": (0, 0, 0, 5)}]
)
def test_a_bad_option_is_named(demo, frame, option):
    with pytest.raises(lithoscope.InputError, match=next(iter(option))):
        demo.classify(frame, **option)


def test_a_box_keeps_to_the_peak_that_holds_the_best_cell():
    similarity = np.zeros((7, 7))
    similarity[1, 1], similarity[5, 5] = 4.0, 3.9
    box = evidence_box(similarity, np.ones((7, 7), bool), 8, Box(x=100, y=200, width=700, height=700))
    assert edges(box) == pytest.approx((200, 300, 300, 400), abs=30)


@settings(max_examples=20)
@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from(["auto", "frame", "patch"]))
def test_any_crop_gives_a_sheet_and_boxes_inside_it(demo, frame, width, height, kind):
    y, x = (int(axis.mean()) for axis in np.nonzero(phantom(["CYS"], 1).mask))
    crop = frame[max(0, y - height // 2) :, max(0, x - width // 2) :][:height, :width]
    result = demo.classify(crop, input=kind, descriptors="none")
    boxes = [tile.box for tile in result.tiles] + [
        b for p in result.prototypes for b in (p.box, p.heatmap.box)
    ]
    assert all(intersect(box, whole(crop)) == box for box in boxes)
    assert demo.sheet(crop, result).startswith(b"\x89PNG")
