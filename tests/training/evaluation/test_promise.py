"""The opening sentence, looked at month after month. docs/judging.md quotes these simulations."""

from datetime import date

import numpy as np
import pytest

from lithoscope_training.evaluation.promise import judge_promise, promise_in_words
from support.needs import ROOT
from support.outcomes import CLASSES, row

RATE, MONTHLY = 0.15, 10  # promised wrong, and new patients with an ok answer
FREQUENCIES = 0.55, 0.2, 0.12, 0.07, 0.04, 0.02
MANUAL = (ROOT / "docs/judging.md").read_text()


def looks(rng, right, stones=1, returning=0):
    """The verdict after each month, in which answers are `right` so often. A patient's go wrong together."""
    rows, letters, named = [], [], []
    for month, chance in enumerate(right):
        day, earlier = date(2027 + month // 12, 1 + month % 12, 1), len(letters)
        letters += ["r" if draw < chance else "w" for draw in rng.random(MONTHLY)]
        named += rng.choice(list(CLASSES), MONTHLY, p=FREQUENCIES).tolist()
        patients = [*range(earlier, len(letters)), *rng.integers(0, len(letters), returning)]
        rows += [row(letters[n], n, day, named[n]) for n in patients] * stones
        yield judge_promise(rows, RATE)["verdict"]


def first(verdict, verdicts):
    return next((month for month, one in enumerate(verdicts, 1) if one == verdict), np.inf)


def test_a_model_at_its_rate_is_seldom_called_broken_or_kept():
    rng = np.random.default_rng(0)
    runs = [set(looks(rng, [1 - RATE] * 12)) for _ in range(400)]
    broken, kept = (np.mean([verdict in run for run in runs]) for verdict in ("broken", "kept"))
    assert max(broken, kept) <= 0.05
    assert f"is called broken in {broken:.1%} of 400 runs" in MANUAL


def test_several_stones_and_visits_of_a_patient_are_no_more_evidence():
    rng = np.random.default_rng(1)
    assert (
        np.mean(["broken" in looks(rng, [1 - RATE] * 12, stones=3, returning=5) for _ in range(100)]) <= 0.05
    )


@pytest.mark.parametrize(
    ("course", "before", "then", "verdict"),
    [
        ("Is at 60% from the start", 0, 0.6, "broken"),
        ("Falls from 85% to 60% after six months", 6, 0.6, "broken"),
        ("Is at 95%", 0, 0.95, "kept"),
    ],
)
def test_how_soon_it_can_tell(course, before, then, verdict):
    rng = np.random.default_rng(2)
    months = [first(verdict, looks(rng, [1 - RATE] * before + [then] * 24)) - before for _ in range(100)]
    half, most = np.quantile(months, [0.5, 0.9], method="higher")
    assert f"| {course} | {verdict} | {half:.0f} | {most:.0f} |" in MANUAL


def test_good_months_do_not_hide_a_fall():
    rows = [row("r", n, date(2027, 1 + n // 50, 1), "COD" if n % 4 > 1 else "COM") for n in range(300)]
    rows += [row("rw"[n % 2], 300 + n, date(2027, 7, 1), "COD" if n % 4 > 1 else "COM") for n in range(40)]
    assert promise_in_words(judge_promise(rows, RATE), "stones") == (
        "The promise is broken since 2027-07: 20 of 40 ok answers were right, where 85% is promised."
    )


def test_a_common_type_does_not_hide_a_rare_one():
    rows = [row("r", n) for n in range(200)] + [
        row("w" if n else "r", f"x{n}", named="URIC") for n in range(7)
    ]
    assert promise_in_words(judge_promise(rows, RATE), "stones").startswith(
        "The promise is broken for URIC: 1 of 7"
    )


@pytest.mark.parametrize(
    ("pattern", "verdict"), [("rrrrrrrrrrrrrrrrrrrw" + "-" * 20, "kept"), ("rrw-", "broken")]
)
def test_about_so_many_more_stones_do_decide(pattern, verdict):
    def judged(count):
        return judge_promise([row(pattern[n % len(pattern)], n) for n in range(count)], RATE)

    now = judged(len(pattern))
    assert now["verdict"] == judged(len(pattern) + now["more_stones"] // 10)["verdict"] == "too_few"
    assert judged(len(pattern) + 2 * now["more_stones"])["verdict"] == verdict
    assert promise_in_words(now, "stones").startswith(
        f"It takes about {now['more_stones']} more stones to tell"
    )


def test_no_number_of_stones_decides_a_model_that_is_just_at_its_rate():
    promise = judge_promise([row("w" if n < 3 else "r", n) for n in range(20)], RATE)
    assert promise_in_words(promise, "stones").startswith("It takes thousands more stones")
