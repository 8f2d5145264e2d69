"""The measures of any rows of outcomes: all stones, a month's, an endoscope's, a model's, or stills."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from sklearn.metrics import confusion_matrix

from lithoscope.stones import NO_STONE, is_other_stone
from lithoscope_training.evaluation.intervals import Bootstrap, area_under_curve, estimate, share
from lithoscope_training.evaluation.outcomes import Judged, Rows, Table, right_classes

Numbers = dict[str, Any]
Row = TypeVar("Row")
_COMPONENT = 0.2  # the least share of a stone that counts as a component to be found
_STONE_BINS = 5
_POINTS = 100


def measure(rows: Rows) -> Numbers:
    """All that the report shows of these stones."""
    return {
        **(score(rows) or {}),
        **tally(rows),
        "calibration": calibration_error(rows, _STONE_BINS),
        "error_curve": error_curve(rows),
        "mixtures": mixtures(rows),
    }


def grouped(
    rows: Iterable[Row], value: Callable[[Row], str], spelling: Callable[[str], str] = str
) -> dict[str, list[Row]]:
    """In the order of their values. Those that have the same `spelling` are one."""
    groups, first = defaultdict(list), dict[str, str]()
    for one in sorted(rows, key=value):
        groups[first.setdefault(spelling(value(one)), value(one))].append(one)
    return dict(groups)


def commonest(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(sorted(filter(None, names))).most_common())


def tally(rows: Rows, *, partly: bool = False) -> Numbers:
    """With `partly`, that is the outcome of an `ok` for any of a stone's components, and none is right."""
    patients, answered = [one.truth.patient for one in rows], [bool(one.named) for one in rows]
    outcomes = np.array(["partly" if partly and _names_a_part(one) else one.outcome for one in rows], str)
    names = "partly" if partly else "right", "wrong", "uncertain", "rejected"
    return {
        "count": len(rows),
        "patients": len(set(patients)),
        "answered": share(answered, patients),
        **{name: share(outcomes == name, patients) for name in names},
        "wrong_when_answered": share(outcomes == "wrong", patients, answered),
        "taken_for": commonest(one.named for one, own in zip(rows, outcomes, strict=True) if own != "right"),
        "reasons": commonest(one.reason for one in rows if not one.named),
    }


def _names_a_part(one: Judged) -> bool:
    return bool(one.named) and (one.named in _present(one) or not one.truth.shares)


def _present(one: Judged) -> set[str]:
    """The classes of all that the laboratory found in the stone."""
    return {label for part in one.truth.shares for label in one.classes_for(part)}


def by_purity(rows: Rows) -> Numbers:
    """The stones of one type, taught or not, and apart from them the mixed ones and the stone-free cases."""
    mixed = [one for one in rows if one.truth.mixed]
    by_label = grouped((one for one in rows if not one.truth.mixed), lambda one: one.truth.label)
    stone_free = by_label.pop(NO_STONE, None)
    classes = {k: kind for one in rows for k, kind in one.classes.items() if not is_other_stone(k)}
    taught = {label: bool(right_classes(label, classes)) if classes else None for label in by_label}
    untaught = [one for label, own in by_label.items() if taught[label] is False for one in own]
    return tally([one for own in by_label.values() for one in own]) | {
        "labels": {label: {"taught": taught[label], **tally(own)} for label, own in by_label.items()},
        "untaught": tally(untaught) if untaught else None,
        "mixed": tally(mixed, partly=True) if mixed else None,
        "no_stone": tally(stone_free) if stone_free else None,
    }


def score(rows: Rows) -> Numbers | None:
    """How often the leading class is right, whatever the status. A rejection counts as wrong."""
    if not rows:
        return None
    table = Table(rows)
    groups, right, ok, bootstrap = table.patients, table.right, table.ok, Bootstrap(table.patients)
    covered = [not set(one.true_classes).isdisjoint(one.answer.plausible) for one in rows]
    present = np.equal.outer(np.unique(table.reference), table.reference)
    recalls = [bootstrap.quotient(right & own, own) for own in present]
    confusion = confusion_matrix(table.reference, table.leader, labels=[*table.labels, ""])

    def of_class(label: str, probability: Any) -> Numbers:
        own, leads = table.reference == label, table.leader == label
        f1 = bootstrap.quotient(2 * (own & leads), own.astype(int) + leads)
        return {
            "count": int(own.sum()),
            "taught": label in table.taught,
            "recall": share(leads, groups, own),
            "specificity": share(~leads, groups, ~own),
            "precision": share(own, groups, leads),
            "npv": share(~own, groups, ~leads),
            "auc": area_under_curve(probability, own, bootstrap, table.seen & (label in table.taught)),
            "f1": estimate(f1, bootstrap.groups(own), is_share=True),
            "ok": share(ok, groups, own),
            "coverage": share(covered, groups, own),
            "named": int((ok & leads).sum()),
            "precision_when_ok": share(own, groups, ok & leads),
        }

    return {
        "count": len(rows),
        "accuracy": share(right, groups),
        "balanced_accuracy": estimate(np.nanmean(recalls, axis=0), bootstrap.groups(), is_share=True),
        "ok": share(ok, groups),
        "accuracy_when_ok": share(right, groups, ok),
        "rejected": share(~table.seen, groups),
        "coverage": share(covered, groups),
        "plausible_classes": bootstrap.mean([len(one.answer.plausible) for one in rows]),
        "reasons": commonest(why.code for one in rows for why in one.answer.reasons),
        "classes": {k: of_class(k, own) for k, own in zip(table.labels, table.probabilities.T, strict=True)},
        "confusion": confusion[:-1].tolist(),  # truth × leading class, and a last column for rejections
    }


