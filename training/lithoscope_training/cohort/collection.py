"""From recordings and a laboratory's sheet to a cohort: the best place to start reading.

Each recording is saved as one step, so a run that is killed goes on from there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from lithoscope.engine import Engine
from lithoscope.image.arrays import Mask, Pixels
from lithoscope.image.geometry import whole
from lithoscope.image.outline import Outline
from lithoscope.io.terminal import printable, track, warn
from lithoscope.observe.text import LEAST_VIEWS, Edges, TextFinder, without_covered
from lithoscope_training.cohort.inventory import Inventory
from lithoscope_training.cohort.key import KEY, Key
from lithoscope_training.cohort.matching import Matched, match_recordings
from lithoscope_training.cohort.placing import follow_moves, place, take_results
from lithoscope_training.cohort.problems import Problem, write_problems
from lithoscope_training.cohort.reading import MeasuredFrame, Reading, Samples, Series
from lithoscope_training.cohort.records import (
    Blank,
    Changes,
    Frame,
    Recording,
    Records,
    Replay,
    Settings,
    fields_of,
)
from lithoscope_training.cohort.store import Change, Cohort
from lithoscope_training.data.burned_in import text_of_stills
from lithoscope_training.laboratory import Laboratory

_RECENT = 8  # recordings of a device that show where it puts its text
_BATCH = 200  # proposals that are saved in one step


def collect_into(
    cohort: Cohort,
    root: Path,
    laboratory: Laboratory,
    settings: Settings,
    *,
    engine: Engine | None = None,
    thorough: bool = False,
) -> list[Problem]:
    """The result is what `problems.csv` then lists."""
    procedures, problems = match_recordings(root, laboratory)
    problems += [Problem(p.cause, procedure=p.procedure or "", row=p.row) for p in laboratory.problems]

    def report(cause: str, path: Path) -> None:
        problems.append(Problem(cause, path.relative_to(root).as_posix()))

    check = cohort.records.settings.key_check
    key = Key.read(cohort.folder, check) if check or (cohort.folder / KEY).exists() else Key.new()
    inventory = Inventory(procedures, key, report)
    key.names |= _names(key, procedures, inventory, root)
    key.write(cohort.folder)  # before any pseudonym is saved
    if (settings := replace(settings, key_check=key.check)) != cohort.records.settings:
        cohort.commit({"options": {"collect": fields_of(settings)}})

    problems += take_results(cohort, key, laboratory, procedures)
    problems += follow_moves(cohort, key, inventory, procedures)
    finds_stone = (lambda frame: bool(_stone_in(engine, frame).any())) if engine else None
    intake = _Intake(cohort, key, inventory, report, finds_stone, thorough)
    intake.add(procedures)
    if intake.motionless:
        warn(f"{intake.motionless} of the recordings hardly move, so text may be left. Check them in review.")
    if engine:
        _propose(cohort, engine)

    problems += _standing_problems(cohort.records, key, procedures, set(inventory.sources.values()))
    problems = list(dict.fromkeys(problems))
    write_problems(cohort.folder, problems)
    return problems


def _names(key: Key, procedures: list[Matched], inventory: Inventory, root: Path) -> dict[str, str]:
    names = {
        source: printable(path.relative_to(root).as_posix()) for path, source in inventory.sources.items()
    }
    for stone in (found.stones[0] for found in procedures if found.files):
        names[key.procedure(stone.procedure)] = stone.procedure
        names[key.patient(stone)] = stone.patient or stone.procedure
    return names


def _standing_problems(
    records: Records, key: Key, procedures: list[Matched], sources: set[str]
) -> Iterator[Problem]:
    """Those that hold until someone acts, whichever run met them. `sources` are the files of this run."""
    for found in procedures:
        stone = found.stones[0]
        if not found.files and key.procedure(stone.procedure) not in records.procedures:
            yield Problem("No recording has this procedure's number.", "", stone.procedure, stone.row)
    for recording in records.recordings.values():
        if sources.isdisjoint(recording.sources):  # replaced by a whole copy, or archived
            continue
        path = key.names.get(recording.sources[0], "")
        if recording.fault:
            yield Problem(recording.fault, path)
        if recording.unseen:
            cause = f"Stretches of up to {recording.unseen:g} seconds between key frames were not read."
            yield Problem(f"{cause} Run collect with --thorough to read them.", path)


@dataclass
class _Intake:
    """Adds the files that the cohort does not have yet."""

    cohort: Cohort
    key: Key
    inventory: Inventory
    report: Callable[[str, Path], None]
    finds_stone: Callable[[Pixels], bool] | None = None
    thorough: bool = False
    motionless: int = field(default=0, init=False)  # recordings in which fixed text could not be told

    def add(self, procedures: list[Matched]) -> None:
        records, batches, sources = self.cohort.records, [], self.inventory.sources
        videos = {sources[path] for path in self.inventory.videos if path in sources}
        known = {
            source
            for name, recording in records.recordings.items()
            for source in recording.sources
            if not (self.thorough and recording.unseen) and (source not in videos or name in records.replays)
        }
        for found in procedures:
            new = [path for path in found.files if path in sources and sources[path] not in known]
            # Long videos come first, since what they show of the text serves the rest too.
            filmed = sorted(self.inventory.videos.intersection(new), key=lambda p: (-p.stat().st_size, p))
            stills = [path for path in new if path not in self.inventory.videos]
            batches += [(found, files) for files in (*([video] for video in filmed), stills) if files]
        for found, files in track(batches, "Reading recordings"):
            self._add_files(found, files)

    def _add_files(self, found: Matched, files: list[Path]) -> None:
        reading = Reading(self.finds_stone, self.thorough)
        for path in files:
            reading.read(path, video=path in self.inventory.videos)
        for path, fault in reading.faults.items():
            self.report(fault, path)
        procedure = self.key.procedure(found.stones[0].procedure)
        changes: Changes = defaultdict(dict)
        for (height, width), series in reading.series.items():
            sources = sorted(self.inventory.sources[path] for path in series.files)
            fault = reading.faults.get(files[0], "") if len(files) == 1 else ""
            recording = Recording(procedure, f"{width}x{height}", width, height, sources, fault)
            self._store(recording, series, reading.samples, changes)
        if changes:
            self.cohort.commit({**place(self.cohort.records, self.key, found.stones), **changes})

    def _store(self, recording: Recording, series: Series, samples: Samples, changes: Changes) -> None:
        """Write the new frames, and add to `changes` what makes them part of the cohort."""
        records = self.cohort.records
        name = self.key.pseudonym("recording", " ".join([recording.device, *recording.sources]).encode())
        chosen = {self.key.pseudonym("frame", frame.digest): frame for frame in series.chooser.chosen()}
        owners = [
            records.recordings[records.frames[key].recording] for key in chosen if key in records.frames
        ]
        if 2 * sum(owner.procedure != recording.procedure for owner in owners) > len(chosen):
            for path in series.files:
                self.report("The cohort has the same pictures under another procedure.", path)
            return
        boxes = without_covered(self._text(recording, series))
        drawn = [blank.edges for blank in records.blanks.values() if blank.scope in (name, recording.device)]
        old = records.recordings.get(name)
        if old and not (self.thorough and old.unseen):  # it lacks only its replay
            if old.procedure == recording.procedure:
                self._store_pictures(name, {}, series, samples, boxes + drawn, changes)
            return
        new = {key: frame for key, frame in chosen.items() if key not in records.frames}
        self._store_pictures(name, new, series, samples, boxes + drawn, changes)
        for number, box in enumerate(boxes):
            changes["blanks"][f"{name}-{number}"] = fields_of(Blank(name, box, automatic=True))
        changes["recordings"][name] = fields_of(recording)

    def _store_pictures(
        self,
        name: str,
        new: dict[str, MeasuredFrame],
        series: Series,
        samples: Samples,
        boxes: list[Edges],
        changes: Changes,
    ) -> None:
        """Of a recording's `new` frames and of its replay, which shares the pictures of those that it has."""
        timed, wanted, keys = samples.timed(), dict(new), []
        for frame, _ in timed:
            keys.append("")
            if frame and frame.shape == series.brightest.shape[:2]:
                keys[-1] = self.key.pseudonym("frame", frame.digest)
                wanted.setdefault(keys[-1], frame)
        cleaned = zip(wanted, series.cleaned(list(wanted.values()), boxes), strict=True)
        pictures = {key: self.cohort.store_picture(key, pixels) for key, pixels in cleaned}
        for key, frame in new.items():
            changes["frames"][key] = fields_of(Frame(name, round(frame.seconds, 2), pictures[key]))
        if timed:
            times = np.round([[one.time or 0, one.start or 0, one.end or 0, one.held] for _, one in timed], 6)
            changes["replays"][name] = fields_of(
                Replay([pictures.get(key, "") for key in keys], times.tolist())
            )

    def _text(self, recording: Recording, series: Series) -> list[Edges]:
        """A few pictures tell little, so they also lose what their device and their procedure show."""
        records, shape = self.cohort.records, (recording.height, recording.width)
        finders = [series.finder, *([self._stills] if self.inventory.videos.isdisjoint(series.files) else [])]
        boxes, views = [box for finder in finders for box in finder.boxes(shape)], series.finder.views(shape)
        self.motionless += all(finder.views(shape) < LEAST_VIEWS for finder in finders)
        if views > 2 * LEAST_VIEWS:
            return boxes
        others: dict[str, list[Edges]] = defaultdict(list)
        for blank in records.blanks.values():
            if (other := records.recordings.get(blank.scope)) and other.device == recording.device:
                others[blank.scope].append(blank.edges)
                if other.procedure == recording.procedure and views < LEAST_VIEWS:
                    boxes.append(blank.edges)
        return boxes + _recurring(list(others.values())[-_RECENT:])

    @cached_property
    def _stills(self) -> TextFinder:
        return text_of_stills([path for path in self.inventory.sources if path not in self.inventory.videos])


