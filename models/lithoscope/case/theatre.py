"""A procedure as it is filmed: one answer for each stone, which builds up while the stone is in view.

A stone is a sighting, or several with no gap between them. So a core that comes to light is the same stone's
second type. That is also why a named type cannot turn into another: `conclude` counts whatever has lasted.

Only the last stone's observations are held here. The client is given every observation, and brings them back
to go on after a lost connection, and for the report. Their `frame` counts them from 0.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from lithoscope.bundle.manifest import Manifest
from lithoscope.case.case import Case, CaseBuilder, Picture, to_picture
from lithoscope.case.files import ObservedFile, merit, renumbered, shown_in, with_times
from lithoscope.case.live import LiveVideo
from lithoscope.decide.sightings import segment
from lithoscope.decide.verdict import MOMENT, conclude, model_info
from lithoscope.drawing.canvas import to_jpeg
from lithoscope.engine import Engine, FrameAnalysis
from lithoscope.errors import InputError
from lithoscope.image.arrays import FloatArray
from lithoscope.image.geometry import Box, whole
from lithoscope.image.outline import Outline
from lithoscope.limits import Limits
from lithoscope.media.sampling import FINE_GAP, LONGEST_GAP, TICK, Moment
from lithoscope.media.sources import Source, read_frame
from lithoscope.media.stretch import Interval
from lithoscope.observe.observation import Observation
from lithoscope.observe.same_view import signature
from lithoscope.observe.text import Edges
from lithoscope.observe.tracking import OutlineTracker
from lithoscope.result import (
    ImageSize,
    ModelInfo,
    ReasonCode,
    Recording,
    Result,
    Sighting,
    Status,
    marked,
)
from lithoscope.summary import ResultPart, Summary
from lithoscope.wording.answer import summarise_answer

RATE = 5  # samples a second, at most
MOST_OBSERVATIONS = 1500  # of one stone; one that stays in view for longer goes on as the next
SETTLED = 8.0  # seconds after which nothing can be added to a sighting
_SHORT = 6 * FINE_GAP  # seconds: in less, a glimpse would be enough to last, as befits a short clip
_DOUBT_LINGERS = 1.0  # seconds, so that an answer at a threshold does not flicker
_PAUSE = 300  # for every so many observations that are held, one more sample passes without a verdict
_STEADY = 6  # a sample stands for a sixth at most of the time for which the picture has been of its kind
_TRACKED = Limits(image_bytes=500_000, image_pixels=250_000)  # so small that it needs no place in a queue
_LARGEST = 1e30  # of an observation's numbers, so that no sum of them overflows

Hint = Literal["closer", "hold still", "rinse"]
_HINT_SECONDS = 1.5
_MOVING = 0.03  # the mean change of a signature from one sample to the next
_FAR = 0.1  # a stone's area, as a share of the square around the view


class Stone(ResultPart):
    first: int  # the frames of its observations
    last: int
    answer: Sighting
    summary: Summary
    pictures: list[int]  # the frames that are shown with it, or may yet come to be
    in_view: bool
    progress: float  # from 0 to 1. Until it is 1, the answer is too young to be shown.


class Procedure:
    """`earlier` are the observations from `since` on, if it goes on from where another was left."""

    def __init__(self, manifest: Manifest, earlier: Sequence[Observation] = ()) -> None:
        check_observations(earlier, manifest)
        self._manifest, self._held = manifest, list(earlier)
        self._stones: list[Stone] = []
        self._concluded_at, self._doubted_at, self._waited = -inf, -inf, inf
        self._kind: object = None
        self._kind_since = 0.0

    @property
    def since(self) -> int:
        """The first frame that is held. The stones before it will not change."""
        return self._held[0].frame

    @property
    def time(self) -> float:
        """Of the last sample."""
        return (self._held[-1].end or 0) if self._held else -inf

    def is_due(self, time: float) -> bool:
        return not self._held or int(time * RATE) > int(self.time * RATE)

    def add(
        self, observation: Observation, status: Status, time: float, *, keep: bool = False
    ) -> list[Observation]:
        """Take a sample, whose own answer has this `status`. Returns the observations that this changes.

        As in a recording, they lie close where the picture changes. While it does not, a sample only
        lengthens the one before, unless it is to be kept.
        """
        held, kind = self._held, (status, observation.leader, observation.mixed, observation.faults[:1])
        if not _are_comparable([*held, observation]):
            raise _damaged()
        if kind != self._kind:
            self._kind, self._kind_since = kind, time
        if not held:
            held.append(replace(observation, time=time, start=time, end=time))
            return held[:]
        last = held[-1]
        moment = Moment(last.frame, last.time or 0, self.time)
        if not keep and time - moment.seconds < min(LONGEST_GAP, (time - self._kind_since) / _STEADY):
            held[-1] = replace(last, end=time, held=time - moment.seconds)
            return held[-1:]
        pair = [last, replace(observation, frame=last.frame + 1)]
        held[-1:] = with_times(pair, [moment, Moment(0, time, time)], Interval(last.start or 0, time))
        return held[-2:]

    def stones(self) -> list[Stone] | None:
        """Ask after each sample. All from `since` on, or None if they are not worked out again so soon."""
        self._waited += 1
        if self._waited < len(self._held) / _PAUSE:
            return None
        self._forget_settled()
        self._concluded_at, self._waited = self.time, 0
        self._stones = [self._stone(self._held[part]) for part in _divide(self._held)]
        return self._stones

    def _forget_settled(self) -> None:
        """What is dropped has been given out in its final form."""
        held, then, first = self._held, self._concluded_at - SETTLED, self.since
        for stone in self._stones:
            if stone.answer.end >= then and stone.last - stone.first < MOST_OBSERVATIONS:
                then = min(then, stone.answer.start - SETTLED)
                break
            first = stone.last + 1
        kept = [one for one in held if one.frame >= first and (one.end or 0) >= then]
        self._held = kept[-2 * MOST_OBSERVATIONS :] or held[-1:]

    def _stone(self, members: Sequence[Observation]) -> Stone:
        manifest, answer = self._manifest, _sighting(members, self._manifest)
        in_view = self.time - answer.end < MOMENT
        if in_view and not answer.prediction:
            self._doubted_at = self.time
        elif in_view and self.time - self._doubted_at < _DOUBT_LINGERS:
            answer = _sighting(members, manifest, ReasonCode.CLOSE_CALL)
        best = {_best(members, leader) for leader in {one.leader for one in members}}
        return Stone(
            first=members[0].frame,
            last=members[-1].frame,
            answer=answer,
            summary=summarise_answer(answer, manifest, "This stone" if manifest.stones else "This sighting"),
            pictures=sorted(best.union(shown_in(answer.mixture))),
            in_view=in_view,
            progress=min(1, (self.time - answer.start) / _SHORT),
        )


def _divide(observations: Sequence[Observation]) -> Iterator[slice]:
    """Each stone's observations."""
    if sum(one.seconds or 0 for one in observations) < _SHORT:
        return
    sightings, first = list(segment(observations)), None
    for one, following in zip(sightings, [*sightings[1:], None], strict=False):
        first = one.observations.start if first is None else first
        if not following or following.start > one.end:
            yield slice(first, one.observations.stop)
            first = None


