"""A result as a TID 1500 measurement report, which programs read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from lithoscope.bundle import manifest as manifest_schema
from lithoscope.image.geometry import Box
from lithoscope.report.codes import SiteCode
from lithoscope.report.dicom import (
    SCHEME,
    Plan,
    comment,
    derive_uid,
    empty_identity,
    finish,
    sentences,
    short_text,
)
from lithoscope.report.sources import MANUFACTURER, UID_ROOT, VERSION, Instance
from lithoscope.result import CaseFrame, CaseResult, Component, Result, Sighting, marked, summary_of
from lithoscope.summary import ComponentSummary, SightingSummary

_SERIES_NUMBER = 9002
_PROBABILITY = Code("122157", "DCM", "Probability")
_COMMENT = Code("121106", "DCM", "Comment")
_LATERALITY = Code("272741003", "SCT", "Laterality")
_SIDES = {"L": Code("7771000", "SCT", "Left"), "R": Code("24028007", "SCT", "Right")}
_DIGEST = Code("file-sha256", SCHEME, "SHA-256 of a source file that is not DICOM")
_NO_UNITS = Code("1", "UCUM", "no units")
_SECONDS = Code("s", "UCUM", "second")


def build_report(
    case: Result | CaseResult | None,
    plan: Plan,
    source: Dataset,
    classes: list[manifest_schema.ClassInfo],
    site: dict[str, SiteCode],
    *,
    frame: int = 0,
) -> bytes:
    """`source` names the patient and the study. `frame` is a single frame's number in its file.

    A case's files go by the plan's names, or else by their SOP Instance UIDs.
    Without a case, the report withdraws the results that the plan replaces.
    """
    if case:
        groups = _Groups(case, plan, {entry.label: class_code(entry, site) for entry in classes}, frame)
        measurements = [
            groups.answer(),
            *groups.probabilities(),
            *groups.sightings(),
            *groups.components(),
            *groups.regions(),
        ]
    else:
        facts = [_fact("status", "Status", own_code("withdrawn", "withdrawn")), *_side(plan)]
        group = sr.MeasurementsAndQualitativeEvaluations(
            _tracking(plan, "Answer"), qualitative_evaluations=facts
        )
        measurements = [_commented(group, comment(None, plan))]
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=UID_ROOT, name=MANUFACTURER, model_name=case.model.id if case else None
    )
    observer = sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=observer),
        procedure_reported=own_code("endoscopy", "Endoscopy"),
        imaging_measurements=measurements,
    )
    study = source.StudyInstanceUID
    predecessors = [instance for instance in plan.replaces if instance.sop_class == plan.report.sop_class]
    report = sr.Comprehensive3DSR(
        evidence=[
            _minimal_dataset(instance, study) for instance in plan.sources or plan.replaces or [plan.capture]
        ],
        content=content[0],
        series_instance_uid=plan.report.series,
        series_number=_SERIES_NUMBER,
        sop_instance_uid=plan.report.uid,
        instance_number=1,
        manufacturer=MANUFACTURER,
        is_complete=True,
        previous_versions=[_minimal_dataset(instance, study) for instance in predecessors] or None,
    )
    if not (plan.sources or plan.replaces):  # highdicom demands evidence, but there is no object to name
        for keyword in ("CurrentRequestedProcedureEvidenceSequence", "PertinentOtherEvidenceSequence"):
            report.pop(keyword, None)
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = SCHEME, "Lithoscope"
    report.CodingSchemeIdentificationSequence = [scheme]
    return finish(report, plan.report, plan, source, case)


def _minimal_dataset(instance: Instance, study: str) -> Dataset:
    """All that highdicom needs of an object. It fails on real ones that lack a type 2 attribute."""
    dataset = empty_identity()
    dataset.SOPClassUID, dataset.SOPInstanceUID = instance.sop_class, instance.uid
    dataset.SeriesInstanceUID, dataset.StudyInstanceUID = instance.series, study
    return dataset


class _Groups:
    """The report's measurement groups. Only the answer's has a Finding, and only when the status is ok."""

    def __init__(
        self, case: Result | CaseResult, plan: Plan, codes: dict[str, sr.CodedConcept], frame: int
    ) -> None:
        self._case, self._plan, self._codes = case, plan, codes
        self._sources = plan.names or {instance.uid: instance for instance in plan.sources}
        self._frames = (
            case.frames
            if isinstance(case, CaseResult)
            else [
                CaseFrame(file=name, frame=frame, weight=1, used=True, result=case) for name in self._sources
            ]
        )

    def answer(self) -> Any:
        case = self._case
        units = [case.track_record.unit] if case.track_record else []
        facts = [
            _fact("status", "Status", own_code(case.status, case.status)),
            _fact("demo", "Demo model", _yes_or_no(case.model.demo)),
            *_side(self._plan),
            *(_fact("record-unit", "Track record unit", own_code(unit, unit)) for unit in units),
            *(_fact("reason", "Reason", _reason(r.code)) for r in case.reasons),
            *(_fact("plausible", "Plausible type", self._codes[label]) for label in case.plausible),
        ]
        group = sr.MeasurementsAndQualitativeEvaluations(
            _tracking(self._plan, "Answer"),
            finding_type=self._codes[case.prediction.label] if case.prediction else None,
            algorithm_id=sr.AlgorithmIdentification(MANUFACTURER, VERSION, [f"model={case.model.id}"]),
            measurements=_track_record(case) or None,
            qualitative_evaluations=facts,
            source_images=[sr.SourceImageForMeasurementGroup(s.sop_class, s.uid) for s in self._plan.sources]
            or None,
        )
        _commented(group, comment(case, self._plan))
        if self._plan.procedure:
            _commented(group, self._plan.procedure, own_code("procedure", "Procedure number"))
        for digest in self._plan.digests.values():
            _commented(group, digest, _DIGEST)
        return group

    def probabilities(self) -> list[Any]:
        return [
            sr.MeasurementsAndQualitativeEvaluations(
                _tracking(self._plan, f"Candidate {rank}"),
                measurements=[_number(_PROBABILITY, score.probability)],
                qualitative_evaluations=[_fact("candidate", "Candidate type", self._codes[score.label])],
            )
            for rank, score in enumerate(self._case.classes, 1)
        ]

    def sightings(self) -> list[Any]:
        if not isinstance(self._case, CaseResult):
            return []
        pairs = zip(self._case.sightings, summary_of(self._case).sightings, strict=True)
        return [self._sighting(*pair) for pair in pairs]

    def _sighting(self, sighting: Sighting, words: SightingSummary) -> Any:
        """Its concepts are its own, so that a search for Status or Finding finds only the case's."""
        found, file = sighting.prediction, self._frames[sighting.shown].file
        facts = [
            _fact("sighting-status", "Sighting status", own_code(sighting.status, sighting.status)),
            *([_fact("sighting-type", "Sighting type", self._codes[found.label])] if found else []),
            *(_fact("sighting-reason", "Sighting reason", _reason(one.code)) for one in sighting.reasons),
            *(
                _fact("sighting-option", "Sighting plausible type", self._codes[label])
                for label in sighting.plausible
            ),
        ]
        numbers = [
            _number(own_code("sighting-start", "Sighting start"), sighting.start, _SECONDS),
            _number(own_code("sighting-end", "Sighting end"), sighting.end, _SECONDS),
            *([_number(_PROBABILITY, found.probability)] if found else []),
        ]
        behind = sighting.frames or [self._frames[sighting.shown].frame or 0]  # none count in a rejected one
        text = sentences(f"{words.line}.", words.doubt, *words.advice, words.record)
        return self._on_frames(words.name, numbers, facts, text, file, behind)

    def components(self) -> Iterator[Any]:
        """Of the case and of its sightings. A single frame's parts are among the regions."""
        if not isinstance(case := self._case, CaseResult):
            return
        summary = summary_of(case)
        answers = [("Component", case.mixture, summary.components)] + [
            (f"{words.name}, component", sighting.mixture, words.components)
            for sighting, words in zip(case.sightings, summary.sightings, strict=True)
        ]
        for name, mixture, components in answers:
            for number, (one, words) in enumerate(zip(mixture, components, strict=True), 1):
                yield self._component(f"{name} {number}", one, words)

    def _component(self, name: str, component: Component, words: ComponentSummary) -> Any:
        facts = [
            _fact("component", "Component type", self._codes[component.label]),
            _fact("component-later", "Appeared only later", _yes_or_no(component.later)),
        ]
        share = _number(own_code("component-share", "Component's visible share"), component.share)
        frame, text = self._frames[component.shown or 0], f"{words.title}, best seen {words.where}."
        return self._on_frames(name, [share], facts, text, frame.file, [frame.frame or 0])

    def _on_frames(
        self, name: str, numbers: list[Any], facts: list[Any], text: str, file: str, behind: list[int]
    ) -> Any:
        """A group that rests on the frames `behind`, of one file."""
        frames, images = [number + 1 for number in behind], None  # DICOM counts from 1
        if source := self._sources.get(file):
            images = [
                sr.SourceImageForMeasurementGroup(
                    source.sop_class, source.uid, frames if source.multi_frame else None
                )
            ]
        group = sr.MeasurementsAndQualitativeEvaluations(
            _tracking(self._plan, name),
            measurements=numbers,
            qualitative_evaluations=facts,
            source_images=images,
        )
        _commented(group, text)
        if digest := self._plan.digests.get(file):
            _commented(group, digest, _DIGEST)
            _commented(
                group, ", ".join(map(str, frames)), own_code("file-frames", "Frames of the file, from 1")
            )
        return group

    def regions(self) -> list[Any]:
        found = [
            (frame, *region)
            for frame in self._frames
            if frame.weight and frame.result and frame.file in self._sources
            for region in self._regions_of(frame.result)
        ]
        return [
            _commented(self._region(f"Region {number}", frame, box, fact, numbers), words)
            for number, (frame, box, fact, numbers, words) in enumerate(found, 1)
        ]

    def _regions_of(self, result: Result) -> Iterator[tuple[Box, Any, dict[str, float], str]]:
        """Each with what it is, its measurements and its words."""
        summary = summary_of(result)
        for entry in marked(result):
            share = summary.references[entry.id].contribution
            fact = _fact("resembles", "Resembles a reference case of", self._codes[entry.label])
            words = sentences(
                f"{entry.mark}: {entry.id}.",
                entry.sentence or entry.name,
                entry.against,
                f"{share.name} {share.text}.",
            )
            yield entry.box, fact, {"Contribution": share.value, "Similarity": entry.similarity}, words
        meaning = f"Part of a mixed {'stone' if result.model.stones else 'view'}"
        for part in result.mixture:
            fact = _fact("part", meaning, self._codes[part.label])
            yield part.boxes[0], fact, {"Visible share": part.share}, sentences(*summary.statements)

    def _region(self, name: str, frame: CaseFrame, box: Box, fact: Any, numbers: dict[str, float]) -> Any:
        source = self._sources[frame.file]
        left, top, right, bottom = box.x, box.y, box.x + box.width, box.y + box.height
        frames = [(frame.frame or 0) + 1] if source.multi_frame else None  # DICOM counts from 1
        outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], float)
        image = sr.SourceImageForRegion(source.sop_class, source.uid, frames)
        return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            _tracking(self._plan, name),
            referenced_region=sr.ImageRegion("POLYLINE", outline, image),
            measurements=[_number(own_code(what.lower(), what), value) for what, value in numbers.items()],
            qualitative_evaluations=[fact],
        )


