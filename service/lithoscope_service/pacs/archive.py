"""An archive, whichever protocol reaches it: its searches, and the work on one of its studies."""

import fnmatch
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, Literal, Protocol, cast

from pydicom import uid
from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset

from lithoscope import InputError
from lithoscope.io.terminal import warn
from lithoscope.limits import MEGABYTE
from lithoscope.media.raster import decoder_errors
from lithoscope.report.sources import MANUFACTURER, SOURCE_CLASSES, Instance, read_source, side_of
from lithoscope_service.pacs.classifier import LIMITS, Analysis, StudyClassifier, log_name
from lithoscope_service.pacs.errors import ObjectRefused, PacsError, QueryRefused
from lithoscope_service.pacs.rule import (
    PATIENT,
    UNREAD,
    Decision,
    Patient,
    Settings,
    Source,
    Stored,
    Study,
    by_subject,
    decide,
    plan_for,
)
from lithoscope_service.pacs.upgrade import upgrade_results

Level = Literal["studies", "series"]
PAGE = 200
IN_MEMORY = 100 * MEGABYTE  # of a download
STUDY_COUNT, SERIES_COUNT = "NumberOfStudyRelatedInstances", "NumberOfSeriesRelatedInstances"
_OF_STUDY = re.compile(
    "Study|Patient|Accession|ReferringPhysician|ModalitiesInStudy|AdmissionID|IssuerOfPatientID|NumberOfStudy"
)
_FRAGILE = re.compile(r"[^A-Za-z0-9._~*?/-]+")
_SIDE = ("Laterality", "ImageLaterality")
_CUT = "The archive lists only a part of the study. Raise its limit on the results of a search."
_HEADER_BYTES, _BYTES_PER_REFERENCE = 1 << 16, 256


class Match(dict[str, str]):
    """One result of a search: text by keyword. As in a file, a backslash parts several values."""

    def __missing__(self, keyword: str) -> str:
        return ""

    def number(self, keyword: str) -> int | None:
        return int(self[keyword]) if self[keyword].isdecimal() else None

    def fits(self, filters: Mapping[str, str]) -> bool:
        """DICOM's wildcards, * and ?, in any case. Of a person's name, the alphabetic form counts."""
        for keyword, pattern in filters.items():
            text = self[keyword].partition("=")[0] if dictionary_VR(keyword) == "PN" else self[keyword]
            values = [value.strip() for value in text.lower().split("\\") if value]
            if not fnmatch.filter(values, pattern.lower().replace("[", "[[]")):
                return False
        return True


@dataclass
class Search:
    """The matches of one query. The attributes hold once the last page is read."""

    fetch: Callable[["Search"], Iterator[list[Match]]]  # pages of new matches, each at the cost of about PAGE
    count: int = 0
    cut: bool = False  # the archive said or showed that it has more than it gives
    repeated: bool = False  # it gives the same page again when it is asked for the next

    def pages(self) -> Iterator[list[Match]]:
        return self.fetch(self)

    def __iter__(self) -> Iterator[Match]:
        return chain.from_iterable(self.pages())


class Archive(Protocol):
    """Several threads use one at once. Every failure is a PacsError."""

    def search(self, level: Level, query: Mapping[str, str], fields: Sequence[str] = ()) -> Search:
        """Archives ignore keys that they do not support, so a reply may hold other matches too."""

    def instances(self, study: str, fields: Sequence[str], count: int | None) -> tuple[list[Match], bool]:
        """A study's objects, and whether they are all. `count` is how many the archive says there are."""

    def fetch(self, study: str, instance: Instance, file: BinaryIO, most: float) -> None:
        """It may end after `most` bytes."""

    def store(self, study: str, instance: Instance, file: bytes) -> None:
        """One object at a time, so that an archive which refuses one kind still takes the other."""


