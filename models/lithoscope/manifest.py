"""What a bundle says about itself: the schema of `manifest.json`."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lithoscope.geometry import Box
from lithoscope.result import Descriptors

FORMAT = 1
FamilyName = Literal["protopnet", "protoflow"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ClassInfo(_Part):
    label: str
    name: str
    subtype: str | None = None


class Preprocessing(_Part):
    """How a frame becomes tiles. Whitening happens inside the graph."""

    tiling: Literal["view", "patches"] = Field(
        description="`view`: the field of view is one tile. `patches`: tiles at the training scale."
    )
    input_size: int = Field(gt=0, description="Side of a tile as the network takes it.")
    grid: int = Field(gt=0, description="Cells along a tile's side.")
    patch_size: int = Field(gt=0, description="Side of a training tile, in pixels of its source.")
    view_size: float | None = Field(
        default=None, gt=0, description="Diameter of the views that the patches were cut from, if known."
    )
    quality_size: int | None = Field(
        default=None,
        gt=0,
        exclude_if=lambda side: side is None,
        description="Side at which a tile's quality is measured, if not `input_size`.",
    )
    finds_stone: bool = Field(default=False, description="Whether masks taught it stone from background.")
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]


class Head(_Part):
    """A ProtoPNet's last layer, before calibration."""

    pooled_cells: int = Field(gt=0)
    weights: list[list[float]]  # class × prototype
    bias: list[float]

    def fits(self, classes: int, prototypes: int) -> bool:
        return [len(row) for row in self.weights] == [prototypes] * classes and len(self.bias) == classes


class MixtureHead(_Part):
    """A ProtoFlow's mixtures. Their means and deviations are in the graphs."""

    scale: float = Field(gt=0, description="Nats of log-density in a unit of similarity.")
    weights: list[float]  # of each prototype in its class's mixture

    def fits(self, classes: int, prototypes: int) -> bool:
        return len(self.weights) == prototypes


class Perturbations(_Part):
    """Strengths of the four changes behind the descriptors; the defaults are the published ones."""

    hue: float = Field(default=0.1, description="Turns added to the hue.")
    saturation: float = Field(default=0.3, description="Share of the way toward grey.")
    intensity: float = Field(default=0.2, description="Share of the brightness taken away.")
    texture: float = Field(default=4.0, description="Filter strength h of non-local means.")
    texture_window: int = Field(default=21, description="Search window of non-local means, in pixels.")
    half_size_chroma: bool = Field(default=False, description="Whether it smooths chroma at half size.")


class Thresholds(_Part):
    """Where doubt begins. The defaults doubt nothing."""

    min_brightness: float = 0.0
    max_glare: float = 1.0
    min_sharpness: float = 0.0
    min_colour: float = 0.0
    max_strangeness: float = Field(default=1e9, description="Of a tile's features.")
    max_stone_strangeness: float = Field(default=1e9, description="Of all a frame's stone, on average.")
    max_tint_strangeness: float = Field(default=1e9, description="Of a tile's colour.")
    plausible: float = Field(default=0.0, description="A class less probable than this is ruled out.")
    confident: float = Field(default=0.0, description="Least probability of an `ok` answer.")
    mixed_share: float = Field(default=1.0, description="Share of a second type that makes a stone mixed.")


class Calibration(_Part):
    temperature: float = Field(default=1.0, gt=0)
    thresholds: Thresholds = Thresholds()
    error_rate: float = Field(description="The rate that the thresholds were fitted to.")
    groups: int = Field(default=0, description="Validation groups behind the fit.")
    supported: bool = Field(default=False, description="Whether those groups are enough for that rate.")


class Neighbour(_Part):
    """A place in another training image that is among the nearest to a prototype."""

    label: str
    similarity: float
    picture: str | None = None  # left out along with the source views


class PrototypeInfo(_Part):
    label: str
    number: int = Field(gt=0)
    picture: str
    source: str | None = None  # the training tile that it comes from, unless left out
    source_box: Box | None = None
    descriptors: Descriptors
    neighbours: list[Neighbour] = []  # the nearest first

    @property
    def id(self) -> str:
        return f"{self.label}-{self.number}"


class SplitResults(_Part):
    """Measured through the serving code. Accuracy is the leading class's; a rejection is wrong."""

    images: int
    groups: int
    accuracy: float
    balanced_accuracy: float
    ok: float = Field(description="Share answered `ok`.")
    accuracy_when_ok: float | None
    rejected: float
    coverage: float = Field(description="Share whose `plausible` holds the truth.")


class Manifest(_Part):
    format: int = FORMAT
    id: str = ""
    family: FamilyName = "protopnet"
    demo: bool = False
    classes: list[ClassInfo]
    preprocessing: Preprocessing
    head: Head | MixtureHead
    prototypes: list[PrototypeInfo]
    perturbations: Perturbations = Perturbations()
    calibration: Calibration
    recipe: dict[str, Any]
    seed: int
    data: dict[str, dict[str, int]] = Field(description="Images by split and class.")
    seen: dict[str, list[str]] = Field(
        default={}, description="By split, short hashes of the pixels that it was trained and calibrated on."
    )
    results: dict[str, SplitResults] = {}
    warnings: list[str] = []
    files: dict[str, str] = Field(default={}, description="SHA-256 of every other file.")

    @property
    def owners(self) -> list[int]:
        """The index of each prototype's class."""
        labels = [entry.label for entry in self.classes]
        return [labels.index(prototype.label) for prototype in self.prototypes]

    @model_validator(mode="after")
    def _check_head(self) -> Self:
        if not self.head.fits(len(self.classes), len(self.prototypes)):
            raise ValueError("the last layer does not fit the classes and prototypes")
        return self
