"""Classify each side of a study as one case, and write the results as DICOM."""

import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

from pydantic import BaseModel
from pydicom.dataset import Dataset

from lithoscope import CaseResult, InputError, Limits
from lithoscope.case.case import Case, CaseBuilder
from lithoscope.case.files import ObservedFile
from lithoscope.io.study_log import Record, StudyLog
from lithoscope.limits import MEGABYTE
from lithoscope.media.dicom import patient_of, study_fields
from lithoscope.media.raster import decoder_errors
from lithoscope.report.codes import SiteCode
from lithoscope.report.dicom import State, build_capture
from lithoscope.report.sources import SIDES, Instance, SourceImage, is_lossy, read_source, side_of
from lithoscope.report.structured_report import build_report
from lithoscope.result import Failure
from lithoscope.serving import ServedModel
from lithoscope.wording.answer import in_words
from lithoscope_service.pacs.rule import (
    UNREAD,
    Decision,
    Patient,
    Settings,
    Source,
    Stored,
    Study,
    Subject,
    by_subject,
    decide,
)
from lithoscope_service.pacs.upgrade import upgrade_results

LIMITS = Limits(
    image_bytes=2000 * MEGABYTE
)  # an archive may hold a clip uncompressed, as a still of many frames
Opener = Callable[[Instance], AbstractContextManager[BinaryIO]]
_LOST = Failure(code="damaged", message="The file could not be read.")
_WITHDRAWN: dict[str, Any] = {"code": "withdrawn", "detail": "The images of this side have gone."}


class Outcome(BaseModel):
    """What is printed of one side's result."""

    study: str
    side: str = ""
    capture: Instance
    report: Instance
    case: CaseResult | None  # None for a withdrawal
    study_fields: dict[str, str | None] = {"accession": None, "date": None}  # only for the JSON line

    def line(self, stored: int) -> dict[str, Any]:
        """`stored` counts the objects that were sent."""
        facts = {"side": SIDES.get(self.side), "capture": self.capture.uid, "report": self.report.uid}
        body = self.case.model_dump(mode="json") if self.case else _WITHDRAWN
        if self.case:
            for sighting in body["sightings"]:
                sighting["instance"] = self.case.frames[sighting["shown"]].file
        return {"study": self.study, **self.study_fields, **facts, "stored": stored, **body}

    def print(self, stored: int, *, as_json: bool) -> None:
        """One line on standard output."""
        case, side = self.case, SIDES.get(self.side)
        if case and as_json:
            line = json.dumps(self.line(stored), separators=(",", ":"))
        else:
            name = ", ".join(filter(None, [log_name(self.study), side]))
            line = f"Study {name}: {in_words(case) if case else 'withdrawn'}; stored {stored} objects."
        # In one write, as several threads print. A withdrawal has no case, so it stays out of the JSON lines.
        print(f"{line}\n", end="", flush=True, file=sys.stderr if as_json and not case else sys.stdout)


@dataclass(frozen=True)
class StudyClassifier:
    model: ServedModel  # loaded with LIMITS
    codes: dict[str, SiteCode]
    log: StudyLog | None = None

    @property
    def settings(self) -> Settings:
        return Settings(
            self.model.manifest.id, {name: code.model_dump() for name, code in self.codes.items()}
        )

    def logged(self, study: str, side: str) -> str | None:
        """The UID of the report that the log's last line on this side is of, if it has such a line."""
        entry = self.log.latest(self.model.manifest.id, f"{study}/{side}") if self.log else None
        return entry.record.state if entry else None

    def record(self, outcome: Outcome, stored: int) -> None:
        """Put it into the log, unless it is there. A spool may hold the outcome of an earlier model."""
        if self.log:
            model = outcome.case.model if outcome.case else self.model.info
            record = Record(
                subject=f"{outcome.study}/{outcome.side}", model=model.id, state=outcome.report.uid
            )
            rate = self.model.manifest.calibration.error_rate if model == self.model.info else None
            self.log.append(record, outcome.line(stored) | {"model": model.model_dump(), "error_rate": rate})

    def record_unread(self, study: str, side: str, header: Dataset, cause: str) -> None:
        """A side that cannot be read counts among a study's procedures, but it displaces no answer."""
        if self.log and self.logged(study, side) is None:
            origin = {"study": study, **study_fields(header), "side": SIDES.get(side)}
            line = {"code": "damaged", "detail": cause, **origin, "model": self.model.info.model_dump()}
            self.log.append(Record(subject=f"{study}/{side}", model=self.model.manifest.id, state=""), line)

    def read(
        self,
        study: str,
        sources: Iterable[Source],
        open_file: Opener,
        earlier: Mapping[str, ObservedFile] = {},
    ) -> "Analysis":
        """Classify the sources. `earlier` holds what was observed in those whose files are gone."""
        analysis = Analysis(self, study, {source.instance.uid: source for source in sources}, dict(earlier))
        sides: defaultdict[Subject, CaseBuilder] = defaultdict(self.model.open_case)
        for name, source in sorted(analysis.sources.items()):
            if name not in earlier:
                with open_file(source.instance) as file:
                    analysis.observe(name, file, sides)
            elif source.read != UNREAD and earlier[name].observations:
                sides[source.subject].files.append(earlier[name])
        for subject, listed in by_subject(analysis.sources.values()).items():
            if (builder := sides[subject]).files:
                lost = (source.instance.uid for source in listed if source.read == UNREAD)
                builder.files += [ObservedFile(name=name, error=_LOST) for name in lost]
                analysis.cases[subject] = builder.conclude()
            else:  # there is nothing to conclude from, so the rule must wait
                analysis.sources |= {s.instance.uid: s.model_copy(update={"read": UNREAD}) for s in listed}
        return analysis


