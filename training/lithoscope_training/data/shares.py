"""What the laboratory found in each stone, from a manifest's `composition` column."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cache

from lithoscope.io.spelling import fold
from lithoscope.stones import is_other_stone, matching_classes
from lithoscope_training.data.samples import Sample, Shares, is_missing

MIXED = "mixed"  # the label of a stone that has no one type
_PART = re.compile(r"(?P<name>[^%,;+/]+?)(\s+(?P<percent>\d+(\.\d+)?)\s*%)?")


def is_mixed(label: str) -> bool:
    return fold(label) == MIXED


@cache
def read_shares(text: str) -> Shares:
    """From `COM 70%+CA 30%`, with `/` between a procedure's stones. Empty if it is written otherwise.

    Components without a number share what the others leave. Stones count alike.
    """
    if is_missing(text):
        return ()
    shares, stones = Counter[str](), text.split("/")
    for stone in stones:
        parts = [match for part in stone.split("+") if (match := _PART.fullmatch(part.strip()))]
        given = [float(part["percent"]) / 100 for part in parts if part["percent"]]
        if len(parts) <= stone.count("+") or any(re.search(r"\s\d", part["name"]) for part in parts):
            return ()
        rest = max(0, 1 - sum(given)) / max(1, len(parts) - len(given))
        for part in parts:
            share = float(part["percent"]) / 100 if part["percent"] else rest
            shares.update({part["name"]: share / len(stones)})
    return _largest_first(shares)


def with_shares(sample: Sample, labels: Collection[str]) -> Sample:
    """In the `labels` of its data set. A component that has no one class among them keeps its name."""
    pooled = next(filter(is_other_stone, labels), None)
    shares = Counter[str]()
    for name, share in read_shares(dict(sample.extras).get("composition", "")):
        classes = matching_classes(name, labels) or [pooled or name]
        label = sample.label if sample.label in classes else classes[0] if len(classes) == 1 else name
        shares.update({label: share})
    return replace(sample, shares=_largest_first(shares))


def _largest_first(shares: Counter[str]) -> Shares:
    """Of two that are equal, the one that the laboratory names first."""
    rounded = Counter({label: round(share, 6) for label, share in shares.items()})
    return tuple((label, share) for label, share in rounded.most_common() if share)
