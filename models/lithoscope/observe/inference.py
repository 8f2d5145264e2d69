"""Run the network over a frame's tiles. Nothing here depends on a fitted threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lithoscope.bundle.manifest import Manifest
from lithoscope.bundle.session import Maps, Network
from lithoscope.families.base import Match
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Mask
from lithoscope.image.geometry import Box, Lattice, coverage, spread, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.quality import (
    Focus,
    Quality,
    measure_quality,
    measure_texture,
    measure_tint,
    measure_tissue_tint,
)
from lithoscope.observe.same_view import signature
from lithoscope.observe.tiling import LEAST_TILE_SHARE, Layout, Tile

_MOSTLY = 0.6
_OUTLINE_STEPS = 8  # along a cell's side


@dataclass(frozen=True)
class TileOutput:
    """What the network saw in one tile of g × g cells, for P prototypes."""

    row: int
    column: int
    box: Box
    match: Match
    cells: Mask  # g × g: those that count, in view and on the stone
    places: Mask  # gs × gs, for s steps in a cell: those that are mostly in view and on the stone
    shows_stone: bool
    features: FloatArray  # the backbone's, averaged over the cells that count
    tint: FloatArray
    texture: FloatArray | None  # only where the network's own tile is too small to show it
    quality: Quality

    @property
    def scores(self) -> FloatArray:
        return self.match.scores

    @property
    def similarity(self) -> FloatArray:
        """P × g × g."""
        return self.match.maps

    def best_cell(self, prototype: int) -> int:
        """A flat index."""
        return int(np.where(self.cells, self.similarity[prototype], -np.inf).argmax())


class Measurements(NamedTuple):
    """All that the checks read of one frame."""

    outputs: list[TileOutput]  # one for each tile
    lattice: Lattice
    bounds: Box
    focus: Focus
    signature: FloatArray
    tissue_tint: FloatArray | None = None


def measure(layout: Layout, maps: Maps, network: Network, manifest: Manifest) -> Measurements:
    """`maps` are the network's, for the layout's tiles."""
    outputs, frame = read_maps(layout.tiles, maps, network, manifest), layout.frame
    tint = measure_tissue_tint(frame, layout.view, layout.stone) if layout.stone else None
    return Measurements(
        outputs, layout.lattice, whole(frame), layout.focus, signature(frame, layout.view), tint
    )


def mean_logits(outputs: list[TileOutput], manifest: Manifest) -> FloatArray:
    """The frame's logits: the mean of its tiles'."""
    return np.asarray(family_of(manifest).logits(np.array([r.scores for r in outputs])).mean(axis=0))


def run_tiles(tiles: list[Tile], network: Network, manifest: Manifest) -> list[TileOutput]:
    """One output for each tile, in their order."""
    return read_maps(tiles, network.run([tile.seen for tile in tiles]), network, manifest)


def read_maps(tiles: list[Tile], maps: Maps, network: Network, manifest: Manifest) -> list[TileOutput]:
    """Likewise, from maps that are at hand."""
    # A small region of interest cannot fill a tile, so the share is of the fullest tile.
    enough = LEAST_TILE_SHARE * max(tile.cells.sum() for tile in tiles)
    family, outputs = family_of(manifest), []
    for tile, similarity, features, logits in zip(tiles, *maps, strict=True):
        stone = logits > 0 if tile.stone is None else tile.stone
        on_stone = tile.cells & stone if manifest.preprocessing.finds_stone else tile.cells
        shows_stone = not manifest.preprocessing.finds_stone or bool(on_stone.sum() >= enough)
        cells = on_stone if shows_stone else tile.cells
        # The mean of a few cells is noisy, and looks foreign, so a small region borrows nearby stone.
        averaged = tile.context & stone if shows_stone and manifest.preprocessing.finds_stone else cells
        pixels, inside = tile.closer or (tile.pixels, tile.inside)
        subject, places = spread(cells, len(pixels)), cells
        if manifest.two_scales:  # its cells are large, and often reach beyond what is in view
            subject &= inside
            cover = coverage(tile.inside, similarity.shape[-1])
            places = cover >= _MOSTLY * cover.max()
        tinted = spread(cells, len(tile.pixels)) if tile.closer else subject
        outputs.append(
            TileOutput(
                row=tile.row,
                column=tile.column,
                box=tile.box,
                match=family.match(tile.pixels, similarity, cells, network),
                cells=cells,
                places=places,
                shows_stone=shows_stone,
                features=features[:, averaged].mean(axis=1),
                tint=measure_tint(tile.pixels, tinted),
                texture=measure_texture(pixels, subject) if tile.closer else None,
                quality=measure_quality(pixels, inside, subject),
            )
        )
    return outputs


def cells_outline(outputs: list[TileOutput], lattice: Lattice) -> Outline:
    """Around the cells that show stone, for a graph that tells stone from background by itself."""
    stone = [output for output in outputs if output.shows_stone]
    if not stone:
        return Outline()
    cells = ~np.isnan(merge_scores(stone, lattice)[0])
    smooth = cv2.resize(cells.astype(np.float32), None, fx=_OUTLINE_STEPS, fy=_OUTLINE_STEPS)
    return Outline.of(smooth > 0.5, lattice.box(0, 0, lattice.rows, lattice.columns))


def merge_maps(outputs: list[TileOutput], lattice: Lattice) -> FloatArray:
    """P × rows × columns: the larger similarity where tiles overlap, and NaN where no cell counted."""
    return _merge(outputs, [output.similarity for output in outputs], lattice)


def merge_heatmaps(outputs: list[TileOutput], lattice: Lattice) -> FloatArray:
    """Likewise, with several steps along each cell's side where the network gives them."""
    return _merge(outputs, [output.match.heatmaps for output in outputs], lattice)


def merge_scores(outputs: list[TileOutput], lattice: Lattice) -> FloatArray:
    """Likewise, for the scores that each cell would have as a tile of its own."""
    return _merge(outputs, [output.match.cell_scores for output in outputs], lattice)


def merge_places(outputs: list[TileOutput], lattice: Lattice) -> FloatArray:
    """Likewise, for a network of two scales, whose cells are large: the steps that show something."""
    return _merge(outputs, [output.match.heatmaps for output in outputs], lattice, by_place=True)


def _merge(
    outputs: list[TileOutput], maps: list[FloatArray], lattice: Lattice, *, by_place: bool = False
) -> FloatArray:
    steps = maps[0].shape[1] // len(outputs[0].cells)
    merged = np.full((len(maps[0]), steps * lattice.rows, steps * lattice.columns), np.nan)
    for output, values in zip(outputs, maps, strict=True):
        rows, columns = np.nonzero(output.places if by_place else spread(output.cells, values.shape[1]))
        down, across = rows + steps * output.row, columns + steps * output.column
        on = (down >= 0) & (down < merged.shape[1]) & (across >= 0) & (across < merged.shape[2])
        place = np.s_[:, down[on], across[on]]
        merged[place] = np.fmax(merged[place], values[:, rows[on], columns[on]])
    return merged
