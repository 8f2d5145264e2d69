"""The intervals by stone, and when a model is called better."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lithoscope_training.evaluation.intervals import paired, share
from lithoscope_training.evaluation.study import weigh
from support.outcomes import row


def stones(outcomes, each=1):
    """A letter for each patient."""
    return [row(letter, patient) for patient, letter in enumerate(outcomes) for _ in range(each)]


@pytest.mark.parametrize("hits", [0, 1, 7, 20])
def test_a_count_has_the_exact_interval_of_its_patients(hits):
    exact = stats.binomtest(hits, 20).proportion_ci()
    for each in (1, 5):
        patients = np.arange(20).repeat(each)
        assert share((patients < hits).tolist(), patients.tolist())["interval"] == pytest.approx(exact)


@given(st.lists(st.sampled_from([0, 1, 1, 1, 4, 5, -1, -4]), min_size=1, max_size=11))
def test_the_paired_interval_leaves_out_zero_when_the_exact_test_does(differences):
    flipped = np.array(list(product((1, -1), repeat=len(differences)))) @ differences
    chance = np.mean(flipped >= sum(differences))
    estimate = paired(differences, list(range(len(differences))), most=5)
    low, high = estimate["interval"]
    assert low <= estimate["value"] <= high
    assert low < high
    assert (low > 0) == (chance < 0.025) or abs(chance - 0.025) < 0.004


@pytest.mark.parametrize(
    ("old", "new", "each", "verdict"),
    [
        ("-" * 6, "r" * 6, 1, "better"),
        ("w" * 5, "r" * 5, 1, "too_few"),
        ("w" * 5, "r" * 5, 40, "too_few"),  # many stones, but few patients
        ("r" * 20, "-" * 20, 1, "worse"),
        ("r" * 20 + "-" * 40, "r" * 40 + "w" * 20, 1, "worse"),  # more right answers do not pay for these
        ("r" * 10 + "w" * 20, "r" * 10 + "-" * 20, 1, "better"),
        ("r" * 10 + "w" * 20, "-" * 30, 1, "too_few"),  # silence is not called better
        ("-" * 30, "r" * 10 + "w" * 20, 1, "worse"),
        ("-" * 30, "-" * 30, 1, "too_few"),
    ],
)
def test_the_verdict(old, new, each, verdict):
    assert weigh(stones(old, each), stones(new, each), "stones")["verdict"] == verdict


def test_the_sentence_on_a_model_that_never_answers():
    sentence = weigh(stones("rww"), stones("---"), "stones")["sentence"]
    assert sentence.startswith("There are too few answered stones to tell")


@pytest.mark.parametrize("patients", [3, 10, 30])
def test_equal_models_are_seldom_called_different(patients):
    rng, trials = np.random.default_rng(patients), 100
    drawn = rng.choice(list("rw-"), (trials, 2, patients), p=[0.5, 0.15, 0.35])
    verdicts = [weigh(stones(old, 3), stones(new, 3), "stones")["verdict"] for old, new in drawn]
    assert trials - verdicts.count("too_few") <= stats.binom.ppf(0.95, trials, 0.05)
