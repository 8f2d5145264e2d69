"""Tests of an error rate, and the track record, from answers that come in groups.

The frames of one specimen go right or wrong together, and so do the specimens of one patient. So each
specimen weighs one, shared among its answers, and only whole groups count as independent.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import special, stats

from lithoscope.bundle.manifest import Share
from lithoscope.image.arrays import FloatArray, Mask
from lithoscope.result import TrackRecord
from lithoscope_training.data.samples import Sample

CONFIDENCE = 0.95  # that a type which is named keeps its rate
NEXT_ANSWERS = 50  # a track record's interval is for the share right among so many


@dataclass(frozen=True)
class Outcomes:
    """N answers on specimens that the model had not seen."""

    right: Mask
    specimens: FloatArray  # an index for each answer, from 0
    groups: FloatArray  # likewise
    weights: FloatArray  # those of one specimen add up to 1, until some are taken away
    second: Mask | None = None  # whether the stone had a second component; None if that is unknown

    @classmethod
    def of(cls, samples: Sequence[Sample], right: Sequence[bool]) -> Self:
        specimens = np.unique([sample.stone for sample in samples], return_inverse=True)[1]
        groups = np.unique([sample.specimen for sample in samples], return_inverse=True)[1]
        known = samples and all(sample.shares for sample in samples)
        second = np.array([bool(sample.second) for sample in samples]) if known else None
        return cls(np.array(right, bool), specimens, groups, specimen_weights(samples), second)

    def __getitem__(self, among: Mask) -> "Outcomes":
        parts = self.right, self.specimens, self.groups, self.weights
        right, specimens, groups, weights = (part[among] for part in parts)
        return Outcomes(
            right, specimens, groups, weights, None if self.second is None else self.second[among]
        )

    @property
    def count(self) -> int:
        """The specimens that have one of these answers."""
        return len(np.unique(self.specimens))

    @property
    def error(self) -> float:
        return float(np.average(~self.right, weights=self.weights))

    def p_value(self, rate: float) -> float:
        """The chance of answers this good, if their true error were above the rate.

        Each group's errors less its allowance are reweighted at random, as in the Bayesian bootstrap (Rubin,
        1981). That alone would be certain of a few answers that are all right, so a group is added that is
        wrong throughout. The sums above and below 0 are taken as gamma variables, whose ratio has a closed
        form. Where each answer is a group of its own, this is the exact binomial test.
        """
        totals = np.bincount(self.groups, self.weights)
        excess = np.bincount(self.groups, self.weights * ~self.right) - rate * totals
        if not len(below := -excess[excess < 0]):
            return 1.0
        above = np.append(excess[excess > 0], (1 - rate) * max(1, _usual(totals)))
        shapes = (side.sum() / _usual(side) for side in (above, below))
        return float(special.betaincc(*shapes, _usual(below) / (_usual(above) + _usual(below))))

    def record(self) -> TrackRecord:
        """A specimen counts as right by the share of its answers that were, and the sum is rounded down.

        The interval is the beta-binomial's, with a wrong trial added for its lower end and a right one for
        its upper. The number of trials is as in `share_interval`.
        """
        low, high, accuracy = 0, NEXT_ANSWERS, 0.0
        if self.count:
            accuracy, totals = 1 - self.error, np.bincount(self.groups, self.weights)
            hits, misses = np.array([accuracy, self.error]) * totals.sum() / _usual(totals)
            low = stats.betabinom.ppf(0.025, NEXT_ANSWERS, hits, misses + 1) if hits else low
            high = stats.betabinom.ppf(0.975, NEXT_ANSWERS, hits + 1, misses) if misses else high
        return TrackRecord(
            right=int(accuracy * self.count + 1e-9),
            of=self.count,
            unit="specimens",
            interval=(low / NEXT_ANSWERS, high / NEXT_ANSWERS),
            second_component=None if self.second is None else self[self.second].count,
        )


def specimen_weights(samples: Sequence[Sample]) -> FloatArray:
    counts = Counter(stones := [sample.stone for sample in samples])
    return np.array([1 / counts[stone] for stone in stones])


def _usual(sizes: FloatArray) -> float:
    """Their mean, in which each counts by its size."""
    return float(sizes @ sizes / sizes.sum())


def share_of(hits: Mask, among: Mask, groups: FloatArray) -> Share:
    """How many of the items `among` are `hits`. Each argument has an entry for every item."""
    count, of = int((hits & among).sum()), int(among.sum())
    return Share(count=count, of=of, interval=share_interval(count, list(groups[among])) if of else None)


def share_interval(count: int, groups: Sequence[str]) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for `count` of the items whose `groups` are given.

    Each group's items are taken to be alike. So the number of trials is Kish's, (Σ m)² / Σ m² for groups
    of m items, which is the number of groups if they are of one size.
    """
    share, tail = count / len(groups), (1 - CONFIDENCE) / 2
    trials = len(groups) ** 2 / sum(size**2 for size in Counter(groups).values())
    yes, no = share * trials, (1 - share) * trials
    low = stats.beta.ppf(tail, yes, no + 1) if yes else 0
    high = stats.beta.ppf(1 - tail, yes + 1, no) if no else 1
    return float(low), float(high)


@cache
def specimens_needed(error_rate: float, wrong: int = 0) -> int:
    """The fewest independent specimens that can show the rate to be kept, if so many of them are wrong."""
    return wrong + 1 + int(stats.nbinom.ppf(CONFIDENCE, wrong + 1, error_rate))
