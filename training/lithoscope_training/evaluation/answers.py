"""A study's log, or the saved lines of `classify --json` and `pacs`, against the laboratory's sheet."""

import datetime
import io
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from lithoscope.errors import UsageError
from lithoscope.io.study_log import Audit, Record, is_log
from lithoscope.io.terminal import warn
from lithoscope.result import DEMO_NOTICE
from lithoscope_training.cohort.matching import Names
from lithoscope_training.errors import DataError
from lithoscope_training.evaluation.inputs import public_cause, read_settings
from lithoscope_training.evaluation.measures import Numbers, by_purity, grouped
from lithoscope_training.evaluation.options import LabOptions
from lithoscope_training.evaluation.outcomes import BriefAnswer, Classes, Judged, Rows, Truth, type_of
from lithoscope_training.evaluation.report import METRICS, check_folder, nonzero, publish
from lithoscope_training.evaluation.study import UNUSABLE, Flow, Study, weigh
from lithoscope_training.laboratory import Laboratory, LabStone, MatchError, read_laboratory, stones_of_side

_FATES = {  # what is said of lines with this fate, and of a procedure that has no other
    "scored": ("scored", "Only a model in the shadow answered it."),
    "superseded": ("replaced by a later answer of the same model", ""),
    "errors": ("with an error in place of an answer", UNUSABLE),
    "unnamed": ("that name no file or accession number, as in the first release", ""),
    "unmatched": ("that fit no usable result in the sheet", ""),
    "side_unknown": ("of a side that the sheet lacks", "The sheet gives no stone for its side."),
    "cut": ("that were cut off", ""),
    "unreadable": ("that are no result", ""),
    "late": ("that came after the laboratory's report", "Its answer came after the laboratory's report."),
}
_USUAL_RATE = 0.1
_ASSUMED = f"The lines give no error rate, so {_USUAL_RATE:.0%} is assumed. Give it with --error-rate."
_UNTIMED = "Stones whose answer may have come after the laboratory's, since one of the two has no date"
_WORST_FIRST = ("wrong", "right", "uncertain", "rejected")


class Line(BaseModel):
    place: str
    fate: str
    answer: BriefAnswer | None = None
    matched: str | None = None  # the sheet's procedure, or else the line's own folder or study
    cause: str = ""  # why it fits no procedure
    model: str = Field("", validation_alias=AliasPath("model", "id"))
    demo: bool = Field(False, validation_alias=AliasPath("model", "demo"))
    error_rate: float | None = Field(None, gt=0, lt=1)
    shadow: bool = Field(False, validation_alias=AliasPath("log", "shadow"))
    log: Record | None = None
    hash: str | None = None
    answered_at: datetime.datetime | None = None
    file: str | None = None
    procedure: str | None = None  # the folder that holds the file
    accession: str | None = None
    study: str | None = None
    side: str | None = None
    date: datetime.date | None = None

    @property
    def path(self) -> Path | None:
        """Without its root, since the line may come from another machine."""
        if self.log and self.log.files:
            return Path(next(iter(self.log.files)))
        parts = [part for part in re.split(r"[/\\]", self.file or "") if part not in ("", ".", "..")]
        return Path(*parts[:-1] or [self.procedure or ""], parts[-1]) if parts else None

    @property
    def subjects(self) -> set[tuple[str | None, ...]]:
        """What a later line answers again: a procedure, a file, a side, or an image of a corrected side."""
        if self.log:
            return {(self.log.subject,), ("line", self.hash), ("line", self.log.supersedes or self.hash)}
        if self.study and self.answer:
            images = {(self.study, "image", frame.file) for frame in self.answer.frames}
            return {(self.study, self.side), *images} if self.accession else set()
        return {(str(self.path),)} if self.path and self.answer else set()


