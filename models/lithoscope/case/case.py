"""One answer from several views of a stone, and the few pictures that are shown with it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import inf
from typing import NamedTuple

import cv2
import numpy as np

from lithoscope.case.files import FootageReader, ObservedFile, merit, renumbered, shown_in
from lithoscope.decide.verdict import Verdict, conclude
from lithoscope.drawing.canvas import to_jpeg
from lithoscope.engine import Engine, FrameAnalysis
from lithoscope.errors import InputError
from lithoscope.image.arrays import Pixels
from lithoscope.image.geometry import Box
from lithoscope.limits import Limits, check_bytes
from lithoscope.media.dicom import patient_of
from lithoscope.media.footage import Footage, open_footage
from lithoscope.media.sources import Source, opened, read_frame
from lithoscope.media.stretch import WHOLE, Interval, Time, not_one_video, parse_stretch
from lithoscope.observe.field_of_view import View
from lithoscope.observe.observation import Observation
from lithoscope.observe.text import Edges, erase_text
from lithoscope.result import (
    CaseFrame,
    CaseResult,
    Component,
    Failure,
    ReasonCode,
    Result,
    ShownFrame,
    Sighting,
    SkipCode,
    Stretch,
)
from lithoscope.wording.case import with_case_summary
from lithoscope.wording.frame import with_summary

Explain = Callable[[FrameAnalysis], Result]
Place = tuple[int, int]  # of a frame: its file's position, and its index among that file's observations

MOST_PICTURES = 12  # of sightings, however many there are


class Picture(NamedTuple):
    """A frame without its text and honeycomb, and that frame's own result."""

    data: Pixels | bytes  # a sighting's is held as JPEG
    view: View
    result: Result

    @property
    def pixels(self) -> Pixels:
        if isinstance(self.data, bytes):
            return np.asarray(cv2.imdecode(np.frombuffer(self.data, np.uint8), cv2.IMREAD_COLOR_RGB))
        return self.data


@dataclass(frozen=True)
class Case:
    result: CaseResult
    _engine: Engine
    _shown: FrameAnalysis | None
    pictures: Mapping[int, Picture]  # of sightings and components, by position in the result's `frames`

    @cached_property
    def shown(self) -> Picture | None:
        """With descriptors, whatever the result has. None if every file was observed earlier."""
        if not (analysis := self._shown):
            return None
        return Picture(analysis.frame, analysis.layout.view, self._engine.explain(analysis, overlays="none"))

    def sighting_picture(self, index: int) -> Picture | None:
        """None for a sighting that was observed earlier, or is not among the few that get a picture."""
        return self.pictures.get(self.result.sightings[index].shown)


class Show(NamedTuple):
    """Which of a case's frames to show, and which region of it. The case's answer does not depend on it."""

    frame: int  # its position in the result's `frames`
    roi: Box | None = None


def classify_case(
    engine: Engine,
    files: Iterable[tuple[str, Source]],
    limits: Limits,
    explain: Explain,
    show: Show | None = None,
    *,
    start: Time = None,
    end: Time = None,
) -> Case:
    """Classify named files as one stone. A broken file is reported, and fails the case only if all are.

    `start` and `end` choose a stretch of the only file, which must be a video.
    """
    if (stretch := parse_stretch(start, end)) and len(files := list(islice(files, 2))) > 1:
        raise not_one_video()
    builder = CaseBuilder(engine, limits, explain, show, stretch)
    for position, (name, source) in enumerate(files):
        if position == limits.case_files:
            raise InputError("too_many_files", f"A case may have at most {limits.case_files} files.")
        builder.add(name.encode(errors="replace").decode(), source)  # a name's bytes may not be text
        check_bytes(builder.still_bytes, limits.case_bytes, "total of the case's stills")
        if len(builder.patients) > 1:
            raise InputError("several_patients", "The DICOM files are of more than one patient.")
    return builder.conclude()


