"""The `pacs` commands.

Exit status: 0 for a delivered result of any status, 1 for a failure, 2 for wrong usage.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators
from pydantic import ValidationError

from lithoscope.bundle.session import Device
from lithoscope.errors import UsageError
from lithoscope.io.study_log import StudyLog
from lithoscope.io.terminal import console, warn
from lithoscope.report.codes import read_site_codes
from lithoscope.result import DEMO_NOTICE
from lithoscope.serving import ServedModel
from lithoscope_service.pacs.archive import Archive, classify_study, find_study, list_study
from lithoscope_service.pacs.classifier import LIMITS, StudyClassifier
from lithoscope_service.pacs.dicomweb import WebArchive
from lithoscope_service.pacs.dimse.association import Peer, check_title
from lithoscope_service.pacs.dimse.client import DimseArchive, store_file
from lithoscope_service.pacs.dimse.options import DimseOptions
from lithoscope_service.pacs.errors import PacsError, describe
from lithoscope_service.pacs.listener import Listener, receiving
from lithoscope_service.pacs.retries import until_stopped
from lithoscope_service.pacs.settings import PacsSettings
from lithoscope_service.pacs.spool import Spool
from lithoscope_service.pacs.watcher import Watcher, parse_filters, parse_since

app = App(name="pacs", help="Take studies from an archive, and put the explained results back.")
Seconds = Annotated[float, Parameter(validator=validators.Number(gte=0))]
PORT_NUMBER = Parameter(validator=validators.Number(gte=1, lte=65535))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    """
    Parameters
    ----------
    model
        A bundle's folder. The default is the demo, trained on phantoms.
    device
        Where the network runs.
    codes
        A TOML file that maps classes to the site's own codes.
    allow_demo
        Store results even if the model is a demo.
    json
        Print each study's result as one line of JSON.
    log
        A file to append each answer to, as `lithoscope watch` does. It is patient data.
    """

    model: Annotated[Path | None, Parameter(env_var="LITHOSCOPE_MODEL")] = None
    device: Annotated[Device, Parameter(env_var="LITHOSCOPE_DEVICE")] = "auto"
    codes: Path | None = None
    allow_demo: bool = False
    json: bool = False
    log: Path | None = None

    def classifier(self, *, storing: bool) -> StudyClassifier:
        model = ServedModel(self.model, self.device, LIMITS)
        if model.manifest.demo:
            if storing and not self.allow_demo:
                raise UsageError(f"{DEMO_NOTICE} To store its results in an archive, add --allow-demo.")
            warn(DEMO_NOTICE)
        codes = read_site_codes(self.codes, model.manifest.classes)
        return StudyClassifier(model, codes, StudyLog(self.log) if self.log else None)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Address:
    """
    Parameters
    ----------
    url
        The archive's DICOMweb root. Credentials come from LITHOSCOPE_PACS_* variables.
    archive
        In place of --url, an archive that is reached by DIMSE: AE@HOST:PORT.
    ae_title
        Lithoscope's own title, as that archive knows it.
    move_port
        Retrieve by C-MOVE to this port, and not by C-GET.
    """

    url: str | None = None
    archive: str | None = None
    ae_title: str = "LITHOSCOPE"
    move_port: Annotated[int | None, PORT_NUMBER] = None

    @contextmanager
    def opened(self, dimse: DimseOptions) -> Iterator[Archive]:
        settings = _settings()
        if self.url is not None and self.archive is None:
            if self != Address(url=self.url) or dimse != _DIMSE:
                raise UsageError("The flags for DIMSE and its TLS go with --archive, and not with --url.")
            with (web := WebArchive(self.url, settings)).client:
                yield web
            return
        if self.archive is None or self.url is not None:
            raise UsageError("Give either --url, for DICOMweb, or --archive AE@HOST:PORT, for DIMSE.")
        title, peer = check_title(self.ae_title), Peer.parse(self.archive, "--archive")
        link = dimse.link(title, peer, settings, settings.retries)
        incoming = (
            dimse.host != _DIMSE.host or dimse.caller or dimse.tls_caller or dimse.tls_only == "incoming"
        )
        if incoming and self.move_port is None:
            raise UsageError("The flags for incoming connections need --move-port.")
        port = dimse.port(title, self.move_port, settings, peer.title) if self.move_port else None
        with (archive := DimseArchive(link, port)).opened():
            yield archive


_DEFAULTS, _NOWHERE, _DIMSE = Options(), Address(), DimseOptions()


@app.command
def classify(
    *,
    address: Address = _NOWHERE,
    study: str | None = None,
    accession: str | None = None,
    store: bool = False,
    options: Options = _DEFAULTS,
    dimse: DimseOptions = _DIMSE,
) -> None:
    """Classify one study of an archive.

    Parameters
    ----------
    study
        The Study Instance UID.
    accession
        The accession number, in place of --study.
    store
        Put the result into the study.
    """
    keys = {"StudyInstanceUID": study, "AccessionNumber": accession}
    given = [(keyword, value.strip()) for keyword, value in keys.items() if value and value.strip()]
    if len(given) != 1:
        raise UsageError("Give either --study or --accession.")
    with address.opened(dimse) as archive:
        classifier = options.classifier(storing=store)
        try:
            listing = list_study(archive, find_study(archive, *given[0]))
            classify_study(listing, archive, classifier, store=store, as_json=options.json)
        except Exception as error:
            raise PacsError(describe(error)) from None


@app.command
def watch(
    *,
    address: Address = _NOWHERE,
    since: str,
    match: Annotated[list[str], Parameter(consume_multiple=True)],
    store: bool = False,
    interval: Seconds = 10,
    once: bool = False,
    options: Options = _DEFAULTS,
    dimse: DimseOptions = _DIMSE,
) -> None:
    """Poll an archive, and keep the results of the matching studies up to date.

    Parameters
    ----------
    since
        The earliest study date, as YYYY-MM-DD.
    match
        TAG=PATTERN, such as 'StudyDescription=*Ureteroscopy*'. All must fit.
    store
        Put each result into its study.
    interval
        Seconds between polls. A study is taken when two polls find it unchanged.
    once
        Poll once without waiting, then exit.
    """
    start, filters = parse_since(since), parse_filters(match)
    if not filters:
        raise UsageError("Give at least one --match TAG=PATTERN.")
    with address.opened(dimse) as archive:
        watcher = Watcher(archive, options.classifier(storing=store), start, filters, store, options.json)
        if once:
            sys.exit(0 if watcher.poll(wait_until_stable=False) else 1)
        with until_stopped():
            console.print(f"Watching for studies since {start}.")
            watcher.run(interval)


@app.command
def listen(
    *,
    port: Annotated[int, PORT_NUMBER],
    ae_title: str,
    spool: Path,
    forward: str,
    quiet: Seconds = 30,
    options: Options = _DEFAULTS,
    dimse: DimseOptions = _DIMSE,
) -> None:
    """Receive studies by C-STORE, and forward their results.

    Parameters
    ----------
    port
        The port to listen on.
    ae_title
        The listener's own title. Associations that call another are rejected.
    spool
        A folder that holds images until their result is delivered.
    forward
        Where results go: AE@HOST:PORT.
    quiet
        Seconds without a new image after which a study counts as complete.
    """
    title, settings = check_title(ae_title), _settings()
    link = dimse.link(title, Peer.parse(forward, "--forward"), settings, retries=0)  # the listener retries
    inlet = dimse.port(title, port, settings)
    classifier, folder = options.classifier(storing=True), Spool(spool)
    with until_stopped(), folder.opened(), receiving(folder, inlet):
        console.print(f"Listening as {title} on {dimse.host}:{port}{', with TLS' if inlet.tls else ''}.")
        Listener(
            folder, classifier, lambda out: store_file(link, out.read_bytes()), quiet, options.json
        ).run()


def _settings() -> PacsSettings:
    try:
        return PacsSettings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"LITHOSCOPE_PACS_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
