"""The review page in Chromium."""

# ruff: noqa: F811

import errno
import itertools
import random
import re
import shutil
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import cv2
import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from browser.chromium import TABLET, serious_faults
from browser.reviewing import (
    await_command,
    blank_region,
    check_for_text,
    click_at,
    drag,
    go_to,
    on_screen,
    press,
    reviewing,
    shown_frame,
)
from browser.toy_review import (  # noqa: F401
    FRAMES,
    HEIGHT,
    WIDTH,
    api,
    centre,
    dice,
    encoder,
    fresh,
    manifest,
    mark_truly,
    mask,
    page,
    proposed,
    review,
    served,
    states,
    tab,
    truth,
    versions,
    window,
)
from lithoscope.errors import LithoscopeError
from lithoscope_training.cli.review import _listen
from lithoscope_training.cli.review import review as review_command
from lithoscope_training.cli.train import train
from lithoscope_training.cohort.store import read_records
from lithoscope_training.data.masks import read_mask
from lithoscope_training.review.app import router
from lithoscope_training.review.frames import State, state_of
from lithoscope_training.review.status import status
from support.burned_in import LEGIBLE, burn, likeness
from support.server import wait_until


def test_a_few_clicks_cover_every_type_and_bring_proposals_for_the_rest(page, review):
    folder = review.cohort.folder
    with pytest.raises(LithoscopeError, match=r"54 of .* not been reviewed.*lithoscope review"):
        train(folder, out=folder.parent / "model")
    seen = []
    while len(states(review, State.STONE)) < 5:
        seen.append(shown_frame(page))
        if at := centre(seen[-1]):
            click_at(page, *at)
        page.keyboard.press("a" if at else "n")
    shown_frame(page)
    assert len(seen) <= 9  # at random, it would be 15
    assert {review.cohort.records.type_of(review.frame(key)) for key in seen if centre(key)} == {"WW", "UA"}
    expect(page.locator("#frame-state")).to_contain_text("Proposed")
    assert not serious_faults(page)
    right = 0
    while right < 2:  # as the page advises
        seen.append(shown_frame(page))
        at, proposed = centre(seen[-1]), page.locator("#frame-state").inner_text() == "Proposed: stone"
        right = right + 1 if bool(at) == proposed else 0
        if at and not proposed:
            click_at(page, *at)
        page.keyboard.press("a" if at or right else "n")
    shown_frame(page)
    assert len(seen) <= 14
    own = {key: review.frame(key) for key in seen}

    go_to(page, "Blank")
    check_for_text(page)
    await_command(page)
    expect(page.locator("#command")).to_have_text(f"lithoscope train {folder} --out model")
    expect(page.get_by_role("row", name="Uric acid").get_by_role("cell")).to_contain_text(
        ["3", "3", "0", "9"]
    )
    expect(page.locator("#lacking")).to_contain_text("about 14 patients")
    assert not serious_faults(page)
    rows = manifest(folder)
    for key, frame in review.cohort.records.frames.items():
        row = rows[frame.picture]
        assert frame == own.get(key, frame)
        assert (row["label"] == "no_stone", row["mask_confirmed"] == "yes") == (not centre(key), key in own)
        assert not centre(key) or dice(read_mask(folder / row["mask"]), truth(key)) > 0.75
    assert page.evaluate("Object.keys({ ...localStorage, ...sessionStorage }) + document.cookie") == "author"


def test_the_brush_corrects_a_mask_and_each_stroke_can_be_undone(page, review):
    key, canvas = "recording-0-1", page.locator("#frame")
    page.goto(f"{page.address}#mark/{key}")
    expect(canvas).to_have_attribute("data-frame", key)
    shown_frame(page)
    click_at(page, *centre(key))
    clicked = mask(review, key)
    page.keyboard.press("3")
    drag(page, canvas, (0.8, 0.1), (0.9, 0.1))
    brushed = wait_until(lambda: (now := mask(review, key))[16, 170] and [now], "the stroke")[0]
    assert (brushed >= clicked).all()
    assert (brushed & ~clicked).sum() == pytest.approx(
        20 * 13 + 133, rel=0.2
    )  # 13 pixels wide, with round ends

    page.keyboard.press("4")
    page.mouse.move(0, 0)
    canvas.focus()
    for name in ("ArrowLeft", "Space"):  # the pointer starts in the middle
        page.keyboard.press(name)
    wait_until(lambda: not mask(review, key)[80, 93], "the eraser")
    assert clicked[80, 93]
    for before in (brushed, clicked):
        page.keyboard.press("Control+z")
        wait_until(lambda before=before: (mask(review, key) == before).all(), "undo")
    page.keyboard.press("z")
    expect(page.locator("#frame-state")).to_have_text("Not yet reviewed")


