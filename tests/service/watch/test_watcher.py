"""The watcher's rule, on real files and a clock that the test moves."""

import errno
import json
import os
import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from lithoscope import Limits
from lithoscope.classifier import load_engine
from lithoscope.cli.classify import classify_paths
from lithoscope.io.study_log import Audit, StudyLog
from lithoscope.serving import ServedModel
from lithoscope_service.watch.folder import Folder
from lithoscope_service.watch.watcher import Watcher
from support.dicoms import to_bytes
from support.pictures import encode
from support.server import TINY, TINY_FLOW
from support.studies import new_study, small_stone
from support.toys import small_planted

QUIET = 20


@cache
def model(bundle):
    return ServedModel(bundle, "cpu", Limits())


def still(seed, format="PNG"):
    return encode(small_planted(np.random.default_rng(seed), "red"), format)


class Site:
    def __init__(self, root):
        self.folder, self.log, self.now = root / "share", root / "log.jsonl", 0.0
        self.folder.mkdir()
        self.restart()

    def restart(self, bundles=(TINY,)):
        self.watcher = Watcher(Folder(self.folder), StudyLog(self.log), [*map(model, bundles)], QUIET)

    def put(self, name, content):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def sleep(self, seconds):
        self.now += seconds

    def wait(self, seconds=2 * QUIET):
        """Returns the subjects of all lines."""
        for _ in range(seconds // 5):
            self.watcher.look()
            self.watcher.work(self.watcher._present)
            self.sleep(5)
        return [line["log"]["subject"] for line in self.lines]

    @property
    def lines(self):
        audit = Audit()
        lines = [json.loads(text) for _, text in audit.read(self.log)]
        assert not audit.faults
        return lines


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path)
    for module in ("watch.watcher", "pacs.retries"):
        clock = SimpleNamespace(monotonic=lambda: site.now, sleep=lambda seconds: site.sleep(seconds))
        monkeypatch.setattr(f"lithoscope_service.{module}.time", clock)
    return site


def test_a_line_is_that_of_classify_and_the_folder_is_only_read(site, capsys):
    files = [
        site.put("P-1/a.png", still(1)),
        site.put("P-1/b.png", still(2)),
        site.put("P-1/notes.txt", b"x"),
    ]
    before = [(path, path.stat().st_ctime_ns) for path in [site.folder, site.folder / "P-1", *files]]
    assert site.wait() == ["P-1"]
    assert before == [(path, path.stat().st_ctime_ns) for path, _ in before]
    said = capsys.readouterr()
    assert (said.out, said.err) == ("", f"Line 1 of the log has the hash {site.lines[0]['hash'][:16]}.\n")
    classify_paths(load_engine(TINY, "cpu"), [site.folder / "P-1"], None, as_json=True, together=True)
    line = {
        key: value
        for key, value in site.lines[0].items()
        if key not in ("log", "answered_at", "hash", "error_rate")
    }
    assert line == json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("year", [1990, 2090])
