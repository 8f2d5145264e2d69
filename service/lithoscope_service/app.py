"""The web application. It keeps nothing between requests."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from lithoscope import __version__
from lithoscope.engine import Engine
from lithoscope.result import DEMO_NOTICE
from lithoscope_service import catalogue, classify, frames, probes, references, samples, stream
from lithoscope_service.access_log import AccessLog
from lithoscope_service.admission import Admission
from lithoscope_service.key_check import KeyCheck
from lithoscope_service.lingering import Lingering
from lithoscope_service.pages import Pages
from lithoscope_service.problems import handle_errors
from lithoscope_service.schema import complete_schema
from lithoscope_service.settings import Settings
from lithoscope_service.state import Service


def create_app(engine: Engine, settings: Settings) -> FastAPI:
    keys, service = settings.read_keys(), Service(engine, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.device.watching():
            yield

    description = "Names a kidney stone's type from an endoscopic frame, and shows why. Not for diagnosis."
    app = FastAPI(
        title="Lithoscope" + (" (demo model)" if engine.manifest.demo else ""),
        description=description + (f"\n\n**{DEMO_NOTICE}**" if engine.manifest.demo else ""),
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        # Its spans would carry paths, queries and the text of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    handle_errors(app)
    # A label may hold a slash, so the pictures' longer paths must come before the catalogue's.
    for routes in (classify, stream, references, catalogue, frames, samples, probes):
        app.include_router(routes.router)
    complete_schema(app.openapi(), keyed=keys.required)

    # From the innermost to the outermost.
    app.add_middleware(Admission, service.capacity, service.device, service.limits, settings.upload_timeout)
    app.add_middleware(KeyCheck, keys)
    app.add_middleware(Pages)
    paths = {*app.openapi()["paths"], "/stream", "/openapi.json", "/docs", "/"}
    app.add_middleware(AccessLog, engine.manifest.id, service.metrics, paths)
    app.add_middleware(Lingering)
    return app
