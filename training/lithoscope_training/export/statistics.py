"""What the bundle records about the training images: descriptors, neighbours and their distribution."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import log
from typing import NamedTuple

import numpy as np

from lithoscope.bundle.folder import Bundle
from lithoscope.bundle.manifest import ClassCues, Manifest, Perturbations
from lithoscope.bundle.session import Network
from lithoscope.decide.ood import OodDetector, fit_by_class, fit_gaussian
from lithoscope.explain.boxes import peak_box
from lithoscope.explain.contrast import summarise
from lithoscope.explain.cues import Cues, SplitTile, measure_cues
from lithoscope.explain.descriptors import local_descriptors, perturb
from lithoscope.explain.references import Change, References
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import Lattice, spread, whole
from lithoscope.io.terminal import track
from lithoscope.observe.field_of_view import corners, polygon_mask
from lithoscope.observe.inference import TileOutput, run_tiles
from lithoscope.observe.tiling import Tile
from lithoscope.result import DESCRIPTORS
from lithoscope_training.config.recipes import BaseRecipe, DataRecipe
from lithoscope_training.core.checkpoint import Origin
from lithoscope_training.data.patches import cut_image
from lithoscope_training.data.samples import Sample
from lithoscope_training.export.references import Match, NeighbourSearch

# A third of the published window, with chroma at half size: quicker, and it ranks nearly alike.
_TEXTURE_WINDOW = 7
_RANGES = {"hue": (0.002, 0.3), "saturation": (0.02, 1.0), "intensity": (0.01, 0.7), "texture": (0.5, 40.0)}
_HALVINGS = 7


class TrainingStatistics(NamedTuple):
    cues: list[ClassCues] | None  # only for contrastive descriptors
    neighbours: list[list[Match]]
    tiles: list[tuple[Sample, FloatArray, FloatArray, FloatArray | None]]  # image, features, tint and texture

    def fit_ood(self, labels: list[str], without: Collection[str] = ()) -> OodDetector:
        """For a model of these classes, which has not seen the images whose digests are `without`."""
        samples, *columns = zip(*(tile for tile in self.tiles if tile[0].digest not in without), strict=True)
        features, tints, textures = (np.array(column, np.float64) for column in columns)
        classes = np.array([labels.index(sample.label) for sample in samples])
        by_texture = None if self.tiles[0][3] is None else fit_by_class(textures, classes)
        return OodDetector(
            fit_gaussian(features), fit_gaussian(tints), fit_by_class(features, classes), by_texture
        )


def interleave_classes(samples: list[Sample]) -> list[Sample]:
    """The samples with their classes interleaved, so that any first part holds the rare ones too."""
    seen: Counter[str] = Counter()

    def turn(sample: Sample) -> int:
        seen[sample.label] += 1
        return seen[sample.label]

    return sorted(samples, key=turn)


def training_tiles(sample: Sample, manifest: Manifest, recipe: DataRecipe) -> Iterator[Tile]:
    image, side = cut_image(sample, manifest.preprocessing, recipe), manifest.preprocessing.quality_size
    for patch in image.patches:
        closer = image.view.cut(image.frame, patch.box, side) if side else None
        inside = spread(patch.cells, len(patch.pixels)) & (patch.inside | (not manifest.two_scales))
        stone = patch.cells if manifest.finder else None
        yield Tile(0, 0, patch.box, patch.pixels, inside, patch.cells, patch.cells, closer, stone)


def collect_statistics(
    samples: list[Sample], origins: Sequence[Origin], manifest: Manifest, recipe: BaseRecipe, network: Network
) -> TrainingStatistics:
    nearest, seen = NeighbourSearch(origins), []
    cues: dict[str, list[Cues]] = defaultdict(list)
    for sample in track(samples, "Measuring the training images"):
        tiles = list(training_tiles(sample, manifest, recipe.data))
        outputs = run_tiles(tiles, network, manifest)
        nearest.add(sample, outputs)
        for tile, output in zip(tiles, outputs, strict=True):
            seen.append((sample, output.features, output.tint, output.texture))
            if recipe.export.perturbations == "contrastive":
                cues[sample.label].append(_evidence_cues(tile.pixels, output, sample.label, manifest))
    typical = [summarise(cues[entry.label]) for entry in manifest.classes] if cues else None
    return TrainingStatistics(typical, nearest.matches, seen)


def _evidence_cues(tile: Pixels, output: TileOutput, label: str, manifest: Manifest) -> Cues:
    """With the colour of the place that speaks most for the tile's class: the rest may be background."""
    size, grid = len(tile), len(output.cells)
    regions = [entry.label == label and not entry.whole for entry in manifest.prototypes]
    own = output.match.cell_scores[regions].max(axis=0, initial=-1e9)
    lattice = Lattice(0, 0, size / grid, grid, grid)
    box = peak_box(np.where(output.cells, own, np.nan), lattice, grid, whole(tile))
    return measure_cues(tile, output.cells, polygon_mask(corners(box), whole(tile), size))


