"""Are the explanations true? These checks look inside the network, and count towards no verdict."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from lithoscope import Classifier, Result
from lithoscope.bundle.manifest import Manifest
from lithoscope.bundle.session import BITS
from lithoscope.engine import Engine, FrameAnalysis
from lithoscope.families.registry import family_of
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import Box, clip, edges, intersect, spread, whole
from lithoscope.io.terminal import track
from lithoscope.media.sources import read_frame
from lithoscope.observe.inference import run_tiles
from lithoscope.result import DESCRIPTORS, Descriptors, Evidence
from lithoscope_training.core.metrics import PURITY_IMAGES, purity
from lithoscope_training.data.masks import read_mask
from lithoscope_training.data.samples import Sample
from lithoscope_training.evaluation.inputs import LIMITS
from lithoscope_training.evaluation.intervals import Bootstrap, area_under_curve, averages, estimate
from lithoscope_training.evaluation.latent import frechet, latent_space, nearest_cell
from lithoscope_training.evaluation.stills import Record

Row = dict[str, Any]  # what one check found in one frame
_IMAGES = 500  # for the quick checks
_RANDOM = 5  # boxes or heatmaps that a real one is compared with
_SHARES = (0.05, 0.1, 0.25, 0.5)
_JPEG_QUALITY = 70
_NOISE = 3  # standard deviation, in levels of 255
_DUPLICATE = 0.99  # correlation of two prototypes' similarity maps
_CELLS = 32  # of an image, for that correlation
METHOD = {  # for the report
    "random_tries": _RANDOM,
    "nearest": PURITY_IMAGES,
    "duplicate": _DUPLICATE,
    "jpeg_quality": _JPEG_QUALITY,
    "noise": _NOISE,
}


def check_explanations(
    engine: Engine, model: Classifier, frames: list[Record], sample: int
) -> dict[str, Any]:
    """Their parts of `metrics.json`. The slow checks take `sample` frames, the same ones each time."""
    judged = [record for record in frames if record.leader]
    order = np.random.default_rng(0).permutation(len(judged))[: max(sample, _IMAGES)]
    rows: dict[str, list[Any]] = defaultdict(list)
    stills: dict[str, list[Sample]] = defaultdict(list)
    for number, index in enumerate(track(order, "Checking the explanations")):
        for name, row in _inspect(engine, model, judged[index].sample, slow=number < sample).items():
            if row is not None:
                rows[name].append(row)
                stills[name].append(judged[index].sample)

    def summary(name: str, summarise: Any) -> Any:
        return summarise(rows[name], [still.specimen for still in stills[name]]) if rows[name] else None

    return {
        "bits_per_dimension": summary("bits", lambda bits, groups: Bootstrap(groups).mean(bits)),
        "masking": summary("masking", summarise_masking),
        "relevance": summary("relevance", _summarise_relevance),
        "placement": summary("placement", lambda own, groups: {"images": len(own), **averages(own, groups)}),
        "stability": summary("stability", _summarise_stability),
        "agreement": summary("agreement", _summarise_agreement),
        "prototypes": describe_prototypes(engine.manifest, judged, rows["maps"]),
        "profiles": _profiles(engine.manifest, rows["descriptors"]),
        "latent": latent_space(engine, rows["cell"], stills["cell"]),
        "frechet": frechet(engine, rows["features"]),
    }


def _inspect(engine: Engine, model: Classifier, still: Sample, *, slow: bool) -> dict[str, Any]:
    """What each check finds in a frame, or None where it does not apply."""
    analysis = engine.analyse(pixels := read_frame(still.path, LIMITS))
    result = engine.explain(analysis, descriptors="top" if slow else "none", overlays="none")
    if not result.prototypes:
        return {}
    region = min(result.prototypes, key=lambda entry: entry.whole)  # the leading one
    rng = np.random.default_rng(int(still.digest, 16))
    tiles, outputs = zip(*analysis.used, strict=True)
    bits = engine.network.output(BITS, [tile.pixels for tile in tiles])
    maps = np.hstack([output.similarity[:, output.cells] for output in outputs])
    found = {
        "bits": None if bits is None else float(bits.mean()),
        "placement": _placement(analysis, region.box, read_mask(still.mask)) if still.mask else None,
        "maps": rng.permutation(maps, axis=1)[:, :_CELLS].copy(),
        "cell": nearest_cell(engine, analysis),
        "features": max(outputs, key=lambda output: output.cells.sum()).features,
    }
    if slow:
        leader = result.classes[0]
        own = [entry for entry in result.prototypes if entry.label == leader.label]
        found |= {
            "masking": masking(engine, analysis, region, rng),
            "relevance": _relevance(engine, analysis, region, rng),
            "stability": _stability(model, pixels, result),
            "agreement": (leader.label == still.label, own[0].descriptors.agreement, leader.probability),
            "descriptors": (leader.label, [entry.descriptors.local for entry in own]),
        }
    return found


def masking(engine: Engine, analysis: FrameAnalysis, leading: Evidence, rng: Generator) -> Row:
    """Does a prototype's score depend on what lies in its box more than on any other place?"""
    p = [entry.id for entry in engine.manifest.prototypes].index(leading.id)
    boxes = [leading.box, *(random_box(leading.box, analysis, rng) for _ in range(_RANDOM))]
    own, *others = (_score_drop(engine, analysis, p, box) for box in boxes)
    return {
        "score": leading.similarity,
        "drop": own,
        "random_drop": np.mean(others),
        "random_change": np.abs(others).mean(),
        "beats_random": own > np.mean(others),
    }


