import pytest

from lithoscope.bundle.cells import distinct_cells
from lithoscope.bundle.prefilter import block_features
from lithoscope.classifier import load_engine
from lithoscope.frame.tiling import lay_tiles
from lithoscope_training.data.samples import Sample
from lithoscope_training.export import prefilter
from lithoscope_training.export.prefilter import fit_prefilter
from support.pictures import encode, phantom


@pytest.fixture(scope="module")
def engine():
    return load_engine(None, "cpu")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    (path := folder / "frame.jpg").write_bytes(encode(phantom(["WW"], 0).frame, "JPEG"))
    return [Sample(path, "WW", group=str(number)) for number in range(12)]


@pytest.fixture
def lenient(monkeypatch):
    """Rates that a dozen frames can show."""
    monkeypatch.setattr(prefilter, "_MISSED", (0.05, 0.2))
    monkeypatch.setattr(prefilter, "_STEPS", 150)


def fit(samples, engine):
    return fit_prefilter(samples, engine.manifest.preprocessing, engine.network, 0)


@pytest.mark.usefixtures("lenient")
def test_it_rules_out_background_and_keeps_the_stone(samples, engine):
    tiles = [tile.pixels for tile in lay_tiles(phantom(["WW"], 0).frame, engine.manifest.preprocessing).tiles]
    (cells, places), stone = distinct_cells(tiles, 32), engine.network.run(tiles).stone > 0
    kept = fit(samples, engine)(block_features(cells))[0][places] >= 0
    assert kept[stone].mean() > 0.9
    assert kept[~stone].mean() < 0.5


@pytest.mark.usefixtures("lenient")
def test_none_is_kept_that_saves_too_little(samples, engine, monkeypatch):
    monkeypatch.setattr(prefilter, "_LEAST_SKIPPED", 0.95)  # more than there is background
    assert fit(samples, engine) is None


def test_none_is_fitted_on_too_few_frames_to_check_it(samples, engine):
    assert fit(samples, engine) is None
    assert fit(samples[:1], engine) is None