def score_answers(
    files: Sequence[Path], lab: Path, out: Path | None, options: LabOptions, error_rate: float | None = None
) -> Numbers:
    """Gives the content of `metrics.json`, which names no file or procedure. It prints the warnings."""
    check_folder(out)
    audits, broken = list[Audit](), ""
    lines = [line for file in files for line in _read(file, audits)]
    if faults := [fault for audit in audits for fault in audit.faults]:
        warn(broken := f"The log is not as it was written, so its answers cannot be trusted. {faults[0]}")
    laboratory = read_laboratory(lab, options.columns, options.cohort)
    classes, purity = _classes(lines), read_settings(options)[1]
    rows, every, shadows, judged, conflicting = [], [], [], {}, 0
    for procedure, own in _standing(lines, laboratory).items():
        last = next((line for line in reversed(own) if not line.shadow), None)
        for model, given in grouped(own, lambda line: line.model).items():
            for each in _by_stone(laboratory.stones_of(procedure), given, classes[model], purity):
                # Someone may have acted on any of a stone's lines, so one wrong answer makes it wrong.
                every.append(worst := min(each, key=lambda one: (_WORST_FIRST.index(one.outcome), one.leads)))
                if last and model == last.model:
                    rows.append(worst)
                    judged[procedure] = last
                    conflicting += len({one.named for one in each} - {None}) > 1
                elif given[-1].shadow:
                    shadows.append(worst)
    counts = Counter(dict.fromkeys(list(_FATES)[:-1], 0))
    counts.update(line.fate for line in lines)
    passed_over = nonzero({f"Lines {_FATES[fate][0]}": counts[fate] for fate in list(_FATES)[1:]})
    if not rows:
        raise DataError(["No answer can be held against the sheet.", *(passed_over or ["There is no line."])])

    in_use = next(line for line in reversed(lines) if line is judged.get(line.matched or ""))
    served = {one.truth: one for one in rows}
    shadows = [one for one in shadows if one.truth in served]
    flow, rate = _flow(lines, judged, laboratory), error_rate or in_use.error_rate
    doubts = {
        _UNTIMED: sum(not (one.answered_at and one.truth.reported) for one in rows),
        "Stones whose lines name different types": conflicting,
        "Rows of the sheet that cannot be used": len(laboratory.problems),
    }
    warnings = [DEMO_NOTICE] * any(line.demo for line in lines) + [_ASSUMED] * (not rate)
    for warning in (warnings := warnings + passed_over + nonzero(doubts)):
        warn(warning)
    parts = {
        "logs": [{"lines": len(one.entries), "head": one.head, "faults": one.faults} for one in audits],
        "shadows": {
            model: weigh([served[one.truth] for one in own], own, "stones")
            for model, own in grouped(shadows, lambda one: one.model).items()
        },
        **_by_purity(rows),
        "models": {model: _by_purity(own) for model, own in grouped(every, lambda one: one.model).items()},
        "lines": dict(counts),
        "conflicting": conflicting,
        "unanswered": flow.not_recorded,
        "warnings": warnings,
    }
    study = Study(rows, flow, in_use.model, rate or _USUAL_RATE, others=shadows, caveat=broken)
    return publish(study, out and out / METRICS, parts)


def _read(file: Path, audits: list[Audit]) -> Iterator[Line]:
    """Of a log, only the lines that are as they were written."""
    if not file.exists() or file.is_dir():
        raise UsageError(f"--answers takes a file of JSON lines, and {file} is none.")
    if file.is_file() and is_log(file):
        audits.append(audit := Audit())
        yield from (_parse(text.decode(), f"{file.name}, line {x.number}") for x, text in audit.read(file))
        yield from (Line(place=f"{file.name}, line {number}", fate="cut") for number in audit.cut)
        return
    # Windows PowerShell redirects output as UTF-16.
    with file.open("rb") as raw, io.TextIOWrapper(raw, json.detect_encoding(raw.peek()), "replace") as texts:
        yield from (_parse(text, f"{file.name}, line {n}") for n, text in enumerate(texts, 1) if text.strip())


def _parse(text: str, place: str) -> Line:
    content = None
    try:
        if {"code", "detail"} <= set(content := json.loads(text)):
            return Line.model_validate(content | {"place": place, "fate": "errors"})
        return Line.model_validate(content | {"place": place, "fate": "scored", "answer": content})
    except (ValueError, TypeError, RecursionError):
        cut = content is None and text.startswith("{") and not text.endswith("\n")
        return Line(place=place, fate="cut" if cut else "unreadable")


