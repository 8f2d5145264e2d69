"""Other pages are visited without losing the result, and without storing it."""

import re

from playwright.sync_api import expect

from browser.steps import STORED, answer, button, choose, examine, held, link, saved_result


def visited(page):
    return page.frame_locator("#visit")


def await_visit(page, title):
    expect(page).to_have_title(re.compile(title))
    expect(answer(page)).to_be_hidden()


def controls(page):
    boxes = (page.get_by_role("checkbox", name=name).is_checked() for name in ("Boxes", "Whole picture"))
    return *boxes, page.get_by_role("slider", name="Heatmap").input_value()


def test_a_result_and_its_controls_outlast_visits_back_and_forward_and_nothing_is_stored(proxied, jpeg):
    page, uploads = proxied, []
    page.goto(page.base)
    examine(page, jpeg)
    page.get_by_role("checkbox", name="Boxes").uncheck()
    page.get_by_role("checkbox", name="Whole picture").check()
    page.get_by_role("slider", name="Heatmap").fill("25")
    before = page.locator("#study").inner_text()
    page.on("request", lambda request: request.method == "POST" and uploads.append(request.url))

    link(page, "Gallery").click()
    await_visit(page, "Gallery")
    expect(visited(page).get_by_role("article").first).to_be_visible()
    assert page.evaluate("location.href") == page.base + "prototypes"
    assert page.evaluate(STORED) == []
    link(visited(page), "Model card").click()
    await_visit(page, "Model card")
    visited(page).locator("body").evaluate("() => { window.print = () => (document.title = 'printing'); }")
    page.keyboard.press("Control+p")
    expect(page).to_have_title("printing")
    page.evaluate("history.back()")
    await_visit(page, "Gallery")
    page.evaluate("history.back()")
    expect(answer(page)).to_be_visible()
    expect(link(page, "Gallery")).to_be_focused()
    page.evaluate("history.forward()")
    await_visit(page, "Gallery")
    link(visited(page), "Viewer").click()

    expect(answer(page)).to_be_visible()
    assert page.evaluate("location.href") == page.base
    assert page.locator("#study").inner_text() == before
    assert controls(page) == (False, True, "25")
    expect(page.locator("#stage .marks")).to_be_hidden()
    assert not uploads
    assert page.evaluate(STORED) == []


def test_back_from_a_page_that_has_the_tab_to_itself_leads_to_a_fresh_viewer(viewer, jpeg):
    def check_back():
        expect(viewer.locator("body")).to_have_attribute("data-page", "card")
        viewer.evaluate("history.back()")
        expect(button(viewer, "No stone phantom")).to_be_visible()
        examine(viewer, jpeg)
        assert controls(viewer) == (True, False, "100")

    examine(viewer, jpeg)
    viewer.get_by_role("checkbox", name="Whole picture").check()
    link(viewer, "Model card").click()
    await_visit(viewer, "Model card")
    viewer.reload()
    check_back()
    viewer.get_by_role("checkbox", name="Boxes").uncheck()
    button(viewer, "Start").click()
    link(viewer, "Model card").click()
    check_back()


def test_an_answer_that_comes_during_a_visit_waits_behind_it(viewer, jpeg):
    with held(viewer, "**/classify/case") as upload:
        choose(viewer, jpeg)
    link(viewer, "Gallery").click()
    await_visit(viewer, "Gallery")
    upload[0].continue_()
    expect(viewer.locator("#answer")).to_contain_text("Cystine")
    expect(answer(viewer)).to_be_hidden()
    link(visited(viewer), "Viewer").click()
    assert saved_result(viewer)["prediction"]["label"] == "CYS"


def test_a_page_that_cannot_be_reached_leaves_the_result_and_can_be_tried_again(proxied, proxy, jpeg):
    proxied.expected += ["net::ERR_"]
    proxied.goto(proxied.base)
    examine(proxied, jpeg)
    proxy.stop()
    link(proxied, "Model card").click()
    expect(proxied.locator("#problem")).to_contain_text("The page could not be opened")
    expect(answer(proxied)).to_contain_text("Cystine")
    assert proxied.evaluate("location.href") == proxied.base
    proxy.start()
    button(proxied, "Try again").click()
    await_visit(proxied, "Model card")