def summarise_masking(rows: list[Row], groups: list[str]) -> dict[str, Any]:
    bootstrap, drops = Bootstrap(groups), [row["drop"] for row in rows]
    ratio, strict = (
        bootstrap.quotient(drops, [row[k] for row in rows]) for k in ("random_drop", "random_change")
    )
    unbounded = np.isnan(ratio).any()  # some resamples have no random drop to divide by
    return {
        "images": len(rows),
        **averages(rows, groups),
        "ratio": estimate(ratio, 0 if unbounded else bootstrap.groups()),
        # A random box may also raise the score, and rises that cancel drops would flatter the ratio.
        "ratio_to_any_change": estimate(strict, bootstrap.groups()),
    }


def random_box(like: Box, analysis: FrameAnalysis, rng: Generator) -> Box:
    """Of the same size, in view, and around a cell that counts: on the background it would prove nothing."""
    lattice, bounds = analysis.layout.lattice, clip(analysis.layout.view.bounds, whole(analysis.frame))
    cells = np.unique(
        np.vstack([np.argwhere(r.cells) + np.array([r.row, r.column]) for r in analysis.assessment.used]),
        axis=0,
    )
    row, column = rng.choice(cells) + rng.random(2)
    left, top, right, bottom = edges(bounds)
    x = min(round(lattice.x + column * lattice.cell - like.width / 2), right - like.width)
    y = min(round(lattice.y + row * lattice.cell - like.height / 2), bottom - like.height)
    return like.model_copy(update={"x": max(left, x), "y": max(top, y)})


def _score_drop(engine: Engine, analysis: FrameAnalysis, p: int, box: Box) -> float:
    """The fall in prototype p's `similarity` when the box has the colour that the network takes for zero.

    The same tiles count as before, and the prototype is free to find its best cells elsewhere in them.
    """
    preprocessing, assessment = engine.manifest.preprocessing, analysis.assessment
    frame = analysis.frame.copy()
    left, top, right, bottom = edges(box)
    frame[top:bottom, left:right] = np.rint(255 * np.array(preprocessing.mean))
    touched = [
        (
            replace(
                tile, pixels=replace(analysis.layout, frame=frame).cut(tile.box, preprocessing.input_size)
            ),
            output,
        )
        for tile, output in analysis.used
        if intersect(tile.box, box)
    ]
    after = run_tiles([tile for tile, _ in touched], engine.network, engine.manifest) if touched else []
    fall = sum(output.scores[p] for _, output in touched) - sum(output.scores[p] for output in after)
    return float(fall / len(assessment.used))


def _relevance(engine: Engine, analysis: FrameAnalysis, leading: Evidence, rng: Generator) -> list[Row]:
    """Do a heatmap's top pixels carry more of the score than random ones do? A row for each share of them.

    It takes the prototype's best tile, with every other pixel replaced by the family's backdrop.
    """
    manifest, network, family = engine.manifest, engine.network, family_of(engine.manifest)
    p = [entry.id for entry in manifest.prototypes].index(leading.id)
    tile, output = max(analysis.used, key=lambda pair: pair[1].scores[p])
    maps = [
        output.similarity[p],
        *(random_map(output.similarity[p], output.cells, rng) for _ in range(_RANDOM)),
    ]
    masks = [top_pixels(one, output.cells, share, len(tile.pixels)) for share in _SHARES for one in maps]
    backdrop = family.backdrop(network)
    tiles = [replace(tile, pixels=np.where(mask[..., None], tile.pixels, backdrop)) for mask in masks]
    scores = np.reshape(
        [r.scores for r in run_tiles(tiles, network, manifest)], (len(_SHARES), len(maps), -1)
    )
    leads = family.logits(scores).argmax(axis=-1) == manifest.owners[p]
    return [
        {
            "score": own,
            "random_score": np.mean(others),
            "gain": own - np.mean(others),
            "beats_random": own > np.mean(others),
            "class_leads": lead[0],
            "random_class_leads": lead[1:].mean(),
        }
        for (own, *others), lead in zip(scores[..., p], leads, strict=True)
    ]


def _summarise_relevance(rows: list[list[Row]], groups: list[str]) -> dict[str, Any]:
    kept = [{"share": share, **averages(own, groups)} for share, *own in zip(_SHARES, *rows, strict=True)]
    return {"images": len(rows), "kept": kept}


