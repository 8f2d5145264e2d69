"""Cross-validate a recipe's head with ICNN and with plain cross-entropy, beside a logistic regression.

    python benchmarks/losses.py DATA CACHE [--recipe standard]

It takes five grouped folds of `train` and `val`. The backbone's features are computed once, and kept in
CACHE, so this takes minutes where a sweep takes hours. They come from the images: delete them afterwards.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from cyclopts import run

from lithoscope.image.arrays import FloatArray
from lithoscope.io.terminal import console
from lithoscope_training.config.recipes import load_recipe
from lithoscope_training.core.checkpoint import RunState
from lithoscope_training.core.device import CPU, SINGLE_PROCESS
from lithoscope_training.core.family import TrainingJob
from lithoscope_training.core.folds import assign_folds
from lithoscope_training.core.metrics import balanced_accuracy
from lithoscope_training.core.trainer import batches
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.data.patches import plan_tiling
from lithoscope_training.data.tiles import TileSet, cut_tiles
from lithoscope_training.families.protopnet.losses import correlations
from lithoscope_training.families.protopnet.network import ProtoPNet, PrototypeHead
from lithoscope_training.families.protopnet.projection import score_cached
from lithoscope_training.families.protopnet.recipe import ProtoPNetRecipe
from lithoscope_training.families.protopnet.trainer import RefitTrainer
from lithoscope_training.features.source import FeatureSource
from lithoscope_training.sweep.models import average, fit_regression

FOLDS = 5


class Study(NamedTuple):
    state: RunState
    tiles: TileSet
    network: ProtoPNet
    source: FeatureSource
    groups: FloatArray  # of the training tiles, as are the folds
    folds: FloatArray


def prepare(data: Path, cache: Path, recipe: ProtoPNetRecipe) -> Study:
    dataset = load_dataset(data, recipe, 0)
    splits = {sample.digest: sample.split or "" for sample in dataset.samples}
    preprocessing = plan_tiling(dataset, recipe)
    state = RunState(
        recipe=recipe,
        seed=0,
        classes=dataset.classes,
        preprocessing=preprocessing,
        fingerprint="",
        splits=splits,
    )
    tiles = cut_tiles(state.as_trained(dataset), preprocessing, recipe.data, cache)
    network = ProtoPNet(recipe, tiles.preprocessing, len(dataset.classes), pretrained=True).eval()
    network.to(memory_format=torch.channels_last)
    source = FeatureSource(network.backbone, tiles, recipe.augmentation, cache, cache / "shared")
    groups = np.array([tiles.sources[index][0].specimen for index in tiles.train])
    return Study(
        state, tiles, network, source, groups, assign_folds(groups, tiles.labels[tiles.train], FOLDS)
    )


def cross_validate(study: Study, recipe: ProtoPNetRecipe, seed: int) -> list[float]:
    """Balanced accuracy; prototypes in a class; and, between two of one class and scale, their distance and
    the correlation of their scores on held-out tiles."""
    state, tiles, network, source, groups, folds = study
    predicted, variety = np.zeros(len(folds), int), []
    for fold in np.unique(folds):
        torch.manual_seed(seed + fold)
        head = network.head = PrototypeHead(source.channels, len(state.classes), recipe.network)
        held_out = np.isin([sample.specimen for sample, _ in tiles.sources], groups[folds == fold])
        own = state.model_copy(update={"recipe": recipe, "seed": seed})
        job = TrainingJob(tiles.without(held_out), own, None, Path(), Path(), None, SINGLE_PROCESS, CPU)
        RefitTrainer(network, job, source, None, len(tiles.train)).run()
        with torch.no_grad():
            scores = score_cached(head, source, tiles.train[folds == fold])[0]
            predicted[folds == fold] = head.last(scores).argmax(dim=1).numpy()
            kinds = head.kind
            pairs = (kinds[:, None] == kinds).triu(diagonal=1)
            gaps, alike = torch.cdist(head.prototypes, head.prototypes)[pairs], correlations(scores)[pairs]
        variety.append([len(kinds) / len(state.classes), gaps.mean().item(), alike.mean().item()])
    return [balanced_accuracy(tiles.labels[tiles.train], predicted), *np.nanmean(variety, axis=0)]


def regression(study: Study) -> float:
    _, tiles, _, source, groups, folds = study
    features = torch.cat([average(*source.cached(part)) for part in batches(tiles.train, 32)]).numpy()
    labels, predicted = tiles.labels[tiles.train], np.zeros(len(folds), int)
    for held in (folds == fold for fold in np.unique(folds)):
        predicted[held] = fit_regression(features[~held], labels[~held], groups[~held]).predict(
            features[held]
        )
    return balanced_accuracy(labels, predicted)


def main(data: Path, cache: Path, /, *, recipe: str = "standard", seeds: int = 3) -> None:
    chosen, console.quiet = load_recipe(recipe), True
    assert isinstance(chosen, ProtoPNetRecipe)
    study = prepare(data, cache, chosen)
    print("| Loss | Balanced accuracy, by seed | Prototypes in a class | Distance | Correlation |")
    print("|---|---|---|---|---|")
    for name in ("cic", "ce"):
        changed = chosen.model_copy(update={"loss": chosen.loss.model_copy(update={"name": name})})
        rows = np.array([cross_validate(study, changed, seed) for seed in range(seeds)])
        variety = " | ".join(f"{value:.2f}" for value in rows[:, 1:].mean(axis=0))
        print(f"| {name} | {', '.join(f'{value:.3f}' for value in rows[:, 0])} | {variety} |", flush=True)
    print(f"| logistic regression | {regression(study):.3f} | | | |")


if __name__ == "__main__":
    run(main)
