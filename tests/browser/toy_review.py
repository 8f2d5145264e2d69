"""A review of a toy cohort: a rough disc on a smooth wall, in every third frame."""

import csv
import secrets
import shutil
import threading
from contextlib import contextmanager

import cv2
import httpx
import numpy as np
import pytest
import uvicorn

from browser.chromium import chromium, watched
from lithoscope_training.cli.review import _listen
from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.review.app import create_app
from lithoscope_training.review.frames import listed
from lithoscope_training.review.session import Session
from lithoscope_training.segmentation.encoder import default_encoder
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
    return default_encoder()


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
def served(folder, encoder, port=0):
    """In this process, which has paid for importing torch."""
    with open_cohort(folder) as cohort, _listen(port) as listener:
        session = Session(cohort, encoder)
        session.base = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        session.port, token = listener.getsockname()[1], secrets.token_urlsafe()
        session.address = f"{session.base}?token={token}"
        server = uvicorn.Server(uvicorn.Config(create_app(session, token), log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        with session.proposals.running():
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


@contextmanager
def tab(window, review, place=""):
    with watched(window, review.base) as page:
        page.address = review.address
        page.goto(page.address + place)
        yield page


@pytest.fixture
def page(window, review):
    with tab(window, review, "#mark") as opened:
        yield opened


def api(review):
    """A client with the token. Each of its requests has a name of its own."""

    def sign(request):
        query = {"token": review.address.partition("=")[2], "request": f"test/{secrets.token_hex()}"}
        request.url = request.url.copy_merge_params(query)
        return request

    return httpx.Client(base_url=f"{review.base}api/", auth=sign, timeout=90, trust_env=False)


def versions(review, *keys):
    return {key: review.show(key)["version"] for key in keys}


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
    monkeypatch.setattr("lithoscope_training.review.proposals._QUIET_SECONDS", 600)  # and they stay
    return review


def states(review, *wanted):
    return {key for key, _ in listed(review.cohort.records, *wanted)}


def mask(review, key):
    return review.cohort.mask(review.frame(key))
