"""The review page in Chromium, on a toy cohort: a rough disc on a smooth wall, in every third frame."""

import csv
import itertools
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import cv2
import httpx
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect

from browser.chromium import TABLET, chromium, serious_faults, watched
from browser.reviewing import await_proposals, click_at, drag, go_to, press, reviewing, shown_frame
from lithoscope.errors import LithoscopeError
from lithoscope_training.cli.review import _listen
from lithoscope_training.cli.review import review as review_command
from lithoscope_training.cli.train import train
from lithoscope_training.cohort.pictures import store_picture
from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.data.masks import read_mask
from lithoscope_training.review.app import create_app
from lithoscope_training.review.frames import State, listed, state_of
from lithoscope_training.review.session import Session
from lithoscope_training.review.status import status
from lithoscope_training.segmentation.encoder import Encoder
from support.cohorts import fill_cohort
from support.server import wait_until

LABELS, FRAMES = ("WW", "WW", "WW", "UA", "UA", "UA"), 9
HEIGHT, WIDTH = 160, 200


def centre(key):
    """Of the stone, as shares of the frame; None if there is none."""
    procedure, index = map(int, key.split("-")[1:])
    return (0.35 + 0.05 * procedure, 0.4 + 0.03 * index) if index % 3 == 1 else None


def truth(key):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    if at := centre(key):
        cv2.circle(mask, (round(at[0] * WIDTH), round(at[1] * HEIGHT)), 42, 1, -1)
    return mask > 0


def draw(procedure, index):
    rng = np.random.default_rng([procedure, index])
    wall = cv2.resize(rng.uniform(0.8, 1, (4, 5)), (WIDTH, HEIGHT))[..., None] * (220, 110, 110)
    colour = (130, 95, 50) if LABELS[procedure] == "WW" else (240, 190, 60)
    stone = cv2.resize(rng.uniform(0.4, 1, (40, 50)), (WIDTH, HEIGHT))[..., None] * colour
    return np.where(truth(f"recording-{procedure}-{index}")[..., None], stone, wall).astype(np.uint8)


def manifest(folder):
    """The rows by frame."""
    with (folder / "manifest.csv").open() as stream:
        return {row["path"]: row for row in csv.DictReader(stream)}


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@pytest.fixture(scope="module")
def window():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def encoder():
    return Encoder()


@pytest.fixture(scope="module")
def fresh(tmp_path_factory, encoder):
    """Nothing is marked, and the features are cached."""
    folder = tmp_path_factory.mktemp("fresh")
    with open_cohort(folder, create=True) as cohort:
        fill_cohort(cohort, LABELS, FRAMES, draw)
        cache = Session(cohort, encoder).cache
        for frame in cohort.records.frames.values():
            cache.features(frame)
    return folder


