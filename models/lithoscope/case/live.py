"""The answer for live video: the newest frame's own, unless the last few together give cause for doubt.

The past can only add doubt. An answer is `ok` if every frame behind it was, by itself, and for the same
class. So no `ok` is carried onto another stone, even where the change goes unseen.
"""

import threading
from collections import deque

from lithoscope.decide.assessment import Assessment
from lithoscope.decide.sightings import is_other_surface
from lithoscope.decide.verdict import conclude
from lithoscope.engine import Engine, FrameAnalysis
from lithoscope.explain.evidence import Detail
from lithoscope.limits import Limits
from lithoscope.media.sources import Source, read_frame
from lithoscope.observe.text import Edges, TextFinder
from lithoscope.result import ReasonCode, Result
from lithoscope.wording.frame import with_summary

FRAMES = 5
SECONDS = 2.0


class LiveVideo:
    """One for each stream. Several frames may be analysed at once, but are answered in their order."""

    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine, self._limits = engine, limits
        self._text, self._finding_text = TextFinder(), threading.Lock()
        self._recent: deque[tuple[float, Assessment]] = deque(maxlen=FRAMES)

    def analyse(self, image: Source) -> FrameAnalysis:
        with self._engine.stage("decode"):
            pixels = read_frame(image, self._limits)
        with self._engine.stage("look"), self._finding_text:
            text = self._text.add(pixels)
        return self._engine.analyse(pixels, text=text)

    def text(self, shape: tuple[int, ...]) -> list[Edges]:
        """All the text that is known in frames of this shape."""
        with self._finding_text:
            return self._text.boxes(shape)

    def forget(self) -> None:
        self._recent.clear()

    def answer(self, analysis: FrameAnalysis, moment: float, descriptors: Detail) -> Result:
        """The result for a frame seen at `moment`, in seconds. Its scores and evidence are its own."""
        newest, manifest, recent = analysis.assessment, self._engine.manifest, self._recent
        if recent and not _continues(recent[-1][1], newest):
            self.forget()
        recent.append((moment, newest))
        while moment - recent[0][0] > SECONDS:
            recent.popleft()
        result = self._engine.evidence(analysis, descriptors, "none")
        if result.prediction:
            doubt = None if all(past.answer.prediction for _, past in recent) else ReasonCode.CLOSE_CALL
            together = conclude([past.observation for _, past in recent], manifest, doubt=doubt).answer
            if not together.prediction:
                plausible = list(dict.fromkeys([*result.plausible, *together.plausible]))
                result = result.model_copy(
                    update=dict(together) | {"classes": result.classes, "plausible": plausible}
                )
        return with_summary(result, manifest, live=True)


def _continues(before: Assessment, now: Assessment) -> bool:
    one, two = before.observation.appearance, now.observation.appearance
    return (
        bool(before.used and now.used)
        and one is not None
        and two is not None
        and not is_other_surface(one, two)
    )
