"""`lithoscope watch` and `lithoscope audit`. Exit status: 1 for a failure, and 2 for wrong usage."""

import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from lithoscope.bundle.session import Device
from lithoscope.errors import LithoscopeError, UsageError
from lithoscope.io.study_log import NOTED_DIGITS, Audit, StudyLog
from lithoscope.io.terminal import console, warn
from lithoscope.limits import Limits
from lithoscope.result import DEMO_NOTICE
from lithoscope.serving import ServedModel
from lithoscope_service.pacs.retries import until_stopped
from lithoscope_service.watch.folder import Folder
from lithoscope_service.watch.watcher import Watcher


def watch(
    folder: Path,
    /,
    *,
    log: Path,
    model: Annotated[Path | None, Parameter(env_var="LITHOSCOPE_MODEL")] = None,
    shadow: Path | None = None,
    once: bool = False,
    quiet: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=86400))] = 30,
    device: Annotated[Device, Parameter(env_var="LITHOSCOPE_DEVICE")] = "auto",
) -> None:
    """Follow a recorder's folder, and log an answer for each procedure. It shows no answer.

    Parameters
    ----------
    folder
        Where the recorder exports. It is only read.
    log
        The file that the answers are appended to. It is patient data.
    model
        A bundle's folder. The default is the demo, trained on phantoms.
    shadow
        A second bundle, whose answers are logged beside the first's.
    once
        Answer the procedures that are there and have stopped changing, then exit.
    quiet
        Seconds without a change after which a procedure counts as complete.
    device
        Where the network runs.
    """
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}.")
    models = [ServedModel(bundle, device, Limits()) for bundle in [model, *filter(None, [shadow])]]
    if shadow and models[0].manifest.id == models[1].manifest.id:
        raise UsageError("--shadow is the same model as --model.")
    if any(one.manifest.demo for one in models):
        warn(DEMO_NOTICE)
    watcher = Watcher(Folder(folder), StudyLog(log), models, quiet)
    if once:
        sys.exit(0 if watcher.run_once() else 1)
    with until_stopped():
        console.print(f"Watching {folder}.")
        watcher.run()


def audit(log: Path, /, *, noted: list[str] | None = None) -> None:
    """Check that no line of a log was changed, removed, inserted or moved. Exits with 1 if one was.

    Parameters
    ----------
    log
        The file that `watch` or a `pacs` command wrote with --log.
    noted
        A hash that was printed earlier and noted elsewhere. Only that shows a shortened or rewritten log.
    """
    if not log.is_file():
        raise UsageError(f"There is no file {log}.")
    if not all(re.fullmatch(rf"\s*[0-9a-fA-F]{{{NOTED_DIGITS},64}}\s*", one) for one in noted or []):
        raise UsageError(f"--noted takes a hash as it was printed, with {NOTED_DIGITS} digits or more.")
    found = Audit()
    count = sum(1 for _ in found.read(log))
    lost = [one.strip() for one in noted or [] if not found.holds(one)]
    faults = found.faults + [
        f"No line has the hash {one}: the log was shortened or rewritten." for one in lost
    ]
    if faults:
        print(*faults, sep="\n")
        raise LithoscopeError("The log is not as it was written.")
    if found.cut:
        print(
            f"Lines that were left incomplete, as by a kill or a full disk: {', '.join(map(str, found.cut))}."
        )
    if count:
        print(f"The chain holds. Lines: {count}. Hash to note: {found.entries[-1].hash[:NOTED_DIGITS]}")
    else:
        print("The log holds no answer.")
