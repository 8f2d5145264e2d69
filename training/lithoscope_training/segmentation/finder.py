"""Train a bundle's stone finder: from masks, or by comparing frames with a stone and frames without."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor, nn

from lithoscope.bundle.manifest import FinderResults
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import resize, whole
from lithoscope.io.terminal import track
from lithoscope.observe.field_of_view import black_out
from lithoscope.observe.stone import SIDE, Square
from lithoscope_training.calibration.bounds import share_of
from lithoscope_training.config.recipes import BackboneRecipe, BaseRecipe
from lithoscope_training.core.folds import assign_folds
from lithoscope_training.data.burned_in import read_without_text
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.masks import stone_mask
from lithoscope_training.data.samples import TRAIN, VAL, Sample
from lithoscope_training.errors import TrainingError
from lithoscope_training.segmentation.encoder import (
    GRID,
    Encoder,
    Features,
    as_cells,
    cells_in_view,
    mask_in,
    square_of,
)
from lithoscope_training.segmentation.head import Example, FinderHead, cell_shares

_WITHOUT_BACKBONE = BackboneRecipe(name="resnet18")  # for a family that has none
_MOST_STONES, _MOST_EMPTY = 240, 120  # frames
_CLOSE_UPS = 0.3  # the share of altered copies that show only stone, or only tissue
_FOLDS = 3
_WEAKEST = 0.05  # the share of held-out stones that may set no threshold, such as those on their way in
_ALLOWANCE = 0.15  # below the others' least evidence, for stones of another type or in another light
_ROUNDS = 5
_LEAST_SCORE = 1.0  # at the best place of an inferred mask
_SURELY_STONE = 0.15  # the share of a frame's cells that a stone is taken to fill at least


class Finder(nn.Module):
    """What `lithoscope.observe.stone.StoneFinder` runs."""

    def __init__(self, encoder: Encoder, head: FinderHead) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        outputs: tuple[Tensor, Tensor] = self.head(self.encoder(pixels))
        return outputs


class _Frame(NamedTuple):
    sample: Sample
    square: Square
    mask: Mask  # of the square
    examples: list[Example]  # the frame as it is, and then altered


def encoder_of(recipe: BaseRecipe, seed: int) -> Encoder:
    """A frozen copy of the recipe's backbone, as it is before any training."""
    torch.manual_seed(seed)  # its weights may be random
    return Encoder(getattr(recipe, "backbone", _WITHOUT_BACKBONE))


