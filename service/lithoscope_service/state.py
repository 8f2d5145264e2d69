"""What the routes share: the model, the limits, and the threads that do the work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import anyio
from fastapi import Depends, Request

from lithoscope import Limits
from lithoscope.engine import Engine

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    engine: Engine
    limits: Limits
    workers: anyio.CapacityLimiter

    async def work(self, job: Callable[[], T]) -> T:
        """Decoding, inference and drawing all run here, off the event loop."""
        return await anyio.to_thread.run_sync(job, limiter=self.workers)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Current = Annotated[Service, Depends(_service)]
