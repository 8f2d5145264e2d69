"""Find regions of one frame that confidently look like different types.

A tile often straddles two types. In a network of two scales, each region takes the type of the reference
that it is most like. Other networks have small cells, so the last layer is applied to each cell's
neighbourhood, which is a tile in miniature.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from lithoscope.bundle.manifest import Manifest
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Mask, softmax
from lithoscope.image.geometry import Lattice, clip
from lithoscope.observe.inference import Measurements, TileOutput, mean_logits, merge_cover, merge_scores
from lithoscope.result import MixturePart

REGION_SCALE = 4.0  # from a region's similarity to a class's nearest reference, to its logit
_CONFIDENT, _CONFIDENT_REGION = 0.7, 0.85
_LEAST_CELLS = 3  # a smaller island is noise
_SHARES = (0.12, 0.45)  # within which the second type's least share is fitted
_UNSURE = 0.1  # of the frames


def _can_be_mixed(outputs: list[TileOutput], manifest: Manifest) -> bool:
    """Only a model that learnt from patches knows what a part of a stone looks like by itself."""
    return manifest.preprocessing.finds_stone or len(outputs) > 1


def _cell_logits(outputs: list[TileOutput], lattice: Lattice, manifest: Manifest) -> tuple[FloatArray, Mask]:
    """rows × columns × classes, and the cells that count."""
    maps = merge_scores(outputs, lattice)
    counted = ~np.isnan(maps[0])
    maps = np.where(counted, maps, 0)
    if manifest.two_scales:
        regions = [not prototype.whole for prototype in manifest.prototypes]
        own = np.equal.outer(range(len(manifest.classes)), manifest.owners) & regions
        logits = REGION_SCALE * (maps.transpose(1, 2, 0)[..., None, :] * own).max(axis=-1)
    else:
        neighbours = _neighbourhood(counted.astype(np.float64)).clip(min=1e-9)
        logits = family_of(manifest).logits(
            np.stack([_neighbourhood(one) / neighbours for one in maps], axis=-1)
        )
    return np.asarray(logits), counted


def label_cells(outputs: list[TileOutput], lattice: Lattice, manifest: Manifest) -> FloatArray:
    """Each cell's class index, or −1 where it cannot be told."""
    logits, counted = _cell_logits(outputs, lattice, manifest)
    probabilities, confident = softmax(logits), _CONFIDENT_REGION if manifest.two_scales else _CONFIDENT
    labels = np.where(counted & (probabilities.max(axis=-1) >= confident), probabilities.argmax(axis=-1), -1)
    for k in () if manifest.two_scales else np.unique(labels[labels >= 0]):
        _, islands, stats, _ = cv2.connectedComponentsWithStats((labels == k).astype(np.uint8))
        labels[(labels == k) & (stats[islands, cv2.CC_STAT_AREA] < _LEAST_CELLS)] = -1
    return labels


def area_shares(labels: FloatArray, classes: int) -> FloatArray:
    """Each class's share of the cells that could be told."""
    counts = np.bincount(labels[labels >= 0], minlength=classes)
    return np.asarray(counts / max(1, counts.sum()))


def type_shares(used: list[TileOutput], frame: Measurements, manifest: Manifest) -> dict[str, float]:
    """The same by label, for the types that show. Empty if no part can be told by itself."""
    if not _can_be_mixed(used, manifest):
        return {}
    shares = area_shares(label_cells(used, frame.lattice, manifest), len(manifest.classes)).tolist()
    return {entry.label: share for entry, share in zip(manifest.classes, shares, strict=True) if share}


def fit_mixed_share(frames: Iterable[tuple[list[TileOutput], Lattice, Manifest]], rate: float) -> float:
    """A second type's share of the area, which frames of one type reach at about this rate.

    The least sure frames are left out. They would raise the share until real mixtures pass for one type.
    """
    seconds, sureness = [], []
    for used, lattice, manifest in frames:
        if _can_be_mixed(used, manifest):
            sureness.append(softmax(mean_logits(used, manifest)).max())
            shares = area_shares(label_cells(used, lattice, manifest), len(manifest.classes))
            seconds.append(np.sort(shares)[-2])
    surer = np.array(seconds)[np.argsort(sureness)[int(_UNSURE * len(seconds)) :]]
    return float(np.clip(np.quantile(surer, 1 - rate) if seconds else 0.25, *_SHARES))


def find_mixed_parts(used: list[TileOutput], frame: Measurements, manifest: Manifest) -> list[MixturePart]:
    """The types seen, the largest first; empty unless there are at least two."""
    if not _can_be_mixed(used, manifest):
        return []
    labels = label_cells(used, frame.lattice, manifest)
    shares = area_shares(labels, len(manifest.classes))
    seen = [k for k in np.argsort(-shares) if shares[k] > manifest.calibration.thresholds.mixed_share]
    if len(seen) < 2:
        return []
    if manifest.two_scales:  # regions are few, so those on the border between the types are divided
        logits, counted = _cell_logits(used, frame.lattice, manifest)
        shares[seen] = merge_cover(used, frame.lattice)[counted] @ softmax(logits[counted][:, seen] / 2)
        seen.sort(key=lambda k: -shares[k])
    parts = []
    for k in seen:
        stats = cv2.connectedComponentsWithStats((labels == k).astype(np.uint8))[2][1:]
        boxes = [
            clip(frame.lattice.box(top, left, height, width), frame.bounds)
            for left, top, width, height, _ in sorted(stats.tolist(), key=lambda island: -island[4])
        ]
        share = shares[k] / shares[seen].sum()
        parts.append(MixturePart(label=manifest.classes[k].label, share=share, boxes=boxes))
    return parts


def _neighbourhood(values: FloatArray) -> FloatArray:
    return cv2.GaussianBlur(values, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
