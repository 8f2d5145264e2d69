"""Regions and the whole stone, from training to a served answer, on discs that lie on pink tissue."""

import csv

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import lithoscope
from lithoscope.bundle.folder import read_bundle
from lithoscope.bundle.session import Network
from lithoscope.classifier import load_engine
from lithoscope.drawing.canvas import square_from_png
from lithoscope_training.config.recipes import load_recipe, make_recipe
from lithoscope_training.core.checkpoint import load_checkpoint
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.data.patches import plan_tiling
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.graph import check_agreement, tiles_to_onnx
from lithoscope_training.families.protopnet.family import _CellNetwork
from lithoscope_training.families.protopnet.losses import Objective
from lithoscope_training.families.protopnet.network import Output, ProtoPNet, PrototypeHead
from lithoscope_training.families.protopnet.pruning import run_pruning
from lithoscope_training.run import fit, train
from support.toys import surface

SIDE = 256
HUES = {"COM": 50, "CYS": 90}
RECIPE = make_recipe(
    {
        "base": "fast",
        "data": {"folds": 2},
        "backbone": {"stages": [1, 2]},
        "network": {"input_size": 96, "cell_size": 32, "drop_redundant": False},
        "augmentation": {"views": 1},
        "export": {"descriptor_images": 4, "error_rate": 0.4},
    }
)


