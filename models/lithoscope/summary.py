"""A result as a person reads it: the schema of `summary`.

The viewer, the sheet, the print and the DICOM objects only lay these texts out. None of them words or rounds
anything itself, so they cannot disagree. `lithoscope.wording` writes the texts.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lithoscope.image.geometry import Box


class ResultPart(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Quantity(ResultPart):
    """A number, and how it is written."""

    name: str = Field(description="What it is.")
    value: float = Field(description="For the length of a bar.")
    text: str = Field(description="The number as it is to be shown.")


class Outline(ResultPart):
    """A box to draw on the frame, beside those of the marked prototypes."""

    kind: Literal["region", "part", "rejected"] = Field(
        description="The region that was asked about, a part of a mixture, or all that a rejection looked at."
    )
    label: str | None = Field(description="A part's class.")
    text: str = Field(description="What to write on it.")
    box: Box = Field(description="Where it lies.")


class ReferenceSummary(ResultPart):
    """The words that go with one prototype's evidence."""

    title: str = Field(description="The reference's full name.")
    short_title: str = Field(description="Its name among those of its own class.")
    extent: str = Field(default="region", description="What is compared: `region` or `whole stone`.")
    crop: Box = Field(description="The part of the frame to show beside its picture.")
    contribution: Quantity = Field(description="To its own class.")
    details: list[Quantity] = Field(
        description="Its similarity and, if computed, the descriptors' agreement."
    )
    local: dict[str, str] | None = Field(description="The local descriptors as they are to be shown.")
    global_: dict[str, str] = Field(alias="global", description="Likewise, the global ones.")
    note: str = Field(description="What its descriptors mean, and a warning if its box misses the peak.")


class ClassSummary(ResultPart):
    """How one class came by its score."""

    label: str = Field(description="The class's label.")
    name: str = Field(description="Its name.")
    question: str = Field(description="The heading of its evidence, such as `Why not Cystine?`.")
    why_not: str | None = Field(description="How it falls short of the leading class.")
    score: str = Field(description="Its logit as the sum of its parts.")


class ComponentSummary(ResultPart):
    """The words for one type of a mixed stone."""

    title: str = Field(description="Its name and its share, such as `Weddellite 35%`.")
    where: str | None = Field(
        description="The frame that shows it best, such as `at 1:02` or `in File 2`. Null for a frame."
    )


class Summary(ResultPart):
    """What a frame's summary and a case's have in common."""

    subject: str = Field(description="What was judged: a frame, a region, a case or the live view.")
    lead: str = Field(description="The words that lead up to the title.")
    title: str = Field(description="The type's name, a mixed stone's types, or the doubt.")
    subtype: str | None = Field(description="The subtype to show after the title, unless the name says it.")
    brief: str = Field(description="The answer in a few words.")
    demo: str | None = Field(description="The warning that every output of a demo model must carry.")
    notices: list[str] = Field(description="Warnings that files were read only in part, or not at all.")
    statements: list[str] = Field(description="What the answer covers, and what it leaves open.")
    record: str | None = Field(description="How far such answers can be trusted.")
    advice: list[str] = Field(description="Why no type is named, and what to try.")
    probabilities: list[Quantity] = Field(description="Of the leading classes; empty unless one is named.")
    components: list[ComponentSummary] = Field(default=[], description="One for each entry of `mixture`.")
    model: str = Field(description="The model that answered, and that it is not for diagnosis.")
    note: list[str] = Field(default=[], description="Two lines for the operation note. A sighting has none.")

    @property
    def heading(self) -> str:
        return f"{self.title} type {self.subtype}" if self.subtype else self.title


class FrameSummary(Summary):
    """A frame's result in words."""

    alone: str = Field(description="The answer in one line, to stand under that of the frame's case.")
    runner_up: str | None = Field(description="Why the second class was not named, if the first was.")
    outlines: list[Outline] = Field(description="To draw on the frame.")
    references: dict[str, ReferenceSummary] = Field(description="By the prototype's `id`.")
    classes: list[ClassSummary] = Field(description="The leading class first.")
    scale: Quantity = Field(description="The largest similarity, where the colours of all heatmaps end.")
    scale_start: Quantity = Field(
        default=Quantity(name="Similarity", value=0, text="0.0"), description="Where their colours begin."
    )
    tiles: list[str] = Field(description="How many tiles did not count, for each reason.")


class CaseFrameSummary(ResultPart):
    """The part that one of a case's frames had in it."""

    name: str = Field(description="Its file's position from 1 and its frame's number. It is no file's name.")
    brief: str = Field(description="Its own answer if it counted, or else why it did not, in a word or two.")
    statement: str = Field(description="Whether it counted, as a sentence.")


class SightingSummary(Summary):
    """A sighting's answer in words."""

    name: str = Field(description="Its number from 1, such as `Sighting 2`.")
    span: str = Field(description="Such as `1:01 to 1:14`. It names the file if the case has several.")
    doubt: str | None = Field(description="A mixed stone's shares, and the types that are not ruled out.")
    line: str = Field(description="Its name, span and brief answer together.")


class RecordingSummary(ResultPart):
    """The words on a video's timeline."""

    name: str = Field(description="Its file's position from 1. It is no file's name.")
    duration: str = Field(description="Such as `12:30`.")
    ticks: list[Quantity] = Field(description="The times to mark on the axis. Their values are seconds.")


class CaseSummary(Summary):
    """A case's result in words."""

    tally: str = Field(description="How many frames counted. A file that could not be read counts as one.")
    frames: list[CaseFrameSummary] = Field(description="One for each entry of the result's `frames`.")
    stretch: str | None = Field(default=None, description="Which stretch was asked about, as a sentence.")
    recordings: list[RecordingSummary] = Field(default=[], description="One for each of the result's.")
    sightings: list[SightingSummary] = Field(default=[], description="One for each of the result's.")
    sightings_note: str | None = Field(
        default=None, description="How many there are, and what that leaves open. Null without a video."
    )
