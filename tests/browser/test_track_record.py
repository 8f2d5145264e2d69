"""The track record, the doubts that come with it, and the card that explains them."""

import re

import pytest
from playwright.sync_api import expect

from browser.chromium import serious_faults
from browser.steps import answer, button, examine, file, printed
from browser.theatre import start_camera
from lithoscope.bundle.folder import DEMO, Bundle, read_bundle, write_bundle
from lithoscope.bundle.manifest import Band, CaseCalibration, FinderResults, Share
from lithoscope.result import TrackRecord
from support.pictures import encode, phantom
from support.server import serving


def band(ok, least, right, of, interval=(0.72, 0.94), unit="specimens"):
    return Band(ok=ok, least=least, record=TrackRecord(right=right, of=of, unit=unit, interval=interval))


def calibrated(manifest, **fields):
    return manifest.model_copy(update={"calibration": manifest.calibration.model_copy(update=fields)})


def open_card(page, card):
    page.route(
        "**/model",
        lambda route: (
            route.fulfill(json=card) if route.request.resource_type == "fetch" else route.continue_()
        ),
    )
    page.goto(page.base + "model")


@pytest.fixture(scope="module")
def bundle():
    """The demo's network, with made-up results."""
    demo = read_bundle(DEMO)
    manifest = calibrated(
        demo.manifest.model_copy(update={"format": 2, "demo": False, "contributors": None, "finder": None}),
        thresholds=demo.manifest.calibration.thresholds.model_copy(update={"by_type": None}),
        supported=True,
        groups=120,
        folds=5,
        bands=[
            band(False, 0, 12, 30, (0.2, 0.62)),
            band(True, 0, 20, 25, (0.6, 0.9)),
            band(True, 0.5, 41, 48),
        ],
        case=CaseCalibration(plausible=0.3, confident=0.5, bands=[band(True, 0, 39, 40, (0.84, 1))]),
        left_out={"WW": 0.25, "UA": 0.04},
    )
    return Bundle(manifest, demo.files)


@pytest.fixture(scope="module")
def client(tmp_path_factory, bundle):
    folder = tmp_path_factory.mktemp("server")
    write_bundle(bundle, folder / "model")
    with serving(folder / "log", "--model", folder / "model") as running:
        yield running


def test_a_frame_a_region_a_case_the_print_and_live_video_say_their_record(viewer, jpeg):
    record = "Answers this sure were right for 41 of 48 stones. Of the next 50, expect 36 to 47 to be right."
    examine(viewer, jpeg)
    expect(answer(viewer)).to_contain_text(record)
    expect(answer(viewer).locator(".number").first).to_have_text(">90%")
    expect(answer(viewer)).not_to_contain_text("test images")
    assert "".join(record.split()) in printed(viewer)
    assert not serious_faults(viewer)

    button(viewer, "Draw a region").press("Enter")
    viewer.keyboard.press("Enter")
    expect(answer(viewer)).to_contain_text("The drawn region")
    expect(answer(viewer)).to_contain_text(re.compile("right for (41 of 48|12 of 30) stones"))

    examine(viewer, jpeg, file("other.jpg", encode(phantom(["CYS"], 2).frame, "JPEG", quality=95)))
    expect(answer(viewer)).to_contain_text("39 of 40 stones. Of the next 50, expect 42 to 50 to be right.")
    expect(answer(viewer).locator(".number").first).to_have_text(">95%")
    expect(viewer.locator("#evidence")).to_contain_text("This frame alone: Cystine, >90%")

    start_camera(viewer, record)


