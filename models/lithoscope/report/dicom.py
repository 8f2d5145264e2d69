"""A result as a DICOM object: its UIDs, its words, the patient and the study, and the sheet's capture."""

import hashlib
import io
import json
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, Self

import cv2
import numpy as np
from pydantic import BaseModel
from pydicom import uid
from pydicom.charset import convert_encodings, encode_string, python_encoding
from pydicom.datadict import add_private_dict_entries
from pydicom.dataset import Dataset, FileMetaDataset

from lithoscope.drawing.canvas import from_png
from lithoscope.image.arrays import Pixels
from lithoscope.limits import Limits
from lithoscope.media.raster import decoder_errors
from lithoscope.report.sources import MANUFACTURER, SIDES, UID_ROOT, VERSION, Instance, is_lossy, side_of
from lithoscope.result import Answer, CaseResult, Result, summary_of
from lithoscope.summary import CaseSummary

# Type 2: present even where the source lacks them.
_ALWAYS = (
    "PatientName PatientID PatientBirthDate PatientSex StudyInstanceUID StudyDate StudyTime StudyID "
    "AccessionNumber ReferringPhysicianName"
)
_IF_PRESENT = (
    "IssuerOfPatientID IssuerOfPatientIDQualifiersSequence TypeOfPatientID OtherPatientIDsSequence "
    "OtherPatientNames PatientBirthTime PatientComments PatientIdentityRemoved DeidentificationMethod "
    "DeidentificationMethodCodeSequence PatientAge PatientSize PatientWeight AdmissionID "
    "IssuerOfAdmissionIDSequence IssuerOfAccessionNumberSequence StudyDescription ProcedureCodeSequence "
    "ReferencedStudySequence PhysiciansOfRecord NameOfPhysiciansReadingStudy TimezoneOffsetFromUTC"
)
SCHEME = "99LITHOSCOPE"
WITHDRAWN = "The images behind the earlier result are no longer in the study."
_LISTED = 12  # sightings in a comment, whose length is limited
ONE_BYTE_SETS = [f"ISO_IR {n}" for n in (100, 101, 144, 126, 127, 138, 148, 166)]  # Latin, Cyrillic and so on
_TEXT = ("SH", "LO", "ST", "LT", "UT", "UC", "PN")
_CAPTURE_SERIES = 9001
_WIDTH, _MARGIN, _LINE, _LETTERS = 1280, 24, 40, 80  # of text: pixels, and letters in a line
_NO_PICTURE = "The images were deleted after an earlier result, so none can be shown."
_GROUP, _CREATOR = 0x0009, "LITHOSCOPE 1"
_STATE = (("CS", "Status"), ("UT", "Type"), ("UL", "Unread Files"), ("CS", "Side"))  # from element xx00
# Implicit VR does not say what a private element holds.
add_private_dict_entries(
    _CREATOR, {_GROUP << 16 | 0x1000 + at: (vr, "1", name, "") for at, (vr, name) in enumerate(_STATE)}
)


class State(BaseModel, frozen=True):
    """What a result says, as data. Standard attributes hold its patient, sources and predecessors."""

    status: str
    type: str = ""  # its name
    unread: int = 0  # the files that were read in part, or not at all

    @classmethod
    def of(cls, answer: Answer | None) -> Self:
        if answer is None:
            return cls(status="withdrawn")
        name = answer.prediction.name.strip() if answer.prediction else ""
        frames = answer.frames if isinstance(answer, CaseResult) else []
        return cls(status=answer.status, type=name, unread=sum(bool(frame.error) for frame in frames))

    @property
    def sound(self) -> bool:
        """A part that was not read may be of another type."""
        return not (self.type and self.unread)


def read_state(header: Dataset) -> tuple[State | None, str]:
    """And the side, from the private block of a result."""
    try:
        block = header.private_block(_GROUP, _CREATOR)
        status, name, unread, side = (block[at].value if at in block else None for at in range(len(_STATE)))
    except KeyError:
        return None, ""
    return State(status=str(status).lower(), type=name or "", unread=unread or 0), side or ""


def derive_uid(*parts: Any) -> str:
    """64 characters that depend only on `parts`."""
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()
    digits = 63 - len(UID_ROOT)
    return f"{UID_ROOT}.{int.from_bytes(digest) % 10**digits}"


@dataclass(frozen=True)
class Plan:
    """A result's place in its study, known before anything is classified.

    An archive that is sent a UID again keeps the old object and reports success. So the UIDs derive
    from everything that decides the content: the same work stores nothing twice, and other work
    never hides behind an old result.
    """

    sources: list[Instance]
    capture: Instance
    report: Instance
    # The rest is known only of a result for one side of a whole study.
    side: str | None = None  # L, R, or empty if the images state none
    lossy: bool = False
    replaces: Sequence[Instance] = ()
    # And these only of one for files that a caller sent. They go by their names in the case.
    names: Mapping[str, Instance] = field(default_factory=dict)
    digests: Mapping[str, str] = field(default_factory=dict)  # the SHA-256 of those that are not DICOM
    procedure: str = ""

    @classmethod
    def of(cls, study: str, sources: Iterable[Instance], model: str, settings: Any) -> "Plan":
        ordered = sorted({source.uid: source for source in sources}.values(), key=lambda source: source.uid)
        work = study, [source.uid for source in ordered], model, settings
        capture, report = (
            Instance(sop_class=kind, uid=derive_uid(kind, *work), series=derive_uid("series", kind, *work))
            for kind in (uid.SecondaryCaptureImageStorage, uid.Comprehensive3DSRStorage)
        )
        return cls(ordered, capture, report)

    @property
    def uids(self) -> set[str]:
        return {self.capture.uid, self.report.uid}


