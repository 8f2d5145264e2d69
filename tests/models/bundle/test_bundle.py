import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

import lithoscope
from lithoscope.bundle.folder import DEMO, Bundle, previous_bundles, read_bundle, write_bundle
from lithoscope.cli.model import describe, name, restore
from lithoscope.errors import UsageError
from support.needs import ROOT
from support.server import TINY, run


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DEMO, tmp_path / "model")


def edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


DAMAGE = {
    "has no manifest.json": lambda folder: (folder / "manifest.json").unlink(),
    "cannot be read as JSON": lambda folder: (folder / "manifest.json").write_text('{"format": 1'),
    "model.onnx does not match its hash": lambda folder: (folder / "model.onnx").write_bytes(b"cut"),
    "0-1.png cannot be read": lambda folder: (folder / "prototypes/0-1.png").unlink(),
    "changed after export": lambda folder: edit(folder, demo=False),
    r"wrong fields \(seed\)": lambda folder: edit(folder, seed="none"),
    "format 4, newer": lambda folder: edit(folder, format=4, classes="reshaped"),
    "no such folder": shutil.rmtree,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_or_newer_bundle_is_refused_with_the_cause(folder, cause):
    DAMAGE[cause](folder)
    with pytest.raises(lithoscope.BundleError, match=cause):
        lithoscope.load(folder)


FOREIGN = {
    r"unknown or wrong fields \(sharpen\)": lambda content: content.update(sharpen=True),
    r"thresholds\.max_haze": lambda content: content["calibration"]["thresholds"].update(max_haze=1),
    r"descriptors\.gloss": lambda content: content["prototypes"][0]["descriptors"].update(gloss=1),
    "not that of a protopnet": lambda content: content["head"].update(dropout=0.5),
    "not that of a protoflow": lambda content: content.update(family="protoflow"),
    "does not know the bundle's family": lambda content: content.update(family="prototree"),
    "with its classes and prototypes": lambda content: content["head"]["bias"].pop(),
    "each class must be listed once": lambda content: content["prototypes"][0].update(label="green"),
}


@pytest.mark.parametrize("cause", FOREIGN)
def test_a_manifest_that_is_not_understood_whole_is_refused_though_its_id_fits(tmp_path, cause):
    path = shutil.copytree(TINY, tmp_path / "model") / "manifest.json"
    content = json.loads(path.read_text()) | {"id": ""}
    FOREIGN[cause](content)
    content["id"] = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
    path.write_text(json.dumps(content))
    with pytest.raises(lithoscope.BundleError, match=cause):
        lithoscope.load(path.parent)


def test_writing_replaces_a_bundle_but_never_other_files(folder):
    bundle = read_bundle(folder)
    assert write_bundle(bundle, folder) == bundle.manifest
    assert not previous_bundles(folder)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(lithoscope.BundleError, match=r"notes\.txt"):
        write_bundle(bundle, folder)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("step", ["write_bytes", "rename"])
def test_a_write_that_fails_leaves_the_earlier_bundle(folder, monkeypatch, step):
    bundle, real = read_bundle(folder), getattr(Path, step)

    def failing(path, argument):
        if path.name == "manifest.json" or path.parent.name.endswith(".new"):
            raise OSError("disk full")
        return real(path, argument)

    monkeypatch.setattr(Path, step, failing)
    with pytest.raises(OSError, match="disk full"):
        write_bundle(bundle, folder)
    assert read_bundle(folder) == bundle
    assert not previous_bundles(folder) + list(folder.parent.glob(".*"))


def retrained(seed):
    tiny = read_bundle(TINY)
    return Bundle(tiny.manifest.model_copy(update={"seed": seed}), tiny.files)


def test_every_replaced_model_is_kept_and_one_command_goes_back(tmp_path, capsys):
    model = tmp_path / "model"
    ids = [write_bundle(retrained(seed), model).id for seed in range(12)]
    assert [read_bundle(path).manifest.id for path in previous_bundles(model)] == ids[:-1]
    assert f"11-{ids[10]}" in capsys.readouterr().err
    assert run("restore", model).returncode == 0
    assert read_bundle(model).manifest.id == ids[10]
    restore(model, ids[0])
    assert read_bundle(model).manifest.id == ids[0]
    assert sorted(read_bundle(path).manifest.id for path in previous_bundles(model)) == sorted(ids[1:])


def test_only_a_sound_model_that_is_kept_is_restored(tmp_path):
    write_bundle(retrained(1), model := tmp_path / "model")
    with pytest.raises(UsageError, match="No earlier model"):
        restore(model)
    current = write_bundle(retrained(2), model)
    with pytest.raises(UsageError, match="There are: 1-"):
        restore(model, "../model")
    (previous_bundles(model)[0] / "model.onnx").write_bytes(b"cut")
    with pytest.raises(lithoscope.BundleError, match="damaged"):
        restore(model)
    assert read_bundle(model).manifest == current


@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_a_new_bundle_is_its_owners_alone_and_a_shared_one_stays_shared(tmp_path, request, umask):
    usual, model = os.umask(umask), tmp_path / "model"
    request.addfinalizer(lambda: os.umask(usual))
    write_bundle(retrained(1), model)
    assert model.stat().st_mode & 0o777 == 0o700
    group = max(os.getgroups() or [os.getgid()]) if os.geteuid() else 10001
    os.chown(model, -1, group)
    model.chmod(0o750)
    for step in (
        lambda: write_bundle(retrained(2), model),
        lambda: restore(model),
        lambda: describe(model, "A"),
    ):
        step()
        assert (model.stat().st_mode & 0o777, model.stat().st_gid) == (0o750, group)
        assert {path.stat().st_mode & 0o777 for path in model.rglob("*")} == {0o644, 0o755}
    assert (tmp_path / "model.previous").stat().st_mode & 0o777 == 0o700


def test_an_account_that_may_not_read_a_bundle_is_told_the_step(folder, monkeypatch):
    def denied(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "read_bytes", denied)  # root would read any file
    with pytest.raises(lithoscope.BundleError, match="chgrp GROUP"):
        read_bundle(folder)


@pytest.mark.parametrize(
    ("stored", "reserved"), [(DEMO, True), (TINY, False), (ROOT / "tests/fixtures/format-2/bundle", True)]
)
def test_a_stored_bundle_can_be_edited_and_keeps_its_meaning_and_its_id(tmp_path, stored, reserved):
    model, before = shutil.copytree(stored, tmp_path / "model"), read_bundle(stored).manifest
    name(model, before.prototypes[0].id, "smooth")
    describe(model, "Painted.")
    after = read_bundle(model).manifest
    assert lithoscope.load(model).classify(next(TINY.parent.glob("data/red/*/*.png"))).model.id == after.id
    assert (after.prototypes[0].name, after.description) == ("smooth", "Painted.")
    assert after.is_other_stone("other_stone") == before.is_other_stone("other_stone") == reserved
    name(model, before.prototypes[0].id, before.prototypes[0].name or "")
    describe(model, before.description or "")
    assert read_bundle(model).manifest == before


def test_the_demo_is_small_and_names_no_path():
    files = [path for path in DEMO.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) <= 15_000_000
    assert {path.suffix for path in files} == {".json", ".onnx", ".png"}
    assert not any(b"site-packages" in path.read_bytes() for path in files)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_bundle_still_gives_its_answer(version):
    fixture = ROOT / f"tests/fixtures/format-{version}"
    result = lithoscope.load(fixture / "bundle").classify(next(TINY.parent.glob("data/red/*/private0.png")))
    stored = lithoscope.Result.model_validate_json((fixture / "result.json").read_bytes())
    assert (result.model.id, result.status) == (stored.model.id, stored.status)
    assert result.track_record == stored.track_record
    assert [score.logit for score in result.classes] == pytest.approx(
        [s.logit for s in stored.classes], abs=0.02
    )
