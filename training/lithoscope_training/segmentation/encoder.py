"""A frame's field of view as a grid of frozen features, small enough to keep for every frame."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from lithoscope.image.arrays import Mask, Pixels
from lithoscope.image.geometry import edges, resize
from lithoscope.observe.field_of_view import find_view
from lithoscope.observe.honeycomb import remove_honeycomb
from lithoscope.observe.stone import SIDE, Square
from lithoscope_training.config.recipes import BackboneRecipe
from lithoscope_training.core.device import autocast
from lithoscope_training.errors import TrainingError
from lithoscope_training.features.backbone import REVISIONS, create_body

Features: TypeAlias = NDArray[np.int8]  # GRID × GRID × channels; zero in cells outside the view

GRID = 14
MODEL = "convnext_tiny.fb_in22k"  # the default recipe's, which `review` uses
VERSION = "convnext-1"  # of `review`'s features: cached ones of another version cannot be used
_DEEPEST = 3  # the last stage has half as many cells along a side


class Encoder(nn.Module):
    """N × side × side × 3 bytes to N × GRID × GRID unit vectors, which are zero outside the view.

    The first stage gives colour and grain, and the recipe's deepest tells objects apart. The side is what
    gives the deepest GRID cells.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, recipe: BackboneRecipe) -> None:
        super().__init__()
        stages = sorted({1, min(_DEEPEST, max(recipe.stages))})
        self.body = create_body(recipe.model_copy(update={"stages": stages}), pretrained=True)
        self.side: int = GRID * self.body.feature_info.reduction()[-1]
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_DEFAULT_MEAN)[:, None, None])
        self.register_buffer("deviation", 255 * torch.tensor(IMAGENET_DEFAULT_STD)[:, None, None])
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        planes = pixels.permute(0, 3, 1, 2).float()
        cells = torch.cat([_pooled(stage) for stage in self.body((planes - self.mean) / self.deviation)], 1)
        shares = functional.avg_pool2d(planes[:, :1].clamp(max=1), self.side // GRID)
        seen = shares >= shares.amax(dim=(2, 3), keepdim=True) / 2
        return (functional.normalize(cells, dim=1) * seen).permute(0, 2, 3, 1)

    def encode(self, frame: Pixels) -> Features:
        features: Features = self.encode_squares([square_of(frame).pixels])[0]
        return features

    @torch.no_grad()
    def encode_squares(self, pictures: Sequence[Pixels]) -> Features:
        """Features for each of several `Square.pixels`."""
        pixels = np.stack([resize(picture, self.side, self.side) for picture in pictures])
        with autocast(self.mean.device):
            cells = self(torch.from_numpy(pixels).to(self.mean.device))
        # Only a cell's direction is used, so each is scaled to fill a byte.
        return (127 * functional.normalize(cells, p=np.inf, dim=3)).round().to(torch.int8).cpu().numpy()


def _pooled(stage: Tensor) -> Tensor:
    """As unit vectors on the grid."""
    cells = functional.avg_pool2d(stage, stage.shape[2] // GRID).float()
    cells = cells.sign() * cells.abs().sqrt()  # a few channels are hundreds of times the others
    return functional.normalize(cells, dim=1)


def default_encoder(weights: Path | None = None) -> Encoder:
    """`weights` names a copy of MODEL's `model.safetensors`, for a machine without internet."""
    name = MODEL.partition(".")[0]
    source = f"https://huggingface.co/timm/{MODEL}/resolve/{REVISIONS[MODEL]}/model.safetensors"
    if weights and not weights.is_file():
        raise TrainingError(f"The weights file {weights} does not exist.")
    if weights and weights.suffix.lower() != ".safetensors":
        raise TrainingError(f"The weights file {weights} must be a .safetensors file: a copy of {source}.")
    try:
        return Encoder(BackboneRecipe(name=name, weights=str(weights or MODEL)))
    except TrainingError as error:
        if weights:
            raise TrainingError(
                f"{weights} does not hold the weights of timm/{MODEL}. Use {source}."
            ) from error
        raise TrainingError(
            f"The weights of timm/{MODEL} could not be fetched: {error.__cause__}\n"
            f"Without access to huggingface.co, copy {source} to this machine, and name it with --weights."
        ) from error


def square_of(frame: Pixels) -> Square:
    frame = remove_honeycomb(frame)
    return Square(frame, find_view(frame))


def mask_in(square: Square, mask: Mask) -> Mask:
    """A mask of the frame as one of the square."""
    left, top, right, bottom = edges(square.box)
    return (resize(255 * mask[top:bottom, left:right].astype(np.uint8), SIDE, SIDE) > 127) & square.inside


def as_cells(features: Features) -> Tensor:
    """The unit vectors that the encoder gave."""
    return functional.normalize(torch.from_numpy(features).float(), dim=-1)


def cells_in_view(features: Features) -> Mask:
    return np.asarray(features.any(axis=-1))
