"""What the bundle records about the training images: global descriptors, and what is familiar."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lithoscope.arrays import Floats
from lithoscope.descriptors import local_descriptors
from lithoscope.familiarity import Familiarity, fit_cloud
from lithoscope.geometry import spread
from lithoscope.manifest import Manifest
from lithoscope.observation import observe
from lithoscope.runtime import Network
from lithoscope.terminal import track
from lithoscope.tiling import Tile
from lithoscope_training.data.patches import cut_image
from lithoscope_training.data.samples import Sample
from lithoscope_training.recipe import DataRecipe


def take_turns(samples: list[Sample]) -> list[Sample]:
    """The samples with their classes interleaved, so that any first part holds the rare ones too."""
    seen: Counter[str] = Counter()

    def turn(sample: Sample) -> int:
        seen[sample.label] += 1
        return seen[sample.label]

    return sorted(samples, key=turn)


def training_tiles(sample: Sample, manifest: Manifest, recipe: DataRecipe) -> Iterator[Tile]:
    for patch in cut_image(sample, manifest.preprocessing, recipe).patches:
        yield Tile(
            0, 0, patch.box, patch.pixels, spread(patch.cells, len(patch.pixels)), patch.cells, patch.cells
        )


def survey(
    samples: list[Sample], manifest: Manifest, recipe: DataRecipe, network: Network
) -> tuple[Floats, Familiarity]:
    """Global descriptors, prototypes × 4: Σ s Φ / Σ s over the tiles, for scores s and local ones Φ."""
    scores, local, features, tints = [], [], [], []
    for sample in track(samples, "Global descriptors"):
        tiles = list(training_tiles(sample, manifest, recipe))
        for tile, reading in zip(tiles, observe(tiles, network, manifest), strict=True):
            scores.append(reading.scores)
            local.append(local_descriptors(tile.pixels, reading, network, manifest.perturbations))
            features.append(reading.features)
            tints.append(reading.tint)
    weights = np.array(scores)[..., None]
    familiarity = Familiarity(fit_cloud(np.array(features, np.float64)), fit_cloud(np.array(tints)))
    return (weights * local).sum(axis=0) / weights.sum(axis=0), familiarity
