"""`evaluate` and `compare` on videos, cohorts and a department's recordings."""

import json
import os
import re
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import lithoscope
from lithoscope.bundle.manifest import ClassInfo
from lithoscope.errors import LithoscopeError
from lithoscope_training.cli.compare import compare
from lithoscope_training.cli.evaluate import evaluate
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.data import audit
from lithoscope_training.data.samples import Sample, mark
from lithoscope_training.evaluation.options import LabOptions
from lithoscope_training.evaluation.run import run_comparison, run_evaluation
from lithoscope_training.laboratory import read_laboratory
from support.cohorts import fill_cohort
from support.dicoms import dataset, to_bytes
from support.needs import ROOT
from support.pictures import write_video
from support.server import run

PROCEDURES = {  # the patient, the laboratory's result, and what the recording shows
    101: ("0070001", "COM 100%", "red"),
    102: ("70001", "COM 90%, COD 10%", "red"),
    103: ("70003", "uric acid", "blue"),
    104: ("70004", "uric acid", "blue"),
    105: ("70005", "COM", "red"),
    106: ("70006", "COM", "red"),
    107: ("70007", "uric acid", "blue"),
    108: ("70008", "uric acid", "blue"),
    109: ("70009", "cystine", "red"),
    110: ("70010", "COM", "dark"),
    111: ("70011", "COM 60%, COD 40%", "red"),
    112: ("70012", "COM 60%, COD 40%", "blue"),
    113: ("70013", "COM", None),  # its file is broken
}
OUTCOMES = ("answered", "right", "wrong", "uncertain", "rejected")


def counts(tally):
    return {name: tally[name]["count"] for name in (*OUTCOMES, "partly") if tally.get(name, {}).get("count")}


def film(path, *frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, frames, "FFV1")


@pytest.fixture(scope="module")
def home(tmp_path_factory, shows):
    home = tmp_path_factory.mktemp("department")
    for number, (_, _, colour) in (PROCEDURES | {999: ("", "", "red")}).items():
        path = film(home / f"recordings/<i>Smith URS {number}/a.avi", shows("dark"), shows(colour or "red"))
        if not colour:
            path.write_bytes(path.read_bytes()[:300])
    Image.fromarray(shows("red")).save(home / "recordings/<i>Smith URS 105/still.png")
    rows = [f"{number};{patient};{result}" for number, (patient, result, _) in PROCEDURES.items()]
    (home / "lab.csv").write_text("\n".join(["Procedure;Patient;Composition", *rows]))
    return home


def on_recordings(home, engine, out, split=None, **options):
    return run_evaluation(
        engine, home / "recordings", out, split=split, options=LabOptions(lab=home / "lab.csv", **options)
    )


