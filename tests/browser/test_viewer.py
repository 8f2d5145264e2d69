"""Each way in, each kind of answer, and each way out."""

import base64
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import await_pictures, serious_faults, watched
from browser.steps import (
    answer,
    button,
    choose,
    examine,
    file,
    pdf_text,
    printed,
    roi_in,
    saved,
    saved_result,
    squeezed,
)
from lithoscope.result import DEMO_NOTICE, DESCRIPTORS
from lithoscope.stones import STONES
from lithoscope_training.phantoms.scene import MASK_VALUES, render
from support.dicoms import dataset, to_bytes
from support.pictures import encode, phantom, write_video
from support.server import TINY, serving


def named(page):
    return answer(page).get_by_role("heading", level=2)


def evidence(page):
    return page.get_by_role("region", name="Evidence", exact=True)


def test_one_click_gives_a_result_under_the_demo_warning(viewer):
    expect(button(viewer, "Weddellite phantom")).to_be_visible()
    assert not serious_faults(viewer)
    button(viewer, "Weddellite phantom").click()
    expect(named(viewer)).to_have_text("Weddellite type IIa")
    expect(evidence(viewer)).to_contain_text("Weddellite reference")
    assert not serious_faults(viewer)
    viewer.set_viewport_size({"width": 820, "height": 500})
    expect(viewer.get_by_text("Weddellite scores")).to_be_hidden()
    evidence(viewer).get_by_text("Details").click()
    viewer.get_by_text("Weddellite scores").scroll_into_view_if_needed()
    expect(viewer.locator("#demo")).to_be_in_viewport(ratio=1)


def test_a_jpeg_shows_the_services_numbers_for_the_leader_and_the_runner_up(viewer, client, jpeg):
    result = client.post("/classify?descriptors=all&overlays=none", content=jpeg["buffer"]).json()
    examine(viewer, jpeg)
    expect(named(viewer)).to_contain_text(result["prediction"]["name"])
    for rank, score in enumerate(result["classes"][:2]):
        label = score["label"]
        own = [entry for entry in result["prototypes"] if entry["label"] == label]
        entry = sorted(own, key=lambda entry: -entry["contributions"][label])[1]
        viewer.get_by_role("radiogroup", name="Type").get_by_role("radio").nth(rank).check()
        viewer.get_by_role("radio", name=f"reference {entry['id'].split('-')[1]}").check()
        expect(evidence(viewer)).to_contain_text(entry["sentence"])
        expect(viewer.locator("#stage .mark.chosen")).to_have_attribute("data-id", entry["id"])
        shown = evidence(viewer).locator(".facts dd, .bars .number").all_text_contents()
        pair = entry["descriptors"]
        numbers = [entry["contributions"][label], entry["similarity"], pair["agreement"]]
        numbers += [pair[kind][name] for name in DESCRIPTORS for kind in ("local", "global")]
        assert [float(text.split()[-1].replace("−", "-")) for text in shown] == pytest.approx(
            numbers, abs=0.006
        )
        source = evidence(viewer).get_by_alt_text("The reference case")
        assert pixels_of(source) == viewer.evaluate(_PIXELS_AT, entry["image_url"])
    expect(evidence(viewer)).to_contain_text(f"scores {score['logit']:.2f}, against".replace("-", "−"))


_DRAW = """(image) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 32 });
    canvas.getContext("2d").drawImage(image, 0, 0);
    return canvas.toDataURL();
}"""
_PIXELS_AT = f"async (url) => ({_DRAW})(await createImageBitmap(await (await fetch(url)).blob()))"


def pixels_of(image):
    return image.evaluate(f"async (image) => (await image.decode(), ({_DRAW})(image))")


