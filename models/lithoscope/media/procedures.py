"""What a recording's path and its DICOM header say about the procedure that it belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pydicom.dataset import Dataset

from lithoscope.errors import InputError, LithoscopeError
from lithoscope.io.dates import MONTH
from lithoscope.io.spelling import bare
from lithoscope.limits import Limits
from lithoscope.media.dicom import read_header, study_fields
from lithoscope.media.formats import is_dicom
from lithoscope.media.raster import decoder_errors
from lithoscope.media.sources import opened

_YEAR = r"(19|20)\d\d"
_PERIOD = re.compile(
    rf"{_YEAR}([\W_]?(\d\d|q\d)){{0,2}}|(\d\d?[\W_]*|{_YEAR}[\W_]*)?({MONTH})([\W_]*{_YEAR})?"
)
_PARTS = (
    r"part|partie|teil|parte|video|vid|mov|movie|clip|take|img|image|im|dsc|still|photo|foto|picture|pic|bild"
    r"|bilder|frame|view|capture|snapshot|cam|camera|ch|channel|se|ser|serie|dicom|left|right"
)
# What a recorder calls the parts of a procedure, and a DICOM UID.
_PART = re.compile(rf"(({_PARTS})s?[\W_]*)+[\d\W_]*|\d+(\.\d+){{4,}}")
_PART_SUFFIX = re.compile(rf"[\W_]+({_PARTS})[\W_]*\d+$| ?\(\d+\)$", re.IGNORECASE)
# A name that says it is a procedure's.
_CUED = re.compile(r"(case|proc|procedure|op|acc|f?urs|rirs|pcnl|p(?=\W?\d{3}))[\W_]*0*(?P<number>\d+)")
# Folders that gather many procedures.
_PLACE = re.compile(
    r"(or|room|theatre|salle|saal|sala|tower|recorder|week|batch|disk|export|recording)s?[\W_]*\d{0,2}"
)
_OTHER_MODALITIES = ("CR", "CT", "DOC", "DX", "KO", "MR", "NM", "PR", "PT", "RF", "RG", "SR", "US", "XA")


class ProcedureFolders:
    """The folders above `files`, which lie under `root`. `known` accepts the names that a sheet has."""

    def __init__(
        self, root: Path, files: Iterable[Path], known: Callable[[str], object] = lambda name: False
    ) -> None:
        self._root, self._known = root, known
        self._highest: dict[Path, int] = defaultdict(int)  # of the plain numbers among a folder's folders
        for folder in {folder for path in files for folder in self._folders(path)}:
            if folder.name.isdecimal():
                self._highest[folder.parent] = max(self._highest[folder.parent], int(folder.name))

    def numbered(self, path: Path) -> list[Path]:
        """The folders above a file that may name a procedure: not a year or a month, nor a part of one."""
        folders: list[Path] = []
        for folder in self._folders(path):
            is_part = folders and len(folder.name) <= 2
            named = re.search(r"\d", folder.name) or self._known(folder.name)
            if named and not is_part and not self._is_period(folder):
                folders.append(folder)
        return folders

    def procedure_of(self, path: Path, study: str | None = None) -> Path:
        """Where there is no sheet to ask: a path that one procedure's files share. It may not exist.

        `study` is what a DICOM file's header calls its study. In doubt, files are kept apart, since two
        answers for one procedure do less harm than one answer for two.
        """
        own = _PART_SUFFIX.sub("", path.stem)
        if numbered := [folder for folder in self.numbered(path) if _may_be_procedure(folder.name)]:
            cued, folder = _CUED.match(bare(own)), numbered[-1]
            return path.with_name(own) if cued and cued["number"] not in folder.name else folder
        if study:
            return self._root / re.sub(r"[/\\:]|^\.", "_", study)
        if re.search(r"\d", own) and re.search(r"[^\W\d_]|\d{5}", own) and not _PART.fullmatch(bare(own)):
            return path.with_name(own)
        for folder in reversed(self._folders(path)):
            if not _PART.fullmatch(bare(folder.name)):
                return folder if _may_be_procedure(folder.name) and not self._is_period(folder) else path
        return path

    def _folders(self, path: Path) -> list[Path]:
        return [self._root / folder for folder in path.relative_to(self._root).parents[-2::-1]]

    def _is_period(self, folder: Path) -> bool:
        if not re.fullmatch(r"\d\d?", folder.name):
            return _PERIOD.fullmatch(bare(folder.name)) is not None
        most = 12 if re.fullmatch(_YEAR, folder.parent.name) else 31
        inside = folder != self._root and self._is_period(folder.parent)
        return inside and self._highest[folder.parent] <= most


def _may_be_procedure(name: str) -> bool:
    return not _PART.fullmatch(bare(name)) and not _PLACE.fullmatch(bare(name))


def header_of(file: Path) -> Dataset:
    """Empty unless it is a DICOM file. Classifying reports what is wrong with one."""
    with suppress(LithoscopeError, OSError, MemoryError):
        if file.is_file():  # opening a pipe could wait for ever
            with opened(file) as stream, decoder_errors("DICOM header", Limits()):
                if is_dicom(stream):
                    return read_header(stream, Limits())
    return Dataset()


def origin_of(file: Path) -> dict[str, str | None]:
    """What `evaluate --answers` needs to find the file's procedure in a laboratory's sheet."""
    study = study_fields(Dataset())
    with suppress(InputError), decoder_errors("DICOM header", Limits()):
        study = study_fields(header_of(file))
    return {"procedure": Path(os.path.abspath(file)).parent.name} | study  # noqa: PTH100  (links keep their names)


def check_endoscopic(header: Dataset) -> None:
    """A study from a PACS also holds its X-rays, and the sheets on which a model drew its answer."""
    with decoder_errors("DICOM file", Limits()):
        maker, modality = header.get("Manufacturer"), header.get("Modality")
    if maker == "Lithoscope":
        raise InputError("unsupported_type", "It is a result that Lithoscope wrote.")
    if modality in _OTHER_MODALITIES:
        raise InputError("unsupported_type", f"It is not endoscopic: its modality is {modality}.")
