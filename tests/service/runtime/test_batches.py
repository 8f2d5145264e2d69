"""A real server in front of a stand-in for the GPU."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lithoscope_service.runtime.settings import Settings
from support.gpu import imitate_gpu
from support.server import TINY, streaming, wait_until

PICTURES = [
    next(TINY.parent.glob(f"data/{label}/*/private{n}.png")).read_bytes()
    for label in ("red", "blue")
    for n in (0, 1)
]


def test_requests_and_a_stream_share_a_batch_and_get_the_answers_that_they_get_alone(gated, monkeypatch):
    card = imitate_gpu(monkeypatch)
    client = gated(device="cuda", workers=None)
    batcher, opened = client.model._engine.network.graph._batcher, threading.Event()

    def ask(number):
        if number == 3:
            with streaming(client) as stream:
                stream.send(PICTURES[number])
                result = json.loads(stream.recv(60))
        else:
            result = client.post("/classify?descriptors=none", files={"file": PICTURES[number]}).json()
        return [entry["similarity"] for entry in result["prototypes"]]

    alone = [ask(number) for number in range(4)]
    assert len({tuple(answer) for answer in alone}) == 4
    card.batches.clear()
    card.before = lambda: opened.wait(60)
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(ask, range(4))
        wait_until(lambda: len(batcher._queue) == 4, "all four to reach the network", 30)
        opened.set()
        assert list(together) == [pytest.approx(answer, abs=1e-5) for answer in alone]
    assert len(card.batches) <= 2


def test_a_gpu_gets_more_workers_than_a_cpu_unless_they_are_set():
    assert (Settings().workers_on("cuda"), Settings().workers_on("cpu")) == (4, 2)
    assert Settings(workers=3).workers_on("cuda") == 3
