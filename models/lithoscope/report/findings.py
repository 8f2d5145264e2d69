"""An answer with its pictures, and the page that shows them: as a sheet (PNG) or as a report (PDF).

The words are the summary's, and `layout.typ` places them. Nothing here looks at a frame anew.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import numpy as np

from lithoscope.bundle.folder import Bundle
from lithoscope.case.case import Case, Picture
from lithoscope.drawing.canvas import square_from_png
from lithoscope.drawing.overlay import HeatmapPainter, Scene, ramp
from lithoscope.engine import Engine, FrameAnalysis
from lithoscope.image.arrays import Pixels
from lithoscope.image.geometry import Box, around, clip, rescale, resize, square_inside, whole
from lithoscope.image.outline import Outline
from lithoscope.report.identifiers import ANONYMOUS, Identifiers
from lithoscope.report.typesetting import PDF, SHEET, Medium, embed, typeset
from lithoscope.result import DESCRIPTORS, CaseResult, Component, Evidence, Result, marked, summary_of
from lithoscope.summary import ComponentSummary

TITLE = "Lithoscope preliminary report"
_NO_PICTURE = "No picture can be shown: the images behind this answer are no longer at hand."
_FRAME, _HEATMAP, _SIGHTING, _SIGHTED_MATCH = 230, 96, 100, 48  # the sides of the pictures, in points
_MATCH = {1: 100, 2: 100, 3: 80}  # by the number of marks
_COMPONENT = 80
_LEGEND = 30, 6  # the colour scale's width and height
_AROUND_STONE = 1.1  # a heatmap's side, over the stone's

Json = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Findings:
    result: Result | CaseResult
    bundle: Bundle
    shown: Picture | None  # None if no pixels are left
    sighting_picture: Callable[[int], Picture | None] = lambda _: None
    pictures: Mapping[int, Picture] = field(default_factory=dict)  # a component's is under its `shown`

    @classmethod
    def of_frame(cls, engine: Engine, analysis: FrameAnalysis, result: Result) -> Self:
        return cls(result, engine.bundle, Picture(analysis.frame, analysis.layout.view, result))

    @classmethod
    def of_case(cls, engine: Engine, case: Case) -> Self:
        return cls(case.result, engine.bundle, case.shown, case.sighting_picture, case.pictures)

    def sheet(self, identifiers: Identifiers = ANONYMOUS) -> bytes:
        return typeset(_Page(self, SHEET).describe(identifiers), SHEET)

    def pdf(self, identifiers: Identifiers = ANONYMOUS) -> bytes:
        return typeset(_Page(self, PDF).describe(identifiers), PDF)


class _Page:
    """The data of `layout.typ`."""

    def __init__(self, findings: Findings, medium: Medium) -> None:
        self._findings, self._medium = findings, medium
        self._omitted: list[str] = []
        self._explained: set[str] = set()  # the types whose evidence is on the page

    def describe(self, identifiers: Identifiers) -> Json:
        result, shown = self._findings.result, self._findings.shown
        summary, case = summary_of(result), result if isinstance(result, CaseResult) else None
        recordings = self._recordings(case) if case and case.recordings else None
        # Paper is kept to a page, so there the sightings' evidence stands for that of their best frame.
        brief = self._medium is PDF and case and recordings and recordings["pictured"] and _is_sighted(case)
        entries = marked(shown.result) if shown and not brief else []
        self._explained |= {entry.label for entry in entries}
        lacking = case and {component.label for component in case.mixture} - self._explained
        # The last notice counts the files that could not be read at all.
        notices = [*self._bounded(summary.notices[:-1], "Warnings"), *summary.notices[-1:]]
        return {
            "title": TITLE,
            "demo": summary.demo,
            "facts": [dict(fact) for fact in identifiers.facts],
            "notices": notices,
            "status": result.status,
            "lead": summary.lead,
            "heading": summary.heading,
            "record": summary.record,
            "probabilities": [dict(probability) for probability in summary.probabilities],
            "words": [*summary.statements, *summary.advice, *(self._unread(case) if case else [])],
            "frame": shown and self._frame(shown, entries, _FRAME),
            "caption": self._caption(),
            "components": self._components(case.mixture, summary.components) if case and lacking else [],
            "recordings": recordings,
            "heatmaps": self._heatmaps(shown, entries, _HEATMAP) if shown and entries else None,
            "evidence": f"What the marked places{' of the frame at the top' * bool(recordings)} resemble",
            "matches": [self._match(shown, entry, _MATCH[len(entries)]) for entry in entries]
            if shown
            else [],
            "details": self._details(shown, entries) if shown and entries else None,
            "omitted": self._omitted,
            "model": summary.model,
        }

    def _bounded(self, rows: Sequence[T], name: str) -> Sequence[T]:
        if (more := len(rows) - self._medium.rows) > 0:
            self._omitted.append(f"{name} not listed here: {more}. The JSON has all.")
        return rows[: self._medium.rows]

    def _unread(self, case: CaseResult) -> Sequence[str]:
        pairs = zip(case.frames, summary_of(case).frames, strict=True)
        lines = [f"{words.name}: {words.statement}" for frame, words in pairs if frame.frame is None]
        return self._bounded(lines, "Unread files")

    def _caption(self) -> str | None:
        """The part that the shown frame has in its case."""
        case, shown = self._findings.result, self._findings.shown
        if not shown:
            return _NO_PICTURE
        if not (isinstance(case, CaseResult) and case.shown):
            return None
        frame, own = summary_of(case).frames[case.shown.index], summary_of(shown.result)
        return " ".join([f"Shown: {frame.name}.", frame.statement, own.alone, *own.statements])

    def _recordings(self, case: CaseResult) -> Json:
        summary, pictured, listed = summary_of(case), [], []
        for index, (sighting, words) in enumerate(zip(case.sightings, summary.sightings, strict=True)):
            row: Json = {
                "title": f"{words.name}, {words.span}",
                "brief": words.brief,
                "status": sighting.status,
            }
            if not (picture := self._findings.sighting_picture(index)):
                listed.append(row | {"words": _given(words.doubt, words.record)})
                continue
            row["words"] = _given(*words.statements, *words.advice, words.record)
            if components := self._components(sighting.mixture, words.components):
                self._explained |= {component.label for component in sighting.mixture}
                pictured.append(row | {"components": components})
                continue
            first = marked(picture.result)[:1]
            self._explained |= {entry.label for entry in first}
            shows = {
                "frame": self._frame(picture, first, _SIGHTING),
                "heatmaps": self._heatmaps(picture, first, _SIGHTING) if first else None,
                "caption": summary.frames[sighting.shown].name,
                "matches": [self._match(picture, entry, _SIGHTED_MATCH) for entry in first],
            }
            pictured.append(row | shows)
        return {
            "note": summary.sightings_note,
            "timelines": self._bounded(_timelines(case), "Recordings"),
            "pictured": pictured,
            "listed": self._bounded(listed, "Sightings"),
        }

    def _components(self, mixture: Sequence[Component], texts: Sequence[ComponentSummary]) -> list[Json]:
        """Each type of a mixed stone on a frame of its own, beside the reference that speaks most for it."""
        cells = []
        for component, words in zip(mixture, texts, strict=True):
            if component.shown is None or not (picture := self._findings.pictures.get(component.shown)):
                continue
            label, result = component.label, picture.result
            entry = max(
                (e for e in result.prototypes if e.label == label), key=lambda e: e.contributions[label]
            )
            entry = entry.model_copy(update={"mark": None})  # a letter would be of another frame's evidence
            parts = [box for part in result.mixture if part.label == label for box in part.boxes]
            cell = {"name": words.title, "where": words.where, "later": component.later}
            shows = self._heatmaps(picture, [entry], _COMPONENT, parts)
            cells.append(cell | shows | {"match": self._match(picture, entry, _COMPONENT)})
        return cells

    def _frame(self, picture: Picture, entries: list[Evidence], side: int) -> Json:
        """The field of view, with the stone's outline, those of the summary and the boxes of `entries`."""
        scene = Scene.of(picture.pixels, picture.view, picture.view.bounds, side * self._medium.density)
        outlines = [(part.kind, part.text, part.box) for part in summary_of(picture.result).outlines]
        boxes = [*outlines, *(("mark", entry.mark, entry.box) for entry in entries)]
        placed = [(kind, text, scene.place(box)) for kind, text, box in boxes]
        return self._figure(scene.outlined(scene.picture, _stone(picture.result)), placed)

    def _heatmaps(
        self, picture: Picture, entries: list[Evidence], side: int, parts: Sequence[Box] = ()
    ) -> Json:
        """The stone from close by: in its true colour with these `parts`, and under each entry's heatmap."""
        result, stone, density = picture.result, _stone(picture.result), self._medium.density
        part = clip(stone.bounds, entries[0].heatmap.box) if stone else entries[0].heatmap.box
        part = around([part, *(entry.box for entry in entries)])
        square = square_inside(
            part, round(_AROUND_STONE * max(part.width, part.height)), whole(picture.pixels)
        )
        scene = Scene.of(picture.pixels, picture.view, around([part, square]), side * density)
        painter, summary = HeatmapPainter(scene, stone, result.prototypes), summary_of(result)
        return {
            "plain": self._figure(scene.picture, [("part", None, scene.place(box)) for box in parts]),
            "maps": [
                {
                    "figure": self._figure(
                        painter.paint(one.heatmap), [("mark", one.mark, scene.place(one.box))]
                    ),
                    "caption": f"Heatmap {one.mark}",
                }
                for one in entries
            ],
            "legend": {
                "ramp": self._figure(ramp(*(density * length for length in _LEGEND))),
                "start": summary.scale_start.text,
                "end": summary.scale.text,
            },
        }

    def _match(self, picture: Picture, entry: Evidence, side: int) -> Json:
        """This region looks like that reference."""
        words, bundle = summary_of(picture.result).references[entry.id], self._findings.bundle
        size = side * self._medium.density
        (file,) = (prototype.picture for prototype in bundle.manifest.prototypes if prototype.id == entry.id)
        inner = [("mark", None, rescale(entry.box, words.crop, size))] if words.crop != entry.box else []
        return {
            "mark": entry.mark,
            "caption": f"{words.extent.capitalize()} {entry.mark}",
            "region": self._figure(picture.view.cut(picture.pixels, words.crop, size)[0], inner),
            "reference": self._figure(resize(square_from_png(bundle.files[file]), size, size)),
            "title": words.title,
            "sentence": entry.sentence or words.title,
            "against": entry.against,
        }

    def _details(self, picture: Picture, entries: list[Evidence]) -> Json:
        """The numbers behind the matches."""
        summary, columns, notes = summary_of(picture.result), [], []
        for entry in entries:
            words, pair = summary.references[entry.id], entry.descriptors
            sets = {"local": (pair.local, words.local), "global": (pair.global_, words.global_)}
            bars = {
                name: [
                    {"kind": kind, "value": getattr(values, name), "text": texts[name]}
                    for kind, (values, texts) in sets.items()
                    if values and texts
                ]
                for name in DESCRIPTORS
            }
            columns.append(
                {
                    "mark": entry.mark,
                    "numbers": [dict(one) for one in (words.contribution, *words.details)],
                    "bars": bars,
                }
            )
            notes.append(words.note)
        if len(set(notes)) > 1:
            notes = [f"{entry.mark}: {note}" for entry, note in zip(entries, notes, strict=True)]
        return {"columns": columns, "words": _given(summary.runner_up, *dict.fromkeys(notes))}

    def _figure(self, pixels: Pixels, boxes: Sequence[tuple[str, str | None, Box]] = ()) -> Json:
        """A picture and the boxes to draw on it, in points."""

        def in_points(box: Box) -> Json:
            return {name: length / self._medium.density for name, length in clip(box, whole(pixels))}

        outlines = [in_points(box) | {"kind": kind, "text": text} for kind, text, box in boxes]
        return in_points(whole(pixels)) | {"svg": embed(pixels), "boxes": outlines}


def _stone(result: Result) -> Outline:
    return Outline(tuple(np.array(polygon, float) for polygon in result.stone_outline or ()))


def _is_sighted(case: CaseResult) -> bool:
    """Whether the shown frame is a video's, and was not chosen by the caller."""
    return not case.shown or not (case.shown.result or case.frames[case.shown.index].time is None)


def _timelines(case: CaseResult) -> list[Json]:
    """Times are shares of the recording's length."""
    timelines = []
    for recording, words in zip(case.recordings, summary_of(case).recordings, strict=True):
        length = recording.duration or 1
        first, last = (case.stretch.start, case.stretch.end) if case.stretch else (0, length)
        spans = [
            {"start": one.start / length, "end": one.end / length, "status": one.status, "number": str(n)}
            for n, one in enumerate(case.sightings, 1)
            if one.file == recording.file
        ]
        timelines.append(
            {
                "name": f"{words.name}, {words.duration}",
                "seen": {"start": first / length, "end": last / length},
                "ticks": [{"at": tick.value / length, "text": tick.text} for tick in words.ticks],
                "spans": spans,
            }
        )
    return timelines


def _given(*texts: str | None) -> list[str]:
    return [text for text in texts if text]
