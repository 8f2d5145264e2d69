"""The pages, for a model that draws its prototypes."""

import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import await_pictures, serious_faults
from browser.steps import examine, file
from support.pictures import encode
from support.server import TINY_FLOW, serving
from support.toys import small_planted


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server") / "log", "--model", TINY_FLOW) as running:
        yield running


def test_the_gallery_draws_samples_and_interpolations_as_asked(page):
    page.goto(page.base + "prototypes")
    expect(page.get_by_alt_text("Generated: the mean")).to_have_count(4)
    with page.expect_response("**/red/2/samples.png?*truncation=1.2") as reply:
        page.get_by_label("Truncation").fill("1.2")
    assert reply.value.ok
    page.get_by_role("combobox").first.select_option(label="red reference 1")
    page.get_by_role("combobox").last.select_option(label="blue reference 2")
    expect(page.get_by_alt_text("Generated: seven steps from red-1 to blue-2")).to_be_visible()
    await_pictures(page)
    expect(page.locator(".absent")).to_have_count(0)
    assert not serious_faults(page)


def test_the_viewer_says_that_the_reference_is_generated(viewer):
    examine(viewer, file("red.png", encode(small_planted(np.random.default_rng(3), "red"), "PNG")))
    expect(viewer.locator("#evidence figcaption").last).to_contain_text("(generated)")
    expect(viewer.locator("#evidence .sentence")).to_contain_text("closest match to red reference")