def headline(answer: Result | CaseResult | None, plan: Plan) -> str:
    """The answer in a series description, which is all that a study's list shows."""
    marks = [SIDES[plan.side]] if plan.side else []
    if answer is None:
        return f"{', '.join([MANUFACTURER, *marks])}: WITHDRAWN"
    marks += ["incomplete"] if plan.side is not None and summary_of(answer).notices else []
    marks += ["region only"] if isinstance(answer, Result) and answer.roi else []
    marks += ["stretch only"] if isinstance(answer, CaseResult) and answer.stretch else []
    maker = f"{MANUFACTURER} DEMO" if answer.model.demo else MANUFACTURER
    summary = summary_of(answer)
    doubt = summary.title if summary.components else answer.status.upper()
    verdict = answer.prediction.name if answer.prediction else doubt
    return short_text(f"{', '.join([maker, *marks])}: {verdict}")


def comment(answer: Result | CaseResult | None, plan: Plan) -> str:
    """The answer's summary as one text. A result without an answer withdraws an earlier one."""
    if answer is None:
        return " ".join(
            ["Status: withdrawn. No type is named.", WITHDRAWN, *context(plan), "Not for diagnosis."]
        )
    summary, sightings = summary_of(answer), []
    if isinstance(summary, CaseSummary):
        sightings = [summary.sightings_note, *(f"{words.line}." for words in summary.sightings[:_LISTED])]
    unnamed = "No single type is named." if summary.components else "No type is named."
    return sentences(
        summary.demo,
        f"Status: {answer.status}.",
        f"Type: {answer.prediction.name}." if answer.prediction else unnamed,
        f"{summary.subject}: {summary.brief}.",
        *summary.statements,
        *summary.advice,
        *summary.notices,
        summary.record,
        *sightings,
        *context(plan),
        summary.model,
    )


def sentences(*texts: str | None) -> str:
    """One text. A minus sign would force UTF-8 on the object, and change the bytes of the patient's name."""
    return " ".join(filter(None, texts)).replace("\N{MINUS SIGN}", "-")


def context(plan: Plan) -> list[str]:
    """Sentences on the result's place in its study."""
    lines = [f"Side: {SIDES[plan.side]}."] if plan.side else []
    return [*lines, "This replaces an earlier result."] if plan.replaces else lines


def code_item(value: str, scheme: str, meaning: str) -> Dataset:
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, meaning
    return item


