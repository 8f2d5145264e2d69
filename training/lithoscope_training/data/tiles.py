"""All the tiles of the training and validation images, cut once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from lithoscope.bundle.manifest import Preprocessing
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import spread
from lithoscope.io.terminal import track
from lithoscope_training.config.recipes import DataRecipe
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.patches import Patch, cut_image
from lithoscope_training.data.samples import TRAIN, VAL, Sample
from lithoscope_training.data.store import RowFile

_LEAST_SHARE = 0.1  # of a stone: less of a type fills no region
_CLEANEST = 0.3  # the share of a class's pictures that may be references, if all show something foreign


@dataclass(frozen=True)
class TileSet:
    """N tiles: those for training, then those for validation, then those of mixed stones."""

    pixels: RowFile
    cells: Mask  # N × g × g
    clean: Mask  # likewise: those that are fit to be a reference
    intact: Mask  # N: whether the whole tile is
    colours: FloatArray  # N × g × g × 3: each cell's mean, in CIELAB
    labels: FloatArray  # N class indices, of the main component
    types: Mask  # N × K: the classes that a tile may show
    sources: list[tuple[Sample, int]]  # each tile's image, and its number among that image's patches
    train: FloatArray  # indices
    val: FloatArray
    mixed: FloatArray
    preprocessing: Preprocessing  # with the training tiles' channel means and deviations

    def weights(self, *, by_specimen: bool) -> FloatArray:
        """For each tile. In `train`, every class weighs 1, and `by_specimen` its specimens weigh alike."""
        units = [(s.specimen if by_specimen else n, s.label) for n, (s, _) in enumerate(self.sources)]
        counts, weights = Counter(units[index] for index in self.train), np.zeros(len(units))
        own, labels = np.array([1 / counts[units[index]] for index in self.train]), self.labels[self.train]
        weights[self.train] = own / np.bincount(labels, own)[labels]
        return weights

    def without(self, held_out: Mask, left_out: int | None = None) -> "TileSet":
        """For a head that learns from none of the tiles `held_out`, and lacks the class `left_out`."""
        labels, types = self.labels, self.types
        if left_out is not None:
            held_out = held_out | types[:, left_out]
            labels, types = labels - (labels > left_out), np.delete(types, left_out, axis=1)
        train, mixed = (indices[~held_out[indices]] for indices in (self.train, self.mixed))
        return replace(self, train=train, mixed=mixed, labels=labels, types=types)


def _types(sample: Sample, labels: list[str]) -> list[str]:
    """Those that it may show, the main one first."""
    return (
        [sample.label]
        if sample.label in labels
        else [k for k, share in sample.shares if share >= _LEAST_SHARE]
    )


def cut_tiles(dataset: Dataset, preprocessing: Preprocessing, recipe: DataRecipe, cache: Path) -> TileSet:
    size, names = preprocessing.input_size, dataset.labels
    sources: list[tuple[Sample, int]] = []
    patches, colours, moments = [], [], []
    # A stone with a type that is not taught could show anything.
    mixed = [s for s in dataset.mixed if s.split == TRAIN and s.mask and set(_types(s, names)) <= set(names)]
    samples = dataset.split(TRAIN) + dataset.split(VAL) + (mixed if preprocessing.finds_stone else [])

    def pixels() -> Iterator[Pixels]:
        for sample in track(samples, "Cutting tiles"):
            for number, patch in enumerate(cut_image(sample, preprocessing, recipe).patches):
                sources.append((sample, number))
                patches.append(replace(patch, pixels=np.empty(0), inside=np.empty(0)))
                means = cv2.resize(patch.pixels, patch.cells.shape, interpolation=cv2.INTER_AREA)
                colours.append(cv2.cvtColor(means.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))
                if sample.split == TRAIN and sample.label in names:
                    values = patch.pixels[::2, ::2][spread(patch.cells, size // 2)] / 255
                    moments.append((values.mean(axis=0), (values**2).mean(axis=0)))
                yield patch.pixels

    store = RowFile(cache / "tiles", (size, size, 3), np.uint8)
    store.write(pixels())
    mean, square = np.mean(moments, axis=0)
    deviation = np.sqrt((square - mean**2).clip(1e-4))
    types = [_types(sample, names) for sample, _ in sources]
    labels, pure = np.array([names.index(own[0]) for own in types]), sum(s.label in names for s, _ in sources)
    clean, intact = _fit_for_reference(patches, labels)
    return TileSet(
        pixels=store,
        cells=np.stack([patch.cells for patch in patches]),
        clean=clean,
        intact=intact,
        colours=np.stack(colours),
        labels=labels,
        types=np.array([np.isin(names, own) for own in types]),
        sources=sources,
        train=np.arange(len(moments)),
        val=np.arange(len(moments), pure),
        mixed=np.arange(pure, len(sources)),
        preprocessing=preprocessing.model_copy(
            update={"mean": tuple(mean.tolist()), "deviation": tuple(deviation.tolist())}
        ),
    )


def _fit_for_reference(patches: list[Patch], labels: FloatArray) -> tuple[Mask, Mask]:
    """Cells, and whole tiles: the sharper half of those of their class that have least debris.

    Debris is sharp, so it must go first.
    """
    clean = np.stack([patch.clean for patch in patches])
    intact = np.array([patch.in_view for patch in patches])
    foreign = np.stack([patch.foreign for patch in patches])
    blur = -np.array([patch.sharpness for patch in patches])
    for fit, flaw, share in (
        (clean, foreign, _CLEANEST),
        (clean, np.broadcast_to(blur[:, None, None], clean.shape), 0.5),
        (intact, foreign.mean(axis=(1, 2)), _CLEANEST),
        (intact, blur, 0.5),
    ):
        for own in (labels == k for k in np.unique(labels)):
            if fit[own].any():
                fit[own] &= flaw[own] <= np.quantile(flaw[own][fit[own]], share)
    return clean, intact
