"""Carry out one run: train one of the three models on a fold, and score it on the same tiles as the others.

The two baselines are black boxes: logistic regression on the frozen backbone, and the fine-tuned backbone.
"""

import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from math import ceil, cos, pi
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from lithoscope.bundle.manifest import Preprocessing
from lithoscope.errors import LithoscopeError
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.io.terminal import console
from lithoscope_training.config.recipes import AugmentationRecipe
from lithoscope_training.core.checkpoint import load_checkpoint
from lithoscope_training.core.device import CPU, select_device
from lithoscope_training.core.folds import assign_folds
from lithoscope_training.core.metrics import balanced_accuracy, equal_weights
from lithoscope_training.core.trainer import batches, set_rates
from lithoscope_training.data import audit
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.patches import cut_image, plan_tiling
from lithoscope_training.data.samples import TEST, VAL
from lithoscope_training.data.tiles import TileSet, cut_tiles
from lithoscope_training.errors import TrainingError
from lithoscope_training.families.protopnet.family import FAMILY
from lithoscope_training.families.protopnet.network import backbone_of
from lithoscope_training.features.augmentation import augment
from lithoscope_training.features.backbone import Backbone
from lithoscope_training.features.source import FeatureExtractor, FeatureSource
from lithoscope_training.run import fit
from lithoscope_training.sweep.runs import Outcome, Run

Head = Callable[[Tensor, Tensor], Tensor]  # N × L × C features and N × L cells that count, to N × K logits
_IMAGES = 8  # at a time
_STRENGTHS = np.geomspace(1e-4, 10, 11)  # scikit-learn's C
_INNER_FOLDS = 5
_BATCH = 32
_HEAD_RATE = 3e-3
_BACKBONE_RATE = 3e-4
_VGG_RATE = 3e-5  # without BatchNorm it diverges at the others' rate
_WARMUP = 0.1  # of the whole run
_CHECKS = (0.5, 0.75, 1)  # of the run, where the validation groups may choose to stop


def execute_run(run: Run, scratch: Path, threads: int) -> Outcome | str:
    """The outcome, or why there is none. `scratch` is left with features of patient images: delete it."""
    models = {"prototypes": run_prototypes, "logistic": run_logistic, "fine-tuned": run_fine_tuning}
    before = torch.get_num_threads(), console.quiet
    torch.set_num_threads(threads)
    console.quiet = True
    try:
        run = replace(run, device="cpu" if select_device(run.device) == CPU else "cuda")
        _check_trainable(run.fold, run.recipe.least_images if run.model == "prototypes" else 1)
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            return models[run.model](run, Path(folder), None if run.timed else scratch / "shared")
    except Exception as error:  # whatever it is, the other runs go on
        return str(error) if isinstance(error, LithoscopeError) else f"{type(error).__name__}: {error}"
    finally:
        torch.set_num_threads(before[0])
        console.quiet = before[1]


def _check_trainable(fold: Dataset, least: int) -> None:
    problems = audit.class_problems(fold.samples, set(fold.labels), least)
    if not fold.split(VAL):
        problems.append("No group of this fold can be spared for validation.")
    if problems:
        raise TrainingError(" ".join(problems))


def average(features: Tensor, counted: Tensor) -> Tensor:
    """N × C: the mean over the cells that count."""
    return (features * counted[..., None]).sum(dim=1) / counted.sum(dim=1, keepdim=True)


@torch.no_grad()
def predict(
    run: Run, preprocessing: Preprocessing, backbone: Backbone, head: Head, shared: Path | None = None
) -> list[int]:
    """An image's class is that of its tiles' mean logits. None is rejected.

    `shared` is a folder for the features of a backbone that was not trained.
    """
    samples, device, predictions = run.fold.split(TEST), torch.device(run.device), []
    extract = FeatureExtractor(backbone, shared)
    for start in range(0, len(samples), _IMAGES):
        images = [
            cut_image(s, preprocessing, run.recipe.data).patches for s in samples[start : start + _IMAGES]
        ]
        patches = [patch for image in images for patch in image]
        pixels = np.stack([patch.pixels for patch in patches])
        features = torch.from_numpy(extract(pixels))
        counted = torch.from_numpy(np.stack([patch.cells for patch in patches])).flatten(1).to(device)
        logits = head(features.to(device).float(), counted).split([len(image) for image in images])
        predictions += [int(part.mean(dim=0).argmax()) for part in logits]
    return predictions


