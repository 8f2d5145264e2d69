"""Frames labelled `no_stone` teach the background, and take the place of masks."""

import cv2
import numpy as np
import pytest
import timm
from PIL import Image

import lithoscope
from lithoscope.bundle.folder import FINDER
from lithoscope_training.core.checkpoint import BEST, load_checkpoint, run_folder
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.data.masks import stone_mask
from lithoscope_training.export.bundle import export_bundle
from lithoscope_training.run import train
from support.toys import surface, toy_recipe

HUES = {"a": 40, "b": 220}
RECIPE = toy_recipe(
    data={"images": "frames", "patch_size": 64, "independent": True},
    network={"dimensions": 16},
    schedule={"cycles": 1, "feature_epochs": 6},
    export={"descriptor_images": 2, "perturbations": "published", "error_rate": 0.5},
)


def scene(rng, label):
    """A disc of a class's hue on tissue, and its mask."""
    frame, mask = surface(rng, rng.uniform(335, 359), shape=(128, 128)), np.zeros((128, 128), np.uint8)
    if label in HUES:
        cv2.circle(mask, rng.integers(40, 88, 2).tolist(), 36, 1, -1)
        frame[mask > 0] = surface(rng, HUES[label], grain=14, shape=(128, 128))[mask > 0]
    return frame, mask > 0


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng, masks = tmp_path_factory.mktemp("no-masks"), np.random.default_rng(0), {}
    for label in (*HUES, "No stone"):
        (folder / "data" / label).mkdir(parents=True)
        for number in range(25):
            frame, masks[folder / "data" / label / f"{number}.png"] = scene(rng, label)
            Image.fromarray(frame).save(folder / "data" / label / f"{number}.png")
    return folder, masks, train(folder / "data", folder / "model", RECIPE)


def test_stone_free_frames_are_no_class(run):
    folder, _, manifest = run
    assert [entry.label for entry in manifest.classes] == ["a", "b"]
    assert len(load_dataset(folder / "data", RECIPE, 0).stone_free) == 25
    older = load_dataset(folder / "data", RECIPE, 0, classes=["a", "b", "No stone"])
    assert (older.labels, older.stone_free) == (["a", "b", "No stone"], [])


def test_the_inferred_masks_lie_on_the_stones(run):
    folder, masks, _ = run
    state = load_checkpoint(run_folder(folder / "model")).state
    samples = state.as_trained(load_dataset(folder / "data", RECIPE, 0)).samples
    pairs = [(stone_mask(sample), masks[sample.path]) for sample in samples]
    assert np.mean([2 * (found & true).sum() / (found.sum() + true.sum()) for found, true in pairs]) > 0.8


def test_tissue_never_votes(run):
    model, rng = lithoscope.load(run[0] / "model"), np.random.default_rng(1)
    tissue, stones = ([scene(rng, label)[0] for _ in range(4)] for label in ("", "b"))
    case = model.classify_case([*tissue, *stones], descriptors="none")
    assert case.prediction.label == "b"
    assert [frame.reason for frame in case.frames[:4]] == ["no_stone"] * 4


def test_the_card_says_how_often_tissue_was_taken_for_stone(run):
    manifest = run[2]
    false = manifest.finder.false_stones
    assert (false.of, manifest.finder.dice) == (25, None)
    assert false.count <= 1
    assert any(f"for stone in {false.count} of 25" in warning for warning in manifest.warnings)


def test_the_checkpoint_alone_gives_the_finder_again(run, tmp_path, monkeypatch):
    create, folder = timm.create_model, run[0]

    def offline(name, pretrained=False, **options):
        assert not pretrained
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    checkpoint = load_checkpoint(run_folder(folder / "model") / BEST)
    export_bundle(
        checkpoint, checkpoint.state.load_data(folder / "data"), tmp_path / "again", source_views=False
    )
    assert (tmp_path / "again" / FINDER).read_bytes() == (folder / "model" / FINDER).read_bytes()
