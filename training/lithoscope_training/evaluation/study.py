"""A study: the stones that were judged and those that were not, its numbers, and its paired comparisons."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lithoscope.io.spelling import fold
from lithoscope.stones import matching_classes
from lithoscope_training.evaluation.intervals import paired, share
from lithoscope_training.evaluation.measures import Numbers, grouped, measure
from lithoscope_training.evaluation.outcomes import NO_DATE, Judged, Rows, Table
from lithoscope_training.evaluation.promise import judge_promise, promise_in_words

UNUSABLE = "Its files cannot be used."
# In right answers. At 9, a model at the default error rate would only tie with one that never answers.
WRONG_COSTS = 4


def number(count: int, plural: str) -> str:
    return f"{count} {plural.removesuffix('s') if count == 1 else plural}"


@dataclass
class Flow:
    """What was recorded, and is not judged. It counts procedures, or the cases of labelled data."""

    recorded: int
    excluded: Counter[str] = field(default_factory=Counter)  # by a cause that names nobody
    not_recorded: int | None = None  # of the procedures in the laboratory's sheet, if there is one
    details: list[str] = field(default_factory=list)  # for the page alone, since they name files


@dataclass
class Study:
    rows: list[Judged]  # one for each stone, from the model that served it
    flow: Flow
    model: str  # the one in use, whose promise is tested
    error_rate: float
    unit: str = "stones"
    others: list[Judged] = field(default_factory=list)  # of other models, for the same stones
    caveat: str = ""  # said before all else

    def numbers(self) -> Numbers:
        """They name no file, procedure or patient."""
        rows, flow = self.rows, self.flow
        promise = judge_promise([one for one in rows if one.model == self.model], self.error_rate)
        models = grouped(rows + self.others, lambda one: one.model)
        parts = {
            "months": grouped(rows, lambda one: one.month) if any(x.month != NO_DATE for x in rows) else {},
            "endoscopes": {} if flow.not_recorded is None else grouped(rows, lambda one: one.endoscope, fold),
            "models": models if len(models) > 1 else {},
        }
        return {
            "sentence": f"{self.caveat} {promise_in_words(promise, self.unit)}".strip(),
            "promise": {"model": self.model, **promise},
            "unit": self.unit,
            "flow": {
                "recorded": flow.recorded,
                "excluded": dict((+flow.excluded).most_common()),
                "judged": flow.recorded - flow.excluded.total(),
                "not_recorded": flow.not_recorded,
            },
            **measure(rows),
            **{name: {key: measure(own) for key, own in part.items()} for name, part in parts.items()},
            "surgeon": _beside_surgeon(rows),
            "surgeon_when_ok": _beside_surgeon([one for one in rows if one.named]),
        }

    def records(self) -> list[dict[str, object]]:
        """A row for each stone, from which the figures follow."""
        table, others = Table(self.rows), {(one.model, one.truth): one.outcome for one in self.others}
        probabilities = np.where(table.seen[:, None], table.probabilities, np.array(None)).tolist()
        models = sorted({model for model, _ in others})
        return [
            {
                "name": one.truth.name,
                "patient": one.truth.patient,
                "date": one.truth.day,
                "month": one.month,
                "endoscope": one.endoscope,
                "answered_at": one.answered_at,
                "reported": one.truth.reported,
                "composition": one.truth.composition or one.truth.label,
                "mixed": one.truth.mixed,
                "reference": table.reference[at],
                "model": one.model,
                "status": one.answer.status,
                "reason": one.reason,
                "leading": table.leader[at],
                "outcome": one.outcome,
                "mixture": "+".join(one.mixture),
                "guess": one.truth.guess,
                "guess_right": _guessed_right(one),
                **{f"p_{label}": probabilities[at][k] for k, label in enumerate(table.taught)},
                **{f"outcome_{model}": others.get((model, one.truth)) for model in models},
            }
            for at, one in enumerate(self.rows)
        ]


def weigh(old: Rows, new: Rows, unit: str, *, checked: bool = False) -> Numbers:
    """Of two models' rows for the same stones. `checked` says that neither learnt from these patients."""
    pairs, patients = list(zip(old, new, strict=True)), [one.truth.patient for one in old]
    right, wrong = (
        [(b.outcome == name) - (a.outcome == name) for a, b in pairs] for name in ("right", "wrong")
    )
    points = [gained - WRONG_COSTS * lost for gained, lost in zip(right, wrong, strict=True)]
    difference = {
        "points": paired(points, patients, most=1 + WRONG_COSTS),
        "right": paired(right, patients, most=1),
        "wrong": paired(wrong, patients, most=1),
    }
    low, high = difference["points"]["interval"] or (0, 0)
    before, after = (Counter(one.outcome for one in rows) for rows in (old, new))
    verdict = "better" if low > 0 and after["right"] else "worse" if high < 0 else "too_few"

    answered = "" if before["right"] and after["right"] else "answered "
    mixed = sum(one.truth.mixed for one in old)
    too_few = f"There are too few {answered}{unit} to tell which model is better"
    lead = too_few if verdict == "too_few" else f"The new model is {verdict}"
    sentence = (
        f"{lead}: of {number(len(old), unit)}"
        f"{' that neither has seen' * checked}{f' ({mixed} of them mixed)' * bool(mixed)}, "
        f"the new one got {after['right']} right and {after['wrong']} wrong, "
        f"and the old one {before['right']} right and {before['wrong']} wrong"
        f"{', though they may have learnt from some of these patients' * (not checked)}."
    )
    nothing = f"There are too few {unit} to tell: none is left that neither model has seen."
    return {
        "verdict": verdict,
        "sentence": sentence if old else nothing,
        "difference": difference,
        "changed": {"better": sum(step > 0 for step in points), "worse": sum(step < 0 for step in points)},
        "wrong_costs": WRONG_COSTS,
    }


def _guessed_right(one: Judged) -> bool | None:
    return bool(matching_classes(one.truth.main, [one.truth.guess])) if one.truth.guess else None


def _beside_surgeon(rows: Rows) -> Numbers | None:
    """The model's leading type against the surgeon's guess, on the stones that have one."""
    if not (rows := [one for one in rows if one.truth.guess]):
        return None
    patients, surgeon = [one.truth.patient for one in rows], [bool(_guessed_right(one)) for one in rows]
    model = [one.leads for one in rows]
    steps = [ours - theirs for ours, theirs in zip(model, surgeon, strict=True)]
    return {
        "count": len(rows),
        "model": share(model, patients),
        "surgeon": share(surgeon, patients),
        "difference": paired(steps, patients, most=1),
        "only_model": steps.count(1),
        "only_surgeon": steps.count(-1),
    }
