"""What the benchmarks share: a measured process, a real service on loopback, and a capture card's canvas."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import httpx
import numpy as np
from numpy.random import Generator

from lithoscope import Result
from lithoscope.drawing.canvas import blank, paste, write
from lithoscope.image.arrays import Pixels
from lithoscope.image.geometry import resize
from lithoscope.stones import STONES
from lithoscope_training.phantoms.scene import render

BARE = {"descriptors": "none", "overlays": "none"}


def python_of(checkout: Path | None) -> str:
    """This version's interpreter, or that of another `checkout`, which must have its `.venv-dev`."""
    return str(checkout / ".venv-dev/bin/python") if checkout else sys.executable


class Run(NamedTuple):
    seconds: float
    cpu: float  # seconds
    megabytes: float  # at the peak
    output: bytes


def run_measured(*command: str | Path) -> Run:
    """The whole process, with its start. If it fails, so does the benchmark. The memory needs Linux."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(model: Path | None, checkout: Path | None = None, device: str = "cpu") -> Iterator[httpx.Client]:
    port = free_port()
    command = [python_of(checkout), "-m", "lithoscope", "serve", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--device", device, *(["--model", str(model)] if model else [])]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            for _ in range(600):
                with suppress(httpx.TransportError):
                    if process.poll() is not None or client.get("/readyz").is_success:
                        break
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()


def ask(client: httpx.Client, content: bytes, /, **options: str) -> bytes:
    """The reply of `/classify`, unparsed, so that it can be timed."""
    return client.post("/classify", content=content, params=options).raise_for_status().content


def classify(client: httpx.Client, content: bytes) -> Result:
    return Result.model_validate_json(ask(client, content, **BARE))


def leader(result: Result) -> str:
    """Empty for a rejection, which therefore counts as wrong."""
    return result.classes[0].label if result.classes else ""


def captures(height: int, count: int = 1) -> list[bytes]:
    """Phantoms of each type, as 16:9 JPEGs."""
    rng, files = np.random.default_rng(0), []
    for stone in list(STONES) * count:
        frame = render(rng, [stone.label]).frame
        wide = np.pad(frame, ((0, 0), (0, len(frame) * 16 // 9 - frame.shape[1]), (0, 0)), mode="edge")
        files.append(cv2.imencode(".jpg", resize(wide, height * 16 // 9, height)[..., ::-1])[1].tobytes())
    return files


def on_canvas(frame: Pixels, rng: Generator) -> Pixels:
    """The frame rescaled and placed off centre on 1080p video black, with text beside it."""
    canvas = blank(1920, 1080, (16, 16, 16) if rng.random() < 0.5 else (0, 0, 0))
    height = int(rng.integers(500, 1080))
    width = round(height * frame.shape[1] / frame.shape[0])
    x, y = int(rng.integers(420, 1920 - width)), int(rng.integers(0, 1080 - height))
    paste(canvas, resize(frame, width, height), x, y)
    for line, text in enumerate(("TEST PATTERN", "ID 0000000", "2000-01-01 12:00:00", "Scope 1   Light 5")):
        write(canvas, text, 30, 80 + 48 * line, 36, bold=True)
    return np.asarray(canvas)
