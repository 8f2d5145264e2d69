"""The Python interface: `load` a model, then `classify`."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, get_args

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.bundle.session import Device
from lithoscope.case.case import Picture, classify_case
from lithoscope.engine import Engine, FrameAnalysis, StageHook
from lithoscope.errors import InputError
from lithoscope.explain.evidence import Detail
from lithoscope.image.geometry import Box
from lithoscope.limits import Limits
from lithoscope.media.sources import Source, read_frame
from lithoscope.media.stretch import Time
from lithoscope.observe.field_of_view import find_view
from lithoscope.observe.honeycomb import remove_honeycomb
from lithoscope.observe.text import erase_text, find_text
from lithoscope.observe.tiling import InputKind
from lithoscope.report.findings import Findings
from lithoscope.result import CaseResult, Result
from lithoscope.wording.frame import with_summary


class Classifier:
    """A loaded model; get one from `load`. Safe to call from several threads."""

    def __init__(self, engine: Engine, limits: Limits) -> None:
        self._engine = engine
        self._limits = limits

    @property
    def device(self) -> str:
        """The device really in use: "cpu" or "cuda"."""
        return self._engine.network.graph.device

    def classify(
        self,
        image: Source,
        *,
        descriptors: Detail = "top",
        overlays: Detail = "top",
        roi: Sequence[int] | None = None,
        input: InputKind = "auto",
        frame: int | None = None,
    ) -> Result:
        """Classify a path, the bytes of a file, a binary file, or a height × width × 3 uint8 RGB array.

        The options are those of `POST /classify`; `roi` is (x, y, width, height).
        Raises `InputError` if the image or an option cannot be used.
        """
        _check_choices(Detail, descriptors=descriptors, overlays=overlays)
        _check_choices(InputKind, input=input)
        analysis = self._analyse(image, roi, input, frame)
        return self._engine.explain(analysis, descriptors=descriptors, overlays=overlays)

    def classify_case(
        self,
        files: Iterable[Source] | Source,
        *,
        descriptors: Detail = "top",
        overlays: Detail = "none",
        start: Time = None,
        end: Time = None,
    ) -> CaseResult:
        """One answer for several views of a stone: stills, multi-frame files and videos.

        `start` and `end`, in seconds, ask about that stretch of one video alone.
        """
        _check_choices(Detail, descriptors=descriptors, overlays=overlays)
        single = isinstance(files, str | bytes | os.PathLike) or hasattr(files, "read")
        sources: Any = [files] if single or getattr(files, "ndim", 0) == 3 else files
        named = (
            (Path(source).name if isinstance(source, str | os.PathLike) else str(position), source)
            for position, source in enumerate(sources)
        )
        explain = partial(self._engine.explain, descriptors=descriptors, overlays=overlays)
        return classify_case(self._engine, named, self._limits, explain, start=start, end=end).result

    def sheet(self, image: Source, result: Result, *, frame: int | None = None) -> bytes:
        """The explanation sheet, as PNG, for an image and the result that this model gave for it."""
        pixels = read_frame(image, self._limits, frame)
        if result.model.id != self._engine.manifest.id:
            raise InputError("bad_argument", "The result comes from another model.")
        if (result.image.height, result.image.width) != pixels.shape[:2]:
            raise InputError("bad_argument", "The result is for an image of another size.")
        pixels = remove_honeycomb(erase_text(pixels, find_text(pixels)))
        result = with_summary(result, self._engine.manifest)
        return Findings(result, self._engine.bundle, Picture(pixels, find_view(pixels), result)).sheet()

    def _analyse(
        self, image: Source, roi: Sequence[int] | None, kind: InputKind, frame: int | None
    ) -> FrameAnalysis:
        region = None if roi is None else parse_roi(roi)
        with self._engine.stage("decode"):
            pixels = read_frame(image, self._limits, frame)
        return self._engine.analyse(pixels, roi=region, kind=kind)


def load(
    model: str | os.PathLike[str] | None = None, *, device: Device = "auto", limits: Limits | None = None
) -> Classifier:
    """Open the bundle in the folder `model`, or the demo. Raises `BundleError` or `DeviceError`."""
    return Classifier(load_engine(model, device), limits or Limits())


def load_engine(
    model: str | os.PathLike[str] | None, device: Device, hook: StageHook = nullcontext
) -> Engine:
    return Engine(read_bundle(DEMO if model is None else Path(model)), device, hook)


def parse_roi(roi: str | Sequence[int]) -> Box:
    try:
        x, y, width, height = (int(value) for value in (roi.split(",") if isinstance(roi, str) else roi))
        if min(width, height) < 1 or max(abs(x), abs(y), width, height) >= 2**30:
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            "bad_roi", "roi must be four whole numbers, x,y,width,height, with a positive width and height."
        ) from None
    return Box(x=x, y=y, width=width, height=height)


def _check_choices(choices: Any, **arguments: str) -> None:
    for name, value in arguments.items():
        if value not in get_args(choices):
            raise InputError("bad_argument", f"{name} must be one of: {', '.join(get_args(choices))}.")
