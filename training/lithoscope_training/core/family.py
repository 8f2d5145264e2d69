"""What differs between kinds of model in training and export. `registry` lists the implementations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from lithoscope.bundle.manifest import ManifestPart, Preprocessing, PrototypeInfo
from lithoscope.bundle.session import Head, Maps
from lithoscope.explain.descriptors import named
from lithoscope.result import DESCRIPTORS
from lithoscope_training.config.recipes import BaseRecipe
from lithoscope_training.core.checkpoint import Checkpoint, Origin, RunState
from lithoscope_training.core.device import ProcessGroup
from lithoscope_training.core.folds import Refit
from lithoscope_training.core.stone_head import StoneHead
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.tiles import TileSet
from lithoscope_training.registry import family_package


class PrototypeNetwork(nn.Module):
    """`forward` takes N × S × S × 3 bytes, and gives the outputs of the exported graph."""

    MORE_OUTPUTS: ClassVar[tuple[str, ...]] = ()  # the names of those after `Maps`
    finder: Tensor | None  # the bytes of the stone finder's graph, which is trained apart
    stone: StoneHead | None  # what found the stone before checkpoints had a `finder`

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("finder", None)
        self.stone = None

    @property
    def OUTPUTS(self) -> tuple[str, ...]:
        """The outputs' names. Only a network with a `stone` head has that output."""
        return *(name for name in Maps._fields if name != "stone" or self.stone), *self.MORE_OUTPUTS

    def restore(self, checkpoint: Checkpoint) -> Self:
        """Take the checkpoint's tensors, ready for inference."""
        tensors = checkpoint.part("network")
        self.finder = tensors.get("finder")
        if checkpoint.state.stone_fitted:
            self.stone = StoneHead(len(tensors["stone.standardise.mean"]))
        self.load_state_dict(tensors)
        return self.eval()


Model = TypeVar("Model", bound=PrototypeNetwork)


class TrainingJob(NamedTuple):
    tiles: TileSet
    state: RunState
    last: Checkpoint | None  # to resume from
    folder: Path  # for the checkpoints
    cache: Path
    shared: Path | None  # where runs may share frozen features
    processes: ProcessGroup
    device: torch.device  # the network is already on it


class ExportedRefit(NamedTuple):
    """A refitted head, in the form in which it can stand in for the exported one."""

    refit: Refit
    head: ManifestPart
    similarity: Head


class ExportedModel(NamedTuple):
    """A family's part of a bundle, before anything is measured."""

    files: dict[str, bytes]
    head: ManifestPart
    prototypes: list[PrototypeInfo]
    preprocessing: Preprocessing
    recipe: dict[str, Any]
    origins: Sequence[Origin] = ()  # of prototypes that are places in training images, and so have neighbours
    warnings: Sequence[str] = ()  # for the model card
    refits: Sequence[ExportedRefit] = ()


class Family(ABC, Generic[Model]):
    @abstractmethod
    def build(self, state: RunState) -> Model:
        """The network at the start of a run."""

    def load(self, checkpoint: Checkpoint) -> Model:
        """On the CPU, ready for inference."""
        return self.build(checkpoint.state).restore(checkpoint)

    @abstractmethod
    def train(self, network: Model, job: TrainingJob) -> None:
        """Keep the folder's `LAST` checkpoint up to date, and leave the model to export in `BEST`."""

    def refit(self, network: Model, job: TrainingJob) -> None:
        """Give the network a head for each of the state's `refits`. Needed if a recipe can cross-fit."""
        raise NotImplementedError

    @abstractmethod
    def export(self, checkpoint: Checkpoint, dataset: Dataset, *, source_views: bool) -> ExportedModel:
        """Raises a `TrainingError` unless ONNX and PyTorch agree."""


def family_of(recipe: BaseRecipe) -> Family[PrototypeNetwork]:
    family: Family[PrototypeNetwork] = import_module(f"{family_package(recipe.family)}.family").FAMILY
    return family


def prototype_info(state: RunState, owner: int, number: int) -> PrototypeInfo:
    return PrototypeInfo(
        label=state.classes[owner].label,
        number=number,
        picture=f"prototypes/{owner}-{number}.png",  # a label need not be a legal file name
        descriptors=named(np.zeros(len(DESCRIPTORS))),
    )
