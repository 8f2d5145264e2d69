"""What differs most between browsers: history, restored forms, touch, downloads and video. Behind nginx."""

import json
import signal

import pytest
from marionette_driver.keys import Keys

from browser.firefox import firefox
from browser.steps import STORED
from support.pictures import encode

CONTROLS = "['boxes', 'uncropped'].map((id) => document.getElementById(id).checked)"
VIDEO = "document.querySelector('video')"
VISITED = "document.querySelector('#visit:not(.loading)')?.contentDocument"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        yield opened


@pytest.fixture
def tab(running, proxy):
    running.driver.navigate(proxy.base)
    yield running
    running.driver.navigate("about:blank")


@pytest.fixture(scope="module")
def stone(tmp_path_factory, frame):
    path = tmp_path_factory.mktemp("stone") / "stone.jpg"
    path.write_bytes(encode(frame, "JPEG", quality=95))
    return path


def examine(tab, stone):
    tab.visible("#samples img")
    tab.give("#files", stone)
    tab.visible("#answer")
    tab.await_text("#answer", "Cystine")


def test_every_page_is_visited_and_the_result_is_kept_but_not_stored(tab, proxy, stone):
    examine(tab, stone)
    tab.click("#uncropped")
    for page, content in (("gallery", "article img"), ("card", "main table"), ("docs", "main details")):
        tab.click(f"nav [data-page={page}]")
        tab.wait_for(f"Boolean({VISITED}?.querySelector({content!r}))")
        assert tab.evaluate(f"{VISITED}.getElementById('problem').innerText") == ""
        tab.evaluate("history.back()")
        tab.visible("#answer")
    assert tab.evaluate(CONTROLS) == [True, True]
    assert tab.evaluate(f"({STORED})()") == []

    proxy.stop()
    tab.click("nav [data-page=card]")
    tab.await_text("#problem", "The page could not be opened")
    tab.visible("#answer")
    proxy.start()
    tab.click("#problem button")
    tab.wait_for(f"Boolean({VISITED})")
    tab.driver.refresh()
    tab.visible("body[data-page=card]")
    tab.evaluate("history.back()")
    tab.visible("#start")
    assert tab.evaluate(CONTROLS) == [True, False]


def test_a_region_is_drawn_by_touch_while_a_sheet_is_on_its_way(tab, proxy, stone):
    examine(tab, stone)
    tab.visible("#evidence .comparison img")
    proxy.process.send_signal(signal.SIGSTOP)
    tab.click("#save summary")
    tab.click("[data-save=png]")
    tab.touch("#draw-region")
    first = tab.visible(".draft").rect
    tab.touch(".draft", (40, 20))
    tab.touch(".corner", (-30, -50))
    drawn = tab.visible(".draft").rect
    changes = [drawn[key] - first[key] for key in ("x", "y", "width", "height")]
    assert changes == pytest.approx([40, 20, -30, -50], abs=2)
    tab.touch("#accept-region")
    tab.visible("#busy")
    proxy.process.send_signal(signal.SIGCONT)
    assert tab.downloaded(".png").startswith(b"\x89PNG")
    shown = tab.visible(".drawn .region").rect
    assert (shown["width"], shown["height"]) == pytest.approx((drawn["width"], drawn["height"]), abs=2)
    tab.click("#save summary")
    tab.click("[data-action=json]")
    roi = json.loads(tab.downloaded(".json"))["roi"]
    assert roi["width"] / roi["height"] == pytest.approx(drawn["width"] / drawn["height"], rel=0.02)
    tab.click("#draw-region")
    tab.visible(".draft").send_keys(Keys.ESCAPE)
    tab.visible("#draw-region")


def test_a_sighting_is_played_by_a_tap_on_the_timeline(tab, video, tmp_path):
    (tmp_path / "clip.webm").write_bytes(video["buffer"])
    tab.visible("#samples img")
    tab.give("#files", tmp_path / "clip.webm")
    tab.await_text("#sighting", "Cystine")
    tab.evaluate(f"({VIDEO}.onplaying = () => (window.played = true), null)")
    tab.touch("#timeline [data-status]")
    tab.wait_for(f"window.played && {VIDEO}.paused && !{VIDEO}.ended")
    tab.await_text("#position", "in sighting 1")


def test_the_theatre_holds_an_answer_keeps_a_view_and_ends_with_a_report(tab, proxy, recording):
    tab.driver.navigate(proxy.base + "theatre")
    tab.visible("#camera")
    tab.give("#file", recording)
    tab.await_text("#held", "Cystine")
    tab.visible("#end").send_keys(Keys.SPACE)
    tab.await_text("#so-far", "Kept")
    tab.click("#end")
    tab.await_text("#answer", "Cystine")
