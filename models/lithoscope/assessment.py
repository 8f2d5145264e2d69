"""The whole decision for one frame, without its explanation."""

from dataclasses import dataclass

import numpy as np

from lithoscope.arrays import Floats
from lithoscope.decision import decide, reject
from lithoscope.familiarity import Familiarity
from lithoscope.families import family_of
from lithoscope.geometry import Box, Lattice
from lithoscope.manifest import Manifest
from lithoscope.mixture import find_mixture
from lithoscope.observation import Reading, merge_scores
from lithoscope.result import Answer, MixturePart
from lithoscope.screening import frame_faults, screen


@dataclass(frozen=True)
class Assessment:
    answer: Answer
    readings: list[Reading]
    faults: list[str | None]  # one for each reading; None where the tile counts
    mixture: list[MixturePart]

    @property
    def used(self) -> list[Reading]:
        return [reading for reading, fault in zip(self.readings, self.faults, strict=True) if not fault]


def mean_logits(readings: list[Reading], manifest: Manifest) -> Floats:
    """The frame's logits: the mean of its tiles'."""
    return np.asarray(family_of(manifest).logits(np.array([r.scores for r in readings])).mean(axis=0))


def can_be_mixed(readings: list[Reading], manifest: Manifest) -> bool:
    """Only a model that learnt from patches knows what a part of a stone looks like by itself."""
    return manifest.preprocessing.finds_stone or len(readings) > 1


def assess(
    readings: list[Reading], lattice: Lattice, bounds: Box, manifest: Manifest, familiarity: Familiarity
) -> Assessment:
    thresholds = manifest.calibration.thresholds
    faults = screen(readings, thresholds, familiarity)
    used = [reading for reading, fault in zip(readings, faults, strict=True) if not fault]
    if not used:
        codes = frame_faults(readings, [fault for fault in faults if fault], thresholds)
        return Assessment(reject(codes, manifest), readings, faults, [])
    mixture = []
    if can_be_mixed(used, manifest):
        mixture = find_mixture(merge_scores(used, lattice), lattice, bounds, manifest)
    answer = decide(mean_logits(used, manifest), manifest, mixed=[part.label for part in mixture])
    return Assessment(answer, readings, faults, mixture)
