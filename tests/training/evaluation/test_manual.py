"""The commands of docs/judging.md, run as they stand. The demo stands for the reader's models."""

import csv
import json
import re
import shlex
import shutil
import tomllib

from lithoscope.bundle.folder import DEMO, read_bundle
from support.needs import ROOT
from support.server import run

_BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/judging.md").read_text(), re.DOTALL)
INSTALL, *STEPS = ([shlex.split(line) for line in block.splitlines()] for block in _BLOCKS)


def test_the_page_installs_what_the_report_needs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    needs = " ".join(extras[re.fullmatch(r"\.\[(\w+)\]", INSTALL[-1][-1])[1]])
    assert all(name in needs for name in ("jinja2", "matplotlib", "openpyxl", "scikit-learn", "scipy"))


def test_the_page_leads_to_the_report_and_a_log_scores_as_its_recordings_do(tmp_path):
    for name in ("model", "new-model"):
        shutil.copytree(DEMO, tmp_path / name)
    for _, *arguments in (command for block in STEPS for command in block):
        done = run(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    logged, measured, compared = (
        json.loads((tmp_path / name).read_text())
        for name in ("report/metrics.json", "evaluation/metrics.json", "comparison/comparison.json")
    )
    study = logged["study"]
    assert study["flow"] == {"recorded": 4, "excluded": {}, "judged": 4, "not_recorded": 1}
    assert study["promise"]["error_rate"] == read_bundle(DEMO).manifest.calibration.error_rate
    assert study["accuracy"]["count"] >= 3
    assert f"<h1>{study['sentence']}</h1>" in (tmp_path / "report/report.html").read_text()
    for other in (measured["study"], compared["study"]):
        for name in ("sentence", "flow", "right", "wrong", "accuracy", "mixtures"):
            assert other[name] == study[name]
        assert other["endoscopes"].keys() == study["endoscopes"].keys()
    with (tmp_path / "report/stones.csv").open(encoding="utf-8-sig") as stream:
        assert [bool(row["answered_at"]) for row in csv.DictReader(stream)] == [True] * 4