def global_descriptors(
    samples: list[Sample], bundle: Bundle, recipe: BaseRecipe, network: Network
) -> FloatArray:
    """prototypes × 4: Σ s Φ / Σ s over the tiles, for scores s and local descriptors Φ.

    They cost four more passes a tile, so the recipe may take them from the first samples only. Contrastive
    ones are taken over the tiles of the prototype's own class, each against its own runner-up.
    """
    manifest, scores, local = bundle.manifest, [], []
    references, family = References(bundle, network) if manifest.cues else None, family_of(manifest)
    labels, owners = np.array([entry.label for entry in manifest.classes]), np.array(manifest.owners)
    count = recipe.export.descriptor_images or len(samples)
    for sample in track(
        samples[: max(count, len(labels)) if references else count], "Measuring the descriptors"
    ):
        tiles, own = list(training_tiles(sample, manifest, recipe.data)), labels == sample.label
        for tile, output in zip(tiles, run_tiles(tiles, network, manifest), strict=True):
            weights = output.scores.clip(min=1e-9)  # a family's scores can be negative
            if references:
                rival = labels[np.where(own, -np.inf, family.logits(output.scores)).argmax()]
                scores.append(weights * own[owners])
                change = Change(SplitTile(tile.pixels, output.cells), output, sample.label, rival)
                local += references.descriptors([change])
            else:
                scores.append(weights)
                local.append(local_descriptors(tile.pixels, output, network, manifest.perturbations))
    return np.asarray(np.einsum("tp,tpd->pd", scores, local) / np.sum(scores, axis=0)[:, None])


def feature_shift(
    tiles: list[Pixels], plain: FloatArray, name: str, strengths: Perturbations, network: Network
) -> float:
    """The mean over the tiles of ‖f(perturbed) − f(tile)‖ / ‖f(tile)‖, where `plain` is f(tile)."""
    moved = network.run([perturb(tile, name, strengths) for tile in tiles]).features
    change, length = (np.linalg.norm(maps.reshape(len(tiles), -1), axis=1) for maps in (moved - plain, plain))
    return float((change / length.clip(1e-9)).mean())


def balance_perturbations(tiles: list[Pixels], network: Network) -> Perturbations:
    """Choose the strengths so that all four move the backbone's features equally.

    At the published strengths, hue and texture move even a plain ImageNet network three times
    as far as saturation and intensity do, so their lead would say little about the stone.
    """
    plain = network.run(tiles).features
    published = Perturbations(texture_window=_TEXTURE_WINDOW, half_size_chroma=True)

    def shift(name: str, strength: float) -> float:
        return feature_shift(tiles, plain, name, published.model_copy(update={name: strength}), network)

    # Aim at the published strengths' typical shift, or lower if one property cannot get that far.
    # A property that the images lack (the hue of a grey picture) must not drag the others to nothing.
    typical = float(np.median([shift(name, getattr(published, name)) for name in DESCRIPTORS]))
    reach = [shift(name, _RANGES[name][1]) for name in DESCRIPTORS]
    target = min([typical, *(most for most in reach if most > typical / 4)])

    strengths = {}
    for name in track(DESCRIPTORS, "Balancing the perturbations"):
        low, high = (log(bound) for bound in _RANGES[name])
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if shift(name, np.exp(middle)) < target else (low, middle)
        strengths[name] = round(float(np.exp((low + high) / 2)), 4)
    return published.model_copy(update=strengths)
