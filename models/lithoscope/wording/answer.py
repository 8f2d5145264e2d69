"""The words for an answer, a frame's or a case's, and its two lines for the operation note.

Only `ok` gets a probability. A mixed stone gets its types' names and shares, and a type that the model may
not name is said to lead.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeVar

from lithoscope.bundle.manifest import Manifest
from lithoscope.io.spelling import tidy
from lithoscope.result import (
    DEMO_NOTICE,
    Answer,
    CaseResult,
    Component,
    MixturePart,
    ReasonCode,
    Result,
    Sighting,
    TrackRecord,
    unread_parts,
)
from lithoscope.summary import CaseSummary, ComponentSummary, Quantity, SightingSummary, Summary
from lithoscope.wording.phrases import count, in_brief, listed, percent

_LISTED = 3  # classes with a probability
_NEXT_ANSWERS = 50  # a track record's interval is for the share right among so many
_DOUBTS = {
    ReasonCode.MIXED: "it may be mixed",
    ReasonCode.OTHER_TYPE: "it may be a rarer type",
    ReasonCode.UNFAMILIAR: "a part of it is unfamiliar",
    ReasonCode.INCOMPLETE: "a part could not be read",
}
_MOST_LISTED = 4  # sightings; more than these are counted by their answer
_NOTICES = 2  # the last ones, since the very last counts the files that could not be read
S = TypeVar("S", bound=Summary)


def summarise_answer(
    answer: Answer,
    manifest: Manifest,
    subject: str,
    statements: Sequence[str] = (),
    places: Sequence[str] = (),
) -> Summary:
    """`statements` are the caller's own. `places` say which frame shows each type of a mixed stone."""
    found, model, mixture = answer.prediction, answer.model, mixture_of(answer)
    statements = [*statements, *_on_mixture(mixture, places, manifest)]
    if len(answer.plausible) > max(1, len(mixture)):
        statements.append(f"Not ruled out: {listed(sorted(map(manifest.class_name, answer.plausible)))}.")
    return Summary(
        subject=subject,
        lead=subject + (" looks most like" if found else " looks mixed, most like" if mixture else ""),
        title=_title(answer, manifest),
        subtype=found.subtype if found and not found.name.endswith(f" {found.subtype}") else None,
        brief=_brief(answer, manifest),
        demo=DEMO_NOTICE if model.demo else None,
        notices=unread_parts(answer),
        statements=statements,
        record=_trust(answer, manifest),
        advice=[reason.message for reason in answer.reasons],
        probabilities=[
            Quantity(
                name=manifest.class_name(score.label),
                value=score.probability,
                text=percent(score.probability, answer.track_record),
            )
            for score in (answer.classes[:_LISTED] if found else [])
        ],
        components=[
            ComponentSummary(title=f"{manifest.class_name(part.label)} {part.share:.0%}", where=where)
            for part, where in zip_longest(mixture, places)
        ],
        model=f"Lithoscope {'demo ' * model.demo}model {model.id} ({model.family}). Not for diagnosis.",
    )


def mixture_of(answer: Answer) -> Sequence[Component | MixturePart]:
    """The types that an answer gives a mixed stone, the largest first. Any other answer has none."""
    mixed = any(reason.code is ReasonCode.MIXED for reason in answer.reasons)
    return answer.mixture if mixed and isinstance(answer, Result | Sighting | CaseResult) else []


def _in_sentence(label: str, manifest: Manifest) -> str:
    """A mineral's name takes no capital. A user's own class is written as it is."""
    if manifest.is_other_stone(label):
        return "a rarer type"
    name = manifest.class_name(label)
    return name[0].lower() + name[1:] if manifest.stones and name[1:].islower() else name


def _later(mixture: Sequence[Component | MixturePart], manifest: Manifest) -> str:
    return listed(
        [_in_sentence(one.label, manifest) for one in mixture if isinstance(one, Component) and one.later]
    )