class CaseBuilder:
    """Takes a case's files one at a time. One that was observed earlier may be appended to `files`."""

    def __init__(
        self,
        engine: Engine,
        limits: Limits,
        explain: Explain,
        show: Show | None = None,
        stretch: Interval | None = None,
    ) -> None:
        self._engine, self._limits, self._explain = engine, limits, explain
        self._show, self._stretch = show, stretch
        self.files: list[ObservedFile] = []
        self.still_bytes, self.patients = 0, set[tuple[str, ...]]()
        self._text: defaultdict[tuple[int, ...], list[Edges]] = defaultdict(list)  # by the frames' shape
        self._best: dict[str | None, tuple[Place, FrameAnalysis]] = {}  # the surest of each leading class
        self._clearest: dict[str, tuple[Place, FrameAnalysis]] = {}  # the one that shows most of each type
        self._chosen: tuple[Place, FrameAnalysis] | None = None  # by `show`
        self._pictures: dict[Place, Picture] = {}

    def add(self, name: str, source: Source) -> ObservedFile:
        """A file that fails leaves nothing behind but its error."""
        before = dict(self._best), dict(self._clearest), dict(self._pictures), self._chosen
        try:
            if isinstance(source, np.ndarray):
                file = self._read_array(name, read_frame(source, self._limits))
            else:
                with opened(source) as stream, open_footage(stream, self._limits) as footage:
                    self.still_bytes += footage.still_bytes
                    file = self._read_footage(name, footage)
                    if footage.header is not None:  # only now, since a cut one would name another patient
                        self.patients.add(patient_of(footage.header))
        except InputError as error:
            self._best, self._clearest, self._pictures, self._chosen = before
            file = ObservedFile(name=name, error=Failure(code=error.code, message=error.message))
        self.files.append(file)
        return file

    def _read_array(self, name: str, pixels: Pixels) -> ObservedFile:
        if self._stretch:
            raise not_one_video()
        analysis = self._engine.analyse(pixels)
        file = ObservedFile(name=name, observations=[analysis.assessment.observation])
        self._text[pixels.shape] += [box for box in analysis.text if box not in self._text[pixels.shape]]
        self._take(file, 0, analysis)
        if self._show and self._show.frame == self._entries:
            self._chosen = (len(self.files), 0), self._engine.analyse(pixels, roi=self._show.roi)
        return file

    def _read_footage(self, name: str, footage: Footage) -> ObservedFile:
        if self._stretch and not footage.timed:
            raise not_one_video()
        if footage.single:
            (sample,) = footage.samples()
            return self._read_array(name, sample.pixels)
        reader, position = FootageReader(self._engine, footage), len(self.files)
        file = reader.read(name, self._stretch or WHOLE)
        pictured = to_picture([*self.files, file])
        self._pictures = {place: one for place, one in self._pictures.items() if place in pictured}
        wanted = reader.worth_showing() | {index for at, index in pictured if at == position}
        for index, analysis in reader.analyses(wanted):
            shape = analysis.frame.shape
            self._text[shape] += [box for box in reader.text.boxes(shape) if box not in self._text[shape]]
            analysis = self._take(file, index, analysis)
            if (position, index) in pictured:
                jpeg = to_jpeg(analysis.frame, quality=92)
                picture = Picture(jpeg, analysis.layout.view, file.results[index])
                self._pictures[position, index] = picture
        if self._show and 0 <= (index := self._show.frame - self._entries) < len(file.observations):
            self._chosen = (position, index), reader.analyse_region(index, self._show.roi)
        return file

    @property
    def _entries(self) -> int:
        return sum(len(file.observations) + bool(file.error) for file in self.files)

    def _take(self, file: ObservedFile, index: int, analysis: FrameAnalysis) -> FrameAnalysis:
        """Give a frame its own result, and hold it for as long as it may come to be shown."""
        analysis, observation = self._without_text(analysis), file.observations[index]
        file.results[index] = self._explain(analysis)
        _, rival = self._best.get(observation.leader, (None, None))
        if not rival or merit(observation) > merit(rival.assessment.observation):
            self._best[observation.leader] = (len(self.files), index), analysis
        for label in observation.logits or ():
            _, rival = self._clearest.get(label, (None, None))
            if _clarity(observation, label) > (
                _clarity(rival.assessment.observation, label) if rival else (0, inf)
            ):
                self._clearest[label] = (len(self.files), index), analysis
        return analysis

    def _without_text(self, analysis: FrameAnalysis) -> FrameAnalysis:
        """For showing, a frame also loses the text that was found only in the case's other frames."""
        text = analysis.text + [box for box in self._text[analysis.frame.shape] if box not in analysis.text]
        # All at once, since a fill may have copied text that lay beside it.
        return (
            analysis
            if text == analysis.text
            else replace(analysis, frame=erase_text(analysis.frame, text), text=text)
        )

    def conclude(self) -> Case:
        files, manifest = self.files, self._engine.manifest
        errors = [file.error for file in files if file.error]
        if not (observations := [one for file in files for one in file.observations]):
            if not errors:
                raise InputError("empty", "The case has no files.")
            lead = "No file of the case can be read. The first: " if len(files) > 1 else ""
            raise InputError(errors[0].code, lead + errors[0].message)
        verdict = conclude(observations, manifest, doubt=ReasonCode.INCOMPLETE if errors else None)
        frames = self._frames(verdict)
        positions = {place: position for position, place in enumerate(frames)}
        place, analysis = self._shown(verdict, frames) or (None, None)
        analysis = analysis and self._without_text(analysis)
        own = self._explain(analysis) if analysis and self._show else None
        recordings = [
            f.recording.model_copy(update={"file": at}) for at, f in enumerate(files) if f.recording
        ]
        pictures = {positions[place]: picture for place, picture in self._pictures.items()}
        stretch, components = self._stretch, list(self._with_pictures(verdict.mixture, positions))
        pictures |= {one.shown: picture for one, picture in components if picture and one.shown is not None}
        result = CaseResult(
            **dict(verdict.answer),
            frames=list(frames.values()),
            shown=place and ShownFrame(index=positions[place], result=own),
            mixture=[component for component, _ in components],
            recordings=recordings,
            sightings=list(self._sightings(positions)),
            stretch=stretch and Stretch(start=stretch.start, end=min(stretch.end, recordings[0].duration)),
        )
        return Case(with_case_summary(result, manifest), self._engine, analysis, pictures)

    def _sightings(self, positions: Mapping[Place, int]) -> Iterator[Sighting]:
        for at, file in enumerate(self.files):
            numbers = [positions[at, index] for index in range(len(file.observations))]
            for one in file.sightings:
                shows = {"shown": numbers[one.shown], "mixture": renumbered(one.mixture, numbers)}
                yield one.model_copy(update={"file": at} | shows)

    def _with_pictures(
        self, mixture: Sequence[Component], positions: Mapping[Place, int]
    ) -> Iterator[tuple[Component, Picture | None]]:
        """The verdict may choose a frame whose pixels are gone. A held one takes its place, if it will do."""
        seen = [
            ((at, index), one) for at, f in enumerate(self.files) for index, one in enumerate(f.observations)
        ]
        for component, index in zip(mixture, shown_in(mixture), strict=True):
            (place, chosen), label, picture = seen[index], component.label, None
            other, analysis = self._clearest.get(label, (place, None))
            if analysis and analysis.assessment.observation.share(label) >= chosen.share(label) / 2:
                place, result = other, self.files[other[0]].results[other[1]]
                picture = Picture(self._without_text(analysis).frame, analysis.layout.view, result)
            yield component.model_copy(update={"shown": positions[place]}), picture

    def _frames(self, verdict: Verdict) -> dict[Place, CaseFrame]:
        frames, parts = {}, zip(verdict.weights.tolist(), verdict.left_out, strict=True)
        for at, file in enumerate(self.files):
            for index, (one, (weight, reason)) in enumerate(zip(file.observations, parts, strict=False)):
                if (result := file.results.get(index)) and not result.summary:  # it was saved without
                    result = with_summary(result, self._engine.manifest)
                frames[at, index] = CaseFrame(
                    file=file.name,
                    frame=one.frame,
                    time=round(one.time, 3) if file.recording and one.time is not None else None,
                    weight=weight,
                    used=bool(weight and result),
                    reason=reason or (None if result else SkipCode.SURPLUS),
                    result=result,
                )
            if file.error:
                frames[at, len(file.observations)] = CaseFrame(
                    file=file.name, frame=file.broke_at, used=False, result=None, error=file.error
                )
        return frames

    def _shown(self, verdict: Verdict, frames: dict[Place, CaseFrame]) -> tuple[Place, FrameAnalysis] | None:
        """The frame that was asked for, or else the surest one of the leading class."""
        if self._show and not self._chosen:
            raise InputError(
                "no_such_frame", "show must be the position in `frames` of a frame that was read."
            )
        leader = next((score.label for score in verdict.answer.classes), None)
        return (
            self._chosen
            or self._best.get(leader)
            or max(self._best.values(), key=lambda best: frames[best[0]].weight, default=None)
        )


def _clarity(observation: Observation, label: str) -> tuple[float, ...]:
    """How well a frame shows one type."""
    return round(observation.share(label), 1), observation.area, observation.sharpness


def to_picture(files: Sequence[ObservedFile]) -> set[Place]:
    """The frames of the sightings that get pictures: the longest of each answer, then the second longest."""
    sightings: list[tuple[int, Sighting]] = [(at, one) for at, f in enumerate(files) for one in f.sightings]
    earlier, ranked = Counter[str](), list[tuple[int, int, list[Place]]]()
    for at, sighting in sorted(sightings, key=lambda pair: pair[1].start - pair[1].end):
        answer = sighting.prediction.label if sighting.prediction else sighting.reasons[0].code
        indices = sighting.shown, *shown_in(sighting.mixture)
        ranked.append((earlier[answer], len(ranked), [(at, index) for index in indices]))
        earlier[answer] += 1
    return {place for *_, places in sorted(ranked)[:MOST_PICTURES] for place in places}