def _sighting(
    members: Sequence[Observation], manifest: Manifest, doubt: ReasonCode | None = None
) -> Sighting:
    """One stone's answer. It names frames by their numbers, which are their positions in the case too."""
    verdict = conclude(members, manifest, doubt=doubt, length=_SHORT)
    answer = verdict.answer
    best = _best(members, answer.classes[0].label if answer.classes else None)
    return Sighting(
        **dict(answer),
        file=0,
        start=round(members[0].start or 0, 3),
        end=round(members[-1].end or 0, 3),
        frames=[one.frame for one, weight in zip(members, verdict.weights, strict=True) if weight] or [best],
        shown=best,
        mixture=renumbered(verdict.mixture, [one.frame for one in members]),
    )


def _best(members: Sequence[Observation], leader: str | None) -> int:
    return max(members, key=lambda one: (one.leader == leader, *merit(one))).frame


def check_observations(observations: Sequence[Observation], manifest: Manifest) -> None:
    """Refuse what a `Procedure` with this model cannot have given out."""
    labels = {entry.label for entry in manifest.classes}

    def is_sound(one: Observation) -> bool:
        numbers = [*(one.logits or {}).values(), *one.shares.values(), one.area, one.sharpness, one.held]
        return (
            (one.logits.keys() == labels if one.logits is not None else bool(one.faults))
            and labels >= {*one.mixed, *one.shares}
            and all(abs(number) < _LARGEST for number in numbers)
            and min([one.frame, *one.shares.values()]) >= 0
            and all(np.isfinite(part).all() for part in (one.appearance, one.signature) if part is not None)
            and one.start is not None
            and one.time is not None
            and one.end is not None
            and 0 <= one.start <= one.time <= one.end < _LARGEST
        )

    def follows(one: Observation, two: Observation) -> bool:
        return two.frame == one.frame + 1 and (two.start or 0) >= (one.end or 0) - TICK

    sound = all(map(is_sound, observations)) and all(follows(*pair) for pair in pairwise(observations))
    if not (sound and _are_comparable(observations)):
        raise _damaged()


