"""Which steps run, and where. This needs no package: a step imports its own only when it begins."""

import platform
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec

from gpu.report import Report

_VERSIONS = "torch", "onnxruntime", "onnxruntime-gpu", "nvidia-cudnn-cu13", "opencv-python-headless"
_MODULES = "numpy cv2 PIL rich pydantic pydicom onnxruntime torch timm safetensors scipy zuko onnx onnxscript"


def run_all(device, size, folder):
    """Where `device` is cuda and a part cannot use it, the report says so, and the CPU stands in."""
    print(f"Python {platform.python_version()}", *_versions(), sep=", ")
    if missing := [name for name in _MODULES.split() if not find_spec(name)]:
        print(f"Not installed: {', '.join(missing)}. For a machine without a network, see docs/gpu.md.")
    report = Report()
    ready = report.run("render phantoms", _step("serving.prepare"), size, folder)
    training, serving = (_choose(report, part, device, ready) for part in ("training", "serving"))
    report.run(f"serve the demo on {serving}", _step("serving.serve"), None, folder, serving, after=ready)
    for name, recipe in size.recipes.items():
        model = folder / name
        trained = report.run(
            f"train {name} on {training}", _step("training.train"), recipe, model, training, after=ready
        )
        exported = report.run(
            f"export {name}",
            _step("training.export"),
            model,
            serving,
            size.least_accuracy,
            after=trained,
        )
        report.run(
            f"compare {name} in torch on {training} with the CPU",
            _step("training.compare"),
            model,
            training,
            after=exported,
        )
        report.run(
            f"serve {name} on {serving}", _step("serving.serve"), model, folder, serving, after=exported
        )
        if name == "protopnet":  # the default recipe
            step = _step("serving.serve_recording")
            report.run(
                f"serve a recording to {name} on {serving}", step, model, folder, serving, after=exported
            )
    return report


def _versions():
    return [f"{name} {found.version}" for name in _VERSIONS for found in distributions(name=name)]


def _step(name):
    module, function = name.split(".")
    return lambda *arguments: getattr(import_module(f"gpu.{module}"), function)(*arguments)


def _choose(report, part, device, ready):
    if device == "cpu":
        return device
    name = f"start CUDA for {part}"
    report.run(name, _step(f"{part}.start_cuda"), after=ready)
    return "cuda" if report.passed(name) else "cpu"
