"""The log of a study: one line of JSON for each answer, only ever appended to, and chained by hashes.

A line is what `classify --json` or a `pacs` command prints, with these fields added:

    log.format       1
    log.previous     the `hash` of the line before; empty in the first
    log.subject      which procedure: its path within the watched folder, or a study's UID and side
    log.model        the model's id. Each model answers a subject apart
    log.shadow       whether that model ran in the shadow of another
    log.state        stands for all that the answer rests on, so that the same work is logged once
    log.files        by their paths within the watched folder, each file's `sha256`, and a `stamp` of
                     its size and times; empty for a study of an archive
    log.supersedes   the `hash` of the line whose place this one takes, or null
    answered_at      in UTC, such as 2027-03-01T09:30:00Z
    hash             the last field: the SHA-256 of the line's bytes before `,"hash":`

A procedure that could not be read has a `code` and a `detail` in place of the result, but has its
`model.id`. So has a study's side whose images have all gone, with the code `withdrawn`.

A kill or a full disk can leave a line incomplete. It stays, and the next line's `previous` is the
SHA-256 of the hash before it followed by its bytes. So it is told from a line that was cut later.

An audit notices a line that was changed, removed, inserted or moved. The hashes have no key, so it cannot
notice that the last lines were removed, or that the chain was computed anew. A `hash` that was noted
elsewhere shows both, for all lines up to its own.
"""

import codecs
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock
from pydantic import BaseModel

from lithoscope.errors import LithoscopeError
from lithoscope.io.atomic import sync_folder
from lithoscope.io.terminal import console, warn

FORMAT = 1
NOTED_DIGITS = 16  # of a hash that a person notes
_START = b'{"log":'
_END, _END_BYTES = re.compile(rb',"hash":"([0-9a-f]{64})"\}'), 75
_AFTER_RECORD = b',"answered_at":"'
_CHANGED = "was changed, or was not written by Lithoscope"
_UNCHAINED = "does not follow the line before: a line was removed, inserted or moved there"


class FileState(BaseModel, frozen=True):
    sha256: str  # empty if the file could not be opened
    stamp: str


class Record(BaseModel, frozen=True):
    """A line's `log` field."""

    format: int = FORMAT
    previous: str = ""
    subject: str
    model: str
    shadow: bool = False
    state: str
    files: dict[str, FileState] = {}
    supersedes: str | None = None


@dataclass(frozen=True)
class Entry:
    """A line that is as it was written."""

    number: int  # in the file, from 1
    hash: str
    record: Record


@dataclass
class Audit:
    """Reads a log, line by line. Its fields tell of the lines that have been read."""

    entries: list[Entry] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # sentences that quote nothing; none if the chain holds
    cut: list[int] = field(default_factory=list)  # the lines that a kill or a full disk left incomplete
    head: str = ""  # the next line's `previous`
    _count: int = 0

    def read(self, path: Path) -> Iterator[tuple[Entry, bytes]]:
        """Each line that is as it was written, with its JSON, even if the one before it is missing."""
        with path.open("rb") as stream:
            for line in stream:
                if entry := self.add(line):
                    yield entry, line.removeprefix(codecs.BOM_UTF8)

    def holds(self, noted: str) -> bool:
        """Whether a line has this hash, or one that begins so."""
        return any(entry.hash.startswith(noted.strip().lower()) for entry in self.entries)

    def add(self, line: bytes) -> Entry | None:
        """Only the record is parsed, since the result is a thousand times its size."""
        self._count += 1
        line = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")  # as an editor on Windows saves it
        if not line:
            return None
        end = _END.fullmatch(line[-_END_BYTES:])
        if not end and _is_incomplete(line):
            self.cut.append(self._count)
            self.head = _sha256(self.head.encode() + line)
            return None
        previous, self.head = self.head, end[1].decode() if end else _sha256(line)
        if not end or _sha256(line[:-_END_BYTES]) != self.head or not (record := _record_of(line)):
            self.faults.append(f"Line {self._count} {_CHANGED}.")
            return None
        if record.previous != previous:
            self.faults.append(f"Line {self._count} {_UNCHAINED}.")
        self.entries.append(Entry(self._count, self.head, record))
        return self.entries[-1]


