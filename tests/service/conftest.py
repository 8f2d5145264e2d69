"""The tiny bundle, served twice: by a process with keys, and by a thread whose network a test can hold up."""

import os
import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from lithoscope_service.app import create_app
from lithoscope_service.http.connections import create_server
from lithoscope_service.runtime.service import load_model
from lithoscope_service.runtime.settings import Settings
from lithoscope_service.telemetry import request_context
from support.server import KEY, TINY, serving, wait_until


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """Its client sends the key."""
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "keys").write_text(f"# comment\ntheatre-3 {KEY}\n")
    (folder / "tmp").mkdir()
    settings = {
        "API_KEY": "first-listed, second-listed",
        "API_KEY_FILE": folder / "keys",
        "MAX_QUEUE": 14,
        "MAX_IMAGE_PIXELS": 1_000_000,
    }
    env = {f"LITHOSCOPE_{name}": str(value) for name, value in settings.items()}
    with serving(folder / "log", "--model", TINY, env=env | {"TMPDIR": str(folder / "tmp")}) as client:
        client.headers["X-API-Key"], client.folder = KEY, folder
        yield client


class Gate:
    """Stands before the network. `hold` decides, from the number of the call, which ones wait."""

    def __init__(self, network):
        self._run, network.graph.run = network.graph.run, self.run
        self.opened, self.calls, self.hold, self.error = threading.Event(), 0, lambda call: False, None
        self.request = None  # the context of the one that came last

    def run(self, *arguments, **options):
        self.request = request_context.get(None)
        self.calls += 1
        if self.error:
            raise self.error
        if self.hold(self.calls):
            assert self.opened.wait(60)
        return self._run(*arguments, **options)

    def shut(self, hold=lambda call: True):
        self.calls, self.hold = 0, hold


@contextmanager
def _threaded(settings):
    model = load_model(settings)
    gate, app = Gate(model._engine.network), create_app(model, settings)
    server = create_server(app, settings, log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started, "the service")
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                client.gate, client.model = gate, model
                yield client
        finally:
            gate.opened.set()
            server.should_exit = True
            thread.join()


@pytest.fixture
def gated(monkeypatch):
    """Starts a service with these settings, and by default one worker."""
    monkeypatch.setattr(
        "lithoscope_service.runtime.service.INTERVAL", 3600
    )  # its trials would count as calls
    for name in [name for name in os.environ if name.startswith("LITHOSCOPE_API_KEY")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            _threaded(Settings(**{"device": "cpu", "model": TINY, "workers": 1} | settings))
        )
