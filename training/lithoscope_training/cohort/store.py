"""The one way to read and change a cohort.

A step is saved by appending it to the journal and writing the tables again from the records. If either
fails, neither changes. A kill between the two is repaired by the next opening. The file of a frame or a
mask is named after its content, and never changes.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import cv2
import numpy as np
from filelock import FileLock, Timeout

from lithoscope.drawing.canvas import to_jpeg
from lithoscope.errors import InputError
from lithoscope.image.arrays import Mask, Pixels
from lithoscope.image.geometry import Box, edges, intersect
from lithoscope.io.atomic import explain
from lithoscope.io.terminal import warn
from lithoscope.limits import Limits
from lithoscope.media.sources import read_frame
from lithoscope.observe.erasing import erase, rectangles, view_mask
from lithoscope_training.cohort.journal import Journal, Step, is_cohort, make_private, write
from lithoscope_training.cohort.records import Changes, CohortError, Frame, Records
from lithoscope_training.cohort.tables import HEADERS, checked_label, label_fields, render_tables, take_edits
from lithoscope_training.data.audit import WORKERS
from lithoscope_training.data.masks import read_mask

_BLANK_BATCH = 200  # frames that need room on the disk twice
# Not "masks": the loader would search a folder of that name, and warn of those that only undo needs.
FRAMES, MASKS = "frames", "outlines"
_OURS = re.compile(r"[0-9a-f]{20}\.(jpg|png)|\.[0-9a-f]{32}\.partial")


class Change(TypedDict, total=False):
    """The fields of a frame that a reviewer sets."""

    label: str  # a type, or empty for the laboratory's
    no_stone: bool
    mask: str  # from `Cohort.store_mask`, or empty
    confirmed: bool
    dropped: bool


class Action(NamedTuple):
    """A step that can be undone."""

    revision: int
    name: str
    author: str
    back: Changes

    @property
    def keys(self) -> list[str]:
        """Of the records that it changed."""
        return [key for table in self.back.values() for key in table]


@contextmanager
def open_cohort(folder: Path, *, create: bool = False) -> Iterator["Cohort"]:
    """One program at a time. What can be undone survives a kill, but ends when the block ends."""
    try:
        if not create:
            _require_cohort(folder)
        elif not is_cohort(folder):
            if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
                raise CohortError(f"{folder} holds other things than a cohort. Name a new or empty folder.")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            make_private(folder)
        with FileLock(folder / ".lock", mode=0o600, thread_local=False).acquire(blocking=False):
            cohort = Cohort(folder)
            try:
                yield cohort
            finally:
                with suppress(OSError):  # all is saved, and the next run can tidy up
                    cohort.forget_history()
    except Timeout:
        raise CohortError(f"{folder} is open in another collect or review. Stop that one first.") from None
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(folder):
            raise  # not the cohort's, and its name may be a patient's
        raise CohortError(explain(error)) from error


def read_records(folder: Path) -> Records:
    """As last saved. It takes no lock and writes nothing."""
    _require_cohort(folder)
    journal, records = Journal(folder), Records()
    with journal.checking():
        for step in journal.read():
            records = records.after(step["changes"])[0]
    return records


def _require_cohort(folder: Path) -> None:
    if not is_cohort(folder):
        raise CohortError(f"{folder} is not a cohort. Make one with: lithoscope collect")


class Cohort:
    """Threads may share it. `records` is replaced by each step and never changed, so it is safe to walk.

    A `request` is its author's name, a slash and an id. `answered` has the records that each one changed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.records, self.revision = folder, Records(), 0
        self.answered: dict[str, list[str]] = {}
        self.turn = threading.RLock()  # held from looking at a frame until its change is saved
        self._journal = Journal(folder)
        self._history: list[Action] = []
        self._written: dict[str, str] = {}  # the digests of the tables, as they were last left
        if not is_cohort(folder):
            self._journal.restart(self._step({}))
        with self._journal.checking():
            for step in self._journal.read(upgrade=True):
                self._apply(step, *self.records.after(step["changes"]))
            tables = render_tables(self.records, self.revision)
        self._written |= {name: _digest(new) for name, new in tables.items() if self._table(name) == new}
        if not self._take_edits():
            self._write_tables(tables)
        self._finish_blanks()

    def picture(self, frame_id: str) -> Pixels:
        return read_frame(self.folder / self.records.frames[frame_id].picture, Limits())

    def mask(self, frame: Frame) -> Mask | None:
        return read_mask(self.folder / frame.mask) if frame.mask and not frame.no_stone else None

    def store_picture(self, frame_id: str, pixels: Pixels) -> str:
        """The value for a frame's `picture`. Two frames never share one, but a frame and a replay may."""
        return self._store(FRAMES, ".jpg", to_jpeg(pixels), frame_id.encode())

    def store_mask(self, mask: Mask) -> str:
        """The value for a frame's `mask`. It must have the frame's size. An empty mask is none."""
        if not mask.any():
            return ""
        data = cv2.imencode(".png", mask.astype(np.uint8), (cv2.IMWRITE_PNG_BILEVEL, 1))[1].tobytes()
        return self._store(MASKS, ".png", data)

    def change(self, frames: Mapping[str, Change], action: str = "", request: str = "") -> None:
        """Set fields of many frames in one step. Only a step with an `action`, its name, can be undone."""
        with self.turn:
            if not frames.keys() <= self.records.frames.keys():
                raise CohortError("The cohort has no such frame.")
            typed = {fields.get("label", "") for fields in frames.values()}
            labels = {text: text and checked_label(text, self.records) for text in typed}
            entries: dict[str, Any] = {key: dict(fields) for key, fields in frames.items()}
            for fields in entries.values():
                if "label" in fields:
                    fields |= label_fields(labels[fields.pop("label")])
            self.commit({"frames": entries}, action, request)

    def blank(self, scope: str, box: Box, progress: Callable[[int, int], None] = lambda *_: None) -> int:
        """Erase `box` from the frames of a recording or a device, and from those that it brings later.

        The earlier pictures are deleted, so it cannot be undone. `progress` is told how many frames are
        done, and of how many. The result is the number of frames in `scope`.
        """
        with self.turn:
            within = (r for key, r in self.records.recordings.items() if scope in (key, r.device))
            if not (first := next(within, None)):
                raise CohortError("The cohort has no such recording or device.")
            if not (part := intersect(box, Box(x=0, y=0, width=first.width, height=first.height))):
                raise CohortError("The region lies outside the picture.")
            if 2 * part.width * part.height > first.width * first.height:
                raise CohortError("The region covers most of the picture. Drop the frames instead.")
            name = _digest(f"{scope} {edges(part)}".encode())  # so a request that is repeated adds nothing
            self.commit({"blanks": {name: {"scope": scope, "edges": list(edges(part)), "finished": False}}})
            self._finish_blanks(progress)
            return len(self._frames_in(scope))

    def last_action(self, request: str = "") -> Action | None:
        """What `undo` would take back."""
        author = request.partition("/")[0]
        return next((action for action in reversed(self._history) if action.author == author), None)

    def undo(self, request: str = "") -> list[str]:
        """Take back its author's last action, except where others have acted since. Gives what changed."""
        with self.turn:
            self._take_edits()
            if not (last := self.last_action(request)):
                return []
            kept = {key for later in self._history if later.revision > last.revision for key in later.keys}
            back = {name: {k: v for k, v in old.items() if k not in kept} for name, old in last.back.items()}
            self._save(self._step(back, undoes=last.revision, request=request))
            return last._replace(back=back).keys

    def commit(self, changes: Changes, action: str = "", request: str = "") -> None:
        """Change any of the records. When it returns, the step is on disk and the tables show it."""
        with self.turn:
            self._take_edits()
            if any(changes.values()):
                self._save(self._step(changes, action=action, request=request))

    def forget_history(self) -> None:
        """Shorten the journal, and delete the masks that only undo needs."""
        with self.turn:
            self._take_edits()
            self._write_tables(render_tables(self.records, self.revision))
            self._journal.restart(self._step(self.records.as_changes(), revision=self.revision))
            self._history.clear()
            masks = {frame.mask for frame in self.records.frames.values()}
            self._remove_unused(f"{MASKS}/*/*", masks)
            self._remove_unused(".*.partial")

    def _recordings_in(self, scope: str) -> set[str]:
        return {key for key, one in self.records.recordings.items() if scope in (key, one.device)}

    def _frames_in(self, scope: str) -> list[str]:
        within = self._recordings_in(scope)
        return [key for key, frame in self.records.frames.items() if frame.recording in within]

    def _finish_blanks(self, progress: Callable[[int, int], None] = lambda *_: None) -> None:
        """Also those that a kill cut short. Erasing a frame twice does no harm."""
        self._remove_old_pictures()
        for name, blank in self.records.blanks.items():
            if blank.finished:
                continue
            pictures = self._pictures(self._recordings_in(blank.scope))
            with ThreadPoolExecutor(WORKERS) as pool:
                for start in range(0, len(pictures), _BLANK_BATCH):
                    batch = pictures[start : start + _BLANK_BATCH]
                    erased = pool.map(self._erased, batch, repeat(blank.edges))
                    self.commit(self._replacing(dict(zip(batch, erased, strict=True))))
                    self._remove_old_pictures()
                    progress(start + len(batch), len(pictures))
            self.commit({"blanks": {name: {"finished": True}}})

    def _pictures(self, recordings: Collection[str]) -> list[str]:
        """Of their frames and their replays."""
        records = self.records
        pictures = [frame.picture for frame in records.frames.values() if frame.recording in recordings]
        pictures += [
            one for key in records.replays if key in recordings for one in records.replays[key].pictures
        ]
        return list(dict.fromkeys(filter(None, pictures)))

    def _erased(self, picture: str, box: list[int]) -> str:
        """Empty if it cannot be read."""
        try:
            pixels = read_frame((self.folder / picture).read_bytes(), Limits())
        except (InputError, FileNotFoundError):
            return ""
        return self.store_picture(picture, erase(pixels, rectangles(pixels.shape, [box]), view_mask(pixels)))

    def _replacing(self, new: dict[str, str]) -> Changes:
        """What puts the `new` pictures in the place of the old."""
        changes: Changes = {"frames": {}, "replays": {}}
        for key, frame in self.records.frames.items():
            if new.get(frame.picture):
                changes["frames"][key] = {"picture": new[frame.picture]}
            elif frame.picture in new:  # what is left of it, or a backup, would still show the text
                black = self.store_picture(key, np.zeros((16, 16, 3), np.uint8))
                changes["frames"][key] = {"picture": black, "mask": "", "dropped": True}
        for key, replay in self.records.replays.items():
            if not new.keys().isdisjoint(replay.pictures):
                changes["replays"][key] = {"pictures": [new.get(one, one) for one in replay.pictures]}
        return changes

    def _store(self, kind: str, suffix: str, data: bytes, owner: bytes = b"") -> str:
        name = hashlib.sha256(owner + data).hexdigest()[:20]
        write(self.folder / (path := f"{kind}/{name[:2]}/{name}{suffix}"), data)
        return path

    def _remove_unused(self, pattern: str, used: Collection[str] = ()) -> None:
        """Files of other names are someone else's, and stay."""
        for path in self.folder.glob(pattern):
            if _OURS.fullmatch(path.name) and path.relative_to(self.folder).as_posix() not in used:
                path.unlink()

    def _remove_old_pictures(self) -> None:
        self._remove_unused(f"{FRAMES}/*/*", set(self._pictures(self.records.recordings)))

    def _step(self, changes: Changes, **more: object) -> Step:
        return {"revision": self.revision + 1, "tables": dict(self._written), **more, "changes": changes}

    def _save(self, step: Step) -> None:
        records, back = self.records.after(step["changes"])
        tables = render_tables(records, step["revision"])
        with self._journal.appending(step):
            self._write_tables(tables)
        self._apply(step | {"tables": self._written}, records, back)

    def _apply(self, step: Step, records: Records, back: Changes) -> None:
        self.records, self.revision, self._written = records, step["revision"], dict(step["tables"])
        request = step.get("request", "")
        action = Action(self.revision, step.get("action", ""), request.partition("/")[0], back)
        if request:
            self.answered[request] = action.keys
        if action.name:
            self._history.append(action)
        elif "undoes" in step:
            self._history = [other for other in self._history if other.revision != step["undoes"]]

    def _table(self, name: str) -> bytes | None:
        return (self.folder / name).read_bytes() if (self.folder / name).exists() else None

    def _write_tables(self, tables: dict[str, bytes]) -> None:
        """All, or none: one of them may be open in Excel."""
        with ExitStack() as back:
            for name, content in tables.items():
                if (old := self._table(name)) != content:
                    write(self.folder / name, content)
                    back.callback(write, self.folder / name, old or b"")
            back.pop_all()
        self._written = {name: _digest(content) for name, content in tables.items()}

    def _take_edits(self) -> bool:
        """Whether someone else has changed a table. If so, both are true again afterwards."""
        frames: dict[str, Any] = {}
        seen, messages = dict(self._written), list[str]()
        for name in HEADERS:
            if (content := self._table(name)) and _digest(content) != seen.get(name):
                changes, message = take_edits(self.folder / name, self.records, self.revision)
                frames, seen[name], messages = frames | changes, _digest(content), [*messages, message]
        if frames:
            self._save(self._step({"frames": frames}, action="edit a table", tables=seen))
        elif messages:
            self._write_tables(render_tables(self.records, self.revision))
        for message in filter(None, messages):
            warn(message)
        return bool(messages)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
