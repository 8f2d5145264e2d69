"""The table of stone names: the only place where the model side knows about stones."""

import re
from typing import NamedTuple


class Stone(NamedTuple):
    label: str
    name: str
    subtype: str  # Daudon's morpho-constitutional subtype


STONES = (
    Stone("WW", "Whewellite", "Ia"),
    Stone("WD", "Weddellite", "IIa"),
    Stone("UA", "Uric acid", "IIIa"),
    Stone("STR", "Struvite", "IVc"),
    Stone("BRU", "Brushite", "IVd"),
    Stone("CYS", "Cystine", "Va"),
)


def _key(text: str) -> str:
    return re.sub(r"[\s_-]+", "", text.casefold()).removeprefix("subtype")


_BY_KEY = {_key(spelling): stone for stone in STONES for spelling in stone}


def find_stone(text: str) -> Stone | None:
    """The stone that `text` names by label, name or subtype (`ww`, `uric_acid`, `Subtype_Ia`)."""
    return _BY_KEY.get(_key(text))
