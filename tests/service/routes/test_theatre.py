import io
import json

import cv2
import numpy as np
import pytest
from pypdf import PdfReader

from lithoscope.case.theatre import ProcedureCase, Record
from support.pictures import encode, phantom, swatches
from support.server import KEY, close_code, streaming
from support.theatre import Page, connected

SMALL = encode(swatches())


def report(client, files, data=None, **params):
    return client.post("/theatre/report", files=[("file", file) for file in files], data=data, params=params)


def error_after(socket, *messages):
    for message in messages:
        socket.send(message if isinstance(message, bytes) else json.dumps(message))
    return json.loads(socket.recv(60))["error"]


@pytest.fixture(scope="module")
def filmed(client, frame):
    """Cystine, during which the connection is lost, and then whewellite."""
    stone, wall, other = (
        encode(picture, "JPEG", quality=95)
        for picture in (frame, phantom([], 1).frame, phantom(["WW"], 1).frame)
    )
    page = Page()
    with connected(client) as socket:
        page.quiet = page.show(socket, wall, 2)
        page.show(socket, stone, 5)
    with connected(client) as socket:
        page.resume(socket)
        page.held = page.show(socket, stone, 3)
        page.show(socket, wall, 5, step=2)
        page.show(socket, other, 6)
    return page


def test_a_stone_is_held_across_a_lost_connection_and_the_next_joins_the_row(filmed):
    assert (filmed.quiet["stones"], filmed.quiet["stone_outline"], filmed.quiet["hint"]) == ([], [], None)
    (held,) = filmed.held["stones"]
    assert (held["summary"]["title"], held["in_view"], held["progress"]) == ("Cystine", True, 1)
    assert held["answer"]["start"] == 1.25
    assert filmed.held["stone_outline"]
    assert [stone["summary"]["title"] for stone in filmed.stones] == ["Cystine", "Whewellite"]


def test_the_report_says_what_the_screen_did_and_shows_each_stone(client, filmed):
    case = report(client, filmed.files()).raise_for_status().json()
    assert case["sightings"] == [stone["answer"] for stone in filmed.stones]
    assert (case["status"], case["prediction"]) == ("uncertain", None)
    assert [case["frames"][one["shown"]]["result"]["prediction"]["label"] for one in case["sightings"]] == [
        "CYS",
        "WW",
    ]
    pdf = report(client, filmed.files(), {"patient_id": "TEST-1"}, format="pdf").raise_for_status()
    text = " ".join(
        " ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf.content)).pages
    )
    for words in ("TEST-1", "Sighting 2", "Cystine reference", "Whewellite reference", "Demo model"):
        assert words in text


def test_text_that_any_frame_showed_is_erased_from_the_reports_pictures(demo, filmed, frame):
    marked = cv2.rectangle(frame.copy(), (600, 100), (640, 120), (0, 255, 0), -1)
    record, *pictures = filmed.files(text=[[595, 95, 645, 125]])
    builder = ProcedureCase(demo._engine, demo._limits, demo._engine.explain)
    case = builder.of(Record.model_validate_json(record), [marked] * len(pictures))
    for picture in (case.shown, case.sighting_picture(0), case.sighting_picture(1)):
        red, green, _ = np.moveaxis(picture.pixels[100:120, 600:640].astype(int), -1, 0)
        assert (green - red).max() < 50


def test_a_record_that_is_not_the_services_own_is_refused(client, filmed):
    seen, at = list(filmed.observations.values()), filmed.stones[0]["first"]

    def altered(**fields):
        return {"observations": [*seen[:at], seen[at] | fields, *seen[at + 1 :]]}

    changes = [
        altered(logits={"Planted": 1}),
        altered(logits=dict.fromkeys(seen[at]["logits"], float("nan"))),
        altered(logits=None),
        altered(appearance=[1, 2]),
        altered(appearance={"Planted": 1}),
        altered(start=None),
        altered(start=0),
        altered(frame=99),
        {"stones": [{"first": 0, "last": 999, "shown": 0}]},
        {"stills": []},
    ]
    replies = [report(client, files) for files in ([SMALL], *(filmed.files(**one) for one in changes))]
    assert [reply.json()["code"] for reply in replies] == ["damaged"] * len(replies)
    assert not any("Planted" in reply.text for reply in replies)
    assert report(client, filmed.files(), model="another").json()["code"] == "other_model"


def test_bad_messages_get_their_cause(client, filmed):
    earlier = list(filmed.observations.values())
    with connected(client) as socket:
        errors = [
            error_after(socket, {"Planted": 1}),
            error_after(socket, {"model": "Planted", "earlier": earlier}),
            error_after(socket, {"model": filmed.model, "earlier": earlier[::-1]}),
            error_after(socket, SMALL),
            error_after(socket, {"model": filmed.model, "earlier": earlier}),
            error_after(socket, {"time": 1}, b"Planted"),
            error_after(socket, {"time": 7 * 3600}, SMALL),
        ]
        assert Page().show(socket, SMALL)["observations"][0]["frame"] == 0
        errors.append(error_after(socket, {"time": 0.1}, SMALL))
    assert [error["code"] for error in errors] == [
        *("bad_message", "other_model", "damaged", "bad_message"),
        *("bad_message", "unsupported_type", "too_large", "bad_message"),
    ]
    assert "Planted" not in str(errors) + client.log.read_text()


def test_a_thumbnail_moves_the_outline_and_is_no_sample(client, frame):
    def track(picture):
        socket.send('{"track": true}')
        socket.send(encode(picture, "JPEG"))
        return json.loads(socket.recv(60))

    shifted, page = cv2.resize(np.roll(frame, 24, axis=1), None, fx=0.25, fy=0.25), Page()
    with connected(client) as socket:
        found = page.show(socket, encode(frame))["stone_outline"][0]
        assert np.abs(np.subtract(track(shifted)["tracked"][0], found) - (24, 0)).max() <= 3
        assert track(frame)["error"]["code"] == "too_many_pixels"
        assert page.show(socket, encode(frame))["sequence"] == 1


def test_it_needs_the_key_and_counts_among_the_streams(gated):
    client, key = gated(api_key=KEY, max_streams=1), {"X-API-Key": KEY}
    assert client.get("/theatre").is_success
    assert report(client, [SMALL]).status_code == 401
    with connected(client) as socket:
        socket.send('{"key": "wrong"}')
        assert close_code(socket) == 1008
    with connected(client) as socket:
        socket.send(json.dumps({"key": KEY}))
        assert Page().show(socket, SMALL)["sequence"] == 0
        with streaming(client, headers=key) as second:
            assert close_code(second) == 1013
