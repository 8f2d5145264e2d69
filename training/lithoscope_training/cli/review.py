"""The `review` command."""

import secrets
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from lithoscope.io.atomic import atomic_write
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
    """Mark the stones in a cohort's frames, on a page that only you can open.

    Parameters
    ----------
    cohort
        The folder that collect made.
    port
        0 takes any that is free.
    weights
        A copy of timm/convnext_tiny.fb_in22k's model.safetensors, for a machine without huggingface.co.
    """
    with needs_train_extra():
        from lithoscope_training.cohort.store import open_cohort
    with suppress(KeyboardInterrupt), open_cohort(cohort) as opened, _listen(port) as listener:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cohort is closed
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
            signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))  # a closed terminal
        with needs_train_extra():
            import uvicorn

            from lithoscope_training.review.app import create_app
            from lithoscope_training.review.session import Session
            from lithoscope_training.segmentation.encoder import default_encoder
        session, token = Session(opened, default_encoder(weights)), secrets.token_urlsafe(24)
        address = f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}"
        # A link that is clicked becomes a browser's argument, which other users can read. So offer a file.
        with atomic_write(link := (cohort / "cache/review.html").absolute(), private=True) as stream:
            stream.write(f'<meta http-equiv="refresh" content="0;url={address}">'.encode())
        config = uvicorn.Config(create_app(session, token), log_level="error", access_log=False, ws="none")
        with session.proposals.running(), suppress(KeyboardInterrupt):
            console.print(f"Open {link.as_uri()} or paste {address} into a browser. Ctrl+C stops it.")
            uvicorn.Server(config).run([listener])
        link.unlink(missing_ok=True)
    with suppress(OSError):  # the terminal may be gone
        console.print("The review has stopped, and its work is saved.")


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError:
        raise TrainingError(f"Port {port} is in use, or not allowed. Name another with --port.") from None
    # Connections inherit this. asyncio does not set it for such a socket, and each reply would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
