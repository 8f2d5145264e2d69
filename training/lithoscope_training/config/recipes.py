"""A recipe of any family: the sections that families share, and reading a built-in one or a TOML file."""

import tomllib
from abc import abstractmethod
from collections.abc import Iterable
from importlib import import_module, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lithoscope.io.spelling import fold
from lithoscope_training.errors import TrainingError
from lithoscope_training.registry import DEFAULT_FAMILY, FAMILIES, family_package

Name = BeforeValidator(lambda value: fold(value) if isinstance(value, str) else value)
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Rate = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Base = Annotated[Literal["standard", "fast", "paper"], Name]
BUILT_IN = ("standard", "fast", "paper")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DataRecipe(Section):
    images: Annotated[Literal["auto", "frames", "patches"], Name] = "auto"
    masks: bool = True
    independent: bool = False
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    folds: Annotated[int, Field(ge=0, le=20)] = 0
    patch_size: Annotated[int, Field(ge=16)] = 256
    patch_cover: Annotated[float, Field(gt=0, le=1)] = 0.9
    patch_overlap: Annotated[float, Field(ge=0, lt=1)] = 0.1


class ExportRecipe(Section):
    error_rate: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    rejection_rate: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    perturbations: Annotated[Literal["published", "balanced", "contrastive"], Name] = "published"
    descriptor_images: Count = 0
    source_views: bool = True
    demo: bool = False


class NetworkSection(Protocol):
    @property
    def input_size(self) -> int: ...
    @property
    def prototypes_per_class(self) -> int: ...


class ScheduleSection(Protocol):
    @property
    def batch_size(self) -> int: ...


class BaseRecipe(Section):
    """What every family's recipe has. A subclass gives `family` its own name as the default."""

    family: str
    base: Base = "fast"
    data: DataRecipe = DataRecipe()

    if TYPE_CHECKING:  # a subclass declares these itself, because bundles store the sections' order
        network: NetworkSection
        schedule: ScheduleSection
        export: ExportRecipe

    @property
    @abstractmethod
    def grid(self) -> int:
        """The number of cells along a tile's side."""

    @property
    def two_scales(self) -> bool:
        """Whether the network sees a tile's regions, and the whole tile."""
        return False

    @property
    def least_images(self) -> int:
        """How many training images a class needs."""
        return self.network.prototypes_per_class

    @property
    def cross_fits(self) -> bool:
        """Whether the model learns from `train` and `val` together, and is calibrated on folds of both."""
        return False


WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
Transform = Literal["flip", "rotation", "perspective", "scale", "shift", "padding"]


def _timm_name(name: str) -> str:
    """timm's names are in lower case, and some have underscores."""
    return respell(name, ("resnet18", "resnet50", "vgg16", "densenet201", "convnext_tiny")).strip().lower()


class BackboneRecipe(Section):
    name: Annotated[str, AfterValidator(_timm_name)] = "resnet50"
    stages: list[Literal[1, 2, 3, 4]] = Field([4], min_length=1)
    weights: str = "imagenet"
    frozen: bool = False
    whitening: Annotated[Literal["data", "imagenet"], Name] = "data"
    colour_channels: Count = 0


class AugmentationRecipe(Section):
    transforms: list[Annotated[Transform, Name]] = Field(list(get_args(Transform)), min_length=1)
    probability: Share = 0.5
    fill: Annotated[Literal["black", "reflect"], Name] = "black"
    lighting: Annotated[float, Field(ge=0, le=4)] = 0.0
    views: Count = 0


def recipe_class(family: str) -> type[BaseRecipe]:
    kind: type[BaseRecipe] = import_module(f"{family_package(family)}.recipe").RECIPE
    return kind


