"""Do the descriptors and the sentence name the one cue in which synthetic classes differ?

    python benchmarks/cues.py FOLDER [--recipe standard] [--sets hue shape]

The other three cues vary at random. A model is trained for each set, once, and kept in FOLDER.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from cyclopts import Parameter, run
from numpy.random import Generator

import lithoscope
from lithoscope.drawing.canvas import to_png
from lithoscope.image.arrays import FloatArray, Pixels
from lithoscope.result import DESCRIPTORS
from lithoscope_training.config.recipes import load_recipe
from lithoscope_training.run import train

SIDE = 128
TEXTURES: dict[str, list[dict[str, Any]]] = {
    "fine-strength": [{"size": (0.7, 0.7), "strength": s} for s in ((0.02, 0.03), (0.08, 0.1))],
    "coarse-strength": [{"size": (3, 3), "strength": s} for s in ((0.03, 0.04), (0.12, 0.15))],
    "fine-or-coarse": [{"size": (0.7, 0.9)}, {"size": (2.5, 3)}],
    "fine-shape": [{"size": (1, 1), "shape": shape} for shape in ("dots", "streaks")],
    "coarse-shape": [{"size": (2.5, 2.5), "shape": shape} for shape in ("dots", "streaks")],
    "three-shapes": [{"size": (1.5, 1.5), "shape": shape} for shape in ("dots", "streaks", "noise")],
}
# The true cue, and what each class fixes: a range, or for `shape` a value. `size` is of the grain, in pixels.
SETS: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "hue": ("hue", [{"hue": (10, 25)}, {"hue": (45, 60)}]),
    "saturation": ("saturation", [{"saturation": (0.2, 0.35)}, {"saturation": (0.6, 0.75)}]),
    "intensity": ("intensity", [{"value": (80, 110)}, {"value": (170, 200)}]),
    "three-hues": ("hue", [{"hue": (start, start + 15)} for start in (350, 30, 70)]),
    **{
        name: ("texture", [{"shape": "noise", "strength": (0.08, 0.1), **own} for own in classes])
        for name, classes in TEXTURES.items()
    },
}
RANDOM = {"hue": (0, 90), "saturation": (0.25, 0.75), "value": (90, 190), "strength": (0.02, 0.12)}


def grain(rng: Generator, shape: str, size: float) -> FloatArray:
    """Of deviation 1. Every shape has the same spectrum by frequency, so that only its form differs."""
    field: FloatArray = rng.standard_normal((SIDE, SIDE))
    if shape == "dots":
        field = (rng.random((SIDE, SIDE)) < 0.01 / size**2) + 1e-4 * field
    elif shape == "streaks":
        turn = cv2.getRotationMatrix2D((15, 15), float(rng.uniform(0, 180)), 1)
        field = cv2.filter2D(
            field, -1, cv2.warpAffine(np.pad(np.ones((1, 31)), ((15, 15), (0, 0))), turn, (31, 31))
        )
    spectrum = np.fft.fft2(field - field.mean())
    frequency = np.hypot(*np.meshgrid(*2 * [np.fft.fftfreq(SIDE)]))
    rings = np.rint(SIDE * frequency).astype(int)
    power = np.bincount(rings.ravel(), np.abs(spectrum).ravel() ** 2) / np.bincount(rings.ravel())
    gains = np.exp(-2 * (np.pi * size * frequency) ** 2) / np.sqrt(power[rings] + 1e-9)
    field = np.fft.ifft2(spectrum * gains).real
    return np.asarray(field / field.std())


def draw(rng: Generator, fixed: dict[str, Any]) -> Pixels:
    ranges: dict[str, Any] = RANDOM | {"size": (0.7, 3)} | fixed
    shape = ranges.pop("shape", None) or rng.choice(["noise", "dots", "streaks"])
    hue, saturation, value, strength, size = (rng.uniform(*limits) for limits in ranges.values())
    hsv = np.empty((SIDE, SIDE, 3), np.float32)
    # The grain is added, not multiplied as light is: the descriptors must not rest on either form.
    hsv[..., 0], hsv[..., 1] = hue % 360, saturation
    detail = 140 * strength * grain(rng, shape, size)
    hsv[..., 2] = np.clip(value + detail + rng.normal(0, 1, (SIDE, SIDE)), 0, 255)
    return np.asarray(np.rint(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).astype(np.uint8))


def model_for(name: str, folder: Path, recipe: str, count: int) -> Path:
    out, data, rng = folder / name, folder / f"{name}-data", np.random.default_rng(0)
    if not out.exists():
        for label, fixed in zip("abc", SETS[name][1], strict=False):
            (data / label).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                (data / label / f"{number}.png").write_bytes(to_png(draw(rng, fixed)))
        chosen = load_recipe(recipe, None)
        sections = {  # only the local descriptors are scored, so the global ones need few images
            "data": chosen.data.model_copy(update={"folds": 0, "independent": True}),
            "export": chosen.export.model_copy(update={"descriptor_images": 1}),
        }
        train(data, out, chosen.model_copy(update=sections))
    return out


def score(name: str, model: lithoscope.Classifier, results: int, seed: int) -> str:
    (cue, classes), rng = SETS[name], np.random.default_rng(seed)
    leading: Counter[str] = Counter()
    right = named = 0
    for number in range(results):
        own = number % len(classes)
        result = model.classify(draw(rng, classes[own]), overlays="none")
        if result.prototypes:
            first = result.prototypes[0]
            bars = dict(first.descriptors.local or ())
            leading[max(bars, key=lambda cue: abs(bars[cue]))] += 1
            named += re.findall("|".join(DESCRIPTORS), first.sentence or "") == [cue]
            right += result.classes[0].label == "abc"[own]
    return f"| {name} | {leading.total()} of {results} | {right} | {leading[cue]} | {named} |"


def main(
    folder: Path,
    /,
    *,
    recipe: str = "standard",
    sets: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = tuple(SETS),
    images: int = 36,
    results: int = 30,
    seed: int = 1,
) -> None:
    """`images` is the number for each class to train on, and `seed` that of the new pictures."""
    print("| Set | Not rejected | Right class | Longest bar is the cue | Sentence names it alone |")
    print("|---|---|---|---|---|")
    for name in sets:
        model = lithoscope.load(model_for(name, folder, recipe, images))
        print(score(name, model, results, seed), flush=True)


if __name__ == "__main__":
    run(main)