def is_log(path: Path) -> bool:
    """Whether any line of a file has a log's record, even if that was changed."""
    with path.open("rb") as stream:
        return any(re.search(rb'"log"\s*:\s*\{', line) for line in stream)


class StudyLog:
    """Appends to a log. Several threads and programs may: each reads what the others wrote, under a lock."""

    def __init__(self, path: Path) -> None:
        self.path, self.audit = path, Audit()
        self._latest: dict[tuple[str, str], Entry] = {}  # by model and subject
        self._offset, self._tail = 0, b""  # how far the file has been read, and the bytes just before that
        self._threads = threading.Lock()
        if path.exists() and not (path.is_file() and _starts_a_log(path)):
            raise LithoscopeError(f"{path} is not a log of Lithoscope's. Give the log another name.")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._opened():
            sync_folder(path.parent)
        if self.audit.faults:  # an answer cannot be given its time later, so the work goes on
            warn(f"The log is not as it was written. {self.audit.faults[0]}")

    def latest(self, model: str, subject: str) -> Entry | None:
        return self._latest.get((model, subject))

    def append(self, record: Record, line: Mapping[str, Any]) -> Entry | None:
        """The line is safe on disk when this returns. None if the subject's last line has this state."""
        with self._opened() as stream:
            earlier = self.latest(record.model, record.subject)
            if earlier and earlier.record.state == record.state:
                return None
            links = {
                "previous": self.audit.head,
                "supersedes": record.supersedes or (earlier.hash if earlier else None),
            }
            added = {
                "log": record.model_dump() | links,
                "answered_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            }
            body = json.dumps(added | dict(line), separators=(",", ":")).encode()[:-1]
            if self._tail and not self._tail.endswith(b"\n"):
                stream.write(b"\n")
            stream.write(b'%s,"hash":"%s"}\n' % (body, _sha256(body).encode()))
            stream.flush()
            os.fsync(stream.fileno())
            self._catch_up(stream)
            entry = self.audit.entries[-1]
        console.print(f"Line {entry.number} of the log has the hash {entry.hash[:NOTED_DIGITS]}.")
        return entry

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with (
            self._threads,
            FileLock(f"{self.path.resolve()}.lock", mode=0o600),
            open(self.path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream,
        ):
            self._catch_up(stream)
            yield stream

    def _catch_up(self, stream: BinaryIO) -> None:
        """Read what has been added since the last time."""
        stream.seek(self._offset - len(self._tail))
        if stream.read(len(self._tail)) != self._tail:
            # The next line names the last that was seen, so an audit will show what is missing.
            warn("The log was changed or moved while it was in use.")
            stream.seek(0, os.SEEK_END)
        elif not self._tail.endswith(b"\n") and self._tail:
            stream.readline()  # the end of a line that was counted when it had none
        for line in stream:
            if entry := self.audit.add(line):
                self._latest[entry.record.model, entry.record.subject] = entry
        self._offset = stream.tell()
        stream.seek(max(0, self._offset - _END_BYTES))
        self._tail = stream.read()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _record_of(line: bytes) -> Record | None:
    with suppress(ValueError, TypeError, KeyError):
        fields = json.loads(line[len(_START) : line.index(b"}" + _AFTER_RECORD) + 1])
        if (found := fields["format"]) > FORMAT:
            raise LithoscopeError(
                f"The log has format {found}; this version reads {FORMAT}. Update Lithoscope."
            )
        return Record.model_validate(fields)
    return None


def _begins_as_ours(line: bytes) -> bool:
    """A power cut can leave zeros in place of what was written last."""
    return _START.startswith(line[: len(_START)].partition(b"\0")[0])


def _is_incomplete(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(line)
        return False
    return _begins_as_ours(line)


def _starts_a_log(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.readline(len(_START))
    return (start != b"\n" and _START.startswith(start.removesuffix(b"\n"))) or is_log(path)
