import json

import pytest

from lithoscope import BundleError
from lithoscope.bundle.editing import describe_images
from lithoscope.bundle.folder import Bundle, previous_bundles, read_bundle, write_bundle
from lithoscope.cli.model import describe, restore
from support.server import TINY

HISTORY = {"created": "2027-03-01T09:30:00Z", "software": "0.3.0", "data_state": "ab12"}


def made(**changes):
    tiny = read_bundle(TINY)
    return Bundle(tiny.manifest.model_copy(update=HISTORY | changes), tiny.files)


def test_the_same_model_has_one_id_whenever_it_was_made(tmp_path):
    first = write_bundle(made(), tmp_path / "model")
    assert write_bundle(made(created="2028-01-01T00:00:00Z"), tmp_path / "model").id == first.id
    assert not previous_bundles(tmp_path / "model")


@pytest.mark.parametrize("field", ["software", "data_state"])
def test_an_edit_to_the_rest_of_its_history_is_noticed(tmp_path, field):
    write_bundle(made(), tmp_path)
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {field: "9"}))
    with pytest.raises(BundleError, match="changed after export"):
        read_bundle(tmp_path)


def test_a_model_keeps_and_tells_its_history_when_it_is_described_or_restored(tmp_path, capsys):
    write_bundle(made(), model := tmp_path / "model")
    describe_images(model, "Painted.")
    write_bundle(made(created="2028-01-01T00:00:00Z", data_state="cd34"), model)
    for command in (restore, describe):
        command(model)
        assert "made 2027-03-01T09:30:00Z by Lithoscope 0.3.0, from data ab12" in capsys.readouterr().err
