"""The words for a case: its answer, its sightings, and the part that each frame had. They name no file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, floor

from lithoscope.bundle.manifest import Manifest
from lithoscope.result import CaseFrame, CaseResult, Recording, Result, Sighting, file_positions, summary_of
from lithoscope.summary import CaseFrameSummary, CaseSummary, Quantity, RecordingSummary, SightingSummary
from lithoscope.wording.answer import summarise_answer, with_note
from lithoscope.wording.phrases import clock, count, in_brief, span

_TICK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)  # seconds; beyond them, whole hours
_MOST_TICKS = 8


def _sightings(case: CaseResult, manifest: Manifest, places: Sequence[str]) -> Iterator[SightingSummary]:
    several_files = any(file_positions(case.frames))
    for number, sighting in enumerate(case.sightings, 1):
        name = f"Sighting {number}" + " of this stretch" * bool(case.stretch)
        words = summarise_answer(sighting, manifest, "This sighting", places=_best_seen(sighting, places))
        when = span(sighting.start, sighting.end) + f" of file {sighting.file + 1}" * several_files
        doubt, line = " ".join(words.statements) or None, f"{name}, {when}: {words.brief}"
        yield SightingSummary(**dict(words), name=name, span=when, doubt=doubt, line=line)


def _places(frames: Sequence[CaseFrame], names: Sequence[str]) -> list[str]:
    """Where a reader finds each frame."""
    files = file_positions(frames)
    return [
        f"in {name}"
        if frame.time is None
        else f"at {clock(frame.time)}" + f" of file {file + 1}" * bool(files[-1])
        for frame, name, file in zip(frames, names, files, strict=True)
    ]


def _best_seen(answer: CaseResult | Sighting, places: Sequence[str]) -> list[str]:
    return [places[one.shown] for one in answer.mixture if one.shown is not None]


def sightings_note(case: CaseResult) -> str | None:
    if not case.recordings:
        return None
    number = len(case.sightings)
    if number < 2:
        return f"{count(number, 'sighting')}." if number else "No sightings."
    if not case.model.stones:
        return f"{number} sightings. They may show different things, or one thing more than once."
    return f"{number} sightings. They may be different stones, layers of one stone, or one stone seen again."


def summarise_recording(recording: Recording) -> RecordingSummary:
    hours = 3600 * ceil(recording.duration / 3600 / _MOST_TICKS)
    step = next((step for step in _TICK_STEPS if recording.duration <= step * _MOST_TICKS), hours)
    ticks = range(0, floor(recording.duration) + 1, step)
    return RecordingSummary(
        name=f"File {recording.file + 1}",
        duration=clock(recording.duration),
        ticks=[Quantity(name="Time", value=tick, text=clock(tick)) for tick in ticks],
    )


def with_case_summary(case: CaseResult, manifest: Manifest) -> CaseResult:
    """The case, with a summary of it as it now stands."""
    names = _names(case.frames)
    frames = [_frame(*pair, stones=case.model.stones) for pair in zip(case.frames, names, strict=True)]
    looked_at = [
        (frame, words) for frame, words in zip(case.frames, frames, strict=True) if not _is_cut(frame)
    ]
    left_out = Counter(words.brief for frame, words in looked_at if not frame.weight)
    tally = f"{len(looked_at) - left_out.total()} of {count(len(looked_at), 'frame')} counted"
    why = ", ".join(f"{brief} ({number})" for brief, number in sorted(left_out.items()))
    statements = [f"{tally}. Left out: {why}." if why else f"{tally}."]
    stretch = case.stretch and f"Only {span(case.stretch.start, case.stretch.end)} was looked at."
    if stretch:
        statements.insert(0, stretch)
    subject, places = "This stretch" if stretch else "This case", _places(case.frames, names)
    summary = CaseSummary(
        **dict(summarise_answer(case, manifest, subject, statements, _best_seen(case, places))),
        tally=tally,
        frames=frames,
        stretch=stretch,
        recordings=[summarise_recording(recording) for recording in case.recordings],
        sightings=list(_sightings(case, manifest, places)),
        sightings_note=sightings_note(case),
    )
    return case.model_copy(update={"summary": with_note(summary, case.sightings)})


def region_line(answer: Result | CaseResult) -> str | None:
    """The note's line on a region of a case's frame, if one was asked about."""
    if not (isinstance(answer, CaseResult) and answer.shown and (own := answer.shown.result) and own.roi):
        return None
    name, words = summary_of(answer).frames[answer.shown.index].name, summary_of(own)
    return " ".join(filter(None, [f"{name}.", words.alone, *words.statements, words.record]))


def _is_cut(frame: CaseFrame) -> bool:
    """Whether it is no frame, but the entry that says where a file broke off."""
    return frame.error is not None and frame.frame is not None


def _names(frames: Sequence[CaseFrame]) -> list[str]:
    files = file_positions(frames)
    entries = Counter(files)
    return [
        f"File {file + 1}" + (f", frame {frame.frame}" if entries[file] > 1 and not frame.error else "")
        for file, frame in zip(files, frames, strict=True)
    ]


def _alone(result: Result) -> str:
    if result.prediction:
        return result.prediction.name
    return result.summary.title if result.summary and result.summary.components else "uncertain"


def _frame(frame: CaseFrame, name: str, *, stones: bool) -> CaseFrameSummary:
    if frame.error:
        brief = "read in part" if _is_cut(frame) else "unreadable"
        return CaseFrameSummary(name=name, brief=brief, statement=frame.error.message)
    if frame.weight:
        brief = _alone(frame.result) if frame.result else "counted"
        return CaseFrameSummary(name=name, brief=brief, statement="This frame counted in the case's answer.")
    brief = in_brief(frame.reason, stones=stones) if frame.reason else "rejected"
    statement = f"This frame did not count in the case's answer: {brief}."
    return CaseFrameSummary(name=name, brief=brief, statement=statement)
