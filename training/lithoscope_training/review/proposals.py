"""Learn from a person's marks, keep the proposals up to date, and choose the frame that teaches most."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import NamedTuple

from lithoscope.errors import InputError, LithoscopeError
from lithoscope.io.atomic import explain
from lithoscope_training.cohort.records import Frame, Records
from lithoscope_training.cohort.store import Change, Cohort
from lithoscope_training.errors import TrainingError
from lithoscope_training.laboratory import MIXED
from lithoscope_training.review.cache import Cache
from lithoscope_training.review.frames import OPEN, State, listed, state_of
from lithoscope_training.segmentation.encoder import VERSION
from lithoscope_training.segmentation.head import Example
from lithoscope_training.segmentation.proposer import Proposer, example

FIRST_STONES = 5  # to be marked before anything is proposed
_ENOUGH_STONES = 20  # proposals begin with so many, even if a type has none
_MOST_TRIES = 5  # frames without a stone, after which a type is no longer waited for
_MOST_EXAMPLES = 40  # with a stone, and as many without
_MOST_FROM_ONE_ACTION = 8
_BATCH_SECONDS = 2.0
_QUIET_SECONDS = 4.0  # after a mark, before proposals are made again: the next mark would outdate them
_RETRY_SECONDS = 5.0
_CANDIDATES = 300  # frames whose features are looked at for one choice
_FEWEST = 6  # so many are encoded at once if the background has not come to them


class Fitted(NamedTuple):
    key: str  # a digest of the marks
    proposer: Proposer


class Coverage:
    """How far a person's marks reach over the types."""

    def __init__(self, records: Records) -> None:
        self.stones = Counter(records.type_of(frame) for _, frame in listed(records, State.STONE))
        self.empties = Counter(records.type_of(frame) for _, frame in listed(records, State.EMPTY))
        self.open = {records.type_of(frame) for _, frame in listed(records, *OPEN)}
        self.awaited = {
            kind for kind in self.open - {MIXED} if not self.stones[kind] and self.empties[kind] < _MOST_TRIES
        }
        self.enough = self.stones.total() >= (_ENOUGH_STONES if self.awaited else FIRST_STONES)


