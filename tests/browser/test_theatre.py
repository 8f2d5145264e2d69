import json
import re
import signal
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import TABLET, await_pictures, serious_faults
from browser.steps import STORED, answer, button, file, pdf_text, squeezed
from browser.theatre import held, play, row, start_camera
from lithoscope.result import DEMO_NOTICE
from support.needs import program

OUTLINE = """() => {
    const [video, line] = ["video", "#outline polygon"].map((one) => document.querySelector(one));
    if (!line) return null;
    const picture = video.getBoundingClientRect();
    const corner = line.points[0].matrixTransform(line.getScreenCTM());
    const scale = video.videoWidth / picture.width;
    return [picture.width, picture.height, scale * (corner.x - picture.x), scale * (corner.y - picture.y)];
}"""


def test_by_keyboard_from_the_camera_to_a_held_answer_a_kept_view_and_the_report(page, frame):
    updates = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda text: updates.append(text)))
    start_camera(page)
    track = page.locator("video").evaluate_handle("(video) => video.srcObject.getVideoTracks()[0]")
    for words in (DEMO_NOTICE, "Not for diagnosis"):
        expect(page.locator("header").get_by_text(words)).to_be_in_viewport()
    for size in (page.viewport_size, TABLET):
        page.set_viewport_size(size)
        width, height, *corner = page.wait_for_function(OUTLINE).json_value()
        assert (width, height) == pytest.approx((size["width"], width * len(frame) / frame.shape[1]), abs=1)
        lines = (reply.get("tracked") or reply.get("stone_outline") for reply in map(json.loads, updates))
        corners = np.array([line[0][0] for line in lines if line])
        assert np.abs(corners - corner).max(axis=1).min() < 1

    assert any(json.loads(text).get("tracked") for text in updates)

    page.keyboard.press("Tab")  # to End, which the pedal must not press
    for _ in range(3):
        page.keyboard.down("Space")
    page.keyboard.up("Space")
    expect(row(page).filter(has_text="Kept")).to_have_count(1)
    expect(row(page).first.get_by_alt_text("Cystine reference")).to_be_visible()
    await_pictures(page)
    assert not serious_faults(page)

    page.keyboard.press("Enter")
    expect(answer(page)).to_contain_text("Cystine")
    assert track.evaluate("(track) => track.readyState") == "ended"
    button(page, "Patient and procedure").click()
    page.get_by_label("Patient ID").fill("TEST-1")
    button(page, "Copy the note").click()
    note = page.get_by_role("textbox", name="The note").input_value()
    assert note.startswith("Patient ID: TEST-1\nLithoscope DEMO: This case looks most like Cystine")
    with page.expect_download() as download:
        button(page, "Save PDF").click()
    pdf = pdf_text(download.value.path().read_bytes())
    assert all(squeezed(words) in pdf for words in ("TEST-1", "Sighting 1", "Cystine reference"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the view").click()
    assert download.value.path().read_bytes().startswith(b"\xff\xd8")
    assert not serious_faults(page)
    assert page.evaluate(STORED) == []

    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "New procedure").click()
    expect(row(page)).to_have_count(0)
    expect(page.get_by_label("Patient ID")).to_have_value("")


def test_while_the_service_is_away_no_answer_is_shown_and_nothing_is_lost(proxied, proxy):
    proxied.expected += ["net::ERR_", "WebSocket connection"]
    start_camera(proxied)
    await_pictures(proxied)
    proxy.process.send_signal(signal.SIGSTOP)
    expect(held(proxied)).to_contain_text("No answer yet")
    expect(proxied.locator("#outline polygon")).to_have_count(0)
    proxy.stop()
    expect(held(proxied)).to_contain_text("No connection")
    proxied.keyboard.press("PageDown")
    expect(row(proxied).first).to_contain_text("Cystine")
    proxy.start()
    expect(held(proxied)).to_contain_text("Cystine")
    with proxied.expect_response("**/theatre/report*") as report:
        button(proxied, "End").click()
    case = report.value.json()
    assert case["sightings"][0]["start"] < 2.5
    expect(row(proxied)).to_have_count(len(case["sightings"]) + 1)


def test_a_video_that_ends_leads_to_its_report(page, recording):
    play(page, recording)
    expect(held(page)).to_contain_text("Cystine")
    page.locator("video").evaluate("(video) => { video.currentTime = 59.5; }")
    expect(answer(page)).to_contain_text("Cystine")
    expect(button(page, "Go on filming")).to_be_hidden()


def test_a_video_that_is_damaged_or_cut_short_does_not_stop_in_silence(
    page, recording, cut_recording, tmp_path
):
    path = tmp_path / "damaged.mp4"
    options = "-t 30 -vf scale=160:90 -c:v libx264 -threads 1 -g 1 -pix_fmt yuv420p -movflags faststart"
    ffmpeg = program("ffmpeg", "ffmpeg")
    subprocess.run([ffmpeg, "-v", "error", "-i", recording, *options.split(), path], check=True)
    whole = path.read_bytes()
    path.write_bytes(whole[: 3 * len(whole) // 4].ljust(len(whole), b"\0"))
    play(page, cut_recording)
    expect(page.locator("main")).to_contain_text(
        re.compile("cut short|This case")
    )  # if its one frame was seen
    page.on("dialog", lambda dialog: dialog.accept())
    play(page, path)
    page.wait_for_function("() => document.querySelector('video')?.currentTime")
    page.locator("video").evaluate("(video) => { video.currentTime = 28; }")
    expect(page.locator("#problem")).to_contain_text("The video is damaged")


def test_a_picture_that_freezes_loses_its_answer(page):
    start_camera(page)
    page.locator("video").evaluate("(video) => video.pause()")
    expect(held(page)).to_contain_text("The video is not moving")
    expect(row(page)).to_contain_text("Cystine")


def test_a_source_that_cannot_be_used_is_named(page):
    play(page, file("clip.mp4", b"no video"))
    expect(page.locator("#problem")).to_contain_text("cannot play this file")
    page.context.grant_permissions([])
    button(page, "Start the camera").click()
    expect(page.locator("#problem")).to_contain_text("may not use cameras")
    assert not serious_faults(page)
