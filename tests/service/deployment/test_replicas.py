"""The shipped nginx configuration, with only its addresses and paths changed, before two replicas."""

import json
import re
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPSConnection

import httpx
import pytest
from websockets.sync.client import connect

from support.needs import ROOT, program
from support.pictures import encode, swatches
from support.server import KEY, TINY, free_port, logged, metric, outcome, posting, serving, wait_until
from support.theatre import Page

BARE = "/classify?descriptors=none&overlays=none"
SMALL = encode(swatches())


@pytest.fixture(scope="module")
def proxy(guarded, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl", "openssl"), *certificate.split(), *names],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    trust = ssl.create_default_context(cafile=folder / "tls.crt")
    with serving(folder / "victim", "--model", TINY, env={"LITHOSCOPE_API_KEY": KEY}) as victim:
        changes = {
            "/tmp/": f"{folder}/",
            "/run/secrets/": f"{folder}/",
            "listen 8443": f"listen 127.0.0.1:{port}",
            "replica-1:8000": f"127.0.0.1:{guarded.base_url.port}",
            "replica-2:8000": f"127.0.0.1:{victim.base_url.port}",
        }
        shipped = (ROOT / "docker/nginx.conf").read_text()
        (folder / "nginx.conf").write_text(re.sub("|".join(changes), lambda old: changes[old[0]], shipped))
        # One process: under root, workers would run as nobody, who cannot enter the test's folder.
        command = [program("nginx", "nginx-light"), "-e", "stderr", "-c", folder / "nginx.conf"]
        command += ["-g", "daemon off; master_process off;"]
        with (
            (folder / "log").open("a") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as nginx,
            httpx.Client(
                base_url=f"https://127.0.0.1:{port}", verify=trust, trust_env=False, timeout=60
            ) as client,
        ):

            def ready():
                assert nginx.poll() is None, (folder / "log").read_text()
                with suppress(httpx.TransportError):
                    return client.get("/readyz").is_success

            try:
                wait_until(ready, "nginx")
                client.headers["X-API-Key"] = victim.headers["X-API-Key"] = KEY
                client.victim, client.log, client.trust = victim, folder / "log", trust
                yield client
            finally:
                nginx.terminate()


@pytest.mark.parametrize(
    ("key", "length", "expected"), [("wrong", 10**8, (401, "unauthorized")), (KEY, 10**9, (413, "too_large"))]
)
def test_nginx_refuses_before_it_buffers(proxy, key, length, expected):
    with closing(
        HTTPSConnection("127.0.0.1", proxy.base_url.port, context=proxy.trust, timeout=60)
    ) as client:
        client.request("POST", "/classify?Planted", headers={"X-API-Key": key, "Content-Length": length})
        assert outcome(client) == expected
    assert "Planted" not in proxy.log.read_text()


def test_streams_chunked_bodies_and_cases_pass_through(proxy):
    with connect(f"wss://127.0.0.1:{proxy.base_url.port}/stream", ssl=proxy.trust, proxy=None) as stream:
        stream.send(json.dumps({"key": KEY}))
        stream.send(SMALL)
        assert json.loads(stream.recv(60))["sequence"] == 0
    with connect(f"wss://127.0.0.1:{proxy.base_url.port}/theatre", ssl=proxy.trust, proxy=None) as stream:
        stream.send(json.dumps({"key": KEY}))
        (page := Page()).show(stream, SMALL)
    assert proxy.post("/theatre/report", files=[("file", file) for file in page.files()]).is_success
    assert proxy.post(BARE, content=iter([SMALL, bytes(1_000_000)])).is_success
    assert proxy.post("/classify/case", files=[("file", SMALL)] * 2).is_success
    assert proxy.post(BARE, content=SMALL[:80]).json()["code"] == "damaged"


def test_a_procedures_recordings_go_to_a_replica_as_they_arrive(proxy, guarded):
    def held():
        return metric(guarded, "held_bytes") + metric(proxy.victim, "held_bytes")

    with closing(
        HTTPSConnection("127.0.0.1", proxy.base_url.port, context=proxy.trust, timeout=60)
    ) as client:
        client.request("POST", "/frames", SMALL, {"X-API-Key": KEY, "Content-Length": 2**30 * 5 // 2})
        wait_until(held, "the upload's first bytes")
    chunked = proxy.post("/classify/case?format=png", content=iter([SMALL]))
    assert chunked.content.startswith(b"\x89PNG")
    assert proxy.post("/frames", content=iter([SMALL]), headers={"X-API-Key": "wrong"}).status_code == 401


def test_a_replica_that_dies_before_its_body_has_sent_no_head(tmp_path):
    dying = (
        "import os, uvicorn.protocols.http.h11_impl as server, lithoscope.cli\n"
        "send = server.RequestResponseCycle.send\n"
        "async def until_the_body(cycle, message):\n"
        "    await send(cycle, message)\n"
        "    if cycle.scope['method'] == 'POST': os._exit(message['status'])\n"
        "server.RequestResponseCycle.send = until_the_body\n"
        "lithoscope.cli.main()"
    )
    with (
        serving(tmp_path / "log", "--model", TINY, command=[sys.executable, "-c", dying]) as client,
        posting(client, BARE, len(SMALL), SMALL) as connection,
    ):
        assert client.process.wait(60) == 200
        assert connection.sock.recv(100) == b""


def test_killing_a_replica_in_mid_load_loses_no_request(proxy):
    def ask(number):
        picture = swatches().repeat(2, axis=0)[:, : 40 + number % 50]
        reply = proxy.post(BARE, content=encode(picture) + bytes(300_000))  # more than nginx keeps in memory
        return reply.status_code, reply.json().get("image", {}).get("width")

    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(ask, range(150))
        wait_until(lambda: metric(proxy.victim, "admitted") >= 3, "work on the replica")
        proxy.victim.process.kill()
        assert list(replies) == [(200, 40 + number % 50) for number in range(150)]
    assert "502, 200" in {line["replies"] for line in logged(proxy)}
