import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lithoscope.image.arrays import softmax
from lithoscope_training.calibration.bounds import Outcomes, specimens_needed
from lithoscope_training.calibration.run import _bands
from lithoscope_training.calibration.thresholds import (
    NEVER_OK,
    fit_confident,
    fit_plausible,
    fit_temperature,
    fit_types,
)


def draw(rng, count, sharpness=2.0):
    """Logits that are calibrated by construction, and labels drawn from them."""
    logits = sharpness * rng.standard_normal((count, 4))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def outcomes(right, groups=None):
    groups = np.arange(len(right)) if groups is None else groups
    return Outcomes(np.asarray(right, bool), groups, groups, 1 / np.bincount(groups)[groups])


def every(count):
    return np.ones(count, bool)


@pytest.mark.parametrize("factor", [0.3, 4])
def test_the_temperature_undoes_a_known_miscalibration(factor):
    logits, truth = draw(np.random.default_rng(0), 3000)
    assert fit_temperature(factor * logits, truth, np.ones(3000)) == pytest.approx(factor, rel=0.1)


def test_many_frames_of_a_few_specimens_do_not_buy_certainty():
    logits = np.array([[9.0, 0], [0, 9.0]] * 400)
    temperature = fit_temperature(logits, np.array([0, 1] * 400), np.full(800, 0.01))
    assert softmax(logits / temperature).max() == pytest.approx(0.9, abs=0.01)


def test_the_plausible_set_keeps_its_rate_on_new_specimens():
    rng, lost = np.random.default_rng(0), []
    for _ in range(400):
        # Specimens differ in difficulty, and the easy ones have the most images.
        ease = rng.uniform(0.02, 0.5, 21)
        groups = np.repeat(np.arange(21), (ease * 60).astype(int))
        true, seen = ease[groups] * rng.uniform(0.5, 1, len(groups)), groups < 20
        weights = outcomes(true[seen], groups[seen]).weights
        lost.append((true[~seen] < fit_plausible(true[seen], weights, 0.1)).mean())
    assert 0.04 < np.mean(lost) < 0.125


@given(st.integers(5, 200), st.floats(0, 0.9))
def test_on_independent_answers_the_test_is_the_binomial_one(count, share):
    wrong = int(share * count)
    assert outcomes(np.arange(count) >= wrong).p_value(0.2) == pytest.approx(
        stats.binom.cdf(wrong, count, 0.2)
    )


def test_more_frames_of_the_same_specimens_prove_no_more():
    right = np.arange(10) > 0
    copies = outcomes(right.repeat(50), np.arange(10).repeat(50))
    assert copies.p_value(0.2) == pytest.approx(outcomes(right).p_value(0.2))