def test_a_growing_file_waits_whatever_its_time_says(site, year):
    content, moment = still(1), (year - 1970) * 365 * 86400
    for part in range(1, 5):
        os.utime(site.put("P-1/a.png", content[: len(content) * part // 4]), (moment, moment))
        assert site.wait(QUIET) == []
    assert site.wait() == ["P-1"]
    assert site.lines[0]["status"]


@pytest.mark.parametrize("whole", [[], ["a.png"]])
def test_a_copy_that_stalls_is_given_longer(site, whole):
    for name in whole:
        site.put(f"P-1/{name}", still(1))
    site.put("P-1/b.png", still(2)[:300])
    assert site.wait(8 * QUIET) == []
    site.put("P-1/b.png", still(2))
    assert site.wait() == ["P-1"]


def test_a_file_that_fills_without_a_sign_waits(site, monkeypatch):
    monkeypatch.setattr("lithoscope_service.watch.folder.stamp_of", lambda path: "fixed" * path.is_file())
    content = still(1, "BMP")
    for part in range(1, 9):
        site.put("P-1/a.bmp", content[: len(content) * part // 8].ljust(len(content), b"\0"))
        assert site.wait(10) == []
    assert site.wait(4 * QUIET) == ["P-1"]


@pytest.mark.parametrize("temporary", ["b.png.part", ".b.png.Xy12", "~b.png"])
def test_a_file_under_a_temporary_name_holds_its_procedure_back(site, temporary):
    site.put("P-1/a.png", still(1))
    for size in (10, 20, 30, None):
        path = site.put(f"P-1/{temporary}", still(2)[:size])
        assert site.wait(QUIET) == []
    path.rename(path.with_name("b.png"))
    assert site.wait() == ["P-1"]
    assert list(site.lines[0]["log"]["files"]) == ["P-1/a.png", "P-1/b.png"]


def test_other_content_gets_a_new_answer_even_with_the_old_size_and_time(site):
    path = site.put("P-1/a.bmp", still(1, "BMP"))
    site.wait()
    status = path.stat()
    os.utime(site.put("P-1/a.bmp", still(2, "BMP")), ns=(status.st_atime_ns, status.st_mtime_ns))
    site.restart()
    assert site.wait() == ["P-1"] * 2
    site.put("P-1/a.bmp", still(1, "BMP"))
    assert site.wait() == ["P-1"] * 3
    assert [line["log"]["supersedes"] for line in site.lines] == [None, *(x["hash"] for x in site.lines[:2])]


def test_touching_copying_and_archiving_bring_no_new_answer(site):
    first, second = site.put("P-1/a.png", still(1)), site.put("P-1/b.png", still(2))
    site.wait()
    for change in (
        first.touch,
        lambda: shutil.copy(first, first.with_name("a (2).png")),
        lambda: site.put("P-1/report.pdf", b"%PDF"),
        lambda: os.renames(site.folder / "P-1", site.folder / "done/P-1"),
        (site.folder / "done/P-1" / second.name).unlink,
        lambda: shutil.rmtree(site.folder / "done"),
    ):
        change()
        assert site.wait() == ["P-1"]
        site.restart()
        assert site.wait() == ["P-1"]


def test_a_corrected_number_supersedes_the_wrong_one(site):
    site.put("P-1/a.png", still(1))
    site.wait()
    for old, new in [("P-1", "P-7"), ("P-7", "P-1")]:
        (site.folder / old).rename(site.folder / new)
        assert site.wait()[-1] == new
        assert site.lines[-1]["log"]["supersedes"] == site.lines[-2]["hash"]
    shutil.copytree(site.folder / "P-1", site.folder / "P-7")
    assert site.wait(4 * QUIET) == ["P-1", "P-7", "P-1", "P-7"]


def test_a_file_that_is_moved_to_its_own_procedure_leaves_the_other_answer(site):
    site.put("P-1/a.png", still(1))
    stray = site.put("P-1/b.png", still(2))
    site.wait()
    os.renames(stray, site.folder / "P-2/b.png")
    assert site.wait(6 * QUIET) == ["P-1", "P-2", "P-1"]
    assert list(site.lines[-1]["log"]["files"]) == ["P-1/a.png"]


def test_no_answered_file_is_opened_again_even_after_a_restart(site):
    site.put("P-1/a.png", still(1))
    site.put("P-2/IM1", to_bytes(small_stone(new_study())))
    site.put("P-2/notes.txt", b"x")
    site.wait()
    with mock.patch.object(Path, "open", autospec=True, side_effect=Path.open) as opening:
        site.wait()
    assert {call.args[0] for call in opening.call_args_list} == {site.log}
    os.renames(site.folder / "P-1", site.folder / "done/P-1")
    site.restart()
    with mock.patch("hashlib.file_digest") as hashing:
        assert site.wait() == ["P-1", "P-2"]
    assert not hashing.called


def test_a_procedure_that_cannot_be_read_is_logged_once_and_named_nowhere_else(site, capsys):
    site.put("Planted 1/Planted.mp4", b"Planted")
    site.put("$RECYCLE.BIN/S-1/a.png", still(1))
    site.wait(12 * QUIET)
    site.restart()
    assert site.wait(12 * QUIET) == ["Planted 1"]
    (line,) = site.lines
    assert (line["code"], line["model"]["id"]) == ("unsupported_type", model(TINY).manifest.id)
    assert "Planted" not in "".join(capsys.readouterr())


def test_a_file_that_another_program_holds_is_answered_when_it_is_free(site):
    def refusing(path, *arguments, real=Path.open):
        if path.suffix == ".png":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *arguments)

    site.put("P-1/a.png", still(1))
    with mock.patch.object(Path, "open", refusing):
        assert site.wait(24 * QUIET) == ["P-1"]
    site.wait()
    assert [line.get("code") for line in site.lines] == ["unreadable_file", None]


@pytest.mark.parametrize(
    ("fault", "codes"), [(MemoryError("Planted"), ["internal"]), (OSError(errno.EIO, "Planted"), [])]
)
def test_a_fault_of_the_machine_is_tried_again_ever_more_rarely(site, capsys, fault, codes):
    site.put("Planted 1/a.png", still(1))
    with mock.patch.object(ServedModel, "classify_named", side_effect=fault) as tried:
        site.wait(1000)
    assert 5 < tried.call_count < 12
    site.restart()
    site.wait()
    assert [line.get("code") for line in site.lines] == [*codes, None]
    assert "Planted" not in capsys.readouterr().err


def test_a_share_that_vanishes_for_a_while_is_reported_once_and_costs_no_line(site, capsys, monkeypatch):
    site.put("P-1/a.png", still(1))
    away = site.folder.with_name("away")
    steps = {
        3: lambda: site.put("P-2/a.png", still(2)),
        7: lambda: site.folder.rename(away),
        30: lambda: away.rename(site.folder),
        50: lambda: pytest.exit("stop"),
    }
    turns = iter(range(99))
    monkeypatch.setattr(site, "sleep", lambda seconds: (Site.sleep(site, 5), steps.get(next(turns), int)()))
    with pytest.raises(pytest.exit.Exception):
        site.watcher.run()
    assert [(line["procedure"], line.get("code")) for line in site.lines] == [("P-1", None), ("P-2", None)]
    assert capsys.readouterr().err.count("The folder cannot be read") == 1


def test_a_shadow_answers_beside_the_first_and_may_join_later(site):
    site.put("P-1/a.png", still(1))
    site.wait()
    site.restart([TINY, TINY_FLOW])
    site.put("P-2/a.png", still(2))
    assert site.wait() == ["P-1", "P-1", "P-2", "P-2"]
    first, shadow = (model(TINY).manifest.id, False), (model(TINY_FLOW).manifest.id, True)
    assert [(line["model"]["id"], line["log"]["shadow"]) for line in site.lines] == [first, shadow] * 2
    assert not any(line["log"]["supersedes"] for line in site.lines)


def test_two_watchers_of_one_log_answer_once(site):
    first = site.watcher
    site.restart()
    site.put("P-1/a.png", still(1))
    assert first.run_once()
    assert site.wait() == ["P-1"]


def test_loose_dicom_files_go_by_study_without_its_x_rays(site):
    one, other = new_study(AccessionNumber="A1"), new_study(AccessionNumber="A2")
    for number, study in enumerate([one, other, one, one | {"Modality": "XA"}]):
        site.put(f"IM{number}", to_bytes(small_stone(study, number)))
    assert site.wait() == ["A1", "A2"]
    line = site.lines[0]
    assert (line["accession"], line["date"], list(line["log"]["files"])) == (
        "A1",
        "2026-03-01",
        ["IM0", "IM2"],
    )


def test_a_name_that_is_not_text_is_logged_once(site):
    site.put(name := os.fsdecode(b"M\xfcller 1/a.png"), still(1))
    site.wait()
    site.restart()
    assert site.wait() == [name.partition("/")[0]]


def test_once_waits_for_the_quiet_period_and_leaves_what_grows(site, monkeypatch):
    site.put("P-1/a.png", still(1))
    site.put("P-2/a.png", b"")
    monkeypatch.setattr(
        site, "sleep", lambda s: (Site.sleep(site, s), site.put("P-2/a.png", b"x" * int(site.now)))
    )
    assert site.watcher.run_once()
    assert [line["procedure"] for line in site.lines] == ["P-1"]
    assert QUIET <= site.now < 2 * QUIET
