"""The `serve` command."""

from pathlib import Path

import uvicorn

from lithoscope.classifier import load_engine
from lithoscope.result import DEMO_NOTICE
from lithoscope.runtime import Device
from lithoscope.terminal import console, warn
from lithoscope_service.app import create_app
from lithoscope_service.settings import read_settings


def serve(
    *,
    model: Path | None = None,
    host: str | None = None,
    port: int | None = None,
    device: Device | None = None,
) -> None:
    """Serve a model over HTTP. Every setting is also a LITHOSCOPE_* variable.

    Parameters
    ----------
    model
        A bundle's folder. The default is the demo, trained on phantoms.
    host
        The address to listen on. The default is 127.0.0.1.
    port
        The default is 8000.
    device
        The default, auto, takes CUDA if it works. cuda fails if it does not.
    """
    settings = read_settings(model=model, host=host, port=port, device=device)
    engine = load_engine(settings.model, settings.device)
    console.print(f"Model {engine.manifest.id} runs on the device {engine.network.device}.")
    if engine.manifest.demo:
        warn(DEMO_NOTICE)
    uvicorn.run(create_app(engine, settings), host=settings.host, port=settings.port, access_log=False)
