"""Data named by a manifest: a table of `path` and `label`, and optionally more."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from lithoscope.io.spelling import fold, tidy
from lithoscope.media.formats import MASK_FOLDERS, STILL_SUFFIXES
from lithoscope_training.data.pairing import find_pictures, looks_like_mask, names_masks, pair_masks
from lithoscope_training.data.samples import Listing, Sample, find_split, is_missing, some
from lithoscope_training.data.sheets import NOT_COMPUTED, Rows, Sheet, read_sheets
from lithoscope_training.errors import DataError

COLUMNS = ("path", "label", "group", "split", "view", "mask")
_ID = r"(id|no\.?|nr\.?|number|code|name|#)"
# Other names for a column, as `fold` spells them. An earlier pattern wins, so a patient wins over a stone.
_OTHER_NAMES = {
    "path": [
        r"(image|img|frame|file|relative)?(file)?paths?",
        r"(image|img|frame)?file(name)?s?",
        r"(image|img)(name)?",
    ],
    "label": [r"labels|class(name|label)?|stonetype", "category|diagnosis|composition"],
    "group": [
        rf"groups|group{_ID}",
        rf"(patient|subject){_ID}?",
        rf"(case|procedure){_ID}?",
        rf"(specimen|lesion|slide){_ID}?|stone{_ID}",
    ],
    "split": [r"splits|(data)?(set|split)|subset|partition|phase|usage|fold|train/?(val/?)?test(split)?"],
    "mask": [r"(masks?|seg|segmentation|gt)(file)?(path|name)?"],
}


class Row(NamedTuple):
    place: str  # the start of a message about it
    cells: dict[str, str]  # by the names in `COLUMNS`, and by any other heading in lower case
    fault: str


class Table(NamedTuple):
    columns: Collection[str]
    rows: list[Row]  # without the empty ones
    notes: list[str]


def read_table(manifest: Path) -> Table:
    """The header is the first row that has both required columns, so a title may stand above it."""
    sheets, found = [], []
    for sheet in read_sheets(manifest):
        sheets.append(sheet)
        start = _header_row(sheet.rows)
        if start is not None:
            found.append((sheet, start))
            if sheet.name is None:
                break
    if not found:
        raise DataError([f"{manifest} has no header with the columns path and label."])
    found = [(sheet, start) for sheet, start in found if sheet.rows[start + 1 :]] or found[:1]
    if len(found) > 1:
        names = some(sheet.name for sheet, _ in found)
        raise DataError([f"{manifest} lists images on several sheets: {names}. Put them all on one."])
    table = _table(manifest, *found[0])
    for sheet in sheets:
        if sheet.name != found[0][0].name and any(_is_picture(c) for _, cells in sheet.rows for c in cells):
            table.notes.append(f"The sheet {sheet.name} was not read: it has no columns path and label.")
    return table


def _header_row(rows: Rows) -> int | None:
    for index, (_, cells) in enumerate(rows):  # a title may hold the vaguer names, such as "images"
        if {"path", "label"} <= {cell.lower() for cell in cells}:
            return index
    patterns = [re.compile("|".join([name, *_OTHER_NAMES[name]])) for name in ("path", "label")]
    for index, (_, cells) in enumerate(rows):
        if len(cells) > 1 and all(any(p.fullmatch(fold(cell)) for cell in cells) for p in patterns):
            return index
    return None


def _table(manifest: Path, sheet: Sheet, start: int) -> Table:
    header = [tidy(cell).lower() for cell in sheet.rows[start][1]]
    rows = [
        (number, cells + [""] * (len(header) - len(cells)))
        for number, cells in sheet.rows[start + 1 :]
        # A header comes again where tables were pasted together.
        if any(cells) and [tidy(cell).lower() for cell in cells if cell] != [name for name in header if name]
    ]
    if twice := [name for name in COLUMNS if header.count(name) > 1]:
        raise DataError([f"{manifest} has two columns named {twice[0]}."])
    values = [set(filterfalse(is_missing, {cells[i] for _, cells in rows})) for i in range(len(header))]
    columns = {name: header.index(name) for name in COLUMNS if name in header}
    notes = []
    for name in _OTHER_NAMES:
        if name in columns and (values[columns[name]] or name in ("path", "label")):
            continue
        if (index := _other_column(manifest, name, header, values)) is not None:
            columns[name] = index
            notes.append(f"The column '{header[index]}' was read as {name}.")
    unused = [index for index, found in enumerate(values) if found and index not in columns.values()]
    unknown = [index for index in unused if header[index] != "composition"]
    others = ", ".join(f"'{header[index]}'" if header[index] else f"number {index + 1}" for index in unknown)
    notes += [
        f"The manifest gives no {name}, but it has the columns {others}. "
        f"If one of them holds the {name}, rename it to {name}."
        for name in ("split", "group")
        if others and not (name in columns and values[columns[name]])
    ]
    columns |= {header[index]: index for index in unused if header[index]}
    place = f"{manifest.name}, " + ("line" if sheet.name is None else f"sheet {sheet.name}, row")
    table = Table(columns, [], notes)
    for number, cells in rows:
        fault = ""
        if number in sheet.marks:
            fault = f"it {sheet.marks[number]}. Delete it, or make it an ordinary row."
        elif any(cells[len(header) :]):
            fault = "more cells than the header has. Quote a cell with a separator."
        table.rows.append(Row(f"{place} {number}", {name: cells[i] for name, i in columns.items()}, fault))
    return table


def _other_column(manifest: Path, name: str, header: list[str], values: list[set[str]]) -> int | None:
    """The column that stands for `name` under another name, if its values agree."""
    fits = {"split": find_split, "mask": _is_picture}.get(name, bool)
    for pattern in _OTHER_NAMES[name]:
        found = [
            index
            for index, text in enumerate(header)
            if re.fullmatch(pattern, fold(text))
            and (name in ("path", "label") or any(map(fits, values[index])))
        ]
        if len(found) > 1:
            names = " and ".join(f"'{header[index]}'" for index in found)
            raise DataError(
                [f"{manifest}: the columns {names} could each be the {name}. Rename one to {name}."]
            )
        if found:
            return found[0]
    return None


def _is_picture(text: str) -> bool:
    return text.lower().endswith(tuple(STILL_SUFFIXES))


def list_table(manifest: Path, is_class: Callable[[str], bool], *, masks: bool) -> Listing:
    table, files = read_table(manifest), _Files(manifest.parent)
    listing = Listing(notes=table.notes, manifest=manifest)
    others = [name for name in table.columns if name not in COLUMNS]
    for place, cells, fault in table.rows:
        row = dict.fromkeys(COLUMNS, "") | cells
        try:
            if fault:
                raise _RowError(fault)
            _check(row, is_class)
            path = files.locate(row["path"])
            mask = files.locate(row["mask"]) if masks and not is_missing(row["mask"]) else None
        except _RowError as error:
            listing.problems.append(f"{place}: {error}")
            continue
        if path.parent.name.lower() in MASK_FOLDERS:
            continue
        label, view = listing.label(row["label"])
        view = view if is_missing(row["view"]) else row["view"].upper()
        extras = tuple((name, tidy(row[name].replace(NOT_COMPUTED, ""))) for name in others)
        group = tidy(row["group"]).casefold() or None
        listing.samples.append(
            Sample(path, label, group, find_split(row["split"]), view, mask, extras=extras)
        )
    _add_masks(listing, files, use=masks)
    if not any(sample.split for sample in listing.samples):
        names = {name for sample in listing.samples for name in files.folders_of(sample.path)}
        if len(splits := sorted(filter(find_split, names))) > 1:
            listing.notes.append(
                f"The images lie in the folders {some(splits)}, but a manifest's splits come only from "
                "its split column, and this one has none."
            )
    return listing


class _RowError(Exception):
    pass


def _check(row: dict[str, str], is_class: Callable[[str], bool]) -> None:
    if any(row[name] == NOT_COMPUTED for name in COLUMNS):
        raise _RowError("a formula has no stored result. Open the workbook in a spreadsheet, and save it.")
    if not row["path"] or not row["label"]:
        raise _RowError(f"the {'label' if row['path'] else 'path'} is empty.")
    if is_missing(row["label"]) and not is_class(row["label"]):
        raise _RowError(f"the image is unlabelled ('{row['label']}'). Give it a label, or remove the row.")
    if not is_missing(row["split"]) and not find_split(row["split"]):
        raise _RowError(f"the split '{row['split']}' is not train, val or test.")


def _add_masks(listing: Listing, files: "_Files", *, use: bool) -> None:
    """Look for the masks that the table does not name, and drop the rows that list a mask as a frame."""
    bare = {sample.path for sample in listing.samples if not sample.mask}
    nearby = bare | set(files.pictures_near({path.parent for path in bare}))
    pairing = pair_masks(sorted(nearby), files.root)
    listed = {sample.path for sample in listing.samples}
    no_frames = {sample.mask for sample in listing.samples if sample.mask != sample.path}
    no_frames |= {mask for frame, found in pairing.masks.items() if frame in listed for mask in found}
    no_frames |= {mask for mask in pairing.unmatched if mask in listed and looks_like_mask(mask)}
    listing.samples = [
        replace(sample, mask=sample.mask or pairing.mask_of(sample.path)) if use else sample
        for sample in listing.samples
        if sample.path not in no_frames
    ]
    if use:  # a manifest may list only some of the images, so spare masks matter only if some are lacking
        pairing.report(listing, unmatched=not all(sample.mask for sample in listing.samples))


class _Files:
    """The files around a manifest. Each folder is listed once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries = cache(_entries)

    def locate(self, text: str) -> Path:
        """As on Windows and macOS, where manifests are typed, letter case and Unicode form do not matter."""
        typed = Path(text.replace("\\", "/"))
        path = self.root / typed.anchor
        for name in typed.parts[bool(typed.anchor) :]:
            found = self._entries(path).get(tidy(name).casefold(), [name])
            if name not in found and len(found) > 1:
                raise _RowError(f"the path could mean {' or '.join(found)}.")
            path /= name if name in found else found[0]
        return path

    def folders_of(self, path: Path) -> tuple[str, ...]:
        return path.parent.relative_to(self.root).parts if path.is_relative_to(self.root) else ()

    def pictures_near(self, folders: set[Path]) -> Iterator[Path]:
        """Those in the folders, and in the folders of masks that are in them or above them."""
        above = set(folders)
        for folder in folders:
            yield from (path for path in self._paths(folder) if path.suffix.lower() in STILL_SUFFIXES)
            if folder != self.root:
                above |= {folder.parent, *(path for path in folder.parents if path.is_relative_to(self.root))}
        for path in (path for folder in above for path in self._paths(folder)):
            if names_masks(path.name) and path.suffix.lower() not in STILL_SUFFIXES:
                contents = find_pictures(path)
                yield from contents.files + contents.masks

    def _paths(self, folder: Path) -> list[Path]:
        return [folder / name for names in self._entries(folder).values() for name in names if name[0] != "."]


def _entries(folder: Path) -> dict[str, list[str]]:
    entries = defaultdict(list)
    with suppress(OSError, ValueError):  # reading the image then reports the cause
        for path in sorted(folder.iterdir()):
            entries[tidy(path.name).casefold()].append(path.name)
    return entries