def test_the_card_explains_the_calibration(page):
    page.goto(page.base + "model")
    content = page.locator("#content")
    expect(content).to_contain_text("Its 120 groups of pictures (such as patients) were divided into 5 parts")
    expect(content).not_to_contain_text("never names a type")
    expect(page.get_by_role("columnheader", name="Cross-validation")).to_be_visible()
    tables = {
        "Track record: One frame": [
            *("Names a type, 50% or more sure", "41 of 48 stones", "36 to 47"),
            *("Names a type, under 50% sure", "20 of 25 stones", "30 to 45"),
            *("Uncertain", "12 of 30 stones", "10 to 31"),
        ],
        "Track record: Several frames": ["Names a type", "39 of 40 stones", "42 to 50"],
        "Types left out of training": ["Whewellite", "25%", "Uric acid", "4%"],
    }
    for name, cells in tables.items():
        expect(page.get_by_role("group", name=name).locator("tbody tr > *")).to_have_text(cells)
    assert not serious_faults(page)


def test_the_card_gives_each_types_threshold_and_record_the_mixtures_and_the_finder(page, bundle, tmp_path):
    def own(right, of, second, **kind):
        record = band(True, 0, right, of).record.model_copy(update={"second_component": second})
        return Band(least=0, record=record, **kind)

    def share(count, of):
        return Share(count=count, of=of, interval=(0.1, 0.9))

    demo = bundle.manifest
    bands = [own(30, 31, 9, ok=True, label="WW"), own(3, 5, 0, ok=False, label="CYS")]
    whole = {
        "by_type": {"WW": 0.6, "UA": 0.7},
        "recordings": True,
        "bands": [own(8, 10, 7, ok=False, mixed=True)],
    }
    results = demo.results["val"]
    mixed = results.by_class["WD"].model_copy(
        update={"found_second": share(6, 8), "claimed_falsely": share(1, 10)}
    )
    manifest = calibrated(
        demo,
        thresholds=demo.calibration.thresholds.model_copy(update={"by_type": {"WW": 0.8}}),
        bands=bands,
        case=demo.calibration.case.model_copy(update=whole),
    ).model_copy(
        update={
            "recording_results": {"val": results.model_copy(update={"by_class": {"WD": mixed}})},
            "finder": FinderResults(false_stones=share(2, 200), missed_stones=share(5, 100), dice=0.912),
            "created": "2027-03-01T09:30:00Z",
            "software": "0.3.0",
        }
    )
    write_bundle(Bundle(manifest, bundle.files), tmp_path / "model")
    with serving(tmp_path / "log", "--model", tmp_path / "model") as other:
        card = other.get("/model").json()
    assert (card["created"], card["software"]) == ("2027-03-01T09:30:00Z", "0.3.0")
    open_card(page, card)
    tables = {
        "How sure it must be": "Whewellite80% sure60% sureWeddellitenevernever",
        "Track record: One frame": "Names Whewellite30 of 31 stones936 to 47Cystine leads, unnamed3 of 5",
        "Track record: Whole recordings": "Names a mixture8 of 10 stones7",
        "Second components": "Weddellite75%6 of 810 to 90%10%1 of 10",
        "Results by type: Cross-validation, whole recordings": "TypeRecordings",
        "Finding the stone": "Tissue taken for a stone1%2 of 200",
        "Facts about the model": "Made2027-03-01 09:30 UTCWith Lithoscope0.3.0",
    }
    for name, text in tables.items():
        expect(page.get_by_role("group", name=name)).to_contain_text(text)
    assert not serious_faults(page)


@pytest.mark.parametrize(
    ("changes", "sentences"),
    [
        (
            {"supported": False, "thresholds": {"confident": 1}, "case": None},
            ["This model never names a type.", "So it names no type."],
        ),
        (
            {"supported": False, "folds": None, "bands": None, "case": None, "left_out": None},
            ["kept out of its training", "too few to show", "has no track record", "has not been measured"],
        ),
    ],
    ids=["no ok", "format 1"],
)
def test_the_card_says_what_a_model_lacks(page, client, changes, sentences):
    card = client.get("/model").json() | {"warnings": []}
    card["calibration"] |= changes
    open_card(page, card)
    for sentence in sentences:
        expect(page.locator("#content")).to_contain_text(sentence)
