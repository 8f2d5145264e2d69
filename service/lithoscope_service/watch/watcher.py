"""Answer each procedure of a folder once it has stopped changing. The log alone says what is done."""

import hashlib
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import Any, cast

from lithoscope import InputError, LithoscopeError
from lithoscope.io.study_log import Entry, FileState, Record, StudyLog
from lithoscope.io.terminal import console, warn
from lithoscope.media.procedures import origin_of
from lithoscope.media.sources import opened
from lithoscope.serving import ServedModel
from lithoscope_service.pacs.errors import describe, log_error
from lithoscope_service.pacs.retries import Backoff
from lithoscope_service.pacs.rule import digest
from lithoscope_service.watch.folder import Folder, Procedure

Files = dict[str, FileState]
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0  # between two looks at the folder
_LONGEST_ROUND = 60.0  # then the folder is looked at again, so that old procedures do not hold up new ones
_LONGEST_RETRY = 900.0
_PATIENCE = 10  # quiet periods for a file that cannot be read whole, since its copy may have stalled
_INTERNAL, _FAILED = (
    "internal",
    "",
)  # the code and the state of a line on our own fault, which settles nothing


class History:
    """What the log says that one model has answered."""

    def __init__(self, log: StudyLog, model: str) -> None:
        self._log, self._model, self._read = log, model, 0
        self._holders: dict[str, Entry] = {}  # by a file's hash: the last line that rests on it
        self._superseded: set[str | None] = set()

    def earlier(self, subject: str, files: Files, present: Mapping[str, Procedure]) -> Entry | None:
        """The line that stands for this procedure, though its folder may since have been moved or renamed."""
        self._catch_up()
        if (own := self._log.latest(self._model, subject)) and own.hash not in self._superseded:
            return own
        for content in sorted(_contents(files) & self._holders.keys()):
            holder = self._holders[content]
            if _same_name(holder, subject) or holder.record.subject not in present:
                return holder
        return None

    def outdated(self, earlier: Entry, subject: str, files: Files) -> bool:
        """Files that were archived, or cannot be read just now, take nothing from an answer.

        But a file that turns up in another procedure was in the wrong place.
        """
        had, has = _contents(earlier.record.files), _contents(files)
        misplaced = any(not _same_name(self._holders[content], subject) for content in had - has)
        renamed = not _same_name(earlier, subject)
        return bool(has - had) or misplaced or renamed or earlier.record.state == _FAILED

    def _catch_up(self) -> None:
        entries, self._read = self._log.audit.entries[self._read :], len(self._log.audit.entries)
        for entry in (entry for entry in entries if entry.record.model == self._model):
            self._holders |= dict.fromkeys(_contents(entry.record.files), entry)
            self._superseded.add(entry.record.supersedes)


def _contents(files: Files) -> set[str]:
    return {file.sha256 for file in files.values() if file.sha256}


def _same_name(entry: Entry, subject: str) -> bool:
    return PurePosixPath(entry.record.subject).name == PurePosixPath(subject).name


@dataclass
class _Wait:
    stamps: dict[str, str]
    activity: dict[str, str]
    files: Files | None = None  # hashed once two looks have found the same activity
    since: float = 0  # by a clock that cannot be set
    periods: int = 1


