"""Real servers' replies agree with their `openapi.json`: status, media type, headers and every field.

Schemathesis cannot make up a picture, so these requests are written out. Its own are in test_damage.py.
"""

import errno
import json
from datetime import timedelta
from unittest.mock import Mock

import httpx
import jsonschema
import numpy as np
import pytest
import schemathesis
from PIL import Image
from schemathesis.errors import FailureGroup
from schemathesis.specs.openapi import checks

from lithoscope_service.http.errors import ERROR_CODES
from support.dicoms import dataset, to_bytes
from support.pictures import encode, swatches, write_video
from support.server import KEY, TINY_FLOW, posting, streaming
from support.studies import new_study
from support.theatre import Page, connected

CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
SMALL = encode(swatches())
BARE = {"descriptors": "none", "overlays": "none"}


class Contract:
    """Holds replies to a service's schema, in which a field that it does not name is a fault too."""

    def __init__(self, client):
        self.client, self.document = client, client.get("/openapi.json").json()
        for model in self.document["components"]["schemas"].values():
            if "properties" in model:
                model["additionalProperties"] = False
        self._schema = schemathesis.openapi.from_dict(self.document)
        self.seen = set()

    def check(self, reply, route, **parts):
        reply.request.read()  # Schemathesis quotes it in a failure
        case = self._schema[route][reply.request.method].Case(path_parameters=parts)
        case.validate_response(reply, checks=CHECKS)
        self.seen.add((route, reply.status_code, reply.headers["content-type"].partition(";")[0]))
        return reply

    def get(self, route, params=None, headers=None, **parts):
        reply = self.client.get(route.format(**parts), params=params, headers=headers)
        return self.check(reply, route, **parts)

    def post(self, route, *files, **params):
        parts = [("file", file) for file in files]
        return self.check(self.client.post(route, files=parts, params=params), route)


def code_of(reply):
    return reply.json()["code"] if reply.is_error else None


def test_every_success_that_the_schema_promises_is_given_as_promised(client, gated, frame):
    demo, flow = Contract(client), Contract(gated(model=TINY_FLOW))
    jpeg, black = encode(frame, "JPEG", quality=95), encode(0 * swatches())
    assert demo.post("/classify", jpeg, roi="500,220,280,280").json()["prototypes"]
    assert demo.post("/classify", black).json()["status"] == "rejected"
    case = demo.post("/classify/case", jpeg, jpeg, black, SMALL[:80], **BARE).json()
    assert [reason["code"] for reason in case["reasons"]] == ["incomplete"]
    assert [bool(entry["reason"]) for entry in case["frames"][:3]] == [False, True, True]
    assert case["frames"][-1]["error"]
    for route in ("/classify", "/classify/case"):
        parameters = flow.document["paths"][route]["post"]["parameters"]
        for format in next(one["schema"]["enum"] for one in parameters if one["name"] == "format"):
            flow.post(route, to_bytes(dataset(swatches())), format=format)
    flow.post("/frames", SMALL)
    with connected(flow.client) as socket:
        (page := Page()).show(socket, SMALL)
    for format in ("json", "pdf"):
        flow.post("/theatre/report", *page.files(), format=format)
    assert flow.post("/identifiers", to_bytes(dataset(swatches()))).json()["facts"]

    served = [(demo, {"name": "UA"}), (flow, {"name": "red"})]
    for route in (route for route, methods in demo.document["paths"].items() if "get" in methods):
        for contract, parts in [(demo, {"name": "empty"})] if "phantoms" in route else served:
            for accept in ("*/*", "text/html"):
                contract.get(route, {"to": "blue-1"}, {"Accept": accept}, number=1, rank=1, **parts)

    promised = {
        (route, 200, media_type)
        for route, methods in demo.document["paths"].items()
        for operation in methods.values()
        for media_type in operation["responses"]["200"]["content"]
    }
    assert promised - demo.seen - flow.seen == set()


