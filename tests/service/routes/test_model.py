import pytest

import lithoscope
from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.drawing.canvas import WARNING, from_png
from lithoscope_service.http.negotiation import negotiate
from support.pictures import encode


def test_the_model_card_gives_the_device_and_the_limits(client, demo):
    card = client.get("/model").json()
    assert card["device"] == lithoscope.load().device
    assert card["demo"]
    assert any("phantoms" in warning for warning in card["warnings"])
    assert [entry["label"] for entry in card["classes"]] == ["WW", "WD", "UA", "STR", "BRU", "CYS"]


@pytest.mark.parametrize("name", ["UA", "ua", "Uric acid", "uric_acid", "iiia"])
def test_a_class_goes_by_label_name_or_subtype(client, name):
    found = client.get(f"/prototypes/{name}").json()
    assert (found["label"], [entry["id"] for entry in found["prototypes"]]) == (
        "UA",
        ["UA-1", "UA-2", "UA-3"],
    )
    assert client.get(f"/prototypes/{name}/2.png").content == client.get("/prototypes/UA/2.png").content


def test_every_link_of_a_result_is_a_different_picture_marked_as_demo(client, frame):
    links = {
        entry["image_url"] for entry in client.post("/classify", content=encode(frame)).json()["prototypes"]
    }
    gallery = client.get("/prototypes").json()
    assert links == {entry["image_url"] for group in gallery["classes"] for entry in group["prototypes"]}
    pictures = {client.get(link).content for link in links}
    assert len(pictures) == len(links) == len(read_bundle(DEMO).manifest.prototypes)
    assert all(tuple(from_png(picture)[-1, -1]) == WARNING for picture in pictures)


def test_source_views_and_neighbours_are_the_bundles_own(client):
    bundle = read_bundle(DEMO)
    listed = [entry for group in client.get("/prototypes").json()["classes"] for entry in group["prototypes"]]
    for entry, stored in zip(listed, bundle.manifest.prototypes, strict=True):
        assert entry["source_box"] == (None if stored.whole else dict(stored.source_box))
        links = [entry["source_url"], *(near["image_url"] for near in entry["neighbours"])]
        names = [stored.source, *(near.picture for near in stored.neighbours)]
        assert [link and client.get(link).content for link in links] == [
            bundle.files.get(name) for name in names
        ]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/prototypes/granite", "no_such_class"),
        ("/prototypes/UA/0.png", "no_such_prototype"),
        ("/prototypes/UA/1.png?model=000000000000", "other_model"),
        ("/prototypes/UA/1/source.png?model=000000000000", "other_model"),
        ("/prototypes/UA/1/neighbours/0.png", "no_such_picture"),
        ("/prototypes/UA/1/neighbours/99.png", "no_such_picture"),
        ("/nowhere", "not_found"),
    ],
)
def test_what_is_not_there_is_a_404_problem(client, path, code):
    reply = client.get(path)
    assert (reply.status_code, reply.json()["code"]) == (404, code)


def test_an_accept_header_that_fits_nothing_gets_the_first_offer():
    assert negotiate("text/csv, ,;q", {"json": "application/json", "png": "image/png"}) == "json"
