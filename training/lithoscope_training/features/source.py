"""Backbone features of the tiles. Whatever is frozen is run once, and cached on disk."""

import hashlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.io.atomic import atomic_write
from lithoscope.io.terminal import track
from lithoscope_training.config.recipes import AugmentationRecipe
from lithoscope_training.core.device import SINGLE_PROCESS, ProcessGroup
from lithoscope_training.core.trainer import batches
from lithoscope_training.data.store import RowFile
from lithoscope_training.data.tiles import TileSet
from lithoscope_training.features.augmentation import augment
from lithoscope_training.features.backbone import Backbone

PLAIN = 0  # the view that is not augmented; views from 1 are fixed augmentations
FRESH = -1  # augmented anew, and so never cached
_BATCH = 16


class FeatureExtractor:
    """Runs a backbone that is not being trained, optionally through a cache that a sweep's runs share.

    Features are rounded to float16 with or without the cache, so sharing them changes no result.
    """

    def __init__(self, backbone: Backbone, shared: Path | None = None) -> None:
        """`shared` is only for a backbone that will never change. Several processes may use it at once."""
        self._backbone, self._folder = backbone, None
        if shared:
            identity = hashlib.sha256(repr(backbone).encode())
            for tensor in backbone.state_dict().values():
                identity.update(tensor.cpu().numpy().tobytes())
            self._folder = shared / identity.hexdigest()[:24]
            self._folder.mkdir(0o700, parents=True, exist_ok=True)

    def __call__(self, pixels: Pixels) -> FloatArray:
        if not self._folder:
            return self._compute(pixels)
        paths = [self._folder / f"{hashlib.sha256(tile.tobytes()).hexdigest()[:32]}.npy" for tile in pixels]
        if missing := [row for row, path in enumerate(paths) if not path.exists()]:
            for row, values in zip(missing, self._compute(pixels[missing]), strict=True):
                with atomic_write(paths[row]) as stream:
                    np.save(stream, values)
        return np.stack([np.load(path) for path in paths])

    @torch.no_grad()
    def _compute(self, pixels: Pixels) -> FloatArray:
        # On a CPU, a few tiles at a time stay in its cache, which is a third quicker.
        size = 2 * torch.get_num_threads() if self._backbone.mean.is_cpu else len(pixels)
        return torch.cat([self._backbone.run(part) for part in batches(pixels, size)]).half().cpu().numpy()


class FeatureSource:
    """Gives N × L × C features, and the N × L mask of the cells that count."""

    def __init__(
        self,
        backbone: Backbone,
        tiles: TileSet,
        recipe: AugmentationRecipe,
        cache: Path,
        shared: Path | None = None,
        processes: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        """`shared` is a folder for the features of a backbone that will never change."""
        self.processes = processes  # only this process's tiles are cached
        self._extract = FeatureExtractor(backbone, shared)
        self._backbone, self._tiles, self._recipe = backbone, tiles, recipe
        self.channels = backbone.channels
        self._cache, self._device = cache, backbone.mean.device
        self._shape = tiles.cells[0].size, backbone.channels + 1  # and the mask, which augmentation moves
        self.fixed_views = range(1 + (recipe.views if recipe.probability else 0))

    def draw_views(self, count: int, rng: Generator) -> FloatArray:
        """Which view of each tile an epoch shows."""
        augmented = rng.integers(1, self._recipe.views + 1, count) if self._recipe.views else FRESH
        return np.where(rng.random(count) < self._recipe.probability, augmented, PLAIN)

    def live(self, indices: FloatArray, views: FloatArray, rng: Generator | None) -> tuple[Tensor, Tensor]:
        """Through the backbone as it is now, with gradients if they are on."""
        pixels, cells = self._pictures(indices, views, rng)
        counted = torch.from_numpy(cells).flatten(1).to(self._device)
        return self._backbone.run(pixels), counted

    @torch.no_grad()
    def frozen(self, indices: FloatArray, views: FloatArray, rng: Generator) -> tuple[Tensor, Tensor]:
        rows = np.empty((len(indices), *self._shape), np.float16)
        for view in np.unique(views[views != FRESH]):
            rows[views == view] = self._read(indices[views == view], view)
        features, counted = self._unpack(rows)
        if (fresh := views == FRESH).any():
            features[fresh], counted[fresh] = self.live(indices[fresh], views[fresh], rng)
        return features, counted

    def cached(self, indices: FloatArray, view: int = PLAIN) -> tuple[Tensor, Tensor]:
        return self._unpack(self._read(indices, view))

    def _read(self, indices: FloatArray, view: int) -> FloatArray:
        store = RowFile(self._cache / f"features-{view}", self._shape, np.float16)
        if not store.path.exists():
            store.write(self._compute(view))
        return store.read(indices // self.processes.world_size)

    def _unpack(self, rows: FloatArray) -> tuple[Tensor, Tensor]:
        values = torch.from_numpy(rows).to(self._backbone.mean.device).float()
        return values[..., :-1], values[..., -1] > 0

    @torch.no_grad()
    def exact(self, indices: FloatArray) -> Tensor:
        """In full precision, as the exported graph computes them."""
        return self._backbone.run(self._tiles.pixels.read(indices), exact=True)

    def clear_cache(self) -> None:
        """Call before the backbone changes."""
        for path in self._cache.glob("features-*"):
            path.unlink()

    def _compute(self, view: int) -> Iterator[FloatArray]:
        wanted = np.arange(len(self._tiles.labels)) if view == PLAIN else self._tiles.train
        for indices in track(batches(self.processes.shard(wanted), _BATCH), f"Features, view {view}"):
            pixels, cells = self._pictures(indices, np.full(len(indices), view), None)
            yield np.concatenate([self._extract(pixels), cells.reshape(len(cells), -1, 1)], axis=-1)

    def _pictures(self, indices: FloatArray, views: FloatArray, rng: Generator | None) -> tuple[Pixels, Mask]:
        pixels, cells = self._tiles.pixels.read(indices), self._tiles.cells[indices]
        for row in np.flatnonzero(views != PLAIN):
            # A fixed view depends on the tile alone, so that runs can share its features.
            fresh = rng if views[row] == FRESH else None
            chance = fresh or np.random.default_rng([views[row], zlib.crc32(pixels[row].data)])
            pixels[row], cells[row] = augment(pixels[row], cells[row], chance, self._recipe)
        return pixels, cells