def test_the_grid_accepts_drops_and_relabels_many_frames_by_keyboard(proposed, page):
    review, options = proposed, page.get_by_role("listbox").get_by_role("option")
    go_to(page, "Check")
    expect(options).to_have_count(12)
    keys = [option.get_attribute("data-frame") for option in options.all()]
    doubts = [review.proposals.doubt(key) for key in keys]
    assert doubts == sorted(doubts, reverse=True) != sorted(doubts)
    options.first.focus()
    for name in ("Space", "Shift+ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(name)
    assert not serious_faults(page)
    page.keyboard.press("d")
    expect(options).to_have_count(9)
    assert states(review, State.DROPPED) == set(keys[:3])
    assert len(manifest(review.cohort.folder)) == 51
    page.keyboard.press("p")
    page.keyboard.press("a")
    expect(options).to_have_count(0)
    assert states(review, State.STONE) >= set(keys[3:])
    page.keyboard.press("z")
    expect(options).to_have_count(9)

    page.get_by_role("combobox", name="Show").select_option("All frames")
    expect(page.locator("#range")).to_have_text("1–48 of 54")
    press(page, "Next")
    expect(options).to_have_count(6)
    press(page, "Select all 54")
    press(page, "Change type")
    page.get_by_role("dialog").get_by_role("combobox").select_option("Struvite")
    page.get_by_role("button", name="Change", exact=True).click()
    expect(options.last).to_contain_text("Struvite")
    assert {row["label"] for row in manifest(review.cohort.folder).values()} == {
        "MAP",
        "no_stone",
    }  # no subtype
    press(page, "Undo")
    expect(options.last).not_to_contain_text("Struvite")
    page.get_by_role("combobox", name="Type").select_option("Uric acid")
    expect(options).to_have_count(27)
    page.get_by_role("combobox", name="Procedure").select_option("procedure-4")
    expect(options).to_have_count(FRAMES)


def test_accepting_confirms_the_mask_that_was_shown_even_if_a_newer_one_is_proposed(proposed):
    key, cohort = "recording-2-4", proposed.cohort
    shown, version = proposed.frame(key).mask, proposed.show(key)["version"]
    cohort.change({key: {"mask": "", "no_stone": True}})
    proposed.act("accept", {key: version})
    assert (state_of(proposed.frame(key)), proposed.frame(key).mask) == (State.STONE, shown)


def test_a_proposal_that_was_begun_before_a_mark_does_not_replace_it(proposed):
    keys = ["recording-2-4", "recording-2-7", "recording-3-4"]
    proposed.act("no_stone", versions(proposed, keys[0]))
    proposed.act("drop", versions(proposed, keys[1]))
    proposed.cohort.change({key: {"mask": "", "no_stone": True} for key in keys[1:]})
    proposed.proposals.propose(keys, proposed.learner.fit())
    assert [bool(proposed.frame(key).mask) for key in keys] == [False, False, True]


def test_a_region_is_blanked_for_a_recording_or_a_device(page, review):
    def pictures():
        return {key: frame.picture for key, frame in review.cohort.records.frames.items()}

    found = {"scope": "recording-0", "edges": [5, 6, 25, 16], "automatic": True}
    review.cohort.commit({"blanks": {"found": found}})
    before = pictures()
    page.set_viewport_size(TABLET)
    go_to(page, "Blank")
    while not page.locator("#recording").get_attribute("data-frame").startswith("recording-0"):
        press(page, "Next(?! device)")
        expect(page.locator("#blank:not([aria-busy])")).to_be_visible()
    expect(page.locator("#regions")).to_have_text("Blanked automatically: 1 region")
    drag(page, page.locator("#recording"), (0.6, 0.75), (0.1, 0.125))
    blank_region(page, "Blank in this recording")
    expect(page.locator("#regions")).to_contain_text("in this recording: 100 × 100 at 20, 20")
    assert {key[:11] for key, picture in pictures().items() if picture != before[key]} == {"recording-0"}
    assert review.cohort.picture("recording-0-1")[50:90, 50:90].std(axis=(0, 1)).max() < 8
    assert not serious_faults(page)

    for name, value in {"Left": 150, "Top": 0, "Width": 30, "Height": 20}.items():
        page.get_by_label(name).fill(str(value))
    blank_region(page, r"Blank on this device \(6 recordings")
    press(page, "Next(?! device)")
    expect(page.locator("#regions")).to_have_text("Blanked by you, on this device: 30 × 20 at 150, 0")
    assert not set(pictures().values()) & set(before.values())


def test_a_lost_picture_is_reported_and_stops_nothing(fresh, encoder, tmp_path):
    folder = shutil.copytree(fresh, tmp_path / "cohort")
    lost = folder / next(iter(manifest(folder)))
    lost.write_bytes(b"")
    next(folder.glob(f"cache/*{lost.name}*")).unlink()
    with served(folder, encoder) as review, api(review) as client:
        wait_until(lambda: "cannot be read: 1." in client.get("status").text, "the report")
        assert client.get("next").json()["state"] == "unreviewed"
        client.post("actions", json={"action": "drop", "frames": versions(review, "recording-0-0")})
        assert "cannot be read" not in client.get("status").text


def test_the_summary_counts_a_subtype_with_its_component_and_names_types_in_words(review):
    review.act("relabel", versions(review, *(f"recording-0-{index}" for index in range(FRAMES))), "COM")
    review.act("relabel", versions(review, "recording-3-0"), "cystine")
    now = status(review)
    counts = {row["name"]: row["patients"] for row in now["types"]}
    assert counts == {"Whewellite": 3, "Uric acid": 3, "Cystine": 1}
    assert "Cystine counts as Other stone until it has 2 more patients." in now["lacking"]


def test_a_thumbnail_leaves_out_the_black_border(review):
    cohort, key = review.cohort, "recording-0-1"
    framed = np.pad(cohort.picture(key), ((8, 8), (96, 32), (0, 0)))
    stored = cohort.store_mask(np.pad(truth(key), ((8, 8), (96, 32))))
    cohort.commit({"frames": {key: {"picture": cohort.store_picture(key, framed), "mask": stored}}})
    query = {"version": review.show(key)["version"], "border": False}
    with api(review) as client:
        reply = client.get(f"frames/{key}/picture", params=query)
    blue, _, red = cv2.split(cv2.imdecode(np.frombuffer(reply.content, np.uint8), cv2.IMREAD_COLOR))
    assert blue.shape == pytest.approx((HEIGHT, WIDTH), abs=4)
    outline = np.argwhere(blue.astype(int) - red > 80)
    assert (outline.mean(axis=0) / blue.shape)[::-1] == pytest.approx(centre(key), abs=0.03)


def test_every_route_needs_the_token(review):
    paths = ["/", "/index.html", "/api/frames/x.js", "/main.js%3F/../api/status"]
    paths += [route.path.format(key="recording-0-0") for route in router.routes]
    assert "/api/frames/recording-0-0/picture" in paths
    order = {"action": "drop", "frames": versions(review, "recording-0-0")}
    with httpx.Client(base_url=review.base, trust_env=False) as client:
        for path, token in itertools.product(paths, (None, "", "é", review.address.partition("=")[2][:-1])):
            query = {"request": "a/1"} | ({} if token is None else {"token": token})
            assert client.get(path, params=query).status_code == 403
            assert client.post(path, params=query, json=order).status_code == 403
    assert not states(review, State.DROPPED)


def test_bad_requests_are_refused(review):
    with api(review) as client:
        for order in (
            {"action": "relabel", "frames": versions(review, "recording-0-0"), "label": "=1+1"},
            {"action": "accept", "frames": {"recording-0-0": "../../key.json-000-"}},
            {"action": "drop", "frames": {"x": "-000-"}},
        ):
            assert client.post("actions", json=order).status_code == 409
        assert "TEST PATIENT" not in client.post("actions", json={"action": "TEST PATIENT"}).text
        assert client.get("frames/recording-0-0/picture").headers["Cache-Control"] == "no-store"
        assert review.cohort.last_action("test") is None
        with pytest.raises(LithoscopeError, match="open in another"):
            review_command(review.cohort.folder, port=0)


def test_a_reply_does_not_wait_for_the_browsers_delayed_acknowledgement():
    with (
        _listen(0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as own,
    ):
        assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def relabel_until_killed(process, key, saved):
    with api(process) as client, suppress(httpx.TransportError):
        for number in itertools.count(1):
            shown = {key: client.get(f"frames/{key}").json()["version"]}
            order = {"action": "relabel", "frames": shown, "label": f"type {number}"}
            client.post("actions", json=order).raise_for_status()
            saved[key] = number


def test_a_kill_amid_other_saves_loses_nothing_that_was_called_saved(window, fresh, encoder, tmp_path):
    folder, key = shutil.copytree(fresh, tmp_path / "cohort"), "recording-3-4"
    saved = {f"recording-{n}-0": 0 for n in range(3)}
    with (
        ThreadPoolExecutor() as pool,
        reviewing(tmp_path / "log", folder) as process,
        tab(window, process, f"#mark/{key}") as page,
    ):
        page.expected += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "ERR_CONTENT_LENGTH"]
        shown_frame(page)
        click_at(page, *centre(key))
        author = page.evaluate("sessionStorage.author")
        savers = [pool.submit(relabel_until_killed, process, other, saved) for other in saved]
        wait_until(lambda: min(saved.values()) > 2, "the other saves")
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert not any(saver.exception() for saver in savers)
        page.keyboard.press("n")
        expect(page.get_by_role("alert")).to_contain_text(
            "Not saved yet: 1 action. The review cannot be reached"
        )
    assert len((tmp_path / "log").read_text().splitlines()) == 1  # its address, and no request
    with served(folder, encoder) as review:
        assert states(review, State.STONE, State.EMPTY) == {key}
        assert dice(mask(review, key), truth(key)) > 0.7
        for other, number in saved.items():
            assert review.frame(other).label in (f"type {number}", f"type {number + 1}")
            assert manifest(folder)[review.frame(other).picture]["component"] == review.frame(other).label
        assert (review.undo(f"{author}/1"), states(review, State.STONE)) == ([key], set())


def test_the_commands_token_stays_private_and_a_closed_terminal_leaves_no_name(window, fresh, tmp_path):
    folder = shutil.copytree(fresh, tmp_path / "cohort")
    with reviewing(tmp_path / "log", folder) as process, api(process) as client:
        link, token = folder / "cache/review.html", process.address.partition("=")[2]
        assert f"Open {link.as_uri()} " in (tmp_path / "log").read_text()
        assert stat.S_IMODE(link.stat().st_mode) == 0o600
        with window.new_page() as page:
            page.goto(link.as_uri())
            assert shown_frame(page)
        before = set(folder.glob("frames/*/*"))
        box = {"x": 0, "y": 0, "width": 90, "height": 30}
        client.post("blanks", json={"scope": f"{WIDTH}x{HEIGHT}", "box": box}).raise_for_status()
        assert not before & set(folder.glob("frames/*/*"))
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert (tmp_path / "log").read_text().count(token) == 1
    assert not [path for path in folder.rglob("*.*") if token.encode() in path.read_bytes()]


def test_skip_takes_back_a_wrong_click(page, review):
    key = shown_frame(page)
    before = review.frame(key)
    for point in ((0.5, 0.5), (0.2, 0.8), (0.8, 0.2)):
        click_at(page, *point)
    page.keyboard.press("z")
    assert shown_frame(page) == key
    page.keyboard.press("s")
    assert shown_frame(page) != key
    assert review.frame(key) == before


def test_a_double_click_or_a_double_key_decides_one_frame(page, review):
    first = shown_frame(page)
    place = on_screen(page.locator("#empty"), 0.5, 0.5)
    page.mouse.click(*place)
    second = shown_frame(page)
    page.mouse.down(click_count=2)  # a slow double click, which ends when the next frame is there
    page.mouse.up(click_count=2)
    assert shown_frame(page) == second
    assert states(review, State.EMPTY) == {first}
    page.evaluate("""new MutationObserver((_, watch) => {
        watch.disconnect();
        const press = new KeyboardEvent("keydown", { key: "n", bubbles: true });
        setTimeout(() => document.body.dispatchEvent(press));
    }).observe(document.querySelector("#frame"), { attributeFilter: ["data-frame"] })""")
    page.keyboard.press("n")
    shown_frame(page)
    assert states(review, State.EMPTY) == {first, second}


def test_a_click_on_a_reopened_frame_keeps_the_brush_work_and_skip_restores_it(page, review):
    key = "recording-0-1"
    drawn = truth(key)
    drawn[5:20, 160:190] = True  # brushed in
    drawn[:, 85:130] = drawn[:, :45] = False  # erased, on either side of the stone
    review.cohort.change({key: {"mask": review.cohort.store_mask(drawn), "confirmed": True}})
    page.goto(f"{page.address}#mark/{key}")
    expect(page.locator("#frame-state")).to_have_text("Confirmed: stone")
    shown_frame(page)
    click_at(page, 0.48, centre(key)[1])
    now = mask(review, key)
    assert (now >= drawn).all()
    assert now[60:75, 90:100].all()
    assert not now[:, :45].any()
    page.keyboard.press("s")
    expect(page.locator("#check")).to_be_visible()
    assert (mask(review, key) == drawn).all()


def test_letters_in_a_filter_run_no_action(proposed, page):
    go_to(page, "Check")
    page.keyboard.press("p")
    revision = proposed.cohort.revision
    page.get_by_role("combobox", name="Order").focus()
    page.keyboard.type("andrtz")
    expect(page.locator("#selected")).to_have_text("12 selected")
    expect(page.get_by_role("dialog")).to_have_count(0)
    go_to(page, "Summary")
    assert proposed.cohort.revision == revision


def write_name(review, key, **style):
    picture = burn(review.cohort.picture(key), "PATIENT 0-09", 20, 150, **style)
    review.cohort.commit({"frames": {key: {"picture": review.cohort.store_picture(key, picture)}}})


def test_brief_text_is_shown_first_and_undo_does_not_bring_it_back(page, review):
    key = "recording-4-6"
    write_name(review, key, opacity=0.6)
    decided = shown_frame(page)
    page.keyboard.press("n")
    expect(page.locator("#undo")).to_contain_text("Undo “No stone” on 1 frame")
    go_to(page, "Blank")
    expect(page.locator("#recording")).to_have_attribute("data-frame", key)
    assert likeness(review.cohort.picture(key)) > LEGIBLE
    drag(page, page.locator("#recording"), (0.05, 0.8), (0.8, 0.99))
    blank_region(page, "Blank in this recording")
    expect(page.locator("#done")).to_have_text("“Blank” on 9 frames")
    page.keyboard.press("z")
    expect(page.locator("#done")).to_have_text("Took back “No stone” on 1 frame")
    expect(page.locator("#undo")).to_be_disabled()
    assert state_of(review.frame(decided)) is State.UNREVIEWED
    pictures = [cv2.imread(str(path)) for path in review.cohort.folder.glob("frames/*/*")]
    assert len(pictures) == 54
    assert max(map(likeness, pictures)) < LEGIBLE


def test_after_a_restart_the_page_opens_at_the_step_that_was_reached(window, fresh, encoder, tmp_path):
    folder = shutil.copytree(fresh, tmp_path / "cohort")
    with served(folder, encoder) as review:
        with tab(window, review) as page:
            expect(page.locator("[aria-current]")).to_have_text("1. Mark 54 left")
        mark_truly(review, review.cohort.records.frames)
        with tab(window, review) as page:
            expect(page.locator("[aria-current]")).to_contain_text("Check")
            go_to(page, "Blank")
            page.keyboard.press("a")
            expect(page.locator("#done")).to_have_text("“No text left” on 1 recording")
    assert sum(one.checked for one in read_records(folder).recordings.values()) == 1
    with served(folder, encoder) as review, tab(window, review) as page:
        expect(page.get_by_role("navigation")).to_contain_text("1. Mark done")
        expect(page.locator("[aria-current]")).to_have_text("3. Blank 5 left")
        expect(page.locator("#recording-name")).to_have_text("Recording 2 of 6: not checked")
        press(page, "Previous")
        expect(page.locator("#recording-name")).to_have_text("Recording 1 of 6: checked")


def test_the_summary_gives_no_command_before_blank_or_for_a_cohort_that_check_refuses(page, review):
    mark_truly(review, review.cohort.records.frames)
    go_to(page, "Summary")
    expect(page.locator("#hindrances")).to_have_text(
        "Recordings that nobody has checked for text: 6. Go to Blank."
    )
    expect(page.locator("#command")).to_be_hidden()
    go_to(page, "Blank")
    check_for_text(page)
    await_command(page)
    review.act("drop", versions(review, *(f"recording-{n}-{i}" for n in (3, 4) for i in (1, 4))))
    page.reload()
    expect(page.locator("#hindrances")).to_contain_text("The class UA is too small")
    expect(page.locator("#command")).to_be_hidden()


def test_the_summary_does_not_count_a_patient_who_is_left_out(page, review):
    mark_truly(review, review.cohort.records.frames)
    review.act("relabel", versions(review, *(f"recording-2-{index}" for index in range(FRAMES))), "cystine")
    review.cohort.commit({"options": {"collect": {"least_patients": 2}}})
    go_to(page, "Summary")
    expect(page.locator("#lacking")).to_contain_text("Cystine is left out")
    expect(page.locator("#lacking")).to_contain_text("about 14 patients of a type")


# Saving: stale pages, outages and two people


def tiles(page):
    return page.get_by_role("listbox").get_by_role("option")


def act_on(page, key, name):
    page.locator(f"#grid [data-frame={key}]").click()
    page.keyboard.press(name)


def show_all(page):
    go_to(page, "Check")
    page.get_by_role("combobox", name="Show").select_option("All frames")
    page.get_by_role("combobox", name="Order").select_option("By type and procedure")
    expect(tiles(page).first).to_have_attribute("data-frame", "recording-3-0")
    expect(tiles(page)).to_have_count(48)


@contextmanager
def full_disk():
    """The journal's short line still fits, and a table does not."""

    def write(path, _):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with patch("lithoscope_training.cohort.store.write", write):
        yield


def test_an_action_on_all_touches_exactly_what_was_shown_as_selected(proposed, page, monkeypatch):
    monkeypatch.setattr("lithoscope_training.review.app.PAGE", 10)
    go_to(page, "Check")
    page.get_by_role("combobox", name="Show").select_option("Proposed “no stone”")
    expect(page.locator("#select-all")).to_have_text("Select all 34")
    shown, stones = states(proposed, State.PROPOSED_EMPTY), states(proposed, State.PROPOSED_STONE)
    proposed.cohort.change({key: {"mask": "", "no_stone": True} for key in stones})  # new proposals
    expect(page.locator("#refresh")).to_be_visible()
    press(page, "Select all")
    expect(page.locator("#selected")).to_have_text("34 selected")
    press(page, "Accept")
    expect(page.locator("#done")).to_have_text("“Accept” on 34 frames")
    assert states(proposed, State.EMPTY) == shown | {"recording-0-0", "recording-4-0"}
    assert states(proposed, State.PROPOSED_EMPTY) == stones


def test_all_actions_made_while_the_server_is_down_are_saved_when_it_is_back(
    window, fresh, encoder, tmp_path
):
    folder = shutil.copytree(fresh, tmp_path / "cohort")
    with ExitStack() as tabs:
        with served(folder, encoder) as review:
            page = tabs.enter_context(tab(window, review))
            page.expected += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "status of 403"]
            show_all(page)
        act_on(page, "recording-3-0", "n")
        act_on(page, "recording-3-1", "d")
        expect(page.locator("#problem")).to_contain_text("Not saved yet: 2 actions.")
        expect(page.locator("#saved")).to_have_text("Not saved")
        with served(folder, encoder, review.port) as review:
            expect(page.locator("#problem")).to_contain_text("Open the address that the review printed")
            with tab(window, review):
                expect(page.locator("#saved")).to_have_text("Saved")
            assert states(review, State.EMPTY) == {"recording-3-0"}
            assert states(review, State.DROPPED) == {"recording-3-1"}


