"""The report as a FHIR R4 transaction. Every entry is a conditional create, so it can be posted twice.

A probability is not a mass fraction, so none of LOINC's codes for a stone's composition is used.
"""

import base64
import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from html import escape
from typing import Any
from urllib.parse import quote

from lithoscope.drawing.canvas import from_png, to_png
from lithoscope.image.geometry import resize
from lithoscope.io.terminal import printable
from lithoscope.report.codes import SiteCodes
from lithoscope.report.findings import TITLE, Findings
from lithoscope.report.identifiers import Identifiers
from lithoscope.report.sources import MANUFACTURER, UID_ROOT, VERSION
from lithoscope.result import Answer, CaseResult, Component, MixturePart, Result, Sighting, summary_of
from lithoscope.summary import Summary
from lithoscope.wording.answer import mixture_of

Json = dict[str, Any]

_CONCEPTS, _CLASSES, _RESOURCES = (f"urn:oid:{UID_ROOT}.{number}" for number in (1, 2, 3))  # our own systems
_DCM, _HL7 = "http://dicom.nema.org/resources/ontology/DCM", "http://terminology.hl7.org/CodeSystem"
_SYSTEMS = {"DCM": _DCM, "SCT": "http://snomed.info/sct"}  # by DICOM's name for the scheme
_PICTURE_BYTES = 750_000  # a megabyte in base64. Medplum refuses a whole transaction for more.
_PROBABILITY = {"coding": [{"system": _DCM, "code": "122157", "display": "Probability"}]}


def build_bundle(findings: Findings, identifiers: Identifiers, sheet: bytes, site: SiteCodes) -> bytes:
    return _Bundle(findings, identifiers, sheet, site).build()