@contextmanager
def retrieve(archive: Archive, study: str, instance: Instance, most: float = math.inf) -> Iterator[BinaryIO]:
    """The file, in memory or unlinked, so that a kill leaves nothing."""
    with SpooledTemporaryFile(IN_MEMORY) as file:
        archive.fetch(study, instance, cast(BinaryIO, file), most)
        yield cast(BinaryIO, file)


def of_study(keyword: str) -> bool:
    """Whether the attribute belongs to a study or its patient, and not to a series or an image."""
    return bool(_OF_STUDY.match(keyword))


def loosened(query: Mapping[str, str]) -> dict[str, str]:
    """With a wildcard for what an archive may misread: percent-encoding, or another character set."""
    return {name: _FRAGILE.sub("*", value) for name, value in query.items()}


@dataclass(frozen=True)
class Listing:
    study: str
    sources: tuple[Source, ...] = ()  # with the patient and the side that the archive gives, if any
    results: tuple[Instance, ...] = ()
    whole: bool = True
    patient_ids: frozenset[str] = frozenset()


def find_study(archive: Archive, keyword: str, value: str) -> str:
    """By StudyInstanceUID or AccessionNumber. Archives read * and ? as wildcards, so replies are checked."""

    def find(query: dict[str, str]) -> list[str]:
        search = archive.search("studies", query, [keyword])
        studies = [match["StudyInstanceUID"] for match in search if match[keyword] == value]
        if search.cut and keyword == "AccessionNumber":  # another study may have it too
            raise PacsError(f"The archive cuts its search for that {keyword} short. Use --study.")
        return studies

    query, found = {keyword: value.replace("*", "?")}, None  # or it could ask for every study
    if (loose := loosened(query)) != query and loose[keyword].strip("*?"):
        for one in (query, loose):
            with suppress(QueryRefused):  # perhaps for its character set
                found = found or find(one)
    found = find(query) if found is None else found  # a refusal of this one is the user's to see
    if not found:
        hint = " It is not read as a pattern." if {"*", "?"} & set(value) else ""
        raise PacsError(f"The archive has no study with that {keyword}.{hint}")
    if len(found) > 1:
        raise PacsError(f"{len(found)} studies have that {keyword}. Choose one with --study.")
    return found[0]


def list_study(archive: Archive, study: str) -> Listing:
    """Radiographs and reports are left alone. Where the archive gives no class, the file will."""
    matches = archive.search("studies", {"StudyInstanceUID": study}, [*PATIENT, STUDY_COUNT])
    entry = next((match for match in matches if match["StudyInstanceUID"] == study), None)
    if entry is None:
        if matches.cut:
            raise PacsError("The archive cuts its search for a single study short. It may be overloaded.")
        return Listing(study)
    objects, whole = archive.instances(study, [*PATIENT, *_SIDE, "Manufacturer"], entry.number(STUDY_COUNT))
    sources, results = [], []
    for match in sorted(objects, key=lambda match: match["SOPInstanceUID"]):
        instance = Instance(
            sop_class=match["SOPClassUID"], uid=match["SOPInstanceUID"], series=match["SeriesInstanceUID"]
        )
        if instance.own or match["Manufacturer"] == MANUFACTURER:
            results.append(instance)
        elif instance.sop_class in SOURCE_CLASSES or not instance.sop_class:
            stated = {keyword: match.get(keyword, entry[keyword]) for keyword in (*PATIENT, *_SIDE)}
            patient, side = Patient.of(study, stated), side_of(stated) or None
            sources.append(Source(instance=instance, patient=patient, side=side))
    names = frozenset(match["PatientID"].casefold() for match in (entry, *objects)) - {""}
    return Listing(study, tuple(sources), tuple(results), whole, names)


