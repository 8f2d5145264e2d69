"""How quickly the review page is answered with 20,000 frames of 1080p, against 500.

The frames are links to a few phantoms, and so are their cached features. Proposals are being made in the
background throughout, as they are when a person works.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import numpy as np

from lithoscope.image.geometry import resize
from lithoscope.stones import STONES
from lithoscope_training.cohort.records import Changes, Frame
from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.phantoms.scene import render
from lithoscope_training.review.cache import Cache
from lithoscope_training.segmentation.encoder import Encoder, default_encoder

SIZES = 500, 20_000
PER_PROCEDURE = 50
ROUNDS = 7


def build(folder: Path, count: int, encoder: Encoder) -> list[str]:
    """The result is the frames that are left for the clicks. Every other frame shows a stone."""
    changes: Changes = defaultdict(dict)
    with open_cohort(folder, create=True) as cohort:
        cache, originals = Cache(cohort, encoder), []
        for n in range(12):
            phantom = render(np.random.default_rng(n), [STONES[n // 2].label] * (n % 2))
            frame, mask = resize(phantom.frame, 1920, 1080), resize(phantom.mask, 1920, 1080) > 128
            path = cohort.store_picture(str(n), frame)
            cache.features(Frame("", 0, path))
            originals.append((folder / path, cohort.store_mask(mask)))
        for n in range(count):
            (source, stored), group = originals[n % 12], str(n // PER_PROCEDURE)
            picture = source.with_name(f"{n:020x}.jpg")
            os.link(source, picture)
            os.link(cache.path(Frame("", 0, source.name)), cache.path(Frame("", 0, picture.name)))
            marks = {"mask": stored, "no_stone": not stored, "confirmed": True} if n < 12 else {}
            place = {"recording": group, "seconds": n, "picture": picture.relative_to(folder).as_posix()}
            changes["frames"][str(n)] = place | marks
            changes["recordings"][group] = {"procedure": group, "device": "a", "width": 1920, "height": 1080}
            label = STONES[int(group) % 3].label
            changes["procedures"][group] = {"patient": group, "split": "train", "label": label}
            changes["patients"][group] = {"split": "train"}
        cohort.commit(changes)
        cohort.change({str(n): {"mask": originals[1][1], "confirmed": True} for n in range(13, 200, 12)})
    return [str(n) for n in range(15, count, 12)]


def measure(folder: Path, keys: list[str]) -> dict[str, float]:
    """The median seconds of each step."""
    times: dict[str, list[float]] = defaultdict(list)
    command = [sys.executable, "-m", "lithoscope", "review", str(folder), "--port", "0"]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        ((base, token),) = re.findall(r"(http://\S+)\?token=(\S+)", process.stderr.readline())
        times["start"].append(time.perf_counter() - start)
        client = httpx.Client(base_url=f"{base}api/", timeout=600, trust_env=False)

        def ask(step: str, path: str, change: object = None, **query: Any) -> Any:
            query |= {"token": token, "request": f"benchmark/{uuid.uuid4()}"}
            reply = client.request("GET" if change is None else "POST", path, json=change, params=query)
            times[step].append(reply.raise_for_status().elapsed.total_seconds())
            return reply.json() if "json" in reply.headers["content-type"] else None

        try:
            time.sleep(10)  # until there is a page of proposals
            for key in keys[:ROUNDS]:
                ask("the status", "status")
                shown = ask("the next frame", "next")
                ask("its picture", f"frames/{shown['id']}/picture", version=shown["version"], size=1280)
                seen = client.get(f"frames/{key}", params={"token": token}).json()["version"]
                marks = {"opened": seen, "version": seen, "clicks": [{"points": [[0.6, 0.5]]}]}
                ask("a click, saved", f"frames/{key}/mask", marks)
                page = ask("a page of the grid", "frames")["frames"]
                small = {"version": page[0]["version"], "size": 256, "border": False}
                ask("a thumbnail", f"frames/{page[0]['id']}/picture", **small)
                versions = {frame["id"]: frame["version"] for frame in page}
                ask("dropping a page", "actions", {"action": "drop", "frames": versions})
                ask("undo", "undo", {})
        finally:
            process.terminate()
    return {step: median(seconds) for step, seconds in times.items()}


def main() -> None:
    encoder, results = default_encoder(), []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as name:
            results.append(measure(Path(name), build(Path(name), count, encoder)))
    few, many = results
    print(f"| Step | {SIZES[0]:,} frames, ms | {SIZES[1]:,} frames, ms | Ratio |\n|---|---|---|---|")
    for step in few:
        print(f"| {step} | {1000 * few[step]:.0f} | {1000 * many[step]:.0f} | {many[step] / few[step]:.1f} |")


if __name__ == "__main__":
    main()
