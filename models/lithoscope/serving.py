"""What the service may use of the library, beside the public names, `result`, `limits` and `stones`.

It is internal, like the folders behind it. An import rule keeps the service out of those.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import BinaryIO

from lithoscope.bundle import manifest as manifest_schema
from lithoscope.bundle.session import Device
from lithoscope.classifier import Classifier, load_engine, parse_roi
from lithoscope.drawing.canvas import from_png, to_png
from lithoscope.drawing.generated import PrototypeRenderer
from lithoscope.engine import FrameAnalysis, StageHook
from lithoscope.explain.evidence import Detail, image_url
from lithoscope.families.registry import FAMILIES
from lithoscope.findings import Figure, Findings
from lithoscope.frame.decision import model_info
from lithoscope.frame.tiling import InputKind
from lithoscope.image.geometry import Box
from lithoscope.io.atomic import atomic_write, sync_folder
from lithoscope.io.dates import read_date
from lithoscope.io.dicom import patient_of, read_header
from lithoscope.io.formats import Kind, sniff_stream
from lithoscope.io.preview import read_frames, shrink
from lithoscope.io.raster import decoder_errors
from lithoscope.io.sources import File, Source, opened
from lithoscope.io.spelling import bare, fold, tidy
from lithoscope.io.stretch import Time, parse_stretch
from lithoscope.io.study import study_fields
from lithoscope.io.terminal import console, printable, warn
from lithoscope.io.video import is_video
from lithoscope.io.workload import Workload, workload
from lithoscope.limits import Limits
from lithoscope.multiframe.case import Case, Show, classify_case
from lithoscope.multiframe.pictures import SightingPicture
from lithoscope.multiframe.recall import StoredFrame, stored_frames
from lithoscope.multiframe.smoothing import TemporalSmoother
from lithoscope.phantoms.files import phantom_jpeg
from lithoscope.result import CaseFrame
from lithoscope.wording.answer import in_words
from lithoscope.wording.case import with_case_summary

__all__ = [
    "FAMILIES",
    "Box",
    "Case",
    "Detail",
    "Device",
    "Figure",
    "File",
    "Findings",
    "FrameAnalysis",
    "InputKind",
    "PrototypeRenderer",
    "ServedModel",
    "Show",
    "SightingPicture",
    "StoredFrame",
    "TemporalSmoother",
    "Workload",
    "atomic_write",
    "bare",
    "console",
    "decoder_errors",
    "fold",
    "frame_pngs",
    "from_png",
    "image_url",
    "in_words",
    "is_dicom",
    "is_video",
    "manifest_schema",
    "opened",
    "parse_roi",
    "parse_stretch",
    "patient_of",
    "phantom_jpeg",
    "printable",
    "read_date",
    "read_header",
    "stored_frames",
    "study_fields",
    "sync_folder",
    "tidy",
    "to_png",
    "warn",
    "with_case_summary",
    "workload",
]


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
        return Findings.of_frame(self._engine, analysis, self._engine.explain_for_sheet(analysis))

    def case_findings(self, case: Case) -> Findings:
        return Findings.of_case(self._engine, case)

    def classify_named(
        self,
        files: Iterable[tuple[str, Source]],
        *,
        descriptors: Detail,
        overlays: Detail,
        earlier: Iterable[CaseFrame] = (),
        show: Show | None = None,
        start: Time = None,
        end: Time = None,
    ) -> Case:
        """A case's result, and its sheet on demand. `earlier` frames count too, without their pixels."""
        explain = partial(self._engine.explain, descriptors=descriptors, overlays=overlays)
        with self._engine.stage("decode"):
            return classify_case(
                self._engine, files, self._limits, explain, earlier, show, start=start, end=end
            )

    def open_stream(self) -> TemporalSmoother:
        """What is remembered of one live video."""
        return TemporalSmoother(self._engine)

    def analyse_live(self, image: Source) -> FrameAnalysis:
        """What a `TemporalSmoother` takes. Several frames of a stream may be analysed at once."""
        return self._analyse(image, None, "auto", None)

    def check_device(self) -> str | None:
        """Why the device cannot run the model, or None if it can. It quotes no patient's image."""
        return self._engine.network.check()


def is_dicom(stream: BinaryIO) -> bool:
    return sniff_stream(stream) is Kind.DICOM


def frame_pngs(
    stream: BinaryIO, numbers: set[int], longest: int | None, limits: Limits
) -> Iterator[tuple[int, bytes]]:
    """Those frames of a file, in order, each shrunk to the `longest` side."""
    for number, pixels in read_frames(stream, numbers, limits):
        yield number, to_png(shrink(pixels, longest))
