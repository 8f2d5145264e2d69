"""Spool what arrives by C-STORE, show each study that has gone quiet to the rule, and deliver its results."""

import hashlib
import io
import os
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pydicom
from pynetdicom.events import Event

from lithoscope import InputError
from lithoscope.case.files import ObservedFile
from lithoscope.io.terminal import warn
from lithoscope.report.sources import SourceImage, read_source
from lithoscope.result import marked
from lithoscope_service.pacs.classifier import LIMITS, Analysis, StudyClassifier, source_of
from lithoscope_service.pacs.dimse.server import FolderTransfer, Port, Transfer, serving
from lithoscope_service.pacs.errors import ObjectRefused, describe, log_error
from lithoscope_service.pacs.retries import Workers
from lithoscope_service.pacs.rule import UNREAD, Source, Stored, Subject, digest
from lithoscope_service.pacs.spool import Entry, Ledger, Spool
from lithoscope_service.pacs.upgrade import upgrade_ledger

Version = tuple[int, int, int]
_TICK = 0.25
_PAUSE_AFTER_ERROR, _LONGEST_PAUSE = 5.0, 60.0


def receiving(spool: Spool, port: Port) -> AbstractContextManager[None]:
    """A video is written into the spool as it arrives. Success is sent only when it is safe on disk."""

    def on_store(event: Event) -> int:
        try:
            if (transfer := Transfer.of(event)).error:
                raise transfer.error
            with Path(transfer.name).open("rb") as file:
                spool_file(spool, file, transfer.instance)
        except Exception as error:  # the sender keeps the image, and can try again
            log_error(f"An image was refused. {describe(error)}")
            return 0xA700  # out of resources
        return 0

    return serving(port, partial(FolderTransfer, spool.incoming), on_store)


def spool_file(spool: Spool, file: BinaryIO, name: str) -> None:
    """Keep an image for its study, and set anything else aside under the `name` that its sender gave."""
    try:
        if not (image := read_source(file, LIMITS)).own:  # an archive may route our own result back
            image.check_usable()
            spool.write(spool.place(image), file)
            spool.arrived(image)
    except InputError as error:
        spool.write(spool.aside("on-arrival", f"{digest(name)}.dcm", error.message), file)
        warn(f"A file was set aside: {error}")


class _Arrival(NamedTuple):
    path: Path
    version: Version
    content: str
    image: SourceImage
    source: Source


