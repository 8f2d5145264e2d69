"""Checkpoints: one safetensors file, with the facts about the run as JSON in its header. No pickle."""

import json
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import BaseModel, SerializeAsAny, field_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from lithoscope.bundle.folder import find_manifest
from lithoscope.bundle.manifest import ClassInfo, FinderResults, Manifest, Preprocessing
from lithoscope.io.atomic import atomic_write
from lithoscope.io.terminal import console
from lithoscope_training.config.recipes import BaseRecipe, recipe_class
from lithoscope_training.core.folds import Refit
from lithoscope_training.data.dataset import Dataset, load_dataset
from lithoscope_training.data.samples import TRAIN, VAL
from lithoscope_training.errors import TrainingError
from lithoscope_training.registry import DEFAULT_FAMILY

FORMAT = 3
BEST = "best.safetensors"
LAST = "last.safetensors"
PRUNING_REPORT = "pruning.json"
_KEY = "lithoscope"
_Kind = TypeVar("_Kind", bound=BaseRecipe)


class Origin(BaseModel):
    """The cell that a prototype is. It names the image by content, never by file."""

    digest: str
    patch: int  # among the image's patches
    cell: int  # flat index in that patch's grid
    number: int  # within its class, from 1


class RunState(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    format: int = FORMAT
    recipe: SerializeAsAny[BaseRecipe]
    seed: int
    classes: list[ClassInfo]
    preprocessing: Preprocessing
    fingerprint: str  # of the data set
    splits: dict[str, str]  # by image digest
    steps_done: int = 0
    origins: list[Origin] = []  # empty unless the prototypes are, right now, training cells
    best: tuple[float, float] | None = None  # validation balanced accuracy, and minus the loss
    finder: FinderResults | None = None  # once the network holds its stone finder
    stone_fitted: bool = False  # it holds a `StoneHead` instead
    scaler: dict[str, Any] = {}
    masks: dict[str, bytes] = {}  # by digest, as PNG: those inferred with the help of `no_stone` frames
    refits: list[Refit] = []
    recipe_is_superseded: bool = False  # the built-in recipe that it was based on has changed since

    @field_validator("recipe", mode="before")
    @classmethod
    def _parse_recipe(cls, value: Any) -> Any:
        return recipe_class(str(value["family"])).model_validate(value) if isinstance(value, dict) else value

    def recipe_as(self, kind: type[_Kind]) -> _Kind:
        """For code that serves one family only."""
        if not isinstance(self.recipe, kind):
            wanted = kind.model_fields["family"].default
            raise TrainingError(
                f"This works on a {wanted} checkpoint, and this one's family is {self.recipe.family}."
            )
        return self.recipe

    @property
    def lacks_finder(self) -> bool:
        return self.preprocessing.finds_stone and not (self.finder or self.stone_fitted)

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.classes]

    def as_trained(self, dataset: Dataset) -> Dataset:
        """The data as this run learns from them: with its masks and, if it cross-fits, `val` in `train`."""
        pooled = {digest for digest, split in self.splits.items() if split == VAL and self.recipe.cross_fits}
        samples = [
            replace(s, split=TRAIN if s.digest in pooled else s.split, inferred_mask=self.masks.get(s.digest))
            for s in dataset.samples
        ]
        mixed = [replace(s, split=TRAIN) if self.recipe.cross_fits else s for s in dataset.mixed]
        return replace(dataset, samples=samples, mixed=mixed)

    def load_data(self, data: Path) -> Dataset:
        """The data that it was trained on, with the splits that they had."""
        dataset = load_dataset(data, self.recipe, self.seed, known=self.splits, classes=self.labels)
        if set(self.labels) != set(dataset.labels):
            raise TrainingError(
                f"The checkpoint's classes ({', '.join(self.labels)}) are not those of the data "
                f"({', '.join(dataset.labels)})."
            )
        return dataset


@dataclass(frozen=True)
class Checkpoint:
    state: RunState
    tensors: dict[str, Tensor]

    def part(self, prefix: str) -> dict[str, Tensor]:
        start = f"{prefix}."
        return {
            key.removeprefix(start): value for key, value in self.tensors.items() if key.startswith(start)
        }

    def restore(self, name: str, optimiser: torch.optim.Optimizer) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in self.part(name).items():
            parameter, moment = key.split(".")
            moments.setdefault(int(parameter), {})[moment] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})


def save_checkpoint(
    path: Path, state: RunState, network: nn.Module, **optimisers: torch.optim.Optimizer
) -> None:
    """Atomically: a kill leaves the earlier file whole."""
    tensors = {f"network.{key}": value for key, value in network.state_dict().items()}
    for name, optimiser in optimisers.items():
        for parameter, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{name}.{parameter}.{moment}": value for moment, value in moments.items()}
    on_cpu = {key: value.cpu().contiguous() for key, value in tensors.items()}
    with atomic_write(path, private=True) as stream:  # it is learnt from patient images
        stream.write(save(on_cpu, {_KEY: state.model_dump_json()}))


def load_checkpoint(path: Path) -> Checkpoint:
    """A checkpoint file, or the best one in a run's folder."""
    path = path / BEST if path.is_dir() else path
    if not path.is_file():
        raise TrainingError(f"There is no checkpoint {path}. `train --out DIR` keeps its own in DIR.run.")
    try:
        with safe_open(path, "pt") as stored:
            header = json.loads((stored.metadata() or {})[_KEY])
            if header["format"] > FORMAT:
                raise TrainingError(
                    f"{path} has format {header['format']}, newer than this Lithoscope's {FORMAT}. "
                    "Upgrade Lithoscope."
                )
            tensors = {key: stored.get_tensor(key).clone() for key in stored.keys()}  # noqa: SIM118
        return upgrade(header, tensors)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise TrainingError(f"{path} is damaged, or is not a Lithoscope checkpoint: {error}") from error


def upgrade(header: dict[str, Any], tensors: dict[str, Tensor]) -> Checkpoint:
    """What is stored, in today's terms. No other code asks which format it has."""
    if header["format"] == 1:
        header = header | {"recipe": {"family": DEFAULT_FAMILY} | header["recipe"]}
    if header["format"] < 3:
        header = header | {"recipe_is_superseded": True}
    if not header.get("stone_fitted"):  # before format 3, every network had a stone head
        tensors = {key: value for key, value in tensors.items() if not key.startswith("network.stone.")}
    return Checkpoint(RunState.model_validate_json(json.dumps(header | {"format": FORMAT})), tensors)


def run_folder(out: Path) -> Path:
    return Path(f"{out.resolve()}.run")


def bundle_beside(checkpoint: Path) -> Manifest | None:
    """The manifest of DIR, for a checkpoint in DIR.run."""
    return find_manifest((checkpoint if checkpoint.is_dir() else checkpoint.parent).resolve().with_suffix(""))


def begin_run(folder: Path) -> None:
    """Starting again costs no earlier run: the last goes to `previous`, and those before it get numbers."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if earlier := [folder / name for name in (LAST, BEST, PRUNING_REPORT) if (folder / name).exists()]:
        if (previous := folder / "previous").exists():
            previous.rename(next(path for n in count(1) if not (path := folder / f"previous-{n}").exists()))
        previous.mkdir(0o700)
        for path in earlier:
            path.replace(previous / path.name)
        console.print(f"The earlier run's checkpoints are now in {previous}.")