def random_map(heatmap: FloatArray, cells: Mask, rng: Generator) -> FloatArray:
    """The heatmap, turned and slid round its edges at random. Noise would lose for being scattered."""
    filled = np.where(cells, heatmap, np.median(heatmap[cells]))
    turned = np.rot90(filled, int(rng.integers(4)))
    return np.roll(turned, rng.integers(len(filled), size=2), axis=(0, 1))


def top_pixels(heatmap: FloatArray, cells: Mask, share: float, size: int) -> Mask:
    """That share of the pixels that count, where the upsampled map is highest."""
    counted = spread(cells, size)
    fine = cv2.resize(
        np.where(cells, heatmap, heatmap[cells].min()), (size, size), interpolation=cv2.INTER_LINEAR
    )
    ranked = np.argsort(-np.where(counted, fine, -np.inf), axis=None, kind="stable")
    mask = np.zeros(size * size, bool)
    mask[ranked[: round(share * counted.sum())]] = True
    return mask.reshape(size, size)


def _placement(analysis: FrameAnalysis, box: Box, mask: Mask) -> Row:
    """Does the leading prototype's box lie on the stone?"""
    view = np.zeros(mask.shape, np.uint8)
    cv2.fillConvexPoly(view, np.rint(analysis.layout.view.outline).astype(np.int32), 1)
    left, top, right, bottom = edges(box)
    return {
        "centre_on_mask": bool(mask[(top + bottom) // 2, (left + right) // 2]),
        "area_on_mask": mask[top:bottom, left:right].mean(),
        "view_on_mask": mask[view > 0].mean(),
    }


def _stability(model: Classifier, frame: Pixels, before: Result) -> dict[str, Row]:
    """Do the answer and its explanation survive changes that a person would hardly notice?"""
    Image.fromarray(frame).save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    noise = _NOISE * np.random.default_rng(0).standard_normal(frame.shape, np.float32)
    changed = {"jpeg": np.asarray(Image.open(jpeg)), "noise": np.rint(frame + noise).clip(0, 255)}
    leading, rows = before.prototypes[0], {}
    for name, image in changed.items():
        after = model.classify(image.astype(np.uint8), descriptors="none", overlays="none")
        again = next((entry for entry in after.prototypes if entry.id == leading.id), None)
        rows[name] = {
            "rejected": again is None,
            "same_status": after.status == before.status,
            "same_class": again is not None and after.classes[0].label == before.classes[0].label,
            "same_prototype": again is not None and again is after.prototypes[0],
            "box_overlap": intersection_over_union(leading.box, again.box) if again else 0.0,
        }
    return rows


def _summarise_stability(rows: list[dict[str, Row]], groups: list[str]) -> dict[str, Any]:
    return {"images": len(rows), **{name: averages([row[name] for row in rows], groups) for name in rows[0]}}


def intersection_over_union(first: Box, second: Box) -> float:
    shared = part.width * part.height if (part := intersect(first, second)) else 0
    return shared / (first.width * first.height + second.width * second.height - shared)


def _summarise_agreement(rows: list[tuple[bool, float, float]], groups: list[str]) -> dict[str, Any]:
    """Do local descriptors that agree with the global ones mark a right answer?"""
    bootstrap, (hits, agreement, probability) = Bootstrap(groups), np.transpose(rows)
    return {
        "right": agreement[hits > 0].tolist(),
        "wrong": agreement[hits == 0].tolist(),
        "auc": area_under_curve(agreement, hits > 0, bootstrap),
        "probability_auc": area_under_curve(probability, hits > 0, bootstrap),
    }


def _profiles(manifest: Manifest, rows: list[tuple[str, list[Descriptors | None]]]) -> dict[str, Any]:
    """By class, its prototypes' mean descriptors: global, and local on the images where it leads."""

    def mean(found: Sequence[Descriptors]) -> dict[str, float] | None:
        return {n: float(np.mean([getattr(one, n) for one in found])) for n in DESCRIPTORS} if found else None

    return {
        entry.label: {
            "global": mean([p.descriptors for p in manifest.prototypes if p.label == entry.label]),
            "local": mean([one for label, own in rows if label == entry.label for one in own if one]),
        }
        for entry in manifest.classes
    }


def describe_prototypes(manifest: Manifest, frames: list[Record], maps: list[FloatArray]) -> list[Row]:
    """Does each stand for its own class, and for something that no other does? `maps` are P × cells."""
    ids, labels = [p.id for p in manifest.prototypes], np.array([r.sample.label for r in frames], str)
    leading = [next(iter(record.similarities)) for record in frames]
    cells = np.hstack([np.zeros((len(ids), 0)), *maps])
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant map correlates with nothing
        twins = np.corrcoef(cells) >= _DUPLICATE if cells.shape[1] > 1 else np.eye(len(ids), dtype=bool)
    return [
        {
            "id": p.id,
            "purity": purity(
                labels[np.argsort([-r.similarities[p.id] for r in frames], kind="stable")], p.label
            ),
            "leads": leading.count(p.id),
            "duplicates": [ids[q] for q in np.flatnonzero(alike) if ids[q] != p.id],
        }
        for p, alike in zip(manifest.prototypes, np.atleast_2d(twins), strict=True)
    ]
