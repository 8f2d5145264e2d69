"""Places in the training images: each prototype's own, its nearest neighbours, and their pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lithoscope.bundle.session import WHOLE, Network
from lithoscope.drawing.canvas import mark_demo, to_png
from lithoscope.explain.boxes import cell_box, evidence_box
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.image.geometry import Box, clip, context_box, coverage, rescale, whole
from lithoscope.observe.inference import TileOutput
from lithoscope_training.core.checkpoint import Origin, RunState
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.patches import CutImage, cut_image
from lithoscope_training.data.samples import Sample
from lithoscope_training.errors import TrainingError

NEIGHBOURS = 4
_SIDE = 224  # of a tile that is shown around its reference
_SIDES = 64, 448  # between these, a reference keeps the size that it has in its source
_NEIGHBOUR_SIDE = 64


class Match(NamedTuple):
    sample: Sample
    patch: int  # among the image's patches
    cell: int  # flat index in that patch's grid
    similarity: float


class NeighbourSearch:
    """Keeps, for each prototype, its best cell in each of the groups that it is nearest to.

    They show whether a prototype means one thing: a pure one has neighbours of its own class. The frames of a
    group are near copies, so its own group gives none, and every other group at most one.
    """

    def __init__(self, origins: Sequence[Origin], count: int = NEIGHBOURS) -> None:
        self._origins, self._count = origins, count
        self._groups: dict[str, str] = {}  # by digest
        self._nearest: list[list[Match]] = [[] for _ in origins]  # one to spare, for the prototype's group

    @property
    def matches(self) -> list[list[Match]]:
        """For each prototype, the nearest first."""
        return [
            [m for m in nearest if m.sample.specimen != self._groups.get(origin.digest)][: self._count]
            for origin, nearest in zip(self._origins, self._nearest, strict=True)
        ]

    def add(self, sample: Sample, outputs: list[TileOutput]) -> None:
        """`outputs` are those of the sample's training patches, in their order."""
        if not self._origins:
            return
        self._groups[sample.digest] = sample.specimen
        peaks: FloatArray = np.array([output.similarity[:, output.cells].max(axis=1) for output in outputs])
        for p, nearest in enumerate(self._nearest):
            patch = int(peaks[:, p].argmax())
            nearest.append(Match(sample, patch, outputs[patch].best_cell(p), float(peaks[patch, p])))
            by_group: dict[str, Match] = {}
            for match in sorted(nearest, key=lambda match: -match.similarity):
                by_group.setdefault(match.sample.specimen, match)
            nearest[:] = list(by_group.values())[: self._count + 1]


class PrototypeCrop(NamedTuple):
    picture: bytes
    source: bytes  # the whole tile
    box: Box  # in `source`
    tile: Pixels  # as the network takes it


def crop_prototypes(state: RunState, dataset: Dataset, network: Network) -> list[PrototypeCrop]:
    by_digest = {sample.digest: sample for sample in dataset.samples}
    crops = []
    for p, origin in enumerate(state.origins):
        sample = by_digest.get(origin.digest)
        image = cut_image(sample, state.preprocessing, state.recipe.data) if sample else None
        if image is None or origin.patch >= len(image.patches):
            raise TrainingError(
                "The data lack an image or a mask that a prototype comes from. "
                "Export needs the data that the checkpoint was trained on."
            )
        patch = image.patches[origin.patch]
        box, around = _boxes(image, origin.patch, origin.cell, p, state, network)
        crops.append(
            PrototypeCrop(
                picture=_png(image, around, int(np.clip(around.width, *_SIDES)), state),
                source=_png(image, patch.box, _SIDE, state),
                box=rescale(box, patch.box, _SIDE),
                tile=patch.pixels,
            )
        )
    return crops


def crop_neighbour(match: Match, prototype: int, state: RunState, network: Network) -> bytes:
    image = cut_image(match.sample, state.preprocessing, state.recipe.data)
    around = _boxes(image, match.patch, match.cell, prototype, state, network)[1]
    return _png(image, around, _NEIGHBOUR_SIDE, state)


def _boxes(
    image: CutImage, number: int, cell: int, prototype: int, state: RunState, network: Network
) -> tuple[Box, Box]:
    """The evidence around a cell of a patch, and the square that shows it."""
    patch = image.patches[number]
    if (wholes := network.constant(WHOLE)) is not None and wholes[prototype]:
        return patch.box, patch.box
    if state.recipe.export.perturbations == "contrastive":
        box = cell_box(cell, len(patch.cells), patch.box, whole(image.frame))
        return box, box
    similarity = coverage(network.run([patch.pixels]).similarity[0, prototype], len(patch.cells))
    box = clip(evidence_box(similarity, patch.cells, cell, patch.box), whole(image.frame))
    return box, context_box(box, patch.box.width, clip(patch.box, image.view.bounds))


def _png(image: CutImage, box: Box, side: int, state: RunState) -> bytes:
    """Only the field of view is shown: what is burned in beside it may be a name."""
    picture = image.cut(box, side)
    return to_png(mark_demo(picture) if state.recipe.export.demo else picture, "tight")