def load_recipe(choice: str | None = None, family: str | None = None) -> BaseRecipe:
    """A built-in recipe by name, or a TOML file of overrides on its `base`.

    The family is the one asked for, or the file's, or the default. The default recipe and base are
    `standard`, or `fast` in a family that has no `standard`.
    """
    if not choice:
        return make_recipe({}, family=family)
    if choice.lower() in BUILT_IN:
        return make_recipe({"base": choice}, family=family)
    path, source = Path(choice), f"The recipe {choice}"
    if not path.is_file():
        raise TrainingError(f"{source} is neither standard, fast, paper, nor a file.")
    return make_recipe(read_toml(path, source), source, family, path.parent)


def make_recipe(
    overrides: dict[str, Any],
    source: str = "The recipe",
    family: str | None = None,
    folder: Path | None = None,
) -> BaseRecipe:
    """`source` begins each error, and a file of weights is looked for in `folder`."""
    common = respell_keys(overrides, BaseRecipe, source)
    name = respell(str(common.get("family", family or DEFAULT_FAMILY)), FAMILIES)
    if family and name != family:
        raise TrainingError(f"{source} is for another family than {family}. Leave out --family.")
    if name not in FAMILIES:
        raise TrainingError(f"{source} cannot be used: its family must be {' or '.join(FAMILIES)}.")
    kind, shipped = recipe_class(name), resources.files(FAMILIES[name]) / "recipes"
    default = "standard" if (shipped / "standard.toml").is_file() else "fast"
    base = fold(str(common.get("base", default)))
    if base == "standard" != default:
        raise TrainingError(f"{source} cannot be used: {name} has the recipes fast and paper.")
    settings = _changed(_built_in(shipped, base), respell_keys(overrides, kind, source))
    backbone = settings.get("backbone")
    if (
        folder
        and isinstance(backbone, dict)
        and str(backbone.get("weights")).lower().endswith(WEIGHT_SUFFIXES)
    ):
        backbone["weights"] = str((folder / Path(backbone["weights"]).expanduser()).resolve())
    try:
        return kind.model_validate(settings | {"family": name, "base": base})
    except ValidationError as error:
        faults = "".join(
            f"\n  - {_describe(kind, fault['loc'], fault['type'], fault['msg'])}" for fault in error.errors()
        )
        raise TrainingError(f"{source} cannot be used:{faults}") from None


def _built_in(folder: Traversable, name: str) -> dict[str, Any]:
    """What it changes in the family's defaults. It may have a `base` of its own."""
    path = folder / f"{name}.toml"
    settings = tomllib.loads(path.read_text("utf-8")) if name in BUILT_IN and path.is_file() else {}
    return _changed(_built_in(folder, settings["base"]), settings) if "base" in settings else settings


def _changed(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return settings | {
        key: old | new if isinstance(old := settings.get(key), dict) and isinstance(new, dict) else new
        for key, new in changes.items()
    }


def read_toml(path: Path, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise TrainingError(f"{source} is not TOML in UTF-8: {error}.") from None


def respell(text: str, names: Iterable[str]) -> str:
    """The one of `names` that `text` spells, or else `text` as it is."""
    return next((name for name in names if fold(name) == fold(text)), text)


def respell_keys(table: dict[str, Any], model: type[BaseModel], source: str) -> dict[str, Any]:
    """The table with its keys, and those of its sections, spelt as the model spells them."""
    fields, spelt = model.model_fields, {}
    for key, value in table.items():
        if (name := respell(key, fields)) in spelt:
            raise TrainingError(f"{source} cannot be used: {name} is given twice, in different spellings.")
        if name in fields and isinstance(fields[name].default, Section) and isinstance(value, dict):
            value = respell_keys(value, type(fields[name].default), source)
        spelt[name] = value
    return spelt


def _describe(recipe: type[BaseRecipe], place: tuple[int | str, ...], kind: str, message: str) -> str:
    name, fields = ".".join(map(str, place)), recipe.model_fields
    if kind != "extra_forbidden":
        return f"{name}: {message}" if name else message
    known = dict(fields[str(place[0])].default) if len(place) > 1 else fields
    return f"{name}: no such setting. Here there are: {', '.join(known)}"
