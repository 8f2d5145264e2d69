from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lithoscope.case import theatre
from lithoscope.case.theatre import RATE, Hints, Procedure, Theatre
from lithoscope.classifier import load_engine
from lithoscope.decide.verdict import conclude
from lithoscope.image.outline import Outline
from lithoscope.limits import Limits
from lithoscope.observe.observation import Observation
from lithoscope.result import ReasonCode
from support.observations import filmed
from support.pictures import phantom


@pytest.fixture(scope="module")
def engine():
    return load_engine(None, "cpu")


@pytest.fixture(scope="module")
def kinds(engine):
    """Observations by name, each with its own status. The two types look unlike each other."""
    labels = [entry.label for entry in engine.manifest.classes]

    def surface(look, *leading):
        logits = {label: 30.0 * (label in leading) for label in labels}
        return Observation(logits=logits, appearance=np.array([look, 0], np.float16))

    made = {
        "WW": surface(0, "WW"),
        "UA": surface(3, "UA"),
        "either": surface(0, "WW", "WD"),
        "wall": Observation(faults=(ReasonCode.NO_STONE,)),
        "murk": Observation(faults=(ReasonCode.BLURRED,)),
    }
    return {name: (one, conclude([one], engine.manifest).answer.status) for name, one in made.items()}


def samples(script, rate=RATE):
    return [name for name, seconds in script for _ in range(round(seconds * rate))]


def named(answer):
    if answer.mixture:
        return "+".join(sorted(part.label for part in answer.mixture))
    return answer.prediction.label if answer.prediction else answer.status


class Client:
    def __init__(self, manifest, kinds):
        self.manifest, self.kinds, self.procedure = manifest, kinds, Procedure(manifest)
        self.observations, self.stones, self.shown, self.count, self.most_held = {}, [], [], 0, 0

    def play(self, names):
        procedure = self.procedure
        for name in names:
            changed = procedure.add(*self.kinds[name], self.count / RATE)
            self.count += 1
            self.observations |= {one.frame: one for one in changed}
            if (stones := procedure.stones()) is not None:
                self.stones = [one for one in self.stones if one.first < procedure.since] + stones
                self.shown += [(len(self.stones), one.answer) for one in stones[-1:] if one.progress == 1]
            self.most_held = max(self.most_held, len(self.observations) - procedure.since)
        return self

    def reconnect(self):
        earlier = [one for frame, one in self.observations.items() if frame >= self.procedure.since]
        self.procedure = Procedure(self.manifest, earlier)
        return self

    @property
    def row(self):
        return [named(stone.answer) for stone in self.stones]

    @property
    def answers(self):
        return [name for name, _ in groupby(named(answer) for _, answer in self.shown)]


@pytest.fixture
def client(engine, kinds):
    return Client(engine.manifest, kinds)


@pytest.mark.parametrize(
    ("script", "row", "answers"),
    [
        ([("wall", 20)], [], []),
        ([("WW", 0.6), ("wall", 5), ("UA", 0.6), ("wall", 5)], [], []),
        ([("WW", 4), ("UA", 0.2), ("WW", 2), ("murk", 3), ("WW", 2)], ["WW"], ["WW"]),
        ([("WW", 4), ("wall", 3), ("UA", 4), ("wall", 20)], ["WW", "UA"], ["WW", "UA"]),
        ([("WW", 4), ("UA", 30)], ["UA+WW"], None),
        ([("either", 6)], ["uncertain"], ["uncertain"]),
    ],
    ids=["travel", "glimpses", "a stray and murk", "two stones", "a core", "a close call"],
)
def test_each_stone_gets_one_answer(client, script, row, answers):
    client.play(samples([("wall", 1), *script]))
    assert client.row == row
    assert client.answers == answers or (answers is None and "UA" not in client.answers)


def test_time_is_weighed_as_in_a_recording(client, kinds, engine):
    script = [("wall", 3), ("WW", 20), ("murk", 2), ("UA", 10), ("wall", 3)]
    (stone,) = client.play(samples(script)).stones
    recorded = conclude(filmed([kinds[name][0] for name in samples(script, 2)], 0.5), engine.manifest)
    for live, expected in zip(stone.answer.mixture, recorded.mixture, strict=True):
        assert (live.label, live.later) == (expected.label, expected.later)
        assert live.share == pytest.approx(expected.share, abs=0.01)
        assert client.observations[live.shown].leader == live.label
        assert live.shown in stone.pictures
    assert len(client.observations) < client.count / 2


