"""What only labelled stills show: the measures by frame, view and column, and whether the record holds."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import numpy as np

from lithoscope import Classifier
from lithoscope.bundle.manifest import Band, Calibration, ClassInfo, Manifest
from lithoscope.engine import Engine
from lithoscope.io.spelling import fold
from lithoscope.io.terminal import track
from lithoscope.media.sources import read_frame
from lithoscope.result import Answer, Result, TrackRecord
from lithoscope.stones import NO_STONE, find_mineral
from lithoscope_training.data.samples import Sample, is_missing
from lithoscope_training.evaluation.inputs import LIMITS
from lithoscope_training.evaluation.intervals import share
from lithoscope_training.evaluation.measures import (
    Numbers,
    calibration_error,
    commonest,
    error_curve,
    grouped,
    score,
)
from lithoscope_training.evaluation.outcomes import BriefAnswer, Classes, Judged, Truth, classes_of

MISTAKES = 6
_FEW_GROUPS = 10
_LEAST_ANSWERS = 30  # the interval is for 50 answers, and the accuracy of far fewer often falls outside it
_ALIKE = 0.8  # difflib's ratio: one wrong letter in five
_MISSING, _RARE = "(missing)", "(rare values)"
_MOST_VALUES = 20
_IDENTIFYING_HEADING = re.compile(
    r"(patient|subject|first|last|full|given|family|sur|fore)?name|(patient|subject)(id|no|nr|number|code)?"
    r"|id|mrn|dob|initials|.*(birth|accession|filename|filepath).*"
)
_DATE_OR_FILE = re.compile(
    r"\b(\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d{6}"  # the year first
    r"|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{4}|\d\d?/\d\d?/\d\d)(?!\d)"
    r"|\.(png|jpe?g|tiff?|bmp|webp|dcm|mp4|mov|avi|mkv|mpe?g)$"
)


@dataclass(frozen=True)
class Record(Judged):
    """The row of a frame, or of a case, which its first frame then stands for."""

    sample: Sample
    track_record: TrackRecord | None
    similarities: dict[str, float]  # by prototype, the leading one first

    @property
    def probability(self) -> float:
        return self.answer.classes[0].probability

    @property
    def taught(self) -> bool:
        return self.sample.label in self.classes


Cases = dict[tuple[Path, ...], Record]  # by their files


def record_of(still: Sample, answer: Answer, classes: Classes) -> Record:
    row = Truth(still.path.name, still.specimen, still.label), BriefAnswer.model_validate(answer)
    scores = {p.id: p.similarity for p in answer.prototypes} if isinstance(answer, Result) else {}
    return Record(*row, answer.model.id, classes, None, still, answer.track_record, scores)


def classify_stills(engine: Engine, stills: list[Sample]) -> tuple[list[Record], Cases]:
    """The frames, and the cases. A case is the images of one group that share a label."""
    model, classes = Classifier(engine, LIMITS), classes_of(engine.manifest)
    by_case, frames, cases = defaultdict(list), [], {}
    for still in stills:
        by_case[still.specimen, still.label].append(still)
    for own in track(by_case.values(), "Classifying stills"):
        # As pixels, since the labels say whose they are, whatever their headers do.
        case = model.classify_case((read_frame(still.path, LIMITS) for still in own), descriptors="none")
        cases[tuple(still.path for still in own)] = record_of(own[0], case, classes)
        for still, entry in zip(own, case.frames, strict=True):
            result = entry.result or model.classify(still.path, descriptors="none", overlays="none")
            frames.append(record_of(still, result, classes))
    return frames, cases


def measure_stills(frames: list[Record], cases: Cases, manifest: Manifest) -> tuple[Numbers, list[str]]:
    """Their parts of `metrics.json`, and warnings."""
    taught, taught_cases = ([r for r in own if r.taught] for own in (frames, cases.values()))
    others = {record.sample.label for record in frames if not record.taught}
    views = grouped((record for record in taught if record.sample.view), lambda r: r.sample.view or "")
    columns, skipped = score_columns(frames)
    metrics = {
        "frames": score(taught),
        "cases": score(taught_cases),
        "views": {view: score(own) for view, own in views.items()},
        "columns": columns,
        "untaught": _untaught(frames, cases, others - {NO_STONE}),
        "no_stone": _untaught(frames, cases, others & {NO_STONE}),
        "track_record": check_track_record(taught, taught_cases, manifest.calibration),
        "calibration": calibration_error(taught),
        "error_curve": error_curve(taught),
        "mistakes": list(map(_mistake, worst_mistakes(taught))),
    }
    groups = len(set(_groups(frames)))
    few = f"With so few groups ({groups}), the intervals of balanced accuracy and of means are too narrow."
    return metrics, [*[few] * (0 < groups < _FEW_GROUPS), *misspellings(others, manifest.classes), *skipped]


def _groups(records: Sequence[Record]) -> list[str]:
    return [record.sample.specimen for record in records]


def _untaught(frames: list[Record], cases: Cases, labels: set[str]) -> Numbers | None:
    """For these labels together, and for each by itself. Every `ok` answer for them is wrong."""

    def by_label(records: list[Record]) -> Numbers:
        each = {label: _count_ok([r for r in records if r.sample.label == label]) for label in sorted(labels)}
        return _count_ok([r for r in records if r.sample.label in labels]) | {"labels": each}

    return {"frames": by_label(frames), "cases": by_label(list(cases.values()))} if labels else None


def _count_ok(records: list[Record]) -> Numbers:
    groups = _groups(records)
    named = np.array([record.named or "" for record in records])
    return {
        "count": len(records),
        "ok_count": int((named != "").sum()),
        "ok": share(named != "", groups),
        "rejected": share([not record.leader for record in records], groups),
        "ok_as": {
            label: {"count": count, "share": share(named == label, groups)}
            for label, count in commonest(named.tolist()).items()
        },
    }


def misspellings(labels: Collection[str], classes: list[ClassInfo]) -> Iterator[str]:
    """A laboratory's name for a stone is not among them: listing the data warns of that."""
    taught = {fold(name): entry.label for entry in classes for name in (entry.label, entry.name)}
    for label in sorted(label for label in labels if not find_mineral(label)):
        swapped = [name for name in taught if sorted(name) == sorted(fold(label))]
        if alike := swapped or get_close_matches(fold(label), taught, 1, _ALIKE):
            yield (
                f"The label {label} counts as a type that the model was not taught, but looks like its class "
                f"{taught[alike[0]]}. If it is a misspelling, correct it."
            )


