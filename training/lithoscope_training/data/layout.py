"""List a data set, which is a manifest or folders of `[split/][view/]class/[group/]image`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lithoscope.io.spelling import fold, tidy
from lithoscope.media.folders import FolderContents
from lithoscope.stones import find_mineral
from lithoscope_training.data.labels import settle_labels
from lithoscope_training.data.pairing import IMAGE_FOLDERS, find_pictures, pair_masks, report_annotations
from lithoscope_training.data.samples import (
    SPLITS,
    VIEWS,
    Listing,
    Sample,
    find_split,
    is_missing,
    some,
    without_view,
)
from lithoscope_training.data.sheets import OTHER_WORKBOOKS, WORKBOOKS
from lithoscope_training.data.table import list_table, read_table
from lithoscope_training.errors import DataError, TrainingError

MANIFEST, MIXED_TABLE = "manifest.csv", "mixed.csv"  # as a cohort has them
_TABLES = (".csv", ".tsv", *WORKBOOKS, *OTHER_WORKBOOKS)  # the earlier is preferred
_SPECIMEN = re.compile(r"(patient|pat|pt|p|case|stone|specimen|subject)\d+.*")
_SITE = re.compile(r"(site|hospital|cent(er|re)|clinic|device|scope|batch).*")
_LIKE_SPLIT = re.compile(r"(?<![a-z])(train(ing)?|val(id(ation)?)?|test(ing)?|eval|h[oe]ld.?out)(?![a-z])")


def read_layout(
    data: Path,
    is_class: Callable[[str], bool],
    *,
    masks: bool = True,
    videos: bool = False,
    mixed: bool = False,
    classes: Collection[str] = (),
) -> Listing:
    """`is_class` says which labels count although they read like no label. `classes` are a model's labels.

    With `mixed`, a cohort's table of mixed stones is read along with its manifest.
    """
    manifests = [data]
    if data.is_file():
        listing = list_table(data, is_class, masks=masks)
    elif not data.is_dir():
        raise DataError([f"There is no file or folder {data}."])
    elif manifests := [path for path in _tables_in(data) if path.stem.lower() == "manifest"]:
        listing = list_table(manifests[0], is_class, masks=masks)
        listing.notes += [f"{manifests[0]} was read, and not {other.name}." for other in manifests[1:]]
    else:
        listing = _list_folders(data, is_class, masks=masks, videos=videos)
        # A bundle has a manifest.json.
        named = [*data.glob("[Mm]anifest.*"), *data.glob("[!.]*/[Mm]anifest.*")]
        for table in sorted({*_tables_in(data), *(path for path in named if path.suffix != ".json")}):
            _report_unread(table, listing)
    if mixed and manifests and manifests[0].name == MANIFEST:
        _add_mixed(manifests[0].with_name(MIXED_TABLE), listing, masks=masks)
    if masks:
        report_annotations(data, listing, _TABLES)
    _drop_missing_groups(listing)
    settle_labels(listing, classes)
    return listing


def _add_mixed(table: Path, listing: Listing, *, masks: bool) -> None:
    with suppress(DataError):  # someone else's file of that name
        if table.is_file() and "revision" in read_table(table).columns:
            more = list_table(table, lambda _: False, masks=masks)
            listing.samples += more.samples
            listing.problems += more.problems


def _tables_in(folder: Path) -> list[Path]:
    paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    return [path for suffix in _TABLES for path in paths if path.suffix.lower() == suffix and path.is_file()]


def _report_unread(path: Path, listing: Listing) -> None:
    """A table beside class folders may be meant as their manifest."""
    try:
        columns = read_table(path).columns
    except (TrainingError, OSError):
        columns = ()
    advice = "If it is the manifest, name it in place of its folder."
    lost = [
        name
        for name in ("group", "split")
        if name in columns and not any(getattr(sample, name) for sample in listing.samples)
    ]
    if lost:
        listing.problems.append(
            f"{path} gives a {' and a '.join(lost)}, which the folders do not. {advice} If not, move it away."
        )
    else:
        listing.notes.append(f"The classes were taken from the folders, and {path} was not used. {advice}")


def _drop_missing_groups(listing: Listing) -> None:
    """Images whose specimen is unknown are not one specimen."""
    groups = {sample.group for sample in listing.samples}
    if missing := {group for group in groups if group and (is_missing(group) or group == "none")}:
        count = sum(sample.group in missing for sample in listing.samples)
        listing.notes.append(f"Images whose group is {some(map(repr, sorted(missing)))} have none: {count}.")
        listing.samples = [replace(s, group=None) if s.group in missing else s for s in listing.samples]


class _Parts(NamedTuple):
    split: str | None
    view: str | None
    names: list[str]  # the other folders, from the top


def _list_folders(
    root: Path, is_class: Callable[[str], bool], *, masks: bool, videos: bool = False
) -> Listing:
    listing, contents = Listing(), find_pictures(root, videos=videos)
    _report_skipped(contents, listing)
    pairing = pair_masks(contents.files + contents.masks, root)
    parts = {path: _parts(path.relative_to(root)) for path in sorted(pairing.frames, key=_walk_order)}
    depth = _class_depth([found.names for found in parts.values() if found.names], listing)
    unlabelled: Counter[str] = Counter()
    for path, (split, view, names) in parts.items():
        if len(names) <= depth:
            listing.problems.append(f"{path} is in no class folder.")
        elif is_missing(names[depth]) and not is_class(names[depth]):
            unlabelled[names[depth]] += 1
        else:
            label, prefix = listing.label(names[depth])
            specimens = [name for name in names[:depth] if _SPECIMEN.fullmatch(fold(name))]
            group = next((name.casefold() for name in specimens + names[depth + 1 :]), None)
            site = "/".join(name for name in names[:depth] if name not in specimens)
            mask, extras = pairing.mask_of(path) if masks else None, (("site", site),) if site else ()
            listing.samples.append(Sample(path, label, group, split, view or prefix, mask, extras=extras))
    listing.problems += [
        f"The images in the folder '{name}' are unlabelled ({count}). Move them out, or rename the class."
        for name, count in unlabelled.items()
    ]
    if masks:
        pairing.report(listing)
    return listing


def _walk_order(path: Path) -> tuple[tuple[str, ...], str]:
    """A folder's own files come before its subfolders'. Of two copies or spellings, the first is kept."""
    return path.parent.parts, path.name


def _report_skipped(contents: FolderContents, listing: Listing) -> None:
    for cause, paths in sorted(contents.skipped.items()):
        if "cannot be read" in cause:
            listing.problems += [f"{path} is a {cause}." for path in paths]
        else:
            listing.warnings.append(f"Files were passed over ({cause}): {len(paths)}.")
            listing.notes.append(contents.describe(paths, cause))


def _parts(path: Path) -> _Parts:
    split = view = None
    names: list[str] = []
    for name in map(tidy, path.parts[:-1]):
        if split is None and (found := SPLITS.get(name.lower()) or (not names and find_split(name))):
            split = found
        elif view is None and name.lower() in VIEWS:
            view = name.upper()
        else:
            names.append(name)
    return _Parts(split, view, [name for name in names if fold(name) not in IMAGE_FOLDERS] or names[:1])


def _is_stone(name: str) -> bool:
    """C1 is more often a case than whewellite, and a folder for calcium oxalate may hold its two hydrates."""
    stone = find_mineral(without_view(name)[0])
    return stone is not None and stone.label not in ("CAOX", "CAP") and not re.fullmatch(r"c\d", fold(name))


def _class_depth(folders: list[list[str]], listing: Listing) -> int:
    """How many folders stand above the classes. Only stones' names can show that there are any."""
    for depth in range(max(map(len, folders), default=0)):
        level = {names[depth] for names in folders if len(names) > depth}
        stones = set(filter(_is_stone, level))
        if depth and len(stones) >= max(2, len(level) / 2):
            above = sorted({"/".join(names[:depth]) for names in folders if len(names) > depth})
            listing.notes.append(f"The classes were taken from the folders inside {some(above)}.")
            listing.problems += [
                f"The folder {name} may be a split. Call it train, val or test, or something unlike them."
                for name in above
                if _LIKE_SPLIT.search(name.lower())
            ]
            return depth
        if stones:
            break
    inside: dict[str, set[str]] = defaultdict(set)
    for names in folders:
        inside[names[0]].update(name.casefold() for name in names[1:2])
    groups = set().union(*inside.values())
    shared = len(groups) > 1 and all(found == groups for found in inside.values())
    if (
        any(map(_is_stone, groups))
        or (shared and not re.search(r"\d", "".join(groups)))
        or (groups and all(_SITE.fullmatch(fold(name)) or _SPECIMEN.fullmatch(fold(name)) for name in inside))
    ):
        listing.notes.append(
            f"The folders {some(inside)} were taken as classes, and {some(sorted(groups))} as groups. "
            "If the classes are the inner folders, move them to the top or write a manifest."
        )
    return 0
