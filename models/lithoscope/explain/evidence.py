"""Turn a frame's assessment into the full result: every prototype, where it looked, and why."""

import base64
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Literal
from urllib.parse import quote

import numpy as np

from lithoscope.bundle.manifest import Manifest, PrototypeInfo
from lithoscope.bundle.session import Network
from lithoscope.decide.assessment import Assessment
from lithoscope.drawing.overlay import overlay_pngs
from lithoscope.explain.boxes import evidence_box, peak_box, with_marks
from lithoscope.explain.cues import SplitTile
from lithoscope.explain.descriptors import agreement, describe, local_descriptors, named
from lithoscope.explain.references import Change, References
from lithoscope.explain.sentences import SIDE, Appearance, appearance, compare, leading_cue, weighty_cues
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import Box, Lattice, clip, coverage, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import corners, polygon_mask
from lithoscope.observe.inference import merge_heatmaps, merge_maps
from lithoscope.observe.tiling import Layout
from lithoscope.result import DescriptorPair, Descriptors, Evidence, Heatmap, ImageSize, Result, TileReport

Detail = Literal["top", "all", "none"]
TOP = 3
_TILES_AT_ONCE = 2


def image_url(prototype: PrototypeInfo, manifest: Manifest) -> str:
    return f"/prototypes/{quote(prototype.label, safe='')}/{prototype.number}.png?model={manifest.id}"