def own_code(value: str, meaning: str) -> sr.CodedConcept:
    return sr.CodedConcept(short_text(value), SCHEME, short_text(meaning))


def class_code(entry: manifest_schema.ClassInfo, site: dict[str, SiteCode]) -> sr.CodedConcept:
    if code := site.get(entry.label):
        return sr.CodedConcept(code.value, code.scheme, code.meaning)
    return own_code(entry.label, entry.name)


def _tracking(plan: Plan, name: str) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(derive_uid(plan.report.uid, name), name)


def _side(plan: Plan) -> list[sr.QualitativeEvaluation]:
    return [sr.QualitativeEvaluation(_LATERALITY, _SIDES[plan.side])] if plan.side else []


def _reason(code: str) -> sr.CodedConcept:
    return own_code(code, code.replace("_", " "))


def _track_record(case: Result | CaseResult) -> list[sr.Measurement]:
    if not (record := case.track_record):
        return []
    numbers = {"right": record.right, "of": record.of, "low": record.interval[0], "high": record.interval[1]}
    if record.second_component is not None:
        numbers["mixed"] = record.second_component
    return [_number(own_code(f"record-{name}", f"Track record {name}"), n) for name, n in numbers.items()]


def _fact(value: str, meaning: str, answer: sr.CodedConcept) -> sr.QualitativeEvaluation:
    return sr.QualitativeEvaluation(own_code(value, meaning), answer)


def _yes_or_no(yes: bool) -> sr.CodedConcept:
    return own_code("yes", "Yes") if yes else own_code("no", "No")


def _number(name: Code | sr.CodedConcept, value: float, unit: Code = _NO_UNITS) -> sr.Measurement:
    return sr.Measurement(name, round(float(value), 6), unit)


def _commented(group: Any, text: str, name: Code | sr.CodedConcept = _COMMENT) -> Any:
    group[0].ContentSequence.append(sr.TextContentItem(name, text, "CONTAINS"))
    return group