@dataclass
class Listener:
    spool: Spool
    classifier: StudyClassifier
    send: Callable[[Path], None]
    quiet: float
    as_json: bool
    _workers: Workers = field(default_factory=lambda: Workers(_LONGEST_PAUSE))
    _hashes: dict[Path, dict[Version, str]] = field(default_factory=dict)  # of each study's waiting files

    def run(self) -> None:
        while True:
            try:
                for study in self._due():
                    self._workers.submit(study.name, partial(self._work, study))
            except Exception as error:
                log_error(f"The spool cannot be listed. {describe(error)}")
                time.sleep(_PAUSE_AFTER_ERROR)
            time.sleep(_TICK)

    def _due(self) -> list[Path]:
        return [study for study in self.spool.quiet_studies(self.quiet) if self._workers.due(study.name)]

    def _work(self, study: Path) -> None:
        """After a failure, the images stay in place for the next try."""
        since, settings = self.spool.busy.get(study), self.classifier.settings
        self._deliver(study)
        while self.spool.is_quiet(study, self.quiet):
            arrivals = self._arrivals(study)
            ledger = Ledger(**upgrade_ledger(study, settings, [one.image for one in arrivals.values()]))
            new = {
                uid for uid, a in arrivals.items() if not ledger.accounts_for(a.source, a.content, settings)
            }
            changed = new and self._classify(study, arrivals, ledger, new)
            self._deliver(study)
            if not changed:
                for arrival in (arrivals[uid] for uid in arrivals.keys() - new):
                    with self.spool.moving:  # a corrected copy may have taken its place meanwhile
                        if _version(arrival.path.stat()) == arrival.version:
                            arrival.path.unlink()
                del self._hashes[study]
                return self.spool.rest(study, since)

    def _deliver(self, study: Path) -> None:
        if not (outbox := study / "outbox").exists():
            return
        ledger = Ledger(**upgrade_ledger(study, self.classifier.settings))
        for prefix, outcome in list(ledger.outbox.items()):
            sent = sum(self._send(study, path) for path in sorted(outbox.glob(f"{prefix}*.dcm")))
            self.classifier.record(outcome, sent)
            outcome.print(sent, as_json=self.as_json)
            del ledger.outbox[prefix]
            self.spool.save(study, ledger)
        shutil.rmtree(outbox)

    def _send(self, study: Path, path: Path) -> bool:
        try:
            self.send(path)  # after a kill just here it is sent again, under the same UID
        except ObjectRefused as error:
            if not path.name.endswith("report.dcm"):
                raise
            self._set_aside(study, path, f"The sheet was stored, but not the structured report. {error}")
            return False
        path.unlink()
        return True

    def _classify(self, study: Path, arrivals: dict[str, _Arrival], ledger: Ledger, new: set[str]) -> bool:
        """Returns whether any image has been dealt with."""
        settings = self.classifier.settings
        earlier = {name: entry for name, entry in ledger.entries.items() if name not in arrivals}
        analysis = self.classifier.read(
            next(iter(arrivals.values())).image.study[0],
            [*(entry.under(settings) for entry in earlier.values()), *(a.source for a in arrivals.values())],
            lambda instance: arrivals[instance.uid].path.open("rb"),
            {name: entry.file for name, entry in earlier.items()},
        )
        faults = {name: analysis.faults[name] for name in arrivals if analysis.sources[name].read == UNREAD}
        taken = faults.keys() - ledger.entries.keys()  # a damaged copy does not undo the whole one
        if not faults:
            try:
                waiting = self._fill_outbox(study, analysis, ledger)
                taken = {name for name in new if analysis.sources[name].subject not in waiting}
            except InputError as error:  # only this is the images' fault
                for name in new:
                    self._set_aside(study, arrivals[name].path, error.message)
                return False
        for name in taken:
            source, file = analysis.sources[name], _slim(analysis.files.get(name, ObservedFile(name=name)))
            ledger.entries[name] = Entry(
                source=source, settings=settings, content=arrivals[name].content, file=file
            )
        self.spool.save(study, ledger)
        for name, fault in faults.items():
            self._set_aside(study, arrivals[name].path, fault)
        return bool(faults or taken)

    def _fill_outbox(self, study: Path, analysis: Analysis, ledger: Ledger) -> set[Subject]:
        """Write the results, and enter them in the ledger. Returns the sides that must wait."""
        waiting, by_patient = set(), {side.patient: header for side, header in analysis.headers.items()}
        for decision in analysis.decide(ledger.stored):
            subject, plan, prefix = decision.subject, decision.plan, f"{uuid.uuid4().hex}-"
            header = analysis.headers.get(subject) or by_patient.get(subject.patient)
            if not (decision.wait or decision.lacking):
                continue
            if decision.wait or header is None or not plan.sources:
                waiting.add(subject)
                analysis.record_unread(decision)
                reason = decision.wait or "Some of its images now name another patient."
                log_error(f"{study.name} waits. {reason} Send the whole study again.")
                continue
            for instance, file in analysis.write(decision, header).items():
                kind = "capture" if instance == plan.capture else "report"
                self.spool.write(study / "outbox" / f"{prefix}{kind}.dcm", file)
                ledger.stored.append(Stored.of(instance, pydicom.dcmread(io.BytesIO(file))))
            ledger.outbox[prefix] = analysis.outcome(decision, header)
        return waiting

    def _arrivals(self, study: Path) -> dict[str, _Arrival]:
        """An image that lies in the wrong place is moved to the right one."""
        arrivals, hashes = {}, self._hashes.pop(study, {})
        for path in sorted(study.glob("images/*.dcm")):
            try:
                with path.open("rb") as file:
                    image, version = read_source(file, LIMITS), _version(os.fstat(file.fileno()))
                    source = source_of(image)
                    file.seek(0)
                    content = hashes.get(version) or hashlib.file_digest(file, "sha256").hexdigest()
                image.check_usable()
            except InputError as error:
                self._set_aside(study, path, error.message)
                continue
            if path != (place := self.spool.place(image)):
                with self.spool.moving:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    path.replace(place)
                    self.spool.arrived(image)
            if place.is_relative_to(study):
                arrivals[image.instance.uid] = _Arrival(place, version, content, image, source)
        self._hashes[study] = {arrival.version: arrival.content for arrival in arrivals.values()}
        return arrivals

    def _set_aside(self, study: Path, path: Path, reason: str) -> None:
        path.replace(self.spool.aside(study.name, path.name, reason))
        warn(f"A file of {study.name} was set aside: {reason}")


def _version(status: os.stat_result) -> Version:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _slim(file: ObservedFile) -> ObservedFile:
    """A ledger stays for good, so it keeps only what a later verdict and its report need."""
    results = {
        index: result.model_copy(update={"prototypes": marked(result), "summary": None})
        for index, result in file.results.items()
        if result.prototypes
    }
    observations = [replace(one, appearance=None) for one in file.observations]
    return file.model_copy(update={"observations": observations, "results": results})
