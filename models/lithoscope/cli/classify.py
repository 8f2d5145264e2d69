"""`lithoscope classify`: many files in, and for each a line, a JSON file, a sheet and reports."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lithoscope.bundle.session import Device
from lithoscope.case.case import classify_case
from lithoscope.classifier import load_engine
from lithoscope.cli.out_folder import SUFFIXES, OutFolder, stamp
from lithoscope.engine import Engine
from lithoscope.errors import InputError, LithoscopeError, UsageError
from lithoscope.explain.evidence import Detail
from lithoscope.io.atomic import DISK_FAULTS
from lithoscope.io.terminal import console, printable, track, warn
from lithoscope.limits import Limits
from lithoscope.media.folders import natural_order, walk_folder
from lithoscope.media.procedures import origin_of
from lithoscope.media.sources import opened, read_frame
from lithoscope.media.stretch import Time, parse_stretch
from lithoscope.media.video import is_video
from lithoscope.report.codes import read_site_codes
from lithoscope.report.findings import Findings
from lithoscope.report.identifiers import ANONYMOUS, LONGEST, IdentifierError, Identifiers, read_identifiers
from lithoscope.report.reporter import Reporter
from lithoscope.result import DEMO_NOTICE, Answer, CaseResult, Result, summary_of, unread_parts
from lithoscope.wording.answer import in_words, mixture_of

_REPORTS = ("text", "pdf", "fhir", "dicom", "sr")
_WHOLE = (None, None)  # neither a start nor an end


def classify(
    paths: list[Path],
    /,
    *,
    model: Annotated[Path | None, Parameter(env_var="LITHOSCOPE_MODEL")] = None,
    out: Path | None = None,
    json: bool = False,
    case: bool = False,
    start: str | None = None,
    end: str | None = None,
    format: list[str] | None = None,
    identifiers: Annotated[Identifiers, Parameter(name="*", show_default=False)] = ANONYMOUS,
    codes: Annotated[Path | None, Parameter(env_var="LITHOSCOPE_CODES")] = None,
    device: Annotated[Device, Parameter(env_var="LITHOSCOPE_DEVICE")] = "auto",
) -> None:
    """Classify images, videos and folders of them. Exits with 1 if any could not be read.

    Parameters
    ----------
    paths
        Files or folders. A video or a multi-frame file is one case.
    model
        A bundle's folder. The default is the demo, trained on phantoms.
    out
        A folder for each input's JSON and explanation sheet, and summary.csv.
    json
        Print one result a line, as the service gives it.
    case
        Take all the files as one procedure, which gets one answer and one report.
    start
        Where a stretch of the video begins, to judge it alone: seconds, or a time such as 1:01.5.
    end
        Where that stretch ends.
    format
        Reports to make, with commas between: text, pdf, fhir, dicom (the sheet) or sr (the DICOM report).
    codes
        A TOML file that maps classes to the site's own codes, and names the identifiers' systems.
    device
        Where the network runs.
    """
    try:
        parse_stretch(start, end)
        given = read_identifiers(identifiers)
    except IdentifierError as error:
        raise UsageError(f"--{error.field.replace('_', '-')} cannot be used. {error}") from None
    except InputError as error:
        raise UsageError(error.message) from None
    formats = _formats(format or [], to_folder=out is not None, as_json=json)
    engine = load_engine(model, device)
    if not classify_paths(engine, paths, out, json, case, (start, end), formats, given, codes):
        sys.exit(1)


def _formats(typed: Sequence[str], *, to_folder: bool, as_json: bool) -> list[str]:
    formats = list(dict.fromkeys(",".join(typed).lower().replace(",", " ").split()))
    if to_folder:  # which gets these anyway
        formats = [format for format in formats if format not in ("json", "png")]
    if not set(formats) <= set(_REPORTS):
        raise UsageError(f"--format takes: {', '.join(_REPORTS)}. --out writes the JSON and the sheet.")
    if formats and not to_folder and (as_json or formats not in (["text"], ["fhir"])):
        raise UsageError("Give --out, a folder for the reports. Only text or fhir can be printed, alone.")
    return formats


def classify_paths(
    engine: Engine,
    paths: list[Path],
    out: Path | None,
    as_json: bool,
    together: bool = False,
    stretch: tuple[Time, Time] = _WHOLE,
    formats: Sequence[str] = (),
    given: Identifiers = ANONYMOUS,
    codes_file: Path | None = None,
) -> bool:
    """Classify every file, or all `together`, going on past those that fail. Returns whether none did."""
    codes = read_site_codes(codes_file, engine.manifest.classes)
    if together and paths == sorted(paths):  # as a shell lists them, with part10 before part2
        paths = sorted(paths, key=natural_order)
    files = list(dict.fromkeys(file for path in paths for file in _walk(path, together)))
    _check_count(files, together=together, identified=bool(given.known), stretch=stretch != _WHOLE)
    if engine.manifest.demo:
        warn(DEMO_NOTICE)
    cases = {paths[0]: files} if together else {file: [file] for file in files}
    folder = out and OutFolder(out, (_absolute(path).stem for path in cases))
    procedures = _procedures(list(cases)) if out else {}
    wanted = [*formats, "png"] if out else formats
    rows: list[dict[str, str]] = []
    whole = True
    try:
        for path, parts in track(cases.items(), "Classifying"):
            named = {_name(file if together else file.name): file for file in parts}
            row = {"file": str(path), "model": engine.manifest.id, "demo": str(engine.manifest.demo).lower()}
            origin = {"file": str(path)} | origin_of(parts[0])
            try:
                reporter = Reporter(named, wanted, given, codes, Limits(), procedures.get(path, ""))
                result, draw = _classify(engine, named, together, stretch, in_full=bool(as_json or wanted))
                written = {}
                if wanted:
                    findings = draw()
                    written = {format: reporter.write(format, findings) for format in wanted}
                origin |= reporter.origin
                if folder:
                    content = [summary_of(result), given, dict(codes), codes.systems]
                    origin = stamp(parts, stretch, content) | origin
                line = json.dumps(origin | result.model_dump(mode="json"), separators=(",", ":"))
                if folder:
                    about = _about(path, reporter.identifiers.procedure, origin["date"])
                    written["json"] = line.encode()
                    row["sheet"] = folder.write(_absolute(path).stem, about, written)
            except (LithoscopeError, OSError, MemoryError) as error:
                if isinstance(error, OSError) and error.errno in DISK_FAULTS:
                    raise  # the next file would fare no better
                code = error.code if isinstance(error, InputError) else "internal"
                message = "There is not enough memory." if isinstance(error, MemoryError) else str(error)
                _print_error(path, message)
                if as_json:  # keeps line N with input N
                    print(json.dumps({"code": code, "detail": message} | origin), flush=True)
                rows.append(row | {"status": "error", "error": message})
                whole = False
                continue
            rows.append(row | _summary(result) | {key: origin[key] or "" for key in ("procedure", "date")})
            if formats and not folder:
                _print_report(path if len(cases) > 1 else None, *written.popitem())
            elif as_json:
                print(line, flush=True)
            else:
                _print_answer(path, result)
            for frame in result.frames if isinstance(result, CaseResult) else []:
                if frame.error and frame.frame is None:
                    _print_error(frame.file, frame.error.message)
                    whole = False
    finally:
        if folder:
            folder.summarise(rows)
    return whole


def _check_count(files: list[Path], *, together: bool, identified: bool, stretch: bool) -> None:
    """One patient's identifiers must not end up on another's file."""
    if identified and not all(file.exists() for file in files):  # it may be the rest of a name
        raise UsageError("One of the paths does not exist. If an identifier has a space, put it in quotes.")
    if len(files) > 1 and stretch:
        raise UsageError(f"--start and --end are for one video, but there are {len(files)} files.")
    if len(files) > 1 and identified and not together:
        raise UsageError(
            f"The identifiers are for one procedure, but there are {len(files)} files. "
            "If all are of that procedure, add --case."
        )
    if len(files) > (most := Limits().case_files) and together:
        raise UsageError(f"A case may have at most {most} files, but there are {len(files)}.")


def _walk(path: Path, together: bool) -> list[Path]:
    """A file as given; of a folder, its images and videos, but no masks and no earlier results.

    A case also gets those that cannot be read, so that its answer says that a part is missing.
    """
    if not path.is_dir():
        return [path]
    outputs = tuple(SUFFIXES.values())
    contents = walk_folder(path, videos=True, ignore=lambda file: file.name.endswith(outputs))
    for warning in contents.warnings():
        warn(warning)
    if contents.masks:
        console.print(contents.describe(contents.masks, "mask"))
    if not contents.files:
        raise LithoscopeError(f"{printable(path)} holds no image or video that can be read.")
    return contents.files + contents.unread * together


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (a link keeps its own name)


def _procedures(paths: list[Path]) -> dict[Path, str]:
    """What stands for each input's procedure in its reports: a batch's folders, or a case's own."""
    if len(paths) == 1:
        found = {path: _absolute(path).name for path in paths if path.is_dir()}
    else:
        folders = {path: _absolute(path).parent.parts for path in paths}
        shared = len(os.path.commonprefix(list(folders.values())))  # noqa: RUF071  (these are parts)
        # A file of the top folder may be a procedure of its own, so its name is added.
        found = {path: "/".join(parts[shared:] or [parts[-1], path.name]) for path, parts in folders.items()}
    return {path: printable(text)[-LONGEST:] for path, text in found.items()}


