"""`evaluate --answers`: saved lines against the laboratory's sheet."""

import json
from pathlib import Path

import pytest
from PIL import Image

from lithoscope.cli.classify import classify_paths
from lithoscope.errors import LithoscopeError
from lithoscope_training.evaluation.answers import score_answers
from lithoscope_training.evaluation.options import NO_LAB, LabOptions
from support.needs import ROOT
from support.outcomes import answer
from support.server import run

SHEET = """Procedure,Accession,Patient,Date,Side,Composition
101,A5001,70001,2025-01-10,,COM
102,A5002,70002,2025-01-20,,uric acid
103,A5003,70003,2025-02-03,left,COM
103,A5003,70003,2025-02-03,right,uric acid
104,A5004,70004,,,COM
105,A5005,70005,2025-02-05,,pending
106,A5006,70006,2025-02-06,,70% COM + 30% COD
107,A5007,70007,2025-03-01,,COM
107,A5007,70007,2025-03-01,,COM
"""
FIRST_RELEASE = json.loads((ROOT / "tests/fixtures/format-1/result.json").read_text())


def line(named, model="first", **fields):
    given = answer(named or "WW", labels=("WW", "UA"), ok=bool(named))
    return json.dumps(FIRST_RELEASE | given | {"model": {"id": model}} | fields)


def pacs(named, number, side=None, images=(), **fields):
    frames = [{"file": image} for image in images]
    return line(named, study=f"1.2.{number}", accession=f"A500{number}", side=side, frames=frames, **fields)


@pytest.fixture
def score(tmp_path):
    def scored(*lines, encoding="utf-8", options=NO_LAB):
        (tmp_path / "lab.csv").write_text(SHEET)
        (tmp_path / "answers.jsonl").write_text("\n".join(lines), encoding=encoding)
        return score_answers([tmp_path / "answers.jsonl"], tmp_path / "lab.csv", tmp_path / "out", options)

    return scored


def outcome(part):
    stones = part.get("stones", part)
    return tuple(stones[name]["count"] for name in ("right", "wrong", "uncertain", "rejected"))


def fates(metrics):
    return {fate: count for fate, count in metrics["lines"].items() if count}


@pytest.mark.parametrize(("subtype", "right"), [(None, True), ("IIIa", False)])
def test_a_class_without_a_subtype_is_right_for_every_subtype(tmp_path, subtype, right):
    (tmp_path / "lab.csv").write_text("Procedure,Accession,Composition\n101,A5001,IIIb\n")
    (tmp_path / "lines").write_text(pacs("UA", 1, prediction={"label": "UA", "subtype": subtype}))
    stones = score_answers([tmp_path / "lines"], tmp_path / "lab.csv", None, NO_LAB)["stones"]
    assert (outcome(stones), stones["labels"]["IIIb"]["taught"]) == ((right, not right, 0, 0), right)


