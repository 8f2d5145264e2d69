"""No GPU is at hand, so the network's call is made to fail in its place."""

import json
import logging

import pytest

from lithoscope import DeviceError
from lithoscope_service.app import create_app
from lithoscope_service.runtime.service import load_model
from lithoscope_service.runtime.settings import Settings
from support.dicoms import PATIENT
from support.pictures import encode, swatches
from support.server import TINY, close_code, metric, streaming, wait_until

SMALL = encode(swatches())


def test_a_model_that_cannot_run_never_gets_a_port():
    model = load_model(Settings(model=TINY, device="cpu"))
    model._engine.network.graph.run = lambda tiles: 1 / 0
    with pytest.raises(DeviceError, match="does not run"):
        create_app(model, Settings())


def test_the_request_that_meets_a_failed_device_may_go_elsewhere(gated):
    client = gated()
    client.gate.error = RuntimeError("CUDA failure 700")
    for reply in (client.post("/classify", content=SMALL), client.get("/readyz")):
        assert (reply.status_code, reply.json()["code"]) == (503, "device_failed")
        assert reply.headers["retry-after"]
    assert client.get("/healthz").is_success
    assert metric(client, "ready") == 0
    with streaming(client) as stream:
        assert close_code(stream) == 1013


def test_an_idle_device_that_fails_or_hangs_is_found_out_and_may_return(gated, monkeypatch):
    monkeypatch.setattr("lithoscope_service.runtime.service.INTERVAL", 0.01)
    client = gated()

    def becomes(status):
        wait_until(lambda: client.get("/readyz").status_code == status, f"a {status}")

    client.gate.error = RuntimeError("CUDA failure 700")
    becomes(503)
    client.gate.error = None
    becomes(200)
    client.gate.shut()
    monkeypatch.setattr("lithoscope_service.runtime.service.HUNG", 0.1)
    becomes(503)
    client.gate.opened.set()
    becomes(200)


def test_a_bug_is_logged_by_its_place_without_its_message(gated, caplog):
    def failing(*arguments, **options):
        raise ValueError(PATIENT)

    caplog.set_level(logging.INFO)
    client = gated()
    client.model._engine.analyse = failing
    reply = client.post("/classify", content=SMALL)
    assert (reply.status_code, reply.json()["code"]) == (500, "internal")
    with streaming(client) as stream:
        stream.send(SMALL)
        assert close_code(stream) == 1011
    assert client.get("/readyz").is_success

    def faults():
        lines = [json.loads(r.message) for r in caplog.records if r.name == "lithoscope.access"]
        return [line["fault"] for line in lines if "fault" in line]

    wait_until(lambda: len(faults()) == 2, "both lines")
    for kind, place, *_ in faults():
        assert (kind, place.partition(":")[0]) == ("ValueError", "runtime/test_faults.py")
    assert PATIENT not in caplog.text + reply.text


def test_a_lack_of_memory_is_not_blamed_on_the_upload(gated):
    client = gated()
    client.gate.error = MemoryError()
    reply = client.post("/classify", content=SMALL)
    assert (reply.status_code, reply.json()["code"]) == (503, "busy")