def test_the_sheet_the_json_and_the_services_pdf_are_given_out(viewer, client, jpeg):
    examine(viewer, jpeg)
    result = saved_result(viewer)
    assert result == client.post("/classify?overlays=none", content=jpeg["buffer"]).json()
    assert saved(viewer, "Save sheet") == client.post("/classify?format=png", content=jpeg["buffer"]).content
    text = printed(viewer)
    for part in (DEMO_NOTICE, result["model"]["id"], result["prototypes"][0]["sentence"]):
        assert squeezed(part) in text
    pdf = client.post("/classify?format=pdf", content=jpeg["buffer"]).content
    assert text == pdf_text(pdf) == printed(viewer, lambda page: page.keyboard.press("Control+p"))
    viewer.evaluate("Object.defineProperty(navigator, 'pdfViewerEnabled', { value: false })")
    with viewer.expect_download() as download:
        button(viewer, "Print report").click()
    assert pdf_text(download.value.path().read_bytes()) == text
    button(viewer, "Start").click()
    expect(viewer.locator("iframe")).to_have_count(0)


def test_the_formats_to_save_are_in_a_menu(viewer, jpeg):
    examine(viewer, jpeg)
    offered, menu = viewer.locator("#record").get_by_role("button"), viewer.locator("#save summary")
    expect(offered).to_have_text(["Patient and procedure", "Copy the note", "Print report"])
    for close in (lambda: button(viewer, "Save FHIR").press("Escape"), answer(viewer).click):
        menu.press("Enter")
        expect(offered).to_have_count(9)
        assert not serious_faults(viewer)
        close()
        expect(offered).to_have_count(3)


def test_what_is_over_a_limit_is_refused_before_it_is_sent(window, tmp_path, jpeg):
    limits = {"IMAGE_BYTES": 10**6, "CASE_BYTES": 15 * 10**5, "VIDEO_BYTES": 2 * 10**6, "CASE_FILES": 4}
    env = {f"LITHOSCOPE_MAX_{name}": str(value) for name, value in limits.items()}

    def of(kind, size, count=1):
        return [{"name": f"part{n}", "mimeType": kind, "buffer": bytes(size)} for n in range(count)]

    with (
        serving(tmp_path / "log", "--model", TINY, env=env) as client,
        watched(window, f"http://127.0.0.1:{client.base_url.port}/") as page,
    ):
        page.goto(page.base)
        sent = []
        page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
        for files, cause in (
            (of("image/png", 9, 5), "These are 5 files, and the service takes at most 4."),
            (of("image/png", 1_100_000), "“part0” is 1.1 MB, and the service takes at most 1 MB."),
            (of("image/png", 800_000, 2), "The pictures come to 1.6 MB"),
            (of("video/mp4", 1_100_000, 2), "The videos come to 2.2 MB"),
            (of("application/dicom", 1_900_000, 2), "The files come to 3.8 MB"),
        ):
            choose(page, *files)
            expect(page.locator("#problem")).to_contain_text(cause)
        assert sent == []
        examine(page, jpeg, *of("video/mp4", 9, 3))


def test_a_recorders_parts_are_sent_in_their_order(viewer):
    dark = encode(np.zeros((64, 64, 3), np.uint8))
    examine(viewer, *(file(name, dark) for name in ("part1.png", "z.png", "part10.png", "part2.png")))
    names = [entry["file"] for entry in saved_result(viewer)["frames"]]
    assert names == ["part1.png", "z.png", "part2.png", "part10.png"]


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_frame_can_be_dropped_or_pasted(viewer, jpeg, event):
    viewer.evaluate(
        """([type, content]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(atob(content), (one) => one.charCodeAt())], "given"));
            const options = { dataTransfer: data, clipboardData: data, bubbles: true, cancelable: true };
            document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
        }""",
        [event, base64.b64encode(jpeg["buffer"]).decode()],
    )
    expect(named(viewer)).to_contain_text("Cystine")


def test_a_dicom_file_is_shown_with_its_patient_and_its_name_is_not_sent(viewer, frame):
    with viewer.expect_response("**/classify/case") as reply:
        examine(viewer, file("Doe.dcm", to_bytes(dataset(frame))))
    expect(named(viewer)).to_contain_text("Cystine")
    expect(viewer.locator("#stage").get_by_role("img", name="The frame")).to_be_visible()
    expect(viewer.locator("#identified")).to_contain_text("TEST-1")
    expect(viewer.locator("#identified")).to_be_in_viewport()
    assert [entry["file"] for entry in reply.value.json()["frames"]] == ["0"]
    examine(viewer, file("next.png", encode(frame)))
    assert "TEST-1" not in viewer.content()


