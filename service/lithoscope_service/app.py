"""The web application. It keeps nothing between requests."""

from typing import Literal

import anyio
import numpy as np
from fastapi import APIRouter, FastAPI
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from lithoscope import __version__
from lithoscope.engine import Engine
from lithoscope.result import DEMO_NOTICE
from lithoscope_service import catalogue, classify, examples
from lithoscope_service.access_log import AccessLog
from lithoscope_service.problems import handle_errors
from lithoscope_service.settings import Settings
from lithoscope_service.state import Service

probes = APIRouter(tags=["Probes"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@probes.get("/healthz")
async def alive() -> Health:
    """The process answers."""
    return Health()


@probes.get("/readyz")
async def ready() -> Health:
    """The model is loaded and has run once. The port opens only after that."""
    return Health()


@probes.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("docs")


def create_app(engine: Engine, settings: Settings) -> FastAPI:
    size = engine.manifest.preprocessing.input_size
    engine.network.run([np.zeros((size, size, 3), np.uint8)])

    description = "Names a kidney stone's type from an endoscopic frame, and shows why. Not for diagnosis."
    app = FastAPI(
        title="Lithoscope" + (" (demo model)" if engine.manifest.demo else ""),
        description=description + (f"\n\n**{DEMO_NOTICE}**" if engine.manifest.demo else ""),
        version=__version__,
        redoc_url=None,
    )
    app.state.service = Service(engine, settings.limits, anyio.CapacityLimiter(settings.workers))
    handle_errors(app)
    app.add_middleware(AccessLog)
    for router in (classify.router, catalogue.router, probes):
        app.include_router(router)
    # FastAPI drops nulls from the examples that it is given, so they go into the finished schema.
    for path, example in (("/classify", examples.RESULT), ("/classify/case", examples.CASE)):
        app.openapi()["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["example"] = (
            example
        )
    return app
