"""Boxes are checked against the screen: what lies under one is looked for in the picture that was sent."""

import base64
import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import DESKTOP, TABLET
from browser.steps import answer, button, examine, file, roi_in, saved_result
from lithoscope.drawing.canvas import STRIP, from_png
from lithoscope.image.geometry import resize
from support.pictures import phantom, with_orientation

KEYS = "x", "y", "width", "height"
SLACK = 3  # pixels of the picture


def check_on_screen(page, picture, placed):
    """`placed` are pairs of a rectangle of the screen, and the box of `picture` that it must show."""
    screen = cv2.imdecode(np.frombuffer(page.screenshot(type="jpeg", quality=95), np.uint8), 0)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    for rectangle, box in placed:
        x, y, width, height = (round(rectangle[key]) for key in KEYS)
        under = cv2.resize(screen[y : y + height, x : x + width], (box["width"], box["height"]))
        _, likeness, _, corner = cv2.minMaxLoc(cv2.matchTemplate(grey, under, cv2.TM_CCOEFF_NORMED))
        assert likeness > 0.8
        assert corner == pytest.approx((box["x"], box["y"]), abs=SLACK)


def check_boxes(page, picture, result):
    boxes = {entry["id"]: entry["box"] for entry in result["prototypes"]}
    page.get_by_role("slider", name="Heatmap").fill("0")
    page.evaluate("scrollTo(0, 0)")
    marks = {
        mark.get_attribute("data-id"): mark.bounding_box() for mark in page.locator("#stage .mark").all()
    }
    assert set(marks) == {entry["id"] for entry in result["prototypes"] if entry["mark"]}
    page.get_by_role("checkbox", name="Boxes").uncheck()
    placed = [(rectangle, boxes[id]) for id, rectangle in marks.items()]
    heatmap = page.locator(".heatmap").bounding_box(), result["prototypes"][0]["heatmap"]["box"]
    check_on_screen(page, picture, [*placed, heatmap])
    page.get_by_role("checkbox", name="Boxes").check()


def test_boxes_and_the_heatmap_sit_on_their_pixels_at_each_width(viewer, jpeg, frame):
    examine(viewer, jpeg)
    result = saved_result(viewer)
    for size, whole in ((DESKTOP, False), (TABLET, False), (TABLET, True)):
        viewer.set_viewport_size(size)
        viewer.get_by_role("checkbox", name="Whole picture").set_checked(whole)
        check_boxes(viewer, frame, result)
        assert viewer.evaluate("document.documentElement.scrollWidth") == size["width"]


def test_the_heatmap_looks_as_in_the_overlay_and_one_click_gives_the_true_colour(viewer, client, jpeg, frame):
    examine(viewer, jpeg)
    viewer.get_by_role("checkbox", name="Whole picture").check()
    viewer.get_by_role("checkbox", name="Boxes").uncheck()
    first = client.post("/classify", content=jpeg["buffer"]).json()["prototypes"][0]
    size = 640, round(640 * frame.shape[0] / frame.shape[1])
    overlay, plain = from_png(base64.b64decode(first["overlay_png"]))[:-STRIP], resize(frame, *size)
    stone = resize(phantom(["CYS"], 1).mask, *size) > 0

    def difference(picture):
        shown = resize(from_png(viewer.locator("#stage .pane").screenshot()), *size)
        return np.median(np.abs(shown.astype(int) - picture).max(axis=2)[stone])

    assert difference(overlay) < 12 < 50 < difference(plain)
    viewer.get_by_role("checkbox", name="Heatmap").uncheck()
    assert difference(plain) < 12 < 50 < difference(overlay)


@pytest.mark.parametrize(("orientation", "size"), [(6, DESKTOP), (7, TABLET)])
def test_boxes_sit_on_their_pixels_in_a_photo_that_exif_turns(viewer, frame, orientation, size):
    viewer.set_viewport_size(size)
    examine(viewer, file("photo.jpg", with_orientation(frame, orientation, "JPEG")))
    check_boxes(viewer, frame, saved_result(viewer))


def test_a_dragged_region_is_the_one_classified(viewer, client, jpeg, frame):
    examine(viewer, jpeg)
    viewer.get_by_role("slider", name="Heatmap").fill("0")
    mark = viewer.locator("#stage .pane").bounding_box()  # the stone is in its middle
    viewer.get_by_role("checkbox", name="Boxes").uncheck()
    x, y = round(mark["x"] + mark["width"] / 2), round(mark["y"] + mark["height"] / 2)
    with viewer.expect_request("**/classify?*roi=*") as request:
        viewer.mouse.move(x + 140, y + 100)
        viewer.mouse.down()
        viewer.mouse.move(x - 140, y - 100, steps=3)
        viewer.mouse.up()
    expect(answer(viewer)).to_contain_text("The drawn region")
    roi = roi_in(request.value.url)
    box = dict(zip(KEYS, map(int, roi.split(",")), strict=True))
    pane = viewer.locator("#stage .pane").bounding_box()  # a shorter answer leaves it more room
    scale = pane["width"] / mark["width"]
    left, top = (pane[at] + scale * (start - mark[at]) for at, start in (("x", x - 140), ("y", y - 100)))
    dragged = {"x": left, "y": top, "width": 280 * scale, "height": 200 * scale}
    check_on_screen(viewer, frame, [(dragged, box)])
    assert viewer.locator(".drawn .region").bounding_box() == pytest.approx(dragged, abs=2)
    direct = client.post(f"/classify?roi={roi}&overlays=none", content=jpeg["buffer"]).json()
    assert saved_result(viewer)["classes"] == direct["classes"]


def test_boxes_that_coincide_at_an_edge_can_each_be_chosen_by_their_tag(viewer, client, jpeg):
    case = client.post("/classify/case", content=jpeg["buffer"]).json()
    result = case["frames"][0]["result"]
    for entry in result["prototypes"]:
        entry["box"] = result["tiles"][0]["box"]
    viewer.route("**/classify/case", lambda route: route.fulfill(json=case))
    examine(viewer, jpeg)
    for letter in sorted(filter(None, (entry["mark"] for entry in result["prototypes"])), reverse=True):
        viewer.locator("#stage .tag", has_text=letter).click()
        expect(viewer.get_by_role("radio", name=re.compile(f"^{letter} "))).to_be_checked()
    expect(button(viewer, "Clear the region")).to_be_hidden()
