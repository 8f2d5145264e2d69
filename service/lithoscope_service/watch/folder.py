"""The procedures in a watched folder. A look at it opens only the files that are new or have changed."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from lithoscope.cli.out_folder import SUFFIXES
from lithoscope.errors import InputError
from lithoscope.limits import Limits
from lithoscope.media.dicom import study_fields
from lithoscope.media.folders import natural_order, walk_folder
from lithoscope.media.formats import STILL_SUFFIXES, VIDEO_SUFFIXES
from lithoscope.media.procedures import ProcedureFolders, check_endoscopic, header_of
from lithoscope.media.raster import decoder_errors

_RESULTS = tuple(SUFFIXES.values())
_NOT_DICOM = (STILL_SUFFIXES | VIDEO_SUFFIXES) - {".dcm", ".dicom"}
# What a file is called while it is copied.
_TEMPORARY = re.compile(r"^[.~]|\.(te?mp|part|partial|filepart|crdownload|download|!sync)$", re.IGNORECASE)
# What a file server keeps in a share.
_SYSTEM = re.compile(
    r"[$#@](recycle|snapshot|recently-).*|system volume information|lost\+found", re.IGNORECASE
)


@dataclass(frozen=True)
class Procedure:
    root: Path
    subject: str  # its path within `root`
    stamps: dict[str, str]  # by each file's path within `root`, in natural order

    def activity(self) -> dict[str, str]:
        """Its files' stamps as they are now, with those of the files on their way into its folder."""
        paths, home = [self.root / name for name in self.stamps], self.root / self.subject
        for folder in {home, *(path.parent for path in paths if path.parent.is_relative_to(home))}:
            with suppress(OSError):
                paths += [path for path in folder.iterdir() if _TEMPORARY.search(path.name)]
        return {path.relative_to(self.root).as_posix(): stamp_of(path) for path in paths}


def stamp_of(path: Path) -> str:
    """It changes when the file does. A share's clock may be wrong, so these times are only ever compared.

    A copy may keep a file's size and its time of modification, but not the time of its last change.
    """
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return "" if S_ISDIR(status.st_mode) else f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class _File(NamedTuple):
    stamp: str
    footage: bool
    study: str | None = None  # its accession number, or else its study's UID


@dataclass
class Folder:
    root: Path
    _known: dict[Path, _File] = field(default_factory=dict)

    def procedures(self) -> dict[str, Procedure]:
        """By subject, with the files that may be footage but cannot be read, as `classify --case` has."""
        stamps: dict[Path, str] = {}
        files: dict[Path, _File] = {}

        def settled(path: Path) -> bool:
            if _TEMPORARY.search(path.name) or _SYSTEM.fullmatch(path.name) or path.name.endswith(_RESULTS):
                return True
            stamps[path] = stamp_of(path)
            if (known := self._known.get(path)) and known.stamp == stamps[path]:
                files[path] = known
            return path in files and path.suffix.lower() not in STILL_SUFFIXES  # masks go by their neighbours

        os.scandir(self.root).close()  # raises if the share has gone
        contents = walk_folder(self.root, videos=True, ignore=settled)
        files |= {path: _describe(path, stamps[path]) for path in contents.files if path not in files}
        files |= {path: _File(stamps[path], footage=False) for path in contents.masks}
        unread = {path: _File(stamps[path], footage=True) for path in contents.unread if path in stamps}
        others = {path: _File(stamp, footage=False) for path, stamp in stamps.items() if stamp}
        self._known = {path: file for path, file in (others | files).items() if path not in unread}
        return self._group({path: file for path, file in (files | unread).items() if file.footage})

    def _group(self, files: dict[Path, _File]) -> dict[str, Procedure]:
        folders = ProcedureFolders(self.root, files)
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for path in sorted(files, key=natural_order):
            subject = folders.procedure_of(path, files[path].study).relative_to(self.root).as_posix()
            found[subject][path.relative_to(self.root).as_posix()] = files[path].stamp
        return {subject: Procedure(self.root, subject, stamps) for subject, stamps in found.items()}


def _describe(path: Path, stamp: str) -> _File:
    if path.suffix.lower() in _NOT_DICOM or not (header := header_of(path)):
        return _File(stamp, footage=True)
    try:
        check_endoscopic(header)
        with decoder_errors("DICOM header", Limits()):
            study = study_fields(header)["accession"] or str(header.get("StudyInstanceUID") or "")
    except InputError as error:
        return _File(stamp, footage=error.code != "unsupported_type")
    return _File(stamp, footage=True, study=study)
