"""Follow docs/walkthrough.md. Its commands run as they stand, but for the ports.

`PYTHONPATH=tests python tests/browser/walkthrough.py` draws the page's pictures again.
"""

import io
import json
import re
import shlex
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from browser.chromium import await_pictures, chromium, watched
from browser.department import review_department, true_stones
from browser.reviewing import reviewing
from browser.steps import examine
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.store import open_cohort
from support.needs import ROOT
from support.server import run, serving

_BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.DOTALL)
COMMANDS = [shlex.split(line)[1:] for block in _BLOCKS for line in block.splitlines()]
_PICTURE_WIDTH = 1000


@contextmanager
def followed(home, photograph=lambda page, name: None):
    """A client of the service that the last command starts, with the review's `clicks`."""
    *steps, (_, *served) = COMMANDS
    with open_cohort(home / "cohort", create=True) as cohort:
        Key(secret="0" * 64).write(cohort.folder)  # a seed: the pseudonyms order the frames for marking
    for name, *arguments in steps:
        if name == "review":
            clicks = _review(home, *arguments, photograph)
        else:
            done = run(name, *arguments, cwd=home)
            assert done.returncode == 0, done.stderr
    with serving(home / "serve.log", *served, cwd=home) as client:
        client.clicks = clicks
        yield client


def _review(home, cohort, photograph):
    stones, log = true_stones(home / "department", home / cohort), home / "review.log"
    with reviewing(log, cohort, cwd=home) as process:
        with chromium() as window, watched(window, process.base) as page:
            clicks = review_department(page, process.address, stones, photograph)
            assert shlex.split(page.locator("#command").inner_text())[1:] in [words[:4] for words in COMMANDS]
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0, log.read_text()
    return clicks


@contextmanager
def viewing_a_later_procedure(client, home):
    """The viewer with its answer for the first one's videos, and the true type."""
    procedure = json.loads((home / "later/truth.json").read_text())["procedures"][0]
    with chromium() as window, watched(window, f"http://127.0.0.1:{client.base_url.port}/") as page:
        page.goto(page.base)
        examine(page, *(home / "later" / one["file"] for one in procedure["recordings"]))
        yield page, procedure["label"]


def save_picture(page, name):
    page.wait_for_function(
        "() => [...document.images].every((one) => one.complete || !one.checkVisibility())"
    )
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.thumbnail((_PICTURE_WIDTH, _PICTURE_WIDTH), Image.Resampling.LANCZOS)
    picture.save(ROOT / f"docs/walkthrough-{name}.jpg", quality=72, optimize=True)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        followed(Path(folder), save_picture) as client,
        viewing_a_later_procedure(client, Path(folder)) as (page, _),
    ):
        await_pictures(page)
        save_picture(page, "answer")


if __name__ == "__main__":
    main()
