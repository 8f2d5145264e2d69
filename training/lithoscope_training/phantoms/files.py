"""Write phantoms as files: the shipped samples, the demo's training set, or a folder that `train` reads."""

import csv
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lithoscope.drawing.canvas import to_png
from lithoscope.io.terminal import track
from lithoscope.stones import NO_STONE, STONES
from lithoscope_training.phantoms.fibre_optic import render_fibre_optic
from lithoscope_training.phantoms.scene import render

_SAMPLES = {stone.label: [stone.label] for stone in STONES} | {"mixed": ["WW", "UA"], "empty": []}
_SAMPLES_SEED = 2024  # not that of the demo's training set


def write_samples(folder: Path) -> None:
    """The frames that the library ships in `samples`, for the viewer and for `doctor`."""
    for name, labels in _SAMPLES.items():
        frame = render(np.random.default_rng([_SAMPLES_SEED, *name.encode()]), labels).frame
        Image.fromarray(frame).save(folder / f"{name}.jpg", quality=95, subsampling=0)


def write_demo_set(folder: Path) -> None:
    """What the demo is trained on: pure, mixed and fibre-optic stones, and tissue alone."""
    write_phantoms(folder, 80, 0)
    write_phantoms(folder, 50, 1, fibre_optic=True)
    write_phantoms(folder, 20, 2, mixed=True, no_stone=True)
    subtypes, rows = {stone.label: stone.subtype for stone in STONES}, []
    for path in sorted(folder.glob("*/*.png")):
        label, mask, composition = path.parent.name, path.parent / "mask" / path.name, ""
        if "+" in label:
            values = np.asarray(Image.open(mask))
            first = round(100 * (values == 255).sum() / (values > 0).sum())
            label, composition = "mixed", f"{label.replace('+', f' {first}%+')} {100 - first}%"
            Image.fromarray(values > 0).save(mask)
        rows.append([path, subtypes.get(label, label), mask if mask.exists() else "", composition])
    with (folder / "manifest.csv").open("w", newline="") as stream:
        relative = (
            [cell.relative_to(folder) if isinstance(cell, Path) else cell for cell in row] for row in rows
        )
        csv.writer(stream).writerows([["path", "label", "mask", "composition"], *relative])


def write_phantoms(
    folder: Path,
    count: int,
    seed: int,
    *,
    mixed: bool = False,
    no_stone: bool = False,
    fibre_optic: bool = False,
) -> int:
    """`count` frames of each type. A frame depends only on the seed, its type and its number."""

    def write(job: tuple[int, int]) -> None:
        kind, number = job
        rng = np.random.default_rng([seed, kind, number, mixed + 2 * fibre_optic])
        labels = [stone.label for stone in STONES[kind : kind + 1]]  # none, after the last type
        if mixed and labels:
            labels.append(STONES[(kind + 1 + number % (len(STONES) - 1)) % len(STONES)].label)
        phantom = (render_fibre_optic if fibre_optic else render)(rng, labels)
        label = "+".join(labels) or NO_STONE
        name = f"{label}{'_fibre' * fibre_optic}_{seed}_{number:04d}.png"
        (folder / label).mkdir(parents=True, exist_ok=True)
        (folder / label / name).write_bytes(to_png(phantom.frame))
        if labels:
            (folder / label / "mask").mkdir(exist_ok=True)
            (folder / label / "mask" / name).write_bytes(cv2.imencode(".png", phantom.mask)[1].tobytes())

    jobs = [(kind, number) for kind in range(len(STONES) + no_stone) for number in range(count)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(1 for _ in track(pool.map(write, jobs), "Rendering", len(jobs)))