def _recurring(recordings: list[list[Edges]]) -> list[Edges]:
    """Of each recording's boxes, those on a line that another shows too."""
    boxes = np.array([[*box, index] for index, some in enumerate(recordings) for box in some]).reshape(-1, 5)
    left, top, right, bottom, owner = boxes.T
    kept = []
    for x0, y0, x1, y1, index in boxes.tolist():
        level = np.maximum(abs(top - y0), abs(bottom - y1)) <= (y1 - y0) / 8
        if (level & (np.minimum(right, x1) - np.maximum(left, x0) > (x1 - x0) / 2) & (owner != index)).any():
            kept.append([x0, y0, x1, y1])
    return kept


def _stone_in(engine: Engine, frame: Pixels) -> Mask:
    """Empty where the model finds none. A stone of a type that it does not know counts too."""
    return (engine.analyse(frame, kind="frame").stone or Outline()).mask(whole(frame), *frame.shape[1::-1])


def _propose(cohort: Cohort, engine: Engine) -> None:
    """For each frame of which nothing has been said yet: a mask or "no stone", unconfirmed."""
    waiting = [key for key, frame in cohort.records.frames.items() if frame.is_waiting]
    changes: dict[str, Change] = {}
    for key in track(waiting, "Finding stones"):
        mask = cohort.store_mask(_stone_in(engine, cohort.picture(key)))
        changes[key] = {"mask": mask, "no_stone": not mask}
        if len(changes) == _BATCH or key == waiting[-1]:
            cohort.change(changes)
            changes = {}
