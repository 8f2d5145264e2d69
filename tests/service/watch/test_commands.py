"""`watch` as a real process, and `audit`."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest

from lithoscope import CaseResult, LithoscopeError
from lithoscope.errors import UsageError
from lithoscope.io.study_log import Audit, Record, StudyLog
from lithoscope_service.watch.cli import audit, watch
from support.needs import ROOT
from support.pictures import write_video
from support.server import COMMAND, TINY, run, wait_until
from support.toys import small_planted

STORED = ROOT / "tests/fixtures/log-1/log.jsonl"


def test_procedures_that_arrive_slowly_between_kills_are_logged_once(tmp_path):
    folder, log, said = tmp_path / "share", tmp_path / "log.jsonl", tmp_path / "said"
    arguments = ["watch", folder, "--log", log, "--model", TINY, "--device", "cpu"]
    folder.mkdir()

    @contextmanager
    def watching():
        with (
            said.open("w") as stream,
            subprocess.Popen([*COMMAND, *arguments, "--quiet", "3"], stderr=stream) as process,
        ):
            try:
                wait_until(lambda: "Watching" in said.read_text(), "the start")
                yield
            finally:
                process.kill()

    def drop(name, pieces):
        """Those eighths of a recording."""
        frames = [small_planted(np.random.default_rng(list(name.encode())), "red")] * 12
        content = write_video(tmp_path / "clip.mp4", frames, rate=4).read_bytes()
        (folder / name).parent.mkdir(exist_ok=True)
        for piece in pieces:
            with (folder / name).open("ab") as stream:
                stream.write(content[len(content) * piece // 8 : len(content) * (piece + 1) // 8])
            time.sleep(0.25)

    with watching():
        drop("P-1/part1.mp4", range(8))
        drop("P-1/part2.mp4", range(8))  # so the first has been whole for longer than the quiet period
        wait_until(lambda: log.read_bytes().endswith(b"\n"), "the first answer")
        drop("P-2/part1.mp4", range(4))
    before = log.read_bytes()
    log.write_bytes(before := before + before[:200])  # as a kill in mid-line leaves it
    with watching():
        drop("P-2/part1.mp4", range(4, 8))
        drop("P-2/part2.mp4", range(6))
    with watching():
        drop("P-2/part2.mp4", range(6, 8))
        wait_until(lambda: "Line 3" in said.read_text(), "the second answer")
    drop("P-3.mp4", range(8))
    assert run(*arguments, "--once", "--quiet", "0").returncode == 0

    lines = [json.loads(text) for _, text in Audit().read(log)]
    assert [(line["procedure"], len(line["recordings"])) for line in lines] == [
        ("P-1", 2),
        ("P-2", 2),
        ("P-3", 1),
    ]
    assert not any(frame["error"] for line in lines for frame in line["frames"])
    assert log.read_bytes().startswith(before)
    audit(log)
    log.write_bytes(log.read_bytes().replace(b'"procedure":"P-2"', b'"procedure":"P-9"'))
    checked = run("audit", log)
    assert (checked.returncode, checked.stdout[:18]) == (1, "Line 3 was changed")


def test_wrong_usage_is_refused_before_a_log_is_made(tmp_path):
    with pytest.raises(UsageError, match="no folder"):
        watch(tmp_path / "typo", log=tmp_path / "log", once=True)
    with pytest.raises(UsageError, match="same model"):
        watch(tmp_path, log=tmp_path / "log", model=TINY, shadow=TINY, once=True, device="cpu")
    assert not list(tmp_path.iterdir())


def test_the_first_format_opens_whole_and_goes_on(tmp_path):
    """`watch` wrote it with the tiny bundle, and its second line was then cut as by a kill."""
    found = Audit()
    lines = [(entry, json.loads(text)) for entry, text in found.read(STORED)]
    assert (found.faults, found.cut) == ([], [2])
    assert [(entry.record.subject, line.get("code")) for entry, line in lines] == [
        ("P-1", None),
        ("P-2", "unsupported_type"),
        ("P-2", None),
    ]
    assert lines[2][0].record.supersedes == lines[1][0].hash
    assert CaseResult.model_validate(lines[0][1], extra="ignore").model.id == lines[0][0].record.model
    log = StudyLog(shutil.copy(STORED, tmp_path / "log"))
    assert log.append(lines[0][0].record, {}) is None
    assert log.append(Record(subject="P-3", model="m", state="1"), {}).record.previous == found.head


def test_only_a_noted_hash_shows_a_shortened_log(tmp_path, capsys):
    audit(STORED)
    noted = capsys.readouterr().out.split()[-1]
    audit(STORED, noted=[noted])
    (short := tmp_path / "log").write_bytes(STORED.read_bytes().splitlines(True)[0])
    audit(short)
    with pytest.raises(LithoscopeError, match="not as it was written"):
        audit(short, noted=[noted])
    assert "shortened or rewritten" in capsys.readouterr().out
    with pytest.raises(UsageError, match="16 digits"):
        audit(short, noted=[""])
