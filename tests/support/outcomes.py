"""Rows of outcomes, and saved answers, whose content is known."""

from functools import cache

from lithoscope_training.evaluation.outcomes import BriefAnswer, Judged, Truth

CLASSES = {label: label for label in ("COM", "COD", "URIC", "CA", "MAP", "CYSTINE")}


def answer(leader, probability=0.9, labels=("COM", "URIC"), ok=True, **fields):
    """As JSON has it. Without a leader, it is a rejection."""
    others = [
        {"label": k, "probability": (1 - probability) / (len(labels) - 1)} for k in labels if k != leader
    ]
    status = "rejected" if not leader else "ok" if ok else "uncertain"
    return {
        "status": status,
        "reasons": [] if status == "ok" else [{"code": "close_call" if leader else "no_stone"}],
        "prediction": {"label": leader} if status == "ok" else None,
        "plausible": [leader] if status == "ok" else list(labels) if leader else [],
        "classes": [{"label": leader, "probability": probability}, *others] if leader else [],
    } | fields


@cache
def _brief(leader, ok):
    return BriefAnswer(**answer(leader, labels=tuple(CLASSES), ok=ok))


def row(letter, patient, day=None, named="COM"):
    """Its answer is `r` for right, `w` for wrong, or `-` for uncertain."""
    truth = Truth("", str(patient), "XAN" if letter == "w" else named, day=day)
    return Judged(truth, _brief(named, letter != "-"), "model", CLASSES, None)
