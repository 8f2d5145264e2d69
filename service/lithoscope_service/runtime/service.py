"""What the routes share: the model, the check on its device, and the threads that do the work."""

import asyncio
import math
import threading
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import BinaryIO, TypeVar

import anyio
from starlette.requests import ClientDisconnect

from lithoscope import DeviceError, InputError
from lithoscope.io.terminal import console, warn
from lithoscope.media.video import is_video
from lithoscope.media.workload import Workload, workload
from lithoscope.serving import ServedModel
from lithoscope_service.runtime.capacity import Capacity, Cost, Unavailable
from lithoscope_service.runtime.settings import Settings
from lithoscope_service.telemetry import Metrics, request_context, stage

INTERVAL = 10.0  # seconds between trials
HUNG = 30.0  # seconds after which a trial counts as failed


class DeviceMonitor:
    """A GPU can fail while the process lives on. The first trial is the warm-up, and may raise."""

    def __init__(self, model: ServedModel) -> None:
        self._model = model
        self._began: float | None = None
        self._failure = self._model.check_device()
        if self._failure:
            raise DeviceError(f"The model does not run on the device {model.device}: {self._failure}")

    @property
    def works(self) -> bool:
        began = self._began
        return not self._failure and (began is None or time.monotonic() - began < HUNG)

    def require(self) -> None:
        if not self.works:
            raise Unavailable("device_failed", "The device cannot run the model.")

    def check(self) -> None:
        """Blocks. The trial is on a blank tile, so the runtime's message quotes no patient."""
        before, self._failure = self._failure, self._model.check_device()
        if self._failure and not before:
            warn(f"The device has failed: {self._failure}")
        elif before and not self._failure:
            console.print("The device works again.")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Trials go on while no request comes, so an idle replica is found out, and a mended one returns."""
        stopped = threading.Event()

        def monitor() -> None:
            while not stopped.wait(INTERVAL):
                self._began = time.monotonic()
                self.check()
                self._began = None

        thread = threading.Thread(target=monitor, daemon=True)  # a hung trial must not hold up the exit
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join(5)


T = TypeVar("T")


def load_model(settings: Settings) -> ServedModel:
    return ServedModel(settings.model, settings.device, settings.limits, stage)


class Service:
    def __init__(self, model: ServedModel, settings: Settings) -> None:
        self.model = model
        self.limits = settings.limits
        self.device = DeviceMonitor(model)
        workers = settings.workers_on(model.device)
        self.capacity = capacity = Capacity(settings, workers)
        self.admitted: set[object] = set()  # uploads that are arriving, waiting or being worked on
        self._job_threads = anyio.CapacityLimiter(math.inf)  # the queues are the limit
        self._frame_header_threads = anyio.CapacityLimiter(workers)
        self._case_header_threads = anyio.CapacityLimiter(workers)
        self.metrics = Metrics(model.manifest, model.device)
        gauge, queues = self.metrics.add_gauge, capacity.queues.values()
        gauge("queue_depth", "Jobs that wait for a worker.", lambda: sum(len(one.waiting) for one in queues))
        gauge("admitted", "Requests being received, waiting or at work.", lambda: len(self.admitted))
        gauge("held_bytes", "Memory that uploads and unsent replies hold.", lambda: capacity.memory.used)
        gauge("decoded_bytes", "Memory for running jobs.", lambda: sum(one.memory_in_use for one in queues))
        gauge("streams", "Open streams.", lambda: capacity.streams.used)
        gauge("ready", "1 while the device runs the model.", lambda: self.device.works)

    async def estimate(self, files: Sequence[BinaryIO], *, case: bool = False) -> Cost:
        """What these files will cost, judged from their headers."""
        threads = self._case_header_threads if case else self._frame_header_threads
        found = await anyio.to_thread.run_sync(self._read_headers, files, case, limiter=threads)
        if not case:  # of a file with several frames, one is asked for
            return Cost(sum(file.memory for file in found), "frames")
        return self.capacity.cost(found, len(self.model.manifest.classes))

    def _read_headers(self, files: Sequence[BinaryIO], case: bool) -> list[Workload]:
        found = []
        for file in files:
            with suppress(InputError):  # the job refuses such a file, before it decodes a pixel
                if case or not is_video(file, self.limits):
                    found.append(workload(file, self.limits))
            file.seek(0)
        return found

    @asynccontextmanager
    async def turn(self, cost: Cost) -> AsyncIterator[None]:
        """Wait for a worker, and for room for the job's pixels."""
        queued = time.perf_counter()
        async with self.capacity.queues[cost.queue].turn(cost.memory):
            request_context.get().stages["queue"] += time.perf_counter() - queued
            yield

    async def run(self, job: Callable[[], T]) -> T:
        """Decoding, inference and drawing run here, off the event loop. Any but a tiny job needs a `turn`."""
        await anyio.lowlevel.checkpoint()
        work = asyncio.create_task(anyio.to_thread.run_sync(self._run, job, limiter=self._job_threads))
        # A job keeps its turn until its thread ends. Only the server's stopping, which cancels by asyncio,
        # ends the wait sooner; anyio's own wait would ignore that too.
        with anyio.CancelScope(shield=True):
            result = await asyncio.shield(work)
        return result

    def _run(self, job: Callable[[], T]) -> T:
        try:
            return job()
        except (InputError, ClientDisconnect) as error:
            # The job's pixels would otherwise live on in the traceback, until a garbage collection.
            traceback.clear_frames(error.__traceback__)
            error.__context__ = None
            raise
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)
            raise Unavailable("busy", "The service ran out of memory.") from None
        except Exception:
            self.device.check()
            self.device.require()
            raise
