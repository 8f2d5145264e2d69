"""The typed answer. Its JSON form is the body of `/classify`."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import accumulate, chain, pairwise
from typing import Annotated, Literal, overload

from pydantic import Field

from lithoscope.image.geometry import Box
from lithoscope.summary import CaseSummary, FrameSummary, ResultPart

Status = Literal["ok", "uncertain", "rejected"]
DESCRIPTORS = ("hue", "saturation", "intensity", "texture")
MARKS = "ABC"  # letters, since prototypes and frames have numbers of their own
DEMO_NOTICE = "Demo model, trained on rendered phantoms. It says nothing about real stones."
_MIXTURE = "Each type of a mixed stone, the largest share first; empty for any other."
_SUMMARY = (
    "The words and written numbers that every output shows. Null only in a result of an earlier release."
)


class _Code(StrEnum):
    """It compares and prints as the plain string that JSON holds."""

    __repr__ = str.__repr__


class ReasonCode(_Code):
    """Why an answer is `uncertain` (the first five) or `rejected` (the rest).

    `unfamiliar` is also a doubt: about a stone that is only somewhat so, or that lies beside one that is.
    """

    CLOSE_CALL = "close_call"
    MIXED = "mixed"
    OTHER_TYPE = "other_type"
    INCOMPLETE = "incomplete"
    UNPROVEN = "unproven"
    UNFAMILIAR = "unfamiliar"
    NO_STONE = "no_stone"
    TOO_DARK = "too_dark"
    GLARE = "glare"
    BLURRED = "blurred"
    GREYSCALE = "greyscale"
    LIGHT = "light"
    TOO_BRIEF = "too_brief"


class SkipCode(_Code):
    """Why a usable frame is not among those that stand for its case."""

    DUPLICATE = "duplicate"
    SURPLUS = "surplus"


class ModelInfo(ResultPart):
    id: str = Field(description="Changes whenever anything in the bundle does.")
    family: str = Field(description="The kind of model, which decides how similarities become scores.")
    demo: bool = Field(description=f"If true: {DEMO_NOTICE}")
    stones: bool = Field(default=True, description="Whether its classes are kidney stones.")


class Reason(ResultPart):
    code: ReasonCode = Field(description="The cause, for a program to test.")
    message: str = Field(description="What happened, and what the operator can do.")


class Failure(ResultPart):
    """An `InputError` as a part of a result."""

    code: str = Field(description="The cause, for a program to test.")
    message: str = Field(description="The cause in words. It never quotes the input.")


class Prediction(ResultPart):
    label: str = Field(description="The class's label, as in `classes`.")
    name: str = Field(description="The class's name, for people.")
    subtype: str | None = Field(description="In Daudon's classification; null if the class has none.")
    probability: float = Field(description="From 0 to 1. Show `track_record` beside it.")


class TrackRecord(ResultPart):
    """How answers for this type, and about this sure, fared on specimens that the model had not seen."""

    right: int = Field(
        description="For how many the leading class was the main component. A mixture was right if it held "
        "the main component, and no type that the laboratory did not find."
    )
    of: int = Field(description="How many got such an answer. It may be 0.")
    unit: Literal["specimens", "images"] = Field(description="`images` in an old model without groups.")
    interval: tuple[float, float] = Field(
        description="The share right to expect among the next 50 such answers, with 95% probability."
    )
    second_component: int | None = Field(
        default=None,
        description="How many of those stones had a second component of 20% or more. Null if unknown.",
    )


class ClassScore(ResultPart):
    label: str = Field(description="The class's label. `/model` gives its name.")
    probability: float = Field(description="The softmax of the logits.")
    logit: float = Field(description="The bias plus every prototype's contribution to this class.")
    bias: float = Field(description="The part of the logit that does not depend on the picture.")


class Descriptors(ResultPart):
    """How far a prototype's score falls when one property of the picture is changed. Signed."""

    hue: float = Field(description="The fall when the hue is changed.")
    saturation: float = Field(description="The fall when the saturation is changed.")
    intensity: float = Field(description="The fall when the brightness is changed.")
    texture: float = Field(description="The fall when the texture is changed.")


class DescriptorPair(ResultPart):
    local: Descriptors | None = Field(description="On this picture; null if not computed.")
    global_: Descriptors = Field(alias="global", description="Over the training set.")
    agreement: float | None = Field(description="Cosine of the two; null if not computed.")
    rival: str | None = Field(
        default=None,
        description="The class toward which `local` changed each property. Null if not computed, or if the "
        "model changes them by fixed amounts.",
    )


