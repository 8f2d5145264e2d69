"""Which runs a grid takes, on which folds, and what each leaves behind."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from lithoscope.bundle.session import Device
from lithoscope_training.config.recipes import WEIGHT_SUFFIXES
from lithoscope_training.core.folds import assign_folds
from lithoscope_training.data.dataset import Dataset, assign_splits
from lithoscope_training.data.samples import TEST, TRAIN, Sample
from lithoscope_training.errors import DataError
from lithoscope_training.families.protopnet.recipe import ProtoPNetRecipe
from lithoscope_training.sweep.grid import Grid, Model, Settings, TableCell, effective

FORMAT = 1
_INPUT = (
    "data.",
    "backbone.",
    "network.input_size",
    "network.cell_size",
    "network.isolated_cells",
    "network.whole_prototypes",
)
_EPOCHS = ("schedule.cycles", "schedule.feature_epochs", "schedule.least_batches", "schedule.batch_size")
_PROTOTYPES_ONLY = ("backbone.frozen", "augmentation.views", "data.folds")


class Outcome(BaseModel):
    """A finished run, as stored. It names no file or group."""

    format: int = FORMAT
    predictions: list[int]  # a class for each scored image, in the order of their digests
    seconds: float
    prototypes: int | None = None
    sources: int | None = None  # different images that the prototypes come from
    distance: float | None = None  # mean, between two prototypes of one class


@dataclass(frozen=True)
class Run:
    key: str  # a hash of all that decides the outcome, so a changed grid keeps the runs that it still needs
    title: str
    model: Model
    recipe: ProtoPNetRecipe
    seed: int
    fold: Dataset
    seconds: float | None = None  # for fine-tuning; None is the recipe's epochs
    matches: tuple[str, ...] = ()  # runs whose longest time it takes as its seconds
    timed: bool = False  # its time is another's allowance, so it may borrow no features
    device: Device = "auto"  # the worker settles `auto`, since a cluster's nodes may differ


# Takes runs, and gives each back as it ends: with its outcome, or why there is none.
Executor = Callable[[list[Run]], Iterator[tuple[Run, Outcome | str]]]


def make_folds(dataset: Dataset, folds: int | Literal["test"]) -> list[Dataset]:
    """Grouped folds. They depend on the data alone, so every recipe and seed is scored on the same ones.

    In each, the images to score are marked `test`. The data's own `test` split is in no numbered fold.
    """
    if folds == "test":
        if not (scored := dataset.split(TEST)):
            raise DataError(['The grid has folds = "test", but the data have no test split.'])
        if dataset.split(TRAIN)[0].mask and not all(sample.mask for sample in scored):
            raise DataError(["A sweep scores the patches on the mask, so the test images need masks too."])
        return [dataset]
    pool = [sample for sample in dataset.samples if sample.split != TEST]
    groups, labels = np.array([s.specimen for s in pool]), np.array([s.label for s in pool])
    if (count := len(set(groups))) < folds:
        raise DataError(
            [f"{folds} folds take as many groups, and there are {count}. Lower the grid's folds."]
        )
    fold_of = assign_folds(groups, labels, folds)
    if lone := [label for label in dataset.labels if len(set(fold_of[labels == label])) < 2]:
        raise DataError(
            [f"The class {label} has too few groups to be both trained on and scored." for label in lone]
        )
    return [
        replace(
            dataset,
            samples=[replace(s, split=TEST if f == k else TRAIN) for s, f in zip(pool, fold_of, strict=True)],
        )
        for k in range(folds)
    ]


def prepare(fold: Dataset, recipe: ProtoPNetRecipe) -> Dataset:
    """The fold as a recipe trains on it: with validation groups out of its training part."""
    least = recipe.least_images
    samples: list[Sample] = assign_splits(fold.samples, recipe.data.validation_share, least, seed=0)
    if not recipe.data.masks:
        samples = [replace(sample, mask=None) for sample in samples]
    # The scored images have no inferred masks, so their tiles could not match those of training.
    return replace(fold, samples=samples, stone_free=[], mixed=[])


def plan(grid: Grid, folds: list[Dataset]) -> tuple[list[TableCell], dict[str, Run]]:
    """The runs come seed by seed, so that a sweep which is cut short has whole seeds."""
    cells = [replace(entry, keys={}) for entry in grid.entries]
    baselines = {model: _baseline_cells(cells, model, grid) for model in grid.models if model != "prototypes"}
    cells = cells if "prototypes" in grid.models else []
    timed = grid.fine_tune == "time" and "fine-tuned" in grid.models
    runs: dict[str, Run] = {}
    prepared: dict[tuple[object, ...], tuple[Dataset, str]] = {}

    def add(cell: TableCell, seed: int, number: int, matched: list[TableCell]) -> None:
        recipe, tuned = cell.recipe, cell.model == "fine-tuned"
        if (split := (number, recipe.data, recipe.least_images)) not in prepared:
            fold = prepare(folds[number], recipe)
            prepared[split] = fold, fold.fingerprint()
        fold, fingerprint = prepared[split]
        seconds = grid.fine_tune if tuned and not isinstance(grid.fine_tune, str) else None
        matches = tuple(sorted({other.keys[seed][number] for other in matched})) if tuned and timed else ()
        alone = timed and cell.model == "prototypes"
        facts = cell.model, _settings(cell.model, recipe, grid), fingerprint, seed, seconds, matches, alone
        key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
        title = f"{cell.row}; {cell.column}; seed {seed}, fold {number + 1}"
        runs.setdefault(key, Run(key, title, cell.model, recipe, seed, fold, seconds, matches, alone))
        cell.keys.setdefault(seed, []).append(key)

    everything = [(cell, [cell]) for cell in cells] + [pair for pairs in baselines.values() for pair in pairs]
    for seed in grid.seeds:
        for cell, matched in everything:
            # Nothing is random in a regression on pretrained features.
            fixed = cell.model == "logistic" and cell.recipe.backbone.weights.lower() != "random"
            for number in range(0 if fixed and cell.keys else len(folds)):
                add(cell, 0 if fixed else seed, number, matched)
    return [cell for cell, _ in everything], runs


def _baseline_cells(
    cells: list[TableCell], model: Model, grid: Grid
) -> list[tuple[TableCell, list[TableCell]]]:
    """A row's baseline, with the recipes that it answers. A row whose columns differ in input has several."""
    alike: dict[str, list[TableCell]] = {}
    for cell in cells:
        alike.setdefault(json.dumps(_settings(model, cell.recipe, grid), sort_keys=True), []).append(cell)
    found = []
    for matched in alike.values():
        for row in dict.fromkeys(cell.row for cell in matched):
            here = [cell for cell in matched if cell.row == row]
            whole_row = len(here) == sum(cell.row == row for cell in cells)
            column = model if whole_row else f"{model}, as {here[0].column}"
            found.append((TableCell(row, column, here[0].recipe, model), matched))
    return found


def _settings(model: Model, recipe: ProtoPNetRecipe, grid: Grid) -> Settings:
    """Those that the model depends on."""
    settings = effective(recipe)
    if recipe.backbone.weights.lower().endswith(WEIGHT_SUFFIXES):
        path = Path(recipe.backbone.weights)
        settings["backbone.weights"] = _digest(path, path.stat().st_mtime_ns) if path.is_file() else ""
    if model == "prototypes":
        return settings
    wanted: tuple[str, ...] = _INPUT
    if model == "fine-tuned":
        wanted += ("augmentation.", *(_EPOCHS if grid.fine_tune == "epochs" else ()))
    return {k: v for k, v in settings.items() if k.startswith(wanted) and k not in _PROTOTYPES_ONLY}


@cache
def _digest(path: Path, _changed: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
