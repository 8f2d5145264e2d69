"""A model as the service and the `pacs` commands use it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import BinaryIO

from lithoscope.bundle.session import Device
from lithoscope.case.case import Case, CaseBuilder, Show, classify_case
from lithoscope.case.live import LiveVideo
from lithoscope.case.theatre import ProcedureCase, Record, Theatre
from lithoscope.classifier import Classifier, load_engine
from lithoscope.decide.verdict import model_info
from lithoscope.drawing.canvas import to_png
from lithoscope.engine import StageHook
from lithoscope.explain.evidence import Detail
from lithoscope.limits import Limits
from lithoscope.media.preview import read_frames, shrink
from lithoscope.media.sources import Source
from lithoscope.media.stretch import Time
from lithoscope.observe.tiling import InputKind
from lithoscope.report.findings import Findings


class ServedModel(Classifier):
    """A classifier that also shows its bundle. `hook` is entered around each stage of the work."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None,
        device: Device,
        limits: Limits,
        hook: StageHook = nullcontext,
    ) -> None:
        engine = load_engine(folder, device, hook)
        super().__init__(engine, limits)
        self.manifest, self.info = engine.manifest, model_info(engine.manifest)
        self.files = engine.bundle.files
        self.renderer = engine.renderer  # None unless the prototypes are generated
        self.prototype_weights: list[float] = engine.family.weights.tolist()

    def frame_findings(
        self, image: Source, *, roi: Sequence[int] | None, input: InputKind, frame: int | None
    ) -> Findings:
        analysis = self._analyse(image, roi, input, frame)
        return Findings.of_frame(self._engine, analysis, self._engine.explain(analysis, overlays="none"))

    def case_findings(self, case: Case) -> Findings:
        return Findings.of_case(self._engine, case)

    def classify_named(
        self,
        files: Iterable[tuple[str, Source]],
        *,
        descriptors: Detail,
        overlays: Detail,
        show: Show | None = None,
        start: Time = None,
        end: Time = None,
    ) -> Case:
        """A case's result, with the pictures for its reports."""
        explain = partial(self._engine.explain, descriptors=descriptors, overlays=overlays)
        with self._engine.stage("decode"):
            return classify_case(self._engine, files, self._limits, explain, show, start=start, end=end)

    def open_case(self) -> CaseBuilder:
        """For a caller that decides by itself which files belong together."""
        return CaseBuilder(self._engine, self._limits, partial(self._engine.explain, overlays="none"))

    def open_stream(self) -> LiveVideo:
        return LiveVideo(self._engine, self._limits)

    def open_theatre(self) -> Theatre:
        return Theatre(self._engine, self._limits)

    def procedure_case(self, record: Record, pictures: Sequence[Source], *, described: bool) -> Case:
        explain = partial(self._engine.explain, descriptors="top" if described else "none", overlays="none")
        return ProcedureCase(self._engine, self._limits, explain).of(record, pictures)

    def check_device(self) -> str | None:
        """Why the device cannot run the model, or None if it can. It quotes no patient's image."""
        finder = self._engine.finder
        return self._engine.network.graph.check() or (finder.graph.check() if finder else None)


def frame_pngs(
    stream: BinaryIO, numbers: set[int], longest: int | None, limits: Limits
) -> Iterator[tuple[int, bytes]]:
    """Those frames of a file, in order, each shrunk to the `longest` side."""
    for number, pixels in read_frames(stream, numbers, limits):
        yield number, to_png(shrink(pixels, longest))
