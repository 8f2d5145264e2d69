"""Take prototypes out of a trained model: choose them, fit the last layer again, and record what changed."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lithoscope.bundle.editing import find_prototype
from lithoscope.bundle.folder import check_replaceable
from lithoscope.bundle.manifest import Manifest
from lithoscope.bundle.session import Device
from lithoscope.errors import UsageError
from lithoscope.image.arrays import FloatArray, Mask
from lithoscope.io.atomic import atomic_write
from lithoscope.io.spelling import tidy
from lithoscope_training.core.checkpoint import (
    BEST,
    PRUNING_REPORT,
    Checkpoint,
    RunState,
    begin_run,
    bundle_beside,
    load_checkpoint,
    run_folder,
    save_checkpoint,
)
from lithoscope_training.core.device import select_device
from lithoscope_training.core.folds import Refit
from lithoscope_training.core.metrics import balanced_accuracy, purity
from lithoscope_training.core.trainer import minimise
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.tiles import cut_tiles
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.bundle import export_bundle
from lithoscope_training.families.protopnet.family import FAMILY, require_projected
from lithoscope_training.families.protopnet.losses import Objective
from lithoscope_training.families.protopnet.network import ProtoPNet, PrototypeHead
from lithoscope_training.families.protopnet.projection import score_cached
from lithoscope_training.families.protopnet.recipe import LossRecipe, ProtoPNetRecipe
from lithoscope_training.features.source import FeatureSource

_STEPS = 400
_RATE = 0.02
_ANCHOR = 0.02  # the pull toward the weights that training found
_RESULTS = ("balanced_accuracy", "ok", "accuracy_when_ok", "coverage")
_THRESHOLDS = ("plausible", "confident", "mixed_share")  # the others do not depend on the prototypes
_PURITY = 0.5  # unless the user gives another, or names prototypes


def find_named(names: list[str], ids: list[str]) -> set[int]:
    """A class may go by label, name or subtype, in any case, and names may be joined by commas."""
    known, found = {name.casefold() for name in ids}, set()
    for text in map(tidy, names):
        for name in [text] if text.casefold() in known else filter(None, map(tidy, re.split("[,;]", text))):
            if (p := find_prototype(name, ids)) is None:
                raise TrainingError(f"There is no prototype {name}. The checkpoint has {', '.join(ids)}.")
            found.add(p)
    return found


def check_classes_remain(named: set[int], owners: list[str]) -> None:
    if bare := sorted(set(owners) - {label for p, label in enumerate(owners) if p not in named}):
        raise TrainingError(
            f"That would leave {', '.join(bare)} with no prototype, and so no explanation. Keep one, "
            "or train again without the images at fault."
        )


def measure_purity(
    distances: FloatArray, images: FloatArray, labels: FloatArray, source: str, owner: int
) -> float | None:
    """A prototype's purity on every image but the one that it comes from.

    The arrays have an entry for each tile: its best cell's distance, its image and its class.
    """
    order = np.argsort(distances, kind="stable")
    order = order[images[order] != source]
    return purity(labels[order[np.sort(np.unique(images[order], return_index=True)[1])]], owner)


def find_impure(
    purities: list[float | None], least: float, owners: list[str], named: set[int]
) -> tuple[set[int], list[int]]:
    """Those to remove, and those that stay only because each is the last and purest of its class."""
    impure = {p: share for p, share in enumerate(purities) if share is not None and share < least}
    spared = []
    for label in dict.fromkeys(owners):
        left = [p for p, owner in enumerate(owners) if owner == label and p not in named]
        if all(p in impure for p in left):
            spared.append(max(left, key=impure.__getitem__))
    return set(impure) - named - set(spared), spared


@dataclass(frozen=True)
class Scored:
    """N tiles, and P prototypes."""

    scores: Tensor  # N × P
    distances: FloatArray  # N × P, to the best cell
    labels: FloatArray
    images: FloatArray  # digests

    def only(self, among: Mask) -> "Scored":
        return Scored(self.scores[among], self.distances[among], self.labels[among], self.images[among])


class ScoredHead(NamedTuple):
    """The head that serves, or a refitted one."""

    head: PrototypeHead
    prototypes: list[int]  # for each of its own, the one of that class and number in the head that serves
    train: Scored
    held_out: Scored


@torch.no_grad()
def score_tiles(
    network: ProtoPNet, state: RunState, dataset: Dataset, cache: Path, device: torch.device
) -> list[ScoredHead]:
    """Each head on the unaugmented tiles, the one that serves first. The network ends on the CPU."""
    recipe, owners = state.recipe_as(ProtoPNetRecipe), network.head.owners.tolist()
    tiles = cut_tiles(state.as_trained(dataset), state.preprocessing, recipe.data, cache)
    source = FeatureSource(network.to(device).backbone, tiles, recipe.augmentation, cache)
    images = np.array([sample.digest for sample, _ in tiles.sources])
    every, found = np.arange(len(images)), []
    for head, plan in zip(
        network.heads, [Refit(held_out=images[tiles.val].tolist()), *state.refits], strict=True
    ):
        scores, distances, _ = score_cached(head, source, every)
        scored = Scored(scores.cpu(), distances, plan.class_indices(tiles.labels, state.labels), images)
        unseen = np.isin(images, plan.held_out)
        own = [p for p, owner in enumerate(owners) if state.labels[owner] != plan.left_out]
        train = scored.only(~unseen & np.isin(every, tiles.train))
        found.append(ScoredHead(head, own, train, scored.only(unseen & (plan.left_out is None))))
    network.cpu()
    return found


def prune_heads(heads: list[ScoredHead], kept: list[int], recipe: LossRecipe) -> FloatArray:
    """Each head loses the same prototypes, so that calibration sees what a model with fewer does.

    Gives three rows for the held-out images: their class, and the leading one before and after.
    """
    outcomes = []
    for head, prototypes, train, held_out in heads:
        own = [index for index, p in enumerate(prototypes) if p in kept]
        truth, before = predict(head, list(range(len(prototypes))), held_out)
        if len(own) < len(prototypes):
            refit(head, own, train, recipe)
        outcomes.append(np.array([truth, before, predict(head, own, held_out)[1]]))
    return np.hstack(outcomes)


def refit(head: PrototypeHead, kept: list[int], train: Scored, recipe: LossRecipe) -> None:
    """Keep only those prototypes, and fit the last layer to them.

    A class's remaining prototypes start with the weight of those that it lost. A prototype may not come
    to count against its own class, which would turn its explanation round.
    """
    before = torch.bincount(head.owners)
    head.keep(kept)
    with torch.no_grad():
        head.last.weight *= (before / torch.bincount(head.owners))[head.owners]
    start, labels = head.last.weight.detach().clone(), torch.from_numpy(train.labels)
    objective = Objective(head, recipe, 1 / torch.bincount(labels))
    scores, floor = train.scores[:, kept], torch.where(head.own(), 0.0, -torch.inf)

    def loss() -> Tensor:
        terms = objective.last_layer_terms(head.last(scores), labels)
        return sum(terms.values(), _ANCHOR * (head.last.weight - start).square().sum())

    def clamp(*_: object) -> None:
        head.last.weight.data.clamp_(min=floor)

    optimiser = torch.optim.Adam(head.last.parameters(), _RATE)
    optimiser.register_step_post_hook(clamp)
    minimise(loss, optimiser, _STEPS)


@torch.no_grad()
def predict(head: PrototypeHead, kept: list[int], tiles: Scored) -> tuple[FloatArray, FloatArray]:
    """Each image's class, and the leading one by its tiles' mean logits."""
    _, first, image_of = np.unique(tiles.images, return_index=True, return_inverse=True)
    logits = np.zeros((len(first), head.last.out_features))
    np.add.at(logits, image_of, head.last(tiles.scores[:, kept]).numpy())
    return tiles.labels[first], logits.argmax(axis=1)


def compare_predictions(truth: FloatArray, before: FloatArray, after: FloatArray) -> dict[str, Any]:
    return {
        "images": len(truth),
        "changed": int((before != after).sum()),
        "balanced_accuracy": {
            "before": balanced_accuracy(truth, before),
            "after": balanced_accuracy(truth, after),
        },
    }


def compare_bundles(before: Manifest | None, after: Manifest) -> dict[str, dict[str, float | None]]:
    old = _figures(before) if before else {}
    return {name: {"before": old.get(name), "after": value} for name, value in _figures(after).items()}


def _figures(manifest: Manifest) -> dict[str, float | None]:
    calibration = manifest.calibration
    return {
        "temperature": calibration.temperature,
        **{f"threshold.{name}": getattr(calibration.thresholds, name) for name in _THRESHOLDS},
        **{
            f"{split}.{name}": getattr(results, name)
            for split, results in manifest.results.items()
            for name in _RESULTS
        },
    }


def run_pruning(
    path: Path,
    data: Path,
    out: Path,
    *,
    remove: list[str],
    purity: float | None,
    source_views: bool,
    device: Device,
) -> dict[str, Any]:
    """Gives the content of `pruning.json`."""
    checkpoint, folder = load_checkpoint(path), run_folder(out)
    state, network = checkpoint.state, FAMILY.load(checkpoint)
    head = network.head
    if path.resolve().is_relative_to(folder):
        raise UsageError("--out would replace the checkpoint that is being pruned. Choose another folder.")
    require_projected(state)
    check_replaceable(out)
    torch_device = select_device(device)
    owners = [state.classes[k].label for k in head.owners.tolist()]
    ids = [f"{label}-{origin.number}" for label, origin in zip(owners, state.origins, strict=True)]
    named = find_named(remove, ids)
    check_classes_remain(named, owners)
    dataset = state.load_data(data)
    beside = bundle_beside(path)
    earlier = beside if beside and beside.head.get("weights") == head.last.weight.tolist() else None

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-cache-", dir=folder.parent) as cache:
        heads = score_tiles(network, state, dataset, Path(cache), torch_device)
    train = heads[0].train
    purities = [
        measure_purity(train.distances[:, p], train.images, train.labels, origin.digest, owner)
        for p, (origin, owner) in enumerate(zip(state.origins, head.owners.tolist(), strict=True))
    ]
    least = purity if purity is not None else 0 if named else _PURITY
    impure, spared = find_impure(purities, least, owners, named)
    kept = [p for p in range(len(ids)) if p not in named | impure]

    weights_before = _own_weights(head)
    predictions = prune_heads(heads, kept, state.recipe_as(ProtoPNetRecipe).loss)
    weights_after = dict(zip(kept, _own_weights(head), strict=True))
    state = state.model_copy(update={"origins": [state.origins[p] for p in kept]})
    tensors = {f"network.{key}": value for key, value in network.state_dict().items()}
    # Pictures that were withheld from the first bundle must not come back with the second.
    source_views &= (
        any(entry.source for entry in earlier.prototypes) if earlier else state.recipe.export.source_views
    )
    manifest = export_bundle(
        Checkpoint(state, tensors), dataset, out, source_views=source_views, device=device, origin=beside
    )

    report = {
        "format": 1,
        "model": manifest.id,
        "prototypes": [
            {
                "id": ids[p],
                "purity": purities[p],
                "removed": "named" if p in named else "impure" if p in impure else None,
                "weight": {"before": weights_before[p], "after": weights_after.get(p)},
            }
            for p in range(len(ids))
        ],
        "validation": compare_predictions(*predictions),
        "served": compare_bundles(earlier, manifest),
        "warnings": [f"{ids[p]} is impure, but stays as the last of its class." for p in spared]
        + manifest.warnings,
    }
    begin_run(folder)
    save_checkpoint(folder / BEST, state, network)
    with atomic_write(folder / PRUNING_REPORT) as stream:
        stream.write(f"{json.dumps(report, indent=1, ensure_ascii=False)}\n".encode())
    return report


def _own_weights(head: PrototypeHead) -> list[float]:
    return [head.last.weight[k, p].item() for p, k in enumerate(head.owners.tolist())]
