"""Poll an archive for the studies that fit the filters, and whose result is missing or out of date.

The watcher keeps nothing on disk. The archive itself says what is done, so a watcher that was killed
simply looks again. After its first poll, it does a fixed amount of work on old studies in each one.
"""

import re
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial

from pydicom.datadict import DicomDictionary, keyword_for_tag

from lithoscope.errors import UsageError
from lithoscope.io.dates import read_date
from lithoscope.io.terminal import warn
from lithoscope_service.pacs.archive import (
    SERIES_COUNT,
    STUDY_COUNT,
    Archive,
    Level,
    Match,
    classify_study,
    list_study,
    loosened,
    of_study,
    preview,
)
from lithoscope_service.pacs.classifier import StudyClassifier, log_name
from lithoscope_service.pacs.errors import PacsError, QueryRefused, describe, log_error
from lithoscope_service.pacs.retries import Backoff, Workers
from lithoscope_service.pacs.rule import PATIENT, Decision

_MOST_EMPTY_DAYS = 3  # then the archive is taken to be overloaded, and is left in peace
_DAY_CUT = (
    "The archive cuts its list of studies short, even for a single day, so some are missed. "
    "Raise its limit, or narrow --match."
)
RECENT = timedelta(days=2)
REVIEWS = 5  # of the recent studies, and again of all, that are listed in each poll without a sign of change
_SIGNS = (*PATIENT, STUDY_COUNT, SERIES_COUNT)
_LONGEST_PAUSE, _DAY = 900.0, 86400.0  # each try downloads the whole study


def parse_since(spelling: str) -> date:
    """With dots, the day comes before the month. 01/02/2026 could be either of two days."""
    if len(days := read_date(spelling, "dmy" if "." in spelling else None)) != 1:
        raise UsageError(f"--since {spelling} is not a date with only one reading. Write YYYY-MM-DD.")
    return days.pop()


def parse_filters(entries: list[str]) -> dict[str, str]:
    """TAG=PATTERN, where TAG is a keyword in any case, or a number such as 0008,1030."""
    keywords = {entry[4].lower(): entry[4] for entry in DicomDictionary.values()}
    filters = {}
    for entry in entries:
        tag, _, pattern = (part.strip() for part in entry.partition("="))
        digits = re.sub(r"[(), ]", "", tag)
        keyword = (
            keyword_for_tag(int(digits, 16))
            if re.fullmatch("[0-9a-fA-F]{8}", digits)
            else keywords.get(tag.lower())
        )
        if not keyword or not pattern:
            raise UsageError("--match takes TAG=PATTERN, with a DICOM keyword such as StudyDescription.")
        if keyword in filters or keyword == "StudyDate":
            raise UsageError(f"--match cannot take {keyword}: it is given already.")
        filters[keyword] = pattern
    return filters


