import shutil
import time
from datetime import UTC, datetime, timedelta

import lithoscope
from lithoscope.bundle.folder import read_bundle
from lithoscope_training.cli.train import export
from lithoscope_training.core.checkpoint import run_folder


def test_a_bundle_says_when_by_what_and_from_what_it_was_made(trained, targets, tmp_path):
    first = read_bundle(trained).manifest
    assert timedelta(0) <= datetime.now(UTC) - datetime.fromisoformat(first.created) < timedelta(hours=2)
    assert first.software == lithoscope.__version__

    time.sleep(1)
    export(run_folder(trained), shutil.copytree(targets, tmp_path / "moved"), out=tmp_path / "model")
    again = read_bundle(tmp_path / "model").manifest
    assert again.created > first.created
    assert (again.id, again.data_state) == (first.id, first.data_state)
    assert first.data_state
