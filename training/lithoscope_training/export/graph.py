"""The network as an ONNX graph, and the check that both give the same numbers."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from lithoscope.bundle.session import INPUT, WHOLE, Network
from lithoscope.image.arrays import Pixels
from lithoscope_training.errors import TrainingError

OPSET = 20  # the first with GELU as one operator
CHECKED_TILES = 6  # are enough for `check_agreement`
_LARGE = 4000  # values in a tensor that is worth halving
_TOLERANCE = 5e-3  # of an output's largest value


def tiles_to_onnx(network: Any, size: int) -> bytes:
    """The network names its `OUTPUTS`, as a `PrototypeNetwork` does."""
    return to_onnx(network, {INPUT: torch.zeros(2, size, size, 3, dtype=torch.uint8)}, network.OUTPUTS)


def to_onnx(network: nn.Module, examples: dict[str, Tensor], outputs: Sequence[str]) -> bytes:
    """The first axis of each input may have any length."""
    for name in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # about the exporter's own internals
        program = torch.onnx.export(
            network.eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=outputs,
            dynamic_shapes=({0: "tiles"},) * len(examples),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: Any = program.model_proto
    graph = model.graph
    # The exporter attaches stack traces, which name the paths of the machine that trained.
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for part in (model, graph, *graph.node, *values):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return bytes(model.SerializeToString())


def halved(graph: bytes) -> bytes:
    """With its weights stored as float16. The runtime widens them once, as it loads the graph."""
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > _LARGE:
            name, half = tensor.name, f"{tensor.name}.half"
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), half))
            model.graph.node.insert(0, helper.make_node("Cast", [half], [name], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())


@torch.no_grad()
def check_agreement(network: Any, exported: Network, tiles: list[Pixels]) -> None:
    expected = dict(zip(network.OUTPUTS, network(torch.from_numpy(np.stack(tiles))), strict=True))
    for name, theirs in exported.run(tiles)._asdict().items():
        if (ours := expected.get(name)) is None:
            continue
        if theirs.shape != ours.shape:  # the graph has several steps in each cell
            theirs = nn.functional.adaptive_avg_pool2d(torch.from_numpy(theirs), ours.shape[2:])
            whole = exported.constant(WHOLE)
            if whole is not None:
                theirs[:, whole] = theirs[:, whole].mean(dim=(2, 3), keepdim=True)
            theirs = theirs.numpy()
        gap = np.abs(ours.numpy() - theirs).max()
        if not gap <= _TOLERANCE * max(1.0, ours.abs().max().item()):
            raise TrainingError(f"ONNX and PyTorch disagree on {name} by {gap:.3g}, so nothing was written.")