@dataclass
class Watcher:
    folder: Folder
    log: StudyLog
    models: Sequence[ServedModel]  # the first, and then its shadow
    quiet: float
    _present: dict[str, Procedure] = field(default_factory=dict)  # by subject, at the last look
    _waits: dict[str, _Wait] = field(default_factory=dict)
    _backlog: set[str] | None = None  # what the first look found, which goes last
    _hashed: dict[tuple[str, str], FileState] = field(default_factory=dict)  # by `_key`
    _retries: Backoff = field(default_factory=lambda: Backoff(_LONGEST_RETRY))
    _patience: int = _PATIENCE

    def __post_init__(self) -> None:
        self._pause = min(max(self.quiet / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        self._histories = {model: History(self.log, model.manifest.id) for model in self.models}
        for entry in self.log.audit.entries:
            self._remember(entry.record.subject, entry.record.files)

    def run(self) -> None:
        gone = False
        while True:
            started = time.monotonic()
            try:
                self.look()
                gone = False
            except OSError as error:
                if not gone:
                    log_error(f"The folder cannot be read: {error.strerror}. It is tried until it is back.")
                gone = True
            rest = min(4 * (time.monotonic() - started), _LONGEST_ROUND)  # spares a large share
            self.work(self._present, until=time.monotonic() + _LONGEST_ROUND)
            time.sleep(max(self._pause, rest))

    def run_once(self) -> bool:
        """Answer what is there now, unless it changes while it waits. Returns whether nothing failed."""
        self._patience = 1
        self.look()
        sound, waits = self.work(self._present), dict(self._waits)
        while waits:
            time.sleep(self._pause)
            self.look()
            sound &= self.work(subject for subject in waits if subject in self._present)
            waits = {subject: wait for subject, wait in waits.items() if self._waits.get(subject) is wait}
        if self._waits:
            console.print(f"Procedures that are still changing, and were left: {len(self._waits)}.")
        return sound

    def look(self) -> None:
        self._present = {}
        try:
            self._present = self.folder.procedures()
        finally:  # what could not be seen for a while may have been changing
            self._waits = {subject: wait for subject, wait in self._waits.items() if subject in self._present}
        if self._backlog is None:
            self._backlog = set(self._present)

    def work(self, subjects: Iterable[str], until: float = math.inf) -> bool:
        """Take each procedure one step further. Returns whether none failed."""
        sound = True
        for subject in sorted(subjects, key=lambda subject: subject in (self._backlog or ())):
            try:
                if time.monotonic() < until and self._retries.due(subject):
                    self._advance(self._present[subject])
            except Exception as error:
                self._retries.failed(subject)
                log_error(f"A procedure has no answer yet. {describe(error)}")
                sound = False
        return sound

    def _advance(self, procedure: Procedure) -> None:
        """Its wait ends here unless it is put back, so after a fault it starts afresh."""
        wait = self._waits.pop(procedure.subject, None)
        known = self._known(procedure)
        if len(known) == len(procedure.stamps) and not self._owed(procedure, known):
            return
        activity = procedure.activity()
        if not wait or (wait.stamps, wait.activity) != (procedure.stamps, activity):
            wait = _Wait(procedure.stamps, activity)
        elif wait.files is None:
            wait.files, wait.since = self._hash(procedure), time.monotonic()
        if wait.files is not None and not self._owed(procedure, wait.files):
            self._remember(procedure.subject, wait.files)
        elif wait.files is not None and time.monotonic() - wait.since >= wait.periods * self.quiet:
            self._answer(procedure, wait.files, wait)
        else:
            self._waits[procedure.subject] = wait

    def _answer(self, procedure: Procedure, files: Files, wait: _Wait) -> None:
        records = self._owed(procedure, files)
        lines = {model: _line(model, procedure) for model in records}
        # A file that was given its full size beforehand may fill without a sign, so it is hashed again.
        if self._hash(procedure) != files or procedure.activity() != wait.activity:
            return
        if wait.periods < self._patience and any(map(_is_incomplete, lines.values())):
            wait.periods, self._waits[procedure.subject] = self._patience, wait
            return
        self._remember(procedure.subject, files)
        for model, line in lines.items():
            state = {"state": _FAILED} if line.get("code") == _INTERNAL else {}
            if (entry := self.log.append(records[model].model_copy(update=state), line)) and "code" in line:
                warn(f"Line {entry.number} has no answer. {line['detail']}")
        if faults := [line["detail"] for line in lines.values() if line.get("code") == _INTERNAL]:
            raise LithoscopeError(faults[0])
        self._retries.succeeded(procedure.subject)

    def _owed(self, procedure: Procedure, files: Files) -> dict[ServedModel, Record]:
        """The models that owe an answer. Another watcher of this log would give the same records."""
        owed, subject = {}, procedure.subject
        for model, history in self._histories.items():
            earlier = history.earlier(subject, files, self._present)
            if not earlier or history.outdated(earlier, subject, files):
                last = self.log.latest(model.manifest.id, subject)
                owed[model] = Record(
                    subject=subject,
                    model=model.manifest.id,
                    shadow=model is not self.models[0],
                    state=digest(sorted(_contents(files)), last.hash if last else ""),
                    files=files,
                    supersedes=earlier.hash if earlier else None,
                )
        return owed

    def _remember(self, subject: str, files: Files) -> None:
        self._hashed |= {_key(subject, name, file.stamp): file for name, file in files.items() if file.sha256}

    def _known(self, procedure: Procedure) -> Files:
        keys = {name: _key(procedure.subject, name, stamp) for name, stamp in procedure.stamps.items()}
        return {name: self._hashed[key] for name, key in keys.items() if key in self._hashed}

    def _hash(self, procedure: Procedure) -> Files:
        known = self._known(procedure)
        return {
            name: known.get(name) or _state_of(procedure.root / name, stamp)
            for name, stamp in procedure.stamps.items()
        }


def _key(subject: str, name: str, stamp: str) -> tuple[str, str]:
    """Of a file whose hash need not be computed again, even if its procedure's folder was moved."""
    return name.removeprefix(subject[: subject.rfind("/") + 1]), stamp


def _state_of(path: Path, stamp: str) -> FileState:
    try:
        with opened(path) as stream:
            content = hashlib.file_digest(cast(BufferedReader, stream), "sha256")
        return FileState(sha256=content.hexdigest(), stamp=stamp)
    except InputError:
        return FileState(sha256="", stamp=stamp)


def _is_incomplete(line: dict[str, Any]) -> bool:
    return line["code"] != _INTERNAL if "code" in line else any(frame["error"] for frame in line["frames"])


def _line(model: ServedModel, procedure: Procedure) -> dict[str, Any]:
    """As `classify --case --json` prints it. A share that fails is an `OSError`, and no fault of a file's."""
    paths, home = [procedure.root / name for name in procedure.stamps], procedure.root / procedure.subject
    origins = [origin_of(path) for path in paths]
    origin = next((one for one in origins if one["accession"]), origins[0])
    origin = {"file": str(home if home.is_dir() else paths[0])} | origin | {"procedure": home.name}
    try:
        case = model.classify_named(((str(path), path) for path in paths), descriptors="top", overlays="none")
    except OSError:
        raise
    except Exception as error:
        code = error.code if isinstance(error, InputError) else _INTERNAL
        return {"code": code, "detail": describe(error), **origin, "model": model.info.model_dump()}
    promised = {"error_rate": model.manifest.calibration.error_rate}
    return origin | promised | case.result.model_dump(mode="json")