class _Bundle:
    def __init__(self, findings: Findings, identifiers: Identifiers, sheet: bytes, site: SiteCodes) -> None:
        self._result: Result | CaseResult = findings.result
        self._summary, self._manifest = summary_of(findings.result), findings.bundle.manifest
        self._identifiers, self._sheet, self._site = identifiers, sheet, site
        # The same work gets the same ids, by which a receiver can tell that it has the report already.
        codes = [dict(site.systems), {label: dict(code) for label, code in site.items()}]
        work = json.dumps([self._summary.model_dump(), identifiers.known, codes]).encode() + sheet
        self._work = uuid.UUID(bytes=hashlib.sha256(work).digest()[:16])
        self._entries: list[Json] = []

    def build(self) -> bytes:
        result, summary, known = self._result, self._summary, self._identifiers
        systems = self._site.systems
        now = datetime.now(UTC).isoformat(timespec="seconds")
        subject, device = self._patient(), self._device()
        about = {"subject": subject, "effectiveDateTime": known.date, "issued": now}
        picture = self._add(
            "Media",
            "picture",
            ["The explanation sheet."],
            status="completed",
            subject=subject,
            device=device,
            content={"contentType": "image/png", "data": base64.b64encode(_fitted(self._sheet)).decode()},
        )
        answers: list[tuple[str, Answer, Summary]] = [(summary.subject, result, summary)]
        if isinstance(result, CaseResult) and result.sightings:
            pairs = zip(result.sightings, summary_of(result).sightings, strict=True)
            answers = [(f"{words.name}, {words.span}", sighting, words) for sighting, words in pairs]
        observations = [self._observation(*answer, about | {"device": device}) for answer in answers]
        self._add(
            "DiagnosticReport",
            "report",
            [TITLE, *(f"{fact.name}: {fact.text}" for fact in known.facts), *summary.note],
            basedOn=[
                _logical("ServiceRequest", known.accession, type=_kind("ACSN"), system=systems.accession)
            ],
            status="preliminary",
            code=_concept("report", TITLE),
            **about,
            result=observations,
            imagingStudy=[
                _logical(
                    "ImagingStudy", known.study_uid and f"urn:oid:{known.study_uid}", system="urn:dicom:uid"
                )
            ],
            media=[{"link": picture}],
            conclusion=" ".join(summary.note),
            conclusionCode=[result.prediction and self._class(result.prediction.label)],
        )
        bundle: Json = {"resourceType": "Bundle", "id": str(self._id("bundle")), "meta": self._meta()}
        bundle |= {"type": "transaction", "timestamp": now, "entry": [self._entries[-1], *self._entries[:-1]]}
        return json.dumps(_pruned(bundle), ensure_ascii=False).encode()

    def _patient(self) -> Json:
        """A server can tell its own patient only by an ID with its system. Without, none is created."""
        name, number = self._identifiers.patient_name, self._identifiers.patient_id
        system = self._site.systems.patient_id
        identifier: Json = {"type": _kind("MR"), "system": system, "value": number}
        if number and system:
            patient = self._add("Patient", "patient", [name, number], identifier, name=[{"text": name}])
        else:
            patient = _logical("Patient", **identifier) or {}
        return patient | {"display": name}

    def _device(self) -> Json:
        """All reports of one model and release share it."""
        return self._add(
            "Device",
            "device",
            [self._summary.model],
            {"system": _RESOURCES, "value": f"{self._result.model.id}-{VERSION}"},
            deviceName=[{"name": MANUFACTURER, "type": "model-name"}],
            modelNumber=self._result.model.id,
            version=[{"value": VERSION}],
            note=[{"text": _markdown(text)} for text in (self._summary.demo, self._summary.model) if text],
        )

    def _observation(self, name: str, answer: Answer, words: Summary, about: Json) -> Json:
        """Only `ok` has a value and a probability."""
        found, record = answer.prediction, answer.track_record
        texts = [
            f"{name}: {words.brief}.",
            *words.statements,
            *words.advice,
            *words.notices,
            words.record,
            words.model,
        ]
        parts = [_coded("status", "Status", _concept(answer.status, answer.status))]
        if found:
            parts.append({"code": _PROBABILITY, "valueQuantity": _quantity(found.probability, "1")})
        else:
            parts += [_coded("plausible", "Plausible type", self._class(label)) for label in answer.plausible]
        parts += [
            _coded("reason", "Reason", _concept(r.code, r.code.replace("_", " "))) for r in answer.reasons
        ]
        if record and record.of:
            ratio = {"numerator": {"value": record.right}, "denominator": {"value": record.of}}
            parts.append({"code": _concept("record", "Track record"), "valueRatio": ratio})
        if record and record.of and record.second_component is not None:
            code = _concept("record-mixed", "Stones of the track record that had a second component")
            parts.append({"code": code, "valueInteger": record.second_component})
        for number, part in enumerate(mixture_of(answer), 1):
            parts += self._part(number, part)
        if isinstance(answer, Sighting):
            span = {"low": _quantity(answer.start, "s"), "high": _quantity(answer.end, "s")}
            parts.append(
                {"code": _concept("file", "Position of the file, from 0"), "valueInteger": answer.file}
            )
            parts.append({"code": _concept("span", "Time in the recording"), "valueRange": span})
        absent = {
            "coding": [{"system": f"{_HL7}/data-absent-reason", "code": "unknown"}],
            "text": words.brief,
        }
        return self._add(
            "Observation",
            name,
            texts,
            partOf=[_logical("Procedure", self._identifiers.procedure, system=self._site.systems.procedure)],
            status="preliminary",
            category=[{"coding": [{"system": f"{_HL7}/observation-category", "code": "imaging"}]}],
            code=_concept("appearance", "Type that it looks most like"),
            **about,
            valueCodeableConcept=found and self._class(found.label),
            dataAbsentReason=None if found else absent,
            note=[{"text": _markdown(" ".join(filter(None, [words.demo, *texts])))}],
            component=parts,
        )

    def _part(self, number: int, part: Component | MixturePart) -> Iterator[Json]:
        """One type of a mixed stone. FHIR's components cannot be nested, so their codes are numbered."""
        code, name = (
            f"part-{number}",
            f"Part {number} of a mixed {'stone' if self._manifest.stones else 'view'}",
        )
        yield _coded(code, name, self._class(part.label))
        share = _concept(f"{code}-share", f"{name}: share of the visible area")
        yield {"code": share, "valueQuantity": _quantity(part.share, "1")}
        if isinstance(part, Component):
            yield {
                "code": _concept(f"{code}-later", f"{name}: appeared only later"),
                "valueBoolean": part.later,
            }

    def _class(self, label: str) -> Json:
        name = self._manifest.class_name(label)
        codings: list[Json] = [{"system": _CLASSES, "code": " ".join(label.split()), "display": name}]
        if code := self._site.get(label):
            theirs = {"code": " ".join(code.value.split()), "display": code.meaning}
            if system := code.system or _SYSTEMS.get(code.scheme):
                codings.insert(0, {"system": system} | theirs)
            else:  # a code means nothing without a system, so it gets one that stands for its scheme's name
                scheme = uuid.uuid5(uuid.NAMESPACE_OID, f"{UID_ROOT}.{code.scheme}")
                codings.append({"system": f"urn:oid:2.25.{scheme.int}"} | theirs)
        return {"coding": codings, "text": name}

    def _add(
        self,
        kind: str,
        name: str,
        texts: Iterable[str | None],
        identifier: Json | None = None,
        /,
        **fields: Any,
    ) -> Json:
        """Put a resource into the bundle, and return a reference to it.

        A server creates it only if it has none with this `identifier`, which by default is the work's.
        """
        paragraphs = "".join(
            f"<p>{escape(printable(text))}</p>" for text in (self._summary.demo, *texts) if text
        )
        narrative = {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{paragraphs}</div>',
        }
        key = self._id(name)
        resource = {"resourceType": kind, "id": str(key), "meta": self._meta(), "text": narrative}
        # Not the URN: a server would replace that by the resource's address, as it does in a reference.
        identifier = identifier or {"system": _RESOURCES, "value": str(key)}
        search = f"identifier={_in_search(identifier['system'])}|{_in_search(identifier['value'])}"
        request = {"method": "POST", "url": kind, "ifNoneExist": search}
        resource |= {"identifier": [identifier], **fields}
        self._entries.append({"fullUrl": key.urn, "resource": resource, "request": request})
        return {"reference": key.urn}

    def _id(self, name: str) -> uuid.UUID:
        return uuid.uuid5(self._work, name)

    def _meta(self) -> Json:
        return {"tag": _concept("demo", "Demo model")["coding"] if self._result.model.demo else []}


