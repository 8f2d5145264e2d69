"""What a bundle says about itself: the schema of `manifest.json`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WrapSerializer, model_validator

from lithoscope.image.geometry import Box
from lithoscope.result import Descriptors, TrackRecord
from lithoscope.stones import are_stones, is_other_stone

FORMAT = 3
LONGEST_NAME = 60  # of a prototype, in characters
_BY_TYPE = (
    "By label, the least probability at which a type is named. One that is not listed never is. Without it, "
    "`confident` holds for all."
)


def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored manifest in today's terms. No other code asks which format it has.

    Format 1 had not reserved the label `other_stone`. What it did not measure cannot be made up, and is None.
    Formats 1 and 2 had one threshold and one record for all types, which is what None means in `by_type`.
    """
    return stored | {"reserves_other_stone": stored["format"] > 1}


class ManifestPart(BaseModel):
    """An unknown field is refused: it might have changed the answer."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )


def _optional(description: str) -> Any:
    """A field that is not written while it is None, so that a manifest without it keeps its id."""
    return Field(default=None, exclude_if=lambda value: value is None, description=description)


# The same, for the fields of a result's part.
_WITHOUT_UNKNOWN = WrapSerializer(lambda part, dump: {k: v for k, v in dump(part).items() if v is not None})


class ClassInfo(ManifestPart):
    label: str = Field(description="What results call the class.")
    name: str = Field(description="Its name, for people.")
    subtype: str | None = Field(default=None, description="In Daudon's classification; null if it has none.")


class Preprocessing(ManifestPart):
    """How a frame becomes tiles. Whitening happens inside the graph."""

    tiling: Literal["view", "patches", "stone"] = Field(
        description="`view`: the field of view is one tile. `patches`: tiles at the training scale. "
        "`stone`: the square around the stone is one tile."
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
    isolated_cells: bool = Field(
        default=False,
        exclude_if=lambda isolated: not isolated,
        description="Whether each cell passes the network alone, so that tiles can share their cells.",
    )
    finds_stone: bool = Field(default=False, description="Whether masks taught it stone from background.")
    mean: tuple[float, float, float] = Field(
        description="Of red, green and blue from 0 to 1, which whitening subtracts."
    )
    deviation: tuple[float, float, float] = Field(
        description="Of red, green and blue, by which whitening divides."
    )


class Perturbations(ManifestPart):
    """Strengths of the four changes behind the descriptors; the defaults are the published ones."""

    hue: float = Field(default=0.1, description="Turns added to the hue.")
    saturation: float = Field(default=0.3, description="Share of the way toward grey.")
    intensity: float = Field(default=0.2, description="Share of the brightness taken away.")
    texture: float = Field(default=4.0, description="Filter strength h of non-local means.")
    texture_window: int = Field(default=21, description="Search window of non-local means, in pixels.")
    half_size_chroma: bool = Field(default=False, description="Whether it smooths chroma at half size.")


class Spread(ManifestPart):
    mean: float
    deviation: float = Field(ge=0)


class ClassCues(ManifestPart):
    """What a class's training tiles are like, in the units of `explain.cues`."""

    hue: float
    hue_agreement: float = Field(ge=0, le=1, description="1 if all have that hue; 0 if any hue, or none.")
    saturation: Spread
    intensity: Spread
    bands: list[Spread] = Field(min_length=5, max_length=5)
    shape: list[Spread] = Field(min_length=10, max_length=10)


class Thresholds(ManifestPart):
    """Where doubt begins. The defaults doubt nothing."""

    min_brightness: float = Field(default=0.0, description="A tile is `too_dark` below this, from 0 to 255.")
    max_glare: float = Field(
        default=1.0, description="A tile has `glare` above this share of clipped pixels."
    )
    min_sharpness: float = Field(default=0.0, description="With less fine detail, a picture is `blurred`.")
    max_blur: float | None = _optional("A view whose strongest edges are softer than this is `blurred`.")
    min_colour: float = Field(
        default=0.0, description="A tile is `greyscale` below this spread of its channels."
    )
    max_feature_distance: float = Field(
        default=1e9, alias="max_strangeness", description="Of a tile's features."
    )
    max_stone_distance: float = Field(
        default=1e9, alias="max_stone_strangeness", description="Of all a frame's stone, on average."
    )
    max_tint_distance: float = Field(
        default=1e9, alias="max_tint_strangeness", description="Of a tile's colour."
    )
    max_class_distance: float | None = _optional("Of the whole stone's features, from its leading class.")
    max_texture_distance: float | None = _optional("Likewise, of its texture.")
    max_typical: float | None = _optional("With a higher `unfamiliarity`, a picture gets no `ok`.")
    light: tuple[tuple[float, float], tuple[float, float]] | None = _optional(
        "The least and the most of ln(red / green) and ln(blue / green), in the tissue around a stone."
    )
    min_similarity: float | None = _optional("Of the stone, to the leading class's best prototype.")
    plausible: float = Field(default=0.0, description="A class less probable than this is ruled out.")
    confident: float = Field(default=0.0, description="Least probability of an `ok` answer. At 1, none is.")
    by_type: dict[str, float] | None = _optional(_BY_TYPE)
    mixed_share: float = Field(default=1.0, description="Share of a second type that makes a stone mixed.")


