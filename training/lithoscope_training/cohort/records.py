"""What a cohort knows. No field names a patient, a procedure or a source file."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from lithoscope.errors import UsageError
from lithoscope_training.errors import TrainingError

LEAST_PATIENTS = 3

# By table and id: the fields to set, or None to remove the record.
Changes: TypeAlias = dict[str, dict[str, dict[str, Any] | None]]


class CohortError(TrainingError):
    """A cohort cannot be opened, or cannot take a change."""


@dataclass(frozen=True, slots=True)
class Frame:
    recording: str
    seconds: float  # into its video, or 0 for a still
    picture: str  # a path from the cohort's folder, as `mask` is
    label: str = ""  # a type in place of the laboratory's
    no_stone: bool = False
    mask: str = ""
    confirmed: bool = False  # a person chose or accepted its mask, or that it shows no stone
    dropped: bool = False

    @property
    def is_waiting(self) -> bool:
        """Whether neither a person nor a model has looked for the stone in it."""
        return not (self.mask or self.no_stone or self.confirmed or self.dropped)


@dataclass(frozen=True, slots=True)
class Recording:
    """A video, or the stills of one size that came together."""

    procedure: str
    device: str
    width: int
    height: int
    sources: list[str] = field(default_factory=list)  # keyed hashes of its files
    fault: str = ""  # why only a part could be read
    unseen: float = 0.0  # the longest stretch, in seconds, that was passed over to save time
    checked: bool = False  # a person found no readable text left in it


@dataclass(frozen=True, slots=True)
class Replay:
    """A video's frames as serving samples them, for calibration. Nobody has chosen or reviewed them."""

    pictures: list[str]  # as a frame's; empty for one that is dark, mostly glare, or flat as a menu is
    times: list[list[float]]  # for each, the `time`, `start`, `end` and `held` of its observation


@dataclass(frozen=True, slots=True)
class Procedure:
    patient: str
    split: str  # where its frames were first put
    label: str  # the laboratory's type, or `mixed`; empty while its frames are held back
    composition: str = ""


@dataclass(frozen=True, slots=True)
class Patient:
    split: str


@dataclass(frozen=True, slots=True)
class Blank:
    """A rectangle, in pixels, that is removed from every frame of a recording or a device."""

    scope: str  # the id of either
    edges: list[int]  # left, top, right and bottom
    automatic: bool = False  # `collect` found it
    finished: bool = True  # no picture from before it is left


@dataclass(frozen=True, slots=True)
class Settings:
    key_check: str = ""  # tells this cohort's key from any other
    purity: float = 0.8
    least_patients: int = LEAST_PATIENTS


_KINDS = {
    "frames": Frame,
    "recordings": Recording,
    "replays": Replay,
    "procedures": Procedure,
    "patients": Patient,
    "blanks": Blank,
    "options": Settings,
}


@dataclass
class Records:
    """Every table, by id."""

    frames: dict[str, Frame] = field(default_factory=dict)
    recordings: dict[str, Recording] = field(default_factory=dict)
    replays: dict[str, Replay] = field(default_factory=dict)  # by recording
    procedures: dict[str, Procedure] = field(default_factory=dict)
    patients: dict[str, Patient] = field(default_factory=dict)
    blanks: dict[str, Blank] = field(default_factory=dict)
    options: dict[str, Settings] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.options.get("collect", Settings())

    def procedure_of(self, frame: Frame) -> Procedure:
        return self.procedures[self.recordings[frame.recording].procedure]

    def type_of(self, frame: Frame) -> str:
        """The reviewer's label, or else the laboratory's. Rare types are not pooled yet."""
        return frame.label or self.procedure_of(frame).label

    def after(self, changes: Changes) -> tuple["Records", Changes]:
        """The records with the changes made, and the changes that lead back. These stay as they are."""
        tables, back = {}, Changes()
        for name, entries in changes.items():
            table = tables[name] = dict(getattr(self, name))
            back[name] = {}
            for key, fields in entries.items():
                old = table.get(key)
                back[name][key] = old and {part: getattr(old, part) for part in fields or old.__slots__}
                if fields is None:
                    del table[key]
                else:
                    table[key] = replace(old, **fields) if old else _KINDS[name](**fields)
        return replace(self, **tables), back

    def as_changes(self) -> Changes:
        """What builds these records from nothing."""
        return {
            name: {key: fields_of(record) for key, record in getattr(self, name).items()} for name in _KINDS
        }


def purity_share(purity: float | None) -> float | None:
    """From `--purity`, which may be 80 or 0.8."""
    share = purity / 100 if purity is not None and purity > 1 else purity
    if share is not None and not 0.5 < share <= 1:
        raise UsageError("--purity is a percentage above 50, and at most 100.")
    return share


def fields_of(record: Any) -> dict[str, Any]:
    """As `dataclasses.asdict`, which copies deeply and is ten times slower."""
    return {name: getattr(record, name) for name in record.__slots__}
