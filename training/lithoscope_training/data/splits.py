"""Set validation data aside by group. Frames of one specimen are near copies, so a group is never cut."""

from dataclasses import replace

import numpy as np

from lithoscope_training.data.samples import TRAIN, VAL, Sample

_TRIES = 40


def assign_splits(samples: list[Sample], share: float, least: int, seed: int) -> list[Sample]:
    """Keep the splits that are given. Where there is no `val`, take about `share` of each class from `train`.

    A class keeps at least `least` training images, even if that leaves it out of `val`.
    """
    samples = [replace(sample, split=sample.split or TRAIN) for sample in samples]
    pool = [sample for sample in samples if sample.split == TRAIN]
    if not pool or any(sample.split == VAL for sample in samples):
        return samples
    groups, group_of = np.unique([sample.specimen for sample in pool], return_inverse=True)
    labels, label_of = np.unique([sample.label for sample in pool], return_inverse=True)
    counts = np.zeros((len(groups), len(labels)))
    np.add.at(counts, (group_of, label_of), 1)
    totals = counts.sum(axis=0)

    def cost(held: np.ndarray) -> float:
        return float(((held / totals - share) ** 2).sum() + (held == 0).sum())

    rng = np.random.default_rng(seed)
    best, best_cost = [], np.inf
    for _ in range(_TRIES if len(groups) < 1000 else 1):
        chosen, held = [], np.zeros(len(labels))
        for group in rng.permutation(len(groups)):
            more = held + counts[group]
            if (totals - more >= np.minimum(least, totals)).all() and cost(more) < cost(held):
                chosen.append(group)
                held = more
        if cost(held) < best_cost:
            best, best_cost = chosen, cost(held)
    held_out = set(groups[best])
    return [
        replace(sample, split=VAL) if sample.split == TRAIN and sample.specimen in held_out else sample
        for sample in samples
    ]