def score_columns(frames: list[Record]) -> tuple[Numbers, list[str]]:
    """The results by column and value, and warnings about the columns that were left out."""
    scores, warnings = {}, []
    for name in sorted({name for record in frames for name, _ in record.sample.extras}):
        values = grouped(frames, partial(_cell, name), str.casefold)
        missing = values.pop(_MISSING, [])
        rare = [value for value, own in values.items() if len({r.sample.specimen for r in own}) == 1]
        if cause := _identifies(name, values, rare):
            warnings.append(f"The column {name} is not reported, since it may identify patients: {cause}.")
        elif values:
            pooled = {_RARE: [record for value in rare for record in values.pop(value)], _MISSING: missing}
            scores[name] = {value: _score(own) for value, own in (values | pooled).items() if own}
    return scores, warnings


def _cell(name: str, record: Record) -> str:
    return _MISSING if is_missing(cell := dict(record.sample.extras).get(name, "")) else cell


def _identifies(name: str, values: Collection[str], rare: Collection[str]) -> str | None:
    causes = {
        f"it has over {_MOST_VALUES} values": len(values) > _MOST_VALUES,
        "most of its values belong to one group each": 2 * len(rare) > len(values),
        "it holds dates or file names": any(_DATE_OR_FILE.search(value.lower()) for value in values),
        "its heading says so": _IDENTIFYING_HEADING.fullmatch(fold(name)),
    }
    return next((cause for cause, holds in causes.items() if holds), None)


def _score(records: list[Record]) -> Numbers:
    taught, others = ([record for record in records if record.taught == wanted] for wanted in (True, False))
    return {"frames": score(taught), "untaught": _count_ok(others) if others else None}


def _mistake(record: Record) -> Numbers:
    answer = {"leading": record.leader, "probability": record.probability, "status": record.answer.status}
    return {"label": record.sample.label, **answer}


def worst_mistakes(records: list[Record]) -> list[Record]:
    """The surest, `ok` answers first, and only one for each way in which a case is mistaken."""
    wrong = [record for record in records if record.leader not in (None, record.sample.label)]
    worst: dict[tuple[str, str, str | None], Record] = {}
    for record in sorted(wrong, key=lambda r: (r.answer.status != "ok", -r.probability)):
        worst.setdefault((record.sample.specimen, record.sample.label, record.leader), record)
    return list(worst.values())[:MISTAKES]


def check_track_record(frames: list[Record], cases: list[Record], calibration: Calibration) -> Numbers | None:
    """A row for each band, the surest first. A case in which one frame counts has a frame's record."""
    single = [("frame", band) for band in calibration.bands or ()]
    several = [("case", band) for band in calibration.case.bands] if calibration.case else []
    if not frames or not single + several:
        return None
    return {"frames": _rows(frames, single), "cases": _rows(cases, single + several)}


def _rows(records: list[Record], bands: list[tuple[str, Band]]) -> list[Numbers]:
    """Stills of one label cannot test the record of mixtures."""
    bands, members = [entry for entry in reversed(bands) if not entry[1].mixed], defaultdict(list)
    for record in records:
        members[next((entry for entry in bands if _carries(record, entry[1])), None)].append(record)
    return [_row(kind, band, members[kind, band]) for kind, band in bands]


def _carries(record: Record, band: Band) -> bool:
    same = band.record == record.track_record and band.ok == (record.answer.status == "ok")
    kind = not band.label or (band.label == record.leader and record.reason != "mixed")
    return same and kind and band.least <= record.probability


def _row(kind: str, band: Band, records: list[Record]) -> Numbers:
    accuracy = share([record.leads for record in records], _groups(records))
    low, high = band.record.interval
    return {
        "fitted_on": kind,
        **band.model_dump(mode="json"),
        "answers": len(records),
        "enough": len(records) >= _LEAST_ANSWERS,
        "accuracy": accuracy,
        "holds": low <= accuracy["value"] <= high if records else None,
    }