def _are_comparable(observations: Sequence[Observation]) -> bool:
    columns = [one.appearance for one in observations], [one.signature for one in observations]
    return all(len({part.shape for part in column if part is not None}) < 2 for column in columns)


def _damaged() -> InputError:
    return InputError("damaged", "The procedure's observations are damaged, or are not this model's.")


class Hints:
    """What would help. There is none for a scope that only travels, or for a fault that passes at once."""

    def __init__(self) -> None:
        self.current: Hint | None = None
        self._recent: deque[tuple[float, Hint | None]] = deque(maxlen=round(RATE * _HINT_SECONDS))
        self._view: FloatArray | None = None
        self._stone_at = -inf

    def add(self, analysis: FrameAnalysis, time: float) -> None:
        """Take a sample."""
        self._recent.append((time, need := self._need(analysis, time)))
        needs = [one for at, one in self._recent if time - at <= _HINT_SECONDS]
        if needs.count(need) > 2 / 3 * max(len(needs), 2):
            self.current = need
        elif needs.count(self.current) < len(needs) / 3:
            self.current = None

    def _need(self, analysis: FrameAnalysis, time: float) -> Hint | None:
        observation, stone, view = analysis.assessment.observation, analysis.stone, analysis.layout.view
        before, self._view = self._view, signature(analysis.frame, view).astype(np.float32)
        if stone or observation.logits:
            self._stone_at = time
        if before is None:
            return None
        # Murk hides a stone from the model, so it may be there still.
        recent = time - self._stone_at < SETTLED or self.current == "rinse"
        fault = next(iter(observation.faults), None)
        if fault is ReasonCode.BLURRED and recent and np.abs(self._view - before).mean() < _MOVING:
            return "rinse"
        if not (recent if stone is None else stone):  # it is None if the model has no stone finder
            return None
        if fault is ReasonCode.BLURRED:
            return "hold still"
        area = sum(cv2.contourArea(line.astype(np.float32)) for line in stone.polygons) if stone else inf
        far = area < _FAR * view.size**2 and not analysis.assessment.answer.prediction
        return "closer" if far or fault is ReasonCode.TOO_DARK else None


class Reference(ResultPart):
    label: str
    title: str
    image_url: str


class Still(ResultPart):
    """What the client holds with a frame's picture, to show it and to bring it back for the report."""

    frame: int
    text: list[Edges]  # what was erased from it
    crop: Box  # around the stone
    reference: Reference | None  # the one that speaks most for the frame's own answer


class Update(ResultPart):
    """What one frame changes. If it came too soon after the last sample, that is only the outline."""

    model: ModelInfo
    image: ImageSize
    stone_outline: list[list[tuple[int, int]]] | None
    hint: Hint | None
    since: int
    observations: list[Observation]  # each replaces the one with its `frame`
    still: Still | None  # if the frame became an observation
    stones: list[Stone] | None  # they replace all from `since` on
    text: list[Edges] | None  # where the video has had text so far