class Heatmap(ResultPart):
    box: Box = Field(description="The part of the picture that the grid covers.")
    values: list[list[float | None]] = Field(
        description="Raw similarity, row by row over `box`; null off the stone, or where no cell counted."
    )


class Evidence(ResultPart):
    """One prototype, and what it found in the picture."""

    id: str = Field(description="Its class's label and its number, such as `UA-1`.")
    label: str = Field(description="The class that it belongs to.")
    name: str | None = Field(default=None, description="What an expert calls it, if one has named it.")
    whole: bool = Field(default=False, description="Whether it is a whole stone, and no region of one.")
    mark: Annotated[str, Field(json_schema_extra={"enum": list(MARKS)})] | None = Field(
        default=None, description="A, B or C for the few that the sheet, the viewer and the report show."
    )
    image_url: str = Field(description="The path of its picture, from the service's root.")
    similarity: float = Field(description="The mean of its scores over the tiles used.")
    contribution: float = Field(description="To the leading class's logit.")
    contributions: dict[str, float] = Field(description="To each class's logit, by label.")
    sentence: str | None = Field(description="What it found, in words; null without local descriptors.")
    against: str | None = Field(
        default=None, description="What in this region speaks against the class `descriptors.rival`."
    )
    box: Box = Field(description="Its strongest evidence, in its best tile.")
    heatmap: Heatmap = Field(description="How similar each place is to it.")
    descriptors: DescriptorPair = Field(description="Which properties its score depends on.")
    overlay_png: str | None = Field(description="Base64; null if not asked for.")


class MixturePart(ResultPart):
    label: str = Field(description="The type's label.")
    share: float = Field(description="Of the visible area that could be told.")
    boxes: list[Box] = Field(description="Where this type shows.")


class Component(ResultPart):
    """One type of a stone that several frames show to be mixed."""

    label: str = Field(description="The type's label.")
    share: float = Field(description="Of the visible area that could be told, over the time in view.")
    later: bool = Field(default=False, description="Whether it appeared only after another, as a core does.")
    shown: int | None = Field(
        default=None, description="The position in the case's `frames` of the frame that shows it best."
    )


class ImageSize(ResultPart):
    width: int = Field(description="In pixels.")
    height: int = Field(description="In pixels.")


class TileReport(ResultPart):
    box: Box = Field(description="Where the tile lies.")
    used: bool = Field(description="Whether it counts in the answer.")
    reason: ReasonCode | None = Field(description="Why it did not count.")


class Answer(ResultPart):
    """What a single frame's result and a case's have in common."""

    model: ModelInfo = Field(description="The model that answered.")
    status: Status = Field(
        description="`ok` names a type, `uncertain` cannot single one out, and `rejected` could not use the "
        "input."
    )
    reasons: list[Reason] = Field(description="Why the status is not `ok`; empty if it is.")
    prediction: Prediction | None = Field(description="Null unless the status is `ok`.")
    plausible: list[str] = Field(description="The classes not ruled out; empty if rejected.")
    classes: list[ClassScore] = Field(description="The leading class first; empty if rejected.")
    track_record: TrackRecord | None = Field(
        default=None,
        description="Null if rejected, or if the model was not calibrated on this kind of input.",
    )


class Result(Answer):
    """The answer for one frame, with its reasons."""

    prototypes: list[Evidence] = Field(description="Largest contribution first; empty if rejected.")
    mixture: list[MixturePart] = Field(description="Each type of a mixed stone; empty for any other.")
    image: ImageSize = Field(description="The picture's size, which all boxes refer to.")
    stone_outline: list[list[tuple[int, int]]] | None = Field(
        default=None,
        description="Polygons of x and y, in pixels. Empty if no stone was found, and null if the model has "
        "no stone finder.",
    )
    tiles: list[TileReport] = Field(description="The parts that the picture was cut into for the network.")
    unfamiliarity: float | None = Field(
        default=None,
        description="How far the stone lies from the training images, where 1 is the limit. "
        "Null if no tile was fit to be compared.",
    )
    roi: Box | None = Field(
        default=None,
        description="The region that was asked about, as far as it lies in the picture, or null.",
    )
    summary: FrameSummary | None = Field(default=None, description=_SUMMARY)


