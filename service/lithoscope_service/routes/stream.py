"""Live video over a WebSocket, and `WS /stream`. Only the newest frame waits, so faster ones add no delay."""

import io
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup, TaskStatus
from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic import BaseModel, Field, ValidationError

from lithoscope import InputError, Result
from lithoscope.case.live import LiveVideo
from lithoscope.engine import FrameAnalysis
from lithoscope.explain.evidence import Detail
from lithoscope.result import Failure
from lithoscope_service.http.admission import ServiceDep
from lithoscope_service.runtime.capacity import Cost, Reservation, Unavailable
from lithoscope_service.runtime.service import Service
from lithoscope_service.telemetry import RequestContext, request_context, stage

router = APIRouter()

_AT_ONCE = 2  # frames of one stream: one is decoded and screened while the other is in the network
_CHOICES = "descriptors must be top, all or none."


class StreamResult(Result):
    """What `/stream` sends for a frame: its result, which the last few frames may put in doubt."""

    sequence: int = Field(description="The number of the frame that it answers, from 0.")


class StreamError(BaseModel):
    """What `/stream` sends for a message that it cannot use. The stream goes on."""

    sequence: int | None = Field(description="The frame's number; null for a text message.")
    error: Failure = Field(description="Why it could not be used.")


class _TextMessage(BaseModel, extra="forbid"):
    """A text message. Its key has been checked, if one is needed."""

    key: str | None = None
    descriptors: Detail | None = None


Reply = Callable[[int, FrameAnalysis], str]  # from a frame's number and analysis. It may raise `InputError`.


class _Frame(NamedTuple):
    sequence: int
    data: bytes
    reply: Reply
    cost: Cost


@router.websocket("/stream")
async def stream(socket: WebSocket, service: ServiceDep) -> None:
    await socket.accept()
    try:
        options = _TextMessage.model_validate({"descriptors": socket.query_params.get("descriptors")})
    except ValidationError:
        request_context.get().code = "bad_parameter"
        return await _close(socket, status.WS_1003_UNSUPPORTED_DATA, _CHOICES)
    await _Results(socket, service, options.descriptors or "none").run()


async def _close(socket: WebSocket, code: int, reason: str) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the client was first
        await socket.close(code, reason)


class FrameStream(ABC):
    """Takes frames from a socket that has been accepted, and answers the newest."""

    def __init__(self, socket: WebSocket, service: Service, video: LiveVideo) -> None:
        self._socket, self._service, self._video = socket, service, video
        self._reservation = Reservation()
        self._newest: deque[_Frame] = deque(maxlen=1)
        self._arrival = anyio.Event()
        self._latest: anyio.Event | None = None  # set once the frame that was taken last is answered
        self._places = anyio.Semaphore(_AT_ONCE)
        self._sending = anyio.Lock()

    @abstractmethod
    def _read(self, text: str) -> None:
        """Take a text message, or raise `InputError`."""

    @abstractmethod
    def _reply_to_next(self) -> Reply:
        """For the frame that has just arrived. It will run in a worker's thread, in the frames' order."""

    async def _answer_at_once(self, data: bytes) -> str | None:
        """The reply to a picture that has just arrived, if it is not one to analyse. Or an `InputError`."""
        return None

    async def run(self) -> None:
        socket, context = self._socket, request_context.get()
        try:
            await self._serve()
        except* Unavailable as group:
            context.code, reason = group.exceptions[0].args
            await _close(socket, status.WS_1013_TRY_AGAIN_LATER, reason)
        except* WebSocketDisconnect:
            pass
        except* Exception:
            await _close(socket, status.WS_1011_INTERNAL_ERROR, "The service failed. Its log has the cause.")
            raise

    async def _serve(self) -> None:
        self._reservation.hold(self._service.capacity.streams, 1)
        try:
            self._service.device.require()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._answer_frames, tasks)
                await self._take_messages()
                tasks.cancel_scope.cancel()
        finally:
            self._reservation.release()

    async def _take_messages(self) -> None:
        sequence, largest = count(), 0
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            try:
                if (data := message.get("bytes")) is None:
                    self._read(message["text"])
                elif text := await self._answer_at_once(data):
                    await self._socket.send_text(text)
                else:
                    reply, largest = self._reply_to_next(), max(largest, len(data))
                    self._reservation.hold(self._service.capacity.memory, (1 + _AT_ONCE) * largest)
                    cost = await self._service.estimate([io.BytesIO(data)])
                    self._newest.append(_Frame(next(sequence), data, reply, cost))
                    self._arrival.set()
            except InputError as error:
                await self._socket.send_text(_error(None, error.code, error.message))

    async def _answer_frames(self, tasks: TaskGroup) -> None:
        while True:
            await self._places.acquire()
            while not self._newest:
                self._arrival = anyio.Event()
                await self._arrival.wait()
            await tasks.start(self._answer_newest)

    async def _answer_newest(self, task_status: TaskStatus[None]) -> None:
        """It has started once it has its turn, so that a stream has one job in the queue at most."""
        context = RequestContext()  # each frame is timed by itself
        request_context.set(context)
        cost, reply = self._newest[0].cost, None
        async with self._service.turn(cost):
            # The frame is chosen only now, so that a wait for a worker does not age it. A larger picture that
            # has taken its place needs a turn of its own.
            frame = self._newest.pop() if self._newest[0].cost.memory <= 1.1 * cost.memory else None
            task_status.started()
            if frame:
                reply = await self._answer(frame)
        if reply:
            self._service.metrics.count_stages(context)
            async with self._sending:
                await self._socket.send_text(reply)
        self._places.release()

    async def _answer(self, frame: _Frame) -> str:
        """Frames are analysed side by side, but answered in their order."""
        earlier, done = self._latest, anyio.Event()
        self._latest, service = done, self._service
        found: FrameAnalysis | InputError
        try:
            found = await service.run(partial(self._video.analyse, frame.data))
        except InputError as error:
            found = error
        if earlier:
            await earlier.wait()
        reply = await service.run(partial(self._reply, frame, found))
        done.set()
        return reply

    def _reply(self, frame: _Frame, found: FrameAnalysis | InputError) -> str:
        try:
            if isinstance(found, InputError):
                raise found
            return frame.reply(frame.sequence, found)
        except InputError as error:
            self._video.forget()
            return _error(frame.sequence, error.code, error.message)


class _Results(FrameStream):
    def __init__(self, socket: WebSocket, service: Service, descriptors: Detail) -> None:
        super().__init__(socket, service, service.model.open_stream())
        self._descriptors = descriptors

    def _read(self, text: str) -> None:
        try:
            self._descriptors = _TextMessage.model_validate_json(text).descriptors or self._descriptors
        except ValidationError:
            cause = f"A text message is a JSON object with key or descriptors, and {_CHOICES}"
            raise InputError("bad_message", cause) from None

    def _reply_to_next(self) -> Reply:
        return partial(self._result, time.monotonic(), self._descriptors)

    def _result(self, arrived: float, descriptors: Detail, sequence: int, analysis: FrameAnalysis) -> str:
        result = self._video.answer(analysis, arrived, descriptors)
        self._service.metrics.count_answer("stream", result)
        with stage("encode"):
            return StreamResult(**dict(result), sequence=sequence).model_dump_json()


def _error(sequence: int | None, code: str, message: str) -> str:
    return StreamError(sequence=sequence, error=Failure(code=code, message=message)).model_dump_json()