def short_text(text: str) -> str:
    """As a DICOM long string: 64 bytes of one line, without the backslash that separates values."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")


def empty_identity() -> Dataset:
    """The patient's and the study's type 2 attributes, with no values."""
    dataset = Dataset()
    for keyword in _ALWAYS.split():
        setattr(dataset, keyword, None)
    return dataset


def reference(instance: Instance) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = instance.sop_class, instance.uid
    return item


def copy_attributes(source: Dataset, keywords: str) -> Dataset:
    """Those that the source has. pydicom parses lazily, so a damaged value first shows here.

    They are encoded once on trial, so that any later failure is ours and not the image's.
    """
    with decoder_errors("DICOM header", Limits()):
        keys = [key for key in ("SpecificCharacterSet", *keywords.split()) if key in source]
        copied = deepcopy(Dataset({source[key].tag: source[key] for key in keys}))
        deepcopy(copied).save_as(io.BytesIO(), implicit_vr=False, little_endian=True)
    return copied


def finish(
    dataset: Dataset, instance: Instance, plan: Plan, source: Dataset, answer: Result | CaseResult | None
) -> bytes:
    """Give an object its identity and the source's patient and study, and encode it as a file."""
    dataset.SOPClassUID, dataset.SOPInstanceUID = instance.sop_class, instance.uid
    dataset.SeriesInstanceUID, dataset.SeriesDescription = instance.series, headline(answer, plan)
    dataset.InstanceNumber = 1
    dataset.Manufacturer, dataset.SoftwareVersions = MANUFACTURER, VERSION
    if answer:
        dataset.ManufacturerModelName = f"{answer.model.family} {answer.model.id}"
    state, block = State.of(answer), dataset.private_block(_GROUP, _CREATOR, create=True)
    for at, value in enumerate((state.status.upper(), state.type, state.unread, plan.side or "")):
        block.add_new(at, _STATE[at][0], value)
    if plan.side is not None:  # a time in UTC orders the results of machines in different zones
        maker = Dataset()
        maker.PurposeOfReferenceCodeSequence = [code_item("109102", "DCM", "Processing Equipment")]
        maker.Manufacturer, maker.ContributionDateTime = (
            MANUFACTURER,
            f"{datetime.now(UTC):%Y%m%d%H%M%S.%f%z}",
        )
        dataset.ContributingEquipmentSequence = [maker]
    identity = copy_attributes(source, f"{_ALWAYS} {_IF_PRESENT}")
    declared = identity.get("SpecificCharacterSet")
    identity.pop("SpecificCharacterSet", None)
    now = _now(identity)
    for prefix in ("Content", "Series", "InstanceCreation"):
        setattr(dataset, f"{prefix}Date", f"{now:%Y%m%d}")
        setattr(dataset, f"{prefix}Time", f"{now:%H%M%S}")

    # The source's character set keeps its names byte for byte, as long as our own text fits into it.
    own, text = text_in(dataset), text_in(identity)
    plain = own.isascii() or (declared in ONE_BYTE_SETS and encoded(own, str(declared)) is not None)
    dataset.update(empty_identity())
    dataset.update(identity)
    dataset.pop("SpecificCharacterSet", None)
    # Some kanji hold the byte of a backslash, at which careless readers split a name in two.
    if plain and declared and b"\\" not in encode_string(text or " ", convert_encodings(declared)):
        dataset.SpecificCharacterSet = declared
    elif not f"{own}{text}".isascii():
        dataset.SpecificCharacterSet = "ISO_IR 192"
        for element in dataset.iterall():
            if element.VR == "PN" and element.value:  # a name remembers the bytes that it was read from
                element.value = (
                    [str(name) for name in element.value] if element.VM > 1 else str(element.value)
                )

    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def build_capture(
    sheet_png: bytes | None, answer: Result | CaseResult | None, plan: Plan, source: Dataset
) -> bytes:
    """The sheet as a Secondary Capture, which viewers show most widely. Without one, the answer as text.

    `source` names the patient and the study. highdicom's SCImage is not used: it demands a patient
    orientation, which an endoscope's picture lacks.
    """
    capture, words = Dataset(), comment(answer, plan)
    if sheet_png is None:
        pixels = _text(textwrap.wrap(f"{words} {_NO_PICTURE}" if answer else words, _LETTERS), _WIDTH)
    else:
        pixels = from_png(sheet_png)
        if note := " ".join(context(plan)):
            pixels = np.vstack([_text([note], pixels.shape[1]), pixels])
    with decoder_errors("DICOM header", Limits()):
        side, lossy = (side_of(source), is_lossy(source)) if plan.side is None else (plan.side, plan.lossy)
    capture.Modality, capture.SeriesNumber, capture.ConversionType = "OT", _CAPTURE_SERIES, "WSD"
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.Laterality, capture.PatientOrientation, capture.ImageComments = side or None, None, words
    capture.DerivationDescription = "Explanation sheet, made by a model from the source images"
    if plan.procedure:
        capture.CommentsOnThePerformedProcedureStep = f"Procedure: {plan.procedure}"
    if plan.digests:
        capture.DerivationDescription += ", of which some or all were files that are not DICOM"
    if plan.sources:
        capture.SourceImageSequence = [reference(instance) for instance in plan.sources]
    if replaced := [reference(old) for old in plan.replaces if old.sop_class == plan.capture.sop_class]:
        for item in replaced:
            item.PurposeOfReferenceCodeSequence = [code_item("replaces", SCHEME, "Replaced result")]
        capture.ReferencedImageSequence = replaced
    # The sheet shows only the field of view, but a device may have burned a name into that too.
    capture.BurnedInAnnotation = "YES"
    capture.LossyImageCompression = "01" if lossy else "00"
    capture.Rows, capture.Columns, capture.SamplesPerPixel = pixels.shape
    capture.PhotometricInterpretation, capture.PlanarConfiguration = "RGB", 0
    capture.BitsAllocated, capture.BitsStored, capture.HighBit, capture.PixelRepresentation = 8, 8, 7, 0
    capture.add_new("PixelData", "OB", pixels.tobytes())
    return finish(capture, plan.capture, plan, source, answer)


def _text(lines: Sequence[str], width: int) -> Pixels:
    """Black on white, which stands out against the dark sheet."""
    strip = np.full((_LINE * len(lines) + 8, width, 3), 240, np.uint8)
    for row, line in enumerate(lines):
        cv2.putText(strip, line, (_MARGIN, _LINE * row + 32), (0, 0, 0), cv2.FontFace("sans"), 24, 600)
    return strip


def text_in(dataset: Dataset) -> str:
    return "".join(str(element.value) for element in dataset.iterall() if element.VR in _TEXT)


def encoded(text: str, character_set: str) -> bytes | None:
    """None if the set lacks one of its letters."""
    try:
        return text.encode(python_encoding[character_set])
    except UnicodeError:
        return None


def _now(source: Dataset) -> datetime:
    """The source's offset from UTC, if it states one, applies to our times too."""
    try:
        offset = datetime.strptime(source.TimezoneOffsetFromUTC, "%z").utcoffset() or timedelta()
    except (AttributeError, TypeError, ValueError):
        return datetime.now()
    return datetime.now(timezone(offset))