def test_an_answer_at_a_threshold_does_not_flicker(client):
    client.play(samples([("wall", 1), ("WW", 4), *[("either", 0.2), ("WW", 0.4)] * 60, ("WW", 0.4)]))
    statuses = [status for status, _ in groupby(answer.status for _, answer in client.shown)]
    assert statuses == ["ok", "uncertain"]


NAMES = st.sampled_from(["WW", "UA", "either", "wall", "murk"])


@settings(max_examples=15)
@given(st.lists(st.tuples(NAMES, st.sampled_from([0.2, 0.8, 1.4, 4, 10])), min_size=2, max_size=7), st.data())
def test_no_stone_changes_its_type_and_a_lost_connection_loses_none(engine, kinds, script, data):
    names = samples(script) + ["wall"] * 2 * RATE
    whole = Client(engine.manifest, kinds).play(names)
    for _, shown in groupby(whole.shown, lambda pair: pair[0]):
        assert len({answer.prediction.label for _, answer in shown if answer.prediction}) < 2
    at = data.draw(st.integers(1, len(names) - 2 * RATE))
    assert Client(engine.manifest, kinds).play(names[:at]).reconnect().play(names[at:]).row == whole.row


def test_what_is_held_does_not_grow_with_the_procedure(client, monkeypatch):
    monkeypatch.setattr(theatre, "MOST_OBSERVATIONS", 40)
    client.play(samples([("wall", 60), *[("WW", 0.6), ("murk", 0.2)] * 40, ("wall", 60)]))
    assert client.most_held < 2 * 40
    assert client.row == ["WW"] * len(client.stones)
    assert sum(one.answer.end - one.answer.start for one in client.stones) == pytest.approx(32, abs=1)


@pytest.fixture(scope="module")
def views(engine, frame):
    """Analyses by name. A blurred stone is still outlined, as it is by a stone finder."""
    stone, wall = engine.analyse(frame), engine.analyse(phantom([], 1).frame)
    blurred = engine.analyse(cv2.GaussianBlur(frame, (0, 0), 6))
    assert blurred.assessment.observation.faults[0] == "blurred"
    speck = Outline((np.array([[600, 300], [700, 300], [700, 400], [600, 400]]),))
    hidden, outlined = (replace(blurred, stone=outline) for outline in (Outline(), stone.stone))
    return {
        "stone": [stone],
        "wall": [wall],
        "murk": [hidden],
        "travel": [hidden, replace(hidden, frame=wall.frame)],
        "shaking": [outlined, replace(outlined, frame=wall.frame)],
        "far": [replace(wall, stone=speck)],
    }


@pytest.mark.parametrize(
    ("script", "hints"),
    [
        ([("wall", 2), ("murk", 3), ("travel", 3)], []),
        ([("stone", 2), ("travel", 3), ("wall", 2)], []),
        ([("stone", 2), ("shaking", 0.6), ("stone", 2), ("murk", 0.6), ("stone", 1)], []),
        (
            [("far", 2), ("shaking", 2), ("stone", 2), ("murk", 12), ("stone", 2)],
            ["closer", "hold still", "rinse"],
        ),
    ],
)
def test_a_hint_says_what_would_help_and_there_is_none_while_the_scope_travels(views, script, hints):
    hinter, given = Hints(), []
    for at, name in enumerate(samples(script)):
        hinter.add(views[name][at % len(views[name])], at / RATE)
        given.append(hinter.current)
    assert [hint for hint, _ in groupby(given) if hint] == hints
    assert given[-1] is None


def test_between_two_samples_only_the_outline_is_new_unless_the_view_is_kept(engine, views):
    live, (stone,) = Theatre(engine, Limits()), views["stone"]
    first, between = (live.answer(stone, time)[0] for time in (0, 0.05))
    assert between.stone_outline == first.stone_outline == stone.stone.points()
    assert (between.observations, between.still, between.stones) == ([], None, None)
    kept = live.answer(stone, 0.1, keep=True)[0].still
    assert (kept.frame, kept.reference.label) == (1, "CYS")