def test_every_error_code_is_given_as_promised(gated, tmp_path, monkeypatch):
    client = gated(max_image_bytes=50_000, max_image_pixels=100_000, max_case_files=2, upload_timeout=1)
    contract, study = Contract(client), new_study()
    get, post = contract.get, contract.post
    still, case, picture = "/classify", "/classify/case", "/prototypes/{name}/{number}.png"
    video = write_video(tmp_path / "a.avi", [swatches()], "MJPG").read_bytes()

    def dicom(without=None, **attributes):
        image = dataset(swatches(), **study | attributes)
        if without:
            del image[without]
        return to_bytes(image)

    def raw(route, **options):
        return contract.check(client.post(route, **options), route)

    def unfinished(route, length):
        with posting(client, route, length) as connection, connection.getresponse() as reply:
            request = httpx.Request("POST", client.base_url.join(route))
            late = httpx.Response(
                reply.status, headers=reply.getheaders(), stream=httpx.ByteStream(reply.read())
            )
            late.read()
            late.request, late.elapsed = request, timedelta()
            return contract.check(late, route)

    replies = [
        ("missing_file", raw(still, files={"image": SMALL})),
        ("unknown_part", raw(case, files={"file": SMALL, "file2": SMALL})),
        ("bad_multipart", raw(still, content=SMALL, headers={"Content-Type": "multipart/form-data"})),
        ("forbidden_host", get("/model", headers={"Host": "another.example"})),
        ("forbidden_origin", get("/model", headers={"Origin": "https://another.example"})),
        ("not_found", get("/phantoms/{name}.jpg", name="a/b")),
        ("no_such_phantom", get("/phantoms/{name}.jpg", name="granite")),
        ("no_such_class", get("/prototypes/{name}", name="granite")),
        ("no_such_prototype", get(picture, name="red", number=9)),
        ("no_such_class", get(picture, name="red", number="9" * 5000)),
        ("other_model", post(still, SMALL, model="another")),
        ("other_model", post(case, SMALL, model="another")),
        ("other_model", get(picture, {"model": "another"}, name="red", number=1)),
        ("no_such_picture", get("/prototypes/{name}/{number}/samples.png", name="red", number=1)),
        ("too_slow", unfinished(still, 10)),
        ("too_many_files", post(case, SMALL, SMALL, SMALL)),
        ("identifier_in_url", post(still, SMALL, patient_id="TEST-1")),
        ("bad_identifier", raw(case, files={"file": SMALL}, data={"date": "3/4/2026"})),
        ("conflicting_identifier", raw("/identifiers", files={"file": dicom()}, data={"patient_id": "2"})),
        ("bad_roi", post(still, SMALL, roi="1,2")),
        ("bad_stretch", post(case, video, start=2, end=1)),
        ("no_such_frame", post(still, SMALL, frame=1)),
        ("bad_parameter", post(still, SMALL, frame=-1)),
        ("multi_frame", post(still, to_bytes(dataset(np.stack([swatches()] * 2))))),
        ("video", post(still, video)),
        ("several_files", post(still, SMALL, SMALL)),
        ("several_files", post("/frames", SMALL, SMALL)),
        ("several_patients", post(case, dicom(), dicom(PatientID="TEST-2"))),
        ("several_studies", post(case, dicom(), dicom(**new_study()), format="dicom")),
        ("several_sides", post(case, dicom(Laterality="L"), dicom(Laterality="R"), format="dicom")),
    ]
    for code, file in (("not_dicom", SMALL), ("no_study", dicom("StudyInstanceUID"))):
        replies += [(code, post(route, file, format="dicom")) for route in (still, case)]
    for code, file in (
        ("empty", b""),
        ("unsupported_type", b"some text"),
        ("damaged", SMALL[:80]),
        ("too_large", SMALL + bytes(50_000)),
        ("too_many_pixels", encode(Image.new("1", (400, 400)))),
        ("unsupported_encoding", encode(Image.new("F", (8, 8)), "TIFF")),
        ("no_pixels", dicom("PixelData")),
    ):
        replies += [(code, post(route, file)) for route in (still, case, "/frames")]

    monkeypatch.setattr("tempfile.TemporaryFile", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    replies += [("no_space", post(route, video + bytes(50_000))) for route in (case, "/frames")]
    with monkeypatch.context() as broken:
        broken.setattr(client.model, "classify", Mock(side_effect=ZeroDivisionError))
        replies.append(("internal", post(still, SMALL)))
    for code, fault in (("busy", MemoryError()), ("device_failed", RuntimeError("CUDA failure 700"))):
        client.gate.error = fault
        replies.append((code, post(still, SMALL)))
    replies.append(("device_failed", get("/readyz")))
    replies.append(("unauthorized", Contract(gated(api_key=KEY)).get("/model")))
    wrong_method = client.delete("/model")  # which no operation describes
    validator(contract, "Problem").validate(wrong_method.json())
    replies.append(("method_not_allowed", wrong_method))

    assert [(code, reply.url, reply.text[:200]) for code, reply in replies if code_of(reply) != code] == []
    # Nobody is left to receive the first, and only the stream sends the second.
    assert ERROR_CODES.keys() - dict(replies).keys() == {"incomplete", "bad_message"}


def validator(contract, name):
    return jsonschema.Draft202012Validator(contract.document | {"$ref": f"#/components/schemas/{name}"})


def test_the_streams_messages_are_as_promised(client, frame):
    contract = Contract(client)
    with streaming(client) as stream:
        for message, name in (
            (encode(frame, "JPEG"), "StreamResult"),
            (SMALL[:80], "StreamError"),
            ("not JSON", "StreamError"),
        ):
            stream.send(message)
            validator(contract, name).validate(json.loads(stream.recv(60)))


@pytest.mark.parametrize(
    ("changed", "headers"),
    [
        ({"code": "damaged"}, {}),
        ({"more": 1}, {}),
        ({}, {"content-type": "text/plain"}),
        ({}, {"x-request-id": None}),
    ],
)
def test_a_reply_that_breaks_the_contract_is_caught(client, changed, headers):
    contract = Contract(client)
    real = contract.get("/prototypes/{name}", name="granite")
    kept = {name: value for name, value in (dict(real.headers) | headers).items() if value}
    forged = httpx.Response(
        404, headers=kept, content=json.dumps(real.json() | changed), request=real.request
    )
    forged.elapsed = real.elapsed
    with pytest.raises(FailureGroup):
        contract.check(forged, "/prototypes/{name}", name="granite")
