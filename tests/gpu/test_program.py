"""The code of `make test-gpu` on the CPU, at a tiny size, and the ways in which it must not pass."""

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from gpu import serving
from gpu.plan import run_all
from gpu.report import FAILED, NOT_RUN, PASSED, Report, Unavailable
from gpu.sizes import FULL, TINY
from lithoscope_training.config.recipes import make_recipe
from support.gpu import imitate_gpu
from support.needs import ROOT


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    return folder, run_all("cpu", TINY, folder)


def test_both_families_are_trained_exported_and_served_and_no_gpu_is_claimed(ran, capsys):
    assert ran[1].finish("cpu") == 0
    assert capsys.readouterr().out.endswith("Passed on a GPU: nothing.\n11 passed, 0 failed, 0 not run\n")
    for size in (TINY, FULL):
        assert {make_recipe(recipe).family for recipe in size.recipes.values()} >= {"protopnet", "protoflow"}


@pytest.mark.parametrize(
    "spoil", [lambda output: output * 1.01, lambda output: output * np.nan, lambda output: output[::-1]]
)
def test_a_gpu_with_other_outputs_fails(ran, monkeypatch, spoil):
    imitate_gpu(monkeypatch).after = lambda outputs: [outputs[0], *map(spoil, outputs[1:])]
    with pytest.raises(AssertionError, match="outputs differ"):
        serving.serve(ran[0] / "protoflow", ran[0], "cuda")


def test_a_gpu_that_goes_wrong_only_later_fails(ran, monkeypatch):
    card = imitate_gpu(monkeypatch)

    def spoil(outputs):
        late = len(card.batches) > 4 and len(outputs) > 1  # a lone output is the backdrop
        return [1.1 * outputs[0], *outputs[1:]] if late else outputs

    card.after = spoil
    with pytest.raises(AssertionError, match=r"scores differ|where the CPU gives"):
        serving.serve(ran[0] / "protoflow", ran[0], "cuda")


@pytest.mark.parametrize(("missing", "outcome"), [([], FAILED), (["libcudnn.so.9"], NOT_RUN)])
def test_a_card_that_does_not_start_is_excused_only_by_a_missing_library(monkeypatch, missing, outcome):
    imitate_gpu(monkeypatch).before = Mock(side_effect=RuntimeError("CUDNN failure 5000"))
    monkeypatch.setattr("onnxruntime.cuda_version", "13.0", raising=False)
    monkeypatch.setattr(serving, "read_driver", lambda: Mock(cards=["Tesla T4"]))
    monkeypatch.setattr(serving, "missing_libraries", lambda _: missing)
    report = Report()
    assert report.steps[report.run("start", serving.start_cuda)][0] == outcome


@pytest.mark.parametrize(
    ("error", "outcome", "status"),
    [
        (None, PASSED, 0),
        (Unavailable("no card"), NOT_RUN, 3),
        (ModuleNotFoundError(name="zuko"), NOT_RUN, 3),
        (ModuleNotFoundError(name="lithoscope_training"), FAILED, 1),
        (RuntimeError("CUDA failure 700"), FAILED, 1),
    ],
)
def test_only_a_step_that_ran_is_reported_as_passed(error, outcome, status, capsys):
    report, later = Report(), Mock(return_value="done")
    report.run("export", later, after=report.run("train on cuda", Mock(side_effect=error)))
    report.run("start CUDA for serving", Mock(side_effect=Unavailable("built without CUDA")))
    report.run("serve on cpu", Mock(return_value="done"))
    assert (report.steps["train on cuda"][0], later.called) == (outcome, not error)
    assert report.finish("cuda") == status
    assert ("Passed on a GPU: train on cuda." in capsys.readouterr().out) == (not error)


def test_make_runs_it_from_a_checkout_and_names_what_a_bare_python_lacks():
    command = ["make", "test-gpu", f"PYTHON={sys.executable} -S", "CARRIED="]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "Error 3" in done.stderr
    assert "Not installed: numpy, cv2" in done.stdout
    assert "\n0 passed, 0 failed, " in done.stdout
