"""The table of outcomes. A row holds what a stone or a still is known to be, and one model's answer."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import AliasPath, BaseModel, Field, FiniteFloat

from lithoscope.bundle.manifest import Manifest
from lithoscope.result import ImageSize, Status
from lithoscope.stones import STONES, find_stone, matching_classes
from lithoscope_training.data.shares import read_shares
from lithoscope_training.laboratory import MIXED, LabStone, composition_text, id_key, procedure_label

NO_DATE = "no date"
Classes = Mapping[str, str]  # a model's labels, each with the type that it stands for


def type_of(label: str, subtype: str | None) -> str:
    """What a class stands for. Without a subtype, a label such as `UA` means its whole component."""
    stone = find_stone(label)
    return stone.within if stone and stone.within and stone in STONES and not subtype else label


def classes_of(manifest: Manifest) -> dict[str, str]:
    return {entry.label: type_of(entry.label, entry.subtype) for entry in manifest.classes}


def right_classes(result: str, classes: Classes) -> list[str]:
    """The labels of those that are right for a laboratory's result."""
    types = matching_classes(result, list(classes.values()))
    return [label for label, kind in classes.items() if kind in types]


@dataclass(frozen=True)
class Truth:
    name: str  # only for the report, as it may be a patient's
    patient: str  # the intervals are over these
    label: str
    mixed: bool = False
    composition: str = ""  # such as `COM 70%+CA 30%`, as far as it is known
    day: datetime.date | None = None
    reported: datetime.date | None = None
    endoscope: str | None = None
    guess: str | None = None  # the surgeon's

    @classmethod
    def from_laboratory(cls, name: str, stones: Sequence[LabStone], purity: float) -> Self:
        """Where the sheet names no patient, the procedure stands for one."""
        first, label, text = stones[0], procedure_label(stones, purity), composition_text(stones)
        patient = id_key(first.patient) if first.patient else f"procedure {first.procedure}"
        guesses = {stone.guess for stone in stones} - {None}
        about = first.date, first.reported, first.endoscope, guesses.pop() if len(guesses) == 1 else None
        return cls(name, patient, label, label == MIXED, text, *about)

    @classmethod
    def from_label(cls, name: str, patient: str, label: str, classes: Collection[str]) -> Self:
        """A label such as `WW+UA` or `mixed` is a mixed stone's, unless it is a class of the model."""
        parts = [part.strip() for part in label.split("+")]
        known = all(find_stone(part) or matching_classes(part, classes) for part in parts)
        if len(parts) > 1 and known and label not in classes:
            return cls(name, patient, MIXED, True, label)
        return cls(name, patient, label, label.casefold() == MIXED and label not in classes)

    @property
    def shares(self) -> dict[str, float]:
        """The main component first. Empty for a mixed stone of which no more is known."""
        return dict(read_shares(self.composition)) or ({} if self.mixed else {self.label: 1})

    @property
    def main(self) -> str:
        return next(iter(self.shares), MIXED) if self.mixed else self.label


class _Class(BaseModel, from_attributes=True):
    label: str
    probability: FiniteFloat = 0  # a mixture gives none
    subtype: str | None = None  # only a prediction gives it


class _Reason(BaseModel, from_attributes=True):
    code: str


class _Frame(BaseModel, from_attributes=True):
    file: str
    size: ImageSize | None = Field(None, validation_alias=AliasPath("result", "image"))


class BriefAnswer(BaseModel, from_attributes=True):
    """The little that is needed of a result, so that fields and codes of other releases do no harm."""

    status: Status
    reasons: list[_Reason] = []
    prediction: _Class | None
    plausible: list[str] = []
    classes: list[_Class]
    mixture: list[_Class] = []
    image: ImageSize | None = None
    frames: list[_Frame] = []


@dataclass(frozen=True)
class Judged:
    truth: Truth
    answer: BriefAnswer
    model: str
    classes: Classes  # the model's, as far as they are known
    answered_at: datetime.datetime | None

    @property
    def named(self) -> str | None:
        """Only an `ok` answer names a type."""
        return self.answer.prediction.label if self.answer.prediction else None

    @property
    def leader(self) -> str | None:
        return self.answer.classes[0].label if self.answer.classes else None

    @property
    def reason(self) -> str | None:
        return self.answer.reasons[0].code if self.answer.reasons else None

    @property
    def mixture(self) -> list[str]:
        return [part.label for part in self.answer.mixture]

    @cached_property
    def month(self) -> str:
        day = self.truth.day or self.answered_at or self.truth.reported
        return f"{day:%Y-%m}" if day else NO_DATE

    @property
    def endoscope(self) -> str:
        """One that the sheet does not name goes by the size of its picture."""
        size = self.answer.image or next((frame.size for frame in self.answer.frames if frame.size), None)
        return self.truth.endoscope or (f"unnamed, {size.width} × {size.height}" if size else "unnamed")

    def classes_for(self, component: str) -> list[str]:
        """The classes that are right for it, or else its own name."""
        return right_classes(component, self.classes) or [component]

    @cached_property
    def true_classes(self) -> list[str]:
        return self.classes_for(self.truth.main)

    @property
    def leads(self) -> bool:
        return self.leader in self.true_classes

    @property
    def outcome(self) -> str:
        """An `ok` is right if it names the main component, whether the stone is pure or mixed."""
        if not self.named:
            return "rejected" if self.answer.status == "rejected" else "uncertain"
        return "right" if self.named in self.true_classes else "wrong"


Rows = Sequence[Judged]


class Table:
    """The rows as columns. Subtypes that the laboratory does not tell apart are one type here."""

    def __init__(self, rows: Rows) -> None:
        pooled = {own: one.truth.main for one in rows if one.true_classes[1:] for own in one.true_classes}

        def types(labels: Sequence[str | None]) -> list[str]:
            return [pooled.get(label, label) if label else "" for label in labels]

        self.patients = [one.truth.patient for one in rows]
        self.reference = np.array(types([one.true_classes[0] for one in rows]))
        self.leader = np.array(types([one.leader for one in rows]))  # empty if rejected
        self.ok = np.array([one.answer.status == "ok" for one in rows])
        self.right, self.seen = self.leader == self.reference, self.leader != ""
        self.taught = list(dict.fromkeys(types([label for one in rows for label in one.classes])))
        self.labels = self.taught + sorted(set(self.reference.tolist()) - set(self.taught))
        self.probabilities = np.zeros((len(rows), len(self.labels)))
        for row, one in zip(self.probabilities, rows, strict=True):
            for score in one.answer.classes:
                row[self.labels.index(pooled.get(score.label, score.label))] += score.probability
        self.confidence = (self.probabilities * np.equal.outer(self.leader, self.labels)).sum(axis=1)