def _about(path: Path, procedure: str, date: str | None) -> list[str | None]:
    """What tells an input from others of its name: its procedure, or else its folder, and the date."""
    path = _absolute(path)
    name = path.parent.name if procedure in ("", path.name) else procedure.removesuffix(f"/{path.name}")
    return [name, date]


def _name(file: Path | str) -> str:
    """As a case has it: a name's bytes may not be text."""
    return str(file).encode(errors="replace").decode()


def _classify(
    engine: Engine, files: Mapping[str, Path], together: bool, stretch: tuple[Time, Time], *, in_full: bool
) -> tuple[Result | CaseResult, Callable[[], Findings]]:
    limits, (start, end), (file, *_) = Limits(), stretch, files.values()
    descriptors: Detail = "top" if in_full else "none"
    if not together and stretch == _WHOLE and not _is_video(file, limits):
        try:
            analysis = engine.analyse(read_frame(file, limits))
        except InputError as error:
            if error.code != "multi_frame":
                raise
        else:
            result = engine.explain(analysis, descriptors=descriptors, overlays=descriptors)
            return result, partial(Findings.of_frame, engine, analysis, result)
    explain = partial(engine.explain, descriptors=descriptors, overlays="none")
    case = classify_case(engine, files.items(), limits, explain, start=start, end=end)
    return case.result, partial(Findings.of_case, engine, case)


