"""Inputs of every size for timing, made from a department's recordings. It needs ffmpeg."""

import json
import subprocess
from pathlib import Path

import cv2
import numpy as np

from lithoscope.image.arrays import Pixels
from lithoscope.image.geometry import resize

_STONES = 12
_IN_VIEW = 4, 6  # a recording shows its stone from the first of these seconds, for as many as the second
_SECONDS_A_STONE = 120
# A recorder's 1080p: 30 frames and 8 Mbit a second, and a key frame every two.
_PICTURE = "scale=-2:1080:out_color_matrix=bt709,pad=1920:1080,framerate=30:scene=100,noise=alls=3:allf=t"
_CODEC = "-colorspace bt709 -c:v libx264 -preset veryfast -b:v 8M -g 60 -sc_threshold 0"


class Footage:
    """What is made is kept in `folder`."""

    def __init__(self, department: Path, folder: Path) -> None:
        truth = json.loads((department / "truth.json").read_bytes())
        # A clip is repeated, and a core would then come and go every few seconds.
        self.recordings = [department / one["video"] for one in truth if one["arrangement"] != "core"][
            :_STONES
        ]
        self._folder = folder

    def frames(self, height: int | None = None) -> list[Pixels]:
        """One of each stone, in OpenCV's order of colours: as it was filmed, or on a 16:9 canvas."""
        frames = []
        for path in self.recordings:
            capture = cv2.VideoCapture(str(path))
            capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * (_IN_VIEW[0] + 1))
            frame = np.asarray(capture.read()[1])
            if height:
                frame = resize(frame, round(frame.shape[1] * height / len(frame)), height)
                frame = np.pad(frame, ((0, 0), (0, height * 16 // 9 - frame.shape[1]), (0, 0)))
            frames.append(frame)
        return frames

    def jpegs(self, height: int | None = None) -> list[bytes]:
        return [cv2.imencode(".jpg", frame)[1].tobytes() for frame in self.frames(height)]

    def clip(self, number: int = 0) -> Path:
        """A few seconds of one stone, in 1080p."""
        if not (path := self._folder / f"clip-{number}.mp4").exists():
            start, seconds = _IN_VIEW
            ffmpeg(
                "-ss",
                start,
                "-t",
                seconds,
                "-i",
                self.recordings[number],
                "-vf",
                _PICTURE,
                *_CODEC.split(),
                path,
            )
        return path

    def video(self, minutes: int, stones: int = 5) -> Path:
        """A stone is in view throughout. Each one's clip repeats for two minutes, and then the next comes."""
        if not (path := self._folder / f"{minutes}-minutes.mp4").exists():
            starts, listing = range(0, 60 * minutes, _IN_VIEW[1]), path.with_suffix(".txt")
            listing.write_text(
                "".join(f"file {self.clip(at // _SECONDS_A_STONE % stones).name}\n" for at in starts)
            )
            ffmpeg("-f", "concat", "-i", listing, "-c", "copy", path)
        return path


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
