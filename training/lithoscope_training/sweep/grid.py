"""A grid file, and the recipes that it stands for."""

from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lithoscope_training.config.recipes import (
    BUILT_IN,
    BaseRecipe,
    load_recipe,
    make_recipe,
    read_toml,
    respell,
    respell_keys,
)
from lithoscope_training.errors import TrainingError
from lithoscope_training.families.protopnet.recipe import ProtoPNetRecipe

Model = Literal["prototypes", "logistic", "fine-tuned"]
Settings = dict[str, Any]  # by dotted name, such as `network.pooled_cells`

_AXES = {"backbone": "backbone.name", "prototypes": "network.prototypes_per_class", "loss": "loss.name"}
_READ_BY = {
    **dict.fromkeys(("icnn", "neighbours", "icnn_weight"), ("cic", "ppic")),
    **dict.fromkeys(("cluster_weight", "separation_weight", "l1_weight"), ("protopnet", "ppic")),
}
_NAMES = [  # of everything that a grid may set
    "name",
    *_AXES,
    *(
        f"{section}.{setting}"
        for section, settings in ProtoPNetRecipe().model_dump(exclude={"family", "base"}).items()
        for setting in settings
    ),
]
_WORDS = (*get_args(Model), "test", "epochs", "time")
_Word = BeforeValidator(lambda value: respell(value, _WORDS) if isinstance(value, str) else value)
_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _File(BaseModel):
    """Each description finishes the sentence "It must be"."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    base: str = Field("fast", description="standard, fast, paper or a recipe's file")
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], _Listed] = Field(
        [0, 1, 2], min_length=1, description="a list of whole numbers from 0"
    )
    folds: Annotated[Annotated[int, Field(ge=2)] | Literal["test"], _Word] = Field(
        5, description='a whole number from 2, or "test"'
    )
    models: Annotated[list[Annotated[Model, _Word]], _Listed] = Field(
        ["prototypes", "logistic", "fine-tuned"],
        min_length=1,
        description='a list of "prototypes", "logistic" and "fine-tuned"',
    )
    fine_tune: Annotated[Annotated[float, Field(gt=0, strict=True)] | Literal["epochs", "time"], _Word] = (
        Field("epochs", description='"epochs", "time" or a number of seconds')
    )
    set: dict[str, Any] = Field({}, description="a table of recipe settings")
    vary: dict[str, Any] = Field({}, description="a table of lists")
    variants: list[dict[str, Any]] = Field([], description="written as [[variants]] tables")


@dataclass(frozen=True)
class TableCell:
    """One model, and its place in the table: losses and variants are columns, as in the paper."""

    row: str
    column: str
    recipe: ProtoPNetRecipe
    model: Model = "prototypes"
    keys: dict[int, list[str]] = field(default_factory=dict)  # of its planned runs: for each seed, one a fold


@dataclass(frozen=True)
class Grid:
    entries: list[TableCell]
    seeds: list[int]
    folds: int | Literal["test"]
    models: list[Model]
    fine_tune: float | Literal["epochs", "time"]


def load_grid(choice: str) -> Grid:
    """The shipped grid `paper`, or a TOML file."""
    path = Path(__file__).with_name("paper.toml") if choice.lower() == "paper" else Path(choice)
    if not path.is_file():
        raise TrainingError(f"The grid {choice} is neither paper nor a file.")
    content = read_toml(path, f"The grid {choice}")
    if not content:
        raise TrainingError(f'The grid {choice} is empty. To take every default, write base = "fast" in it.')
    try:
        file = _File.model_validate(respell_keys(content, _File, f"The grid {choice}"))
        if file.fine_tune == "time" and "fine-tuned" in file.models and "prototypes" not in file.models:
            raise ValueError('fine_tune = "time" needs "prototypes" among the models')
        entries = _expand(file, path.parent, choice)
    except ValueError as error:
        cause = _describe(error) if isinstance(error, ValidationError) else error
        raise TrainingError(f"The grid {choice} cannot be used: {cause}.") from None
    return Grid(entries, sorted({*file.seeds}), file.folds, [*dict.fromkeys(file.models)], file.fine_tune)


def effective(recipe: ProtoPNetRecipe) -> Settings:
    """The settings that training reads and that are not at their defaults. Equal ones give equal runs."""
    settings = _flatten(recipe.model_dump(mode="json", exclude_defaults=True, exclude={"base", "export"}))
    return {name: value for name, value in settings.items() if _is_read(name, recipe)}


def _is_read(name: str, recipe: ProtoPNetRecipe) -> bool:
    section, _, setting = name.partition(".")
    return section != "loss" or setting not in _READ_BY or recipe.loss.name in _READ_BY[setting]


def _expand(file: _File, folder: Path, source: str) -> list[TableCell]:
    built_in = file.base.strip().lower() in BUILT_IN
    base = load_recipe(file.base.strip() if built_in else str(folder / Path(file.base).expanduser()))
    fixed = _flatten(file.set)
    axes = {name: v if isinstance(v, list) else [v] for name, v in _flatten(file.vary).items()}
    variants = [_flatten(variant) for variant in file.variants] or [{}]
    if empty := [name for name, values in axes.items() if not values]:
        raise ValueError(f"{empty[0]} in [vary] has no values")
    if twice := [name for name in axes if any(name in other for other in (fixed, *variants))]:
        raise ValueError(f"{twice[0]} is in [vary], and also in [set] or a variant")

    entries: dict[tuple[str, str], TableCell] = {}
    for values, variant in product(product(*axes.values()), variants):
        point = dict(zip(axes, values, strict=True))
        changes = {name: value for name, value in variant.items() if name != "name"}
        recipe = _change(base, fixed | point | changes, folder, source)
        rows = [name for name in point if not name.startswith("loss.")]
        columns = [name for name in point if name not in rows]
        title = str(variant["name"]) if "name" in variant else _label(list(changes), recipe)
        entry = TableCell(
            row=_label(rows, recipe) or recipe.backbone.name,
            column=", ".join(filter(None, (title, _label(columns, recipe)))) or recipe.loss.name,
            recipe=recipe,
        )
        if effective(entries.setdefault((entry.row, entry.column), entry).recipe) != effective(recipe):
            raise ValueError(f"two different recipes would both be called {entry.column}: name the variants")
    return list(entries.values())


def _change(base: BaseRecipe, changes: Settings, folder: Path, source: str) -> ProtoPNetRecipe:
    settings = base.model_dump(mode="json")
    for name, value in changes.items():
        section, _, setting = name.partition(".")
        if not setting or not isinstance(settings.get(section), dict):
            raise ValueError(
                f"{name} is not a setting. Write {', '.join(_AXES)}, or a recipe's setting with its "
                "section, such as network.pooled_cells"
            )
        settings[section][setting] = value
    recipe = make_recipe(settings, f"The grid {source}", folder=folder)
    if not isinstance(recipe, ProtoPNetRecipe):
        raise ValueError(f"a sweep compares ProtoPNet recipes, and this one's family is {recipe.family}")
    return recipe


def _label(names: list[str], recipe: ProtoPNetRecipe) -> str:
    settings, words = _flatten(recipe.model_dump(mode="json")), []
    for name in names:
        if name == _AXES["prototypes"]:
            words.append(f"{settings[name]} a class")
        elif name in (*_AXES.values(), "loss.icnn") and _is_read(name, recipe):
            words.append(settings[name])
        elif _is_read(name, recipe):
            value = Path(settings[name]).name if name == "backbone.weights" else settings[name]
            words.append(f"{name.partition('.')[2]} {value}")
    return ", ".join(words)


def _flatten(table: dict[str, Any], prefix: str = "") -> Settings:
    pairs: list[tuple[str, Any]] = []
    for key, value in table.items():
        name = respell(prefix + key, _NAMES)
        pairs += (
            _flatten(value, f"{name}.").items()
            if isinstance(value, dict)
            else [(_AXES.get(name, name), value)]
        )
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]} is given twice, in different spellings")
    return dict(pairs)


def _describe(error: ValidationError) -> str:
    fields = _File.model_fields
    return "; ".join(
        f"{name} must be {fields[name].description}"
        if name in fields
        else f"it has no key {name}, only {', '.join(fields)}"
        for name in dict.fromkeys(str(fault["loc"][0]) for fault in error.errors())
    )
