"""The study's report from a log: its figures, its flow, and the table of stones."""

import csv
import json
from datetime import date, timedelta
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as theirs
from sklearn.calibration import calibration_curve

from lithoscope.io import study_log
from lithoscope.io.study_log import FileState, Record, StudyLog
from lithoscope_training.evaluation.answers import score_answers
from lithoscope_training.evaluation.options import NO_LAB
from support.outcomes import answer

TYPES = ("COD", "COM", "URIC")
HEADER = ["Case", "MRN", "Date of surgery", "Date reported", "Scope", "Surgeon's guess", "Result"]
TODAY = date.today()
BEFORE, AFTER = TODAY - timedelta(2), TODAY + timedelta(2)


class Department:
    def __init__(self, folder):
        self.folder, self.log, self.sheet = folder, StudyLog(folder / "log.jsonl"), []

    def analyse(self, case, result, reported=AFTER, patient=None, day=BEFORE, scope="", guess=""):
        self.sheet.append([case, patient or f"H{case}", day, reported, scope, guess, result])

    def answer(self, case, given, model="first", **record):
        files = {f"URS {case}/a.mp4": FileState(sha256="", stamp="")}
        state = str(len(self.log.audit.entries))
        record = Record(subject=f"URS {case}", model=model, state=state, files=files, **record)
        return self.log.append(record, given | {"model": {"id": model}, "error_rate": 0.2})

    def report(self):
        with (self.folder / "lab.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([HEADER, *self.sheet])
        out = self.folder / "out"
        score_answers([self.log.path], self.folder / "lab.csv", out, NO_LAB)
        with (out / "stones.csv").open(encoding="utf-8-sig", newline="") as stream:
            self.stones = list(csv.DictReader(stream))
        self.page = (out / "report.html").read_text()
        return json.loads((out / "metrics.json").read_text())


@pytest.fixture
def department(tmp_path):
    return Department(tmp_path)


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """Of 150 patients with one stone each: pure, mixed or untaught, and a few rejected."""
    department, rng = Department(tmp_path_factory.mktemp("year")), np.random.default_rng(0)
    for case in range(1001, 1151):
        main = rng.choice([*TYPES, "CYSTINE"], p=[0.25, 0.5, 0.2, 0.05])
        result = f"{main} 100%" if rng.random() < 0.6 else f"30% carbapatite, 70% {main}"
        about = {"day": date(2026, rng.integers(1, 4), 9), "scope": rng.choice(["Flex-X2", "flex x2", "Vue"])}
        department.analyse(case, result, guess=rng.choice([main, "COM", ""]), **about)
        chances = rng.dirichlet([1 + 3 * (label == main) for label in TYPES])
        scores = [{"label": TYPES[k], "probability": chances[k]} for k in np.argsort(-chances)]
        given = answer(scores[0]["label"], ok=chances.max() > 0.6, classes=scores)
        department.answer(case, given if rng.random() > 0.05 else answer(None))
    return department.report()["study"], department


def parts(study, stones):
    """Each part of the report, with its rows of the table."""
    yield study, stones
    for month, own in study["months"].items():
        yield own, [stone for stone in stones if stone["month"] == month]
    for scope, own in study["endoscopes"].items():
        yield own, [stone for stone in stones if stone["endoscope"][0].lower() == scope[0].lower()]


def column(stones, name, kind=str):
    return np.array([kind(stone[name]) for stone in stones])


def assert_share(estimate, hits, count):
    assert estimate["value"] == (pytest.approx(hits / count) if count else None)
    assert not count or estimate["interval"] == pytest.approx(stats.binomtest(hits, count).proportion_ci())


def test_each_types_figures_are_scikit_learns_and_scipys_on_the_table(year):
    study, department = year
    assert (len(department.stones), len(study["months"]), list(study["endoscopes"])) == (
        150,
        3,
        ["Flex-X2", "Vue"],
    )
    for part, stones in parts(study, department.stones):
        labels, truth, leading = list(part["classes"]), column(stones, "reference"), column(stones, "leading")
        assert part["confusion"] == [
            [sum((truth == a) & (leading == b)) for b in [*labels, ""]] for a in labels
        ]
        assert part["accuracy"]["value"] == pytest.approx(theirs.accuracy_score(truth, leading))
        balanced = theirs.recall_score(truth, leading, labels=sorted(set(truth)), average="macro")
        assert part["balanced_accuracy"]["value"] == pytest.approx(balanced)
        ok, seen = column(stones, "status") == "ok", [stone for stone in stones if stone["leading"]]
        assert_share(part["wrong_when_answered"], sum(ok & (truth != leading)), sum(ok))
        tables = theirs.multilabel_confusion_matrix(truth, leading, labels=labels)
        for (label, own), ((tn, fp), (fn, tp)) in zip(part["classes"].items(), tables, strict=True):
            assert_share(own["recall"], tp, tp + fn)
            assert_share(own["specificity"], tn, tn + fp)
            assert_share(own["precision"], tp, tp + fp)
            assert_share(own["npv"], tn, tn + fn)
            named = ok & (leading == label)
            assert_share(own["precision_when_ok"], sum(named & (truth == label)), sum(named))
            if label in TYPES:
                area = theirs.roc_auc_score(
                    column(seen, "reference") == label, column(seen, f"p_{label}", float)
                )
                assert own["auc"]["value"] == pytest.approx(area)
    assert study["classes"]["CYSTINE"]["auc"]["value"] is None


def test_calibration_and_the_error_curve_are_scikit_learns_on_the_table(year):
    for part, stones in parts(year[0], year[1].stones):
        seen = [stone for stone in stones if stone["leading"]]
        truth = column(seen, "reference")
        chances = np.column_stack([column(seen, f"p_{label}", float) for label in TYPES])
        right, sure = truth == column(seen, "leading"), chances.max(axis=1)
        bins = [(one["accuracy"], one["probability"]) for one in part["calibration"]["bins"]]
        assert np.allclose(bins, np.transpose(calibration_curve(right, sure, n_bins=5)))
        brier = theirs.brier_score_loss(
            truth,
            np.pad(chances, [(0, 0), (0, 1)])[:, [0, 1, 3, 2]],
            labels=["COD", "COM", "CYSTINE", "URIC"],
        )
        assert part["calibration"]["brier"] == pytest.approx(brier)
        precision, _, levels = theirs.precision_recall_curve(right, sure)
        errors = dict(zip(levels, 1 - precision, strict=False))
        for point in part["error_curve"]:
            assert point["error"] == pytest.approx(errors[point["probability"]])
            assert point["answered"] == pytest.approx(sum(sure >= point["probability"]) / len(stones))


def test_an_areas_interval_is_that_of_scipys_bootstrap(year):
    seen = [stone for stone in year[1].stones if stone["leading"]]
    data = column(seen, "reference") == "COM", column(seen, "p_COM", float)
    options = {"paired": True, "method": "percentile", "n_resamples": 500, "random_state": 0}
    interval = stats.bootstrap(data, theirs.roc_auc_score, **options).confidence_interval
    assert year[0]["classes"]["COM"]["auc"]["interval"] == pytest.approx(interval, abs=0.015)


def test_the_surgeon_is_paired_as_by_mcnemars_test(year):
    stones, paired = [stone for stone in year[1].stones if stone["guess"]], year[0]["surgeon"]
    model, surgeon = (column(stones, name) == column(stones, "reference") for name in ("leading", "guess"))
    assert (surgeon == (column(stones, "guess_right") == "True")).all()
    assert_share(paired["surgeon"], sum(surgeon), len(stones))
    assert_share(paired["model"], sum(model), len(stones))
    assert (paired["only_model"], paired["only_surgeon"]) == (sum(model > surgeon), sum(model < surgeon))
    chance = stats.binomtest(sum(model > surgeon), sum(model != surgeon)).pvalue
    assert (np.prod(paired["difference"]["interval"]) > 0) == (chance < 0.05)


def test_the_plots_are_files_of_their_own_and_the_numbers_name_nobody(year):
    out = year[1].folder / "out"
    assert sorted(path.stem for path in (out / "plots").iterdir()) == ["calibration", "confusion", "error"]
    assert "CYSTINE" in ElementTree.parse(out / "plots/confusion.svg").getroot().itertext()
    assert "URS" not in (out / "metrics.json").read_text()
    assert not (out / "stones.csv").stat().st_mode & 0o077


def test_ok_is_right_only_for_the_main_component_and_mixtures_count_by_component(department):
    def mixture(*labels):
        return answer(labels[0], labels=TYPES, ok=False, mixture=[{"label": label} for label in labels])

    cases = [
        ("30% COD, 70% COM", answer("COM", labels=TYPES)),
        ("30% COD, 70% COM", answer("COD", labels=TYPES)),
        ("COM 60%, COD 40%", mixture("COM", "COD")),
        ("COM 60%, COD 40%", mixture("COM", "URIC")),
        ("COM 90%, COD 10%", mixture("COM", "COD")),
        ("cystine", answer("COM", labels=TYPES)),
    ]
    for case, (result, given) in enumerate(cases, 101):
        department.analyse(case, result)
        department.answer(case, given)
    mixed = department.report()["study"]["mixtures"]
    assert list(column(department.stones, "outcome")) == ["right", "wrong", *["uncertain"] * 3, "wrong"]
    shares = [mixed[name]["value"] for name in ("called_mixed", "both_named", "ok", "pure_called_mixed")]
    assert shares == [2 / 4, 1 / 4, 2 / 4, 1 / 2]
    counts = {
        label: [own[name] if name in ("main", "second", "claimed") else own[name]["count"] for name in own]
        for label, own in mixed["components"].items()
    }
    assert counts == {"COD": [0, 0, 4, 1, 2, 0], "COM": [4, 3, 0, 0, 3, 0], "URIC": [0, 0, 0, 0, 1, 1]}


def test_subtypes_that_the_laboratory_does_not_tell_apart_are_one_type(department):
    for case, (result, leader) in enumerate([("COM", "Ia"), ("COM", "Ib"), ("uric acid", "Ib")], 101):
        department.analyse(case, result)
        department.answer(case, answer(leader, 0.8, labels=("Ia", "Ib", "URIC")))
    study = department.report()["study"]
    assert (list(study["classes"]), study["confusion"]) == (["COM", "URIC"], [[2, 0, 0], [1, 0, 0]])
    assert column(department.stones, "p_COM", float) == pytest.approx(0.9)


def test_every_procedure_is_judged_or_has_its_cause(department):
    broken = {"code": "damaged", "detail": "It cannot be read."}
    for case, result, reported in [(101, "COM", AFTER), (102, "COM", BEFORE), (103, "pending", "")]:
        department.analyse(case, result, reported)
    for case in (104, 105, 106, 107):
        department.analyse(case, "COM", TODAY)
    for case in (101, 102, 103, 104, 105, 999):
        department.answer(case, answer("COM"))
        department.answer(case, answer("COM"), "second", shadow=True)
    department.answer(105, broken)  # its file was replaced
    department.answer(106, answer("COM"), "second", shadow=True)
    metrics = department.report()
    assert metrics["study"]["flow"] == {
        "recorded": 7,
        "excluded": {
            "Its answer came after the laboratory's report.": 1,
            "Its row of the sheet has no result yet.": 1,
            "No row of the sheet has its procedure or accession number.": 1,
            "Its files cannot be used.": 1,
            "Only a model in the shadow answered it.": 1,
        },
        "judged": 2,
        "not_recorded": 1,
    }
    assert list(column(department.stones, "name")) == ["101", "104"]
    assert (metrics["lines"]["late"], metrics["study"]["promise"]["error_rate"]) == (2, 0.2)


def test_the_last_answer_before_the_report_stands(department, monkeypatch):
    class Later(study_log.datetime):
        @classmethod
        def now(cls, zone):
            return super().now(zone) + timedelta(9)

    department.analyse(101, "COM")
    department.analyse(102, "COM")
    department.answer(101, answer("COM", ok=False))
    department.answer(101, answer("URIC"))
    misnamed = department.answer(120, answer("COM"))
    department.answer(102, answer("COM"), supersedes=misnamed.hash)
    monkeypatch.setattr(study_log, "datetime", Later)
    department.answer(101, answer("COM"))
    department.answer(101, answer("COM"), "retrained")
    metrics = department.report()
    assert list(column(department.stones, "outcome")) == ["wrong", "right"]
    assert (metrics["study"]["flow"]["recorded"], metrics["study"]["promise"]["model"]) == (2, "first")
    assert [metrics["lines"][fate] for fate in ("scored", "superseded", "late")] == [2, 2, 2]


def test_a_shadow_is_compared_in_pairs_and_changes_no_figure(department):
    for case in range(101, 109):
        department.analyse(case, "COM")
        department.answer(case, answer("URIC"))
    alone = department.report()["study"]
    for case in range(101, 108):
        department.answer(case, answer("COM"), "second", shadow=True)
    metrics = department.report()
    assert [name for name, own in metrics["study"].items() if own != alone[name]] == ["models"]
    assert metrics["shadows"]["second"]["sentence"].startswith("The new model is better: of 7 stones")
    assert list(column(department.stones, "outcome_second")) == ["right"] * 7 + [""]
    assert "Model second, in the shadow" in department.page


@pytest.mark.parametrize("change", [lambda line: "", lambda line: line.replace("URIC", "COM")])
def test_a_broken_chain_is_said_first(department, capsys, change):
    for case, named in {101: "COM", 102: "URIC", 103: "COM"}.items():
        department.analyse(case, "COM")
        department.answer(case, answer(named))
    assert department.report()["logs"] == [{"lines": 3, "head": department.log.audit.head, "faults": []}]
    first, second, third = department.log.path.read_text().splitlines(keepends=True)
    department.log.path.write_text(first + change(second) + third)
    capsys.readouterr()
    said = "The log is not as it was written, so its answers cannot be trusted. Line 2 "
    assert department.report()["study"]["sentence"].startswith(said)
    assert f"<h1>{said}" in department.page
    assert capsys.readouterr().err.startswith(f"Warning: {said}")


def test_users_text_stays_text(department):
    department.analyse(101, "COM", scope="=1+1<b>")
    department.answer(101, answer("@x", labels=("@x", "COM")))
    department.report()
    assert (department.stones[0]["endoscope"], department.stones[0]["leading"]) == ("'=1+1<b>", "'@x")
    assert "=1+1&lt;b&gt;" in department.page