def _standing(lines: list[Line], laboratory: Laboratory) -> dict[str, list[Line]]:
    """Gives each line its fate. Those that stand are each model's last before the laboratory's report."""
    paths = [path for line in lines if (path := line.path)]
    names = Names(Path() if any(line.log for line in lines) else _root_of(paths), laboratory, paths)
    later: dict[str, set[tuple[str | None, ...]]] = defaultdict(set)  # by model
    for line in reversed(lines):
        try:
            line.matched = _procedure_of(line, laboratory, names)
            reports = [stone.reported for stone in laboratory.stones_of(line.matched) if stone.reported]
            if reports and line.answered_at and line.answered_at.astimezone().date() > min(reports):
                line.fate = "late"
                continue
        except MatchError as error:
            line.matched, line.cause = names.place_of(line.path) if line.path else line.study, str(error)
        if line.subjects & later[line.model]:
            line.fate = "superseded"
        elif line.answer and (line.cause or not line.subjects):
            line.fate = "unmatched" if line.subjects else "unnamed"
        later[line.model] |= line.subjects
    return grouped((line for line in lines if line.fate == "scored"), lambda line: line.matched or "")


def _flow(lines: list[Line], judged: Collection[str], laboratory: Laboratory) -> Flow:
    """A procedure that is not judged has the cause of its last line, and rather not of a shadow's."""
    lines = sorted((line for line in lines if line.fate != "superseded"), key=lambda line: not line.shadow)
    causes = {x.matched: public_cause(x.cause) or _FATES[x.fate][1] for x in lines if x.matched}
    excluded = Counter(cause for procedure, cause in causes.items() if procedure not in judged)
    faulty = [line for line in lines if line.fate != "scored"]
    details = [f"{x.place} ({x.fate}): {x.accession or x.path or ''} {x.cause}" for x in faulty]
    absent = {stone.procedure for stone in laboratory.stones} - causes.keys()
    return Flow(len(causes), excluded, len(absent), details + [row.cause for row in laboratory.problems])


def _procedure_of(line: Line, laboratory: Laboratory, names: Names) -> str:
    """By its accession number, or else by its path."""
    try:
        if line.accession and (stones := laboratory.match(line.accession)):
            return stones[0].procedure
        raise MatchError("No row of the sheet has its accession number.")
    except MatchError:
        if not (path := line.path):
            raise
        return names.procedure_of(path)


def _root_of(paths: list[Path]) -> Path:
    """The folder of recordings: the deepest that holds them all, unless they are all in one procedure's."""
    common = Path(os.path.commonpath([path.parent for path in paths])) if paths else Path()
    if any(re.search(r"\d", str(path.parent.relative_to(common))) for path in paths):
        return common
    return next((own.parent for own in (common, *common.parents) if re.search(r"\d", own.name)), common)


def _by_stone(stones: list[LabStone], lines: list[Line], own: Classes, purity: float) -> Iterator[Rows]:
    """One model's answers by stone. A side is held only against a stone that must be of that side."""
    name, sides = stones[0].procedure, {line.side for line in lines if line.side}
    whole = not sides or (len(sides) == 1 and all(stone.side in (None, *sides) for stone in stones))
    for side, given in grouped(lines, lambda line: "" if whole else line.side or "").items():
        if found := stones if whole else stones_of_side(stones, side, purity):
            truth = Truth.from_laboratory(f"{name}, {side}" if side else name, found, purity)
            truth = replace(truth, day=truth.day or given[-1].date)
            yield [Judged(truth, x.answer, x.model, own, x.answered_at) for x in given if x.answer]
        for line in given:
            line.fate = "scored" if found else "side_unknown"


def _classes(lines: list[Line]) -> dict[str, dict[str, str]]:
    """By model. Any line but a rejection has them, and those that name one have its subtype."""
    classes: dict[str, dict[str, str]] = defaultdict(dict)
    for model, answer in ((line.model, line.answer) for line in lines if line.answer):
        classes[model] = {one.label: one.label for one in answer.classes} | classes[model]
        if named := answer.prediction:
            classes[model][named.label] = type_of(named.label, named.subtype)
    return {model: dict(sorted(own.items())) for model, own in classes.items()}


def _by_purity(rows: list[Judged]) -> Numbers:
    months = grouped(rows, lambda one: one.month)
    return {"stones": by_purity(rows), "months": {month: by_purity(own) for month, own in months.items()}}
