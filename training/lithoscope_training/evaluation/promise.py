"""Whether a model keeps its promise, by tests that stay valid however often they are looked at.

Take a patient's share x of wrong `ok` answers, the promised error rate r, and another rate q. The
likelihood ratio x q/r + (1 − x)(1 − q)/(1 − r) has a mean of at most 1 while the true rate lies on the other
side of r than q does. So its product over patients is a supermartingale, and so is any average of such
products. By Ville's inequality, that ever reaches 1/α with a probability of at most α.
"""

from typing import Any

import numpy as np

from lithoscope.image.arrays import FloatArray
from lithoscope_training.evaluation.outcomes import NO_DATE, Judged, Rows

_ENOUGH = np.log(20)  # α is 5%
_STEPS = (np.arange(40) + 0.5) / 40  # the values of q lie between r and 0, or between r and 1
_MONTHS = 12  # after which a fall is expected, on average
_MORE = np.unique(np.geomspace(1, 5000, 200).round())  # patients, that a forecast tries


def judge_promise(rows: Rows, rate: float) -> dict[str, Any]:
    """For one model's rows. A verdict of `broken` may rest on one `type`, and on the months `since` one.

    The evidence against is an average. Half of its weight is on all answers, and half on those of each type.
    Half is on the whole study, and half on each later start, so that good months do not hide a fall.
    """
    given, classes = [one for one in rows if one.named], list(rows[-1].classes if rows else ())
    visits, named = _first_visits(given), [None, *classes]
    months, month_of = np.unique([_month(visit[0]) for visit in visits], return_inverse=True)
    answers, wrong = np.zeros((2, len(visits), len(named)))  # the first column is for all types
    for patient, one in ((patient, one) for patient, visit in enumerate(visits) for one in visit):
        for k in (0, named.index(one.named)):
            answers[patient, k] += 1
            wrong[patient, k] += one.outcome == "wrong"
    errors = np.where(answers, wrong / answers.clip(1), rate)  # at which the ratio is 1
    worse, better = rate + (1 - rate) * _STEPS**2, rate * _STEPS

    kept = _log_ratios(errors[:, 0], rate, better).sum(axis=0)
    since_start = np.arange(len(months))[:, None] <= month_of  # months × patients
    # Months × types × other rates.
    broken = np.stack([since_start @ _log_ratios(own, rate, worse) for own in errors.T], axis=1)
    starts = np.append(1, (1 - 1 / _MONTHS) ** np.arange(len(months)) / _MONTHS)[: len(months)] / 2
    broken += np.log(np.outer(starts, [0.5, *(0.5 / len(classes) for _ in classes)]))[..., None]

    verdict, label, since, more = "too_few", None, None, None
    if visits and np.logaddexp.reduce(terms := _log_mean(broken), axis=None) >= _ENOUGH:
        start, k = np.argwhere(terms == terms.max())[0]
        verdict, label, since = "broken", named[k], str(months[start]) if start else None
        given = [one for one in given if label in (None, one.named) and _month(one) >= (since or "")]
    elif _log_mean(kept) >= _ENOUGH:
        verdict = "kept"
    elif visits:  # if the errors go on as they are, drawn a little towards the promise
        error = (errors[:, 0].sum() + rate) / (len(visits) + 1)
        expected = np.outer(_MORE, [1 - error, error])  # further patients that are right, and wrong
        sides = (kept, better), (broken[0, 0], worse)
        then = np.max([_log_mean(now + expected @ _log_ratios(np.arange(2), rate, q)) for now, q in sides], 0)
        if enough := _MORE[then >= _ENOUGH].tolist():
            more = int(float(f"{enough[0] * len(rows) / len(visits):.2g}"))
    return {
        "verdict": verdict,
        "error_rate": rate,
        "type": label,
        "since": since,
        "answers": len(given),
        "right": sum(one.outcome == "right" for one in given),
        "more_stones": more,
    }


def _first_visits(given: Rows) -> list[list[Judged]]:
    """Each patient's `ok` answers of one day. Later ones are not independent, nor may they alter a factor."""
    visits: dict[str, list[Judged]] = {}
    for one in sorted(given, key=lambda one: (_month(one), str(one.truth.day))):
        own = visits.setdefault(one.truth.patient, [])
        if not own or (_month(one), one.truth.day) == (_month(own[0]), own[0].truth.day):
            own.append(one)
    return list(visits.values())


def _month(one: Judged) -> str:
    return "" if one.month == NO_DATE else one.month


def _log_ratios(errors: FloatArray, rate: float, others: FloatArray) -> FloatArray:
    """Patients × other rates."""
    shares = errors[:, None]
    return np.asarray(np.log(shares * others / rate + (1 - shares) * (1 - others) / (1 - rate)))


def _log_mean(logs: FloatArray) -> FloatArray:
    return np.asarray(np.logaddexp.reduce(logs, axis=-1) - np.log(logs.shape[-1]))


def promise_in_words(promise: dict[str, Any], unit: str) -> str:
    if not promise["answers"]:
        return f"The promise cannot be tested, since none of the {unit} got an ok answer."
    where = f" for {promise['type']}" * bool(promise["type"])
    where += f" since {promise['since']}" * bool(promise["since"])
    more = f"about {promise['more_stones']:,} more" if promise["more_stones"] else "thousands more"
    lead = {
        "kept": "The promise is being kept",
        "broken": f"The promise is broken{where}",
        "too_few": f"It takes {more} {unit} to tell whether the promise is kept",
    }[promise["verdict"]]
    return (
        f"{lead}: {promise['right']} of {promise['answers']} ok answers were right, "
        f"where {100 * (1 - promise['error_rate']):g}% is promised."
    )
