"""Read a procedure's files, keep a bounded number of sharp, distinct frames, and erase their text."""

import hashlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from lithoscope.case.files import with_times
from lithoscope.drawing.canvas import to_jpeg
from lithoscope.errors import InputError
from lithoscope.image.arrays import FloatArray, Mask, Pixels
from lithoscope.image.geometry import edges, resize
from lithoscope.limits import Limits
from lithoscope.media.footage import WHOLE, Interval, Moment, open_footage
from lithoscope.media.sources import decode, opened
from lithoscope.observe.erasing import erase, rectangles, view_mask
from lithoscope.observe.field_of_view import black_out, find_view
from lithoscope.observe.observation import Observation
from lithoscope.observe.quality import measure_quality
from lithoscope.observe.same_view import same_view, signature
from lithoscope.observe.text import Edges, TextFinder
from lithoscope_training.data.masks import is_flat

_SPAN = 0.75  # seconds of video that give one frame
_BLOCKS, _BLOCK_BYTES = 16, 1 << 16
MOST_FRAMES = 240
MOST_REPLAYED = 480  # samples of one video: all of about twenty minutes
_RUN = 8  # neighbours that are kept together, so that what lasts in the video lasts in its replay
_SIDE = 320  # of the copy that is measured
_DARKEST, _MOST_GLARE = 20, 0.5
_BLURRED = 0.3  # of the sharpness of the recording's median frame


