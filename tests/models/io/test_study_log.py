import json
import os
import resource
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from lithoscope import LithoscopeError
from lithoscope.io import study_log
from lithoscope.io.study_log import Audit, Record, StudyLog, is_log


def add(log, subject, state="1", model="m", **line):
    return log.append(Record(subject=subject, model=model, state=state), {"status": "ok", **line})


def audit_of(path):
    audit = Audit()
    list(audit.read(path))
    return audit


def subjects(path):
    audit = audit_of(path)
    assert not audit.faults
    return [entry.record.subject for entry in audit.entries]


@pytest.fixture
def path(tmp_path):
    log = StudyLog(tmp_path / "study" / "log.jsonl")
    for subject in "abcd":
        add(log, subject)
    return log.path


def test_a_line_is_plain_json_with_its_time_and_is_private(path):
    lines = [json.loads(line) for _, line in Audit().read(path)]
    assert [line["log"]["previous"] for line in lines] == ["", *(line["hash"] for line in lines[:-1])]
    assert 0 <= (datetime.now(UTC) - datetime.fromisoformat(lines[0]["answered_at"])).total_seconds() < 60
    assert lines[0]["status"] == "ok"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_same_work_is_logged_once_and_new_work_supersedes_that_of_its_model(path):
    log = StudyLog(path)
    first = log.latest("m", "a")
    assert add(log, "a") is None
    assert add(log, "a", model="other").record.supersedes is None
    second = add(log, "a", state="2")
    assert second.record.supersedes == first.hash
    assert add(log, "a").record.supersedes == second.hash


def test_any_changed_byte_is_noticed(path):
    whole = path.read_bytes()
    for at in range(len(whole) - 10):  # damage to the very end cannot be told from a kill
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        audit = audit_of(path)
        assert audit.faults or (audit.cut == [4] and at > len(whole) - 80), at


@pytest.mark.parametrize(
    ("order", "first_fault"),
    [
        ("123", 1),
        ("023", 2),
        ("0213", 2),
        ("01123", 3),
        ("01233", 5),
        ("01x23", 3),
        ("0123x", 5),
        ("01c23", 4),
    ],
)
def test_a_removed_moved_or_inserted_line_is_noticed(path, order, first_fault):
    lines = dict(zip("0123", path.read_bytes().splitlines(True), strict=True))
    lines |= {"x": b'{"status":"ok"}\n', "c": lines["2"][:40] + b"\n"}
    path.write_bytes(b"".join(lines[key] for key in order))
    assert audit_of(path).faults[0].startswith(f"Line {first_fault} ")
    assert is_log(path)


def test_a_changed_last_line_stays_noticed_when_the_log_goes_on(path, capsys):
    *others, last = path.read_text().splitlines()
    path.write_text("\n".join([*others, json.dumps(json.loads(last) | {"status": "uncertain"}), ""]))
    add(StudyLog(path), "e")
    assert "Line 4 was changed" in capsys.readouterr().err
    assert audit_of(path).faults == ["Line 4 was changed, or was not written by Lithoscope."]


def test_a_noted_hash_shows_that_the_end_was_removed(path):
    noted = audit_of(path).head[:16].upper()
    assert audit_of(path).holds(noted)
    path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:-1]))
    assert not audit_of(path).faults
    assert not audit_of(path).holds(noted)


def test_an_end_that_is_removed_while_the_log_is_in_use_is_noticed(path):
    log = StudyLog(path)
    path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:-1]))
    add(log, "e")
    assert audit_of(path).faults[0].startswith("Line 4 does not follow")


def test_a_copy_that_was_saved_on_windows_holds(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    add(StudyLog(path), "e")
    assert subjects(path) == list("abcde")


def test_a_kill_at_any_byte_loses_and_rewrites_nothing(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    whole = b"".join(path.read_bytes().splitlines(True)[:2])
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        add(StudyLog(path), "a")
        path.write_bytes(left := path.read_bytes()[: size + size % 50])  # and a second kill
        assert not audit_of(path).faults
        log = StudyLog(path)
        add(log, "a"), add(log, "b")
        assert path.read_bytes().startswith(left)
        assert subjects(path) == ["a", "b"], size


def test_after_a_full_disk_the_same_writer_goes_on(path):
    log, limits = StudyLog(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            add(log, "e", padding="x" * 50_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert add(log, "e").number == 6
    assert subjects(path) == list("abcde")
    assert audit_of(path).cut == [5]


def test_programs_and_threads_share_one_chain(path):
    program = (
        "import sys; from lithoscope.io.study_log import *; log = StudyLog(Path(sys.argv[1]));"
        "print(flush=True); [log.append(Record(subject=str(n), model='m', state='1'), {}) for n in range(60)]"
    )
    log = StudyLog(path)
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda n: add(log, str(n), padding="x" * 20_000), range(89, 29, -1)))
    assert sorted(map(int, subjects(path)[4:])) == list(range(90))


def test_appending_reads_no_earlier_line(path, monkeypatch):
    log, read = StudyLog(path), []
    monkeypatch.setattr(Audit, "add", lambda self, line, add=Audit.add: read.append(line) or add(self, line))
    add(log, "e")
    assert len(read) == 1


@pytest.mark.parametrize(
    "content", [b"procedure,type\n", b'{"status":"ok"}\n', b"\0\0\0\x18ftypmp42", b"\nnotes"]
)
def test_another_file_is_not_appended_to(tmp_path, content):
    (path := tmp_path / "lab.csv").write_bytes(content)
    with pytest.raises(LithoscopeError, match="is not a log"):
        StudyLog(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
    assert not is_log(path)


def test_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(study_log, "FORMAT", 0)
    with pytest.raises(LithoscopeError, match="Update Lithoscope"):
        StudyLog(path)