def test_what_classify_prints_is_scored_by_month_without_a_model(
    make_model, shows, tmp_path, capsys, monkeypatch
):
    for name, colour in {"101/a": "red", "101/more/b": "dark", "102/a": "red", "107/a": "dark"}.items():
        path = tmp_path / f"2025/<i>Smith URS {name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(shows(colour)).save(path)
    path.with_name("broken.png").write_text("broken")
    monkeypatch.chdir(tmp_path)  # its own path may hold a procedure's number, as in pytest-104
    classify_paths(make_model()[0], [Path("2025")], out=None, as_json=True)
    (tmp_path / "answers.jsonl").write_text(capsys.readouterr().out + line("WW", file="<b>Smith 9/a.png"))
    (tmp_path / "lab.csv").write_text(SHEET)
    done = run("evaluate", "--answers", "answers.jsonl", "--lab", "lab.csv", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    numbers, page = ((tmp_path / "out" / name).read_text() for name in ("metrics.json", "report.html"))
    metrics = json.loads(numbers)
    months = {month: outcome(own) for month, own in metrics["months"].items()}
    assert months == {"2025-01": (1, 1, 0, 0), "2025-03": (0, 0, 0, 1)}
    assert (fates(metrics), metrics["unanswered"]) == ({"scored": 4, "errors": 1, "unmatched": 1}, 3)
    assert "2025-01: Of 2 stones from 2 patients, 2 got ok: 1 right and 1 wrong" in done.stderr
    assert "&lt;b&gt;Smith 9" in page
    assert "Smith" not in numbers + done.stderr
    manual = (ROOT / "docs/judging.md").read_text()
    assert [key for key in (*metrics, *metrics["lines"]) if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_line_is_accounted_for(score, encoding):
    metrics = score(
        line("UA", file=r"D:\videos\URS 101\a.mp4"),
        "",
        json.dumps(FIRST_RELEASE),
        line("WW", study="1.2.3"),
        '{"code": "damaged", "detail": "It cannot be read."}',
        "Warning: a line from standard error",
        "[" * 10**5,
        pacs("WW", 5),
        pacs("WW", 9),
        line("WW", file=r"D:\videos\URS 101\a.mp4"),
        pacs("UA", 2)[:-40],
        encoding=encoding,
    )
    expected = {"scored": 1, "superseded": 1, "errors": 1, "unnamed": 2, "unmatched": 2, "cut": 1}
    assert fates(metrics) == expected | {"unreadable": 2}
    assert outcome(metrics) == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("files", "right"),
    [
        (["/data/case 101/stills/102.png"], 1),  # a recorder's counter is no procedure
        (["/run 101/URS 8/a.mp4", "/run 101/URS 9/a.mp4"], 0),
        (["/run 102/2025/URS 101/a.mp4", "/run 102/2025/URS 104/a.mp4"], 2),
        (["export/URS 101.mp4", "export/URS 104.mp4"], 2),
    ],
)
def test_a_path_is_matched_by_the_procedures_own_folder(score, files, right):
    assert outcome(score(pacs(None, 7), *(line("WW", file=file) for file in files))) == (right, 0, 1, 0)


def test_one_wrong_line_makes_a_stone_wrong(score):
    given = {"101": ["WW", "UA", "WW"], "102": [None, "UA"]}
    metrics = score(*(line(x, file=f"{n}.png", procedure=f) for f in given for n, x in enumerate(given[f])))
    assert (outcome(metrics), metrics["conflicting"], fates(metrics)) == ((1, 1, 0, 0), 1, {"scored": 5})


@pytest.mark.parametrize(
    ("lines", "expected", "left_out"),
    [
        ([pacs("WW", 3, "left"), pacs("UA", 3, "right")], (2, 0, 0, 0), {}),
        ([pacs("WW", 3, "right")], (0, 1, 0, 0), {}),
        ([pacs("WW", 3)], (0, 0, 0, 0), {}),  # both sides as one, which is mixed
        ([pacs("WW", 1, "left"), pacs(None, 1)], (1, 0, 0, 0), {}),
        ([pacs("WW", 7, "left"), pacs(None, 7, "right")], (1, 0, 1, 0), {}),  # two stones of one type
        ([pacs("WW", 1, "left"), pacs("UA", 1, "right"), pacs("UA", 2)], (1, 0, 0, 0), {"side_unknown": 2}),
        ([pacs("UA", 1, "left", ["1.1"]), pacs("WW", 1, "right", ["1.1"])], (1, 0, 0, 0), {"superseded": 1}),
        ([pacs("WW", 1), pacs(None, 1)], (0, 0, 1, 0), {"superseded": 1}),
    ],
)
def test_sides_and_superseded_results(score, lines, expected, left_out):
    metrics = score(*lines)
    assert outcome(metrics) == expected
    assert fates(metrics) == {"scored": len(lines) - sum(left_out.values()), **left_out}


def test_each_model_has_its_own_results_and_a_stone_counts_once(score, tmp_path):
    metrics = score(pacs("UA", 1), pacs("UA", 2), pacs("WW", 1, model="second"))
    assert outcome(metrics) == (2, 0, 0, 0)
    models = {name: outcome(own) for name, own in metrics["models"].items()}
    assert models == {"first": (1, 1, 0, 0), "second": (1, 0, 0, 0)}
    assert metrics["study"]["promise"]["model"] == "second"
    assert "second, in full" in (tmp_path / "out/report.html").read_text()


def test_the_sheets_date_comes_before_the_lines(score):
    assert list(score(pacs("WW", 1, date="2024-12-31"), pacs("WW", 4, date="2025-06-01"))["months"]) == [
        "2025-01",
        "2025-06",
    ]
    assert list(score(pacs("WW", 4))["months"]) == ["no date"]


def test_the_purity_decides_what_is_mixed(score):
    assert score(pacs("WW", 6))["stones"]["mixed"]["partly"]["count"] == 1
    assert outcome(score(pacs("WW", 6), options=LabOptions(purity=70))) == (1, 0, 0, 0)


def test_nothing_to_score_is_an_error_with_the_cause(score):
    with pytest.raises(LithoscopeError, match="as in the first release: 1"):
        score(json.dumps(FIRST_RELEASE))
