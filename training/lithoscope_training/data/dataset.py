"""A data set that has been listed, checked and split."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lithoscope.bundle.manifest import ClassInfo
from lithoscope.io.terminal import warn
from lithoscope.stones import find_label, is_no_stone, is_other_stone
from lithoscope_training.config.recipes import BaseRecipe, DataRecipe
from lithoscope_training.data import audit
from lithoscope_training.data.burned_in import with_device_text
from lithoscope_training.data.layout import read_layout
from lithoscope_training.data.samples import TEST, TRAIN, VAL, Findings, Listing, Sample, class_table
from lithoscope_training.data.shares import is_mixed, with_shares
from lithoscope_training.errors import DataError

_TRIES = 40  # random orders in which groups are offered to `val`


@dataclass(frozen=True)
class Dataset:
    samples: list[Sample]
    classes: list[ClassInfo]
    shapes: dict[str, audit.Shape]  # by digest
    warnings: list[str]  # they go into the model card, so they name no file or group
    stone_free: list[Sample] = field(default_factory=list)  # labelled `no_stone`: of no class, and not `test`
    # Frames of mixed stones outside `test`. Each has `shares`, and a mask if `samples` have masks.
    mixed: list[Sample] = field(default_factory=list)
    # Only judged: mixed stones in `test`, and `other_stone` where `train` has too few of it to make a class.
    unlearnt: list[Sample] = field(default_factory=list)
    manifest: Path | None = field(default=None, compare=False)  # that it was read from

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.classes]

    def split(self, name: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == name]

    def counts(self) -> dict[str, dict[str, int]]:
        counts = Counter((sample.split, sample.label) for sample in self.samples)
        return {
            name: {label: counts[name, label] for label in self.labels}
            for name in (TRAIN, VAL, TEST)
            if self.split(name)
        }

    def describe_splits(self) -> list[str]:
        return [
            f"{name}: " + ", ".join(f"{count} {label}" for label, count in counts.items())
            for name, counts in self.counts().items()
        ]

    def fingerprint(self) -> str:
        """Changes with anything that training would notice, but not with where the files lie."""
        total = hashlib.sha256()
        for sample in (*self.samples, *self.stone_free, *self.mixed):
            label = sample.shares if is_mixed(sample.label) and sample.shares else sample.label
            total.update(repr((sample.digest, label, sample.group, sample.split)).encode())
            total.update(sample.mask.read_bytes() if sample.mask else b"")
        return total.hexdigest()[:24]


def as_independent(recipe: BaseRecipe) -> BaseRecipe:
    """With the user's word that no two images show one specimen."""
    return recipe.model_copy(update={"data": recipe.data.model_copy(update={"independent": True})})


def list_data(data: Path, *, classes: Collection[str] = (), videos: bool = False) -> Listing:
    """A manifest, a folder that holds one, or folders of classes. It prints its warnings.

    `classes` are a model's labels. They count as labels even if they read like none, as `unknown` does.
    """
    listing = read_layout(
        data, lambda label: find_label(label, classes) is not None, videos=videos, classes=classes
    )
    for warning in (*listing.warnings, *listing.notes):
        warn(warning)
    return listing


def load_dataset(
    data: Path,
    recipe: BaseRecipe,
    seed: int,
    known: Mapping[str, str] | None = None,
    *,
    classes: Collection[str] = (),
) -> Dataset:
    """Raises a `DataError` with every fault. `known` gives a checkpoint's splits, by digest.

    `classes` is as in `list_data`. The warnings that name files are printed here, since the data set
    does not carry them.
    """
    dataset, findings = check_dataset(data, recipe.data, recipe.least_images, seed, known, classes)
    for note in findings.notes:
        warn(note)
    if findings.problems:
        raise DataError(findings.problems)
    return dataset


