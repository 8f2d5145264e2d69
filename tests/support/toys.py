"""Small data sets whose classes differ in one known way, and a recipe that learns them in seconds."""

import json

import cv2
import numpy as np
from PIL import Image

from lithoscope_training.config.recipes import make_recipe

SIZE = 64
TOY = {  # `fast`, made small: its start, loss, rates and kinds of augmentation stay
    # Each fold costs as much as the run, so only the tests of cross-fitting have them.
    "data": {"folds": 0, "patch_cover": 0.4, "patch_overlap": 0.25},
    "backbone": {"stages": [1]},
    "network": {
        "input_size": SIZE,
        "cell_size": 8,
        "pooled_cells": 3,
        "prototypes_per_class": 2,
        "whole_prototypes": 0,  # cells this small say nothing of a whole picture
        "class_weight": 6,
        "drop_redundant": False,  # so that tests know which prototypes there are
    },
    "schedule": {
        "cycles": 2,
        "feature_epochs": 12,
        "last_layer_epochs": 3,
        "batch_size": 12,
    },
    "augmentation": {"views": 1},
    "export": {"descriptor_images": 24},
}
TARGETS = {"red": (230, 30, 30), "blue": (30, 60, 230)}


def toy_recipe(**sections):
    changed = {name: TOY.get(name, {}) | sections.get(name, {}) for name in {*TOY, *sections}}
    return make_recipe({"base": "fast"} | changed)


def surface(rng, hue, *, grain=6.0, shape=(SIZE, SIZE)):
    """Saturation and brightness vary from picture to picture, so they say nothing of the class."""
    hsv = np.empty((*shape, 3), np.float32)
    hsv[..., 0], hsv[..., 1] = hue, rng.uniform(0.4, 0.8)
    shading = 60 * cv2.GaussianBlur(rng.standard_normal(shape), (0, 0), 4)
    hsv[..., 2] = rng.uniform(110, 210) + shading + grain * rng.standard_normal(shape)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).clip(0, 255).astype(np.uint8)


def planted(rng, label, shape=(SIZE, SIZE), at=None):
    """A 20 px target on green, with its top left corner at (row, column) `at`."""
    picture = surface(rng, 110, shape=shape)
    row, column = at or rng.integers(2, SIZE - 22, 2)
    picture[row : row + 20, column : column + 20] = TARGETS[label]
    return picture


def write_set(folder, draw, labels, count=18):
    """`draw(rng, label)` gives a picture. Each class has six specimens, in folders."""
    rng = np.random.default_rng(0)
    for label in labels:
        for number in range(count):
            path = folder / label / f"secret-{label}-{number % 6}" / f"private{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(draw(rng, label)).save(path)
    return folder


FLOW = {
    "data": {"images": "patches"},
    "network": {
        "input_size": 16,
        "steps": [1, 2],
        "widths": [8, 8],
        "overview_width": 4,
        "prototypes_per_class": 2,
    },
    "schedule": {"rounds": 3, "batches": 40, "batch_size": 12},
    "augmentation": {"shift": 0, "lighting": 0},
    "export": {"descriptor_images": 8, "perturbations": "published"},
}


def flow_recipe(**sections):
    changed = {name: FLOW.get(name, {}) | sections.get(name, {}) for name in {*FLOW, *sections}}
    return make_recipe({"family": "protoflow"} | changed)


def write_recipe(path, sections):
    """On the base `fast`."""
    lines = [
        f"{name}.{key} = {json.dumps(value)}" for name in sections for key, value in sections[name].items()
    ]
    path.write_text("\n".join(['base = "fast"', *lines]))
    return path


def small_planted(rng, label, **place):
    """What the stored flow was trained on."""
    return cv2.resize(planted(rng, label, **place), (32, 32), interpolation=cv2.INTER_AREA)
