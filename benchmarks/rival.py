"""CaBRNet 1.2, from a virtual environment of its own, on the same network and schedule."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import timm
import torch
from harness import run_measured
from training_time import RIVAL_STEP, Bench

from lithoscope_training.config.recipes import load_recipe
from lithoscope_training.families.protopnet.recipe import ProtoPNetRecipe

_INFERENCE = Path(__file__).with_name("rival_inference.py")


def report_training(bench: Bench, environment: Path, ours: float) -> None:
    folder = bench.folder / "cabrnet"
    shutil.rmtree(folder, ignore_errors=True)
    for number, sample in enumerate(bench.every(RIVAL_STEP)):
        (place := folder / str(sample.split) / sample.label).mkdir(parents=True, exist_ok=True)
        shutil.copy(sample.path, place / f"{number}{sample.path.suffix}")
    files = {
        "--model-arch": _write(folder / "model.yml", _model(bench, "layer4")),
        "--dataset": _write(folder / "data.yml", _data(folder)),
        "--training": _write(folder / "training.yml", _schedule()),
        "--output-dir": folder / "out",
    }
    options = [part for option in files.items() for part in option]
    choice = "--save-best", "train_set/loss", "min"
    seconds = run_measured(environment / "bin/cabrnet", "train", "--device", "cpu", *choice, *options).seconds
    print(f"  CaBRNet: {seconds:.0f} s, {seconds / ours:.2f} times as long")


def report_inference(bench: Bench, environment: Path, ours: float) -> None:
    """Cut where `fast` is, at its input size."""
    recipe = load_recipe("fast")
    assert isinstance(recipe, ProtoPNetRecipe)
    model = _write(bench.folder / "cabrnet.yml", _model(bench, f"layer{max(recipe.backbone.stages)}"))
    picture, size = bench.every(1)[0].path, str(recipe.network.input_size)
    done = subprocess.run(
        [environment / "bin/python", _INFERENCE, model, picture, size], stdout=subprocess.PIPE, check=True
    )
    for what, ms in json.loads(done.stdout.splitlines()[-1]).items():
        print(f"  CaBRNet, {what}: {ms:.0f} ms, {ms / ours:.2f} times fast's whole request")


def _write(path: Path, settings: dict[str, Any]) -> Path:
    path.write_text(json.dumps(settings))  # JSON is YAML
    return path


def _model(bench: Bench, layer: str) -> dict[str, Any]:
    weights = bench.folder / "resnet18.pth"
    torch.save(timm.create_model("resnet18", pretrained=True).state_dict(), weights)
    convolution = {"type": "Conv2d", "params": {"out_channels": 128, "kernel_size": 1}}
    add_on = {
        "first": convolution,
        "relu": {"type": "ReLU"},
        "second": convolution,
        "out": {"type": "Sigmoid"},
    }
    sizes = {"num_classes": len({sample.label for sample in bench.every(1)}), "num_proto_per_class": 3}
    return {
        "top_arch": {"module": "cabrnet.archs.protopnet.model", "name": "ProtoPNet"},
        "extractor": {
            "backbone": {"arch": "resnet18", "layer": layer, "weights": str(weights)},
            "add_on": add_on,
        },
        "similarity": {"name": "ProtoPNetSimilarity"},
        "classifier": {
            "module": "cabrnet.archs.protopnet.decision",
            "name": "ProtoPNetClassifier",
            "params": sizes,
        },
    }


def _data(folder: Path) -> dict[str, Any]:
    steps = {
        "resize": {"type": "Resize", "params": {"size": [224, 224]}},
        "tensor": {"type": "ToTensor"},
        "whiten": {"type": "Normalize", "params": {"mean": [0.5] * 3, "std": [0.25] * 3}},
    }
    return {
        name: {
            "module": "torchvision.datasets",
            "name": "ImageFolder",
            "params": {"root": str(folder / split), "transform": steps},
            "batch_size": 80,
            "shuffle": name == "train_set",
        }
        for name, split in (("train_set", "train"), ("projection_set", "train"), ("test_set", "val"))
    }


def _schedule() -> dict[str, Any]:
    rates = {"body": {"lr": 0.0001}, "add_on": {"lr": 0.003}, "prototypes": {"lr": 0.003}}
    return {
        "param_groups": {
            "body": "extractor.convnet",
            "add_on": "extractor.add_on",
            "prototypes": "classifier.prototypes",
            "last": "classifier.last_layer",
        },
        "optimizers": {
            "features": {"type": "Adam", "groups": rates},
            "last_layer_optimizer": {"type": "Adam", "groups": {"last": {"lr": 0.0001}}},
        },
        "num_epochs": 2,
        "periods": {
            "warm": {"num_epochs": 1, "freeze": ["body", "last"], "optimizers": "features"},
            "joint": {"num_epochs": 1, "freeze": ["last"], "optimizers": "features"},
        },
        "auxiliary_info": {"projection_config": {"start_epoch": 1, "frequency": 2, "num_ft_epochs": 4}},
    }