def _fitted(png: bytes) -> bytes:
    """The sheet in as many shades as fit, which keeps its text sharp. Only then is it made smaller."""
    fitted, steps, scale = png, [4, 8, 16], 1.0
    while len(fitted) > _PICTURE_BYTES:
        picture = from_png(png)
        step, scale = (steps.pop(0), scale) if steps else (16, 0.8 * scale)
        picture = resize(picture, round(scale * picture.shape[1]), round(scale * len(picture)))
        fitted = to_png(picture // step * step + step // 2)
    return fitted


def _concept(code: str, meaning: str) -> Json:
    return {"coding": [{"system": _CONCEPTS, "code": code, "display": meaning}], "text": meaning}


def _coded(code: str, meaning: str, value: Json) -> Json:
    return {"code": _concept(code, meaning), "valueCodeableConcept": value}


def _quantity(value: float, unit: str) -> Json:
    return {"value": round(value, 6), "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}


def _kind(code: str) -> Json:
    return {"coding": [{"system": f"{_HL7}/v2-0203", "code": code}]}


def _logical(kind: str, value: str, **identifier: Any) -> Json | None:
    """A reference by identifier, to something that the receiver may have."""
    return {"type": kind, "identifier": identifier | {"value": value}} if value else None


def _in_search(text: str) -> str:
    """Escaped for FHIR's search, in which a comma would mean "or", and then for a URL."""
    return quote(re.sub(r"[\\$,|]", r"\\\g<0>", text), safe=":/")


def _markdown(text: str) -> str:
    """A note is Markdown, in which a class's name must stay text."""
    return "".join(f"\\{letter}" if letter in "\\`*_[]<&#" else letter for letter in text)


def _pruned(value: Any) -> Any:
    """FHIR allows no null, and nothing empty."""
    if isinstance(value, dict):
        return {key: kept for key, part in value.items() if (kept := _pruned(part)) not in (None, "", [], {})}
    if isinstance(value, list):
        return [kept for part in value if (kept := _pruned(part))]
    return value
