"""The two tables that other commands read: written from the records, and read back if a person edits one."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from lithoscope.io.spelling import fold, tidy
from lithoscope.stones import NO_STONE, OTHER_STONE, find_label, find_stone
from lithoscope_training.cohort.census import Census
from lithoscope_training.cohort.journal import write
from lithoscope_training.cohort.records import CohortError, Records
from lithoscope_training.data import layout
from lithoscope_training.data.samples import is_missing
from lithoscope_training.data.table import read_table
from lithoscope_training.errors import DataError
from lithoscope_training.laboratory import MIXED

Fields = dict[str, dict[str, Any]]  # by frame

MANIFEST, MIXED_TABLE = layout.MANIFEST, layout.MIXED_TABLE
_COLUMNS = ["path", "label", "group", "split", "mask", "procedure", "recording", "device", "mask_confirmed"]
# The last column is the number of the step. It shows whether an edited table was up to date.
HEADERS = {
    MANIFEST: [*_COLUMNS, "component", "composition", "revision"],
    MIXED_TABLE: [*_COLUMNS, "composition", "revision"],
}


def table_rows(records: Records, revision: int) -> dict[str, list[list[str]]]:
    """By the table's name."""
    census, last = Census(records), str(revision)
    rows: dict[str, list[list[str]]] = {name: [] for name in HEADERS}
    for frame in records.frames.values():
        if not (label := census.label(frame)):
            continue
        recording = records.recordings[frame.recording]
        procedure = records.procedures[recording.procedure]
        row = [frame.picture, label, procedure.patient, records.patients[procedure.patient].split]
        row += ["" if frame.no_stone else frame.mask, recording.procedure, frame.recording]
        row += [recording.device, "yes" if frame.confirmed else "no"]
        if label == MIXED:
            rows[MIXED_TABLE].append([*row, procedure.composition, last])
        else:
            rows[MANIFEST].append([*row, frame.label or procedure.label, procedure.composition, last])
    return rows


def render_tables(records: Records, revision: int) -> dict[str, bytes]:
    return {name: as_csv([HEADERS[name], *rows]) for name, rows in table_rows(records, revision).items()}


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def read_rows(path: Path) -> list[dict[str, str]]:
    return [row.cells for row in read_table(path).rows]


def checked_label(text: str, records: Records) -> str:
    """One spelling for each type. A label goes into a spreadsheet, so it cannot start like a formula."""
    if not re.fullmatch(r"\w[\w ()+./-]{0,59}", text := tidy(text)) or is_missing(text):
        raise CohortError("A label is the name of a type: up to 60 letters, digits and spaces.")
    for reserved in (NO_STONE, OTHER_STONE, MIXED):
        if fold(text) == fold(reserved):
            return reserved
    known = {procedure.label for procedure in records.procedures.values()}
    known |= {frame.label for frame in records.frames.values()}
    stone = find_stone(text)
    return find_label(text, sorted(known)) or (stone.label if stone else text)


def label_fields(label: str) -> dict[str, Any]:
    """A frame without a stone keeps its type, in case that is taken back."""
    return {"no_stone": True} if label == NO_STONE else {"label": label}


def take_edits(path: Path, records: Records, revision: int) -> tuple[Fields, str]:
    """The changes to frames that an edited table asks for, and what to tell its editor. A copy is kept."""
    kept = f"Your version is kept as {_keep_copy(path)}."
    try:
        rows = read_rows(path)
    except DataError:
        return {}, f"{path.name} was edited and cannot be read, so it was written again. {kept}"
    if {row.get("revision") for row in rows} - {""} != {str(revision)}:
        return {}, (
            f"{path.name} was edited, but not from its latest revision, so it was written again and your "
            f"changes were not taken in. {kept}"
        )
    changes, ignored = _differences(path.name, rows, records, revision)
    dropped = sum("dropped" in fields for fields in changes.values())
    message = (
        f"{path.name} was edited. Taken in: {len(changes) - dropped} new labels, {dropped} rows removed."
    )
    if ignored:
        message += f" Not taken in: {', '.join(sorted(ignored))}."
    return changes, f"{message} {kept}"


def _differences(
    name: str, rows: list[dict[str, str]], records: Records, revision: int
) -> tuple[Fields, set[str]]:
    ids = {frame.picture: key for key, frame in records.frames.items()}
    written = {
        row[0]: dict(zip(HEADERS[name], row, strict=True)) for row in table_rows(records, revision)[name]
    }
    changes: Fields = {}
    ignored, labels = set(), {}
    for row in rows:
        if not (old := written.pop(row["path"].replace("\\", "/"), None)):
            ignored.add("added rows")
            continue
        differing = {column for column, value in row.items() if value != old.get(column, "")}
        ignored |= {f"the column {column}" for column in differing - {"path", "label"}}
        if "label" in differing:
            try:
                if row["label"] not in labels:
                    labels[row["label"]] = checked_label(row["label"], records)
            except CohortError:
                ignored.add("labels that name no type")
                continue
            if (label := labels[row["label"]]) != old["label"]:
                fields = changes[ids[old["path"]]] = {"no_stone": False} | label_fields(label)
                if NO_STONE in (label, old["label"]):
                    fields["confirmed"] = label == NO_STONE
    if written and "added rows" in ignored:  # their paths may have been rewritten
        return changes, ignored | {"removed rows, since others were added"}
    return changes | {ids[picture]: {"dropped": True} for picture in written}, ignored


def _keep_copy(path: Path) -> Path:
    content, names = path.read_bytes(), (path.parent / "edited" / f"{path.stem}-{n}.csv" for n in count(1))
    copy = next(name for name in names if not name.exists() or name.read_bytes() == content)
    write(copy, content)
    return copy
