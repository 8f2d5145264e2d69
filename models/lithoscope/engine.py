"""A loaded bundle at work on decoded frames. Serving and export both go through it."""

from dataclasses import dataclass

from lithoscope.arrays import Pixels
from lithoscope.assessment import Assessment, assess
from lithoscope.bundle import DECODER, FAMILIARITY, GRAPH, Bundle
from lithoscope.drawing.canvas import to_png
from lithoscope.drawing.generated import Painter
from lithoscope.drawing.sheet import draw_sheet
from lithoscope.explanation import Detail, explain
from lithoscope.familiarity import Familiarity
from lithoscope.geometry import Box, whole
from lithoscope.observation import Reading, observe
from lithoscope.result import Answer, Result
from lithoscope.runtime import Device, Network
from lithoscope.tiling import InputKind, Layout, Tile, lay_tiles
from lithoscope.view import View


@dataclass(frozen=True)
class Look:
    """A frame that has been decided, but not yet explained."""

    frame: Pixels
    layout: Layout
    assessment: Assessment

    @property
    def used(self) -> list[tuple[Tile, Reading]]:
        """The tiles that count, with their readings."""
        parts = zip(self.layout.tiles, self.assessment.readings, self.assessment.faults, strict=True)
        return [(tile, reading) for tile, reading, fault in parts if not fault]


class Engine:
    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.network = Network(bundle.files[GRAPH], device)
        self._familiarity = Familiarity.from_json(bundle.files[FAMILIARITY])
        decoder = bundle.files.get(DECODER)
        self.painter = Painter(decoder, demo=self.manifest.demo) if decoder else None

    def look(self, frame: Pixels, *, roi: Box | None = None, kind: InputKind = "auto") -> Look:
        layout = lay_tiles(frame, self.manifest.preprocessing, roi=roi, kind=kind)
        readings = observe(layout.tiles, self.network, self.manifest)
        assessment = assess(readings, layout.lattice, whole(frame), self.manifest, self._familiarity)
        return Look(frame, layout, assessment)

    def explain(self, look: Look, *, descriptors: Detail = "top", overlays: Detail = "top") -> Result:
        return explain(
            look.frame,
            look.layout,
            look.assessment,
            self.network,
            self.manifest,
            descriptors=descriptors,
            overlays=overlays,
        )

    def sheet(self, look: Look, *, answer: Answer | None = None, note: str = "") -> bytes:
        """The explanation sheet as PNG. For a mixed stone it shows prototypes of several classes."""
        result = self.explain(look, descriptors="all" if look.assessment.mixture else "top", overlays="none")
        return self.sheet_of(look.frame, look.layout.view, result, answer=answer, note=note)

    def sheet_of(
        self, frame: Pixels, view: View, result: Result, *, answer: Answer | None = None, note: str = ""
    ) -> bytes:
        """The sheet for a result that is at hand."""
        return to_png(draw_sheet(frame, view, result, self.bundle, answer=answer, note=note))
