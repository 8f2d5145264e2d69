"""The `pacs` commands write the log that `watch` writes."""

import hashlib
import json
from dataclasses import replace
from unittest import mock

import pytest

from lithoscope.io.study_log import Audit, StudyLog
from lithoscope_service.pacs.cli import Options
from lithoscope_service.pacs.errors import PacsError
from support.archives import FakeArchive, Site, classify_stored, watcher
from support.server import TINY
from support.studies import new_study, small_stone


@pytest.fixture
def logging(tmp_path):
    return Options(model=TINY, device="cpu", log=tmp_path / "log.jsonl").classifier(storing=False)


def lines_of(classifier):
    audit = Audit()
    lines = [json.loads(text) for _, text in audit.read(classifier.log.path)]
    assert not audit.faults
    return lines


def test_each_side_is_logged_once_as_it_is_printed_until_it_changes_or_goes(logging, capsys):
    study = new_study(AccessionNumber="A1")
    left, right = (small_stone(study | {"ImageLaterality": side}, n) for n, side in enumerate("LR"))
    archive = FakeArchive(left, right)
    classify_stored(archive, study, logging, as_json=True)
    printed = [json.loads(text) for text in capsys.readouterr().out.splitlines()]
    classify_stored(archive, study, logging)
    assert [{key: line[key] for key in printed[0]} for line in lines_of(logging)] == printed
    archive.add(small_stone(study | {"ImageLaterality": "L"}, 2))
    archive.remove(right)
    classify_stored(archive, study, logging)
    lines = lines_of(logging)
    assert [line["log"]["supersedes"] for line in lines] == [None, None, lines[0]["hash"], lines[1]["hash"]]
    assert (lines[3]["code"], lines[3]["accession"]) == ("withdrawn", "A1")


def test_the_watcher_logs_a_result_that_was_stored_just_before_a_kill(tiny, logging):
    archive = FakeArchive(small_stone(study := new_study()))
    classify_stored(archive, study, tiny)
    assert watcher(archive, logging).poll(wait_until_stable=False)
    assert (len(lines_of(logging)), len(archive.stored)) == (1, 2)


@pytest.mark.parametrize("store", [True, False])
def test_a_restarted_watcher_does_not_read_a_logged_study_again(logging, store):
    archive = FakeArchive(small_stone(new_study()))
    assert replace(watcher(archive, logging), store=store).poll(wait_until_stable=False)
    again = replace(watcher(archive, replace(logging, log=StudyLog(logging.log.path))), store=store)
    with mock.patch("lithoscope_service.pacs.watcher.classify_study") as reading:
        assert again.poll(wait_until_stable=False)
    assert (reading.called, len(lines_of(logging))) == (False, 1)


def test_a_study_that_cannot_be_read_is_logged_until_it_can(logging):
    archive = FakeArchive(ds := small_stone(study := new_study(AccessionNumber="A1")))
    archive.files[ds.SOPInstanceUID] = archive.files[ds.SOPInstanceUID][:-500]
    for _ in range(2):
        with pytest.raises(PacsError):
            classify_stored(archive, study, logging)
    archive.add(ds)
    classify_stored(archive, study, logging)
    unread, answer = lines_of(logging)
    assert (unread["code"], unread["accession"], answer["log"]["supersedes"]) == (
        "damaged",
        "A1",
        unread["hash"],
    )


def test_the_listener_logs_what_it_delivers_and_hashes_a_file_once(logging, tmp_path):
    site, study = Site(tmp_path / "spool", logging), new_study()
    with mock.patch("hashlib.file_digest", side_effect=hashlib.file_digest) as hashing:
        (report,) = site.answer(small_stone(study), small_stone(study, 2))
    assert [line["report"] for line in lines_of(logging)] == [report.SOPInstanceUID]
    assert hashing.call_count == 2