def test_an_action_that_fails_on_a_full_disk_is_not_applied_until_there_is_room(page, review):
    page.expected += ["status of 503"]
    key, folder = shown_frame(page), review.cohort.folder
    before = manifest(folder), read_records(folder)
    with full_disk():
        page.keyboard.press("n")
        expect(page.locator("#problem")).to_contain_text("The disk is full")
        with review.cohort.turn:
            assert (manifest(folder), read_records(folder)) == before
        assert state_of(review.frame(key)) is State.UNREVIEWED
        assert not serious_faults(page)
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator("#problem")).to_be_hidden()
    assert states(review, State.EMPTY) == {key}


def test_one_person_neither_undoes_nor_replaces_the_work_of_another(window, review):
    key = "recording-0-1"
    with tab(window, review, f"#mark/{key}") as first, tab(window, review, f"#mark/{key}") as second:
        second.expected += ["status of 409"]
        assert shown_frame(first) == shown_frame(second)
        click_at(first, *centre(key))
        marked = review.frame(key)
        second.keyboard.press("n")
        expect(second.locator("#problem")).to_contain_text("Left alone, because another page changed them: 1")
        expect(second.locator("#frame-state")).to_have_text("Confirmed: stone")
        expect(second.locator("#undo")).to_be_disabled()
        assert review.frame(key) == marked

        first.keyboard.press("3")
        first.mouse.click(*on_screen(first.locator("#frame"), 0.9, 0.1))
        marked = wait_until(lambda: review.frame(key) != marked and review.frame(key), "the stroke")
        shown_frame(second)
        second.mouse.click(*on_screen(second.locator("#frame"), 0.1, 0.9))
        expect(second.locator("#problem")).to_contain_text("Not saved. The frame was changed on another page")
        assert review.frame(key) == marked

        show_all(second)
        act_on(second, key, "d")
        expect(second.locator("#done")).to_have_text("“Drop” on 1 frame")
        first.keyboard.press("z")
        expect(first.locator("#problem")).to_contain_text("Left alone")
        assert review.frame(key) == replace(marked, dropped=True)


