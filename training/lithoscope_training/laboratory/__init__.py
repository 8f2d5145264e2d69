"""A laboratory's sheet of stone analyses, and which procedure a folder's name refers to."""

from lithoscope_training.laboratory.columns import Columns
from lithoscope_training.laboratory.composition import MIXED, UNKNOWN
from lithoscope_training.laboratory.matching import MatchError, id_key
from lithoscope_training.laboratory.reading import (
    Laboratory,
    LabStone,
    procedure_label,
    procedure_shares,
    read_laboratory,
)

__all__ = [
    "MIXED",
    "UNKNOWN",
    "Columns",
    "LabStone",
    "Laboratory",
    "MatchError",
    "id_key",
    "procedure_label",
    "procedure_shares",
    "read_laboratory",
]
