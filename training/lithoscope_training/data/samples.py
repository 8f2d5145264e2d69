"""A labelled image, and the spellings of labels, splits and views that laboratories use."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lithoscope.bundle.manifest import ClassInfo
from lithoscope.io.spelling import fold, tidy
from lithoscope.stones import STONES, TABLE, are_stones, find_stone, is_other_stone, label_key

TRAIN, VAL, TEST = "train", "val", "test"
SPLITS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
VIEWS = ("sur", "sec", "mix")
_NAMES_SHOWN = 5
_MISSING = re.compile(
    r"[?.#*/–—−]*|#[^\W\d][\w/]*[!?]|#(n/?[avdb]|gettingdata)|err:\d+|\\n"  # dashes, and errors in a sheet
    r"|\((blank|empty)\)|[(<\[]?(n[./]?[ad]\.?|nan|null|nil|unk|unknown|missing|pending|tbd|tbc|todo|undefined"
    r"|undetermined|unlabell?ed|unclassified|unsorted|unspecified|no(label|data|result)"
    r"|not(available|applicable|known|done|analy[sz]ed|determined|recorded))[)>\]]?"
)

Shares = tuple[tuple[str, float], ...]  # by label, from 0 to 1, the main component first


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    group: str | None = None
    split: str | None = None
    view: str | None = None
    mask: Path | None = None
    digest: str = ""  # of the decoded pixels, once they have been read
    extras: tuple[tuple[str, str], ...] = ()  # a manifest's other columns, as (name in lower case, value)
    inferred_mask: bytes | None = field(default=None, repr=False)  # as PNG, where training had to find it
    text: tuple[tuple[int, ...], ...] = ()  # boxes in which images of its size carry text
    shares: Shares = ()  # the laboratory's, of the whole stone; empty if unknown. One may be of no class.

    @property
    def specimen(self) -> str:
        """Its group; without one, an image stands alone."""
        return self.group or self.digest

    @property
    def main(self) -> str:
        """The main component of its stone."""
        return self.shares[0][0] if self.shares else self.label


@dataclass
class Findings:
    """What is to be said about a data set."""

    problems: list[str] = field(default_factory=list)  # they stop training
    warnings: list[str] = field(default_factory=list)  # they go into the model card: no file, folder or group
    notes: list[str] = field(default_factory=list)  # warnings for the terminal only, which may name them


@dataclass
class Listing(Findings):
    """What a layout names, before the images are checked."""

    samples: list[Sample] = field(default_factory=list)
    without_subtype: set[str] = field(default_factory=set)  # labels of which an image has no Roman code
    _spellings: dict[str, str] = field(default_factory=dict)

    def label(self, text: str) -> tuple[str, str | None]:
        """The label in `text`, and its view. Of several letter cases, the first that was met is kept."""
        text, view = without_view(text)
        return self._spellings.setdefault(label_key(text), text), view


def without_view(text: str) -> tuple[str, str | None]:
    """A label, and the view if it has one as a prefix (`SEC-Subtype_Ia`)."""
    match = re.fullmatch(r"(sur|sec|mix)[\s_-]+(.+)", tidy(text), re.IGNORECASE)
    if match and (find_stone(match[2]) or match[2].lower().startswith("subtype")):
        return match[2], match[1].upper()
    return tidy(text), None


def find_split(text: str) -> str | None:
    """The split that `text` names, such as `Training` or `test_set`."""
    return SPLITS.get(re.sub("(set|data|images|split)$", "", fold(text)))


def is_missing(text: str) -> bool:
    """Whether a cell or a folder's name stands for no value."""
    return _MISSING.fullmatch(fold(text)) is not None


def some(names: Iterable[object]) -> str:
    """The first few of `names`, for a message."""
    texts = list(dict.fromkeys(map(str, names)))
    return ", ".join(texts[:_NAMES_SHOWN]) + (
        f" and {len(texts) - _NAMES_SHOWN} more" if texts[_NAMES_SHOWN:] else ""
    )


def mark(digest: str) -> str:
    """What a bundle keeps of an image's digest: enough to warn of an overlap with its training data."""
    return digest[:10]


def class_table(labels: set[str], without_subtype: Collection[str] = ()) -> list[ClassInfo]:
    """The six commonest subtypes, then the rest in the alphabet's order. Checkpoints rely on this order."""
    first = [stone.label for stone in STONES if stone.label in labels]
    stones = {label: TABLE[label] for label in labels if label in TABLE} if are_stones(labels) else {}
    names = Counter(stone.name for stone in stones.values())

    def entry(label: str) -> ClassInfo:
        if not (stone := stones.get(label)):
            return ClassInfo(label=label, name="Other stone" if is_other_stone(label) else label)
        shared = names[stone.name] > 1 and label not in first  # many outputs show only the name
        name = f"{stone.name} {label}" if shared else stone.name
        return ClassInfo(label=label, name=name, subtype=None if label in without_subtype else stone.subtype)

    return [entry(label) for label in first + sorted(labels - set(first), key=str.casefold)]