class Seen(NamedTuple):
    """What a frame should be, by the manual."""

    stone: bool
    confirmed: bool
    dropped: bool = False
    struvite: bool = False

    def after(self, name):
        return {
            "a": self._replace(confirmed=self.confirmed or not self.dropped),
            "n": self._replace(stone=False, confirmed=True, dropped=False),
            "d": self._replace(dropped=True),
            "r": self._replace(dropped=False),
            "t": self._replace(struvite=True),
        }[name]

    @property
    def words(self):
        state = f"{'Confirmed' if self.confirmed else 'Proposed'}: {'stone' if self.stone else 'no stone'}"
        return [self.struvite, "Dropped" if self.dropped else state]


class Person:
    """A tab, and what its actions should do to `frames` and `history`, which both people share."""

    def __init__(self, page, frames, history):
        self.page, self.frames, self.history = page, frames, history
        self.line, self.waiting, self.held = "up", [], set()
        page.expected += ["ERR_FAILED", "status of 503"]
        page.route("**/api/{actions,undo}?*", self._carry)
        show_all(page)
        self.look()

    def _carry(self, route):
        if self.line == "up":
            return route.continue_()
        if self.line == "loses replies":
            route.fetch()
        return route.abort()

    def look(self):
        self.page.evaluate("import('./server.js').then(({ inTurn }) => inTurn(() => {}))")
        shown = tiles(self.page).evaluate_all(
            "(all) => all.map(({ dataset, children: [, type, state] }) =>"
            " [dataset.frame, [type.textContent === 'Struvite', state.textContent]])"
        )
        assert dict(shown) == {key: self.frames[key].words for key, _ in shown}
        self.shown, self.on_page = dict(self.frames), [key for key, _ in shown]

    def act(self, rng):
        name, free = rng.choice("aanndrtz"), [key for key in self.on_page if key not in self.held]
        if name == "z" or not free:
            if self.waiting or not any(author is self for author, _ in self.history):
                return False
            self.page.locator("#undo").click()
            self.waiting.append(("z", {}))
            return True
        if self.waiting and self.waiting[0][0] == "z":  # the grid takes no input meanwhile
            return False
        if name in "rt" and rng.random() < 0.4:
            press(self.page, "Select all")
            keys = self.frames.keys() - self.held
        else:
            keys = rng.sample(free[:8], min(3, len(free)))
            for key in keys:
                self.page.locator(f"#grid [data-frame={key}]").dispatch_event("click")
        expect(self.page.locator("#selected")).to_have_text(f"{len(keys)} selected")
        self.page.locator(f"#actions [data-key={name}]").dispatch_event("click")
        if name == "t":
            self.page.get_by_role("dialog").get_by_role("combobox").select_option("Struvite")
            self.page.get_by_role("button", name="Change", exact=True).click()
        self.held |= set(keys)
        self.waiting.append((name, {key: self.shown[key] for key in keys}))
        return True

    def apply(self, name, shown):
        if name == "z":
            at = max(at for at, (author, _) in enumerate(self.history) if author is self)
            later = {key for _, back in self.history[at + 1 :] for key in back}
            self.frames |= {key: old for key, old in self.history.pop(at)[1].items() if key not in later}
        elif back := {key: old for key, old in shown.items() if self.frames[key] == old != old.after(name)}:
            self.frames |= {key: old.after(name) for key, old in back.items()}
            self.history.append((self, back))

    def fail(self, rng):
        """An action meets an outage, which goes on until `settle`."""
        kind = rng.choice(["down", "loses replies", "full"])
        self.line = "up" if kind == "full" else kind
        with full_disk() if kind == "full" else nullcontext():
            if not self.act(rng):
                self.line = "up"
                return
            expect(self.page.locator("#saved")).not_to_have_text("Saving…")
            self.line = "down"
        if kind == "loses replies":
            self.apply(*self.waiting[0])
            self.waiting[0] = self.waiting[0][0], None

    def settle(self):
        self.line = "up"
        if self.waiting:
            self.page.evaluate("document.querySelector('#problem:not([hidden]) button')?.click()")
            expect(self.page.locator("#saved")).to_have_text(re.compile("^(Saved|Not all saved)$"))
            for name, shown in self.waiting:
                if shown is not None:
                    self.apply(name, shown)
            self.waiting, self.held = [], set()
            self.look()


@pytest.mark.parametrize("seed", [0, 1])
def test_random_actions_of_two_people_with_outages_end_with_the_manifest_that_they_saw(
    window, proposed, seed
):
    rng, history, records = random.Random(seed), [], proposed.cohort.records
    frames = {key: Seen(not frame.no_stone, frame.confirmed) for key, frame in records.frames.items()}
    with tab(window, proposed) as one, tab(window, proposed) as other:
        people = [Person(page, frames, history) for page in (one, other)]
        for _ in range(40):
            person = rng.choice(people)
            if person.line == "up" and rng.random() < 0.3:
                person.fail(rng)
                continue
            person.act(rng)
            if person.line == "up" or rng.random() < 0.4:
                person.settle()
        for person in people:
            person.settle()
    assert len({author for author, _ in history}) == 2
    rows = manifest(proposed.cohort.folder)
    for key, seen in frames.items():
        row = rows.get(records.frames[key].picture)
        assert (row is None) == seen.dropped
        if row:
            assert row["mask"] == (records.frames[key].mask if seen.stone else "")
            assert (row["label"] != "no_stone", row["mask_confirmed"] == "yes") == seen[:2]
            assert (row["component"] == "MAP") == seen.struvite