def scene(seed, types=(), radius=70, *, debris=False):
    """A frame and its mask. The stone's right third is another face, of the last type."""
    rng = np.random.default_rng(seed)
    frame = cv2.addWeighted(
        surface(rng, 355, shape=(SIDE, SIDE)),
        0.3,
        np.full((SIDE, SIDE, 3), (190, 120, 120), np.uint8),
        0.7,
        0,
    )
    x, y = rng.integers(112, 144, 2).tolist()
    mask = cv2.circle(np.zeros((SIDE, SIDE), np.uint8), (x, y), radius, 1, -1) > 0
    for number, label in enumerate([*types[:1], *types[-1:]]):
        part = mask & (np.arange(SIDE) > (x + radius // 3 if number else 0))
        face = surface(np.random.default_rng(seed), HUES[label], shape=(SIDE, SIDE))
        frame[part] = face[part] * (rng.uniform(0.7, 1) if number else 1)
    for spot in rng.integers(-radius // 2, radius // 2, (8 * debris, 2)):
        cv2.circle(frame, (x + int(spot[0]), y + int(spot[1])), 3, (255, 255, 255), -1)
    return frame, mask


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Every second stone has debris on it."""
    folder, rows = tmp_path_factory.mktemp("discs"), []
    kinds = [["COM"]] * 20 + [["CYS"]] * 20 + [["COM", "CYS"]] * 4 + [[]] * 8
    for number, types in enumerate(kinds):
        frame, mask = scene(number, types, 60 + 7 * number % 40, debris=bool(types and number % 2))
        Image.fromarray(frame).save(folder / f"{number}.png")
        Image.fromarray(mask).save(folder / f"{number}-mask.png")
        label, composition = (
            ["no_stone", *types[:1], "mixed"][len(types)],
            "COM 70%+CYS 30%" * (len(types) > 1),
        )
        rows.append([f"{number}.png", label, f"p{number}", f"{number}-mask.png" * bool(types), composition])
    with (folder / "manifest.csv").open("w") as stream:
        csv.writer(stream).writerows([["path", "label", "group", "mask", "composition"], *rows])
    return folder


@pytest.fixture(scope="module")
def out(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-scales") / "model"
    train(data, folder, RECIPE)
    return folder


@pytest.fixture(scope="module")
def model(out):
    return lithoscope.load(out, device="cpu")


@pytest.mark.parametrize("name", [None, "fast"])
def test_the_default_and_the_small_recipe_have_two_scales_and_icnn(name):
    recipe = load_recipe(name)
    assert (recipe.base, recipe.loss.name, recipe.two_scales) == (name or "standard", "cic", True)


@pytest.mark.parametrize("radius", [40, 70, 105])
def test_the_tile_and_its_regions_are_sized_by_the_stone(model, radius):
    frame, mask = scene(100, ["CYS"], radius)
    result = model.classify(frame)
    assert (result.status, result.prediction.label) == ("ok", "CYS")
    (tile,), (outline,) = result.tiles, result.stone_outline
    assert tile.box.width == pytest.approx(2 * radius, rel=0.12)
    found = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [np.array(outline)], 1) > 0
    assert (found & mask).sum() / (found | mask).sum() > 0.85
    for entry in result.prototypes:
        assert entry.box.width == pytest.approx(tile.box.width / (1 if entry.whole else 3), abs=2)
    assert {entry.whole for entry in result.prototypes if entry.mark} == {True, False}


def test_the_explanation_is_the_decision(model):
    result = model.classify(scene(101, ["COM"])[0])
    for score in result.classes:
        parts = sum(entry.contributions[score.label] for entry in result.prototypes)
        assert score.logit == pytest.approx(score.bias + parts)
    for entry in result.prototypes:
        heat = np.array(entry.heatmap.values, float)
        assert np.isnan(heat[[0, 0, -1, -1], [0, -1, 0, -1]]).all()
        assert np.ptp(heat[2:-2, 2:-2]) > 0
        assert not entry.sentence or ("his stone" if entry.whole else "his region") in entry.sentence


def test_a_heatmap_averages_to_its_prototypes_score(out):
    engine = load_engine(out, "cpu")
    ((_, output),) = engine.analyse(scene(101, ["COM"])[0]).used
    for entry, heat, score in zip(
        engine.manifest.prototypes, output.match.heatmaps, output.scores, strict=True
    ):
        regions = np.sort(heat.reshape(3, 4, 3, 4).mean(axis=(1, 3))[output.cells])
        assert score == pytest.approx(heat.mean() if entry.whole else regions[-2:].mean(), abs=1e-4)


def test_tissue_alone_and_a_far_stone_are_no_stone(model):
    for frame, _ in (scene(102), scene(102, ["COM"], 12)):
        assert [reason.code for reason in model.classify(frame).reasons][:1] == ["no_stone"]
    assert model.classify(scene(102)[0]).stone_outline == []


def test_a_mixed_stone_shows_where_each_type_lies_and_a_region_asks_about_one(model):
    frame, mask = scene(103, ["COM", "CYS"], 90)
    result, right = model.classify(frame), int(np.nonzero(mask)[1].max())
    assert [part.label for part in result.mixture] == ["COM", "CYS"]
    assert result.mixture[1].boxes[0].x == pytest.approx(right - 60, abs=10)
    assert not any(entry.whole for entry in result.prototypes if entry.mark)
    part = model.classify(frame, roi=(0, 0, right - 66, SIDE))
    assert (part.classes[0].label, part.mixture) == ("COM", [])


def test_a_light_of_another_colour_gets_no_answer_and_is_named(model):
    frame, mask = scene(104, ["COM"])
    slightly, far = (cv2.transform(frame, np.diag(np.exp([-shift, 0, shift]))) for shift in (0.05, 0.55))
    assert model.classify(slightly).status == "ok"
    # The stone itself looks as it should, as one of another type might in that light.
    result = model.classify(np.where(mask[..., None], frame, far))
    assert (result.status, [reason.code for reason in result.reasons]) == ("rejected", ["light"])


def test_references_keep_their_resolution_and_show_no_debris_or_tissue(out):
    bundle = read_bundle(out)
    assert [bool(entry.whole) for entry in bundle.manifest.prototypes] == 2 * [
        False,
        False,
        False,
        True,
        True,
    ]
    sides = set()
    for entry in bundle.manifest.prototypes:
        picture = square_from_png(bundle.files[entry.picture])
        hsv = cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_RGB2HSV)[picture.max(axis=2) > 0]
        assert (picture.min(axis=2) < 240).all()
        assert np.mean(np.abs(hsv[:, 0] - HUES[entry.label]) < 15) > 0.95
        sides |= {len(picture)} if entry.whole else set()
    assert len(sides) > 1
    assert 118 <= min(sides) <= max(sides) <= 202


def test_another_seed_gives_nearly_the_same_head(data, out, tmp_path):
    fit(load_dataset(data, RECIPE, 0), RECIPE, 1, tmp_path, refit=False)
    first, second = (load_checkpoint(run).part("network.head") for run in (out.with_suffix(".run"), tmp_path))
    for name in ("addon.0.weight", "whole_addon.0.weight"):
        assert torch.cosine_similarity(first[name][0], second[name][0], dim=0).abs() > 0.9


def test_a_model_that_loses_its_whole_stones_still_answers(data, out, tmp_path):
    names = [entry.id for entry in read_bundle(out).manifest.prototypes if entry.whole]
    options = {"remove": names[1:], "purity": None, "source_views": True, "device": "cpu"}
    run_pruning(out.with_suffix(".run"), data, tmp_path / "pruned", **options)
    result = lithoscope.load(tmp_path / "pruned", device="cpu").classify(scene(105, ["CYS"])[0])
    assert (result.classes[0].label, len(result.prototypes), bool(result.stone_outline)) == ("CYS", 7, True)


def test_a_mixed_stone_only_rules_out_the_types_that_it_lacks():
    head = PrototypeHead(8, 3, RECIPE.network)
    objective, allowed = Objective(head, RECIPE.loss, torch.ones(3)), torch.tensor([[True, True, False]])

    def loss(*shown):
        maps = torch.stack([2.0 * (head.owners == k) for k in shown])[None]
        output = Output(*[torch.empty(0)] * 3, maps, torch.ones(1, len(shown), dtype=torch.bool))
        return objective.mixed_term(output, allowed).item()

    assert loss(0, 0) == pytest.approx(loss(0, 1), abs=1e-6)
    assert loss(0, 1) < 0.01 < 1 < loss(0, 2)


@pytest.mark.parametrize(("name", "cell"), [("test_vit", 32), ("EfficientNet_B0", 64)])
def test_any_timm_backbone_can_be_named(data, name, cell):
    sections = {"backbone": {"name": name, "weights": "random", "stages": [1, 2]}}
    recipe = make_recipe(sections | {"network": {"input_size": 2 * cell, "cell_size": cell}})
    network = ProtoPNet(recipe, plan_tiling(load_dataset(data, recipe, 0), recipe), 2, pretrained=True).eval()
    exported, tile = Network(tiles_to_onnx(_CellNetwork(network), cell), "cpu"), scene(0, ["COM"])[0]
    tile = cv2.resize(tile, (2 * cell, 2 * cell))
    check_agreement(network, exported, [tile])
    assert exported.run([tile]).features.shape == (1, network.backbone.channels, 2, 2)


def test_an_unknown_backbone_is_named_as_the_cause(data):
    recipe = make_recipe({"backbone": {"name": "convnext_tiney"}})
    with pytest.raises(TrainingError, match="timm has no network called convnext_tiney"):
        ProtoPNet(recipe, plan_tiling(load_dataset(data, recipe, 0), recipe), 2, pretrained=True)