def test_recordings_are_judged_by_stone_without_torch(home, make_model, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    arguments = make_model()[1], home / "recordings", "--lab", home / "lab.csv", "--out", tmp_path
    done = run("evaluate", *arguments, env={"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])})
    assert done.returncode == 0, done.stderr
    numbers, page = ((tmp_path / name).read_text() for name in ("metrics.json", "report.html"))
    stones = json.loads(numbers)["stones"]
    assert counts(stones) == {"answered": 9, "right": 8, "wrong": 1, "rejected": 1}
    assert (stones["count"], stones["patients"], stones["unread"]) == (10, 9, 1)
    assert counts(stones["untaught"]) == counts(stones["labels"]["CYSTINE"]) == {"answered": 1, "wrong": 1}
    assert counts(stones["mixed"]) == {"answered": 2, "partly": 1, "wrong": 1}
    study = json.loads(numbers)["study"]
    assert study["flow"] == {
        "recorded": 14,
        "excluded": {
            "No row of the sheet has its procedure or accession number.": 1,
            "Its files cannot be used.": 1,
        },
        "judged": 12,
        "not_recorded": 0,
    }
    assert {name: own["count"] for name, own in study["endoscopes"].items()} == {"unnamed, 64 × 64": 12}
    assert f"<h1>{done.stdout.strip()}</h1>" in page
    assert "to tell whether the promise is kept: 9 of 11 ok answers were right, where 90%" in done.stdout
    lead = "Of 12 stones from 11 patients, 11 got ok: 9 right and 2 wrong."
    assert page.index(lead) < page.index("<h2>")
    assert lead in done.stderr
    assert "STILLS ONLY" not in page
    assert "The evidence for CYSTINE taken for WW" in page
    assert "&lt;i&gt;Smith URS 999" in page
    assert not re.search(r"Smith|\b7000\d\b", numbers + done.stdout + done.stderr)
    manual = (ROOT / "docs/judging.md").read_text() + (ROOT / "docs/evidence.md").read_text()
    assert [key for key in (*stones, *study) if f"`{key}`" not in manual] == []


def test_a_model_that_is_right_on_stills_may_answer_no_video(make_model, shows, tmp_path):
    (engine, folder), data = make_model(), tmp_path / "data"
    video = film(data / "WW/p1/clip.avi", shows("blue"), shows("blue"))
    for patient in ("p1", "p2"):
        (data / "WW" / patient).mkdir(exist_ok=True)
        Image.fromarray(shows("red")).save(data / "WW" / patient / "still.png")
    (data / "WW+UA/p3").mkdir(parents=True)
    (data / "WW+UA/p3/loop.dcm").write_bytes(to_bytes(dataset(np.stack([shows("red"), shows("red")]))))
    film(data / "no_stone/p4/clip.avi", shows("red"), shows("dark"))
    metrics = run_evaluation(engine, data, tmp_path / "out", sample=1)
    served = lithoscope.load(folder).classify_case([video, video.with_name("still.png")], descriptors="none")
    assert (served.status, served.reasons[0].code) == ("uncertain", "mixed")
    assert not (tmp_path / "out").stat().st_mode & 0o077
    stones = metrics["stones"]
    assert (counts(stones), stones["reasons"]) == ({"answered": 1, "right": 1, "uncertain": 1}, {"mixed": 1})
    assert counts(stones["mixed"]) == {"answered": 1, "partly": 1}
    assert counts(stones["no_stone"]) == {"answered": 1, "wrong": 1}
    assert (metrics["frames"]["count"], metrics["cases"]["accuracy_when_ok"]["value"]) == (2, 1)
    assert "STILLS ONLY: 1 of these 3 stones" in metrics["warnings"][0]


def test_a_manifest_lists_videos_and_its_procedures_are_stones(make_model, shows, tmp_path):
    rows = ["path,label,group,procedure"]
    for name, colour in {"a": "red", "b": "blue"}.items():
        rows.append(f"{film(tmp_path / f'{name}.avi', shows(colour), shows(colour)).name},COM,P-007,{name}")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    metrics = run_evaluation(make_model(groups=["p7"])[0], tmp_path, tmp_path / "out")
    assert counts(metrics["stones"]) == {"answered": 2, "right": 1, "wrong": 1}
    assert metrics["stones"]["seen"] == {"patients": 1, "left_out": 0, "checked": True}
    assert "from 1 of 1 patient, so the results flatter it" in metrics["warnings"][0]


def test_a_cohort_is_judged_on_its_test_split_and_its_mixed_stones(make_model, shows, tmp_path):
    labels, colours = ("COM",) * 4 + ("URIC", "CYSTINE", "mixed"), ["red"] * 4 + ["blue", "blue", "blue"]
    with open_cohort(tmp_path / "cohort", create=True) as cohort:
        fill_cohort(cohort, labels, draw=lambda n, _: shows(colours[n]))
        tested = {f"patient-{n}": {"split": "test"} for n in (3, 4)}
        cohort.commit({"patients": tested, "procedures": {"procedure-6": {"composition": "COM 60%+CA 40%"}}})
    assert ",other_stone," in (tmp_path / "cohort/manifest.csv").read_text()
    metrics = run_evaluation(make_model()[0], tmp_path / "cohort", tmp_path / "out", sample=1)
    stones = metrics["stones"]
    assert (list(stones["labels"]), counts(stones)) == (["COM", "URIC"], {"answered": 2, "right": 2})
    assert counts(stones["mixed"]) == {"answered": 1, "wrong": 1}
    assert (metrics["frames"]["count"], metrics["untaught"], list(metrics["columns"])) == (
        4,
        None,
        ["device"],
    )
    assert "3 of these 3 stones rest on stills or chosen frames alone" in metrics["warnings"][0]
    assert "4 of these 4 frames have not been reviewed" in " ".join(metrics["warnings"])


@pytest.mark.parametrize(("subtypes", "outcome"), [((None, None), "right"), (("IIa", "IIIa"), "wrong")])
def test_a_class_without_a_subtype_is_right_for_every_subtype(make_model, shows, tmp_path, subtypes, outcome):
    for label, colour in (("IIb", "red"), ("IIIb", "blue")):
        (tmp_path / "data" / label).mkdir(parents=True)
        Image.fromarray(shows(colour)).save(tmp_path / "data" / label / "still.png")
    subtype = dict(zip(("WD", "UA"), subtypes, strict=True))
    labels = [entry.label for entry in make_model(red="WD")[0].manifest.classes]
    classes = [ClassInfo(label=label, name=label, subtype=subtype[label]) for label in labels]
    engine, _ = make_model(red="WD", classes=classes)
    metrics = run_evaluation(engine, tmp_path / "data", tmp_path / "out", sample=1)
    compared = run_comparison(engine, engine, tmp_path / "data", tmp_path / "out")
    for stones in (metrics["stones"], compared["new"]["stones"]):
        assert counts(stones) == {"answered": 2, outcome: 2}
        assert {own["taught"] for own in stones["labels"].values()} == {outcome == "right"}
    assert (metrics["untaught"] is None) == (outcome == "right")
    assert ("The data hold no" in " ".join(metrics["warnings"])) == (outcome == "wrong")


def test_a_class_called_mixed_is_a_class_like_any_other(make_model, shows, tmp_path):
    film(tmp_path / "data/mixed/clip.avi", shows("red"), shows("red"))
    stones = run_evaluation(make_model(red="mixed")[0], tmp_path / "data", tmp_path)["stones"]
    assert (counts(stones), stones["mixed"]) == ({"answered": 1, "right": 1}, None)


def test_a_model_that_cannot_answer_is_told_from_one_that_did_not(make_model, shows, tmp_path):
    film(tmp_path / "data/COM/clip.avi", shows("red"), shows("red"))
    metrics = run_evaluation(make_model(silent=True)[0], tmp_path / "data", tmp_path)
    assert counts(metrics["stones"]) == {"uncertain": 1}
    assert "can give no ok answer" in " ".join(metrics["warnings"])
    page = (tmp_path / "report.html").read_text()
    assert "Of 1 stone from 1 patient, none got ok. The leading type was right for 1, or 100%" in page
    assert metrics["study"]["classes"]["WW"]["recall"]["value"] == 1


def test_other_stone_is_never_named_and_counts_as_not_taught(home, make_model, tmp_path):
    stones = on_recordings(home, make_model(blue="other_stone")[0], tmp_path)["stones"]
    assert (stones["labels"]["URIC"]["taught"], stones["labels"]["URIC"]["reasons"]) == (
        False,
        {"other_type": 4},
    )
    assert counts(stones["untaught"]) == {"answered": 1, "wrong": 1, "uncertain": 4}


def test_a_cohorts_patients_are_recognised_through_its_key(home, make_model, tmp_path):
    for name in ("own", "other"):
        with open_cohort(tmp_path / name, create=True) as cohort:
            fill_cohort(cohort, ["COM"])
        Key.new().write(cohort.folder)
    stone = read_laboratory(home / "lab.csv").stones[0]
    engine, _ = make_model(groups=[Key.read(tmp_path / "own").patient(stone)])

    def seen(split=None, **options):
        metrics = on_recordings(home, engine, tmp_path / "out", split, **options)
        return metrics["stones"]["count"], *metrics["stones"]["seen"].values(), " ".join(metrics["warnings"])

    assert seen(cohort=tmp_path / "own")[:4] == (8, 1, 2, True)
    assert seen("all", cohort=tmp_path / "own")[:4] == (10, 1, 0, True)
    for options, cause in (({}, "with --cohort"), ({"cohort": tmp_path / "other"}, "another cohort")):
        *figures, warnings = seen(**options)
        assert (figures, cause in warnings) == ([10, 0, 0, False], True)


def compared(home, old, new, out):
    options = LabOptions(lab=home / "lab.csv")
    return run_comparison(old[0], new[0], home / "recordings", out, options=options)


def test_compare_ends_in_a_sentence(home, make_model, tmp_path, capsys):
    swapped, good = make_model(red="URIC", blue="COM"), make_model()
    compare(swapped[1], good[1], home / "recordings", out=tmp_path, options=LabOptions(lab=home / "lab.csv"))
    comparison = json.loads((tmp_path / "comparison.json").read_text())
    sentence = (
        "The new model is better: of 12 stones that neither has seen (2 of them mixed), the new one "
        "got 9 right and 2 wrong, and the old one 1 right and 10 wrong."
    )
    assert capsys.readouterr().out.splitlines() == [sentence] == [comparison["sentence"]]
    assert comparison["difference"]["points"]["value"] == 40 / 12
    assert sentence in (tmp_path / "report.html").read_text()
    manual = (ROOT / "docs/judging.md").read_text()
    assert [key for key in comparison if f"`{key}`" not in manual] == []
    assert compared(home, good, swapped, tmp_path / "new")["verdict"] == "worse"
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "new", tmp_path / "report.html"))
    assert compared(home, good, good, tmp_path)["verdict"] == "too_few"


def test_compare_leaves_out_what_either_model_has_seen(home, make_model, tmp_path):
    (still,), _ = audit.inspect([Sample(next(home.rglob("still.png")), "")], [])
    old, new = make_model(groups=["70001"]), make_model(seen={"val": [mark(still.digest)]})
    comparison = compared(home, old, new, tmp_path)
    assert (comparison["data"]["stones"], comparison["data"]["seen"]) == (9, 3)
    everyone = make_model(groups=[patient for patient, _, _ in PROCEDURES.values()])
    assert "none is left that neither" in compared(home, old, everyone, tmp_path)["sentence"]
    with pytest.raises(LithoscopeError, match="every one of these patients"):
        on_recordings(home, everyone[0], tmp_path)


def test_an_old_bundle_cannot_be_checked_and_the_sentence_says_so(home, make_model, tmp_path):
    comparison = compared(home, make_model(groups=()), make_model(), tmp_path)
    assert "those that the old model learnt from: its bundle has no record" in " ".join(
        comparison["warnings"]
    )
    assert comparison["sentence"].endswith("though they may have learnt from some of these patients.")


def test_wrong_usage_is_named(home, make_model, tmp_path):
    model, lab = make_model()[1], LabOptions(lab=home / "lab.csv")
    shutil.copytree(next(home.glob("recordings/*999")), tmp_path / "strangers/URS 999")
    for arguments, options, cause in [
        ((model, home / "recordings"), {}, "give the laboratory's sheet with --lab"),
        ((model, home / "recordings"), {"options": LabOptions(cohort=home)}, "Give --lab too"),
        ((model, home / "recordings"), {"options": lab, "split": "val"}, "only be test or all"),
        ((model, tmp_path / "strangers"), {"options": lab}, "No row of the sheet"),
        ((model,), {}, "Give MODEL, DATA and --out"),
        ((), {"answers": (home / "lab.csv",)}, "sheet with --lab"),
    ]:
        with pytest.raises(LithoscopeError, match=cause):
            evaluate(*arguments, out=tmp_path / "out", **options)


def test_a_procedure_whose_files_are_passed_over_was_recorded_all_the_same(home, make_model, tmp_path):
    shutil.copytree(next(home.glob("recordings/*101")), tmp_path / "recordings/URS 101")
    shutil.copy(home / "lab.csv", tmp_path)
    for name in ("URS 101/a.backup", "URS 103/a.backup"):
        (tmp_path / "recordings" / name).parent.mkdir(exist_ok=True)
        shutil.copy(next(home.rglob("still.png")), tmp_path / "recordings" / name)
    flow = on_recordings(tmp_path, make_model()[0], tmp_path / "out")["study"]["flow"]
    assert list(flow.values()) == [2, {"Its files cannot be used.": 1}, 1, 11]
