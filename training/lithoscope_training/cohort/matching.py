"""Give each file of a department's recordings to a procedure of the laboratory's sheet."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from lithoscope.errors import InputError
from lithoscope.io.spelling import fold
from lithoscope.limits import Limits
from lithoscope.media.dicom import read_header
from lithoscope.media.folders import walk_folder
from lithoscope.media.formats import is_dicom
from lithoscope.media.procedures import ProcedureFolders
from lithoscope.media.sources import opened
from lithoscope_training.cohort.journal import is_cohort
from lithoscope_training.cohort.problems import Problem
from lithoscope_training.cohort.records import CohortError
from lithoscope_training.laboratory import Laboratory, LabStone, MatchError, id_key

_NO_ROW = "No row of the sheet has its procedure or accession number."


@dataclass
class Matched:
    """One procedure."""

    stones: list[LabStone]
    files: list[Path] = field(default_factory=list)


def match_recordings(root: Path, laboratory: Laboratory) -> tuple[list[Matched], list[Problem]]:
    """Every procedure of the sheet, in its order and even without files, and the files that fit none."""
    if not root.is_dir():
        raise CohortError(f"There is no folder {root}.")
    procedures: dict[str, Matched] = {}
    for stone in laboratory.stones:
        procedures.setdefault(stone.procedure, Matched([])).stones.append(stone)
    contents = walk_folder(root, videos=True, ignore=is_cohort)
    problems = [
        Problem(f"Passed over: {cause}.", path.relative_to(root).as_posix())
        for cause, paths in (contents.skipped | {"it is named like a mask": contents.masks}).items()
        for path in paths
    ]
    names = Names(root, laboratory, contents.files)
    for path in contents.files:
        try:
            procedures[names.procedure_of(path)].files.append(path)
        except MatchError as error:
            problems.append(Problem(str(error), names.place_of(path)))
    return list(procedures.values()), list(dict.fromkeys(problems))


class Names:
    """Reads the procedure from the paths of `files`, which lie under `root`."""

    def __init__(self, root: Path, laboratory: Laboratory, files: list[Path]) -> None:
        self._root, self._laboratory = root, laboratory
        self._match = cache(self._match_name)
        self._numbered = ProcedureFolders(root, files, self._match).numbered

    def procedure_of(self, path: Path) -> str:
        """By its folders and its DICOM accession number. A loose file goes by its own name."""
        folders = self._numbered(path)
        found = [self._match(folder.name) for folder in folders]
        while len(found) > 1 and not isinstance(found[0], str) and any(found[1:]):
            found.pop(0)  # a folder that only gathers procedures
        own = self._match(path.stem)
        if not folders or (isinstance(own, str) and _is_spelt_out(own, path.stem)):
            found.append(own)
        if accession := self._by_accession(path):
            found = [accession, *(number for number in found if isinstance(number, str))]
        if not any(found) and path.parent != self._root and not folders:
            found = [self._match(path.parent.name)]
            if found[0] and len(path.parent.name) <= 2:
                raise MatchError("The folder's name may be a month or a day. If not, put 'case' before it.")
        if error := next((error for error in found if isinstance(error, MatchError)), None):
            raise MatchError(str(error))
        if len(numbers := {number for number in found if isinstance(number, str)}) > 1:
            raise MatchError("Its folders, its name and its accession number give different procedures.")
        if not numbers:
            raise MatchError(_NO_ROW)
        return numbers.pop()

    def place_of(self, path: Path) -> str:
        """The procedure's folder, where that is at fault, and otherwise the file."""
        folders = self._numbered(path)
        whole = folders and not any(isinstance(self._match(folder.name), str) for folder in folders)
        return (folders[-1] if whole else path).relative_to(self._root).as_posix()

    def _match_name(self, name: str) -> str | MatchError | None:
        try:
            return next((stone.procedure for stone in self._laboratory.match(name)), None)
        except MatchError as error:
            return error

    def _by_accession(self, path: Path) -> str | None:
        with suppress(InputError, MatchError), opened(path) as stream:  # reading it reports the damage
            if is_dicom(stream):
                number = str(read_header(stream, Limits()).get("AccessionNumber") or "")
                for stone in self._laboratory.match(number):
                    if id_key(number) in (id_key(stone.accession or ""), id_key(stone.procedure)):
                        return stone.procedure
        return None


def _is_spelt_out(number: str, name: str) -> bool:
    """A recorder counts its files, so a short number in a file's name means nothing."""
    return len(number) >= (6 if number.isdecimal() else 4) and fold(number) in fold(name)
