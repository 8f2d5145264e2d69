"""The `check` command, and its contact sheet of frames with their masks. It needs no torch."""

import sys
from collections import Counter
from json import dumps
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np

from lithoscope.drawing import canvas
from lithoscope.errors import InputError
from lithoscope.image.arrays import Pixels
from lithoscope.io.atomic import atomic_write
from lithoscope.io.terminal import console, printable, warn
from lithoscope_training.cohort.census import LEAST_FRAMES
from lithoscope_training.config.recipes import DataRecipe
from lithoscope_training.data.burned_in import read_without_text
from lithoscope_training.data.dataset import Dataset, check_dataset
from lithoscope_training.data.masks import read_mask
from lithoscope_training.data.pairing import CONTACT_SHEET
from lithoscope_training.data.samples import Findings, Sample
from lithoscope_training.errors import DataError

MOST_FRAMES = 96
_COLUMNS, _SIDE, _GAP, _CAPTION, _TITLE = 8, 176, 8, 38, 40
_OUTLINE = (0, 255, 120)


def check(data: Path, /, *, json: bool = False, out: Path | None = None, independent: bool = False) -> None:
    """Show what training would find in labelled images. Exits with 1 if they cannot be used.

    Parameters
    ----------
    data
        A manifest or folders of classes, as for train.
    json
        Print one JSON object, even if there are problems.
    out
        Gets contact-sheet.png: frames with their masks. It holds patient images.
    independent
        As for train.
    """
    dataset, findings = check_dataset(data, DataRecipe(independent=independent), LEAST_FRAMES, seed=0)
    summary = _summarise(dataset, findings)
    if json:
        sys.stdout.write(dumps(summary) + "\n")
    else:
        _print(summary, dataset)
    if out and dataset.samples:
        out.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_write(out / CONTACT_SHEET, private=True) as stream:
            stream.write(canvas.to_png(draw_contact_sheet(dataset)))
        console.print(f"Wrote {out / CONTACT_SHEET}. It holds patient images.")
    if findings.problems:
        raise DataError(findings.problems)


def _summarise(dataset: Dataset, findings: Findings) -> dict[str, Any]:
    labels = Counter(sample.label for sample in dataset.samples)
    masks = [mask for sample in dataset.samples if (mask := dataset.shapes[sample.digest].mask)]
    return {
        "images": len(dataset.samples),
        "classes": {label: labels[label] for label in dataset.labels},
        "groups": len({sample.group for sample in dataset.samples if sample.group}),
        "splits": {name: sum(counts.values()) for name, counts in dataset.counts().items()},
        "masks": len(masks),
        "mask_share": round(fmean(mask.share for mask in masks), 4) if masks else None,
        "stone_free": len(dataset.stone_free),
        "mixed": len(dataset.mixed),
        "unlearnt": len(dataset.unlearnt),
        "warnings": findings.warnings + findings.notes,
        "problems": findings.problems,
    }


def _print(summary: dict[str, Any], dataset: Dataset) -> None:
    lines = [f"Images: {summary['images']}. Groups: {summary['groups']}. Masks: {summary['masks']}."]
    if summary["masks"]:
        lines.append(f"On average, a mask marks {summary['mask_share']:.1%} of its frame.")
    if summary["stone_free"]:
        lines.append(f"Frames without a stone, which teach the background: {summary['stone_free']}.")
    if summary["mixed"]:
        lines.append(f"Frames of mixed stones: {summary['mixed']}.")
    if summary["unlearnt"]:
        lines.append(f"Images that are only judged, and not learnt: {summary['unlearnt']}.")
    lines += dataset.describe_splits()
    sys.stdout.write("\n".join(map(printable, lines)) + "\n")
    sys.stdout.flush()
    for warning in summary["warnings"]:
        warn(warning)


def draw_contact_sheet(dataset: Dataset) -> Pixels:
    chosen = _choose(dataset)
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    sheet = canvas.blank(_GAP + _COLUMNS * width, _TITLE + -(-len(chosen) // _COLUMNS) * height)
    title = f"{len(chosen)} of {len(dataset.samples)} images."
    if any(sample.mask for sample in chosen):
        title += " What a mask marks as stone is outlined in green, and the rest is dimmed."
    canvas.write(sheet, title, _GAP, 26, 16)
    for index, sample in enumerate(chosen):
        x, y = _GAP + index % _COLUMNS * width, _TITLE + index // _COLUMNS * height
        picture = _thumbnail(sample)
        canvas.fill(sheet, x, y, _SIDE, _SIDE, canvas.PANEL)
        canvas.paste(sheet, picture, x + (_SIDE - picture.shape[1]) // 2, y + (_SIDE - picture.shape[0]) // 2)
        caption = ", ".join(filter(None, (sample.label, sample.split, sample.group)))
        canvas.write(sheet, printable(caption[:80]), x, y + _SIDE + 16, 13, bold=True, width=_SIDE)
        canvas.write(sheet, printable(sample.path.name), x, y + _SIDE + 32, 12, canvas.MUTED, width=_SIDE)
    return sheet


def _choose(dataset: Dataset) -> list[Sample]:
    """An equal number of each class, from its smallest mask to its largest, where faults show first."""

    def order(sample: Sample) -> tuple[float, Path]:
        mask = dataset.shapes[sample.digest].mask
        return mask.share if mask else 0, sample.path

    each = MOST_FRAMES if len(dataset.samples) <= MOST_FRAMES else max(1, MOST_FRAMES // len(dataset.labels))
    chosen = []
    for label in dataset.labels[:MOST_FRAMES]:
        samples = sorted((sample for sample in dataset.samples if sample.label == label), key=order)
        chosen += [samples[round(at)] for at in np.linspace(0, len(samples) - 1, min(each, len(samples)))]
    return chosen


def _thumbnail(sample: Sample) -> Pixels:
    frame = read_without_text(sample)
    scale = _SIDE / max(frame.shape[:2])
    size = max(1, round(frame.shape[1] * scale)), max(1, round(frame.shape[0] * scale))
    picture = np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
    if not sample.mask:
        return picture
    try:
        mask = read_mask(sample.mask)
    except InputError:
        mask = None
    if mask is None or mask.shape != frame.shape[:2]:
        canvas.write(picture, "unusable mask", 4, 16, 14, canvas.WARNING, bold=True)
        return picture
    small = cv2.resize(mask.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 127
    picture[~small] = picture[~small] // 2
    contours, _ = cv2.findContours(small.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, contours, -1, _OUTLINE, 1)
    return picture
