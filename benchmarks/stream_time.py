"""`/stream` on 720p with the demo: results a second, and their delay as frames come faster."""

import json
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import httpx
import numpy as np
from harness import captures, serving
from websockets.sync.client import connect

_SECONDS = 10
_RATES = (15, 30, 60, 120)


def report(against: Path | None) -> None:
    frames = captures(720)
    with serving(None) as ours, serving(None, against) if against else nullcontext() as theirs:
        for rate in _RATES:
            delays = _play(ours, frames, rate)
            print(f"/stream at {rate} frames a second: {_figures(delays)}")
            if theirs:
                others = _play(theirs, frames, rate)
                print(f"  {len(delays) / len(others):.2f} times the other version's {_figures(others)}")


def _figures(delays: list[float]) -> str:
    early, late = (1000 * np.median(half) for half in np.array_split(delays, 2))
    return f"{len(delays) / _SECONDS:.1f} results a second; delay {early:.0f} ms, and {late:.0f} ms later on"


def _play(client: httpx.Client, frames: list[bytes], rate: int) -> list[float]:
    """The delay of each result that came within the time."""
    with connect(f"ws://{client.base_url.netloc.decode()}/stream", proxy=None) as socket:
        start, sent, delays = time.perf_counter(), [], []

        def send() -> None:
            for number in range(_SECONDS * rate):
                time.sleep(max(0, start + number / rate - time.perf_counter()))
                sent.append(time.perf_counter())
                socket.send(frames[number // rate % len(frames)])

        (sender := threading.Thread(target=send)).start()
        sequence = -1
        while sequence < _SECONDS * rate - 1:
            result = json.loads(socket.recv(30))
            assert result["classes"], "a rejection is less work, and would flatter the figure"
            sequence = result["sequence"]
            if (now := time.perf_counter()) < start + _SECONDS:
                delays.append(now - sent[sequence])
        sender.join()
    return delays
