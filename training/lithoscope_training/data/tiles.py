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
from lithoscope_training.data.patches import cut_image
from lithoscope_training.data.samples import TRAIN, VAL, Sample
from lithoscope_training.data.store import RowFile

_LEAST_SHARE = 0.1  # of a stone: less of a type fills no region


@dataclass(frozen=True)
class TileSet:
    """N tiles: those for training, then those for validation, then those of mixed stones."""

    pixels: RowFile
    cells: Mask  # N × g × g
    clean: Mask  # likewise: see `Patch`
    intact: Mask  # N: likewise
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


def _types(sample: Sample) -> set[str]:
    """Those of a mixed stone that it may show."""
    return {label for label, share in sample.shares if share >= _LEAST_SHARE}


def cut_tiles(dataset: Dataset, preprocessing: Preprocessing, recipe: DataRecipe, cache: Path) -> TileSet:
    size = preprocessing.input_size
    sources: list[tuple[Sample, int]] = []
    cells, clean, intact, sharpness, colours, moments = [], [], [], [], [], []
    pure = dataset.split(TRAIN) + dataset.split(VAL)
    # A stone with a type that is not taught could show anything.
    mixed = [s for s in dataset.mixed if s.split == TRAIN and s.mask and _types(s) <= set(dataset.labels)]
    mixed = mixed if preprocessing.finds_stone else []

    def pixels() -> Iterator[Pixels]:
        for sample in track(pure + mixed, "Cutting tiles"):
            for number, patch in enumerate(cut_image(sample, preprocessing, recipe).patches):
                sources.append((sample, number))
                cells.append(patch.cells)
                clean.append(patch.clean)
                intact.append(patch.intact)
                sharpness.append(patch.sharpness)
                means = cv2.resize(patch.pixels, patch.cells.shape, interpolation=cv2.INTER_AREA)
                colours.append(cv2.cvtColor(means.astype(np.float32) / 255, cv2.COLOR_RGB2Lab))
                if sample.split == TRAIN and sample.label in dataset.labels:
                    values = patch.pixels[::2, ::2][spread(patch.cells, size // 2)] / 255
                    moments.append((values.mean(axis=0), (values**2).mean(axis=0)))
                yield patch.pixels

    store = RowFile(cache / "tiles", (size, size, 3), np.uint8)
    store.write(pixels())
    mean, square = np.mean(moments, axis=0)
    deviation = np.sqrt((square - mean**2).clip(1e-4))
    is_pure = np.array([sample.label in dataset.labels for sample, _ in sources])
    labels = np.array(
        [
            dataset.labels.index(s.label if own else s.main)
            for (s, _), own in zip(sources, is_pure, strict=True)
        ]
    )
    types = [
        [label in ({s.label} if own else _types(s)) for label in dataset.labels]
        for (s, _), own in zip(sources, is_pure, strict=True)
    ]
    usual = np.array([np.median(np.array(sharpness)[labels == k]) for k in range(len(dataset.labels))])
    sharp = np.array(sharpness) >= usual[labels]  # only the sharper half of a class gives references
    return TileSet(
        pixels=store,
        cells=np.stack(cells),
        clean=np.stack(clean) & sharp[:, None, None],
        intact=np.array(intact) & sharp,
        colours=np.stack(colours),
        labels=labels,
        types=np.array(types),
        sources=sources,
        train=np.arange(len(moments)),
        val=np.arange(len(moments), is_pure.sum()),
        mixed=np.flatnonzero(~is_pure),
        preprocessing=preprocessing.model_copy(
            update={"mean": tuple(mean.tolist()), "deviation": tuple(deviation.tolist())}
        ),
    )
