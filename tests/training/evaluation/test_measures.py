"""The evaluation's statistics, on inputs whose answers are known."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from lithoscope_training.data.samples import Sample
from lithoscope_training.evaluation import measures, stills
from lithoscope_training.evaluation.intervals import Bootstrap, area_under_curve, share
from lithoscope_training.evaluation.latent import distances, frechet_distance, knn_accuracy
from lithoscope_training.evaluation.outcomes import BriefAnswer, Truth
from lithoscope_training.evaluation.stills import Record
from support.outcomes import answer


def sample(group, label="a"):
    return Sample(Path(), label, f"g{group}")


def record(label, leader, probability=0.9, group=0):
    """Only a and b have any probability. It is `ok` from 0.8, and rejected without a leader."""
    brief = BriefAnswer(**answer(leader, probability, "ab", ok=probability >= 0.8))
    truth, kinds = Truth("", f"g{group}", label), {name: name for name in "abc"}
    return Record(truth, brief, "model", kinds, None, sample(group, label), None, {})


RECORDS = [
    *(record("a", "a", 0.9, group) for group in range(3)),
    record("a", "b", 0.9, 3),
    record("a", None, group=4),
    record("a", "b", 0.62, 3),
    record("b", "b", 0.62, 5),
    record("b", "a", 0.62, 6),
]


def test_scores_count_a_rejection_as_wrong():
    scores = measures.score(RECORDS)
    assert scores["confusion"] == [[3, 2, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0]]
    expected = {
        "accuracy": 4 / 8,
        "ok": 4 / 8,
        "accuracy_when_ok": 3 / 4,
        "rejected": 1 / 8,
        "coverage": 6 / 8,
    }
    assert {name: scores[name]["value"] for name in expected} == expected
    assert measures.score(RECORDS[:7])["balanced_accuracy"]["value"] == 0.75
    theirs = precision_recall_fscore_support(
        [r.sample.label for r in RECORDS], [r.leader or "" for r in RECORDS], labels=["a", "b"]
    )
    for name, values in zip(("precision", "recall", "f1"), theirs, strict=False):
        assert [scores["classes"][label][name]["value"] for label in "ab"] == pytest.approx(values)
        assert scores["classes"]["c"][name]["value"] is None


def test_calibration_the_error_curve_and_the_worst_mistakes():
    measured = measures.calibration_error(RECORDS)
    assert measured["mce"] == pytest.approx(0.62 - 1 / 3)
    assert measured["ece"] == pytest.approx((4 * 0.15 + 3 * measured["mce"]) / 7)
    curve = [(point["answered"], point["error"]) for point in measures.error_curve(RECORDS)]
    assert np.allclose(curve, [(4 / 8, 1 / 4), (7 / 8, 3 / 7)])
    assert stills.worst_mistakes(RECORDS) == [RECORDS[3], RECORDS[7]]


def test_copies_within_a_group_do_not_narrow_an_interval():
    hits = np.arange(40) % 2 == 0
    for measure in (share, lambda values, groups: Bootstrap(groups).mean(values)):
        once = measure(hits, np.arange(40))["interval"]
        assert measure(hits.repeat(25), np.arange(1000) // 25)["interval"] == once
        assert once == pytest.approx([0.345, 0.655], abs=0.03)  # ± 1.96 √(¼ / 40)


def test_few_groups_promise_no_certainty():
    right = np.ones(30, bool)
    assert share(right, np.arange(30) % 5)["interval"] == pytest.approx([0.025**0.2, 1])
    assert share(right, [0] * 30)["interval"] == pytest.approx([0.025, 1])
    assert Bootstrap([0] * 30).mean(right) == {"value": 1, "interval": None}


def test_the_area_under_the_curve_is_scikit_learns():
    rng = np.random.default_rng(0)
    right = rng.random(60) < 0.7
    values = rng.normal(2 * right).round()
    area = area_under_curve(values, right, Bootstrap(range(60)))
    assert area["value"] == pytest.approx(roc_auc_score(right, values))
    assert 0.5 < area["interval"][0] < area["value"] < area["interval"][1]


def test_the_frechet_distance_is_the_textbooks():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(30, 4)), rng.normal(1, 1, (50, 4)) @ rng.normal(size=(4, 4))
    one, two = np.cov(first.T), np.cov(second.T)
    expected = ((first.mean(0) - second.mean(0)) ** 2).sum() + np.trace(one + two - 2 * sqrtm(one @ two))
    assert frechet_distance(first, second) == pytest.approx(expected)


def test_neighbours_by_group_are_not_fooled_by_near_copies():
    groups = np.arange(200) // 10
    samples, cells = [sample(g, "ab"[g % 2]) for g in groups], groups[:, None].astype(float)
    assert knn_accuracy(cells, samples, [str(n) for n in range(200)])["value"] == 1
    assert knn_accuracy(cells, samples, [s.specimen for s in samples])["value"] < 0.5
    assert distances(np.array([[0], [1], [5]]), np.array(list("aab"))) == {"within": 1, "between": 4.5}
