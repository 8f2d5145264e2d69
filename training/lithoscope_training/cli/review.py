"""The `review` command."""

import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from lithoscope.io.terminal import console
from lithoscope_training.errors import TrainingError, needs_train_extra

_HOST = "127.0.0.1"


def review(
    cohort: Path,
    /,
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 8001,
    weights: Path | None = None,
) -> None:
    """Mark the stones in a cohort's frames, on a page that only this machine can open.

    Parameters
    ----------
    cohort
        The folder that collect made.
    port
        0 takes any that is free.
    weights
        A copy of DINOv2-small's model.safetensors, for a machine that cannot reach huggingface.co.
    """
    with needs_train_extra():
        from lithoscope_training.cohort.store import open_cohort
    with suppress(KeyboardInterrupt), open_cohort(cohort) as opened, _listen(port) as listener:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cohort is closed
        with needs_train_extra():
            import uvicorn

            from lithoscope_training.review.app import create_app
            from lithoscope_training.review.session import Session
            from lithoscope_training.review.status import train_command
            from lithoscope_training.segmentation.encoder import Encoder
        session = Session(opened, Encoder(weights))
        config = uvicorn.Config(create_app(session), log_level="error", access_log=False, ws="none")
        with session.running(), suppress(KeyboardInterrupt):
            console.print(f"Open http://{_HOST}:{listener.getsockname()[1]}/ in a browser. Ctrl+C stops it.")
            uvicorn.Server(config).run([listener])
        console.print(f"Your work is saved. When every frame is reviewed: {train_command(cohort)}")


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError:
        raise TrainingError(f"Port {port} is in use, or not allowed. Name another with --port.") from None
    # Connections inherit this. asyncio does not set it for such a socket, and each reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