def _on_mixture(
    mixture: Sequence[Component | MixturePart], places: Sequence[str], manifest: Manifest
) -> Iterator[str]:
    if not mixture:
        return
    names = [_in_sentence(part.label, manifest) for part in mixture]
    first, *rest = (f"{part.share:.0%} like {name}" for part, name in zip(mixture, names, strict=True))
    yield f"Of the visible area, {listed([first.replace('like', 'looks like', 1), *rest])}."
    if later := _later(mixture, manifest):
        yield f"Only later did {later} appear" + ", as a core or another stone does" * manifest.stones + "."
    if places:
        yield f"Best seen: {listed([f'{name} {place}' for name, place in zip(names, places, strict=True)])}."


def _withheld(answer: Answer, manifest: Manifest) -> str | None:
    """The words for a type that leads, but whose answers were not shown to keep the rate."""
    # A model of an earlier release that names nothing has no code of its own for that.
    causes = [ReasonCode.UNPROVEN, *[ReasonCode.CLOSE_CALL] * manifest.calibration.names_nothing]
    if not answer.reasons or answer.reasons[0].code not in causes:
        return None
    return f"Uncertain: {_in_sentence(answer.classes[0].label, manifest)} leads, but is unproven"


def _title(answer: Answer, manifest: Manifest) -> str:
    if answer.prediction:
        return answer.prediction.name
    if mixture := mixture_of(answer):
        first, *rest = (_in_sentence(part.label, manifest) for part in mixture)
        return f"{first[0].upper() + first[1:] if manifest.stones else first} with {listed(rest)}"
    if answer.status == "rejected":
        return "Rejected: this cannot be judged"
    return (
        _withheld(answer, manifest) or f"Uncertain: {_DOUBTS.get(answer.reasons[0].code, 'no type is named')}"
    )


def _brief(answer: Answer, manifest: Manifest) -> str:
    if found := answer.prediction:
        return f"{found.name}, {percent(found.probability, answer.track_record)}"
    if mixture := mixture_of(answer):
        later, codes = _later(mixture, manifest), (one.code for one in answer.reasons)
        remarks = [f"{later} only later"] * bool(later)
        remarks += [in_brief(code, stones=manifest.stones) for code in codes if code is not ReasonCode.MIXED]
        return f"Mixed: {_title(answer, manifest)}" + f" ({'; '.join(remarks)})" * bool(remarks)
    return _withheld(answer, manifest) or _causes(answer)


def _causes(answer: Answer) -> str:
    return f"{answer.status.capitalize()}: {reasons_in_brief(answer)}"


def reasons_in_brief(answer: Answer) -> str:
    return ", ".join(in_brief(reason.code, stones=answer.model.stones) for reason in answer.reasons)


def _trust(answer: Answer, manifest: Manifest) -> str | None:
    """A probability alone flatters a weak model, so what was measured stands beside it."""
    record, warnings = answer.track_record, len(manifest.warnings) * (not answer.model.demo)
    sentences = list(_track_record(answer, record, manifest)) if record else []
    if answer.prediction and manifest.calibration.bands is None:
        sentences.append(_test_result(manifest))
    elif not record and (answer.prediction or mixture_of(answer) or _withheld(answer, manifest)):
        sentences.append("Answers like this one have no track record.")
    if answer.prediction and manifest.stones and not (record and record.second_component):
        sentences.append("A second component is not ruled out.")
    if answer.prediction and warnings:
        sentences.append(f"The model card has {count(warnings, 'warning')}.")
    return " ".join(sentences) or None


def _track_record(answer: Answer, record: TrackRecord, manifest: Manifest) -> Iterator[str]:
    stones = record.unit == "specimens" and manifest.stones
    unit = "phantoms" if answer.model.demo else "stones" if stones else record.unit
    if not record.of:
        yield f"Answers like this one have no track record: no unseen {unit} got one."
        return
    yield f"{_measured(answer, manifest)} {record.right} of {record.of} {unit}."
    if record.second_component is not None:
        yield f"Of those {record.of}, {record.second_component or 'none'} had a second component."
    low, high = (round(_NEXT_ANSWERS * share) for share in record.interval)
    yield f"Of the next {_NEXT_ANSWERS}, expect {low} to {high} to be right."


