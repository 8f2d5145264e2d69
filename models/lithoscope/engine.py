"""A loaded bundle at work on decoded frames. Serving and export both go through it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Literal

from lithoscope.bundle.folder import DECODER, FINDER, GRAPH, OOD_DETECTOR, Bundle
from lithoscope.bundle.session import Device, Network
from lithoscope.decide.advice import advise_on_region
from lithoscope.decide.assessment import Assessment, assess
from lithoscope.decide.ood import OodDetector
from lithoscope.drawing.generated import PrototypeRenderer
from lithoscope.explain.evidence import Detail, Explanation
from lithoscope.explain.references import References
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import Pixels
from lithoscope.image.geometry import Box, intersect, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.inference import TileOutput, cells_outline, measure
from lithoscope.observe.stone import StoneFinder
from lithoscope.observe.text import Edges, erase_text, find_text
from lithoscope.observe.tiling import InputKind, Layout, Tile, lay_tiles
from lithoscope.result import Result
from lithoscope.wording.frame import with_summary

Stage = Literal["decode", "look", "explain"]  # as the service's log names them; `look` is `analyse`
# Entered around each stage of the work. It may time the stage, or raise to end the work. Stages may nest.
StageHook = Callable[[Stage], AbstractContextManager[object]]


@dataclass(frozen=True)
class FrameAnalysis:
    """A frame that has been decided, but not yet explained."""

    frame: Pixels  # without its text and honeycomb, so never to be analysed again
    layout: Layout
    assessment: Assessment
    roi: Box | None
    text: list[Edges]  # what was erased
    stone: Outline | None = None  # None if the model has no stone finder

    @property
    def used(self) -> list[tuple[Tile, TileOutput]]:
        """The tiles that count, with the network's outputs for them."""
        parts = zip(self.layout.tiles, self.assessment.outputs, self.assessment.faults, strict=True)
        return [(tile, output) for tile, output, fault in parts if not fault]


class Engine:
    def __init__(self, bundle: Bundle, device: Device, hook: StageHook = nullcontext) -> None:
        self.stage = hook
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.family = family_of(bundle.manifest)
        self.network = Network(bundle.files[GRAPH], device)
        self.finder = StoneFinder(bundle.files[FINDER], device) if FINDER in bundle.files else None
        self.ood = OodDetector.from_json(bundle.files[OOD_DETECTOR])
        self._references = References(bundle, self.network) if self.manifest.cues else None
        decoder = bundle.files.get(DECODER)
        self.renderer = PrototypeRenderer(decoder, demo=self.manifest.demo) if decoder else None

    def analyse(
        self,
        frame: Pixels,
        *,
        roi: Box | None = None,
        kind: InputKind = "auto",
        text: list[Edges] | None = None,
    ) -> FrameAnalysis:
        """`text` is where a recording has text. Without it, the frame is searched as a still."""
        with self.stage("look"):
            text = find_text(frame) if text is None else text
            preprocessing, find = self.manifest.preprocessing, self.finder.find if self.finder else None
            layout = lay_tiles(erase_text(frame, text), preprocessing, roi=roi, kind=kind, find_stone=find)
            maps = self.network.run([tile.seen for tile in layout.tiles])
            assessment = assess(measure(layout, maps, self.network, self.manifest), self.manifest, self.ood)
            if roi is not None:
                assessment = replace(assessment, answer=advise_on_region(assessment.answer, self.manifest))
        stone = layout.stone
        if stone is None and preprocessing.finds_stone:
            stone = cells_outline(assessment.outputs, layout.lattice)
        roi = roi and intersect(roi, whole(frame))
        return FrameAnalysis(layout.frame, layout, assessment, roi, text, stone)

    def explain(
        self, analysis: FrameAnalysis, *, descriptors: Detail = "top", overlays: Detail = "top"
    ) -> Result:
        with self.stage("explain"):
            return with_summary(self.evidence(analysis, descriptors, overlays), self.manifest)

    def evidence(self, analysis: FrameAnalysis, descriptors: Detail, overlays: Detail) -> Result:
        """The result without its summary."""
        with self.stage("explain"):
            seen = analysis.frame, analysis.layout, analysis.assessment
            explanation = Explanation(*seen, analysis.stone, self.network, self.manifest, self._references)
            return explanation.result(descriptors, overlays).model_copy(update={"roi": analysis.roi})
