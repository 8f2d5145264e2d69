"""Errors as `application/problem+json` (RFC 9457). They name the cause and quote no input.

The replies' statuses and `openapi.json` both come from one table of codes.
"""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import NamedTuple, Self

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lithoscope import InputError
from lithoscope.report.identifiers import IdentifierError
from lithoscope_service.runtime.capacity import Unavailable
from lithoscope_service.telemetry import request_context


class ErrorCode(NamedTuple):
    status: int | None  # None if only a WebSocket sends it
    routes: tuple[str, ...]  # patterns for "METHOD /path", with the path as `openapi.json` has it
    meaning: str

    def arises_in(self, method: str, path: str) -> bool:
        return any(fnmatchcase(f"{method.upper()} {path}", pattern) for pattern in self.routes)


_ALL = ("*",)
_UPLOADS = ("POST *",)
_STILL = ("POST /classify",)
_CASE = ("POST /classify/case",)
_CLASSIFY = (*_STILL, *_CASE)
_PROCEDURE = ("POST /theatre/report",)
_IDENTIFIED = (*_CLASSIFY, *_PROCEDURE, "POST /identifiers")
_SEVERAL = (*_CASE, *_PROCEDURE, "POST /identifiers")
_FRAMES = ("POST /frames",)
_PICTURES = ("GET /prototypes/*.png",)
_PHANTOMS = ("GET /phantoms/*",)
_JOBS = (*_UPLOADS, "GET */samples.png", "GET */interpolation.png")
_LONG_REPLIES = ("GET /prototypes*",)  # one of over a megabyte needs room in memory

ERROR_CODES = {
    "empty": ErrorCode(400, _UPLOADS, "The file is empty."),
    "missing_file": ErrorCode(400, _UPLOADS, "The form has no part named `file`."),
    "unknown_part": ErrorCode(400, _UPLOADS, "The form has a part that the route would not use."),
    "bad_multipart": ErrorCode(400, _UPLOADS, "The multipart body is empty, truncated or malformed."),
    "incomplete": ErrorCode(400, _JOBS, "The client closed the connection before it had its reply."),
    "unauthorized": ErrorCode(401, _ALL, "The key is missing, wrong or revoked."),
    "forbidden_host": ErrorCode(403, _ALL, "The service has no key, and `Host` names another site."),
    "forbidden_origin": ErrorCode(403, _ALL, "The service has no key, and `Origin` names another site."),
    "not_found": ErrorCode(404, _PHANTOMS, "No route has this path."),
    "no_such_class": ErrorCode(404, ("GET /prototypes/*",), "The model has no class of that name."),
    "no_such_prototype": ErrorCode(404, _PICTURES, "The class has no prototype of that number."),
    "no_such_picture": ErrorCode(404, _PICTURES, "The model neither holds nor draws this picture."),
    "no_such_phantom": ErrorCode(404, _PHANTOMS, "There is no phantom of that name."),
    "other_model": ErrorCode(
        404, (*_CLASSIFY, *_PROCEDURE, *_PICTURES), "`model` is not the one being served."
    ),
    "method_not_allowed": ErrorCode(405, (), "The path takes other methods, which the header `Allow` lists."),
    "too_slow": ErrorCode(408, _UPLOADS, "A megabyte of the upload did not arrive in time."),
    "too_large": ErrorCode(413, _UPLOADS, "The request or a file is over a limit on its size or length."),
    "too_many_pixels": ErrorCode(413, _UPLOADS, "A picture is over the limit on pixels."),
    "too_many_files": ErrorCode(413, (*_SEVERAL, *_FRAMES), "The form is over the limit on files."),
    "unsupported_type": ErrorCode(415, _UPLOADS, "The file is no picture or video of a known format."),
    "unsupported_encoding": ErrorCode(
        415, _UPLOADS, "The format is known, but not its compression, bit depth or colours."
    ),
    "bad_parameter": ErrorCode(422, (*_UPLOADS, *_PICTURES), "A parameter is missing, unknown or wrong."),
    "bad_roi": ErrorCode(422, _CLASSIFY, "The region is malformed, or lies outside the field of view."),
    "bad_stretch": ErrorCode(422, _CASE, "`start` or `end` is malformed, or fits no single video."),
    "bad_identifier": ErrorCode(422, _IDENTIFIED, "An identifier cannot be read, or DICOM cannot hold it."),
    "identifier_in_url": ErrorCode(422, _UPLOADS, "An identifier is in the URL. It belongs in the form."),
    "conflicting_identifier": ErrorCode(422, _IDENTIFIED, "An identifier contradicts a DICOM file's own."),
    "damaged": ErrorCode(422, _UPLOADS, "The file is truncated or damaged."),
    "no_pixels": ErrorCode(422, _UPLOADS, "The DICOM file holds no image."),
    "multi_frame": ErrorCode(
        422, (*_STILL, *_PROCEDURE), "The file has several frames. Give `frame`, or send it as a case."
    ),
    "no_such_frame": ErrorCode(422, _UPLOADS, "There is no frame of that number."),
    "video": ErrorCode(422, (*_STILL, *_PROCEDURE), "The file is a video. Send it as a case."),
    "several_files": ErrorCode(422, (*_STILL, *_FRAMES), "The route takes one file, and got more."),
    "several_patients": ErrorCode(422, _SEVERAL, "The DICOM files are of more than one patient."),
    "not_dicom": ErrorCode(422, _CLASSIFY, "A DICOM result of a file that is not DICOM needs `patient_id`."),
    "no_study": ErrorCode(422, _CLASSIFY, "A DICOM result was asked for, but a file lacks one of its UIDs."),
    "several_studies": ErrorCode(
        422, _CASE, "A DICOM result was asked for, but the files differ in study or patient."
    ),
    "several_sides": ErrorCode(
        422, _CASE, "A DICOM result was asked for, but the files show the left and the right side."
    ),
    "internal": ErrorCode(500, _ALL, "The service failed. Its log has the cause, under the `X-Request-ID`."),
    "busy": ErrorCode(
        503, (*_JOBS, *_LONG_REPLIES), "The queue or the memory is full, or the service is stopping."
    ),
    "device_failed": ErrorCode(503, (*_JOBS, "GET /readyz"), "The device cannot run the model."),
    "no_space": ErrorCode(503, (*_SEVERAL, *_FRAMES), "A video's temporary file cannot be written."),
    "bad_message": ErrorCode(None, (), "A text message to a WebSocket is not understood."),
}


MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    """The body of every HTTP error (RFC 9457)."""

    title: str = Field(description="The usual name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    code: str = Field(description="The cause. It is stable, so a program may test it.")
    detail: str = Field(description="The cause in words, fit to show to a user. It never quotes the input.")
    field: str | None = Field(
        default=None,
        exclude_if=lambda field: field is None,
        description="The identifier at fault, if one is.",
    )

    @classmethod
    def of(cls, code: str, detail: str, field: str | None = None) -> Self:
        listed = ERROR_CODES.get(code)
        status = HTTPStatus((listed and listed.status) or 422)
        return cls(title=status.phrase, status=status, code=code, detail=detail, field=field)


def problem(
    code: str, detail: str, headers: Mapping[str, str] | None = None, field: str | None = None
) -> Response:
    request_context.get().code = code
    body = Problem.of(code, detail, field)
    return Response(body.model_dump_json(), body.status, headers, MEDIA_TYPE)


def unavailable(error: Unavailable) -> Response:
    code, cause = error.args
    return problem(code, f"{cause} Try again shortly.", {"Retry-After": "1" if code == "busy" else "10"})


def handle_errors(app: FastAPI) -> None:
    """Admission answers `Unavailable`, and the access log any other exception, without its text."""

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return problem(
            error.code, error.message, field=error.field if isinstance(error, IdentifierError) else None
        )

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        # FastAPI's own reply would echo the input.
        detail = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        return problem("bad_parameter", detail)

    @app.exception_handler(HTTPStatus.NOT_FOUND)
    async def no_route(_: Request, error: HTTPException) -> Response:
        return problem("not_found", "No route has this path. /docs lists them.")

    @app.exception_handler(HTTPStatus.METHOD_NOT_ALLOWED)
    async def wrong_method(_: Request, error: HTTPException) -> Response:
        return problem("method_not_allowed", "The path does not take this method.", error.headers)

    @app.exception_handler(ClientDisconnect)
    async def disconnected(_: Request, error: ClientDisconnect) -> Response:
        return problem("incomplete", "The connection closed before the upload ended.")
