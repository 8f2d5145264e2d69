"""A video's timeline, its sightings and its stretches, and what is copied and saved of them."""

import io
import json
import math
import re
import subprocess

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from browser.chromium import serious_faults
from browser.steps import answer, button, examine, file, link, printed, saved, saved_result, squeezed
from lithoscope.result import DEMO_NOTICE
from lithoscope.wording.phrases import clock
from support.needs import program
from support.pictures import phantom, write_video

PHONE = {"width": 360, "height": 740}
NAME = "Testpatient <b>Żółć</b>"


def view(label):
    return cv2.resize(phantom([label], 1).frame, (854, 480), interpolation=cv2.INTER_AREA)


def clip(path, codec, *parts):
    """A frame a second. Each part is a type, or None for darkness, and its seconds."""
    frames = [view(label or "CYS") * bool(label) for label, seconds in parts for _ in range(seconds)]
    return file(path.name, write_video(path, frames, codec, rate=1).read_bytes())


@pytest.fixture(scope="module")
def procedure(tmp_path_factory):
    path = tmp_path_factory.mktemp("procedure") / "procedure.webm"
    return clip(path, "VP80", ("CYS", 3), (None, 6), ("UA", 3), (None, 3))


@pytest.fixture(scope="module")
def case(client, procedure):
    """The service's answer for it, which most tests need not wait for again."""
    return client.post("/classify/case", content=procedure["buffer"]).json()


def sighting(page):
    return page.get_by_role("region", name="The open sighting")


def listed(page):
    return page.get_by_role("list", name="Sightings").get_by_role("button")


def timeline(page):
    return page.get_by_role("slider", name="Timeline")


def point(page, share):
    timeline(page).scroll_into_view_if_needed()
    box = timeline(page).bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def uploads(page):
    """From now on, the addresses to which whole files are sent."""
    sent = []
    page.on("request", lambda r: ("/classify/case" in r.url or "/frames" in r.url) and sent.append(r.url))
    return sent


def test_each_type_of_a_mixed_case_leads_to_its_own_frame_and_reference(viewer, procedure, case):
    viewer.route("**/classify/case", lambda route: route.fulfill(json=case))
    examine(viewer, procedure)
    expect(answer(viewer)).to_contain_text(re.compile("Cystine with uric acid|Uric acid with cystine"))
    expect(answer(viewer)).to_contain_text("Only later did uric acid appear")
    for name, number in (("Uric acid", 2), ("Cystine", 1)):
        button(viewer, f"Show {name}").click()
        expect(viewer.locator("#evidence figcaption a")).to_contain_text(f"{name} reference")
        expect(viewer.get_by_role("radio", name=f"Why {name}?")).to_be_focused()
        expect(sighting(viewer)).to_contain_text(f"Sighting {number}")
    assert not serious_faults(viewer)


def test_from_a_video_to_its_timeline_a_sighting_the_copied_note_and_the_pdf(viewer, client, procedure):
    viewer.context.grant_permissions(["clipboard-read", "clipboard-write"])
    sent, video = uploads(viewer), viewer.locator("video")
    examine(viewer, procedure)
    expect(listed(viewer)).to_contain_text(["0:00 to 0:03 ✓ Cystine", "0:09 to 0:12 ✓ Uric acid"])
    expect(answer(viewer)).to_contain_text("This case")
    listed(viewer).first.press("Enter")
    expect(sighting(viewer).get_by_role("heading")).to_contain_text("Cystine")
    viewer.mouse.click(*point(viewer, 0.7))
    viewer.wait_for_function("() => document.querySelector('video').currentTime > 9.5")
    expect(viewer.locator("#evidence")).to_contain_text("This frame alone: Uric acid")
    expect(listed(viewer).last).to_have_attribute("aria-current", "true")
    result = saved_result(viewer)
    summary, best = result["summary"], result["frames"][result["sightings"][1]["shown"]]
    for part in ("name", "span", "title", "record"):
        expect(sighting(viewer)).to_contain_text(summary["sightings"][1][part])
    expect(video).to_have_js_property("paused", True)
    expect(video).to_have_js_property("currentTime", best["time"])

    button(viewer, "Patient and procedure").click()
    viewer.get_by_label("Patient", exact=True).fill(NAME)
    viewer.get_by_label("Date").fill("14 March 2026")
    button(viewer, "Copy the note").click()
    expect(viewer.locator("#note")).to_contain_text("The note is copied.")
    note = viewer.evaluate("navigator.clipboard.readText()")
    assert len(sent) == 2, "once for the answer and once for its frames"
    assert not serious_faults(viewer)
    pages = PdfReader(io.BytesIO(saved(viewer, "Save PDF"))).pages

    assert len(pages) == 1, "the open frame is a sighting's, so it is not added again"
    body = {"files": {"file": procedure["buffer"]}, "data": {"patient_name": NAME, "date": "2026-03-14"}}
    assert note == client.post("/classify/case?format=text", **body).text.strip()
    wanted = [NAME, "2026-03-14", DEMO_NOTICE, summary["model"], summary["sightings_note"]]
    wanted += [words[part] for words in summary["sightings"] for part in ("span", "title")]
    outputs = note, "".join(page.extract_text() for page in pages), printed(viewer)
    for text in outputs:
        assert [part for part in wanted if squeezed(part) not in squeezed(text)] == []


