"""An ImageNet network, cut at chosen stages and pooled to one grid of cells."""

from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from lithoscope.bundle.manifest import Preprocessing
from lithoscope.image.arrays import Pixels
from lithoscope.io.terminal import warn
from lithoscope_training.config.recipes import WEIGHT_SUFFIXES, BackboneRecipe
from lithoscope_training.core.device import autocast
from lithoscope_training.errors import TrainingError
from lithoscope_training.features.colour import ColourHistogram

# The commit of each model's repository, timm/NAME on huggingface.co, so that its weights cannot change.
REVISIONS = {
    "convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "densenet201.tv_in1k": "8d2e0f14ef7363343a1a15d6535db01e161ab3a9",
}


def whitening(
    recipe: BackboneRecipe, preprocessing: Preprocessing
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Channel means and deviations: the training tiles', or those that ImageNet's weights expect."""
    if recipe.whitening == "imagenet":
        return IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
    return preprocessing.mean, preprocessing.deviation


class Backbone(nn.Module):
    """N × S × S × 3 uint8 pixels to N × g² × C features. Stage s is the one of stride 2^(s + 1).

    With `isolated`, each cell passes the network as a picture of its own, and so sees nothing beyond
    itself. BagNet (Brendel and Bethge, 2019) limits the receptive field for the same reason. With `whole`,
    so does the tile, at a cell's size, and its channels follow each cell's own.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        recipe: BackboneRecipe,
        preprocessing: Preprocessing,
        *,
        pretrained: bool,
        isolated: bool = False,
        whole: bool = False,
    ) -> None:
        super().__init__()
        self.isolated, self._whole, self._grid = isolated, whole, preprocessing.grid
        cell_size = preprocessing.input_size // preprocessing.grid
        side = cell_size if isolated else preprocessing.input_size
        self.body = create_body(recipe, pretrained=pretrained, side=side)
        own = sum(self.body.feature_info.channels()) + recipe.colour_channels
        self.channels: int = own * (2 if whole else 1)
        strides = self.body.feature_info.reduction()
        if cell_size % max(strides):
            raise TrainingError(
                f"network.cell_size must be a multiple of {recipe.name}'s stride, {max(strides)}."
            )
        place = max(strides) if isolated else cell_size
        self._pools = [place // stride for stride in strides]
        self.colour = ColourHistogram(recipe.colour_channels, place) if recipe.colour_channels else None
        mean, deviation = whitening(recipe, preprocessing)
        self.register_buffer("mean", 255 * torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("deviation", 255 * torch.tensor(deviation, dtype=torch.float32))

    def extra_repr(self) -> str:
        return f"pools={self._pools}, isolated={self.isolated}, whole={self._whole}"

    def run(self, pixels: Pixels, *, exact: bool = False) -> Tensor:
        """On the backbone's device, in mixed precision unless `exact`."""
        with autocast(self.mean.device, enabled=not exact):
            features: Tensor = self(torch.from_numpy(pixels).to(self.mean.device))
        return features

    def forward(self, pixels: Tensor) -> Tensor:
        if not self.isolated:
            return self.pooled(pixels).flatten(2).transpose(1, 2)
        count, grid, side = len(pixels), self._grid, pixels.shape[1] // self._grid
        rows = pixels.reshape(-1, side, grid, side * 3).transpose(1, 2).reshape(-1, side, side, 3)
        if self._whole:
            small = nn.functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), grid).permute(0, 2, 3, 1)
            rows = torch.cat([rows, small.round().to(rows.dtype)])
        features = self.pooled(rows).mean(dim=(2, 3))
        cells = features[: count * grid**2].unflatten(0, (count, grid**2))
        return torch.cat([cells, features[-count:, None].expand_as(cells)], dim=-1) if self._whole else cells

    def pooled(self, pixels: Tensor) -> Tensor:
        """N × C × rows × columns: of a tile's cells, or of the deepest stage's places in an isolated cell."""
        planes = pixels.permute(0, 3, 1, 2).float()  # ONNX Runtime is slow along a last axis of three
        maps = self.body((planes - self.mean[:, None, None]) / self.deviation[:, None, None])
        pooled = [
            nn.functional.avg_pool2d(stage, pool).float()
            for stage, pool in zip(maps, self._pools, strict=True)
        ]
        return torch.cat([*pooled, self.colour(planes)] if self.colour else pooled, dim=1)


def create_body(recipe: BackboneRecipe, *, pretrained: bool, side: int = 224) -> Any:
    """A timm network that gives the maps of the recipe's stages, and computes nothing beyond them."""
    name = recipe.name
    options: dict[str, Any] = {"features_only": True, "out_indices": _levels(name, tuple(recipe.stages))}
    if getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = side
    weights = recipe.weights
    if not pretrained or weights.lower() == "random":
        return timm.create_model(name, pretrained=False, **options)
    if weights.lower().endswith(WEIGHT_SUFFIXES):
        if not Path(weights).is_file():
            raise TrainingError(f"The backbone's weights file {weights} does not exist.")
        return _from_file(name, weights, options)
    if weights.lower() == "imagenet":
        usual = f"{name}.{getattr(timm.models.get_pretrained_cfg(name), 'tag', '')}"
        weights = next((known for known in REVISIONS if known.startswith(f"{name}.")), usual)
    tag, _, revision = weights.removeprefix("timm/").removeprefix(f"{name}.").partition("@")
    name = f"{name}.{tag}"
    if not (revision := revision or REVISIONS.get(name, "")):
        warn(f'The weights of {name} may change. To pin them, set backbone.weights = "{tag}@COMMIT".')
    source = {"hf_hub_id": f"timm/{name}@{revision or 'main'}"}
    try:
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)
    except Exception as error:
        raise TrainingError(
            f"The weights of {name} could not be fetched: {error}\n"
            "Without access to huggingface.co, set backbone.weights to a file in a recipe."
        ) from error


@cache
def _levels(name: str, stages: tuple[int, ...]) -> list[int]:
    """timm's indices of the stages. A transformer has one stride, so its depth is divided in four."""
    if not timm.is_model(name):
        raise TrainingError(f"backbone.name: timm has no network called {name}.")
    try:
        with torch.device("meta"):
            levels: Any = timm.create_model(name).feature_info
        strides = [level["reduction"] for level in levels]
    except (AttributeError, KeyError, TypeError):
        raise TrainingError(f"backbone.name: timm gives no maps of features for {name}.") from None
    if len(set(strides)) == 1:
        return sorted({len(strides) * stage // 4 - 1 for stage in stages})
    last = {stride: index for index, stride in enumerate(strides)}
    if missing := [stage for stage in stages if 2 << stage not in last]:
        raise TrainingError(
            f"backbone.stages: {name} has no stage {missing[0]}, of stride {2 << missing[0]}."
        )
    return sorted({last[2 << stage] for stage in stages})


def _from_file(name: str, path: str, options: dict[str, Any]) -> Any:
    """The file may hold the whole network, or only the part that is used, but must fill that part.

    timm's own loader would leave the missing layers of a cut network random, without an error.
    """
    body = timm.create_model(name, pretrained=False, **options)
    try:
        stored = timm.models.load_state_dict(path, weights_only=True)
        # timm flattens `features.0.weight` to `features_0.weight` when it cuts a network.
        by_name = {key.replace(".", "_"): value for key, value in stored.items()}
        needed = (key for key in body.state_dict() if not key.endswith("num_batches_tracked"))
        body.load_state_dict({key: by_name[key.replace(".", "_")] for key in needed})
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:300]
        raise TrainingError(f"{path} does not hold the weights of a {name}: {cause}") from error
    return body
