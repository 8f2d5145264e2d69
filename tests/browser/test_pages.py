"""The gallery and the model card."""

import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import TABLET, await_pictures, serious_faults, watched
from lithoscope.result import DEMO_NOTICE, DESCRIPTORS


def bars(within):
    """The numbers of the first chart, by descriptor."""
    chart = within.locator(".bars").first
    numbers = [text.split()[-1].replace("−", "-") for text in chart.locator(".number").all_text_contents()]
    return dict(zip(chart.locator("dt").all_text_contents(), map(float, numbers), strict=True))


def test_the_gallery_shows_each_prototype_in_its_source_view_and_each_profile(page, client):
    classes = client.get("/prototypes").json()["classes"]
    page.goto(page.base + "prototypes")
    expect(page.get_by_role("article")).to_have_count(sum(len(entry["prototypes"]) for entry in classes))
    expect(page.get_by_text(DEMO_NOTICE)).to_be_visible()

    page.set_viewport_size(TABLET)
    page.get_by_role("link", name="Uric acid", exact=True).click()
    expect(page).to_have_title("Uric acid · Gallery · Lithoscope")
    prototypes = client.get("/prototypes/UA").json()["prototypes"]
    expect(page.get_by_role("article")).to_have_count(len(prototypes))
    await_pictures(page)
    means = {
        name: np.mean([one["descriptors"]["global"][name] for one in prototypes]) for name in DESCRIPTORS
    }
    assert bars(page.locator(".profile")) == pytest.approx(means, abs=0.006)
    for prototype, card in zip(prototypes, page.get_by_role("article").all(), strict=True):
        expect(card).to_contain_text(f"weight {prototype['weight']:.2f}")
        assert bars(card) == pytest.approx(prototype["descriptors"]["global"], abs=0.006)
        source = card.get_by_alt_text("The source view")
        if prototype["whole"]:  # its picture is all of its view
            expect(card).not_to_contain_text("source view")
            continue
        view, mark = source.bounding_box(), card.locator(".mark").bounding_box()
        mark["x"], mark["y"] = mark["x"] - view["x"], mark["y"] - view["y"]
        scale = source.evaluate("(image) => image.naturalWidth") / view["width"]
        assert {key: scale * mark[key] for key in mark} == pytest.approx(prototype["source_box"], abs=1)
    assert not serious_faults(page)


def test_a_class_that_is_not_there_gets_the_list_of_those_that_are(page):
    page.expected += ["status of 404"]
    page.goto(page.base + "prototypes/granite")
    expect(page.get_by_role("alert")).to_contain_text("no such class")
    expect(page.get_by_role("link", name="Cystine")).to_be_visible()


def test_the_model_card_gives_the_counts_the_results_and_the_limits(page, client):
    card = client.get("/model").json()
    page.goto(page.base + "model")
    for warning in card["warnings"]:
        expect(page.locator(".limits")).to_contain_text(warning.replace("`", ""))
    counts = page.get_by_role("row", name="Uric acid (UA").get_by_role("cell").all_inner_texts()
    assert [int(cell.split()[0]) for cell in counts] == [split["UA"] for split in card["data"].values()]
    expect(page.locator(".summary")).to_contain_text("These figures say nothing about real stones.")
    shares = page.get_by_role("row", name="Leading type right").get_by_role("cell").all_text_contents()
    measured = [100 * split["accuracy"] for _, split in sorted(card["results"].items())]
    assert [float(share.rstrip("%")) for share in shares] == pytest.approx(measured, abs=0.06)
    assert not serious_faults(page)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("console.error('planted')", "console errors.*planted"),
        ("fetch('/healthz').then((reply) => reply.text())", "requests elsewhere.*healthz"),
    ],
)
def test_the_watch_on_a_page_can_fail(window, proxy, script, complaint):
    def visit():
        with watched(window, proxy.base) as page:
            page.goto(page.base + "docs")
            page.evaluate(script)

    with pytest.raises(AssertionError, match=complaint):
        visit()


def test_axe_can_fail(page):
    page.goto(page.base + "model")
    page.evaluate("document.querySelector('.brand img').removeAttribute('alt')")
    assert "image-alt" in [rule for rule, _ in serious_faults(page)]
