"""The web application. It keeps nothing between requests."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from fastapi import FastAPI

from lithoscope import __version__
from lithoscope.report.codes import read_site_codes
from lithoscope.serving import ServedModel
from lithoscope_service.http.access import HostCheck, KeyCheck, Keys
from lithoscope_service.http.access_log import AccessLog
from lithoscope_service.http.admission import Admission
from lithoscope_service.http.connections import DrainUnreadBody
from lithoscope_service.http.errors import handle_errors
from lithoscope_service.routes import classify, probes, stream, theatre
from lithoscope_service.routes import model as model_routes
from lithoscope_service.routes.openapi import complete_schema
from lithoscope_service.routes.pages import Pages
from lithoscope_service.runtime.service import Service
from lithoscope_service.runtime.settings import Settings


def create_app(model: ServedModel, settings: Settings) -> FastAPI:
    service = Service(model, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.device.running():
            yield
        with anyio.move_on_after(1):  # requests that the server has cancelled still send their 503
            while service.admitted:
                await anyio.sleep(0.01)

    app = FastAPI(
        title="Lithoscope" + (" (demo model)" if model.manifest.demo else ""),
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        # Its spans would carry paths, queries and the text of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.state.codes = read_site_codes(settings.codes, model.manifest.classes)
    handle_errors(app)
    for routes in (classify, stream, theatre, model_routes, probes):
        app.include_router(routes.router)
    complete_schema(app.openapi(), model.manifest, settings)

    # From the innermost to the outermost.
    app.add_middleware(Admission, service, settings.upload_timeout)
    if settings.keyed:
        listed = settings.api_key.get_secret_value() if settings.api_key else None
        app.add_middleware(KeyCheck, Keys(listed, settings.api_key_file))
    app.add_middleware(Pages)
    if not settings.keyed and (settings.allowed_hosts or not settings.allow_no_key):
        app.add_middleware(HostCheck, settings.allowed_hosts)
    paths = {*app.openapi()["paths"], "/stream", "/theatre", "/openapi.json", "/docs", "/"}
    app.add_middleware(AccessLog, model.manifest.id, service.metrics, paths)
    app.add_middleware(DrainUnreadBody)
    return app
