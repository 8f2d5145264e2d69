"""Cut a training image into tiles, with the library's own cropping and resizing."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import cv2
import numpy as np

from lithoscope.bundle.manifest import Preprocessing
from lithoscope.explain.boxes import box_cells
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import Box, box_between, coverage, cut, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.field_of_view import View, find_view, polygon_mask
from lithoscope.observe.honeycomb import remove_honeycomb
from lithoscope.observe.quality import measure_quality
from lithoscope.observe.tiling import PATCH_BORDER, lay_tiles, patch_side
from lithoscope_training.config.recipes import BaseRecipe, DataRecipe
from lithoscope_training.data.burned_in import read_without_text
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.masks import stone_mask
from lithoscope_training.data.samples import TRAIN, Sample

_LARGEST_PATCH = 512  # borderless pictures up to this size are taken for patches that were cut beforehand
_STEPS = 16  # candidate positions along a patch's side
_MOST_PATCHES = 32  # of one frame
_CLEAN = 0.99  # the share of a cell that is stone
_RIM, _WIRE = np.ones((7, 7), np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15))
_FOREIGN_SPREAD, _FOREIGN_GAP = 5.0, (20, 15, 15)  # in median absolute deviations, and at least in CIELAB
_WHOLLY_FOREIGN = 20  # squares of that


@dataclass(frozen=True)
class Patch:
    box: Box  # on the frame
    pixels: Pixels
    inside: Mask  # the pixels that show something
    cells: Mask  # those that count: in view, and on the stone if there is a mask
    clean: Mask  # those of them whose picture as a reference would show nothing else
    foreign: FloatArray  # each cell's share of debris, glare or fibre; measured only around a stone
    sharpness: float = 0  # likewise
    in_view: bool = True  # whether all of the stone is


@dataclass(frozen=True)
class CutImage:
    frame: Pixels
    view: View
    patches: list[Patch]
    cut: Callable[[Box, int], Pixels]  # a square of the frame, with no more in it than the network is shown


def plan_tiling(dataset: Dataset, recipe: BaseRecipe) -> Preprocessing:
    """Decide from the training images how frames are tiled, now and when serving. Whitening comes later."""
    samples = dataset.split(TRAIN)
    shapes = [dataset.shapes[sample.digest] for sample in samples]
    view_size = median(shape.view_size for shape in shapes)
    longest = median(max(shape.width, shape.height) for shape in shapes)
    squareness = median(min(shape.width, shape.height) for shape in shapes) / longest
    masked = samples[0].mask is not None or bool(dataset.stone_free)
    precut = recipe.data.images == "patches" or (
        recipe.data.images == "auto"
        and median(shape.border for shape in shapes) < PATCH_BORDER
        and longest <= (recipe.data.patch_size if masked else _LARGEST_PATCH)
        and squareness > 0.9
    )
    by_stone = masked and recipe.two_scales
    from_masks = masked and not precut
    return Preprocessing(
        tiling="stone" if by_stone else "patches" if precut or masked else "view",
        input_size=recipe.network.input_size,
        grid=recipe.grid,
        patch_size=round(
            min(recipe.data.patch_size, view_size) if from_masks else longest if precut else view_size
        ),
        view_size=view_size if from_masks else None,
        finds_stone=masked,
        mean=(0.5, 0.5, 0.5),
        deviation=(0.25, 0.25, 0.25),
    )


def cut_image(sample: Sample, preprocessing: Preprocessing, recipe: DataRecipe) -> CutImage:
    """At least one patch, each with at least one cell that counts."""
    frame = remove_honeycomb(read_without_text(sample))
    mask = stone_mask(sample) if preprocessing.finds_stone else None
    if mask is not None and preprocessing.tiling == "stone":
        return _cut_stone(frame, mask, preprocessing)
    if mask is not None and preprocessing.view_size:
        view = find_view(frame)
        boxes = place_patches(mask, patch_side(view, preprocessing), recipe)
        tiles = [(box, *view.cut(frame, box, preprocessing.input_size), np.empty(0)) for box in boxes]
    else:
        layout = lay_tiles(frame, preprocessing, kind="auto" if preprocessing.tiling == "view" else "patch")
        view, tiles = layout.view, [(tile.box, tile.pixels, tile.inside, tile.cells) for tile in layout.tiles]
    patches = []
    for box, pixels, inside, cells in tiles:
        shares = (
            coverage(inside, preprocessing.grid) if mask is None else stone_shares(mask, box, preprocessing)
        )
        counted = cells if mask is None else shares >= min(0.5, shares.max())
        patches.append(Patch(box, pixels, inside, counted, counted & _clean_cells(shares), 0 * shares))
    return CutImage(frame, view, patches, lambda box, size: view.cut(frame, box, size)[0])


def _cut_stone(frame: Pixels, mask: Mask, preprocessing: Preprocessing) -> CutImage:
    """The one tile that serving would lay, if its finder drew this mask."""
    outline = Outline.of(mask, whole(mask))
    layout = lay_tiles(frame, preprocessing, find_stone=lambda *_: outline)
    (tile,), grid = layout.tiles, preprocessing.grid
    rim = cv2.dilate(tile.inside.view(np.uint8), _RIM) > 0
    in_view = not (rim & ~polygon_mask(layout.view.outline, tile.box, len(rim))).any()
    foreign = coverage(_foreign(tile.pixels, tile.inside), grid)
    clean = tile.cells & _clean_cells(coverage(tile.inside, grid))
    sharpness = measure_quality(tile.pixels, tile.inside, tile.inside).sharpness
    patch = Patch(tile.box, tile.pixels, tile.inside, tile.cells, clean, foreign, sharpness, in_view)
    return CutImage(frame, layout.view, [patch], layout.cut)


def _foreign(tile: Pixels, stone: Mask) -> FloatArray:
    """From 0 to 1: how far each pixel's colour lies outside the stone's own spread.

    So a little debris, glare, fibre or aiming beam outweighs a larger vein of the stone's own. Narrow gaps in
    the mask, which a wire leaves, are wholly foreign.
    """
    colours = cv2.cvtColor(tile.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    own = colours[::2, ::2][stone[::2, ::2]]
    middle = np.median(own, axis=0)
    reach = np.maximum(_FOREIGN_SPREAD * np.median(np.abs(own - middle), axis=0), _FOREIGN_GAP)
    gaps = colours - middle
    gaps[..., 0] = gaps[..., 0].clip(min=0)  # a shadow is a part of the surface
    inner = cv2.erode(stone.view(np.uint8), _RIM) > 0
    hidden = (cv2.morphologyEx(stone.view(np.uint8), cv2.MORPH_CLOSE, _WIRE) > 0) & ~stone
    excess = (np.square(gaps / reach).sum(axis=2) - 1) / _WHOLLY_FOREIGN
    return np.asarray(np.maximum(hidden, inner * excess.clip(0, 1)))


def _clean_cells(shares: FloatArray) -> Mask:
    """A reference that is wider than its cell reaches into the neighbours."""
    reach = np.ones((box_cells(len(shares)) // 2 * 2 + 1,) * 2, np.uint8)
    return np.asarray(cv2.erode((shares >= _CLEAN).astype(np.uint8), reach) > 0)


def stone_shares(mask: Mask, box: Box, preprocessing: Preprocessing) -> Mask:
    """How much of each cell of a tile the mask covers."""
    return coverage(cut(mask.astype(np.uint8) * 255, box, preprocessing.input_size) / 255, preprocessing.grid)


def place_patches(mask: Mask, side: float, recipe: DataRecipe) -> list[Box]:
    """Greedily, the squares that the stone covers best, with little overlap. The best one is always taken."""
    bounds, step = whole(mask), side / _STEPS
    size = max(1, round(bounds.width / step)), max(1, round(bounds.height / step))
    small = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    # cover[row, column] is for the patch whose top left corner is there.
    cover = cv2.blur(small, (_STEPS, _STEPS), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    cover = cover[: max(1, size[1] - _STEPS + 1), : max(1, size[0] - _STEPS + 1)].round(4)
    rows, columns = np.indices(cover.shape)
    boxes: list[Box] = []
    while not boxes or (cover.max() >= recipe.patch_cover and len(boxes) < _MOST_PATCHES):
        row, column = np.unravel_index(cover.argmax(), cover.shape)
        left, top = round(column * bounds.width / size[0]), round(row * bounds.height / size[1])
        boxes.append(box_between(left, top, left + round(side), top + round(side)))
        shared = (_STEPS - abs(rows - row)).clip(0) * (_STEPS - abs(columns - column)).clip(0)
        cover[shared > recipe.patch_overlap * _STEPS**2] = -1
    return boxes