@dataclass
class Analysis:
    """What came of opening and classifying a study's files. Sources, files and faults are by UID."""

    classifier: StudyClassifier
    study: str
    sources: dict[str, Source]
    files: dict[str, ObservedFile]
    faults: dict[str, str] = field(default_factory=dict)
    cases: dict[Subject, Case] = field(default_factory=dict)
    headers: dict[Subject, Dataset] = field(default_factory=dict)  # the one with the fullest name

    def observe(self, name: str, file: BinaryIO, sides: Mapping[Subject, CaseBuilder]) -> None:
        """Add a file to the case of the patient and the side that its own header names."""
        try:
            if not (image := read_source(file, LIMITS)).usable:
                del self.sources[name]
                return
            if image.instance.uid != name:
                raise InputError("damaged", "The file is not the image that was asked for.")
            source = self.sources[name] = source_of(image)
        except InputError as error:
            return self._fail(name, error.message, UNREAD)
        headers = self.headers.get(source.subject, image.header), image.header
        self.headers[source.subject] = max(headers, key=lambda header: len(patient_of(header)[2]))
        found = self.files[name] = sides[source.subject].add(name, file)
        if found.error:
            self._fail(name, found.error.message, (found.broke_at or 1) if found.observations else UNREAD)
        if not found.observations:  # `by_subject` decides from which sides it is missing
            sides[source.subject].files.pop()

    def _fail(self, name: str, fault: str, read: int) -> None:
        self.sources[name], self.faults[name] = self.sources[name].model_copy(update={"read": read}), fault

    def decide(
        self, stored: Sequence[Stored], headers: Mapping[str, Dataset] = {}, unsettled: str = ""
    ) -> list[Decision]:
        """`headers` are the stored results'. Only a side that had a file to open can have a new verdict."""
        states = {side: State.of(case.result) for side, case in self.cases.items() if side in self.headers}
        study = Study(self.study, list(self.sources.values()), stored, unsettled, states)
        return decide(upgrade_results(study, self.classifier.settings, headers), self.classifier.settings)

    def record_unread(self, decision: Decision) -> None:
        """For a side that waits."""
        if any(
            source.read == UNREAD for source in by_subject(self.sources.values()).get(decision.subject, [])
        ):
            header = self.headers.get(decision.subject, Dataset())
            self.classifier.record_unread(self.study, decision.subject.side, header, decision.wait)

    def outcome(self, decision: Decision, header: Dataset) -> Outcome:
        case, plan = self.cases.get(decision.subject), decision.plan
        return Outcome(
            study=self.study,
            side=decision.subject.side,
            capture=plan.capture,
            report=plan.report,
            case=case.result if case else None,
            study_fields=study_fields(header),
        )

    def write(self, decision: Decision, header: Dataset) -> dict[Instance, bytes]:
        """The objects that the archive lacks, the capture first. `header` names the patient and the study."""
        model, plan, found = self.classifier.model, decision.plan, self.cases.get(decision.subject)
        case, files = found.result if found else None, {}
        counted = {frame.file for frame in case.frames if frame.weight} if case else set()
        lossy = any(self.sources[name].lossy for name in counted or {source.uid for source in plan.sources})
        plan = replace(plan, lossy=lossy)
        if plan.capture in decision.lacking:
            sheet = model.case_findings(found).sheet() if found and found.shown else None
            files[plan.capture] = build_capture(sheet, case, plan, header)
        if plan.report in decision.lacking:
            files[plan.report] = build_report(
                case, plan, header, model.manifest.classes, self.classifier.codes
            )
        return files


def source_of(image: SourceImage) -> Source:
    with decoder_errors("DICOM header", LIMITS):
        patient, side = Patient.of(image.study[0], image.header), side_of(image.header)
        return Source(instance=image.instance, patient=patient, side=side, lossy=is_lossy(image.header))


def log_name(study: str) -> str:
    """A name for a study in logs: the start of its UID's SHA-256. A UID can embed a date or a number."""
    return hashlib.sha256(study.encode()).hexdigest()[:12]