def calibration_error(rows: Rows, count: int = 15) -> Numbers | None:
    """Of the leading class's probability in `count` bins, over the answers that are not rejections."""
    if not (rows := [one for one in rows if one.leader]):
        return None
    table = Table(rows)
    bin_of, bootstrap = np.minimum(table.confidence * count, count - 1).astype(int), Bootstrap(table.patients)
    bins: list[Numbers] = [
        {
            "count": int(inside.sum()),
            "probability": float(table.confidence[inside].mean()),
            "accuracy": float(table.right[inside].mean()),
            "interval": share(table.right, table.patients, inside)["interval"],
        }
        for inside in np.equal.outer(np.unique(bin_of), bin_of)
    ]
    gaps = [abs(entry["accuracy"] - entry["probability"]) for entry in bins]
    errors = table.probabilities - np.equal.outer(table.reference, table.labels)
    brier = bootstrap.mean((errors**2).sum(axis=1))
    return {
        "ece": float(np.average(gaps, weights=[entry["count"] for entry in bins])),
        "mce": max(gaps),
        "brier": brier["value"],
        "brier_interval": brier["interval"],
        "overconfidence": bootstrap.mean(table.confidence - table.right),
        "bins": bins,
    }


def error_curve(rows: Rows) -> list[Numbers]:
    """The error if only answers of at least some probability were given, and their share of all."""
    if not any(one.leader for one in rows):
        return []
    table = Table(rows)
    levels = np.unique(np.quantile(table.confidence[table.seen], np.linspace(0, 1, _POINTS), method="lower"))
    points = []
    for level in levels[::-1].tolist():
        error = share(~table.right, table.patients, given := table.seen & (table.confidence >= level))
        point = {"probability": level, "answered": float(given.mean()), "error": error["value"]}
        points.append(point | {"interval": error["interval"]})
    return points


def mixtures(rows: Rows) -> Numbers:
    """How mixed stones were answered, and by component, how often it was found or claimed falsely."""
    patients, mixed = [one.truth.patient for one in rows], np.array([one.truth.mixed for one in rows], bool)
    called = [bool(one.mixture) or "mixed" in (why.code for why in one.answer.reasons) for one in rows]
    found, present = list(map(_found, rows)), list(map(_present, rows))

    def of_component(label: str) -> Numbers:
        main, second = [label in list(own)[:1] for own in found], [label in list(own)[1:] for own in found]
        claimed = [label in one.mixture for one in rows]
        return {
            "main": sum(main),
            "leads": share([one.leads for one in rows], patients, main),
            "second": sum(second),
            "found": share([own.get(label, False) for own in found], patients, second),
            "claimed": sum(claimed),
            "false": share([label not in own for own in present], patients, claimed),
        }

    labels = set[str]().union(*found, *(one.mixture for one in rows))
    both = [list(own.values())[:2] == [True, True] for own in found]
    return {
        "count": int(mixed.sum()),
        "called_mixed": share(called, patients, mixed),
        "both_named": share(both, patients, [len(own) > 1 for own in found]),
        "ok": share([bool(one.named) for one in rows], patients, mixed),
        "pure_called_mixed": share(called, patients, ~mixed),
        "components": {label: of_component(label) for label in sorted(labels)},
    }


def _found(one: Judged) -> dict[str, bool]:
    """By the class of each of a mixed stone's components, the main one first: whether the answer lists it."""
    shares = one.truth.shares if one.truth.mixed else {}
    parts = [one.classes_for(label) for label, part in shares.items() if part >= _COMPONENT]
    return {classes[0]: not set(classes).isdisjoint(one.mixture) for classes in parts}
