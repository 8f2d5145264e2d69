"""When to try again: a request to the archive, and the work on a study. And how that work is stopped."""

import heapq
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

from lithoscope_service.pacs.errors import Interrupted, PacsError, describe, log_error

T = TypeVar("T")
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # between the tries of one request
THREADS = 4


def retrying(what: str, request: Callable[[], T], retries: int) -> T:
    """Make the request, again after a growing pause if the fault may pass. Errors say `what` failed."""
    attempt = 0
    while True:
        try:
            return request()
        except PacsError as error:
            if attempt == retries or not isinstance(error, Interrupted):
                raise type(error)(f"Could not {what}: {error}{'.' * (str(error)[-1] not in '.?')}") from None
            time.sleep(min(max(FIRST_PAUSE * 2**attempt, error.pause), LONGEST_PAUSE))
        attempt += 1


class Backoff:
    """Pauses between the tries of each job. They double from a second up to `longest`."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self._failures: dict[Hashable, tuple[float, float]] = {}  # job: when it last failed, and its pause

    def due(self, job: Hashable) -> bool:
        return time.monotonic() >= sum(self._failures.get(job, (-math.inf,)))

    def failed(self, job: Hashable) -> float:
        """Returns the seconds until `job` is due again."""
        pause = min(2 * self._failures.get(job, (0, 0.5))[1], self._longest)
        self._failures[job] = time.monotonic(), pause
        return pause

    def succeeded(self, job: Hashable) -> None:
        self._failures.pop(job, None)


class Workers(Backoff):
    """Work on a few studies at once. One that fails or hangs holds up neither the others nor the exit."""

    def __init__(self, longest: float) -> None:
        super().__init__(longest)
        self.failures, self.last_try = 0, False
        self._queue: list[tuple[int, int, str, Callable[[], None]]] = []
        self._unfinished: set[str] = set()
        self._order, self._threads, self._changed = count(), 0, threading.Condition()

    def attempt(self, name: str, job: Callable[[], None]) -> None:
        """In this thread. The study's `name` goes into the log."""
        try:
            job()
            self.succeeded(name)
        except Exception as error:
            self.failures += 1
            again = f" Trying again in {self.failed(name):.0f} s."
            log_error(f"study {name}: {describe(error)}{'' if self.last_try else again}")

    def submit(self, name: str, job: Callable[[], None], *, urgent: bool = True) -> None:
        """Does nothing while another job with this name waits or runs."""
        with self._changed:
            if name in self._unfinished:
                return
            self._unfinished.add(name)
            heapq.heappush(self._queue, (not urgent, next(self._order), name, job))
            if self._threads < THREADS:
                threading.Thread(target=self._work, daemon=True).start()
                self._threads += 1

    def join(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._queue:
                    self._threads -= 1
                    return
                *_, name, job = heapq.heappop(self._queue)
            self.attempt(name, job)
            with self._changed:
                self._unfinished.remove(name)
                self._changed.notify_all()


@contextmanager
def until_stopped() -> Iterator[None]:
    """Stopping is safe at any point, so it does not wait for the threads that are at work."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    except (SystemExit, KeyboardInterrupt) as stop:
        os._exit(0 if isinstance(stop, SystemExit) else 128 + signal.SIGINT)
