"""The temperature, the threshold for `plausible`, and a type's threshold for `ok`, from held-out results."""

from collections.abc import Mapping

import numpy as np

from lithoscope.decide.verdict import LEAST_CONFIDENT
from lithoscope.image.arrays import FloatArray, softmax
from lithoscope_training.calibration.bounds import CONFIDENCE, Outcomes, specimens_needed

NEVER_OK = 1.0
_TEMPERATURES = np.geomspace(0.05, 50, 400)
_FIRST_SHARE = 0.5  # of a type's answers pass the first threshold that is tested,
_FIRST_ERRORS = (2, 20)  # or as many as leave room for the first of these errors, and at most the second
_STEPS = 60  # in the number of errors that a threshold has room for


def fit_temperature(logits: FloatArray, truth: FloatArray, weights: FloatArray) -> float:
    """The temperature of least log loss. The `weights` add up to the number of specimens.

    The targets are softened as Platt's are: on n specimens that are all right, the unsoftened loss
    would fall for ever, and promise a certainty that n specimens cannot show.
    """
    (count, classes), specimens = logits.shape, weights.sum()
    targets = np.full(logits.shape, 1 / ((specimens + 2) * (classes - 1)))
    targets[np.arange(count), truth] = (specimens + 1) / (specimens + 2)
    losses = [-weights @ (targets * np.log(softmax(logits / t) + 1e-300)).sum(axis=1) for t in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(losses)])


def fit_plausible(true_probabilities: FloatArray, weights: FloatArray, rate: float) -> float:
    """The conformal threshold: ruling out the classes below it loses the truth at most at `rate`.

    Each of n specimens weighs 1 / (n + 1), and the next one counts as lost.
    A class that is more probable than the rate itself is never ruled out.
    """
    order = np.argsort(true_probabilities)
    weights = weights[order]
    lost = (1 + np.cumsum(weights) - weights) / (weights.sum() + 1)  # with the threshold at each answer
    allowed = true_probabilities[order][lost <= rate + 1e-9]
    return float(min([rate, *(allowed[-1:] if len(allowed) else true_probabilities)]))


def fit_types(answers: Mapping[str, tuple[FloatArray, Outcomes]], rate: float) -> dict[str, float]:
    """By label, the threshold of each type that may be named, from the answers that would name it.

    Several doubtful types would add up their risks. So a type's test is stricter by as much as its answers
    are fewer than the commonest type's, not counting the types that have passed at every threshold.
    """
    by_type: dict[str, float] = {}
    doubtful = {label: found.weights.sum() for label, (_, found) in answers.items() if found.count}
    while doubtful:
        most = max(doubtful.values())
        by_type |= {
            label: fit_confident(*answers[label], rate, size / most) for label, size in doubtful.items()
        }
        if all(by_type[label] > LEAST_CONFIDENT for label, size in doubtful.items() if size == most):
            break
        doubtful = {label: size for label, size in doubtful.items() if by_type[label] > LEAST_CONFIDENT}
    return {label: least for label, least in by_type.items() if least < NEVER_OK}


def fit_confident(probabilities: FloatArray, outcomes: Outcomes, rate: float, share: float = 1.0) -> float:
    """The least probability at which one type may be named. Its test takes this `share` of the usual risk.

    The thresholds are tested from strict to lax, and the first that fails ends the search. That is the fixed
    sequence of Learn then Test (Angelopoulos et al., arXiv 2110.01052): however many are tried, the chance
    of passing one that does not keep the rate is that of a single test.
    """
    least = NEVER_OK
    for threshold in _candidates(probabilities, outcomes.weights, rate):
        if outcomes[probabilities >= threshold].p_value(rate) > share * (1 - CONFIDENCE):
            break
        least = threshold
    return least


def _candidates(probabilities: FloatArray, weights: FloatArray, rate: float) -> list[float]:
    """Thresholds in falling order. No answer's truth enters.

    A test on few answers fails by chance, and would end the sequence. So it does not begin with the fewest,
    and goes on only to those numbers of answers that leave room for a further error.
    """
    order = np.argsort(-probabilities)
    passing = np.cumsum(weights[order]).round(9)
    if not len(passing):
        return []
    total = passing[-1]
    errors = np.unique(np.geomspace(1, 1 + rate * total, _STEPS).astype(int) - 1)
    sizes = np.array([specimens_needed(rate, wrong) for wrong in errors.tolist()], float)
    sizes = sizes[sizes <= total]
    fewest, most = (specimens_needed(rate, wrong) for wrong in _FIRST_ERRORS)
    first = min(total, max(fewest, _FIRST_SHARE * total), most)
    if (weights == 1).all():  # answers that give no room for a whole error more can only do harm
        first = max(sizes[sizes <= first], default=first)
    last = np.linspace(max([first, *sizes]), total, 8)
    reached = passing.searchsorted(np.concatenate([[first], sizes[sizes > first], last]))
    ranked = probabilities[order]
    counts = np.searchsorted(-ranked, -ranked[reached], side="right")  # equal answers pass together
    # Just above the surest answer that is left out: those that pass are then a fair sample of what will.
    levels = np.append(np.nextafter(ranked, 2), LEAST_CONFIDENT)
    return [level for level in np.unique(levels[counts])[::-1].tolist() if level < 1]
