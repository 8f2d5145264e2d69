"""The routes that take uploads: `/classify`, `/classify/case`, `/identifiers` and `/frames`."""

import secrets
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field, NonNegativeInt

from lithoscope import CaseResult, InputError, Result
from lithoscope.case.case import Show
from lithoscope.classifier import parse_roi
from lithoscope.explain.evidence import Detail
from lithoscope.limits import MEGABYTE, check_bytes
from lithoscope.media.stretch import parse_stretch
from lithoscope.observe.tiling import InputKind
from lithoscope.report.identifiers import LONGEST, Fact, Identifiers
from lithoscope.report.reporter import Format, Reporter
from lithoscope.serving import frame_pngs
from lithoscope_service.http.admission import ServiceDep, run_job
from lithoscope_service.http.negotiation import negotiate
from lithoscope_service.http.uploads import Received, receive
from lithoscope_service.routes.model import require_model
from lithoscope_service.runtime.service import Service
from lithoscope_service.telemetry import stage

router = APIRouter()

_BINARY = {"type": "string", "format": "binary"}
FILES = {"type": "array", "items": _BINARY}
_MOST_FRAMES, _LONGEST_REPLY = 200, 100 * MEGABYTE  # of `/frames`
_MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "png": "image/png",
    "dicom": "application/dicom",
    "sr": "application/dicom",
    "text": "text/plain",
    "pdf": "application/pdf",
    "fhir": "application/fhir+json",
}
_HEADERS = {"Cache-Control": "no-store", "Vary": "Accept"}
_SCHEMAS = {"text/plain": {"type": "string"}, "application/fhir+json": {"type": "object"}}
_TIME = "in seconds such as `61.5`, or as `1:01.5`. The case must be one video."

Descriptors = Annotated[
    Detail,
    Query(description="Local descriptors. `top`: the leading class's prototypes, and all in their tiles."),
]
Overlays = Annotated[
    Detail, Query(description="Base64 PNG overlays. `top`: the three largest contributions.")
]
Chosen = Annotated[
    Format | None,
    Query(
        description="Overrides `Accept`. `png`: the sheet. `dicom`: a Secondary Capture of it. `sr`: a DICOM "
        "structured report. `text`: lines for the operation note. `pdf`: a report to file. "
        "`fhir`: an R4 Bundle."
    ),
]


def request_body(file: dict[str, Any], *, identified: bool = True, optional: bool = False) -> dict[str, Any]:
    """For `openapi.json`, what `receive` takes with the same options."""
    fields = {
        name: {"type": "string", "maxLength": LONGEST, "description": field.description}
        for name, field in Identifiers.model_fields.items()
        if identified
    }
    form = {"type": "object", "properties": {"file": dict(file), **fields}}
    bodies = {"multipart/form-data": {"schema": form if optional else form | {"required": ["file"]}}}
    raw = {} if optional else {"application/octet-stream": {"schema": _BINARY}}
    return {"requestBody": {"required": True, "content": bodies | raw}}


def _classifying(result: type[Any], file: dict[str, Any]) -> dict[str, Any]:
    """The options of a route that gives this result, or a report of it."""
    reports = {
        media: {"schema": _SCHEMAS.get(media, _BINARY)}
        for name, media in _MEDIA_TYPES.items()
        if name != "json"
    }
    return {
        "dependencies": [Depends(require_model)],
        "response_model": result,
        "responses": {200: {"content": reports}},
        "openapi_extra": request_body(file),
        "tags": ["Classify"],
    }


@router.post("/classify", **_classifying(Result, _BINARY))
async def classify(
    request: Request,
    service: ServiceDep,
    descriptors: Descriptors = "top",
    overlays: Overlays = "top",
    roi: Annotated[
        str | None, Query(description="Where the stone is: x,y,width,height.", examples=["400,200,360,320"])
    ] = None,
    input: Annotated[
        InputKind, Query(description="Whether the picture is a frame, or a cut patch.")
    ] = "auto",
    frame: Annotated[int | None, Query(ge=0, description="One frame of a multi-frame file, from 0.")] = None,
    format: Chosen = None,
) -> Response:
    """Name the type in one JPEG, PNG, TIFF, BMP, WebP or DICOM still, and say why.

    Only the status `ok` has a prediction. `uncertain` and `rejected` are HTTP 200 too.
    """
    model, region = service.model, None if roi is None else parse_roi(roi)
    chosen = format or negotiate(request.headers.get("accept", ""), _MEDIA_TYPES)

    async with receive(request, service.limits) as received:
        (upload,) = received.uploads

        def job() -> bytes | str:
            reporter = _reporter(request, service, received, chosen)
            box = (region.x, region.y, region.width, region.height) if region else None
            with stage("encode"):  # the model's own stages are timed apart
                if chosen == "json":
                    result = model.classify(
                        upload.stream,
                        descriptors=descriptors,
                        overlays=overlays,
                        roi=box,
                        input=input,
                        frame=frame,
                    )
                    service.metrics.count_answer("frame", result)
                    return result.model_dump_json()
                findings = model.frame_findings(upload.stream, roi=box, input=input, frame=frame)
                service.metrics.count_answer("frame", findings.result)
                return reporter.write(chosen, findings, roi=box, input=input != "auto" and input, frame=frame)

        body = await run_job(service, job, received.streams)
    return Response(body, headers=_HEADERS, media_type=_MEDIA_TYPES[chosen])


