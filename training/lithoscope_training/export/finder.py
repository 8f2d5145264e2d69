"""The stone finder as a graph, and its part of a bundle."""

from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from lithoscope.bundle.folder import FINDER
from lithoscope.bundle.session import INPUT, Graph
from lithoscope.observe.stone import PRESENCE, SCORES
from lithoscope_training.core.checkpoint import Checkpoint
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.graph import to_onnx
from lithoscope_training.segmentation.finder import Finder

_LARGE = 1000  # values in a tensor that is worth halving
_TOLERANCE = 0.25  # in logits


class ExportedFinder(NamedTuple):
    files: dict[str, bytes]
    warnings: list[str]  # for the model card


def export_finder(checkpoint: Checkpoint) -> ExportedFinder:
    """Empty if the model finds no stone, or its main graph does."""
    if not (results := checkpoint.state.finder):
        return ExportedFinder({}, [])
    false = results.false_stones
    warning = (
        f"The stone finder took tissue for stone in {false.count} of {false.of} held-out frames without a "
        "stone. It may do so more often on tissue of another kind, or in another light."
        if false.of
        else "No frame without a stone was given, so it is not known how often tissue is taken for stone."
    )
    graph = checkpoint.tensors["network.finder"].numpy().tobytes()
    return ExportedFinder({FINDER: graph}, [warning])


@torch.no_grad()
def finder_graph(finder: Finder) -> bytes:
    """Raises a `TrainingError` unless ONNX and PyTorch agree."""
    side, outputs = finder.encoder.side, (SCORES, PRESENCE)
    pixels = np.random.default_rng(0).integers(1, 256, (2, side, side, 3), np.uint8)
    graph = _halved(to_onnx(finder, {INPUT: torch.from_numpy(pixels)}, outputs))
    pairs = zip(finder(torch.from_numpy(pixels)), Graph(graph, "cpu", outputs).run(pixels), strict=True)
    if not (gap := np.max([np.abs(ours.numpy() - theirs).max() for ours, theirs in pairs])) <= _TOLERANCE:
        raise TrainingError(f"ONNX and PyTorch disagree on the stone by {gap:.3g}, so nothing was written.")
    return graph


def _halved(graph: bytes) -> bytes:
    """With its weights stored as float16. The runtime widens them once, as it loads the graph."""
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > _LARGE:
            name, half = tensor.name, f"{tensor.name}.half"
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), half))
            model.graph.node.insert(0, helper.make_node("Cast", [half], [name], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())
