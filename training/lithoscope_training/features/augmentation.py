"""The paper's augmentation, one geometric change at a time, and optionally another lamp and exposure."""

import cv2
import numpy as np
from numpy.random import Generator

from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import coverage, spread
from lithoscope.observe.field_of_view import strongest_channel
from lithoscope_training.config.recipes import AugmentationRecipe, Transform

_PERSPECTIVE = 0.4  # each corner moves inward by up to this share of half the side
_SCALE = 0.5
_SHIFT = 0.2
_PADDING = 50 / 256  # 50 px around a patch of 256
# Deviations of the logarithm: for all channels together, and for each. Colour is evidence, so it moves least.
_GAMMA = (0.2, 0.07)
_GAIN = (0.08, 0.03)


def augment(tile: Pixels, cells: Mask, rng: Generator, recipe: AugmentationRecipe) -> tuple[Pixels, Mask]:
    """The tile under one of the recipe's transforms, and the cells that count in it."""
    size = len(tile)
    transform = recipe.transforms[rng.integers(len(recipe.transforms))]
    to_centred = np.array([[1, 0, (1 - size) / 2], [0, 1, (1 - size) / 2], [0, 0, size / 2]])
    matrix = np.linalg.inv(to_centred) @ _matrix(transform, rng) @ to_centred
    reflect = recipe.fill == "reflect" or transform == "padding"

    def warp(picture: Pixels) -> Pixels:
        border = cv2.BORDER_REFLECT if reflect else cv2.BORDER_CONSTANT
        return cv2.warpPerspective(picture, matrix, (size, size), borderMode=border)

    lit = spread(cells, size) & (strongest_channel(tile) > 0)
    moved = coverage(warp(lit.astype(np.float32)), len(cells)) >= 0.5
    tile, cells = (warp(tile), moved) if moved.any() else (tile, cells)
    return (relight(tile, rng, recipe.lighting) if recipe.lighting else tile), cells


def relight(tile: Pixels, rng: Generator, strength: float) -> Pixels:
    gamma, gain = (
        np.exp(strength * (rng.normal(0, together) + rng.normal(0, each, 3)))
        for together, each in (_GAMMA, _GAIN)
    )
    curves = 255 * gain * np.linspace(0, 1, 256)[:, None, None] ** gamma
    return cv2.LUT(tile, curves.clip(0, 255).round().astype(np.uint8))


def _matrix(transform: Transform, rng: Generator) -> FloatArray:
    """A homography on the square from −1 to 1."""
    match transform:
        case "flip":
            return np.diag([*rng.permutation([-1.0, 1.0]), 1])
        case "rotation":
            return np.vstack([cv2.getRotationMatrix2D((0, 0), rng.uniform(-180, 180), 1), [0, 0, 1]])
        case "perspective":
            corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
            moved = corners * (1 - rng.uniform(0, _PERSPECTIVE, (4, 2)))
            return cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
        case "scale":
            return np.diag([1, 1, 1 / rng.uniform(1 - _SCALE, 1 + _SCALE)])
        case "shift":
            x, y = 2 * rng.uniform(-_SHIFT, _SHIFT, 2)
            return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
        case "padding":
            return np.diag([1, 1, 1 + 2 * _PADDING])