def test_a_video_is_a_strip_in_which_any_frame_opens(viewer, video):
    examine(viewer, video)
    expect(answer(viewer)).to_contain_text("2 of 3 frames counted")
    strip = viewer.get_by_role("region", name="Frames of the case")
    expect(strip).to_contain_text("2 of 3 frames counted")
    expect(strip.locator("img")).to_have_count(3)
    expect(strip.get_by_role("radio", name="counted ✓ Cystine")).to_be_checked()
    assert not serious_faults(viewer)
    strip.get_by_role("radio", name="counted ✓ counted").check()
    strip.get_by_role("radio", name="Frame 0 did not count").check()
    expect(evidence(viewer)).to_contain_text("This frame alone: Rejected")
    expect(named(viewer)).to_contain_text("Cystine")
    strip.get_by_role("checkbox").check()
    expect(strip.get_by_role("radio")).to_have_count(1)


def test_several_views_are_one_case_in_which_a_broken_file_is_named(viewer, jpeg):
    other = file(jpeg["name"], encode(phantom(["CYS"], 2).frame, "JPEG", quality=95))
    examine(viewer, jpeg, file("notes.txt", b"no picture"), other)
    expect(answer(viewer)).to_contain_text("2 of 3 frames counted")
    expect(viewer.locator("#unread")).to_contain_text("notes.txt: ")
    expect(viewer.get_by_role("radio", name="notes.txt")).to_be_disabled()
    assert [entry["file"] for entry in saved_result(viewer)["frames"]] == [
        "stone.jpg",
        "notes.txt",
        "stone.jpg",
    ]
    assert "Thisframealone:Cystine" in printed(viewer)