class Learner:
    """It learns from the latest frames that were decided singly or corrected.

    Proposals that were accepted by the page teach little, and would have everything proposed again.
    """

    def __init__(self, cohort: Cohort, cache: Cache) -> None:
        self._cohort, self._cache = cohort, cache
        self._taught: list[str] = cache.read("taught", [])  # the newest first
        self._example = lru_cache(4 * _MOST_EXAMPLES)(self._read_example)
        self._fitting = threading.Lock()
        self.latest: Fitted | None = None

    def teach(self, keys: Iterable[str]) -> None:
        newest = list(keys)[:_MOST_FROM_ONE_ACTION]
        self._taught = list(dict.fromkeys(newest + self._taught))[: 25 * _MOST_EXAMPLES]
        self._cache.write("taught", self._taught)

    def key(self, records: Records) -> str:
        marks = sorted(records.frames[key].picture + records.frames[key].mask for key in self._marks(records))
        return hashlib.sha256(repr((VERSION, marks)).encode()).hexdigest()[:12]

    def fit(self) -> Fitted | None:
        """The proposer for the marks as they stand, or None while no stone is marked."""
        with self._fitting:
            records = self._cohort.records
            key = self.key(records)
            if not self.latest or self.latest.key != key:
                examples = []
                for mark in sorted(self._marks(records)):
                    with suppress(InputError):  # a file that was lost must not stop the others
                        examples.append(self._example(mark, records.frames[mark]))
                try:
                    self.latest = Fitted(key, Proposer(examples))
                except TrainingError:
                    self.latest = None
            return self.latest

    def _marks(self, records: Records) -> list[str]:
        marks = []
        for state in (State.STONE, State.EMPTY):
            own = [k for k in self._taught if k in records.frames and state_of(records.frames[k]) is state]
            if len(own) < FIRST_STONES:  # the cache was deleted, or the marks were accepted in the grid
                others = sorted(listed(records, state), key=lambda item: item[1].picture)
                own = list(dict.fromkeys(own + [key for key, _ in others[: _MOST_EXAMPLES // 2]]))
            marks += own[:_MOST_EXAMPLES]
        return marks

    def _read_example(self, key: str, frame: Frame) -> Example:
        return example(self._cohort.picture(key), self._cache.features(frame), self._cohort.mask(frame))


class Work(NamedTuple):
    step: str
    done: int
    total: int


class Backlog(NamedTuple):
    unread: list[str]  # frames without features
    outdated: list[str]  # frames whose proposal is missing, or from before the latest mark
    work: Work | None


class Proposals:
    def __init__(self, cohort: Cohort, cache: Cache, learner: Learner) -> None:
        self._cohort, self._cache, self._learner = cohort, cache, learner
        self._made: dict[str, tuple[str, float]] = cache.read("proposals", {})  # the marks' key, and doubt
        self._wake, self._stop = threading.Event(), threading.Event()
        self._last_action = -_QUIET_SECONDS
        self.unreadable: set[str] = set()  # pictures: a blank may delete one while it is being read
        self.failure = ""

    def doubt(self, key: str) -> float:
        return self._made.get(key, ("", 0.0))[1]

    def notice(self, keys: list[str]) -> None:
        """A person has changed these frames. Undo may have brought back an old proposal."""
        for key in keys:
            self._made[key] = "", self.doubt(key)
        self._last_action = time.monotonic()
        self._wake.set()

    def backlog(self, records: Records) -> Backlog:
        frames = self._open(records)
        unread = [key for key, frame in frames.items() if not self._cache.holds(frame)]
        outdated = []
        if Coverage(records).enough:
            marks = self._learner.key(records)
            outdated = [
                key
                for key, frame in frames.items()
                if self._made.get(key, ("",))[0] != marks or state_of(frame) is State.UNREVIEWED
            ]
        step, left = ("Reading frames", unread) if unread else ("Proposing masks", outdated)
        return Backlog(unread, outdated, Work(step, len(frames) - len(left), len(frames)) if left else None)

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self._wake.set()
            thread.join()
            self._cache.write("proposals", self._made)
            self._cache.tidy()

    def _run(self) -> None:
        while not self._stop.is_set():
            self._wake.clear()
            try:
                pause, self.failure = self._step(), ""
            except Exception as error:
                cause = error if isinstance(error, LithoscopeError) else type(error).__name__
                self.failure = (
                    f"Proposals have stopped: {explain(error) if isinstance(error, OSError) else cause}"
                )
                pause = _RETRY_SECONDS
            self._wake.wait(pause)

    def _step(self) -> float | None:
        """Do one batch of work. The result is how long to wait: None for until the next action."""
        records = self._cohort.records
        unread, outdated, work = self.backlog(records)
        if not work:
            self._cache.write("proposals", dict(self._made))
            return None
        ready = [key for key in outdated if self._cache.holds(records.frames[key])]
        wait = self._last_action + _QUIET_SECONDS - time.monotonic()
        if ready and wait <= 0:
            if not (fitted := self._learner.fit()):
                raise TrainingError("the marked stones are too small to learn from. Mark a larger one.")
            self.propose(sorted(ready, key=lambda key: (key in self._made, -self.doubt(key))), fitted)
        elif unread:
            # A picture's name shuffles the frames, so that each type soon has some to mark.
            for key in self._batch(sorted(unread, key=lambda key: records.frames[key].picture)):
                with self._noting_unreadable(records.frames[key]):
                    self._cache.features(records.frames[key])
        else:
            return wait
        return 0

    def propose(self, keys: list[str], fitted: Fitted) -> None:
        """For as many of these frames as one batch takes."""
        records = self._cohort.records
        changes: dict[str, Change] = {}
        doubts = {}
        for key in self._batch(keys):
            with self._noting_unreadable(records.frames[key]):
                features = self._cache.features(records.frames[key])
                guess = fitted.proposer.guess(features)
                mask = fitted.proposer.mask(self._cohort.picture(key), features) if guess.stone else None
                stored = "" if mask is None else self._cohort.store_mask(mask)
                changes[key], doubts[key] = {"mask": stored, "no_stone": not stored}, guess.doubt
        with self._cohort.turn:
            frames = self._cohort.records.frames
            self._cohort.change({key: new for key, new in changes.items() if _may_replace(frames[key], new)})
            self._made.update({key: (fitted.key, round(doubt, 4)) for key, doubt in doubts.items()})

    def next_frame(self, skipped: Collection[str]) -> str | None:
        """First a likely stone of each type, and then the least certain proposal."""
        records, cache = self._cohort.records, self._cache
        if not (frames := {key: frame for key, frame in self._open(records).items() if key not in skipped}):
            return None
        if not (coverage := Coverage(records)).enough:
            kind = _neediest_type(records, coverage, frames.values(), skipped)
            frames = {key: frame for key, frame in frames.items() if records.type_of(frame) == kind}
        # The most doubted so far. A picture is named after its content, so its name draws a sample.
        ranked = sorted(frames, key=lambda k: (not cache.holds(frames[k]), -self.doubt(k), frames[k].picture))
        features = {}
        for rank, key in enumerate(ranked[:_CANDIDATES]):
            if rank < _FEWEST or cache.holds(frames[key]):
                with self._noting_unreadable(frames[key]):
                    features[key] = cache.features(frames[key])
        if not features:
            return self.next_frame(skipped)  # those are now known to be unreadable
        if not (fitted := self._learner.fit()):
            return next(iter(features))
        guesses = {key: fitted.proposer.guess(one) for key, one in features.items()}
        if not coverage.enough:
            return max(guesses, key=lambda key: (1 - guesses[key].doubt) * (1 if guesses[key].stone else -1))
        key = max(guesses, key=lambda key: guesses[key].doubt)
        self.propose([key], fitted)
        return key

    def _open(self, records: Records) -> dict[str, Frame]:
        return {key: frame for key, frame in listed(records, *OPEN) if frame.picture not in self.unreadable}

    def _batch(self, keys: list[str]) -> Iterator[str]:
        end = time.monotonic() + _BATCH_SECONDS
        for key in keys:
            yield key
            if self._stop.is_set() or time.monotonic() > end:
                return

    @contextmanager
    def _noting_unreadable(self, frame: Frame) -> Iterator[None]:
        try:
            yield
        except InputError:
            self.unreadable.add(frame.picture)


def _may_replace(frame: Frame, new: Change) -> bool:
    return state_of(frame) in OPEN and (frame.mask, frame.no_stone) != (new["mask"], new["no_stone"])


def _neediest_type(
    records: Records, coverage: Coverage, frames: Collection[Frame], skipped: Collection[str]
) -> str:
    """A frame without a stone counts as a try, so that one type cannot hold up the others."""
    skips = Counter(records.type_of(records.frames[key]) for key in skipped if key in records.frames)
    kinds = {records.type_of(frame) for frame in frames}
    return min(
        kinds & coverage.awaited or kinds - {MIXED} or kinds,
        key=lambda kind: (3 * coverage.stones[kind] + coverage.empties[kind] + skips[kind], kind),
    )
