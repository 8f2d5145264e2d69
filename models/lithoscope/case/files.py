"""Observe one file of a case: a still, a file of several frames, or a video."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
from pydantic import BaseModel

from lithoscope.decide.sightings import segment
from lithoscope.decide.verdict import conclude, repeats
from lithoscope.engine import Engine, FrameAnalysis
from lithoscope.image.geometry import Box
from lithoscope.media.footage import Footage, Moment, PartlyReadError, Sample
from lithoscope.media.sampling import LONGEST_GAP
from lithoscope.media.stretch import Interval
from lithoscope.observe.observation import Observation
from lithoscope.observe.text import Edges, TextFinder
from lithoscope.result import Component, Failure, Recording, Result, Sighting

MOST_SHOWN = 8  # frames of one file that get a result of their own, beside its sightings' best
_HELD_PIXELS = MOST_SHOWN * 3840 * 2160  # of larger frames, fewer are held
_REACH = LONGEST_GAP / 2  # seconds around a frame for which it stands, if its neighbours are missing
_MOST_PAGES = 24  # a file of so few frames without times is a set of stills


class ObservedFile(BaseModel):
    """All that a case keeps of a file. It holds no pixels, so it can be saved and join a later case."""

    name: str
    observations: list[Observation] = []
    results: dict[int, Result] = {}  # of the few frames that are shown, by index into `observations`
    recording: Recording | None = None
    sightings: list[Sighting] = []  # whose `shown`, and their components', is such an index too
    error: Failure | None = None  # why the file could not be read, or not all of it
    broke_at: int | None = None  # the frame, if it was read in part


class FootageReader:
    """Takes one pass over footage, in memory that grows only by an observation for each sample."""

    def __init__(self, engine: Engine, footage: Footage) -> None:
        self._engine, self._footage, self.text = engine, footage, TextFinder()
        self._seen: list[Observation] = []
        self._sources: list[tuple[Moment, list[Edges]]] = []  # all that it takes to analyse a frame again
        self._held: dict[int, FrameAnalysis] = {}  # those likely to be shown

    def read(self, name: str, stretch: Interval) -> ObservedFile:
        footage, file = self._footage, ObservedFile(name=name)
        try:
            self._observe(footage.samples(stretch))
        except PartlyReadError as error:
            file.error, file.broke_at = Failure(code=error.code, message=error.message), error.frame
        if footage.timed or self._seen[-1].frame >= _MOST_PAGES:
            moments, end = [moment for moment, _ in self._sources], min(stretch.end, footage.duration)
            self._seen = with_times(self._seen, moments, Interval(stretch.start, end))
        file.observations = self._seen
        if footage.timed:
            file.recording = Recording(file=0, duration=round(footage.duration, 3), rate=footage.rate)
            file.sightings = list(self._sightings())
        return file

    def _observe(self, samples: Iterable[Sample]) -> None:
        """At first, and where the picture changes, further frames tell a stray frame from a surface."""
        before: list[object] = [None]  # the kinds of the frames since the last sample but one
        for sample in samples:
            moment, analysis = self._analyse(sample)
            changed, before = any(kind != _kind(analysis) for kind in before), before[-1:]
            if changed:
                for between in sample.between():
                    before.append(self._keep(*self._analyse(between)))
            if before[-1] != _kind(analysis):  # it may be a stray
                moment, analysis = next(map(self._analyse, sample.stand_in()), (moment, analysis))
            before.append(self._keep(moment, analysis))
            del sample, analysis  # before the next is decoded

    def _analyse(self, sample: Sample) -> tuple[Moment, FrameAnalysis]:
        return sample.moment, self._engine.analyse(sample.pixels, text=self.text.add(sample.pixels))

    def _keep(self, moment: Moment, analysis: FrameAnalysis) -> object:
        """Returns the frame's kind."""
        self._seen.append(replace(analysis.assessment.observation, frame=moment.number))
        self._sources.append((moment, analysis.text))
        self._hold(analysis)
        return _kind(analysis)

    def _hold(self, analysis: FrameAnalysis) -> None:
        """Hold a few sharp views, and the first frame until there is one."""
        seen, held, newest = self._seen, self._held, len(self._seen) - 1
        if held and not seen[newest].logits:
            return
        spare = [at for at in held if not seen[at].logits]
        twins = [at for at in held if repeats(seen[at], seen[newest])]
        held[newest] = analysis
        if twins:
            spare = [newest, twins[0]]
        elif not spare and len(held) > np.clip(_HELD_PIXELS // analysis.frame[..., 0].size, 1, MOST_SHOWN):
            # Some types are smoother than others, so sharpness alone would hide a second one.
            ((commonest, _),) = Counter(seen[at].leader for at in held).most_common(1)
            spare = [at for at in held if seen[at].leader == commonest]
        if spare:
            del held[min(spare, key=lambda at: seen[at].sharpness)]

    def _sightings(self) -> Iterator[Sighting]:
        for start, end, part in segment(self._seen):
            members, indices = self._seen[part], range(len(self._seen))[part]
            verdict = conclude(members, self._engine.manifest, length=self._length)
            answer = verdict.answer
            behind = [at for at, weight in zip(indices, verdict.weights, strict=True) if weight]
            best = self._best(behind or indices, answer.classes[0].label if behind else None)
            yield Sighting(
                **dict(answer),
                file=0,
                start=round(start, 3),
                end=round(end, 3),
                frames=[self._seen[at].frame for at in behind or [best]],
                shown=best,
                mixture=renumbered(verdict.mixture, indices),
            )

    @property
    def _length(self) -> float:
        return (self._seen[-1].end or 0) - (self._seen[0].start or 0)

    def _best(self, indices: Iterable[int], leader: str | None) -> int:
        return max(
            indices,
            key=lambda at: (self._seen[at].leader == leader, at in self._held, *merit(self._seen[at])),
        )

    def worth_showing(self) -> set[int]:
        """One frame of each component and type that counts, and those held that count. Or else any one."""
        verdict = conclude(self._seen, self._engine.manifest)
        counted = np.flatnonzero(verdict.weights).tolist()
        best = {self._best(counted, leader) for leader in {self._seen[at].leader for at in counted}}
        chosen = dict.fromkeys(
            [*shown_in(verdict.mixture), *sorted(best), *sorted(self._held.keys() & set(counted))]
        )
        return set(islice(chosen, MOST_SHOWN)) or {self._best(range(len(self._seen)), None)}

    def analyses(self, indices: set[int]) -> Iterator[tuple[int, FrameAnalysis]]:
        """Each exactly as it was observed. A frame that was not held is read again."""
        missing = sorted(indices - self._held.keys())
        while self._held:
            at, analysis = self._held.popitem()
            if at in indices:
                yield at, analysis
        for at, pixels in zip(
            missing, self._footage.read(self._sources[at][0] for at in missing), strict=True
        ):
            yield at, self._engine.analyse(pixels, text=self._sources[at][1])

    def analyse_region(self, index: int, roi: Box | None) -> FrameAnalysis:
        moment, text = self._sources[index]
        (pixels,) = self._footage.read([moment])
        return self._engine.analyse(pixels, roi=roi, text=text)


def with_times(
    observations: Sequence[Observation], moments: Sequence[Moment], bounds: Interval
) -> list[Observation]:
    """Each stands for the time as far as halfway to the next, within what was read of the recording."""
    halves = [(one.until + two.seconds) / 2 for one, two in pairwise(moments)]
    spans = pairwise(np.clip([bounds.start, *halves, bounds.end], *bounds).tolist())
    return [
        replace(one, time=at, start=max(start, at - _REACH), end=min(end, until + _REACH), held=until - at)
        for one, (_, at, until), (start, end) in zip(observations, moments, spans, strict=True)
    ]


def shown_in(mixture: Iterable[Component]) -> list[int]:
    return [component.shown for component in mixture if component.shown is not None]


def renumbered(mixture: Iterable[Component], numbers: Sequence[int]) -> list[Component]:
    """The same components, whose frames go by these `numbers` in place of their indices."""
    return [
        one if one.shown is None else one.model_copy(update={"shown": numbers[one.shown]}) for one in mixture
    ]


def merit(observation: Observation) -> tuple[float, int]:
    """The surest frame is the one to show, or of rejected ones that with the most of a surface."""
    logits = np.array([*(observation.logits or {}).values()])
    return 1 / np.exp(logits - logits.max()).sum() if len(logits) else 0.0, observation.area


def _kind(analysis: FrameAnalysis) -> object:
    observation = analysis.assessment.observation
    mixed = set(observation.mixed)  # two types of about equal shares often change places
    return analysis.assessment.answer.status, observation.leader, mixed, observation.unfamiliar