class Theatre:
    """One for each connection. `video` analyses the frames, which come to `answer` in their order."""

    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine, self._limits = engine, limits
        self.video = LiveVideo(engine, limits)
        self._procedure, self._hints, self._tracker = Procedure(engine.manifest), Hints(), OutlineTracker()

    def track(self, thumbnail: Source) -> Outline:
        """Where the last frame's stone lies in a newer one. It may be called while frames are answered."""
        return self._tracker.track(read_frame(thumbnail, _TRACKED))

    def resume(self, earlier: Sequence[Observation]) -> None:
        self._procedure = Procedure(self._engine.manifest, earlier)

    def answer(
        self, analysis: FrameAnalysis, time: float, *, keep: bool = False
    ) -> tuple[Update, Result | None]:
        """For a frame at `time`, in seconds from the start. A new observation's own result comes with it."""
        procedure, own, bounds = self._procedure, analysis.assessment, whole(analysis.frame)
        if time > (most := self._limits.video_seconds):
            raise InputError("too_large", f"The procedure is over the limit of {most} seconds.")
        if time <= procedure.time:
            raise InputError("bad_message", "Each frame's time must be later than the last one's.")
        changed, stones, result, still = list[Observation](), None, None, None
        if keep or procedure.is_due(time):
            changed = procedure.add(own.observation, own.answer.status, time, keep=keep)
            stones = procedure.stones()
            self._hints.add(analysis, time)
        if changed and changed[-1].time == time:
            result = self._engine.evidence(analysis, "none", "none")
            crop = analysis.stone.bounds if analysis.stone else analysis.layout.view.bounds
            still = Still(
                frame=changed[-1].frame, text=analysis.text, crop=crop, reference=self._reference(result)
            )
        outline = self._tracker.start(analysis.frame, analysis.stone or Outline())
        update = Update(
            model=model_info(self._engine.manifest),
            image=ImageSize(width=bounds.width, height=bounds.height),
            stone_outline=None if analysis.stone is None else outline.points(),
            hint=self._hints.current,
            since=procedure.since,
            observations=changed,
            still=still,
            stones=stones,
            text=self.video.text(analysis.frame.shape) if still else None,
        )
        return update, result

    def _reference(self, result: Result) -> Reference | None:
        if not (entry := next(iter(marked(result)), None)):
            return None
        manifest = self._engine.manifest
        (prototype,) = (one for one in manifest.prototypes if one.id == entry.id)
        return Reference(label=entry.label, title=manifest.title(prototype), image_url=entry.image_url)


_Edges = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]


class _RecordedStone(BaseModel):
    first: NonNegativeInt
    last: NonNegativeInt
    shown: NonNegativeInt  # its best frame, or one that was kept


class _RecordedStill(BaseModel):
    frame: NonNegativeInt
    text: list[_Edges]


class Record(BaseModel):
    """A procedure as the client has gathered it from the updates."""

    observations: list[Observation] = Field(max_length=500_000)  # over a day of samples that all differ
    stones: list[_RecordedStone] = Field(default=[], max_length=50_000)
    stills: list[_RecordedStill] = []  # one for each picture that comes with it
    text: list[_Edges] = []


class ProcedureCase(CaseBuilder):
    """The case of a procedure's one recording, which was never made. Its sightings are the stones."""

    def of(self, record: Record, pictures: Sequence[Source]) -> Case:
        file = self._file(record)
        if len(pictures) != len(record.stills):
            raise InputError(
                "damaged", "The procedure's record does not list the pictures that came with it."
            )
        pictured = to_picture([file])
        # A picture loses the text that was found in any frame.
        text = [list(box) for box in {*record.text, *(box for one in record.stills for box in one.text)}]
        for still, picture in zip(record.stills, pictures, strict=True):
            if (0, still.frame) in pictured and still.frame not in file.results:
                pixels = read_frame(picture, self._limits)
                self._text[pixels.shape] = sorted(text)
                analysis = self._engine.analyse(pixels, text=[list(box) for box in still.text])
                analysis = self._take(file, still.frame, analysis)
                jpeg = to_jpeg(analysis.frame, quality=92)
                self._pictures[0, still.frame] = Picture(
                    jpeg, analysis.layout.view, file.results[still.frame]
                )
        self.files.append(file)
        return self.conclude()

    def _file(self, record: Record) -> ObservedFile:
        seen, manifest = record.observations, self._engine.manifest
        if not seen:
            raise InputError("empty", "The procedure has no frames.")
        check_observations(seen, manifest)
        edges = [frame for stone in record.stones for frame in (stone.first, stone.shown, stone.last)]
        duration = seen[-1].end or 0
        in_order = edges == sorted(edges) and max(edges, default=0) < len(seen)
        if seen[0].frame or not in_order or duration > self._limits.video_seconds:
            raise _damaged()
        return ObservedFile(
            name="0",
            observations=seen,
            recording=Recording(file=0, duration=round(duration, 3), rate=None),
            sightings=[
                _sighting(seen[one.first : one.last + 1], manifest).model_copy(update={"shown": one.shown})
                for one in record.stones
            ],
        )
