"""Images and recordings that were not trained on, as the serving code sees them, and counts of answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lithoscope.bundle.manifest import Calibration, Manifest, Share, SplitResults, Tally
from lithoscope.bundle.session import Head, Network
from lithoscope.decide.assessment import Assessment, assess
from lithoscope.decide.ood import OodDetector
from lithoscope.decide.verdict import conclude
from lithoscope.errors import InputError
from lithoscope.image.arrays import Mask
from lithoscope.io.terminal import track
from lithoscope.limits import Limits
from lithoscope.media.sources import read_frame
from lithoscope.observe import inference
from lithoscope.observe.inference import Measurements
from lithoscope.observe.observation import Observation
from lithoscope.observe.text import erase_text, find_text
from lithoscope.observe.tiling import FindStone, lay_tiles
from lithoscope.result import Answer
from lithoscope.stones import component_of
from lithoscope_training.calibration.bounds import share_of
from lithoscope_training.cohort.replays import ReplayedVideo
from lithoscope_training.data.samples import Sample
from lithoscope_training.errors import TrainingError


class HeldOutModel(NamedTuple):
    """The exported model or a refitted one, with images that it has not learnt from."""

    digests: set[str]
    manifest: Manifest
    ood: OodDetector
    find_stone: FindStone | None
    head: Head | None = None  # a refitted one

    def assess(self, frame: Measurements, calibration: Calibration) -> Assessment:
        return assess(frame, self.manifest.model_copy(update={"calibration": calibration}), self.ood)


@dataclass(frozen=True)
class HeldOut:
    """A model's outputs for one image. They do not depend on the calibration, so they are made once."""

    sample: Sample
    frame: Measurements
    model: HeldOutModel

    def manifest(self, calibration: Calibration) -> Manifest:
        return self.model.manifest.model_copy(update={"calibration": calibration})

    def assess(self, calibration: Calibration) -> Assessment:
        return self.model.assess(self.frame, calibration)

    def observe(self, calibration: Calibration) -> "Observed":
        return Observed(self.sample, [self.assess(calibration).observation])


class Observed(NamedTuple):
    """One input of a stone whose result is known: a still, several stills, or a recording."""

    sample: Sample
    observations: list[Observation]


def measure_picture(path: Path, models: Sequence[HeldOutModel], network: Network) -> list[Measurements]:
    """Calibration's one way into the network. The models share a backbone, so the picture passes it once."""
    frame = read_frame(path, Limits())
    clean, preprocessing = erase_text(frame, find_text(frame)), models[0].manifest.preprocessing
    layout = lay_tiles(clean, preprocessing, find_stone=models[0].find_stone)
    every = network.run_heads([tile.seen for tile in layout.tiles], [model.head for model in models])
    return [
        inference.measure(layout, maps, network, model.manifest)
        for maps, model in zip(every, models, strict=True)
    ]


def run_held_out(samples: list[Sample], models: list[HeldOutModel], network: Network) -> list[list[HeldOut]]:
    """For each model, its images."""
    images: list[list[HeldOut]] = [[] for _ in models]
    wanted = [sample for sample in samples if any(sample.digest in model.digests for model in models)]
    for sample in track(wanted, "Classifying held-out images"):
        own = [at for at, model in enumerate(models) if sample.digest in model.digests]
        frames = measure_picture(sample.path, [models[at] for at in own], network)
        for at, frame in zip(own, frames, strict=True):
            images[at].append(HeldOut(sample, frame, models[at]))
    return images


def replay(
    video: ReplayedVideo,
    model: HeldOutModel,
    calibration: Calibration,
    network: Network,
    known: Mapping[Path, Observation],
) -> Observed:
    """`known` are the pictures that have been observed as stills, by the same model."""
    seen, observations = dict[Path, Observation](), []
    for path, unusable in video.frames:
        if path and path not in seen:
            seen[path] = known.get(path) or _observe(path, model, calibration, network)
        times = {name: getattr(unusable, name) for name in ("time", "start", "end", "held")}
        observations.append(replace(seen[path], **times) if path else unusable)
    return Observed(video.sample, observations)


def _observe(path: Path, model: HeldOutModel, calibration: Calibration, network: Network) -> Observation:
    try:
        (frame,) = measure_picture(path, [model], network)
    except InputError as error:
        raise TrainingError(f"{path}, a frame of a recording: {error} Restore it from a backup.") from None
    return model.assess(frame, calibration).observation


def names(label: str, component: str) -> bool:
    """Whether a class is right for what the laboratory found. A subtype is, for its component."""
    return component in (label, component_of(label))


def was_found(label: str, sample: Sample) -> bool:
    return any(names(label, component) for component, _ in sample.shares or [(sample.label, 1)])


def tally(
    samples: Sequence[Sample],
    answers: Sequence[Answer],
    label: str | None = None,
    mixtures: Sequence[list[str]] = (),
) -> Tally:
    """For the inputs of one main component, or for all. `mixtures` are the types that each named."""
    groups = np.array([sample.specimen for sample in samples])
    leading = np.array([answer.classes[0].label if answer.classes else "" for answer in answers])
    status = np.array([answer.status for answer in answers])
    pairs = zip(samples, answers, strict=True)
    covered = np.array([any(names(one, sample.main) for one in answer.plausible) for sample, answer in pairs])
    right = np.array([names(one, sample.main) for one, sample in zip(leading, samples, strict=True)])
    own, ok = np.array([not label or names(label, sample.main) for sample in samples]), status == "ok"

    def share(hits: Mask, among: Mask = own) -> Share:
        return share_of(hits, among, groups)

    found_second = claimed_falsely = None
    if label and mixtures and all(sample.shares for sample in samples):
        claimed = np.array([label in mixture for mixture in mixtures])
        found_second = share(claimed, np.array([any(names(label, c) for c in s.second) for s in samples]))
        claimed_falsely = share(np.array([not was_found(label, sample) for sample in samples]), claimed)
    return Tally(
        groups=len(set(groups[own])),
        right=share(ok & right),
        wrong=share(ok & ~right),
        uncertain=share(status == "uncertain"),
        rejected=share(status == "rejected"),
        leading=share(right),
        plausible=share(covered),
        right_when_named=share(right, ok & (leading == label) if label else ok),
        found_second=found_second,
        claimed_falsely=claimed_falsely,
    )


def measure(inputs: Sequence[Observed], manifest: Manifest) -> SplitResults:
    samples, verdicts = (
        [one.sample for one in inputs],
        [conclude(one.observations, manifest) for one in inputs],
    )
    answers = [verdict.answer for verdict in verdicts]
    mixtures = [[part.label for part in verdict.mixture] for verdict in verdicts]
    by_class = {entry.label: tally(samples, answers, entry.label, mixtures) for entry in manifest.classes}
    recalls = [counts.leading.count / counts.leading.of for counts in by_class.values() if counts.leading.of]
    overall = tally(samples, answers)
    named = overall.right_when_named
    return SplitResults(
        images=len(inputs),
        groups=overall.groups,
        accuracy=overall.leading.count / len(inputs),
        balanced_accuracy=np.mean(recalls or [0]),
        ok=named.of / len(inputs),
        accuracy_when_ok=named.count / named.of if named.of else None,
        rejected=overall.rejected.count / len(inputs),
        coverage=overall.plausible.count / len(inputs),
        overall=overall,
        by_class=by_class,
    )