class Selection:
    """The studies, or series, that fit every filter.

    The archive is asked to do the matching, which keeps its reply short. But Azure's and Google's know
    no wildcards and few keys, so a query that is refused or finds nothing is asked again with fewer
    filters, and at last with the date alone. Every reply is checked against all of them here.
    """

    def __init__(self, archive: Archive, filters: dict[str, str], fields: Sequence[str] = ()) -> None:
        self._archive, self._filters = archive, filters
        self._fields = list(dict.fromkeys([*filters, "StudyDate", "StudyInstanceUID", *fields]))
        self._level: Level = "studies" if all(map(of_study, filters)) else "series"
        exact = {keyword: value for keyword, value in filters.items() if not re.search("[*?]", value)}
        queries = [filters, loosened(filters), exact, loosened(exact), {}]
        self._queries = [query for place, query in enumerate(queries) if query not in queries[:place]]

    def pages(self, since: date) -> Iterator[list[Match]]:
        """Each page costs a request or two. After the last, it raises if the archive held matches back."""
        first_day = f"{since:%Y%m%d}"
        for query in self._queries:
            full_days: dict[str, bool] = {}
            try:
                for page in self._between(query, first_day, "", None, full_days):
                    wanted = [match for match in page if self._wanted(match, first_day)]
                    self._queries = [query] if wanted else self._queries  # the archive understands this one
                    yield wanted
            except QueryRefused:
                if query == self._queries[-1]:
                    raise
            if any(full_days.values()):
                raise PacsError(_DAY_CUT)
            if query == self._queries[-1]:
                return

    def _wanted(self, match: Match, first_day: str) -> bool:
        return match["StudyDate"] >= first_day and match.fits(self._filters)

    def _between(
        self, query: dict[str, str], first: str, last: str, cap: int | None, full_days: dict[str, bool]
    ) -> Generator[list[Match], None, int]:
        """A list that may be cut is asked for again in three ranges of days. Returns the number of matches.

        Some archives cut without a word, so a round length, or a page that comes twice, is doubted too.
        `cap` is the length of the wider list. `full_days` gains the days that reach it, with whether
        their lists are surely cut.
        """
        search = self._archive.search(self._level, query | {"StudyDate": f"{first}-{last}"}, self._fields)
        days = []
        for page in search.pages():
            days += [match["StudyDate"] for match in page]
            yield page
        doubted = search.count >= cap if cap else search.repeated or search.count % 100 == 0
        days = sorted(day for day in days if re.fullmatch(r"\d{8}", day) and first <= day <= (last or day))
        if search.cut and not search.count:  # some archives give nothing at all if there is too much
            ends = date.fromisoformat(first), date.fromisoformat(last) if last else date.today()
            if sum(full_days.values()) >= _MOST_EMPTY_DAYS:
                raise PacsError(_DAY_CUT)
            days = [f"{ends[0] + (ends[1] - ends[0]) / 2:%Y%m%d}"] if ends[0] <= ends[1] else []
        if not days or not (search.cut or doubted):
            full_days |= {first: True} if search.cut else {}
            return len(days)
        if first == last:
            full_days[first] = search.cut
            return len(days)
        middle, total = date.fromisoformat(days[len(days) // 2]), 0
        before, day, after = (f"{middle + timedelta(step):%Y%m%d}" for step in (-1, 0, 1))
        for start, end in ((first, before), (day, day), (after, last)):
            if start <= (end or start):
                total += yield from self._between(query, start, end, search.count, full_days)
        if search.count and total > len(days):  # so the archive does cut at this length
            full_days |= dict.fromkeys(full_days, True)
        return total


@dataclass
class Watcher:
    archive: Archive
    classifier: StudyClassifier
    since: date
    filters: dict[str, str]
    store: bool
    as_json: bool
    _signs: dict[str, int] = field(default_factory=dict)  # by study or series: a hash of its last match
    _seen: dict[str, int] = field(default_factory=dict)  # by study: a hash of its sources at the last look
    _done: dict[str, int] = field(default_factory=dict)  # by study: a hash of the listing that needs nothing
    _open: dict[str, None] = field(
        default_factory=dict
    )  # the studies that changed, wait, failed or were partly read
    _backlog: set[str] = field(default_factory=set)  # old ones from the first poll, which go last
    _rereads: Backoff = field(default_factory=lambda: Backoff(_DAY))
    _workers: Workers = field(default_factory=lambda: Workers(_LONGEST_PAUSE))
    _recent: deque[str] = field(default_factory=deque)
    _review: deque[str] = field(default_factory=deque)
    _matching: dict[str, None] = field(default_factory=dict)  # the studies that the last whole sweep found
    _sweep: Iterator[list[Match]] = field(default_factory=lambda: iter(()))
    _started: bool = False

    def __post_init__(self) -> None:
        self._selection = Selection(self.archive, self.filters, _SIGNS)

    def run(self, interval: float) -> None:
        while True:
            self.start_poll(wait_until_stable=True)
            time.sleep(interval)

    def poll(self, *, wait_until_stable: bool) -> bool:
        """Returns, once the poll's work is over, whether nothing failed."""
        self._workers.failures, self._workers.last_try = 0, True
        self.start_poll(wait_until_stable=wait_until_stable)
        self._workers.join()
        return not self._workers.failures

    def start_poll(self, *, wait_until_stable: bool) -> None:
        """A study is stable once two polls find the same images in it."""
        changed: list[str] = []
        try:
            self._search(changed)
        except Exception as error:
            self._workers.failures += 1
            log_error(describe(error))
        self._review = self._review or deque(self._matching)
        turns = [
            queue.popleft() for queue in (self._recent, self._review) for _ in range(min(REVIEWS, len(queue)))
        ]
        for study in changed:  # which cuts its pauses short
            self._open[study] = None
            self._workers.succeeded(log_name(study))
            self._rereads.succeeded(study)
        for study in dict.fromkeys([*changed, *self._open.copy(), *turns]):
            if self._workers.due(log_name(study)) and self._rereads.due(study):
                look = partial(self._look, study, wait_until_stable)
                self._workers.submit(log_name(study), look, urgent=study not in self._backlog)

    def _search(self, changed: list[str]) -> None:
        """All recent studies and one page of the others, or everything the first time."""
        recent = max(self.since, date.today() - RECENT)
        if not self._started:
            self._started = True
            for page in self._sweep_pages():
                changed += self._news(page)
                old = (match for match in page if match["StudyDate"] < f"{recent:%Y%m%d}")
                self._backlog.update(match["StudyInstanceUID"] for match in old)
            if not changed:
                warn(
                    f"No study since {self.since} fits --match. If one should, check the pattern, "
                    f"and that the archive's searches return {' and '.join(self.filters)}."
                )
            return
        try:
            swept = next(self._sweep, None)
            if swept is None:
                self._sweep = self._sweep_pages()
                swept = next(self._sweep, [])
            changed += self._news(swept)
        finally:  # a fault among the old studies must not hide the new ones
            refill = not self._recent
            for page in self._selection.pages(recent):
                changed += self._news(page)
                self._recent += [match["StudyInstanceUID"] for match in page if refill]

    def _sweep_pages(self) -> Iterator[list[Match]]:
        found: dict[str, None] = {}
        for page in self._selection.pages(self.since):
            studies = dict.fromkeys(match["StudyInstanceUID"] for match in page)
            found |= studies
            self._matching |= studies
            yield page
        self._matching = found

    def _news(self, page: list[Match]) -> Iterator[str]:
        """The studies that are new, or whose patient or count has changed."""
        for match in page:
            study, signs = match["StudyInstanceUID"], hash(tuple(match[key] for key in _SIGNS))
            name = match["SeriesInstanceUID"] or study
            if self._signs.get(name) != signs:
                self._signs[name] = signs
                yield study

    def _look(self, study: str, wait_until_stable: bool) -> None:
        """It is closed beforehand, so that a change which this look misses opens it again."""
        self._open.pop(study, None)
        finished = False
        try:
            finished = self._advance(study, wait_until_stable)
        finally:
            if not finished:
                self._open[study] = None

    def _advance(self, study: str, wait_until_stable: bool) -> bool:
        """Returns whether the study needs nothing more, as long as it does not change."""
        listing = list_study(self.archive, study)
        if self._done.get(study) == hash(listing):
            return True
        changed, self._seen[study] = self._seen.get(study) != hash(listing.sources), hash(listing.sources)
        if changed:
            self._rereads.succeeded(study)
        decisions = preview(listing, self.archive, self.classifier.settings)
        if not listing.whole or any(self._has_work(study, decision) for decision in decisions):
            if changed and wait_until_stable:  # images may still be arriving
                return False
            options = {"store": self.store, "as_json": self.as_json, "only_new": True}
            if not classify_study(listing, self.archive, self.classifier, **options) and self.store:
                self._rereads.failed(study)  # the archive may yet give the file whole
                return False
        self._rereads.succeeded(study)
        self._done[study] = hash(listing)
        self._backlog.discard(study)
        return True

    def _has_work(self, study: str, decision: Decision) -> bool:
        """A kill may have come between storing a result and logging it."""
        if self.classifier.log is None:
            return bool(decision.wait or decision.lacking)
        unlogged = self.classifier.logged(study, decision.subject.side) != decision.plan.report.uid
        return bool(decision.wait or unlogged or (decision.lacking and self.store))
