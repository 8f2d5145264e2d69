"""Estimates with 95% intervals. The items of one patient are not independent, so groups are what counts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lithoscope.image.arrays import FloatArray, Mask
from lithoscope_training.calibration.bounds import share_interval

# A `value`, which is None if there is nothing to measure it on, and its `interval` or None.
Estimate = dict[str, Any]
_RESAMPLES = 1000
_TAIL = 0.025
_SUBSETS = 20_000
_LEAST_DEFINED = 0.5  # of the resamples must have a value


def share(hits: Any, groups: Any, among: Any = True) -> Estimate:
    """The `count` of hits `among` the items, and their share, with the model card's exact interval."""
    among = np.broadcast_to(np.asarray(among, bool), len(hits))
    count, own = int(np.asarray(hits, bool)[among].sum()), np.asarray(groups)[among].tolist()
    if not own:
        return {"count": 0, "value": None, "interval": None}
    return {"count": count, "value": count / len(own), "interval": list(share_interval(count, own))}


def averages(rows: Sequence[Mapping[str, Any]], groups: Sequence[str]) -> dict[str, Estimate]:
    """For each field of the rows: the share of a truth value, or the mean of a number."""
    bootstrap, columns = Bootstrap(groups), {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {
        name: share(values, groups) if values.dtype == bool else bootstrap.mean(values)
        for name, values in columns.items()
    }


class Bootstrap:
    """Resamples whole groups. A statistic is a vector: its value on the data, and then on each resample."""

    def __init__(self, groups: Sequence[str]) -> None:
        names, self._group_of = np.unique(groups, return_inverse=True)
        count = len(names)
        drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        self._times = np.vstack([np.ones(count), drawn])

    def weights(self, items: Any) -> FloatArray:
        """How often each of these items is in each."""
        return np.asarray(self._times[:, self._group_of[items]])

    def quotient(self, above: Any, below: Any) -> FloatArray:
        """Σ above / Σ below, and NaN where that is not positive."""
        top, bottom = (
            self._times @ np.bincount(self._group_of, np.asarray(v, float)) for v in (above, below)
        )
        return np.asarray(top / np.where(bottom > 0, bottom, np.nan))

    def groups(self, among: Any = True) -> int:
        return len(set(self._group_of[np.broadcast_to(np.asarray(among, bool), self._group_of.shape)]))

    def mean(self, values: Any) -> Estimate:
        return estimate(self.quotient(values, np.ones(len(values))), self.groups())


def estimate(statistic: FloatArray, groups: int, *, is_share: bool = False) -> Estimate:
    value, resampled = float(statistic[0]), statistic[1:][~np.isnan(statistic[1:])]
    if np.isnan(value):
        return {"value": None, "interval": None}
    if groups < 2 or len(resampled) < _LEAST_DEFINED * _RESAMPLES:
        return {"value": value, "interval": None}
    if is_share and value in (0, 1):
        # Resampling would promise certainty. This is Clopper and Pearson's bound, with a group as a trial.
        bound = _TAIL ** (1 / groups)
        return {"value": value, "interval": [bound, 1.0] if value else [0.0, 1 - bound]}
    return {"value": value, "interval": np.quantile(resampled, [_TAIL, 1 - _TAIL]).tolist()}


def area_under_curve(values: FloatArray, hits: Mask, bootstrap: Bootstrap, among: Any = True) -> Estimate:
    """The chance that a hit has a larger value than another item, ties counting half."""
    ours, theirs = np.flatnonzero(hits & among), np.flatnonzero(~hits & among)
    theirs = theirs[values[theirs].argsort()]
    # Resamples × places: the weight of the other items before each place in their order.
    below = np.pad(bootstrap.weights(theirs).cumsum(axis=1), [(0, 0), (1, 0)])
    first, last = np.searchsorted(values[theirs], [values[ours], np.nextafter(values[ours], np.inf)])
    weights = bootstrap.weights(ours)
    wins = (weights * (below[:, first] + below[:, last])).sum(axis=1) / 2
    pairs = weights.sum(axis=1) * below[:, -1]
    groups = min(bootstrap.groups(hits & among), bootstrap.groups(~hits & among))
    return estimate(wins / np.where(pairs > 0, pairs, np.nan), groups, is_share=True)


def paired(differences: Sequence[int], groups: Sequence[str], *, most: int) -> Estimate:
    """The mean of whole-number differences, which lie within ± `most`.

    The interval is the range of the means of random subsets of the groups. It leaves out 0 just when the
    exact test does, which flips the sign of whole groups at random, so it holds for a handful of groups
    too. Half a unit is added at each end, which keeps it open where no item differs.
    """
    if not differences:
        return {"value": None, "interval": None}
    group_of = np.unique(groups, return_inverse=True)[1]
    totals = np.column_stack([np.bincount(group_of, differences), np.bincount(group_of)])
    kinds, counts = np.unique(totals, axis=0, return_counts=True)
    total, size = (np.random.default_rng(0).binomial(counts, 0.5, (_SUBSETS, len(counts))) @ kinds).T
    low = np.where(size, (total - 0.5) / size.clip(1), -most)
    high = np.where(size, (total + 0.5) / size.clip(1), most)
    ends = np.quantile(low, _TAIL, method="lower"), np.quantile(high, 1 - _TAIL, method="higher")
    return {"value": float(np.mean(differences)), "interval": np.clip(ends, -most, most).tolist()}