def test_specimens_that_go_wrong_by_patient_prove_less():
    right, specimens = np.arange(60) >= 6, np.arange(60)
    assert (
        outcomes(right).p_value(0.2)
        < 0.05
        < Outcomes(right, specimens, specimens // 6, np.ones(60)).p_value(0.2)
    )


def test_a_few_frames_of_each_specimen_prove_less_since_the_next_may_be_wrong_in_all():
    found = outcomes(every(100), np.arange(20).repeat(5))
    assert found.p_value(0.2) < 0.05 < found[np.arange(100) % 5 == 0].p_value(0.2)


def test_the_threshold_keeps_its_rate_on_new_groups_where_the_observed_mean_would_not():
    rng, kept, naive = np.random.default_rng(0), [], []

    def answers(groups):
        group = np.arange(groups).repeat(8)
        sureness = rng.uniform(0.7, 1, groups)[group]
        return sureness, rng.random(groups)[group] < 1 - 1.6 * (1 - sureness), group

    future, future_right, _ = answers(5000)
    for _ in range(600):
        sureness, right, group = answers(60)
        threshold = fit_confident(sureness, outcomes(right, group), 0.2)
        kept.append(threshold == NEVER_OK or future_right[future >= threshold].mean() >= 0.8)
        order = np.argsort(-sureness)
        enough = np.cumsum(right[order]) >= 0.8 * np.arange(1, 481)
        observed = min(sureness[order][enough], default=sureness.max())
        naive.append(future_right[future >= observed].mean() >= 0.8)
    assert np.mean(kept) >= 0.95 > 0.7 > np.mean(naive)


@pytest.mark.parametrize(("specimens", "frames"), [(20, 1), (60, 4), (200, 1)])
def test_a_model_that_just_misses_its_rate_is_passed_in_at_most_one_run_in_twenty(specimens, frames):
    """The hardest case, in which every threshold is a little too lax."""
    rng, group, runs = np.random.default_rng(0), np.arange(specimens).repeat(frames), 2000
    passed = sum(
        fit_confident(
            rng.uniform(0.7, 1, len(group)),
            outcomes((rng.random(specimens) < 0.795)[group], group),
            0.2,
        )
        < NEVER_OK
        for _ in range(runs)
    )
    assert passed <= 0.05 * runs


@pytest.mark.parametrize("patients", [30, 160, 640])
def test_in_a_department_a_type_is_named_wrongly_in_at_most_one_run_in_twenty(patients):
    """The model takes its types to be equally common, so its answers for rare ones are often wrong."""
    rng, runs, wrongly, within = np.random.default_rng(0), 100, 0, []

    def answers(count):
        truth = rng.choice(6, count, p=[0.55, 0.2, 0.12, 0.07, 0.04, 0.02])
        scores = softmax(2.4 * (rng.standard_normal((count, 6)) + 2.4 * np.eye(6)[truth]))
        leaders, sureness = scores.argmax(axis=1), scores.max(axis=1)
        owns = (leaders == np.c_[:6]) & (sureness >= 2 / 3)
        return {k: (sureness[own], outcomes((leaders == truth)[own])) for k, own in enumerate(owns)}

    future = answers(50_000)
    assert future[5][1].error > 0.4 > 0.15 > np.mean(~np.concatenate([f.right for _, f in future.values()]))
    for _ in range(runs):
        accuracies, seen = [], answers(patients)
        for k, least in fit_types(seen, 0.2).items():
            (sureness, found), (later, fared) = seen[k], future[k]
            accuracies.append(1 - fared[later >= least].error)
            low, high = found[sureness >= least].record().interval
            within.append(low <= accuracies[-1] <= high)
        wrongly += min(accuracies, default=1) < 0.8
    assert wrongly <= 0.05 * runs
    assert len(within) > runs / 4
    assert np.mean(within) >= 0.95


def test_with_many_specimens_the_threshold_comes_close_to_the_rate():
    logits, truth = draw(np.random.default_rng(0), 4000)
    leading, right = softmax(3 * logits).max(axis=1), logits.argmax(axis=1) == truth  # overconfident
    threshold = fit_confident(leading, outcomes(right), 0.1)
    assert 0.91 <= right[leading >= threshold].mean() < 0.93


def test_the_specimens_that_are_needed_suffice_and_one_fewer_do_not():
    assert [specimens_needed(0.2, wrong) for wrong in range(3)] == [14, 22, 30]
    for wrong in range(3):
        few, enough = (outcomes(np.arange(specimens_needed(0.2, wrong) + more) >= wrong) for more in (-1, 0))
        found = [fit_confident(np.full(len(one.right), 0.9), one, 0.2) for one in (few, enough)]
        assert found == [NEVER_OK, 2 / 3]


def test_a_rarer_type_takes_less_risk_while_a_commoner_one_is_in_doubt():
    def named(wrong):
        common, rare = outcomes(np.arange(100) >= wrong), outcomes(every(15))
        return list(fit_types({"a": (np.full(100, 0.9), common), "b": (np.full(15, 0.9), rare)}, 0.2))

    assert (named(5), named(18)) == (["a", "b"], [])


def test_one_unsure_error_costs_only_the_answers_below_it():
    sureness = np.linspace(0.99, 0.7, 20)
    assert sureness[18] < fit_confident(sureness, outcomes(np.arange(20) != 18), 0.2) < sureness[17]


def test_a_model_that_is_often_wrong_gets_no_ok():
    assert fit_confident(np.full(200, 0.9), outcomes(np.arange(200) % 2), 0.2) == NEVER_OK


def test_bands_count_specimens():
    leading = np.repeat([0.95, 0.8], [48, 25]).repeat(3)
    right = np.concatenate([np.arange(48) < 41, np.arange(25) < 20]).repeat(3)
    bands = _bands(leading, every(219), outcomes(right, np.arange(73).repeat(3)), ok=True)
    assert [(band.least, band.record.right, band.record.of) for band in bands] == [(0, 20, 25), (0.9, 41, 48)]
    assert bands[-1].record.interval == pytest.approx(
        stats.betabinom.ppf([0.025, 0.975], 50, [41, 42], [8, 7]) / 50
    )


def test_a_record_without_answers_promises_nothing():
    record = outcomes(every(30))[~every(30)].record()
    assert (record.right, record.of, record.interval) == (0, 0, (0, 1))


def test_specimens_with_many_frames_keep_their_sure_answers_although_all_together_would_fail():
    sureness, specimens = np.tile(np.linspace(0.7, 1, 20), 60), np.arange(60).repeat(20)
    found = outcomes(sureness > 0.76, specimens)
    assert found.p_value(0.2) > 0.05
    assert 0.7 < fit_confident(sureness, found, 0.2) < 0.8