def run_prototypes(run: Run, folder: Path, shared: Path | None) -> Outcome:
    started = time.monotonic()
    fit(run.fold, run.recipe, run.seed, folder, shared=shared, refit=False, device=torch.device(run.device))
    seconds = time.monotonic() - started
    checkpoint = load_checkpoint(folder)
    state, network = checkpoint.state, FAMILY.load(checkpoint).to(run.device)
    head, shared = network.head, shared if run.recipe.backbone.frozen else None
    gaps = torch.cat([torch.pdist(head.prototypes.detach()[kind]) for kind in head.kinds()])
    return Outcome(
        predictions=predict(
            run, state.preprocessing, network.backbone, lambda *seen: head(*seen).logits, shared
        ),
        seconds=seconds,
        prototypes=len(state.origins),
        sources=len({origin.digest for origin in state.origins}),
        distance=gaps.mean().item() if len(gaps) else None,
    )


def run_logistic(run: Run, folder: Path, shared: Path | None) -> Outcome:
    """It needs no validation groups of its own, so it learns from those too."""
    started, recipe, device = time.monotonic(), run.recipe, torch.device(run.device)
    torch.manual_seed(run.seed)
    tiles = cut_tiles(run.fold, plan_tiling(run.fold, recipe), recipe.data, folder)
    backbone = backbone_of(recipe, tiles.preprocessing).eval().to(device)
    source = FeatureSource(backbone, tiles, recipe.augmentation, folder, shared=shared)
    features = torch.cat(
        [average(*source.cached(part)) for part in batches(np.arange(len(tiles.labels)), 32)]
    )
    groups = np.array([sample.specimen for sample, _ in tiles.sources])
    with threadpool_limits(1):  # on matrices this small, threads only wait for each other
        model = fit_regression(features.double().cpu().numpy(), tiles.labels, groups)
    seconds = time.monotonic() - started

    def head(features: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
        probabilities = model.predict_proba(average(features, counted).double().cpu().numpy())
        return torch.from_numpy(probabilities).clamp(min=1e-300).log()

    return Outcome(predictions=predict(run, tiles.preprocessing, backbone, head, shared), seconds=seconds)


def fit_regression(features: FloatArray, labels: FloatArray, groups: FloatArray) -> Any:
    """At the strength that does best in grouped cross-validation; of equals, the middle one.

    GridSearchCV scores each fold alone, but a fold may lack a class, so the predictions are pooled here.
    """
    fold_of = assign_folds(groups, labels, _INNER_FOLDS)
    predicted = np.full((len(_STRENGTHS), len(labels)), -1)
    for held in (fold_of == fold for fold in np.unique(fold_of)):
        if len(set(labels[~held])) > 1:
            model = _regression(_STRENGTHS[0])
            for row, strength in zip(predicted, _STRENGTHS, strict=True):
                model.set_params(logisticregression__C=strength)
                row[held] = model.fit(features[~held], labels[~held]).predict(features[held])
    scores = np.array([balanced_accuracy(labels, row) for row in predicted])
    best = _STRENGTHS[scores == scores.max()]
    return _regression(best[len(best) // 2]).fit(features, labels)


def _regression(strength: float) -> Any:
    return make_pipeline(
        StandardScaler(),
        LogisticRegression(C=strength, class_weight="balanced", max_iter=5000, warm_start=True),
    )


class _BlackBox(nn.Module):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_()
        # Standardising keeps the head linear, and spares a short run from learning the stages' scales.
        self.linear = nn.Sequential(
            nn.BatchNorm1d(backbone.channels, affine=False), nn.Linear(backbone.channels, classes)
        )

    def head(self, features: Tensor, counted: Tensor) -> Tensor:
        logits: Tensor = self.linear(average(features.float(), counted))
        return logits

    def forward(self, pixels: Pixels, cells: Mask) -> Tensor:
        device = self.backbone.mean.device
        with torch.autocast(device.type, torch.bfloat16, enabled=self.training and _has_bfloat16(device)):
            features = self.backbone(torch.from_numpy(pixels).to(device))
        return self.head(features, torch.from_numpy(cells).flatten(1).to(device))


def run_fine_tuning(run: Run, folder: Path, shared: Path | None) -> Outcome:
    """Only the updates count against its seconds: cutting tiles and validating are free."""
    started, recipe, schedule = time.monotonic(), run.recipe, run.recipe.schedule
    torch.manual_seed(run.seed)
    torch.backends.cudnn.deterministic = True
    rng = np.random.default_rng(run.seed)
    tiles = cut_tiles(run.fold, plan_tiling(run.fold, recipe), recipe.data, folder)
    model = _BlackBox(backbone_of(recipe, tiles.preprocessing), len(run.fold.classes))
    model.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    rates = _VGG_RATE if recipe.backbone.name == "vgg16" else _BACKBONE_RATE, _HEAD_RATE
    optimiser = torch.optim.AdamW(
        [{"params": part.parameters()} for part in (model.backbone, model.linear)], weight_decay=0.05
    )
    chances = equal_weights(tiles.labels[tiles.train])
    epoch = max(len(tiles.train), schedule.least_batches * min(len(tiles.train), schedule.batch_size))
    budget = run.seconds or ceil(schedule.cycles * max(1, schedule.feature_epochs) * epoch / _BATCH)
    spent, best, kept = 0.0, -1.0, model.state_dict()  # in seconds, or else in updates
    for check in _CHECKS:
        while (progress := spent / budget) < check:
            since = time.monotonic()
            factor = min(1, 0.05 + progress / _WARMUP) * (1 + cos(pi * progress)) / 2
            set_rates(optimiser, rates, factor)
            indices = rng.choice(tiles.train, _BATCH, p=chances)
            logits = model.train()(*_augmented(tiles, indices, rng, recipe.augmentation))
            labels = torch.from_numpy(tiles.labels[indices]).to(logits.device)
            loss = nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)
            if not loss.isfinite():
                raise TrainingError("Fine-tuning diverged: its loss turned NaN or infinite.")
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            spent += time.monotonic() - since if run.seconds else 1
        if (score := _validate(model, tiles)) >= best:
            best, kept = score, deepcopy(model.state_dict())
    model.load_state_dict(kept)
    seconds = time.monotonic() - started
    return Outcome(predictions=predict(run, tiles.preprocessing, model.backbone, model.head), seconds=seconds)


def _augmented(
    tiles: TileSet, indices: FloatArray, rng: Generator, recipe: AugmentationRecipe
) -> tuple[Pixels, Mask]:
    """The recipe's augmentation, drawn anew, on top of a quarter turn and a flip."""
    pixels, cells = tiles.pixels.read(indices), tiles.cells[indices]
    for row in range(len(indices)):
        turns, side = int(rng.integers(4)), rng.choice([-1, 1])
        pixels[row], cells[row] = (np.rot90(part[row], turns)[::side].copy() for part in (pixels, cells))
        if rng.random() < recipe.probability:
            pixels[row], cells[row] = augment(pixels[row], cells[row], rng, recipe)
    return pixels, cells


@torch.no_grad()
def _validate(model: _BlackBox, tiles: TileSet) -> float:
    logits = [model.eval()(tiles.pixels.read(part), tiles.cells[part]) for part in batches(tiles.val, 16)]
    return balanced_accuracy(tiles.labels[tiles.val], torch.cat(logits).argmax(dim=1).cpu().numpy())


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
