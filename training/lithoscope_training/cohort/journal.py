"""The file that a cohort's records are read from: a header, then one line of JSON for each step."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lithoscope.io.atomic import atomic_write, sync_folder
from lithoscope.io.terminal import warn
from lithoscope_training.cohort.records import CohortError

FORMAT = 3
JOURNAL = "cohort.jsonl"

Step = dict[str, Any]


def is_cohort(folder: Path) -> bool:
    return (folder / JOURNAL).is_file()


def write(path: Path, content: bytes) -> None:
    """How each of a cohort's files is written: whole, durably, and for its owner alone."""
    if not path.parent.is_dir():
        path.parent.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        sync_folder(path.parent.parent)
    with atomic_write(path, durable=True, private=True) as stream:
        stream.write(content)


def make_private(folder: Path) -> None:
    """For a folder that exists already. Nobody else can then reach what lies in it."""
    if os.name == "posix" and folder.stat().st_mode & 0o077:
        try:
            folder.chmod(0o700)
        except OSError:
            warn(f"Other users can see the patients' pictures in {folder}, and you cannot change that.")


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        self._end = 0  # of the last step that counts

    def read(self, *, upgrade: bool = False) -> list[Step]:
        """A last line without its end was cut off by a kill, before anyone was told that it is saved."""
        content = self._path.read_bytes()
        self._end = content.rfind(b"\n") + 1
        header, first, *others = map(json.loads, content[: self._end].splitlines())
        if (found := header["format"]) > FORMAT:
            raise CohortError(
                f"The cohort has format {found}; this version reads {FORMAT}. Update Lithoscope."
            )
        if upgrade and found < FORMAT:
            if found == 1:
                self._upgrade([first, *others])
            self.restart(first, *others)
        return [first, *others]

    def _upgrade(self, steps: list[Step]) -> None:
        """Format 1 was open to other users, could undo a blank, and did not name what an undo took back."""
        actions: list[int] = []
        for step in steps:
            if step.get("undoes"):
                step["undoes"] = actions.pop()
            elif step.get("action"):
                actions.append(step["revision"])
                if "blanks" in step["changes"]:
                    del step["action"]
        make_private(self._path.parent)

    @contextmanager
    def appending(self, step: Step) -> Iterator[None]:
        """The step is on disk when the block begins, and is taken back if the block fails."""
        with self._path.open("r+b", buffering=0) as stream:
            try:
                stream.truncate(self._end)
                with self._path.open("ab") as tail:
                    tail.write(line := _line(step))
                os.fsync(stream.fileno())
                yield
            except BaseException:
                stream.truncate(self._end)
                raise
        self._end += len(line)

    def restart(self, *steps: Step) -> None:
        """Put these steps in the place of all."""
        content = b"".join(map(_line, [{"format": FORMAT}, *steps]))
        write(self._path, content)
        self._end = len(content)

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Around code that relies on the steps' form."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            raise CohortError(f"{self._path} is damaged. Restore it from a backup.") from None


def _line(step: Step) -> bytes:
    return json.dumps(step, separators=(",", ":")).encode() + b"\n"