class Explanation:
    """Of one frame. Without `references`, the descriptors, boxes and sentences are the published method's."""

    def __init__(
        self,
        frame: Pixels,
        layout: Layout,
        assessment: Assessment,
        stone: Outline | None,
        network: Network,
        manifest: Manifest,
        references: References | None,
    ) -> None:
        self._frame, self._layout, self._assessment, self._stone = frame, layout, assessment, stone
        self._network, self._manifest, self._references = network, manifest, references
        self._tiles = [tile for tile, fault in zip(layout.tiles, assessment.faults, strict=True) if not fault]
        self._outputs, self._ranking = assessment.used, [score.label for score in assessment.answer.classes]
        self._index = {prototype.id: p for p, prototype in enumerate(manifest.prototypes)}
        self._best = self._best_tiles() if self._outputs else []

    def result(self, descriptors: Detail, overlays: Detail) -> Result:
        assessment, bounds = self._assessment, whole(self._frame)
        result = Result(
            **dict(assessment.answer),
            prototypes=self._locate() if self._outputs else [],
            mixture=assessment.mixture,
            unfamiliarity=assessment.unfamiliarity,
            image=ImageSize(width=bounds.width, height=bounds.height),
            stone_outline=None if self._stone is None else self._stone.points(),
            tiles=[
                TileReport(box=clip(output.box, bounds), used=fault is None, reason=fault)
                for output, fault in zip(assessment.outputs, assessment.faults, strict=True)
            ],
        )
        if not self._outputs:
            return result
        evidence = self._complete(with_marks(result).prototypes, descriptors, overlays)
        return result.model_copy(update={"prototypes": evidence})

    def _best_tiles(self) -> list[int]:
        """For each prototype, the tile with its highest score. With references, it must hold the peak."""
        scores = np.array([output.scores for output in self._outputs])
        if self._references:
            peaks = np.nanargmax(self._maps.reshape(len(self._maps), -1), axis=1)
            rows, columns = np.divmod(peaks, self._layout.lattice.columns)
            for t, output in enumerate(self._outputs):
                down, across = np.nonzero(output.cells)
                holds = (down + output.row == rows[:, None]) & (across + output.column == columns[:, None])
                scores[t, ~holds.any(axis=1)] = -np.inf
        return list(scores.argmax(axis=0))

    @cached_property
    def _maps(self) -> FloatArray:
        return merge_maps(self._outputs, self._layout.lattice)

    def _asked_about(self, box: Box) -> Box:
        """A tile around the stone shows no more than the region of interest."""
        return clip(box, self._layout.roi) if self._layout.roi and self._layout.only_stone else box

    def _heatmaps(self) -> FloatArray:
        """Those of a tile around the stone cover all of it, with the corners that are too small to count."""
        if not self._layout.only_stone:
            return merge_heatmaps(self._outputs, self._layout.lattice)
        maps = self._outputs[0].match.heatmaps.astype(np.float64)
        return np.where(coverage(self._tiles[0].inside, maps.shape[1]) > 0, maps, np.nan)

    def _locate(self) -> list[Evidence]:
        """The largest contribution first, without local descriptors or overlays."""
        manifest, lattice, bounds = self._manifest, self._layout.lattice, whole(self._frame)
        labels = [entry.label for entry in manifest.classes]
        scores = np.array([output.scores for output in self._outputs])
        similarity = scores.mean(axis=0)
        contributions = family_of(manifest).contributions(scores).mean(axis=0)
        to_leader, maps = contributions[labels.index(self._ranking[0])], self._maps
        heatmaps = self._heatmaps()
        maps_box = lattice.box(0, 0, lattice.rows, lattice.columns)
        if self._layout.only_stone:  # its square may reach far beyond the frame
            heatmaps, maps_box = _inside(heatmaps, maps_box, bounds)
        maps_box = clip(maps_box, bounds)
        evidence = []
        for p in np.lexsort((-similarity, -to_leader)).tolist():
            prototype, output = manifest.prototypes[p], self._outputs[self._best[p]]
            if prototype.whole:
                box = output.box
            elif self._references:
                box = peak_box(maps[p], lattice, len(output.cells), bounds)
            else:
                box = evidence_box(output.similarity[p], output.cells, output.best_cell(p), output.box)
            entry = Evidence(
                id=prototype.id,
                label=prototype.label,
                name=prototype.name,
                whole=bool(prototype.whole),
                image_url=image_url(prototype, manifest),
                similarity=similarity[p],
                contribution=to_leader[p],
                contributions=dict(zip(labels, contributions[:, p].tolist(), strict=True)),
                sentence=None,
                box=clip(self._asked_about(box), bounds),
                heatmap=Heatmap(box=maps_box, values=_rows(heatmaps[p])),
                descriptors=DescriptorPair(local=None, global_=prototype.descriptors, agreement=None),
                overlay_png=None,
            )
            evidence.append(entry)
        return evidence

    def _complete(self, located: list[Evidence], descriptors: Detail, overlays: Detail) -> list[Evidence]:
        top = [e for e in located if e.mark or e.label == self._ranking[0] or e is located[0]]
        wanted = dict.fromkeys(map(self._change, {"top": top, "all": located, "none": []}[descriptors]))
        count = {"top": TOP, "all": len(located), "none": 0}[overlays]
        groups = [[e for e in located if self._change(e) == key] for key in wanted]
        # Threads gain only on long calls into libraries: many short ones make them fight for the interpreter.
        with ThreadPoolExecutor(1) as encoder:
            view, demo = self._layout.view, self._manifest.demo
            pictures = overlay_pngs(self._frame, view, self._stone, located, count, encoder, demo=demo)
            described = {entry.id: entry for entry in self._describe(groups)}
        evidence = [described.get(entry.id, entry) for entry in located]
        for rank, picture in enumerate(pictures):
            encoded = base64.b64encode(picture).decode()
            evidence[rank] = evidence[rank].model_copy(update={"overlay_png": encoded})
        return evidence

    def _change(self, entry: Evidence) -> tuple[int, str]:
        """The tile to change, and for which class. Prototypes that share both share the work."""
        return self._best[self._index[entry.id]], entry.label if self._references else ""

    def _rival(self, label: str) -> str:
        return next(other for other in self._ranking if other != label)

    def _describe(self, groups: list[list[Evidence]]) -> Iterator[Evidence]:
        """The prototypes of a group share one change of one tile."""
        if not (references := self._references):
            with ThreadPoolExecutor(_TILES_AT_ONCE) as pool:
                yield from chain.from_iterable(pool.map(self._as_published, groups))
            return
        changes = []
        for group in groups:
            (t, label), wanted = self._change(group[0]), [self._index[entry.id] for entry in group]
            split = SplitTile(self._tiles[t].pixels, self._outputs[t].cells)
            changes.append(Change(split, self._outputs[t], label, self._rival(label), wanted))
        # Before the network, which needs every core, while the overlays are still being encoded.
        regions = {box: self._region(box) for box in {entry.box for group in groups for entry in group}}
        for group, change, falls in zip(groups, changes, references.descriptors(changes), strict=True):
            yield from (self._contrasted(e, regions[e.box], change, falls, references) for e in group)

    def _contrasted(
        self, entry: Evidence, region: Appearance, change: Change, falls: FloatArray, references: References
    ) -> Evidence:
        p, (tile, output, label, rival, _) = self._index[entry.id], change
        prototype, local, score = self._manifest.prototypes[p], named(falls[p]), output.scores[p]
        title, against = self._manifest.title(prototype), None
        subject = self._subject(entry)
        sentence = compare(
            region, references.appearance(prototype), title, leading_cue(local, score), subject
        )
        if cues := weighty_cues(local, score):
            measured = tile.cues(polygon_mask(corners(entry.box), output.box, len(tile.pixels)))
            against = references.against(region, measured, cues, label, rival, subject)
        return _described(entry, local, sentence, against, rival)

    def _as_published(self, group: list[Evidence]) -> list[Evidence]:
        manifest, t, described = self._manifest, self._change(group[0])[0], []
        falls = local_descriptors(
            self._tiles[t].pixels, self._outputs[t], self._network, manifest.perturbations
        )
        for entry in group:
            p, leader = self._index[entry.id], manifest.class_name(self._ranking[0])
            local, title = named(falls[p]), manifest.title(manifest.prototypes[p])
            sentence = describe(
                title, local, entry.similarity, entry.contribution, leader, self._subject(entry)
            )
            described.append(_described(entry, local, sentence))
        return described

    def _subject(self, entry: Evidence) -> str:
        return "region" if not entry.whole else "stone" if self._manifest.stones else "picture"

    def _region(self, box: Box) -> Appearance:
        return appearance(replace(self._layout, frame=self._frame).cut(box, SIDE))


def _described(
    entry: Evidence, local: Descriptors, sentence: str, against: str | None = None, rival: str | None = None
) -> Evidence:
    overall = entry.descriptors.global_
    pair = DescriptorPair(local=local, global_=overall, agreement=agreement(local, overall), rival=rival)
    return entry.model_copy(update={"sentence": sentence, "against": against, "descriptors": pair})


def _inside(maps: FloatArray, box: Box, bounds: Box) -> tuple[FloatArray, Box]:
    """The rows and columns of maps over a square `box` whose middles lie in the frame, and their box."""
    side = maps.shape[1]
    steps = Lattice(box.x, box.y, box.width / side, side, side)
    top, bottom = np.rint((np.array([0, bounds.height]) - box.y) / steps.cell).clip(0, side).astype(int)
    left, right = np.rint((np.array([0, bounds.width]) - box.x) / steps.cell).clip(0, side).astype(int)
    bottom, right = max(bottom, top + 1), max(right, left + 1)
    return maps[:, top:bottom, left:right], steps.box(top, left, bottom - top, right - left)


def _rows(values: FloatArray) -> list[list[float | None]]:
    rows = values.round(5).astype(object)
    rows[np.isnan(values)] = None
    return list(rows.tolist())
