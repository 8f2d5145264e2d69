"""Whether the answer that /theatre holds ends as `classify`'s does, and whether the outline keeps up.

Each recording is played once, in real time, as Chromium's camera. Use a quiet machine: a busy one looks at
fewer frames. It needs Chromium and ffmpeg on the path.

    python benchmarks/theatre.py MODEL DEPARTMENT COUNT
"""

import argparse
import shutil
import subprocess
import tempfile
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import BARE, serving
from playwright.sync_api import Playwright, sync_playwright

from lithoscope import CaseResult
from lithoscope.result import summary_of

# Notes each answer as the screen shows it, and presses End before the camera begins the recording again.
WATCH = """(seconds) => new Promise((resolve) => {
    const [held, shown] = [document.getElementById("held"), []];
    const [video, delays] = [() => document.querySelector("video"), []];
    let [frames, samples, oldest] = [0, 0, null];
    // An outline is late from when its frame shows, until the reply to a thumbnail that was taken since.
    const waiting = [];
    const shows = () => {
        frames += 1;
        waiting.push(performance.now());
        video().requestVideoFrameCallback(shows);
    };
    const convert = OffscreenCanvas.prototype.convertToBlob;
    OffscreenCanvas.prototype.convertToBlob = function (options) {
        if (Math.min(this.width, this.height) <= 180) oldest = waiting.splice(0);
        return convert.call(this, options);
    };
    new MutationObserver(() => {
        const card = held.querySelector("[data-status]:not([data-status=none])");
        if (card) shown.push([card.dataset.status, card.querySelector("h2").firstChild.textContent]);
    }).observe(held, { childList: true });
    let tracked = 0;
    window.WebSocket = class extends WebSocket {
        constructor(url) {
            super(url);
            this.addEventListener("message", ({ data }) => {
                if (!data.startsWith('{"tracked"')) return void (samples += 1);
                tracked += 1;
                delays.push(...oldest.map((at) => performance.now() - at));
            });
        }
    };
    document.getElementById("camera").click();
    video().requestVideoFrameCallback(shows);
    video().addEventListener("playing", () => setTimeout(() => {
        document.getElementById("end").click();
        resolve([shown, [frames, tracked, samples], delays]);
    }, 1000 * seconds), { once: true });
})"""


class Played(NamedTuple):
    answers: list[tuple[str, str]]  # the status and the title of each, as they were shown
    stones: int
    counts: list[int]  # of the frames that were shown, tracked and classified
    delays: list[float]  # of the outline, in milliseconds

    @property
    def changed(self) -> bool:
        """Every recording shows one stone, so this counts even where the page took it for two."""
        return len({title for status, title in self.answers if status == "ok"}) > 1


def play(playwright: Playwright, address: str, recording: Path, seconds: float) -> Played:
    with tempfile.TemporaryDirectory() as folder:
        camera = Path(folder, "camera.y4m")
        subprocess.run(["ffmpeg", "-v", "error", "-i", recording, "-pix_fmt", "yuv420p", camera], check=True)
        flags = [
            "--use-fake-ui-for-media-stream",
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-video-capture={camera}",
        ]
        with playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags) as browser:
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(address)
            shown, counts, delays = page.evaluate(WATCH, seconds)
            answers = [answer for answer, _ in groupby((status, title) for status, title in shown)]
            return Played(answers, page.locator("#so-far li").count(), counts, delays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("department", type=Path, help="a folder with MP4 recordings, each of one stone")
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    recordings, same, changed = sorted(options.department.rglob("*.mp4"))[: options.count], 0, 0
    rates, delays = [], []
    print("| Recording | classify | The screen, in turn | Stones |\n|---|---|---|---|")
    with serving(options.model) as client, sync_playwright() as playwright:
        for recording in recordings:
            reply = client.post("/classify/case", content=recording.read_bytes(), params=BARE)
            case = CaseResult.model_validate_json(reply.raise_for_status().content)
            seconds, title = case.recordings[0].duration, summary_of(case).title
            played = play(playwright, str(client.base_url.join("theatre")), recording, seconds)
            # Where nothing can be judged, the screen is right to stay quiet.
            same += (
                played.answers[-1] == (case.status, title) if played.answers else case.status == "rejected"
            )
            changed += played.changed
            name, shown = recording.relative_to(options.department), " → ".join(t for _, t in played.answers)
            print(f"| {name} | {title} | {shown} | {played.stones} |", flush=True)
            rates.append(np.divide(played.counts, seconds))
            delays += played.delays
    print(f"\nThe held answer ends as classify's does in {same} of {len(recordings)}.")
    print(f"A named type changes to another in {changed}.")
    print("Frames a second: {:.1f} shown, {:.1f} tracked, {:.1f} classified.".format(*np.mean(rates, axis=0)))
    print(
        "The outline is {:.0f} ms behind, and {:.0f} ms for one frame in twenty.".format(
            *np.percentile(delays, [50, 95])
        )
    )


if __name__ == "__main__":
    main()
