"""Find parts of one frame that look like different types.

A network of two scales compares the parts of a stone with each other. Whatever sets this patient or this
light apart moves all of them alike, so a stone that lies between two types is not taken for a mixture of
both. Other networks have small cells, so the last layer is applied to each cell's neighbourhood, which is a
tile in miniature.
"""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from lithoscope.bundle.manifest import Manifest
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, softmax
from lithoscope.image.geometry import Lattice, clip
from lithoscope.observe.inference import Measurements, TileOutput, mean_logits, merge_places, merge_scores
from lithoscope.result import MixturePart

_USUAL = 0.35  # the quantile of the places that stands for the commonest type's
_CONTRAST = 1.2  # in similarity: by this much more than those must a place lean toward another type
_CONFIDENT = 0.7
_LEAST_CELLS = 3  # a smaller island is noise
_SHARES = (0.12, 0.45)  # within which the second type's least share is fitted
_UNSURE = 0.1  # of the frames


def label_parts(used: list[TileOutput], lattice: Lattice, manifest: Manifest) -> FloatArray:
    """A map over the lattice of class indices, with −1 where none can be told."""
    if not (manifest.preprocessing.finds_stone or len(used) > 1):
        return np.full((1, 1), -1)  # it never learnt what a part of its subject looks like by itself
    labels = (_label_places if manifest.two_scales else _label_cells)(used, lattice, manifest)
    for k in np.unique(labels[labels >= 0]):
        _, islands, stats, _ = cv2.connectedComponentsWithStats((labels == k).astype(np.uint8))
        labels[(labels == k) & (stats[islands, cv2.CC_STAT_AREA] < _LEAST_CELLS)] = -1
    return labels


def _label_places(used: list[TileOutput], lattice: Lattice, manifest: Manifest) -> FloatArray:
    maps = merge_places(used, lattice)
    counted, regions = ~np.isnan(maps[0]), [not prototype.whole for prototype in manifest.prototypes]
    own = np.equal.outer(range(len(manifest.classes)), manifest.owners) & regions
    nearest = (maps[:, counted].T[:, None] * own).max(axis=-1)  # places × classes
    best = nearest.argmax(axis=1)
    commonest = np.bincount(best).argmax()
    leaning = nearest - nearest[:, [commonest]]
    contrast = (leaning - np.quantile(leaning, _USUAL, axis=0))[np.arange(len(best)), best]
    labels = np.full(counted.shape, -1)
    labels[counted] = np.where(contrast > _CONTRAST, best, commonest)
    return labels


def _label_cells(used: list[TileOutput], lattice: Lattice, manifest: Manifest) -> FloatArray:
    maps = merge_scores(used, lattice)
    counted = ~np.isnan(maps[0])
    neighbours = _neighbourhood(counted.astype(np.float64)).clip(min=1e-9)
    scores = np.stack([_neighbourhood(one) / neighbours for one in np.where(counted, maps, 0)], axis=-1)
    probabilities = softmax(family_of(manifest).logits(scores))
    return np.where(counted & (probabilities.max(axis=-1) >= _CONFIDENT), probabilities.argmax(axis=-1), -1)


def _neighbourhood(values: FloatArray) -> FloatArray:
    return cv2.GaussianBlur(values, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)


def area_shares(labels: FloatArray, manifest: Manifest) -> FloatArray:
    """Each class's share of what could be told."""
    counts = np.bincount(labels[labels >= 0], minlength=len(manifest.classes))
    return np.asarray(counts / max(1, counts.sum()))


def fit_mixed_share(frames: Iterable[tuple[list[TileOutput], Lattice, Manifest]], rate: float) -> float:
    """A second type's share of the area, which frames of one type reach at about this rate.

    The least sure frames are left out. They would raise the share until real mixtures pass for one type.
    """
    seconds, sureness = [], []
    for used, lattice, manifest in frames:
        if (shares := area_shares(label_parts(used, lattice, manifest), manifest)).any():
            sureness.append(softmax(mean_logits(used, manifest)).max())
            seconds.append(np.sort(shares)[-2])
    surer = np.array(seconds)[np.argsort(sureness)[int(_UNSURE * len(seconds)) :]]
    return float(np.clip(np.quantile(surer, 1 - rate) if seconds else 0.25, *_SHARES))


def find_mixed_parts(labels: FloatArray, frame: Measurements, manifest: Manifest) -> list[MixturePart]:
    """The types seen, the largest first; empty unless there are at least two."""
    shares = area_shares(labels, manifest)
    seen = [k for k in np.argsort(-shares) if shares[k] > manifest.calibration.thresholds.mixed_share]
    lattice, parts = replace(frame.lattice, cell=frame.lattice.cell * frame.lattice.rows / len(labels)), []
    for k in seen if len(seen) > 1 else ():
        stats = cv2.connectedComponentsWithStats((labels == k).astype(np.uint8))[2][1:]
        boxes = [
            clip(lattice.box(top, left, height, width), frame.bounds)
            for left, top, width, height, _ in sorted(stats.tolist(), key=lambda island: -island[4])
        ]
        share = shares[k] / shares[seen].sum()
        parts.append(MixturePart(label=manifest.classes[k].label, share=share, boxes=boxes))
    return parts