def _is_video(file: Path, limits: Limits) -> bool:
    with opened(file) as stream:
        return is_video(stream, limits)


def _print_error(file: Path | str, message: str) -> None:
    console.print(printable(f"Error: {file}: {message}"), style="red")


def _print_answer(file: Path, answer: Answer) -> None:
    """A file has one line of output, so its sightings go with the messages."""
    print(printable(f"{file}: {in_words(answer)}"), flush=True)
    if isinstance(answer, CaseResult):
        for sighting, words in zip(answer.sightings, summary_of(answer).sightings, strict=True):
            console.print(printable(f"  {words.name}, {words.span}: {in_words(sighting, words)}"))


def _print_report(file: Path | None, format: str, report: bytes) -> None:
    """One of several notes stands under its file's name. A FHIR bundle is one line."""
    if format == "fhir":
        return print(json.dumps(json.loads(report)), flush=True)  # ASCII, which any terminal passes on
    lines = [*([f"{file}:"] if file else []), *report.decode().splitlines()]
    print("\n".join(map(printable, lines)), flush=True)


def _summary(answer: Result | CaseResult) -> dict[str, str]:
    return {
        "status": answer.status,
        "label": answer.prediction.label if answer.prediction else "",
        "probability": f"{answer.prediction.probability:.4f}" if answer.prediction else "",
        "plausible": "|".join(answer.plausible),
        "reasons": "|".join(reason.code for reason in answer.reasons),
        "warning": " ".join(unread_parts(answer)),
        "mixture": "|".join(part.label for part in mixture_of(answer)),
        "answer": summary_of(answer).brief,
    }