def preview(listing: Listing, archive: Archive, settings: Settings) -> list[Decision]:
    """The rule's word on the listing alone. Where that is "nothing", no image needs to be downloaded."""
    first = [  # most studies have only their first result, whose UIDs say all that the rule needs
        Stored(instance=instance, patient=sources[0].patient, side=subject.side, sources=frozenset())
        for subject, sources in by_subject(listing.sources).items()
        for plan in [plan_for(listing.study, subject, sources, settings)]
        for instance in (plan.capture, plan.report)
    ]
    known = {stored.instance.uid for stored in first} == {instance.uid for instance in listing.results}
    stored, headers = (first, {}) if known else _results(listing, archive)
    return decide(upgrade_results(Study(listing.study, listing.sources, stored), settings, headers), settings)


def classify_study(
    listing: Listing,
    archive: Archive,
    classifier: StudyClassifier,
    *,
    store: bool,
    as_json: bool,
    only_new: bool = False,
) -> bool:
    """Returns whether every file was read whole. If a side must wait, it raises after doing the others."""
    study = listing.study
    if not listing.whole:
        raise PacsError(_CUT)
    read = partial(classifier.read, study, listing.sources, partial(retrieve, archive, study))
    if (analysis := read()).faults:  # a download can be cut with no sign of it, so it gets a second try
        analysis = read()
    now = list_study(archive, study)
    stored, headers = _results(now, archive)
    decisions = analysis.decide(stored, headers, _unsettled(listing, now, analysis))
    if not decisions and not only_new:
        raise PacsError("The study holds no endoscopic image or video.")
    for decision in decisions:
        if decision.wait:
            analysis.record_unread(decision)
            continue
        # A side that has lost its images takes the patient from the other side, or from its last result.
        others = (headers[old.instance.uid] for old in stored if old.patient.id == decision.subject.patient)
        header = analysis.headers.get(decision.subject) or next(chain(analysis.headers.values(), others))
        sent = _store(archive, study, analysis.write(decision, header)) if store else 0
        classifier.record(outcome := analysis.outcome(decision, header), sent)
        if sent or not only_new or (decision.lacking and not store):
            outcome.print(sent, as_json=as_json)
    if waits := dict.fromkeys(decision.wait for decision in decisions if decision.wait):
        raise PacsError(" ".join([*waits, *list(analysis.faults.values())[:1]]))
    return not analysis.faults


def _unsettled(before: Listing, now: Listing, analysis: Analysis) -> str:
    if now.sources != before.sources or not now.whole:
        return "The study changed while it was read."
    if len({source.patient.id for source in analysis.sources.values() if source.read != UNREAD}) > 1:
        return "The images differ in the patient's ID or issuer, so they are not merged."
    for header in analysis.headers.values():
        named = str(header.get("PatientID") or "").strip().casefold()
        if header.StudyInstanceUID != now.study or (now.patient_ids and named not in now.patient_ids):
            return "The archive lists the study under another patient or study than its files name."
    return ""


def _results(listing: Listing, archive: Archive) -> tuple[list[Stored], dict[str, Dataset]]:
    """Our objects in the study, and their headers by UID. A sheet's pixels are not downloaded."""
    most = _HEADER_BYTES + _BYTES_PER_REFERENCE * (len(listing.sources) + len(listing.results))
    stored, headers = [], {}
    for instance in listing.results:
        sheet = instance.sop_class == uid.SecondaryCaptureImageStorage
        try:
            with retrieve(archive, listing.study, instance, most if sheet else LIMITS.image_bytes) as file:
                image = read_source(file, LIMITS)
            with decoder_errors("DICOM file", LIMITS):
                stored.append(Stored.of(image.instance, image.header))
            headers[image.instance.uid] = image.header
        except InputError as error:
            raise PacsError(f"An earlier result cannot be read. {error}") from None
    return stored, headers


def _store(archive: Archive, study: str, files: dict[Instance, bytes]) -> int:
    """Returns how many were taken. The sheet is worth having without the report."""
    for sent, (instance, file) in enumerate(files.items()):
        try:
            archive.store(study, instance, file)
        except ObjectRefused as error:
            if instance.sop_class != uid.Comprehensive3DSRStorage:
                raise
            warn(f"Study {log_name(study)} has its sheet, but no structured report. {error}")
            return sent
    return len(files)
