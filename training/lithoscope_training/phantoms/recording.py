"""A scope that moves over one large scene, and its video, with a name and a clock burned into the view."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from lithoscope.drawing.canvas import INK, blank, text_width, write
from lithoscope.errors import LithoscopeError
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope_training.phantoms.scene import (
    add_dust,
    add_glare,
    add_stone,
    add_tools,
    aperture,
    lighting,
    lit_tissue,
)
from lithoscope_training.phantoms.surfaces import blur

RATE = 5  # frames a second
SIDE = 560  # pixels of the scene that fill the view at zoom 1
MARGIN = 800  # pixels of tissue around the stone's part of the scene
_TRAVEL = 2  # frames from the wall to the stone
_SHELL = 0.6  # of the time on a stone, before its core shows


class Site(NamedTuple):
    """Tissue with a stone in its middle."""

    scene: Pixels
    stone: FloatArray  # uint8, not 0 on the stone
    lamp: list[float]


class Glimpse(NamedTuple):
    view: Pixels
    stone: Mask  # also behind a tool
    tools: Mask


class Camera:
    """A scope's light, and the tools in its working channel."""

    def __init__(self, rng: Generator, size: int, lamp: list[float]) -> None:
        self._size, self._light = size, cv2.convertScaleAbs(lighting(rng, size, lamp), alpha=128)
        paint = np.zeros((size, size, 3), np.float32)
        self._hidden = add_tools(rng, paint)
        self._tools, self._shaded = (
            cv2.convertScaleAbs(paint, alpha=230),
            self._light * ~self._hidden[..., None],
        )

    def look(self, site: Site, poses: FloatArray, exposure: float, *, armed: bool) -> Glimpse:
        """From the first of the poses, on the way to the second."""
        matrix = _matrix(poses[0], self._size)
        view = cv2.warpAffine(site.scene, matrix, (self._size, self._size))
        shift = matrix[:, :2] @ (poses[1, :2] - poses[0, :2])
        view = cv2.blur(view, (2 * (np.abs(shift) // 30).astype(int) + 1).tolist())  # motion blur
        view = cv2.multiply(view, self._shaded if armed else self._light, scale=exposure / 128)
        stone = stones_seen(site, poses[0], self._size) > 0
        return Glimpse(cv2.add(view, self._tools) if armed else view, stone, self._hidden & armed)


def stones_seen(site: Site, pose: FloatArray, size: int) -> FloatArray:
    return cv2.warpAffine(site.stone, _matrix(pose, size), (size, size), flags=cv2.INTER_NEAREST)


def render_site(rng: Generator, labels: Sequence[str]) -> Site:
    tissue, lamp = lit_tissue(rng, SIDE)
    middle = tissue.copy()
    stone = add_stone(rng, middle, labels, lamp)
    clutter, focus = int(rng.integers(2**32)), rng.uniform(0.4, 1.5)
    scene = cv2.copyMakeBorder(
        finish(tissue, clutter, focus), MARGIN, MARGIN, MARGIN, MARGIN, cv2.BORDER_REFLECT
    )
    scene[MARGIN:-MARGIN, MARGIN:-MARGIN] = finish(middle, clutter, focus)
    return Site(scene, np.pad(stone, MARGIN), lamp)


def finish(part: FloatArray, clutter: int, focus: float) -> Pixels:
    """Parts with the same seed for their `clutter` show no seam."""
    same = np.random.default_rng(clutter)
    add_dust(same, part)
    add_glare(same, part)
    return cv2.convertScaleAbs(blur(part, focus), alpha=255)


def explore(
    rng: Generator, site: Site, size: int, frames: int, on_stone: int, core: Site | None = None
) -> Iterator[Glimpse]:
    """Views of size × size, of which about `on_stone` in a row show the stone, or at last its `core`."""
    camera = Camera(rng, size, site.lamp)
    tools_from = rng.integers(frames // 2)
    exposures = 1 + 0.08 * drift(rng, frames)
    start = int(rng.integers(_TRAVEL + 1, frames + 1 - on_stone - _TRAVEL)) if on_stone else 0
    poses = _poses(rng, frames + 1, start, on_stone)
    for index in range(frames):
        armed = bool(tools_from <= index < tools_from + frames // 2)
        seen = core if core and index > start + _SHELL * on_stone else site
        yield camera.look(seen, poses[index:], exposures[index], armed=armed)


def drift(rng: Generator, frames: int) -> FloatArray:
    """A smooth course between -1 and 1."""
    periods, phases = rng.uniform(2, 7, (2, 1)) * RATE, rng.uniform(0, 2 * np.pi, (2, 1))
    return np.asarray(np.sin(2 * np.pi * np.arange(frames) / periods + phases).mean(axis=0))


def _poses(rng: Generator, frames: int, start: int, on_stone: int) -> FloatArray:
    """frames × (x, y, turn in degrees, zoom), with x and y in the scene's pixels from its middle."""
    steps, near = np.arange(frames), np.zeros(frames)
    if on_stone:
        near = np.interp(steps, start + np.array([-_TRAVEL, 0, on_stone, on_stone + _TRAVEL]), [0, 1, 1, 0])
    bearing = rng.uniform(0, 2 * np.pi) + rng.choice([-0.05, 0.05]) * steps + 0.2 * drift(rng, frames)
    distance = 1.15 * SIDE * (1 - near)
    x, y = (distance * wave(bearing) + 0.1 * SIDE * drift(rng, frames) for wave in (np.cos, np.sin))
    turn = rng.uniform(0, 360) + 25 * drift(rng, frames)
    return np.column_stack([x, y, turn, 1 + 0.15 * drift(rng, frames)])


def _matrix(pose: FloatArray, size: int) -> FloatArray:
    centre = pose[:2] + MARGIN + SIDE / 2
    matrix = cv2.getRotationMatrix2D(centre.tolist(), pose[2], pose[3] * size / SIDE)
    matrix[:, 2] += size / 2 - centre
    return matrix


_TEXT, _LINE = 17, 22  # pixels


class Recorder(NamedTuple):
    """Its frames stay below HD, because OpenCV writes BT.601 with no tag, and HD is read as BT.709."""

    name: str
    width: int
    height: int
    left: int  # of the view
    top: int
    size: int
    cut: float | None  # see `aperture`
    text: tuple[int, int]  # its top left corner, in the frame

    def text_box(self, name: str) -> dict[str, int]:
        width = max(text_width(line, _TEXT, bold=True) for line in (name, "0000-00-00 00:00:00"))
        return {"x": self.text[0] - 2, "y": self.text[1], "width": width + 4, "height": 2 * _LINE + 4}


RECORDERS = (
    Recorder("round", 640, 480, 110, 6, 468, None, (232, 62)),
    Recorder("octagonal", 720, 480, 150, 0, 480, 1.5, (262, 402)),
)


def record(
    path: Path, recorder: Recorder, glimpses: Iterable[Glimpse], name: str, start: datetime
) -> dict[str, Any]:
    """Write the video, and return what is true of it."""
    # OpenCV's wheel has no H.264, and its VP9 takes forty times as long as this.
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), RATE, (recorder.width, recorder.height))
    if not video.isOpened():
        raise LithoscopeError(f"The video {path} cannot be written.")
    inside, sightings, frames = aperture(recorder.size, recorder.cut), [], 0
    window = np.s_[recorder.top : recorder.top + recorder.size, recorder.left : recorder.left + recorder.size]
    x, y, width, height = recorder.text_box(name).values()
    clear = np.ones((recorder.height, recorder.width), bool)
    clear[y : y + height, x : x + width] = False
    black = blank(recorder.width, recorder.height, (6, 6, 6))
    try:
        for glimpse in glimpses:
            frame = black.copy()
            cv2.copyTo(glimpse.view, inside.view(np.uint8), frame[window])
            clock = start + timedelta(seconds=frames / RATE)
            for line, text in enumerate((name, f"{clock:%Y-%m-%d %H:%M:%S}"), 1):
                write(frame, text, x + 2, y + line * _LINE - 2, _TEXT, INK, bold=True)
            video.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            stone = glimpse.stone & inside
            if (bare := stone & clear[window] & ~glimpse.tools).any():
                share = round(np.count_nonzero(stone) / np.count_nonzero(inside), 4)
                sightings.append({"frame": frames, "share": share} | _place(stone, bare, recorder))
            frames += 1
    finally:
        video.release()
    return {"frames": frames, "rate": RATE, "stone_frames": sightings}


def _place(stone: Mask, bare: Mask, recorder: Recorder) -> dict[str, Any]:
    """The stone's outline, and the point deepest inside its bare part, in the frame's pixels."""
    offset = recorder.left, recorder.top
    contours, _ = cv2.findContours(stone.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1.5, True)[:, 0] + offset
    depth = cv2.distanceTransform(np.pad(bare, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    return {"point": np.add(cv2.minMaxLoc(depth)[3], offset).tolist(), "outline": outline.tolist()}