def check_dataset(
    data: Path,
    recipe: DataRecipe,
    least: int,
    seed: int,
    known: Mapping[str, str] | None = None,
    classes: Collection[str] = (),
) -> tuple[Dataset, Findings]:
    """As much as can be read, and all that is wrong with it. A class needs `least` training images."""
    try:
        # A checkpoint's classes are settled, whatever they are called.
        listing = read_layout(
            data,
            lambda label: known is not None or bool(find_label(label, classes)),
            masks=recipe.masks,
            mixed=True,
            classes=classes,
        )
    except DataError as error:
        return Dataset([], [], {}, []), Findings(error.problems)
    problems, samples = listing.problems, listing.samples
    if not samples:
        problems.append(f"{data} holds no labelled image.")
        return Dataset([], [], {}, []), listing
    # A checkpoint that has a class of such a name keeps it.
    names = {sample.label for sample in samples if not find_label(sample.label, classes)}
    reserved = set(filter(is_no_stone, names))
    blends = names & {s.label for s in samples if is_mixed(s.label) and with_shares(s, names).shares}
    learnable = Counter(s.label for s in samples if s.split in (None, TRAIN) and known is None)
    untaught = {name for name in names if is_other_stone(name) and learnable[name] < least}
    labels = {sample.label for sample in samples} - reserved - blends - untaught
    ordered = sorted(labels)
    samples = [replace(s, mask=None) if s.label in reserved else with_shares(s, ordered) for s in samples]
    problems += [
        f"{sample.path} is of a mixed stone, and needs a composition such as COM 70%+CA 30%."
        for sample in samples
        if sample.label in blends and not sample.shares
    ]
    if any(sample.mask for sample in samples if sample.label in labels):  # unmarked frames may show no stone
        samples = [sample for sample in samples if sample.mask or sample.label not in blends]

    problems += audit.split_problems(samples) + audit.mask_problems([s for s in samples if s.label in labels])
    readable, shapes = audit.inspect(samples, problems, listing)
    # In the order of their content, a run does not depend on how the files are named or listed.
    samples = sorted(audit.drop_copies(readable, problems), key=lambda sample: sample.digest)
    samples = with_device_text(samples, shapes)
    copies = len(readable) - len(samples)
    stone_free = [sample for sample in samples if sample.label in reserved and sample.split != TEST]
    unlearnt = [replace(s, split=s.split or TRAIN) for s in samples if s.label in untaught]
    samples = [sample for sample in samples if sample.label in labels or sample.label in blends]
    if known is not None:
        # What the network has not seen may be held out, but cannot pass for training data.
        samples = [
            replace(sample, split=known.get(sample.digest, sample.split or TRAIN))
            for sample in samples
            if sample.digest in known or sample.split in (VAL, TEST) or sample.label in blends
        ]
        pure = [sample for sample in samples if sample.label in labels]
        problems += [problem for problem in audit.split_problems(pure) if problem not in problems]
        if not pure:
            problems.append(f"{data} holds none of the images that the checkpoint was trained on.")
            return Dataset([], [], {}, []), listing
    else:
        samples = assign_splits(samples, recipe.validation_share, least, seed)
    mixed = [sample for sample in samples if sample.label in blends and sample.split != TEST]
    unlearnt += [sample for sample in samples if sample.label in blends and sample.split == TEST]
    samples = [sample for sample in samples if sample.label in labels]
    problems += audit.class_problems(samples, labels, least)
    if not any(sample.split == VAL for sample in samples):
        problems.append("No group can be spared for validation. Add images from other specimens.")
    listing.warnings[:0] = _warnings(samples, labels, copies, recipe)
    table = class_table(labels, listing.without_subtype)
    others = stone_free, mixed, unlearnt
    return Dataset(samples, table, shapes, listing.warnings, *others, listing.manifest), listing


def _warnings(samples: list[Sample], labels: set[str], copies: int, recipe: DataRecipe) -> list[str]:
    warnings = []
    alone = sum(sample.group is None for sample in samples)
    if alone and not recipe.independent:
        warnings.append(
            f"NO GROUPS were given for {alone} of {len(samples)} images. Several may show one specimen or "
            "patient, so they cannot support an `ok` answer, and the measured results may be far too high. "
            "Add a group column to a manifest, which says who gave each image. If no two images show one "
            "specimen, use --independent."
        )
    if not recipe.folds and (absent := labels - {s.label for s in samples if s.split == VAL}):
        warnings.append(
            f"The validation data hold no {', '.join(sorted(absent))}: nothing is measured for them."
        )
    if copies:
        warnings.append(f"Exact copies of other images were left out: {copies}.")
    return warnings


def assign_splits(samples: list[Sample], share: float, least: int, seed: int) -> list[Sample]:
    """Keep the splits that are given. Where there is no `val`, take about `share` of each class from `train`.

    Frames of one specimen are near copies, so a group is never cut. A class keeps at least `least` training
    images, even if that leaves it out of `val`.
    """
    samples = [replace(sample, split=sample.split or TRAIN) for sample in samples]
    pool = [sample for sample in samples if sample.split == TRAIN]
    if not pool or any(s.split == VAL and not (is_mixed(s.label) and s.shares) for s in samples):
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
