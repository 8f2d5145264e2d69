"""Checkpoints from before the stone finder had a graph of its own."""

import json
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file

from lithoscope_training.core.checkpoint import FORMAT, upgrade
from lithoscope_training.core.family import family_of

STORED = Path(__file__).parents[2] / "fixtures/second-release/best.safetensors"


def stored(**changes):
    with safe_open(STORED, "pt") as file:
        checkpoint = upgrade(json.loads(file.metadata()["lithoscope"]) | changes, load_file(STORED))
    return checkpoint.state, family_of(checkpoint.state.recipe).load(checkpoint)


def test_a_fitted_stone_head_is_kept():
    state, network = stored()
    assert (state.format, state.lacks_finder) == (FORMAT, False)
    assert "stone" in network.OUTPUTS
    assert network.stone.layers[0].bias.equal(load_file(STORED)["network.stone.layers.0.bias"])


def test_an_unfinished_run_loses_its_stone_head_and_still_needs_a_finder():
    state, network = stored(stone_fitted=False)
    assert state.lacks_finder
    assert network.stone is None
    assert "stone" not in network.OUTPUTS
