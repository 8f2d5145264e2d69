"""What the page `/theatre` talks to: a WebSocket at the same address, and the report at the end.

The socket takes frames as `/stream` does. Before each comes `{"time": seconds}`, with `"keep": true` for one
that must become an observation. Its reply is an `Update` with a `sequence`, or a `StreamError`. After a lost
connection, the first message is `{"model": id, "earlier": observations}`, with those from `since` on.

Between those frames come thumbnails, each after `{"track": true}`. They are answered at once, with `Tracked`.
"""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Request, Response, WebSocket
from pydantic import BaseModel, Field

from lithoscope import CaseResult, InputError
from lithoscope.case.theatre import MOST_OBSERVATIONS, Record, Update
from lithoscope.engine import FrameAnalysis
from lithoscope.observe.observation import Observation
from lithoscope.report.reporter import Reporter
from lithoscope_service.http.admission import ServiceDep, run_job
from lithoscope_service.http.uploads import receive
from lithoscope_service.routes.classify import FILES, request_body
from lithoscope_service.routes.model import require_model
from lithoscope_service.routes.stream import FrameStream, Reply
from lithoscope_service.runtime.service import Service
from lithoscope_service.telemetry import stage

router = APIRouter()

_MALFORMED = ValueError, TypeError, OverflowError  # the last two are NumPy's, for an observation's vectors


class _Message(BaseModel, extra="forbid"):
    """A text message. Its key has been checked, if one is needed."""

    key: str | None = None
    time: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    keep: bool = False
    track: bool = False
    model: str | None = None
    earlier: list[Observation] = Field(default=[], max_length=3 * MOST_OBSERVATIONS)


class _Update(Update):
    sequence: int


class Tracked(BaseModel):
    tracked: list[list[tuple[int, int]]]  # the stone's outline, in the pixels of the last `Update`


@router.websocket("/theatre")
async def theatre(socket: WebSocket, service: ServiceDep) -> None:
    await socket.accept()
    await _Updates(socket, service).run()


class _Updates(FrameStream):
    def __init__(self, socket: WebSocket, service: Service) -> None:
        self._theatre = service.model.open_theatre()
        super().__init__(socket, service, self._theatre.video)
        self._next, self._begun = _Message(), False

    def _read(self, text: str) -> None:
        try:
            self._next = message = _Message.model_validate_json(text)
        except _MALFORMED:
            cause = "A text message is a JSON object with key, track, time and keep, or model and earlier."
            raise InputError("bad_message", cause) from None
        if message.earlier:
            if self._begun:
                raise InputError("bad_message", "Earlier observations must come before the first frame.")
            if message.model != self._service.model.manifest.id:
                raise InputError("other_model", "The service now has another model than at the start.")
            self._theatre.resume(message.earlier)

    async def _answer_at_once(self, data: bytes) -> str | None:
        if not self._next.track:
            return None
        self._next = _Message()
        outline = await self._service.run(partial(self._theatre.track, data))
        return Tracked(tracked=outline.points()).model_dump_json()

    def _reply_to_next(self) -> Reply:
        message, self._next, self._begun = self._next, _Message(), True
        return partial(self._update, message)

    def _update(self, message: _Message, sequence: int, analysis: FrameAnalysis) -> str:
        if message.time is None:
            raise InputError("bad_message", "A text message with its time must come before each frame.")
        update, result = self._theatre.answer(analysis, message.time, keep=message.keep)
        if result:
            self._service.metrics.count_answer("stream", result)
        with stage("encode"):
            return _Update(**dict(update), sequence=sequence).model_dump_json()


@router.post(
    "/theatre/report",
    dependencies=[Depends(require_model)],
    response_model=CaseResult,
    responses={200: {"content": {"application/pdf": {"schema": FILES["items"]}}}},
    openapi_extra=request_body(FILES),
    tags=["Classify"],
)
async def report(
    request: Request,
    service: ServiceDep,
    format: Annotated[Literal["json", "pdf"], Query(description="`pdf`: a report to file.")] = "json",
) -> Response:
    """The case of a procedure that was filmed on the page `/theatre`.

    The first file is the record that the page has gathered, and the others are the stones' best frames. The
    record's form may change between releases.
    """
    model = service.model
    async with receive(request, service.limits, case=True) as received:
        first, *pictures = received.streams

        def job() -> bytes | str:
            with stage("decode"):
                reporter = Reporter(
                    {}, [format], received.identifiers, request.app.state.codes, service.limits
                )
                try:
                    first.seek(0)
                    record = Record.model_validate_json(first.read(service.limits.image_bytes))
                except _MALFORMED:
                    raise InputError("damaged", "The first file is not a procedure's record.") from None
                case = model.procedure_case(record, pictures, described=format == "pdf")
            with stage("encode"):
                if format == "json":
                    return case.result.model_dump_json()
                return reporter.write(format, model.case_findings(case))

        body = await run_job(service, job, pictures, case=True)
    return Response(body, headers={"Cache-Control": "no-store"}, media_type=f"application/{format}")