def fit_finder(encoder: Encoder, dataset: Dataset, seed: int) -> tuple[Finder, FinderResults]:
    """From the `train` split's masks, and the frames without a stone. The finder is on the CPU."""
    rng = np.random.default_rng(seed)
    mixed = [sample for sample in dataset.mixed if sample.split == TRAIN and sample.mask][: _MOST_STONES // 4]
    samples = (mixed + dataset.split(TRAIN))[:_MOST_STONES] + dataset.stone_free[:_MOST_EMPTY]
    frames = [_read(sample, encoder, rng) for sample in track(samples, "Learning where the stone is")]
    if not any(frame.examples[0].shows_stone for frame in frames):
        raise TrainingError("No mask marks anything inside the field of view.")
    head = FinderHead([example for frame in frames for example in frame.examples])
    head.threshold, results = _cross_validate(frames, head)
    return Finder(encoder.cpu(), head).eval(), results


def _read(sample: Sample, encoder: Encoder, rng: Generator) -> _Frame:
    square, given = square_of(read_without_text(sample)), stone_mask(sample)
    mask = np.zeros_like(square.inside) if given is None else mask_in(square, given)
    pictures, shares = zip(*_variants(square, mask, rng), strict=True)
    return _Frame(sample, square, mask, list(map(Example, encoder.encode_squares(pictures), shares)))


def _variants(square: Square, mask: Mask, rng: Generator) -> Iterator[tuple[Pixels, FloatArray]]:
    """The frame and two altered copies, each with its cells' shares of stone.

    A department's frames show few kinds of tissue, in one light, and seldom a stone that fills the view.
    """
    pixels, inside = square.pixels, square.inside
    shares, tissue = cell_shares(mask, inside), inside & ~mask

    def in_view(picture: FloatArray) -> Pixels:
        return black_out(picture.clip(1, 255).astype(np.uint8), inside)

    yield pixels, shares
    if mask.any() and rng.random() < _CLOSE_UPS:
        yield in_view(_relit(_close_up(pixels, mask), rng)), np.ones_like(shares)
    else:
        yield in_view(_relit(pixels, rng))[:, ::-1], shares[:, ::-1]
    if tissue.any() and rng.random() < _CLOSE_UPS:
        yield in_view(_relit(_close_up(pixels, tissue), rng)), np.zeros_like(shares)
    elif tissue.any():
        filled = np.where(inside[..., None], pixels, pixels[tissue].mean(axis=0))
        yield in_view(_other_tissue(filled, rng)), np.where(shares > 0, np.nan, shares)


def _relit(picture: Pixels, rng: Generator) -> FloatArray:
    """With another exposure and white balance."""
    warmth = rng.uniform(-0.25, 0.25) * np.array([1, 0, -1])
    return np.asarray(picture * np.exp(warmth + rng.normal(0, 0.15) + rng.normal(0, 0.05, 3)))


def _close_up(picture: Pixels, region: Mask) -> Pixels:
    """The largest square in a region, enlarged."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    _, depth, _, (x, y) = cv2.minMaxLoc(depths)
    reach = int(depth) - 1
    return resize(picture[y - reach : y + reach + 1, x - reach : x + reach + 1], SIDE, SIDE)


def _other_tissue(picture: FloatArray, rng: Generator) -> FloatArray:
    """With stronger relief and in any colour, as in a tumour or under narrow-band light."""
    picture = picture.astype(np.float32)
    picture += rng.uniform(0, 3) * (picture - cv2.GaussianBlur(picture, (0, 0), rng.uniform(2, 12)))
    grey = picture.mean(axis=2, keepdims=True)
    saturation, gains = rng.uniform(0.1, 1.3), np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.2, 3))
    return np.asarray((grey + saturation * (picture - grey)) * gains)


def _cross_validate(frames: list[_Frame], fallback: FinderHead) -> tuple[float, FinderResults]:
    """The threshold of evidence, and how it does, from heads that have not seen a frame's group.

    `fallback` stands in where one group has all the stones.
    """
    groups = np.array([frame.sample.specimen for frame in frames])
    stones = np.array([frame.examples[0].shows_stone for frame in frames])
    fold_of = assign_folds(groups, np.array([frame.sample.label for frame in frames]), _FOLDS)
    evidence, dice = np.zeros(len(frames)), np.zeros(len(frames))
    for fold in np.unique(fold_of):
        rest = np.flatnonzero(fold_of != fold)
        examples = [example for index in rest for example in frames[index].examples]
        head = FinderHead(examples) if stones[rest].any() else fallback
        for index in np.flatnonzero(fold_of == fold):
            frame = frames[index]
            cells = as_cells(frame.examples[0].features[None])
            found = frame.square.outline(head.scores(cells)[0].numpy()).mask(frame.square.box, SIDE)
            evidence[index] = head.evidence(cells).item()
            dice[index] = 2 * (found & frame.mask).sum() / max(1, found.sum() + frame.mask.sum())

    weak = float(np.quantile(evidence[stones], _WEAKEST))
    tissue = float(np.quantile(evidence[~stones], 1 - _WEAKEST)) if (~stones).any() else -np.inf
    threshold = max(weak - _ALLOWANCE * abs(weak), min(tissue, weak))
    found = (evidence > threshold) & ((dice > 0) | ~stones)

    given = any(frame.sample.mask for frame in frames)
    return threshold, FinderResults(
        false_stones=share_of(found, ~stones, groups),
        missed_stones=share_of(~found, stones, groups),
        dice=float((dice * found)[stones].mean()) if given else None,
    )


def infer_masks(encoder: Encoder, dataset: Dataset) -> dict[str, bytes]:
    """A PNG for each training and validation image, by its digest."""

    def features(sample: Sample) -> Features:
        return encoder.encode(read_without_text(sample))

    learnt = dataset.split(TRAIN)[:_MOST_STONES]
    every = [features(s) for s in track(learnt + dataset.stone_free[:_MOST_EMPTY], "Looking for the stones")]
    head = _fit_to_frames(every[: len(learnt)], every[len(learnt) :])
    known, masks = dict(zip(learnt, every, strict=False)), {}
    for sample in track(dataset.split(TRAIN) + dataset.split(VAL), "Drawing masks"):
        frame = read_without_text(sample)
        square = square_of(frame)
        own = known[sample] if sample in known else encoder.encode_squares([square.pixels])[0]
        scores = head.scores(as_cells(own[None]))[0].numpy()
        # The frame is known to show a stone, so its most stone-like place is one in any case.
        best = square.refine(scores)[square.inside].max()
        outline = square.outline(scores + max(0, _LEAST_SCORE - best))
        stream = io.BytesIO()
        mask = outline.mask(whole(frame), frame.shape[1], frame.shape[0])
        Image.fromarray(mask).save(stream, "PNG", optimize=True)
        masks[sample.digest] = stream.getvalue()
    return masks


def _fit_to_frames(stones: Sequence[Features], empty: Sequence[Features]) -> FinderHead:
    """Multiple-instance learning: a frame with a type holds some stone cells, and an empty one holds none.

    The head first tells all cells of the one kind from those of the other. It is then fitted again a few
    times, with only each frame's most stone-like cells as its examples of stone.
    """
    tissue = [Example(features, np.zeros((GRID, GRID))) for features in empty]
    targets = [np.ones((GRID, GRID)) for _ in stones]
    for _ in range(_ROUNDS):
        head = FinderHead([*map(Example, stones, targets), *tissue], whole_frame=False)
        for number, features in enumerate(stones):
            logits = head.logits(as_cells(features[None]))[0].numpy()
            middle, sure = np.quantile(logits[cells_in_view(features)], [0.5, 1 - _SURELY_STONE])
            targets[number] = np.select([logits >= sure, logits < min(0, middle)], [1, 0], np.nan)
    return head