class Band(ManifestPart):
    """The track record of answers from one probability up to the next band's."""

    ok: bool = Field(description="Whether it is for `ok` answers, or for `uncertain` ones.")
    label: str | None = _optional("The type that leads. Without this and `mixed`, it is for any answer.")
    mixed: bool | None = _optional("True if it is for answers that name a mixture.")
    least: float = Field(description="The probability at which it begins.")
    record: Annotated[TrackRecord, _WITHOUT_UNKNOWN] = Field(description="How the answers in it fared.")


class CaseCalibration(ManifestPart):
    """What takes the place of a frame's thresholds and bands in a case of several frames."""

    plausible: float = Field(description="A class less probable than this is ruled out.")
    confident: float = Field(description="Least probability of an `ok` answer. At 1, none is.")
    by_type: dict[str, float] | None = _optional(_BY_TYPE)
    bands: list[Band] = Field(description="In rising order of probability.")
    recordings: bool | None = _optional(
        "Whether it was measured on whole recordings, or on sets of stills. Only that kind gets its record."
    )
    mixed_share: float | None = _optional(
        "Share of a second type, over a recording, that makes a stone mixed. Without it, the frames decide."
    )


class Calibration(ManifestPart):
    temperature: float = Field(default=1.0, gt=0, description="The raw logits are divided by it.")
    thresholds: Thresholds = Field(
        default=Thresholds(), description="The limits that decide a frame's status."
    )
    error_rate: float = Field(description="The rate that the thresholds were fitted to.")
    groups: int = Field(default=0, description="Held-out groups behind the fit.")
    supported: bool = Field(default=False, description="Whether those groups support that rate for any type.")
    folds: int | None = _optional("Of the cross-fitting. Without it, the validation split was used.")
    bands: list[Band] | None = _optional("In rising order of probability.")
    case: CaseCalibration | None = _optional("Without it, a case takes a frame's thresholds.")
    left_out: dict[str, float] | None = _optional(
        "By class, the share of its images that got `ok` from a model which was not taught that class."
    )

    @property
    def names_nothing(self) -> bool:
        """Whether no input can get `ok`."""
        return self.thresholds.confident >= 1 and (not self.case or self.case.confident >= 1)

    @property
    def one_record(self) -> bool:
        """Whether it is from before records were kept by type. It then gives them to any kind of input."""
        return self.thresholds.by_type is None


class Neighbour(ManifestPart):
    """A place in another group's training image that is among the nearest to a prototype."""

    label: str
    similarity: float
    picture: str | None = None  # left out along with the source views


class PrototypeInfo(ManifestPart):
    label: str
    number: int = Field(gt=0)
    name: str | None = _optional("What an expert calls it.")
    whole: bool | None = _optional("True if it is a whole stone, and no region of one.")
    picture: str
    source: str | None = None  # the training tile that it comes from, unless left out
    source_box: Box | None = None
    descriptors: Descriptors
    neighbours: list[Neighbour] = []  # the nearest first
    tiles: dict[str, int] | None = _optional("By class, the training tiles whose likeliest source it is.")

    @property
    def id(self) -> str:
        return f"{self.label}-{self.number}"


class Share(ManifestPart):
    """So many images of so many."""

    count: int = Field(description="For how many it holds.")
    of: int = Field(description="How many were counted.")
    interval: tuple[float, float] | None = Field(
        description="A 95% confidence interval for the share, in which a group's images count as one. "
        "Null if `of` is 0."
    )


class Tally(ManifestPart):
    """How the images of one class, or of all, were answered. The first four shares add up to all of them."""

    groups: int = Field(description="How many patients or specimens gave the images.")
    right: Share = Field(description="Answered `ok`, with the true class.")
    wrong: Share = Field(description="Answered `ok`, with another class.")
    uncertain: Share = Field(description="Answered `uncertain`.")
    rejected: Share = Field(description="Answered `rejected`.")
    leading: Share = Field(description="The true class led, whether `ok` or `uncertain`.")
    plausible: Share = Field(description="The true class was not ruled out.")
    right_when_named: Share = Field(
        description="Right, among the `ok` answers that name the class, whatever their image's class."
    )
    found_second: Share | None = _optional(
        "Named in a mixture, among the stones of which it is a second component of 20% or more."
    )
    claimed_falsely: Share | None = _optional(
        "Not in the laboratory's result, among the answers that name it in a mixture."
    )


