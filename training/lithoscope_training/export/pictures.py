"""Each prototype's picture: the place in a training image that it is."""

from typing import NamedTuple

from lithoscope.arrays import Pixels
from lithoscope.boxes import context_box, evidence_box
from lithoscope.drawing.canvas import mark_demo, to_png
from lithoscope.geometry import Box, clip, rescale, whole
from lithoscope.runtime import Network
from lithoscope_training.checkpoint import RunState
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.patches import cut_image
from lithoscope_training.errors import TrainingError

_SIDE = 224


class Portrait(NamedTuple):
    picture: bytes
    source: bytes  # the whole tile
    box: Box  # in `source`
    tile: Pixels  # as the network takes it


def portray(state: RunState, dataset: Dataset, network: Network) -> list[Portrait]:
    """Only the field of view is shown: what is burned in beside it may be a name."""
    by_digest = {sample.digest: sample for sample in dataset.samples}

    def png(picture: Pixels) -> bytes:
        return to_png(mark_demo(picture) if state.recipe.export.demo else picture)

    portraits = []
    for p, origin in enumerate(state.origins):
        sample = by_digest.get(origin.digest)
        image = cut_image(sample, state.preprocessing, state.recipe.data) if sample else None
        if image is None or origin.patch >= len(image.patches):
            raise TrainingError(
                "The data lack an image or a mask that a prototype comes from. "
                "Export needs the data that the checkpoint was trained on."
            )
        patch = image.patches[origin.patch]
        similarity = network.run([patch.pixels]).similarity[0, p]
        box = clip(evidence_box(similarity, patch.cells, origin.cell, patch.box), whole(image.frame))
        around = context_box(box, patch.box.width, clip(patch.box, image.view.bounds))
        portraits.append(
            Portrait(
                picture=png(image.view.cut(image.frame, around, _SIDE)[0]),
                source=png(image.view.cut(image.frame, patch.box, _SIDE)[0]),
                box=rescale(box, patch.box, _SIDE),
                tile=patch.pixels,
            )
        )
    return portraits