def test_a_video_that_is_cut_short_says_how_much_was_read(viewer, frame, tmp_path):
    whole = write_video(tmp_path / "clip.avi", [frame] * 3, "MJPG", rate=2).read_bytes()
    examine(viewer, file("clip.avi", whole[: len(whole) // 2]))
    message = saved_result(viewer)["frames"][-1]["error"]["message"]
    strip = viewer.get_by_role("region", name="Frames of the case")
    expect(strip).to_contain_text(message)
    expect(strip).not_to_contain_text("unreadable")
    assert squeezed(message) in printed(viewer)


def test_a_rejection_names_no_type_and_says_what_to_try(viewer):
    button(viewer, "No stone phantom").click()
    expect(named(viewer)).to_contain_text("Rejected")
    expect(answer(viewer)).to_contain_text(saved_result(viewer)["reasons"][0]["message"])
    expect(answer(viewer)).not_to_contain_text("%")
    expect(viewer.get_by_role("radio")).to_have_count(0)
    assert not serious_faults(viewer)


def test_a_mixed_stone_is_an_answer_that_shows_where_each_type_is(viewer):
    button(viewer, "Two types phantom").click()
    expect(named(viewer)).to_have_text(re.compile("^(Whewellite with uric acid|Uric acid with whewellite)$"))
    expect(answer(viewer).get_by_role("list", name="Probabilities")).to_have_count(0)
    for name in ("Whewellite", "Uric acid"):
        expect(viewer.locator("#stage .part", has_text=name)).to_be_visible()
    assert not serious_faults(viewer)
    assert "".join(named(viewer).inner_text().split()) in printed(viewer)


@pytest.mark.parametrize(("seed", "kind", "number"), [(11, 0, 2), (11, 4, 2), (12, 4, 0), (12, 4, 3)])
def test_each_types_name_stands_by_its_own_part_of_a_mixed_stone(viewer, seed, kind, number):
    labels = [STONES[kind].label, STONES[(kind + 1 + number) % len(STONES)].label]
    frame, mask = render(np.random.default_rng([seed, kind, number, 1]), labels)
    examine(viewer, file("mixed.png", encode(frame)))
    viewer.get_by_role("checkbox", name="Whole picture").check()
    pane, (rows, columns) = viewer.locator("#stage .pane").bounding_box(), np.nonzero(mask)
    scale = mask.shape[1] / pane["width"]
    for label, value in zip(labels, MASK_VALUES, strict=True):
        tag = viewer.locator(f"#stage .part[data-label={label}] .tag").first.bounding_box()
        x, y = (
            scale * (tag[at] + tag[size] / 2 - pane[at]) for at, size in (("x", "width"), ("y", "height"))
        )
        nearest = np.argmin(np.hypot(columns - x, rows - y))
        assert mask[rows[nearest], columns[nearest]] == value


def test_a_bad_file_gets_its_cause_and_removes_the_last_answer(viewer, client, jpeg):
    viewer.expected += ["status of 415"]
    examine(viewer, jpeg)
    choose(viewer, file("stone.jpg", b"no picture"))
    cause = client.post("/classify", content=b"no picture").json()["detail"]
    expect(viewer.get_by_role("alert")).to_contain_text(cause)
    expect(answer(viewer)).to_be_hidden()
    expect(button(viewer, "Try again")).to_have_count(0)
    assert not serious_faults(viewer)


def test_a_service_that_is_down_is_named_and_can_be_tried_again(proxied, proxy, jpeg):
    proxied.expected += ["net::ERR_"]
    proxied.goto(proxied.base)
    expect(button(proxied, "No stone phantom")).to_be_visible()
    await_pictures(proxied)
    proxy.stop()
    choose(proxied, jpeg)
    expect(proxied.get_by_role("alert")).to_contain_text("The service cannot be reached")
    proxy.start()
    button(proxied, "Try again").click()
    expect(named(proxied)).to_contain_text("Cystine")
    expect(proxied.locator("#problem")).to_be_empty()


def test_a_cancelled_upload_leads_back_to_the_start(viewer, jpeg):
    held = []
    viewer.route("**/classify/case", lambda route: held.append(route))
    with viewer.expect_request("**/classify/case"):
        choose(viewer, jpeg)
    with viewer.expect_event("requestfailed"):
        button(viewer, "Cancel").click()
    expect(button(viewer, "Choose files")).to_be_focused()
    expect(viewer.locator("#problem")).to_be_empty()
    for route in held:
        route.abort()


def test_the_keyboard_alone_reaches_a_result_its_evidence_and_a_region(viewer):
    def tab_to(target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(30):
            viewer.keyboard.press(key)
            if target.evaluate("(element) => element === document.activeElement"):
                return
        pytest.fail(f"{key} never reaches {target}")

    press = viewer.keyboard.press
    tab_to(button(viewer, "Cystine phantom"))
    press("Enter")
    expect(answer(viewer)).to_be_focused()
    tab_to(viewer.get_by_role("slider", name="Heatmap"))
    press("Home")
    expect(viewer.locator("#stage .heat")).to_have_css("opacity", "0")
    tab_to(viewer.get_by_role("radio", name=re.compile("^A ")))
    press("ArrowRight")
    expect(viewer.locator("#stage .mark.chosen")).to_have_text("B")
    tab_to(viewer.get_by_role("radio", name="Why Cystine?"), "Shift+Tab")
    press("ArrowRight")
    expect(evidence(viewer)).to_contain_text("for Cystine.")

    tab_to(button(viewer, "Draw a region"), "Shift+Tab")
    regions = []
    for keys in ([], ["ArrowLeft", "Shift+ArrowDown"]):
        with viewer.expect_response("**/classify?*roi=*") as reply:
            for key in ("Enter", *keys, "Enter"):
                press(key)
        regions.append([int(number) for number in roi_in(reply.value.url).split(",")])
        expect(button(viewer, "Cancel")).to_be_hidden()
    left, top, width, height = (after - before for before, after in zip(*regions, strict=True))
    assert (top, width) == (0, 0)
    assert -left == height > 0
    tab_to(button(viewer, "Clear the region"))
    press("Enter")
    expect(answer(viewer)).to_contain_text("This frame")
    expect(button(viewer, "Draw a region")).to_be_focused()