class SplitResults(ManifestPart):
    """Measured through the serving code. Accuracy is the leading class's; a rejection is wrong."""

    images: int = Field(description="How many images the split has.")
    groups: int = Field(description="How many patients or specimens gave them.")
    accuracy: float = Field(description="Share of the images whose leading class is right.")
    balanced_accuracy: float = Field(description="The mean of that share over the classes.")
    ok: float = Field(description="Share answered `ok`.")
    accuracy_when_ok: float | None = Field(
        description="Share right among the `ok` answers; null if there were none."
    )
    rejected: float = Field(description="Share answered `rejected`.")
    coverage: float = Field(description="Share whose `plausible` holds the truth.")
    overall: Tally | None = _optional("Counts with intervals. An older bundle has none.")
    by_class: dict[str, Tally] | None = _optional("The same for each class, by label.")


class FinderResults(ManifestPart):
    """How the stone finder did on frames of groups that it had not learnt from."""

    false_stones: Share = Field(description="Frames without a stone in which it found one.")
    missed_stones: Share = Field(description="Frames with a stone in which it found none.")
    dice: float | None = Field(description="Mean overlap with the given masks; null if none were given.")


class Contributors(ManifestPart):
    """How many patients or specimens gave the images. None is in two splits."""

    unit: Literal["patients", "specimens", "groups"] = Field(
        description="`groups` where the data do not say whether a group is a patient or a specimen."
    )
    by_split: dict[str, int] = Field(description="How many are in each split.")
    by_class: dict[str, dict[str, int]] = Field(
        description="By split and class. One may have given images of several classes."
    )
    ungrouped: int = Field(description="Images that came without a group, and so add to no count here.")


class SeenGroups(ManifestPart):
    """Keyed hashes of the patients or specimens that a model learnt from."""

    salt: str
    hashes: list[str]


class Manifest(ManifestPart):
    format: int = FORMAT
    id: str = ""
    family: str = "protopnet"
    demo: bool = False
    classes: list[ClassInfo]
    preprocessing: Preprocessing
    head: dict[str, Any] = Field(description="From similarities to logits. The family defines and checks it.")
    prototypes: list[PrototypeInfo]
    perturbations: Perturbations = Perturbations()
    cues: list[ClassCues] | None = _optional(
        "One for each class. With them, descriptors contrast two classes in place of `perturbations`, "
        "boxes have one size, and a prototype's picture is exactly its box."
    )
    calibration: Calibration
    recipe: dict[str, Any]
    seed: int
    description: str | None = _optional("What the images are, in the words of whoever trained it.")
    data: dict[str, dict[str, int]] = Field(description="Images by split and class.")
    contributors: Contributors | None = _optional("Without it, neighbours may be of a prototype's own group.")
    seen: dict[str, list[str]] = Field(
        default={}, description="By split, short hashes of the pixels that it was trained and calibrated on."
    )
    seen_groups: SeenGroups | None = _optional("Without it, only images can be recognised.")
    results: dict[str, SplitResults] = {}
    recording_results: dict[str, SplitResults] | None = _optional(
        "As `results`, for whole recordings. Each counts as one of the `images`."
    )
    finder: FinderResults | None = _optional("Of a stone finder that has a graph of its own.")
    created: str | None = _optional("When it was exported, in UTC, as RFC 3339 writes it.")
    software: str | None = _optional("The version of Lithoscope that exported it.")
    data_state: str | None = _optional("A hash of the images, labels and masks that it was made from.")
    warnings: list[str] = []
    files: dict[str, str] = Field(default={}, description="SHA-256 of every other file.")
    reserves_other_stone: bool = Field(default=True, exclude=True)  # never stored: `upgrade` sets it

    @property
    def owners(self) -> list[int]:
        """The index of each prototype's class."""
        labels = [entry.label for entry in self.classes]
        return [labels.index(prototype.label) for prototype in self.prototypes]

    @property
    def two_scales(self) -> bool:
        """Whether it has prototypes of whole tiles, beside those of regions."""
        return any(prototype.whole for prototype in self.prototypes)

    @property
    def stones(self) -> bool:
        """Whether its classes are stones. If not, no output speaks of one."""
        return are_stones(entry.label for entry in self.classes)

    def is_other_stone(self, label: str) -> bool:
        """Whether this class pools the types too rare to learn, and so is never named."""
        return self.reserves_other_stone and is_other_stone(label)

    def class_name(self, label: str) -> str:
        return next(entry.name for entry in self.classes if entry.label == label)

    def title(self, prototype: PrototypeInfo) -> str:
        """A prototype as a sentence names it."""
        return f"{self.class_name(prototype.label)} reference {prototype.number}" + (
            f' ("{prototype.name}")' if prototype.name else ""
        )

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        labels = [entry.label for entry in self.classes]
        if len(set(labels)) < len(labels) or {entry.label for entry in self.prototypes} != set(labels):
            raise ValueError("each class must be listed once, and have prototypes")
        if self.cues is not None and len(self.cues) != len(labels):
            raise ValueError("each class must have its cues")
        return self