def test_a_region_on_a_videos_frame_is_in_the_note(viewer, procedure, case):
    viewer.route("**/classify/case", lambda route: route.fulfill(json=case))
    examine(viewer, procedure)
    button(viewer, "Draw a region").click()
    button(viewer, "Classify the region").click()
    expect(button(viewer, "Clear the region")).to_be_visible()
    button(viewer, "Copy the note").click()
    note, region = viewer.get_by_role("textbox", name="The note"), saved_result(viewer)["shown"]["result"]
    assert region["roi"]
    for part in (*case["summary"]["note"], region["summary"]["alone"], *region["summary"]["statements"]):
        expect(note).to_contain_text(part)


def test_the_page_gives_a_time_as_the_summary_does(viewer):
    times = np.random.default_rng(0).uniform(0, 7200, 200).tolist()
    script = "async (times) => times.map((await import('./static/js/viewer/clock.js')).clock)"
    assert viewer.evaluate(script, times) == [clock(time) for time in times]


def test_a_stretch_is_marked_asked_about_saved_and_left(viewer, procedure, case):
    viewer.route("**/classify/case", lambda route: route.fulfill(json=case))
    viewer.set_viewport_size(PHONE)
    examine(viewer, procedure)
    whole = answer(viewer).inner_text()
    start, end = (viewer.get_by_label(name, exact=True) for name in ("From", "To"))
    viewer.mouse.move(*point(viewer, 0.4))
    viewer.mouse.down()
    viewer.mouse.move(*point(viewer, 0.2), steps=2)
    viewer.mouse.up()
    assert (start.input_value(), end.input_value()) == ("0:03", "0:06")
    for key in ("End", "PageDown", "PageDown", "PageDown", "PageDown", "ArrowLeft"):
        timeline(viewer).press(key)
    button(viewer, "Start here").click()
    expect(start).to_have_value("0:08")
    end.press("Enter")
    expect(end).to_have_accessible_description("The end must come after the start.")
    end.fill("13")
    end.press("Enter")

    expect(answer(viewer)).to_contain_text("This stretch looks most likeUric acid")
    expect(listed(viewer)).to_contain_text(["0:09 to 0:12"])
    assert saved_result(viewer)["stretch"] == {"start": 8, "end": 13}
    assert viewer.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert not serious_faults(viewer)
    viewer.evaluate("delete Navigator.prototype.clipboard")  # as on plain HTTP
    button(viewer, "Copy the note").click()
    expect(viewer.get_by_role("textbox", name="The note")).to_be_focused()
    selected = viewer.evaluate("String(getSelection())")
    resources = [entry["resource"] for entry in json.loads(saved(viewer, "Save FHIR"))["entry"]]
    (report,) = (one for one in resources if one["resourceType"] == "DiagnosticReport")
    for text in (selected, report["conclusion"]):
        assert (squeezed("Only 0:08 to 0:13") in squeezed(text), "0:00" in text) == (True, False)
    on_paper = printed(viewer)  # whose timeline starts at 0:00
    assert (squeezed("Only 0:08 to 0:13") in on_paper, squeezed("0:00 to") in on_paper) == (True, False)

    sent = uploads(viewer)
    button(viewer, "Back to the whole case").click()
    expect(listed(viewer)).to_have_count(2)
    expect(viewer.locator("#note")).to_be_hidden()
    listed(viewer).first.click()
    link(viewer, "Model card").click()
    assert viewer.locator("video").evaluate("(video) => video.paused")
    viewer.evaluate("history.back()")
    expect(sighting(viewer)).to_contain_text("Cystine")
    assert (answer(viewer).inner_text(), sent) == (whole, [])


