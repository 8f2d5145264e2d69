"""A laboratory's sheet of stone analyses, and which procedure a folder's name refers to."""

from lithoscope_training.laboratory.columns import Columns
from lithoscope_training.laboratory.composition import MIXED, UNKNOWN
from lithoscope_training.laboratory.matching import MatchError, id_key
from lithoscope_training.laboratory.reading import (
    Laboratory,
    LabStone,
    composition_text,
    procedure_label,
    read_laboratory,
    stones_of_side,
)

__all__ = [
    "MIXED",
    "UNKNOWN",
    "Columns",
    "LabStone",
    "Laboratory",
    "MatchError",
    "composition_text",
    "id_key",
    "procedure_label",
    "read_laboratory",
    "stones_of_side",
]
