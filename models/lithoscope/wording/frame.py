"""The words for one frame's result: its answer, what to draw on it, and its evidence."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lithoscope.bundle.manifest import Manifest, PrototypeInfo
from lithoscope.families.registry import family_of
from lithoscope.image.geometry import Box, around, context_box, edges, square_inside
from lithoscope.result import ClassScore, Descriptors, Evidence, Result, similarity_range
from lithoscope.summary import ClassSummary, FrameSummary, Outline, Quantity, ReferenceSummary
from lithoscope.wording.answer import reasons_in_brief, summarise_answer, with_note
from lithoscope.wording.phrases import count, decimal, in_brief, signed

_PEAK_ELSEWHERE = "The heatmap's peak is not in the box, but in a tile that matches less well as a whole."


def with_summary(result: Result, manifest: Manifest, *, live: bool = False) -> Result:
    """The result, with a summary of it as it now stands."""
    subject = "The live view" if live else "The drawn region" if result.roi else "This frame"
    answer = summarise_answer(result, manifest, subject, list(_statements(result)))
    # What the PACS listener remembers of a frame lacks the prototypes that its scores are made of.
    complete = len(result.prototypes) == len(manifest.prototypes)
    classes = [_class(score, result, manifest) for score in result.classes] if complete else []
    second = classes[1] if result.prediction and len(classes) > 1 else None
    low, top = (
        Quantity(name="Similarity", value=n, text=f"{n:.1f}") for n in similarity_range(result.prototypes)
    )
    unused = Counter(tile.reason for tile in result.tiles if tile.reason)
    summary = FrameSummary(
        **dict(answer),
        alone=f"{subject} alone: {answer.brief}.",
        runner_up=f"{second.question} {second.why_not}" if second else None,
        outlines=list(_outlines(result, manifest)),
        references=_references(result, manifest) if result.prototypes else {},
        classes=classes,
        scale=top,
        scale_start=low,
        tiles=[
            f"{count(n, 'tile')}: {in_brief(code, stones=result.model.stones)}" for code, n in unused.items()
        ],
    )
    return result.model_copy(update={"summary": with_note(summary)})


def _statements(result: Result) -> Iterator[str]:
    if roi := result.roi:
        yield (
            f"Only a region was judged, not the whole {'stone' if result.model.stones else 'picture'}: "
            f"{roi.width} by {roi.height} px, at x {roi.x} and y {roi.y}."
        )


def _outlines(result: Result, manifest: Manifest) -> Iterator[Outline]:
    if result.roi:
        yield Outline(kind="region", label=None, text="Region", box=result.roi)
    for part in result.mixture:
        texts = [f"{manifest.class_name(part.label)} {part.share:.0%}", *[part.label] * len(part.boxes[1:])]
        for text, box in zip(texts, part.boxes, strict=True):
            yield Outline(kind="part", label=part.label, text=text, box=box)
    if result.status == "rejected" and result.tiles:
        looked_at = result.roi or around([tile.box for tile in result.tiles])
        yield Outline(kind="rejected", label=None, text=reasons_in_brief(result), box=looked_at)


def _references(result: Result, manifest: Manifest) -> dict[str, ReferenceSummary]:
    prototypes, generated = {entry.id: entry for entry in manifest.prototypes}, family_of(manifest).generated
    tiles = [tile.box for tile in result.tiles]
    side, field = max(max(box.width, box.height) for box in tiles), around(tiles)

    def crop(entry: Evidence) -> Box:
        if entry.whole:  # the picture's edge may have cut its square short
            return square_inside(entry.box, side, Box(x=0, y=0, **dict(result.image)))
        # Only beside references that were cut with their surroundings does a box get its own.
        return entry.box if manifest.cues else context_box(entry.box, side, field)

    return {
        entry.id: _reference(entry, prototypes[entry.id], crop(entry), manifest, generated=generated)
        for entry in result.prototypes
    }


def _reference(
    entry: Evidence, prototype: PrototypeInfo, crop: Box, manifest: Manifest, *, generated: bool
) -> ReferenceSummary:
    pair, contribution = entry.descriptors, entry.contributions[entry.label]
    details = {"Similarity": entry.similarity, "Agreement of local and global": pair.agreement}
    change = f"is moved toward {manifest.class_name(pair.rival)}" if pair.rival else "is changed"
    note = f"A bar is how far the similarity falls when that property {change}."
    extent = f"whole {'stone' if manifest.stones else 'picture'}" if prototype.whole else "region"
    kind = "generated" if generated else extent if prototype.whole else None
    return ReferenceSummary(
        title=manifest.title(prototype) + (f" ({kind})" if kind else ""),
        short_title=prototype.name or f"{kind or 'reference'} {prototype.number}",
        extent=extent,
        crop=crop,
        contribution=Quantity(
            name=f"Contribution to {manifest.class_name(entry.label)}",
            value=contribution,
            text=signed(contribution),
        ),
        details=[
            Quantity(name=name, value=n, text=decimal(n)) for name, n in details.items() if n is not None
        ],
        local=_written(pair.local) if pair.local else None,
        global_=_written(pair.global_),
        # The published method puts the box in the tile with the highest score, wherever the peak is.
        note=note if manifest.cues or _holds_peak(entry) else f"{note} {_PEAK_ELSEWHERE}",
    )


def _holds_peak(entry: Evidence) -> bool:
    """Whether the box touches a cell with the heatmap's largest value."""
    values, area = np.array(entry.heatmap.values, float), entry.heatmap.box
    rows, columns = np.nonzero(values == np.nanmax(values))
    width, height = area.width / values.shape[1], area.height / values.shape[0]
    x, y = area.x + width * columns, area.y + height * rows
    left, top, right, bottom = edges(entry.box)
    return bool(np.any((x < right) & (x + width > left) & (y < bottom) & (y + height > top)))


def _written(descriptors: Descriptors) -> dict[str, str]:
    return {name: decimal(value) for name, value in descriptors}


def _class(score: ClassScore, result: Result, manifest: Manifest) -> ClassSummary:
    label, name, leader = score.label, manifest.class_name(score.label), result.classes[0]
    if not result.prediction and (label in result.plausible or len(result.plausible) < 2):
        question = f"For {name}"
    else:
        question = f"Why {name}?" if score is leader else f"Why not {name}?"
    why_not = None
    if score is not leader:
        against = [e.against for e in result.prototypes if e.against and e.descriptors.rival == label]
        gap = (
            f"{decimal(score.logit)}, against {decimal(leader.logit)} for {manifest.class_name(leader.label)}"
        )
        why_not = " ".join([f"{name} scores {gap}.", *against[:1]])
    own = sum(entry.contributions[label] for entry in result.prototypes if entry.label == label)
    others = sum(entry.contributions[label] for entry in result.prototypes if entry.label != label)
    parts = (
        f"{signed(own)} from its references, {signed(others)} from the others, {signed(score.bias)} baseline"
    )
    # A sure answer can have a score below zero, which would puzzle without its lead.
    lead = f", a lead of {decimal(score.logit - result.classes[1].logit)}" if score is leader else ""
    total = f"{name} scores {decimal(score.logit)}{lead}: {parts}."
    return ClassSummary(label=label, name=name, question=question, why_not=why_not, score=total)