class CaseFrame(ResultPart):
    file: str = Field(description="The file's name, or its position from 0 if it came without one.")
    frame: int | None = Field(description="From 0 within the file; null if the file could not be read.")
    time: float | None = Field(default=None, description="Seconds from its video's start; null for a still.")
    weight: float = Field(default=0, description="Its share in the case's answer, from 0 to 1.")
    used: bool = Field(description="Whether it has a share, and is among the few frames with a `result`.")
    reason: ReasonCode | SkipCode | None = Field(
        default=None, description="Why it is not `used`. Of those, only a `surplus` frame has a share."
    )
    result: Result | None = Field(description="Its own result. Of a recording, only a few frames have one.")
    error: Failure | None = Field(
        default=None, description="Why the file could not be read or, with a `frame`, how much of it was."
    )


class ShownFrame(ResultPart):
    """The frame whose evidence stands under a case's answer."""

    index: int = Field(description="Its position in `frames`.")
    result: Result | None = Field(description="Its own result, or its region's. Null unless `show` chose it.")


class Recording(ResultPart):
    """One of a case's files whose frames have times."""

    file: int = Field(description="Its position among the case's files, from 0.")
    duration: float = Field(description="In seconds, as far as it could be read.")
    rate: float | None = Field(description="Frames a second, on average; null if the file does not say.")


class Stretch(ResultPart):
    """The part of a recording that was asked about."""

    start: float = Field(description="In seconds from the recording's start.")
    end: float = Field(description="Likewise. It is no later than the recording's end.")


class Sighting(Answer):
    """A stretch of a recording in which one surface is in view, and the answer for it alone."""

    file: int = Field(description="The recording's position among the case's files, from 0.")
    start: float = Field(description="In seconds from the recording's start.")
    end: float = Field(description="Likewise.")
    frames: list[int] = Field(description="The frames behind its answer, by their numbers in the file.")
    shown: int = Field(
        description="The position of its best frame in the case's `frames`. That entry has its `result` for "
        "up to 12 sightings of a case. For the others, ask with `show`."
    )
    mixture: list[Component] = Field(default=[], description=_MIXTURE)


class CaseResult(Answer):
    """One answer for several views of a stone, with the frames behind it."""

    frames: list[CaseFrame] = Field(
        description="Every frame that was looked at, and every file that could not be read."
    )
    shown: ShownFrame | None = Field(
        default=None,
        description="By default the surest frame of the leading class. Null if no picture is left.",
    )
    mixture: list[Component] = Field(default=[], description=_MIXTURE)
    recordings: list[Recording] = Field(default=[], description="The case's videos.")
    sightings: list[Sighting] = Field(
        default=[], description="By file, then in time order. Empty without a video."
    )
    stretch: Stretch | None = Field(default=None, description="Null unless `start` or `end` was given.")
    summary: CaseSummary | None = Field(default=None, description=_SUMMARY)


@overload
def summary_of(result: Result) -> FrameSummary: ...
@overload
def summary_of(result: CaseResult) -> CaseSummary: ...
def summary_of(result: Result | CaseResult) -> FrameSummary | CaseSummary:
    """For an output, which is never made from a stored result as it stands."""
    if result.summary is None:
        raise ValueError("The result has no summary.")
    return result.summary


def similarity_range(prototypes: Sequence[Evidence]) -> tuple[float, float]:
    """The ends of the colour scale that all of a result's heatmaps share. It never starts below 0."""
    rows = (row for entry in prototypes for row in entry.heatmap.values)
    values = [value for value in chain.from_iterable(rows) if value is not None]
    top = max(1e-6, max(values, default=0))
    return max(0, min(min(values, default=0), top / 2)), top  # a narrower scale would magnify noise


def marked(result: Result) -> list[Evidence]:
    """The prototypes that have a mark, A first; or the first three of a result stored without marks."""
    if chosen := [entry for entry in result.prototypes if entry.mark]:
        return sorted(chosen, key=lambda entry: entry.mark or "")
    return [e.model_copy(update={"mark": mark}) for e, mark in zip(result.prototypes, MARKS, strict=False)]


def file_positions(frames: Sequence[CaseFrame]) -> list[int]:
    """The position of each frame's file. Two files may have one name, but each starts again at frame 0."""
    starts = (
        frame.file != before.file or frame.frame is None or not (frame.frame or frame.error)
        for before, frame in pairwise(frames)
    )
    return list(accumulate(starts, initial=0))[: len(frames)]


def unread_parts(answer: Answer) -> list[str]:
    """Sentences on the files that a case could read only in part, or not at all. They name no file."""
    frames = answer.frames if isinstance(answer, CaseResult) else []
    notes = [entry.error.message for entry in frames if entry.error and entry.frame is not None]
    if broken := sum(entry.error is not None and entry.frame is None for entry in frames):
        notes.append(f"{broken} of the files could not be read.")
    return notes
