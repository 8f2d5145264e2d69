"""How often calibration names a type that does not keep its rate, on simulated departments.

    python benchmarks/promise.py [--runs 1000]

A model's logits are normal, with the true type's raised by a `gap`. The model takes all types to be equally
common, as one trained on balanced batches does. A share `hidden` of the stones look like another type.
"""

import argparse
from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from lithoscope.decide.verdict import LEAST_CONFIDENT
from lithoscope.image.arrays import FloatArray, Mask, softmax
from lithoscope_training.calibration.bounds import Outcomes
from lithoscope_training.calibration.thresholds import fit_types

FREQUENCIES = np.array([0.55, 0.2, 0.12, 0.07, 0.04, 0.02])
RATE = 0.2
PATIENTS = (30, 56, 160, 640)
_FUTURE = 100_000  # stones, on which the true error is measured


class Model(NamedTuple):
    gap: float
    hidden: float = 0.0
    frames: int = 1  # of each stone. They share most of their noise.


MODELS = (
    Model(1.8),
    Model(2.2),
    Model(2.6),
    Model(2.6, frames=6),
    Model(3.5, 0.05),
    Model(3.5, 0.24),
    Model(5),
)


class Answers(NamedTuple):
    """Those that have no other doubt."""

    leaders: FloatArray
    probabilities: FloatArray
    right: Mask
    stones: FloatArray


def answer(rng: np.random.Generator, model: Model, stones: int) -> Answers:
    looks, other = rng.choice(len(FREQUENCIES), (2, stones), p=FREQUENCIES)
    truth = np.where(rng.random(stones) < model.hidden, other, looks)
    stone, shape = np.arange(stones).repeat(model.frames), (stones, len(FREQUENCIES))
    noise = 0.8 * rng.standard_normal(shape)[stone] + 0.6 * rng.standard_normal((len(stone), shape[1]))
    scores = softmax(
        (noise + model.gap * np.eye(shape[1])[looks[stone]]) * model.gap * (1 - 3 * model.hidden)
    )
    second, first = np.sort(scores).T[-2:]
    leaders, sure = scores.argmax(axis=1), (first >= LEAST_CONFIDENT) & (second < RATE)
    return Answers(leaders[sure], first[sure], (leaders == truth[stone])[sure], stone[sure])


def simulate(model: Model, patients: int, runs: int) -> dict[str, float]:
    """Shares of the runs, but for `answered`, which is of the stones, and `outside`, of the records."""
    rng, counts = np.random.default_rng(0), Counter[str]()
    future, wrongly = answer(rng, model, _FUTURE), np.zeros((runs, len(FREQUENCIES)), bool)
    types = [
        (future.probabilities[own], future.right[own]) for own in future.leaders == np.c_[: len(wrongly.T)]
    ]
    for run in range(runs):
        seen = answer(rng, model, patients)
        outcomes = Outcomes(seen.right, seen.stones, seen.stones, np.full(len(seen.right), 1 / model.frames))
        owns = {str(k): seen.leaders == k for k in range(len(types))}
        answers = {label: (seen.probabilities[own], outcomes[own]) for label, own in owns.items()}
        for label, least in fit_types(answers, RATE).items():
            probabilities, right = types[int(label)]
            named = right[probabilities >= least]
            low, high = outcomes[owns[label] & (seen.probabilities >= least)].record().interval
            wrongly[run, int(label)] = named.mean() < 1 - RATE
            counts.update(records=1, outside=not low <= named.mean() <= high, answered=len(named))
    return {
        "answered": counts["answered"] / (runs * _FUTURE * model.frames),
        "worst type": wrongly.mean(axis=0).max(),
        "any type": wrongly.any(axis=1).mean(),
        "outside": counts["outside"] / max(1, counts["records"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for model, patients in product(MODELS, PATIENTS):
        shares = ", ".join(f"{name} {share:.1%}" for name, share in simulate(model, patients, runs).items())
        print(f"{model}, {patients} patients: {shares}", flush=True)


if __name__ == "__main__":
    main()