@router.post("/classify/case", **_classifying(CaseResult, FILES))
async def classify_case(
    request: Request,
    service: ServiceDep,
    descriptors: Descriptors = "top",
    overlays: Overlays = "none",
    format: Chosen = None,
    show: Annotated[
        int | None,
        Query(ge=0, description="Which entry of `frames` to show, from 0. The answer does not depend on it."),
    ] = None,
    show_roi: Annotated[
        str | None, Query(description="A region of that frame to show: x,y,width,height. It needs `show`.")
    ] = None,
    start: Annotated[str | None, Query(description=f"Where a stretch to judge alone begins, {_TIME}")] = None,
    end: Annotated[str | None, Query(description=f"Where that stretch ends, {_TIME}")] = None,
) -> Response:
    """One answer for one stone, from several views, a multi-frame DICOM file or a video.

    Every frame counts by the time that it stands for, and `weight` gives its share. A stone that shows for
    only an instant is rejected as `too_brief`. A video also gets an answer for each sighting.

    A file that cannot be read in full is reported in `frames`. The case is then never `ok`: at best it is
    `uncertain`, with the reason `incomplete`. The request fails only if no file can be read.
    """
    if show is None and show_roi is not None:
        raise InputError("bad_roi", "show_roi needs show, which says what frame the region is of.")
    region = None if show_roi is None else parse_roi(show_roi)
    shown = None if show is None else Show(show, region)
    chosen = format or negotiate(request.headers.get("accept", ""), _MEDIA_TYPES)
    parse_stretch(start, end)  # so that a wrong one is refused before the upload
    if chosen != "json":
        descriptors, overlays = "none" if chosen == "text" else "top", "none"

    async with receive(request, service.limits, case=True) as received:
        uploads = received.uploads

        def job() -> bytes | str:
            reporter = _reporter(request, service, received, chosen)
            # Two uploads may have one name, so a report goes by position. Only the JSON shows names.
            files = [(one.name if chosen == "json" else str(n), one.stream) for n, one in enumerate(uploads)]
            case = service.model.classify_named(
                files, descriptors=descriptors, overlays=overlays, show=shown, start=start, end=end
            )
            service.metrics.count_answer("case", case.result)
            with stage("encode"):
                if chosen == "json":
                    return case.result.model_dump_json()
                findings = service.model.case_findings(case)
                return reporter.write(chosen, findings, show=shown and [show, region and dict(region)])

        body = await run_job(service, job, received.streams, case=True)
    return Response(body, headers=_HEADERS, media_type=_MEDIA_TYPES[chosen])


def _reporter(request: Request, service: Service, received: Received, chosen: Format) -> Reporter:
    files = {str(position): upload.stream for position, upload in enumerate(received.uploads)}
    with stage("decode"):
        return Reporter(files, [chosen], received.identifiers, request.app.state.codes, service.limits)


class Printed(BaseModel):
    """The identifiers as the reports print them."""

    facts: list[Fact] = Field(description="Those that are known, from the form or the DICOM files.")
    line: str | None = Field(description="The first line of the operation note; null if none is known.")


@router.post("/identifiers", tags=["Classify"], openapi_extra=request_body(FILES, optional=True))
async def identifiers(request: Request, response: Response, service: ServiceDep) -> Printed:
    """Check identifiers against DICOM files as `/classify` does, and tell what a report would print.

    Files are optional. Only their headers are read, so the start of each is enough.
    """
    response.headers["Cache-Control"] = "no-store"
    async with receive(request, service.limits, case=True, optional=True) as received:
        found = await run_job(service, lambda: _reporter(request, service, received, "text").identifiers)
    return Printed(facts=found.facts, line=found.line)


@router.post(
    "/frames",
    response_class=Response,
    response_description="A PNG part for each frame.",
    responses={200: {"content": {"multipart/form-data": {}}}},
    openapi_extra=request_body(_BINARY, identified=False),
    tags=["Pictures"],
)
async def frames(
    request: Request,
    service: ServiceDep,
    frame: Annotated[
        tuple[NonNegativeInt, ...],
        Query(max_length=_MOST_FRAMES, description="A frame's number, from 0. Repeat it for several."),
    ] = (0,),
    size: Annotated[int | None, Query(gt=0, description="Shrink each to this longest side.")] = None,
) -> Response:
    """One file's frames as the classifier sees them: a PNG part for each, named by its number.

    A video gives the frames that a case looks at. Text that is burned into the picture stays.
    """
    boundary = secrets.token_hex(16)
    async with receive(request, service.limits, case=True, identified=False) as received:
        if len(streams := received.streams) > 1:
            raise InputError("several_files", "Send one file here.")

        def job() -> bytes:
            body = bytearray()
            for number, png in frame_pngs(streams[0], set(frame), size, service.limits):
                check_bytes(
                    len(body),
                    min(service.limits.image_bytes, _LONGEST_REPLY),
                    "total of the frames asked for",
                )
                body += _part(boundary, number, png)
            return bytes(body + f"--{boundary}--\r\n".encode())

        return Response(
            await run_job(service, job, streams, case=True),
            headers={"Cache-Control": "no-store"},
            media_type=f"multipart/form-data; boundary={boundary}",
        )


def _part(boundary: str, number: int, png: bytes) -> bytes:
    disposition = f'Content-Disposition: form-data; name="{number}"; filename="{number}.png"'
    return f"--{boundary}\r\n{disposition}\r\nContent-Type: image/png\r\n\r\n".encode() + png + b"\r\n"
