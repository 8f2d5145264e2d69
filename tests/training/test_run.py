"""Whole runs at toy size."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import lithoscope
from lithoscope.bundle.folder import previous_bundles, read_bundle
from lithoscope_training.config.recipes import BackboneRecipe, make_recipe
from lithoscope_training.core.checkpoint import BEST, LAST, load_checkpoint, run_folder
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.data.patches import plan_tiling
from lithoscope_training.errors import TrainingError
from lithoscope_training.families.protopnet.family import FAMILY
from lithoscope_training.features.backbone import Backbone
from lithoscope_training.run import fit, train
from support.pictures import phantom
from support.server import COMMAND, run
from support.toys import TARGETS, TOY, planted, toy_recipe, write_recipe, write_set

SHORT = {"cycles": 2, "feature_epochs": 2, "warmup_epochs": 1, "last_layer_epochs": 2, "least_batches": 1}


def fitted(data, folder, recipe, seed=0):
    fit(load_dataset(data, recipe, seed), recipe, seed, folder)
    return load_checkpoint(folder / LAST)


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_the_paper_recipe_runs_every_phase_on_resnet50(tmp_path, capsys):
    recipe = make_recipe({"base": "paper", "schedule": SHORT | {"cycles": 1}})
    manifest = train(write_set(tmp_path / "data", planted, TARGETS, 5), tmp_path / "model", recipe)
    output = capsys.readouterr().err
    assert all(phase in output for phase in ("features, epoch 2", "projection", "last layer", "selection"))
    assert (manifest.preprocessing.grid, manifest.head["pooled_cells"]) == (7, 1)
    assert list(dict(manifest.perturbations).values()) == [0.1, 0.3, 0.2, 4, 21, False]
    assert manifest.cues is None
    start = timm.create_model("resnet50", pretrained=True).conv1.weight
    moved = (
        load_checkpoint(run_folder(tmp_path / "model")).part("network")["backbone.body.conv1.weight"] - start
    )
    assert 0 < moved.abs().max() < 1e-3


@pytest.mark.parametrize(
    ("backbone", "stages", "loss"),
    [
        ("resnet18", [1, 2], {"name": "ce"}),
        ("resnet50", [1], {"name": "protopnet"}),
        ("vgg16", [1], {"name": "cic", "icnn": "printed"}),
        ("densenet201", [1], {"name": "ppic"}),
    ],
)
def test_each_backbone_and_loss_trains_exports_and_classifies(targets, tmp_path, backbone, stages, loss):
    recipe = toy_recipe(
        backbone={"name": backbone, "stages": stages, "weights": "random", "frozen": False},
        network={"start": "random"},  # so that only training moves the head
        schedule=SHORT | {"cycles": 1},
        loss=loss,
        export={"perturbations": "published", "descriptor_images": 2},
    )
    manifest = train(targets, tmp_path / "model", recipe)
    checkpoint, path = load_checkpoint(run_folder(tmp_path / "model")), next(targets.rglob("*.png"))
    torch.manual_seed(0)
    start, network = FAMILY.build(checkpoint.state), FAMILY.load(checkpoint)
    for part in ("backbone", "head.addon", "head.last"):
        before, after = (next(one.get_submodule(part).parameters()) for one in (start, network))
        assert 0 < (after - before).abs().max() < 0.1

    with torch.no_grad():
        features = network.backbone(torch.from_numpy(np.array(Image.open(path))[None]))
        logits = network.head(features, torch.ones(features.shape[:2], dtype=torch.bool)).logits[0]
    served = {
        score.label: score.logit for score in lithoscope.load(tmp_path / "model").classify(path).classes
    }
    expected = (logits / manifest.calibration.temperature).tolist()
    assert [served[entry.label] for entry in manifest.classes] == pytest.approx(expected, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "vgg16", "densenet201"])
def test_every_stage_of_a_backbone_pools_to_one_grid(targets, name):
    recipe = toy_recipe(backbone={"name": name, "stages": [1, 2, 3, 4]})
    backbone = Backbone(
        recipe.backbone, plan_tiling(load_dataset(targets, recipe, 0), recipe), pretrained=False
    )
    assert backbone(torch.zeros(2, 64, 64, 3, dtype=torch.uint8)).shape == (2, 4, backbone.channels)


def test_a_frozen_backbone_runs_once_a_view_and_keeps_its_statistics(targets, tmp_path, monkeypatch):
    passes, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda self, x: passes.append(len(x)) or forward(self, x))
    checkpoint = fitted(targets, tmp_path, toy_recipe(schedule=SHORT))
    # All the tiles, one augmented view of the training ones, and the prototypes' own at each projection.
    assert sum(passes) == 36 + 30 + 2 * 4
    start = timm.create_model("resnet18", pretrained=True).state_dict()
    assert all(
        torch.equal(value, start[key]) for key, value in checkpoint.part("network.backbone.body").items()
    )


def test_runs_that_share_features_compute_them_once_and_end_alike(targets, tmp_path, monkeypatch):
    recipe = toy_recipe(schedule=SHORT)
    dataset = load_dataset(targets, recipe, 0)
    fit(dataset, recipe, 1, tmp_path / "first", shared=tmp_path / "shared")
    alone = fitted(targets, tmp_path / "alone", recipe)
    passes, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda self, x: passes.append(len(x)) or forward(self, x))
    fit(dataset, recipe, 0, tmp_path / "second", shared=tmp_path / "shared")
    assert sum(passes) == 2 * 4
    assert same(load_checkpoint(tmp_path / "second" / LAST).tensors, alone.tensors)


def test_the_seed_decides_the_model(targets, tmp_path):
    recipe = toy_recipe(schedule=SHORT)
    first, again, other = (fitted(targets, tmp_path, recipe, seed).tensors for seed in (1, 1, 2))
    assert same(first, again)
    assert not same(first, other)
    assert same(load_checkpoint(tmp_path / "previous" / LAST).tensors, again)
    assert same(load_checkpoint(tmp_path / "previous-1" / LAST).tensors, first)


def test_training_again_keeps_the_earlier_model_and_all_is_private(targets, trained, tmp_path, monkeypatch):
    model, modes, clear = shutil.copytree(trained, tmp_path / "model"), set(), shutil.rmtree

    def note_mode(path, **options):
        if Path(path).name == "cache" and path.exists():
            modes.add(path.stat().st_mode & 0o777)
        clear(path, **options)

    monkeypatch.setattr(shutil, "rmtree", note_mode)
    manifest = train(targets, model, toy_recipe(schedule=SHORT | {"cycles": 1}))
    (kept,) = previous_bundles(model)
    assert read_bundle(kept) == read_bundle(trained)
    assert read_bundle(model).manifest == manifest != read_bundle(kept).manifest
    assert modes == {0o700}
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o700}


def test_pretrained_weights_are_fetched_at_a_fixed_commit(targets, monkeypatch, capsys):
    asked = []

    def offline(repo_id, *_, revision, **__):
        asked.append(f"{repo_id}@{revision}")
        raise OSError("no network")

    monkeypatch.setattr("timm.models._hub.hf_hub_download", offline)
    tiling = plan_tiling(load_dataset(targets, toy_recipe(), 0), toy_recipe())
    names = get_args(BackboneRecipe.model_fields["name"].annotation)
    for recipe in (
        *(BackboneRecipe(name=name) for name in names),
        BackboneRecipe(weights="a2_in1k@" + "0" * 40),
    ):
        with pytest.raises(TrainingError, match="could not be fetched"):
            Backbone(recipe, tiling, pretrained=True)
        assert re.fullmatch(rf"timm/{recipe.name}\.\w+@[0-9a-f]{{40}}", asked.pop())
    assert "may change" not in capsys.readouterr().err
    with pytest.raises(TrainingError):
        Backbone(BackboneRecipe(weights="a2_in1k"), tiling, pretrained=True)
    assert "may change" in capsys.readouterr().err


def test_a_killed_run_resumes_to_the_same_model(targets, tmp_path):
    changes = {
        "backbone": {"frozen": False},
        "augmentation": {"views": 0},
        "schedule": SHORT | {"feature_epochs": 3},
    }
    sections = {name: TOY[name] | changes.get(name, {}) for name in TOY}
    write_recipe(tmp_path / "toy.toml", sections)
    command = ["train", targets, "--out", tmp_path / "model"]
    with subprocess.Popen(
        [*COMMAND, *command, "--recipe", tmp_path / "toy.toml", "--seed", "3"], stderr=subprocess.PIPE
    ) as process:
        assert any(b"features, epoch 2" in line for line in process.stderr)
        process.kill()
    assert not (tmp_path / "model").exists()
    with pytest.raises(TrainingError, match="its seed changed"):
        train(targets, tmp_path / "model", seed=4, resume=True)

    done = run(*command, "--resume")
    assert done.returncode == 0, done.stderr
    assert "Resuming after step" in done.stderr
    assert "[1/" not in done.stderr
    whole = fitted(targets, tmp_path / "whole", make_recipe({"base": "fast"} | sections), seed=3)
    assert same(load_checkpoint(tmp_path / "model.run" / LAST).tensors, whole.tensors)
    assert lithoscope.load(tmp_path / "model").classify(next(targets.rglob("*.png"))).classes


def test_the_best_cycle_is_kept_and_not_the_last(targets, tmp_path, monkeypatch):
    accuracies = iter([0.6, 0.9, 0.7])
    monkeypatch.setattr(
        "lithoscope_training.families.protopnet.trainer.balanced_accuracy", lambda *_: next(accuracies)
    )
    fitted(targets, tmp_path, toy_recipe(schedule=SHORT | {"cycles": 3}))
    best = load_checkpoint(tmp_path / BEST).state
    assert (best.best[0], best.steps_done, len(best.origins)) == (0.9, 11, 4)


@pytest.mark.parametrize(("name", "suffix"), [("resnet18", "safetensors"), ("vgg16", "pth")])
def test_weights_come_from_a_file_that_must_fit(targets, tmp_path, name, suffix):
    path = tmp_path / f"weights.{suffix}"
    model = timm.create_model(name)
    stored = {
        key: value for key, value in model.state_dict().items() if not key.startswith(("pre_logits", "head"))
    }
    (save_file if suffix == "safetensors" else torch.save)(stored, path)
    checkpoint = fitted(
        targets, tmp_path, toy_recipe(backbone={"name": name, "weights": str(path)}, schedule=SHORT)
    )
    assert any(torch.equal(value, next(model.parameters())) for value in checkpoint.tensors.values())
    with pytest.raises(TrainingError, match="does not hold the weights of a resnet50"):
        fitted(targets, tmp_path, toy_recipe(backbone={"name": "resnet50", "weights": str(path)}))


def test_a_nan_stops_the_run_with_its_cause(targets, tmp_path):
    stored = timm.create_model("resnet18").state_dict()
    stored["conv1.weight"][0] = torch.nan
    save_file(stored, tmp_path / "w.safetensors")
    with pytest.raises(TrainingError, match=r"the start: the features turned NaN.*conv1\.weight"):
        train(targets, tmp_path / "model", toy_recipe(backbone={"weights": str(tmp_path / "w.safetensors")}))
    assert not (tmp_path / "model").exists()
    assert not (tmp_path / "model.run/cache").exists()


def test_a_folder_in_the_way_is_refused_before_any_work(targets):
    with pytest.raises(lithoscope.BundleError, match="would be lost"):
        train(targets, targets)
    assert not run_folder(targets).exists()


def test_a_damaged_or_newer_checkpoint_is_refused(trained, tmp_path):
    source = run_folder(trained) / BEST
    (tmp_path / "cut").write_bytes(source.read_bytes()[:-9])
    save_file(load_file(source), tmp_path / "newer", {"lithoscope": '{"format": 4}'})
    for name, cause in (("cut", "is damaged"), ("newer", "format 4, newer"), ("none", "no checkpoint")):
        with pytest.raises(TrainingError, match=cause):
            load_checkpoint(tmp_path / name)


def test_masks_teach_the_model_where_the_stone_is(tmp_path):
    for label, folder in (("WW", "SUR/Subtype_Ia"), ("STR", "SUR/Subtype_IVc")):
        (tmp_path / "data" / folder / "mask").mkdir(parents=True)
        for number in range(10):
            for place, picture in zip(("", "mask"), phantom([label], number), strict=True):
                Image.fromarray(picture).save(
                    tmp_path / "data" / folder / place / f"{number}.png", compress_level=1
                )
    manifest = train(
        tmp_path / "data",
        tmp_path / "model",
        toy_recipe(backbone={"stages": [2]}, network={"input_size": 96, "pooled_cells": 10}),
    )
    model = lithoscope.load(tmp_path / "model")
    result = model.classify(phantom(["WW"], 20).frame)
    assert result.classes[0].label == "WW"
    assert "no_stone" in {tile.reason for tile in result.tiles}
    assert model.classify(phantom([], 1).frame).status == "rejected"
    assert manifest.calibration.thresholds.max_stone_distance < 10