def _measured(answer: Answer, manifest: Manifest) -> str:
    """What a track record counts."""
    if manifest.calibration.one_record:
        doubted = "In answers like this, the leading type was"
        return f"{'Answers this sure were' if answer.prediction else doubted} right for"
    if any(reason.code is ReasonCode.MIXED for reason in answer.reasons):
        return "Mixed answers were right for"
    name = _in_sentence(answer.classes[0].label, manifest)
    when = f"When {name} was named this surely" if answer.prediction else f"When {name} led like this"
    return f"{when}, it was {'the main component of' if manifest.stones else 'right for'}"


def _test_result(manifest: Manifest) -> str:
    """What stands in for the track record of a bundle that is too old to have one."""
    test = manifest.results.get("test")
    if test is None or test.accuracy_when_ok is None:
        return "This model's answers have not been measured on test images."
    return f"On test images, {percent(test.accuracy_when_ok, None)} of this model's answers were right."


def in_words(answer: Answer, summary: Summary | None = None) -> str:
    """An answer in one line, for a terminal. It has labels and codes, to search for.

    A sighting's `summary` must be given, since its case holds that.
    """
    summary = answer.summary if isinstance(answer, Result | CaseResult) else summary
    if found := answer.prediction:
        text = f"{found.name} ({found.label}), probability {percent(found.probability, answer.track_record)}"
        text += ", as the main component" if answer.model.stones else ""
    else:
        text = f"{answer.status} ({', '.join(reason.code for reason in answer.reasons)})"
        text += f", plausible: {', '.join(answer.plausible)}" if answer.plausible else ""
        text += f". {summary.brief}" if summary and summary.brief != _causes(answer) else ""
    text += " [demo model]" if answer.model.demo else ""
    return " ".join([text, *(f"[{note}]" for note in unread_parts(answer))])


def with_note(summary: S, sightings: Sequence[Sighting] = ()) -> S:
    return summary.model_copy(update={"note": _note(summary, sightings)})


def _note(summary: Summary, sightings: Sequence[Sighting]) -> list[str]:
    answer = f"{summary.subject} is {summary.brief[0].lower()}{summary.brief[1:]}"
    if summary.probabilities:
        answer = f"{summary.lead} {summary.heading}, {summary.probabilities[0].text}"
    elif summary.components:
        answer = f"{summary.lead} {summary.heading}"
    statements, sighted = summary.statements, []
    if isinstance(summary, CaseSummary):
        statements = [text for text in statements if not text.startswith(summary.tally)]
        sighted = [summary.sightings_note, *_sightings(list(zip(sightings, summary.sightings, strict=True)))]
    return [
        _line(["Lithoscope DEMO:" if summary.demo else "Lithoscope:", f"{answer}.", *statements, *sighted]),
        _line([*summary.notices[-_NOTICES:], summary.record, summary.demo, summary.model]),
    ]


def _sightings(sightings: list[tuple[Sighting, SightingSummary]]) -> list[str]:
    if len(sightings) <= _MOST_LISTED:
        return [_line([f"{words.line}{_record(one)}.", words.doubt]) for one, words in sightings]
    spans = defaultdict(list)
    for one, words in sightings:
        answer = words.brief if words.components else one.status.capitalize()
        spans[f"Most like {words.title}" if one.prediction else answer].append(words.span)
    return [f"{answer}: {len(when)}, first at {when[0]}." for answer, when in spans.items()]


def _record(sighting: Sighting) -> str:
    if not ((sighting.prediction or sighting.mixture) and (record := sighting.track_record)):
        return ""
    mixed = f", {record.second_component} with a second component" if record.second_component else ""
    return f" (track record {record.right} of {record.of}{mixed})" if record.of else " (no track record)"


def _line(sentences: Iterable[str | None]) -> str:
    return tidy(" ".join(filter(None, sentences)))