def test_of_two_videos_one_that_cannot_be_played_is_shown_as_frames(viewer, tmp_path):
    first = clip(tmp_path / "first.webm", "VP80", ("CYS", 3))
    examine(viewer, first, clip(tmp_path / "second.avi", "MJPG", (None, 2), ("UA", 3)))
    listed(viewer).last.click()
    recording = viewer.get_by_role("region", name="Recording")
    expect(recording).to_contain_text("The browser cannot play this video")
    expect(recording.get_by_alt_text("The frame at 0:02")).to_be_visible()
    expect(sighting(viewer)).to_contain_text("0:02 to 0:05 of file 2")
    for key, time in (("ArrowRight", "0:03"), ("Enter", "0:02"), ("ArrowLeft", "0:01")):
        timeline(viewer).press(key)
        expect(recording.get_by_alt_text(f"The frame at {time}")).to_be_visible()
    viewer.get_by_text("Mark a stretch").click()
    button(viewer, "End here").click()
    button(viewer, "Ask about this stretch").click()
    expect(viewer.locator("#subject")).to_have_text("second.avi")
    expect(recording).to_contain_text("No sightings.")
    expect(sighting(viewer)).to_be_hidden()
    button(viewer, "Back to the whole case").click()
    viewer.get_by_label("Which video").select_option(index=0)
    expect(viewer.locator("video")).to_have_js_property("duration", 3)
    expect(recording).not_to_contain_text("cannot play")


def test_a_video_whose_clock_starts_late_is_not_played_at_the_wrong_moment(viewer, procedure, case, tmp_path):
    path = tmp_path / "part.webm"
    options = "-v error -i - -c copy -output_ts_offset 20"
    command = [program("ffmpeg", "ffmpeg"), *options.split(), path]
    subprocess.run(command, input=procedure["buffer"], check=True)
    viewer.route("**/classify/case", lambda route: route.fulfill(json=case))
    examine(viewer, path)
    expect(viewer.locator("#player-note")).to_contain_text("does not start at zero")
    listed(viewer).last.click()
    expect(viewer.get_by_alt_text("The frame at 0:09")).to_be_visible()


def test_a_sighting_that_is_a_line_on_an_hours_timeline_opens_by_a_tap_beside_it(viewer, procedure, case):
    hour = case | {"recordings": [case["recordings"][0] | {"duration": 3600}]}
    hour["sightings"] = [case["sightings"][0], case["sightings"][1] | {"start": 1800, "end": 1803}]
    viewer.route("**/classify/case", lambda route: route.fulfill(json=hour))
    examine(viewer, procedure)
    for share, name in ((0.015, "Sighting 1"), (0.485, "Sighting 2")):
        viewer.mouse.click(*point(viewer, share))
        expect(sighting(viewer)).to_contain_text(name)
        expect(timeline(viewer).locator(".open")).to_be_visible()


def test_a_time_is_read_as_it_is_written_or_typed(viewer):
    tenths = np.random.default_rng(0).integers(6 * 36000, size=200).tolist()
    typed = {" 1 : 05 ": 65, "65": 65, "1:05,5": 65.5, "90:00": 5400, "\uff11\uff1a\uff10\uff15": 65}
    typed |= {"61.5 s": 61.5, "61S": 61, ",5": 0.5}
    faulty = ["1:60", "-5", "1e3", "1:", "1:2:3:4", "soon", "s", "."]
    script = """async ([tenths, texts]) => {
        const { fineClock, secondsIn } = await import('./static/js/viewer/clock.js');
        return [tenths.map((one) => 10 * secondsIn(fineClock(one / 10))), texts.map(secondsIn)];
    }"""
    again, read = viewer.evaluate(script, [tenths, [*typed, *faulty]])
    assert again == pytest.approx(tenths)
    assert read == pytest.approx([*typed.values(), *[math.nan] * len(faulty)], nan_ok=True)
