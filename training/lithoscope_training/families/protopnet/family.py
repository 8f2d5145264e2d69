"""ProtoPNet as training and export see it."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from lithoscope.bundle.folder import GRAPH
from lithoscope.bundle.session import PLACES, STONE_WEIGHTS, TAKES_CELLS, WHOLE, Head, Network
from lithoscope.families.protopnet import LinearHead
from lithoscope.image.arrays import FloatArray
from lithoscope.io.terminal import console
from lithoscope_training.core.checkpoint import Checkpoint, RunState
from lithoscope_training.core.family import ExportedModel, ExportedRefit, Family, TrainingJob, prototype_info
from lithoscope_training.core.folds import Refit
from lithoscope_training.core.stone_head import StoneHead
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.graph import CHECKED_TILES, check_agreement, halved, tiles_to_onnx
from lithoscope_training.export.references import crop_prototypes
from lithoscope_training.families.protopnet.network import ProtoPNet, PrototypeHead
from lithoscope_training.families.protopnet.recipe import ProtoPNetRecipe
from lithoscope_training.families.protopnet.trainer import ProtoPNetTrainer, RefitTrainer
from lithoscope_training.features.backbone import whitening
from lithoscope_training.features.source import FeatureSource

_SAME_PLACE = 0.9  # of the highest similarity, which a prototype has with its own cell
_MOVED = (
    "Some reference pictures are not what the model learnt, because the images or their masks have changed "
    "since, or are now read in another way. Train it again."
)


class ProtoPNetFamily(Family[ProtoPNet]):
    def build(self, state: RunState) -> ProtoPNet:
        return ProtoPNet(
            state.recipe_as(ProtoPNetRecipe), state.preprocessing, len(state.classes), pretrained=True
        )

    def load(self, checkpoint: Checkpoint) -> ProtoPNet:
        state, recipe = checkpoint.state, checkpoint.state.recipe_as(ProtoPNetRecipe)
        network = ProtoPNet(recipe, state.preprocessing, len(state.classes), pretrained=False)
        for refit in state.refits:
            network.refits.append(_new_head(network, state, refit))
        for name, module in network.named_modules(prefix="network"):
            if isinstance(module, PrototypeHead):
                module.keep(range(len(checkpoint.tensors[f"{name}.owners"])))  # fewer, after pruning
        return network.restore(checkpoint)

    def train(self, network: ProtoPNet, job: TrainingJob) -> None:
        ProtoPNetTrainer(network, job, _source(network, job)).run()

    def refit(self, network: ProtoPNet, job: TrainingJob) -> None:
        state, tiles, source, twin = job.state, job.tiles, _source(network, job), deepcopy(network)
        digests = np.array([sample.digest for sample, _ in tiles.sources])
        kept = [(state.labels[network.head.owners[kind[0]]], len(kind)) for kind in network.head.kinds()]
        for number, refit in enumerate(state.refits, 1):
            without = f"the class {refit.left_out}" if refit.left_out else f"{len(refit.held_out)} images"
            console.print(f"[{number}/{len(state.refits)}] Training the head again without {without}.")
            torch.manual_seed(state.seed + number)
            twin.head = _new_head(network, state, refit).to(job.device)
            left_out = state.labels.index(refit.left_out) if refit.left_out else None
            part = tiles.without(np.isin(digests, refit.held_out), left_out)
            fresh = state.model_copy(update={"steps_done": 0})
            counts = [count for label, count in kept if label != refit.left_out]
            own = job._replace(tiles=part, state=fresh, last=None)
            RefitTrainer(twin, own, source, counts, len(tiles.train)).run()
            network.refits.append(twin.head)

    def export(self, checkpoint: Checkpoint, dataset: Dataset, *, source_views: bool) -> ExportedModel:
        state, recipe = checkpoint.state, checkpoint.state.recipe_as(ProtoPNetRecipe)
        require_projected(state)
        network = self.load(checkpoint)
        size, isolated = state.preprocessing.input_size, recipe.network.isolated_cells
        served, side = (_CellNetwork(network), size // network.grid) if isolated else (network, size)
        graph = tiles_to_onnx(served, side)
        files = {GRAPH: halved(graph) if recipe.two_scales else graph}
        exported = Network(files[GRAPH], "cpu")
        crops = crop_prototypes(state, dataset, exported)
        check_agreement(network, exported, [crop.tile for crop in crops[:CHECKED_TILES]])

        head, prototypes = network.head, []
        maps = _similarity(head, exported.run([crop.tile for crop in crops]).features)
        found = min(maps[p, p].flat[origin.cell] for p, origin in enumerate(state.origins))
        moved = found < _SAME_PLACE * head.similarity(torch.zeros(1)).item()
        for owner, whole, origin, crop in zip(
            head.owners.tolist(), head.whole.tolist(), state.origins, crops, strict=True
        ):
            info = prototype_info(state, owner, origin.number).model_copy(update={"whole": whole or None})
            files[info.picture] = crop.picture
            if source_views and not whole:
                source = info.picture.replace(".png", "-source.png")
                files[source] = crop.source
                info = info.model_copy(update={"source": source, "source_box": crop.box})
            prototypes.append(info)
        mean, deviation = whitening(recipe.backbone, state.preprocessing)
        settings = recipe.model_dump(mode="json")
        settings["backbone"]["weights"] = Path(recipe.backbone.weights).name  # a bundle names no path
        return ExportedModel(
            files,
            _last_layer(head),
            prototypes,
            state.preprocessing.model_copy(
                update={"mean": mean, "deviation": deviation, "isolated_cells": isolated}
            ),
            settings,
            state.origins,
            warnings=[_MOVED] if moved else [],
            refits=[
                ExportedRefit(refit, _last_layer(other), _served(other, isolated=isolated))
                for refit, other in zip(state.refits, network.heads[1:], strict=True)
            ],
        )


def require_projected(state: RunState) -> None:
    if not state.origins:
        raise TrainingError("This checkpoint's prototypes are not training cells yet. Use best.safetensors.")


def _source(network: ProtoPNet, job: TrainingJob) -> FeatureSource:
    recipe = job.state.recipe_as(ProtoPNetRecipe)
    shared = job.shared if recipe.backbone.frozen else None
    return FeatureSource(network.backbone, job.tiles, recipe.augmentation, job.cache, shared, job.processes)


def _new_head(network: ProtoPNet, state: RunState, refit: Refit) -> PrototypeHead:
    classes = len(state.classes) - (refit.left_out is not None)
    return PrototypeHead(network.backbone.channels, classes, state.recipe_as(ProtoPNetRecipe).network)


def _served(head: PrototypeHead, *, isolated: bool) -> Head:
    whole = head.whole.numpy() if head.whole_addon else None
    return Head(partial(_place_similarity if isolated else _similarity, head), whole)


def _last_layer(head: PrototypeHead) -> LinearHead:
    bias = [0.0] * head.last.out_features if head.last.bias is None else head.last.bias.tolist()
    return LinearHead(pooled_cells=head.pooled_cells, weights=head.last.weight.tolist(), bias=bias)


@torch.no_grad()
def _similarity(head: PrototypeHead, features: FloatArray) -> FloatArray:
    """N × C × g × g features to N × P × g × g maps."""
    cells = head.embed(torch.from_numpy(features).flatten(2).transpose(1, 2))
    maps = head.similarity(head.distances(cells)).transpose(1, 2).numpy()
    return np.reshape(maps, (len(maps), -1, *features.shape[2:]))


@torch.no_grad()
def _place_similarity(head: PrototypeHead, places: FloatArray) -> FloatArray:
    return np.asarray(_compare_places(head, torch.from_numpy(places))[0].numpy())


def _compare_places(head: PrototypeHead, maps: Tensor) -> tuple[Tensor, Tensor]:
    """From the N × C × s × s features of single cells, their N × P × s × s similarity and N × D vectors.

    A row may be a cell or a whole tile, so it is compared with the prototypes of both scales. Its similarity
    is shared among its places, by how like the prototype each is.
    """
    rows = torch.cat([maps.mean(dim=(2, 3))[:, None], maps.flatten(2).transpose(1, 2)], dim=1)
    z = head.embed(rows.flatten(0, 1).repeat(1, len(head.addons))[:, None])
    similarity = head.similarity(head.distances(z)).reshape(-1, rows.shape[1], len(head.owners))
    own, places = similarity[:, :1], similarity[:, 1:]
    shared = own * places / places.mean(dim=1, keepdim=True)
    vectors = z.reshape(-1, rows.shape[1], z.shape[2])[:, 0, : head.prototypes.shape[1]]
    return shared.transpose(1, 2).unflatten(2, maps.shape[2:]), vectors


class _CellNetwork(nn.Module):
    """A network of isolated cells as it is exported: from N × s × s × 3 cells to one row for each."""

    def __init__(self, network: ProtoPNet) -> None:
        super().__init__()
        self.backbone, self.head, self.stone = network.backbone, network.head, network.stone
        whole = (WHOLE,) if self.head.whole_addon else ()
        self.OUTPUTS = (*network.OUTPUTS, PLACES, STONE_WEIGHTS if self.stone else TAKES_CELLS, *whole)

    def forward(self, cells: Tensor) -> tuple[Tensor, ...]:
        head, maps = self.head, self.backbone.pooled(cells)
        features, (similarity, vectors) = maps.mean(dim=(2, 3)), _compare_places(head, maps)
        hidden, constant = self._stone(features, self.stone) if self.stone else ([], torch.ones(1))
        return (
            similarity,
            features,
            *hidden,
            vectors,
            head.prototypes.clone(),
            maps,
            constant,
            *([head.whole.clone()] if head.whole_addon else []),
        )

    @staticmethod
    def _stone(features: Tensor, stone: StoneHead) -> tuple[list[Tensor], Tensor]:
        """What `lithoscope.bundle.cells.stone_logits` takes."""
        first, _, last = (cast("nn.Linear", layer) for layer in stone.layers)
        own, shared = stone.standardise(features.repeat(1, 2)).chunk(2, dim=1)
        own_weight, shared_weight = first.weight.chunk(2, dim=1)
        hidden = torch.cat([own @ own_weight.T + first.bias, shared @ shared_weight.T], dim=1)
        return [hidden], torch.cat([last.weight[0], last.bias])


FAMILY = ProtoPNetFamily()