def fingerprint(path: Path) -> bytes:
    """Equal for copies of a file. Of a large one, only blocks from all over it are read."""
    with opened(path) as stream:
        size = stream.seek(0, io.SEEK_END)
        digest = hashlib.sha256(str(size).encode())
        for start in range(0, size, max(_BLOCK_BYTES, (size - _BLOCK_BYTES) // _BLOCKS)):
            stream.seek(start)
            digest.update(stream.read(_BLOCK_BYTES))
    return digest.digest()


@dataclass(eq=False)
class MeasuredFrame:
    seconds: float
    sharpness: float
    signature: FloatArray
    colours: FloatArray  # of unit length
    pixels: Pixels | None  # until it is kept, and then held as `jpeg`
    jpeg: bytes = b""
    digest: bytes = b""
    shows_stone: bool = False
    shape: tuple[int, ...] = ()  # its height and width
    text: list[Edges] = field(default_factory=list)  # as far as it was known when the frame went by

    def keep(self, pixels: Pixels) -> None:
        if not self.jpeg:
            self.jpeg, self.digest = to_jpeg(pixels), hashlib.sha256(pixels[::2].tobytes()).digest()


def measure(seconds: float, frame: Pixels) -> MeasuredFrame | None:
    """None for a frame that is dark, mostly glare, or drawn in flat colours as a menu or a title is."""
    small = frame
    while min(small.shape[:2]) >= 2 * _SIDE:  # halving is many times quicker than any other scale
        small = resize(small, small.shape[1] // 2, small.shape[0] // 2)
    view = find_view(small)
    side = max(view.bounds.width, view.bounds.height)
    tile, inside = view.cut(small, view.bounds.model_copy(update={"width": side, "height": side}), _SIDE)
    if not inside.any():
        return None
    quality = measure_quality(tile, inside, inside & ~_highlights(tile))
    left, top, right, bottom = edges(view.bounds)
    drawn = is_flat(small[top:bottom, left:right], share=0.8)
    if drawn or quality.brightness < _DARKEST or quality.glare > _MOST_GLARE:
        return None
    counts = cv2.calcHist([tile], [0, 1, 2], inside.view(np.uint8), [8] * 3, [0, 256] * 3).ravel()
    colours = np.sqrt(counts / counts.sum())
    return MeasuredFrame(seconds, quality.sharpness, signature(small, view), colours, frame)


def _highlights(tile: Pixels) -> Mask:
    """Text is sharp, however blurred the scene."""
    kernel = np.ones((7, 7), np.uint8)
    strokes = cv2.morphologyEx(cv2.extractChannel(tile, 1), cv2.MORPH_TOPHAT, kernel) > 50
    return np.asarray(cv2.dilate(strokes.view(np.uint8), kernel) > 0)


class Chooser:
    """Takes the sharpest frame of each `span` of seconds, or every frame if that is 0.

    Past the bound, it drops one of the two frames that are most alike in colour. What shows rarely
    therefore stays, however long the recording. With `finds_stone`, frames without a stone go first,
    down to a quarter.
    """

    def __init__(self, span: float, finds_stone: Callable[[Pixels], bool] | None = None) -> None:
        self._span, self._finds_stone = span, finds_stone
        self._best: MeasuredFrame | None = None
        self._kept: list[MeasuredFrame] = []
        self._sharpness: list[float] = []

    def add(self, frame: MeasuredFrame) -> None:
        best = self._best
        if best and not (self._span and best.seconds // self._span == frame.seconds // self._span):
            self._admit(best)
        elif best and best.sharpness >= frame.sharpness:
            frame.pixels = None
            return
        elif best:
            best.pixels = None
        self._best = frame

    def chosen(self) -> list[MeasuredFrame]:
        if self._best:
            self._admit(self._best)
            self._best = None
        least = _BLURRED * np.median(self._sharpness) if self._kept else 0
        return [frame for frame in self._kept if frame.sharpness >= least]

    def _admit(self, frame: MeasuredFrame) -> None:
        self._sharpness.append(frame.sharpness)
        twins = [other for other in self._kept if same_view(frame.signature, other.signature)]
        pixels, frame.pixels = frame.pixels, None
        if pixels is None or any(twin.sharpness >= frame.sharpness for twin in twins):
            return
        frame.shows_stone = bool(self._finds_stone and self._finds_stone(pixels))
        self._kept = [other for other in self._kept if other not in twins] + [frame]
        if len(self._kept) > MOST_FRAMES:
            self._kept.remove(self._most_needless())
        if frame in self._kept:
            frame.keep(pixels)

    def _most_needless(self) -> MeasuredFrame:
        pool = [frame for frame in self._kept if not frame.shows_stone]
        if len(pool) <= max(1, MOST_FRAMES // 4):
            pool = [frame for frame in self._kept if frame.shows_stone]
        colours = np.array([frame.colours for frame in pool])
        likeness = colours @ colours.T - 2 * np.eye(len(pool))
        pair = divmod(int(likeness.argmax()), len(pool))
        return min((pool[index] for index in pair), key=lambda frame: frame.sharpness)


class Samples:
    """Those that serving takes of a video. Past the bound, every second run of them goes, and so on."""

    def __init__(self) -> None:
        self.end = 0.0  # of the video, in seconds
        self._moments: list[Moment] = []
        self._kept: dict[int, MeasuredFrame | None] = {}
        self._stride = 1

    def add(self, moment: Moment, frame: MeasuredFrame | None, pixels: Pixels) -> None:
        index = len(self._moments)
        self._moments.append(moment)
        if index // _RUN % self._stride == 0:
            self._kept[index] = frame
            if frame:
                frame.keep(pixels)
        if len(self._kept) > MOST_REPLAYED:
            self._stride *= 2
            self._kept = {at: one for at, one in self._kept.items() if at // _RUN % self._stride == 0}

    def timed(self) -> list[tuple[MeasuredFrame | None, Observation]]:
        """Each with an observation that has only its times."""
        if not self._moments:
            return []
        blanks = [Observation()] * len(self._moments)
        times = with_times(blanks, self._moments, Interval(WHOLE.start, self.end))
        return [(frame, times[at]) for at, frame in self._kept.items()]


@dataclass
class Series:
    """The frames of one size, from one video or from a procedure's stills."""

    chooser: Chooser
    brightest: Pixels  # each pixel's highest value, which shows all that the optics ever lit
    finder: TextFinder = field(default_factory=TextFinder)
    files: set[Path] = field(default_factory=set)

    def cleaned(self, frames: list[MeasuredFrame], boxes: list[Edges]) -> Iterator[Pixels]:
        """Each without the boxes, without any other text that it shows, and black outside the view.

        The fill is smooth: it must not mirror text that was missed, which a reviewer is yet to blank.
        """
        view = view_mask(self.brightest)
        for frame in frames:
            region = rectangles(view.shape, boxes + frame.text)
            yield black_out(erase(decode(frame.jpeg, Limits()), region, view), view)


@dataclass
class Reading:
    """One video, or any number of stills."""

    finds_stone: Callable[[Pixels], bool] | None = None
    thorough: bool = False
    series: dict[tuple[int, ...], Series] = field(default_factory=dict)  # by height and width
    faults: dict[Path, str] = field(default_factory=dict)
    samples: Samples = field(default_factory=Samples)  # of the video

    def read(self, path: Path, *, video: bool) -> None:
        """What cannot be read goes to `faults`. The frames before the damage are kept."""
        try:
            with opened(path) as stream, open_footage(stream, Limits()) as footage:
                span = _SPAN if video else 0
                finds_stone = self.finds_stone if span and footage.duration > span * MOST_FRAMES else None
                try:
                    for sample in footage.samples():
                        for one in chain(sample.between() if self.thorough else (), [sample]):
                            frame = self._add(
                                path, one.moment.seconds, one.pixels, Chooser(span, finds_stone)
                            )
                        if video:
                            self.samples.add(sample.moment, frame, sample.pixels)
                finally:
                    self.samples.end = footage.duration
        except InputError as error:
            self.faults[path] = str(error)
        if not any(path in series.files for series in self.series.values()):
            self.faults.setdefault(path, "It shows no usable frame: only darkness, glare or flat colours.")

    def _add(self, path: Path, seconds: float, pixels: Pixels, chooser: Chooser) -> MeasuredFrame | None:
        """The `chooser` serves a size that is new."""
        if frame := measure(seconds, pixels):
            series = self.series.setdefault(pixels.shape[:2], Series(chooser, pixels))
            series.files.add(path)
            series.brightest = cv2.max(series.brightest, pixels)
            frame.shape, frame.text = pixels.shape[:2], series.finder.add(pixels)
            series.chooser.add(frame)
        return frame