@contextmanager
def served(folder, encoder):
    """In this process, which has paid for importing torch."""
    with open_cohort(folder) as cohort, _listen(0) as listener:
        session = Session(cohort, encoder)
        session.base = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server = uvicorn.Server(uvicorn.Config(create_app(session), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        with session.running():
            thread.start()
            try:
                yield session
            finally:
                server.should_exit = True
                thread.join()


@pytest.fixture
def review(fresh, encoder, tmp_path):
    with served(shutil.copytree(fresh, tmp_path / "cohort"), encoder) as session:
        yield session


@pytest.fixture
def page(window, review):
    with watched(window, review.base) as opened:
        opened.goto(review.base)
        yield opened


def mark_truly(review, keys):
    cohort = review.cohort
    masks = {key: cohort.store_mask(truth(key)) for key in keys}
    cohort.change(
        {key: {"mask": mask, "no_stone": not mask, "confirmed": True} for key, mask in masks.items()}
    )
    review.proposals.notice([])


@pytest.fixture
def proposed(review, monkeypatch):
    """Six stones and two frames of wall are marked, and the rest are proposed."""
    monkeypatch.setattr("lithoscope_training.review.proposals._QUIET_SECONDS", 0)
    mark_truly(review, [*(f"recording-{n}-1" for n in range(6)), "recording-0-0", "recording-4-0"])
    wait_until(lambda: not review.proposals.backlog(review.cohort.records).work, "the proposals")
    return review


def states(review, *wanted):
    return {key for key, _ in listed(review.cohort.records, *wanted)}


def mask(review, key):
    return review.mask_of(review.frame(key))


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

    await_proposals(page)
    expect(page.locator("#command")).to_have_text(f"lithoscope train {folder} --out model")
    expect(page.get_by_role("row", name="Uric acid").get_by_role("cell")).to_contain_text(
        ["3", "3", "0", "9"]
    )
    expect(page.locator("#lacking")).to_contain_text("at least 14 patients")
    assert not serious_faults(page)
    rows = manifest(folder)
    for key, frame in review.cohort.records.frames.items():
        row = rows[frame.picture]
        assert frame == own.get(key, frame)
        assert (row["label"] == "no_stone", row["mask_confirmed"] == "yes") == (not centre(key), key in own)
        assert not centre(key) or dice(read_mask(folder / row["mask"]), truth(key)) > 0.75
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0


def test_the_brush_corrects_a_mask_and_each_stroke_can_be_undone(page, review):
    key, canvas = "recording-0-1", page.locator("#frame")
    page.goto(f"{page.base}#mark/{key}")
    expect(canvas).to_have_attribute("data-frame", key)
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
    page.get_by_role("combobox", name="Type").select_option("Uric acid (IIIa)")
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
    proposed.act("no_stone", {keys[0]: ""})
    proposed.act("drop", {keys[1]: ""})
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
    expect(page.locator("#regions")).to_have_text("Blanked automatically: 1 region")
    drag(page, page.locator("#recording"), (0.6, 0.75), (0.1, 0.125))
    press(page, "Blank in this recording")
    expect(page.locator("#regions")).to_contain_text("in this recording: 100 × 100 at 20, 20")
    assert {key[:11] for key, picture in pictures().items() if picture != before[key]} == {"recording-0"}
    assert review.cohort.picture("recording-0-1")[50:90, 50:90].std(axis=(0, 1)).max() < 8
    assert not serious_faults(page)

    for name, value in {"Left": 150, "Top": 0, "Width": 30, "Height": 20}.items():
        page.get_by_label(name).fill(str(value))
    press(page, r"Blank on this device \(6 recordings")
    press(page, "Next(?! device)")
    expect(page.locator("#regions")).to_have_text("Blanked by you, on this device: 30 × 20 at 150, 0")
    assert not set(pictures().values()) & set(before.values())


def test_a_failed_save_is_shown_and_can_be_repeated(page, review):
    page.expected += ["status of 500"]
    key, journal = shown_frame(page), review.cohort.folder / "cohort.jsonl"
    away = journal.rename(journal.with_suffix(".away"))
    page.keyboard.press("n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved. The cohort's folder cannot be written")
    assert (shown_frame(page), state_of(review.frame(key))) == (key, State.UNREVIEWED)
    assert not serious_faults(page)
    away.rename(journal)
    press(page, "Try again")
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator("#problem")).to_be_hidden()
    assert state_of(review.frame(key)) is State.EMPTY


def test_a_lost_picture_is_reported_and_stops_nothing(fresh, encoder, tmp_path):
    folder = shutil.copytree(fresh, tmp_path / "cohort")
    lost = folder / next(iter(manifest(folder)))
    lost.write_bytes(b"")
    next(folder.glob(f"cache/*{lost.name}*")).unlink()
    with served(folder, encoder) as review, httpx.Client(base_url=review.base, trust_env=False) as client:
        wait_until(lambda: "cannot be read: 1." in client.get("api/status").text, "the report")
        assert client.get("api/next").json()["state"] == "unreviewed"
        client.post("api/actions", json={"action": "drop", "frames": {"recording-0-0": ""}})
        assert "cannot be read" not in client.get("api/status").text


def test_the_summary_counts_a_subtype_with_its_component_and_names_types_in_words(review):
    review.act("relabel", {f"recording-0-{index}": "" for index in range(FRAMES)}, "COM")
    review.act("relabel", {"recording-3-0": ""}, "cystine")
    now = status(review)
    counts = {row["name"]: row["patients"] for row in now["types"]}
    assert counts == {"Whewellite": 3, "Uric acid (IIIa)": 3, "Cystine": 1}
    assert "Cystine counts as Other stone until it has 2 more patients." in now["lacking"]


def test_a_thumbnail_leaves_out_the_black_border(review):
    cohort, key = review.cohort, "recording-0-1"
    framed = np.pad(cohort.picture(key), ((8, 8), (96, 32), (0, 0)))
    stored = cohort.store_mask(np.pad(truth(key), ((8, 8), (96, 32))))
    cohort.commit({"frames": {key: {"picture": store_picture(cohort.folder, key, framed), "mask": stored}}})
    query = {"version": review.show(key)["version"], "border": False}
    reply = httpx.get(f"{review.base}api/frames/{key}/picture", params=query, trust_env=False)
    blue, _, red = cv2.split(cv2.imdecode(np.frombuffer(reply.content, np.uint8), cv2.IMREAD_COLOR))
    assert blue.shape == pytest.approx((HEIGHT, WIDTH), abs=4)
    outline = np.argwhere(blue.astype(int) - red > 80)
    assert (outline.mean(axis=0) / blue.shape)[::-1] == pytest.approx(centre(key), abs=0.03)


def test_other_sites_and_bad_requests_are_refused(review):
    with httpx.Client(base_url=review.base, trust_env=False) as client:
        order = {"action": "drop", "matching": {}}
        for headers in ({"Host": "example.org"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
            assert client.post("api/actions", json=order, headers=headers).status_code == 403
            assert client.get("api/frames/recording-0-0/picture", headers=headers).status_code == 403
        formula = {"action": "relabel", "matching": {}, "label": "=1+1"}
        for order in (formula, {"action": "accept", "matching": {}}, {"action": "drop", "frames": {"x": ""}}):
            assert client.post("api/actions", json=order).status_code == 409
        assert "TEST PATIENT" not in client.post("api/actions", json={"action": "TEST PATIENT"}).text
        assert client.get("api/frames/recording-0-0/picture").headers["Cache-Control"] == "no-store"
        assert review.cohort.last_action is None
        with pytest.raises(LithoscopeError, match="open in another"):
            review_command(review.cohort.folder, port=0)


def test_a_reply_does_not_wait_for_the_browsers_delayed_acknowledgement():
    with (
        _listen(0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as own,
    ):
        assert own.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def relabel_until_killed(base, key, saved):
    with httpx.Client(base_url=base, trust_env=False, timeout=90) as client, suppress(httpx.TransportError):
        for number in itertools.count(1):
            order = {"action": "relabel", "frames": {key: ""}, "label": f"type {number}"}
            client.post("api/actions", json=order).raise_for_status()
            saved[key] = number


def test_a_kill_amid_other_saves_loses_nothing_that_was_called_saved(window, fresh, encoder, tmp_path):
    folder, key = shutil.copytree(fresh, tmp_path / "cohort"), "recording-3-4"
    saved = {f"recording-{n}-0": 0 for n in range(3)}
    with (
        ThreadPoolExecutor() as pool,
        reviewing(tmp_path / "log", folder) as process,
        watched(window, process.base) as page,
    ):
        page.expected += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "ERR_CONTENT_LENGTH"]
        page.goto(f"{page.base}#mark/{key}")
        shown_frame(page)
        click_at(page, *centre(key))
        savers = [pool.submit(relabel_until_killed, process.base, other, saved) for other in saved]
        wait_until(lambda: min(saved.values()) > 2, "the other saves")
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert not any(saver.exception() for saver in savers)
        page.keyboard.press("n")
        expect(page.get_by_role("alert")).to_contain_text("Not saved. The review cannot be reached")
    assert len((tmp_path / "log").read_text().splitlines()) == 1  # its address, and no request
    with served(folder, encoder) as review:
        assert states(review, State.STONE, State.EMPTY) == {key}
        assert dice(mask(review, key), truth(key)) > 0.7
        for other, number in saved.items():
            assert review.frame(other).label in (f"type {number}", f"type {number + 1}")
            assert manifest(folder)[review.frame(other).picture]["component"] == review.frame(other).label
        while undone := review.undo():
            first = undone
        assert (first, states(review, State.STONE)) == ([key], set())
