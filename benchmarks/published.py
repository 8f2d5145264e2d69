"""The published method on a bundle's backbone and regions, done plainly.

That is five passes in PyTorch, OpenCV's full non-local means, and overlays by matplotlib. It finds the
stone with the bundle's finder, and does not look for text.
"""

import io
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lithoscope.bundle.manifest import Perturbations
from lithoscope.engine import Engine
from lithoscope.explain.descriptors import perturb
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.limits import Limits
from lithoscope.media.sources import read_frame
from lithoscope.observe.tiling import lay_tiles
from lithoscope_training.core.checkpoint import load_checkpoint, run_folder
from lithoscope_training.families.protopnet.family import FAMILY


class Published:
    def __init__(self, model: Path, engine: Engine) -> None:
        assert engine.finder
        self._find, self._preprocessing = engine.finder.find, engine.manifest.preprocessing
        self._network = FAMILY.load(load_checkpoint(run_folder(model)))

    @torch.no_grad()
    def explain(self, file: bytes) -> tuple[FloatArray, list[bytes]]:
        """4 × prototypes descriptors, and the three best prototypes' overlays."""
        frame = read_frame(file, Limits())
        tile = lay_tiles(frame, self._preprocessing, find_stone=self._find).tiles[0].pixels
        strengths, bgr = Perturbations(), cv2.cvtColor(tile, cv2.COLOR_RGB2BGR)
        smooth = cv2.fastNlMeansDenoisingColored(bgr, None, strengths.texture, strengths.texture, 7, 21)
        changed = [perturb(tile, name, strengths) for name in ("hue", "saturation", "intensity")]
        tiles = tile, *changed, cv2.cvtColor(smooth, cv2.COLOR_BGR2RGB)
        maps, *others = (self._network(torch.from_numpy(one)[None])[0][0] for one in tiles)
        best = maps.flatten(1).topk(self._network.head.pooled_cells)
        falls = [(best.values - other.flatten(1).gather(1, best.indices)).mean(dim=1) for other in others]
        top = best.values.mean(dim=1).topk(3).indices
        return torch.stack(falls).numpy(), [_overlay(tile, maps[p].numpy()) for p in top]


def _overlay(tile: Pixels, similarity: FloatArray) -> bytes:
    heat = cv2.resize(similarity, tile.shape[1::-1])
    x, y, width, height = cv2.boundingRect((heat >= np.percentile(heat, 95)).astype(np.uint8))
    figure, png = Figure(figsize=(3.6, 3.6), dpi=100), io.BytesIO()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.imshow(tile)
    axes.imshow(heat, alpha=0.4)
    axes.add_patch(Rectangle((x, y), width, height, fill=False, edgecolor="white"))
    figure.savefig(png, format="png")
    return png.getvalue()
