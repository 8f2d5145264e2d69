"""Contrast a tile with a rival class, and a region with its reference, by what a bundle holds."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from lithoscope.bundle.folder import Bundle
from lithoscope.bundle.manifest import PrototypeInfo
from lithoscope.bundle.session import Network
from lithoscope.drawing.canvas import square_from_png
from lithoscope.explain.boxes import box_cells
from lithoscope.explain.contrast import contrast, move_cues, move_texture, texture_sample
from lithoscope.explain.cues import Cues, SplitTile
from lithoscope.explain.descriptors import falls
from lithoscope.explain.sentences import Appearance, appearance, objection
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import resize
from lithoscope.observe.inference import TileOutput


class Change(NamedTuple):
    """Of a tile, from the class `label` toward `rival`."""

    tile: SplitTile
    output: TileOutput
    label: str
    rival: str
    wanted: Sequence[int] | None = None  # the prototypes whose descriptors hold; by default, the class's


class References:
    """For a bundle that has `cues`. What it measures on the prototypes' pictures, it measures once."""

    def __init__(self, bundle: Bundle, network: Network) -> None:
        labels = (entry.label for entry in bundle.manifest.classes)
        self._cues = dict(zip(labels, bundle.manifest.cues or (), strict=True))
        self._bundle, self._network = bundle, network
        self._appearances: dict[str, Appearance] = {}
        self._samples: dict[str, FloatArray] = {}

    def descriptors(self, changes: Sequence[Change]) -> list[FloatArray]:
        """prototypes × 4 for each change. All their cells share the network's batches."""
        if not changes:
            return []
        copies = [self._copies(change) for change in changes]
        read = [self._read(change) for change, each in zip(changes, copies, strict=True) for _ in each]
        maps = iter(self._network.run([copy for each in copies for copy in each], read).similarity)
        results = []
        for change, each in zip(changes, copies, strict=True):
            fell = falls(change.output, islice(maps, len(each)))
            # Any swap spoils the best cells a little, so what the fifth copy loses does not count.
            texture, spoilt = fell[:, 3], fell[:, 4:].sum(axis=1)
            results.append(np.column_stack([fell[:, :3], texture - spoilt.clip(0, texture.clip(min=0))]))
        return results

    def _copies(self, change: Change) -> list[Pixels]:
        """One for each descriptor, and a fifth with the class's own texture if the rival's is swapped in."""
        tile, _, label, rival, _ = change
        gap = contrast(self._cues[label], self._cues[rival])
        moved = move_cues(tile, gap, self._sample(rival))
        if gap.swap:
            moved.append(move_texture(tile, 0 * gap.bands, gap.swap, self._sample(label)))
        return moved

    def _read(self, change: Change) -> Mask:
        own = [p for p, entry in enumerate(self._bundle.manifest.prototypes) if entry.label == change.label]
        return change.output.match.cells_read(own if change.wanted is None else change.wanted)

    def against(
        self, region: Appearance, measured: Cues, cues: list[str], label: str, rival: str, subject: str
    ) -> str | None:
        """What in a region speaks for the class `label` and against `rival`, by the `cues` that count."""
        manifest = self._bundle.manifest
        theirs = [self.appearance(entry) for entry in manifest.prototypes if entry.label == rival]
        words = objection(region, theirs, measured, cues, self._cues[label], self._cues[rival])
        return (
            words
            and f"Against {manifest.class_name(rival)}: {words.replace('this region', f'this {subject}')}."
        )

    def appearance(self, prototype: PrototypeInfo) -> Appearance:
        if prototype.id not in self._appearances:
            self._appearances[prototype.id] = appearance(self._picture(prototype))
        return self._appearances[prototype.id]

    def _sample(self, label: str) -> FloatArray:
        """The class's weightiest region gives its texture, so the bundle needs no more of any patient."""
        if label not in self._samples:
            manifest = self._bundle.manifest
            family = family_of(manifest)
            size, grid = manifest.preprocessing.input_size, manifest.preprocessing.grid
            own = [prototype.label == label for prototype in manifest.prototypes]
            regions = [not prototype.whole for prototype in manifest.prototypes]
            chosen = manifest.prototypes[np.lexsort(np.array([family.weights, regions, own]))[-1]]
            picture = self._picture(chosen)
            side = size if family.generated or chosen.whole else size * box_cells(grid) // grid
            self._samples[label] = texture_sample(resize(picture, side, side), size)
        return self._samples[label]

    def _picture(self, prototype: PrototypeInfo) -> Pixels:
        return square_from_png(self._bundle.files[prototype.picture])
