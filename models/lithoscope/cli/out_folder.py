"""The folder of `classify --out`. It may hold other patients' results, from this run or from any other."""

import csv
import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from filelock import SoftFileLock
from pydantic_core import to_json

from lithoscope.io.atomic import atomic_write
from lithoscope.io.spelling import as_text
from lithoscope.io.terminal import printable, warn

SUFFIXES = {
    "json": ".json",
    "png": ".sheet.png",
    "text": ".note.txt",
    "pdf": ".report.pdf",
    "fhir": ".fhir.json",
    "dicom": ".sheet.dcm",
    "sr": ".report.dcm",
}
_COLUMNS = (
    "file status label probability plausible reasons error model demo sheet warning procedure date "
    "mixture answer"
)
_HASHED = 32 << 20  # bytes at a file's start: the whole of a still, and seconds of a video
_LONGEST_NAME = 200  # bytes, which leaves room for a number and a suffix
_LOCK_SECONDS = 10
# What Windows forbids in a name. And what would be a formula in the summary, which gives the name.
_UNFIT = r'[\x00-\x1f<>:"/\\|?*]|;(?=[\s"]*[=+@-])'
_STAMP = re.compile(rb'\{"input_id":"(\w+)","answer_id":"(\w+)"')

Row = dict[str, str]


def stamp(files: Iterable[Path], stretch: object, content: object) -> dict[str, str | None]:
    """The first fields of NAME.json: whose the name is, and what `content` its reports were made from.

    Recorders use one path again and again, so an input is known by its bytes too.
    """
    digest = hashlib.sha256(repr(stretch).encode())
    for file in files:
        digest.update(os.fsencode(os.path.realpath(file)))
        with suppress(OSError):  # classifying reports it
            if file.is_file():
                with file.open("rb") as stream:
                    digest.update(b"%d %b" % (file.stat().st_size, stream.read(_HASHED)))
    return {
        "input_id": digest.hexdigest()[:16],
        "answer_id": hashlib.sha256(to_json(content)).hexdigest()[:8],
    }


class OutFolder:
    """`stems` are the names of this run's inputs."""

    def __init__(self, path: Path, stems: Iterable[str]) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = path
        self._stems = Counter(stem.casefold() for stem in stems)
        self._taken = {file.name.casefold() for file in path.iterdir()}
        self._names = {_stamp_in(_start(file))[0]: file.stem for file in path.glob("*.json")}

    def write(self, stem: str, about: Sequence[str | None], outputs: Mapping[str, bytes]) -> str:
        """Write an input's files, by format, and return its sheet's name. `about` tells it from namesakes."""
        owner, answer = _stamp_in(outputs["json"])
        name = self._names[owner] = self._names.get(owner) or self._claim(stem, about)
        files = {format: self._path / f"{name}{suffix}" for format, suffix in SUFFIXES.items()}
        # Stale reports go before the JSON changes, so that not even a kill leaves one beside a new note.
        if _stamp_in(_start(files["json"]))[1] != answer:
            for format, file in files.items():
                if format != "json" and file.exists():
                    file.unlink()
                    if format not in outputs:
                        cause = "which was for an earlier answer or other identifiers"
                        warn(printable(f"Removed {file}, {cause}."))
        for format, file in files.items():
            if format in outputs:
                _write(file, outputs[format])
        return files["png"].name

    def _claim(self, stem: str, about: Sequence[str | None]) -> str:
        long = "_".join(filter(None, [*about, stem])).lstrip(".=+@- ") or "_"  # neither hidden nor a formula
        plain = [_fit(stem)] if self._stems[stem.casefold()] == 1 else []
        for name in chain(plain, _numbered(_fit(long))):
            files = {f"{name}{suffix}".casefold() for suffix in SUFFIXES.values()}
            if self._taken.isdisjoint(files):
                self._taken |= files
                with suppress(FileExistsError):  # another run, at work beside this one, took it
                    (self._path / f"{name}.json").touch(0o600, exist_ok=False)
                    break
        return name

    def summarise(self, rows: list[Row]) -> None:
        """Add to summary.csv. If Excel holds it, or has saved it in another form, the next name is taken."""
        rows = [{column: _cell(column, text) for column, text in row.items()} for row in rows]
        for name in _numbered("summary"):
            file = self._path / f"{name}.csv"
            try:
                with SoftFileLock(self._path / f".{name}.lock", _LOCK_SECONDS):
                    _write(file, _table([*_earlier_rows(file, rows), *rows]))
                break
            except (PermissionError, TimeoutError, ValueError, csv.Error):
                if not file.exists():
                    raise
        if name != "summary":
            cause = "summary.csv is open in another program, or was changed."
            warn(printable(f"{cause} The new rows are in {file}."))


def _start(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(100)
    return b""


def _stamp_in(content: bytes) -> tuple[bytes, ...]:
    """The input's id and the answer's. Both are empty in a file of another origin."""
    return found.groups() if (found := _STAMP.match(content)) else (b"", b"")


def _numbered(name: str) -> Iterator[str]:
    return chain([name], (f"{name}-{number}" for number in count(2)))


def _fit(name: str) -> str:
    return re.sub(_UNFIT, "_", name).encode(errors="replace")[-_LONGEST_NAME:].decode(errors="ignore")


def _earlier_rows(file: Path, new: list[Row]) -> list[Row]:
    """Those that still hold. A failure's row has no sheet, and gives way to any new one for its file."""
    if not file.exists():
        return []
    sheets, files = {row.get("sheet") for row in new}, {row["file"] for row in new}
    with file.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    if not all({"file", "sheet"} <= row.keys() <= set(_COLUMNS.split()) for row in rows):
        raise ValueError("It is not a summary as we write it.")
    return [row for row in rows if not (row["sheet"] in sheets if row["sheet"] else row["file"] in files)]


def _table(rows: list[Row]) -> bytes:
    table = io.StringIO(newline="")
    csv.writer(table).writerow(_COLUMNS.split())
    csv.DictWriter(table, _COLUMNS.split(), quoting=csv.QUOTE_ALL).writerows(rows)
    return table.getvalue().encode("utf-8-sig")


def _cell(column: str, text: str) -> str:
    """A spreadsheet heeds the first column's quotes, so a file's path is changed only at its start."""
    text = text.encode(errors="backslashreplace").decode()
    if column == "file":
        return re.sub(r'^[\s"]*[^;\t]*', lambda start: as_text(start[0]), text)
    return as_text(text)


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path, private=True) as stream:
        stream.write(content)
