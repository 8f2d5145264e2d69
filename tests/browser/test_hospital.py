"""As a hospital runs it: its own model, behind a key and a proxy's prefix. Every name is full of markup."""

import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import await_pictures, serious_faults
from browser.steps import answer, button, choose, examine, file
from browser.theatre import start_camera
from lithoscope.bundle.folder import DEMO, Bundle, read_bundle, write_bundle
from lithoscope.bundle.manifest import LONGEST_NAME, Manifest
from lithoscope.result import DEMO_NOTICE
from support.pictures import encode
from support.server import KEY, serving

LABEL = '<u id="planted">a&amp;b</u> #1?'
NAME = "<img id=planted src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The demo's network, with cystine renamed, and with neighbours of which one is of another class."""
    bundle, folder = read_bundle(DEMO), tmp_path_factory.mktemp("hospital")
    content = bundle.manifest.model_dump() | {"demo": False, "warnings": [NAME]}
    content["classes"][-1] = {"label": LABEL, "name": NAME, "subtype": NAME}
    by_type = content["calibration"]["thresholds"]["by_type"]
    by_type[LABEL] = by_type.pop("CYS")
    pictures = [prototype["picture"] for prototype in content["prototypes"]]
    for prototype in content["prototypes"]:
        if prototype["label"] == "CYS":
            prototype["label"], prototype["name"] = LABEL, NAME[:LONGEST_NAME]
            prototype["neighbours"] = [
                {"label": LABEL, "similarity": 3.25, "picture": pictures[-1]},
                {"label": "UA", "similarity": 1.5, "picture": None},
            ]
            prototype |= {"source": None, "source_box": None}
    write_bundle(Bundle(Manifest.model_validate(content), bundle.files), folder / "model")
    with serving(folder / "log", "--model", folder / "model", env={"LITHOSCOPE_API_KEY": KEY}) as running:
        yield running


@pytest.fixture
def page(proxied):
    proxied.expected += ["status of 401"]
    yield proxied
    expect(proxied.locator("#planted")).to_have_count(0)


def give_key(page, key=KEY):
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def test_the_key_is_asked_for_until_it_is_right_and_kept_until_it_is_forgotten(page):
    page.goto(page.base + "model")
    give_key(page, "not-the-key")
    expect(page.get_by_role("dialog")).to_contain_text("The service refused that key.")
    assert not serious_faults(page)
    page.keyboard.press("Escape")
    expect(page.locator("#problem")).to_contain_text("This service needs a key.")
    button(page, "Try again").click()
    give_key(page)
    expect(page.locator(".limits")).to_contain_text(NAME)
    page.reload()
    expect(page.get_by_role("rowheader", name=LABEL)).to_be_visible()
    expect(page.get_by_text(DEMO_NOTICE)).to_be_hidden()
    button(page, "Forget the key").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    expect(page.locator(".limits")).to_have_count(0)


def test_the_viewer_and_live_video_work_and_names_stay_text(page, jpeg):
    page.goto(page.base)
    give_key(page)
    examine(page, jpeg | {"name": f"{NAME}.jpg"}, file(f"{NAME}.txt", b"no picture"))
    expect(page.locator("#unread")).to_contain_text(f"{NAME}.txt")
    expect(page.locator("#planted")).to_have_count(0)
    examine(page, jpeg | {"name": f"{NAME}.jpg"}, jpeg)
    expect(answer(page).get_by_role("heading")).to_have_text(f"{NAME} type {NAME}")
    expect(answer(page)).to_contain_text("The model card has 1 warning.")
    expect(page.get_by_role("radio", name=f"{NAME}.jpg")).to_be_checked()
    expect(page.locator("#evidence .sentence")).to_contain_text(f"{NAME} reference")
    expect(page.locator("#evidence figcaption").last).to_contain_text(f'("{NAME[:LONGEST_NAME]}")')
    expect(page.locator("#evidence").get_by_alt_text("The reference case")).to_be_visible()
    expect(page.locator("#planted")).to_have_count(0)
    start_camera(page, NAME)


def test_the_gallery_marks_a_neighbour_of_another_class_in_words(page):
    page.goto(page.base + "prototypes/WW")
    give_key(page)
    page.get_by_role("link", name=NAME).click()
    expect(page.get_by_role("heading", level=2)).to_have_text(f"{NAME} type {NAME}")
    card = page.get_by_role("article").filter(has_text="In its source view").last  # a whole stone has none
    expect(card.get_by_role("listitem")).to_contain_text([f"{NAME} similarity 3.25", "other type Uric acid"])
    expect(card).to_contain_text("1 of 2 is of its own type")
    await_pictures(page)
    expect(card.get_by_alt_text(f"A patch of {NAME}")).to_be_visible()
    expect(card.locator(".absent")).to_have_text(["Left out at export"] * 2)
    assert not serious_faults(page)


def test_an_upload_that_the_proxy_refuses_is_explained(page):
    page.expected += ["status of 413", "net::ERR_"]
    page.goto(page.base)
    give_key(page)
    choose(page, file("large.png", encode(np.zeros((1000, 1000, 3), np.uint8), compress_level=0)))
    expect(page.locator("#problem")).to_contain_text("larger than a proxy in front of the service allows")
