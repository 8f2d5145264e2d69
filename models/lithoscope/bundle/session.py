"""The exported graphs, run by ONNX Runtime."""

import importlib.metadata
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from typing import Any, Literal, NamedTuple, get_args

import cv2
import numpy as np

from lithoscope.bundle.batching import Batcher
from lithoscope.bundle.cells import as_heatmaps, as_maps, distinct_cells, stone_logits
from lithoscope.errors import BundleError, DeviceError
from lithoscope.image.arrays import FloatArray, Mask, Pixels

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when ONNX Runtime is first imported

Device = Literal["auto", "cpu", "cuda"]
INPUT = "pixels"
DECODER_INPUTS = ("blends", "noise")
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_BATCH = 5  # bounds the memory that a session keeps; larger batches are no faster on a CPU
_BATCH_PIXELS = 48 * 32**2  # small tiles go in larger batches
_GPU_BATCH_PIXELS = 256 * 32**2  # on an H100, a quarter of this takes nearly as long
_GPU_BATCH_ROWS = 8, 256  # the least and the most
_CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",
    "use_tf32": "0",  # TF32 keeps 10 bits of mantissa, and a bundle's thresholds were fitted with 23
}
_MOST_THREADS = 16
_LEAST_PIXELS = 4 * 32**2  # that are worth a thread
_WARNING, _FATAL = 2, 4
_CUDA_NEEDS = (
    "It needs an NVIDIA GPU with its driver, and the libraries of Lithoscope's `cuda` extra. "
    "Run `lithoscope doctor` for the cause, or use the device cpu to go without."
)


class Maps(NamedTuple):
    """The graph's outputs, by name, for N tiles of g × g cells."""

    similarity: FloatArray  # N × prototypes × gs × gs, for s steps in a cell; or N × prototypes from a flow
    features: FloatArray  # N × channels × g × g, from the backbone
    stone: FloatArray  # N × g × g, the logit that a cell shows stone; 0 from a graph that does not say


# Outputs that only some graphs have.
CELLS = "cells"  # N × D × g × g, in the prototypes' space
PLACES = "places"  # N × channels × s × s: the backbone's features of the places in a single cell
PROTOTYPES = "prototypes"  # P × D, constant
TAKES_CELLS = "takes_cells"  # constant: it marks a graph that takes single cells
STONE_WEIGHTS = "stone_weights"  # constant: the same, for such a graph that also finds the stone
WHOLE = "whole"  # P, constant, and only in a network of two scales: the prototypes of whole tiles
BITS = "bits"  # N: −log₂ p(tile), for each dimension
BACKDROP = "backdrop"  # the mean training tile, constant


class Head(NamedTuple):
    """Another head on a graph's backbone."""

    similarity: Callable[[FloatArray], FloatArray]  # from PLACES, or in a graph without them from `features`
    whole: Mask | None  # as WHOLE


class Graph:
    """One session of a graph that takes N × S × S × 3 bytes. Safe to call from several threads."""

    def __init__(
        self, graph: bytes, device: Device, outputs: Sequence[str], *, many_rows: bool = False
    ) -> None:
        """Of the `outputs`, it gives those that the graph has. `many_rows` says that a call brings many."""
        if device not in get_args(Device):
            raise DeviceError("The device must be auto, cpu or cuda.")
        self._constants: dict[str, FloatArray | None] = {}
        self._wanted, self._many_rows = outputs, many_rows
        self._start(graph, device)
        # cuDNN is loaded only at the first convolution, so a session that opens may still not run.
        failure = self.check() if self.device == "cuda" else "ONNX Runtime could not use it"
        if failure and device == "cuda":
            raise DeviceError(f"CUDA was requested, but it cannot run the model ({failure}). {_CUDA_NEEDS}")
        if failure and self.device == "cuda":
            self._start(graph, "cpu")

    def _start(self, graph: bytes, device: Device) -> None:
        # The runtime's threads wait for each other after every layer, which wastes busy cores. Where rows
        # are many, they are divided among threads instead.
        self._threads = _cores() if self._many_rows else 1
        self._session = _open_session(graph, device, 1 if self._many_rows else _cores())
        self._session.disable_fallback()
        self._outputs = {output.name for output in self._session.get_outputs()}
        self._names = [name for name in self._wanted if self.has(name)]
        # Asking for CUDA does not fail where it is missing: only the session knows what it got.
        self.device = "cuda" if self._session.get_providers()[0] == _CUDA else "cpu"
        self.shape: tuple[int, ...] = tuple(self._session.get_inputs()[0].shape[1:])  # of a row
        self._batcher: Batcher | None = None
        if self.device == "cuda":
            self.share_batches()

    def share_batches(self, size: int | None = None) -> None:
        """From now on, run batches of one size, which callers share. A GPU always does."""
        size = size or int(np.clip(_GPU_BATCH_PIXELS // self.shape[0] ** 2, *_GPU_BATCH_ROWS))
        self._batcher = self._new_batcher(self._names, size)

    @property
    def batch_size(self) -> int | None:
        """None unless batches are shared."""
        return self._batcher.size if self._batcher else None

    def _new_batcher(self, names: Sequence[str], size: int) -> Batcher:
        session = self._session
        return Batcher(lambda batch: session.run(names, {INPUT: batch}), (size, *self.shape))

    def check(self) -> str | None:
        """Run a blank picture. Returns why that failed, or None."""
        try:
            finite = np.isfinite(self.run([np.zeros(self.shape, np.uint8)])[0]).all()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None if finite else "its results are not finite."

    def constant(self, name: str) -> FloatArray | None:
        """An output that does not depend on the pictures, or None if this graph does not have it."""
        if name not in self._constants:
            blank = np.zeros((self.batch_size or 1, *self.shape), np.uint8)
            self._constants[name] = self._session.run([name], {INPUT: blank})[0] if self.has(name) else None
        return self._constants[name]

    def has(self, name: str) -> bool:
        return name in self._outputs

    def run(self, rows: Sequence[Pixels] | Pixels, names: Sequence[str] | None = None) -> list[FloatArray]:
        """An array for each output, with a row for each picture."""
        if shared := self._batcher:
            return (self._new_batcher(names, shared.size) if names else shared).run(np.asarray(rows))
        names = names or self._names
        batch = max(_BATCH, _BATCH_PIXELS // len(rows[0]) ** 2)
        threads = max(1, min(len(rows) * len(rows[0]) ** 2 // _LEAST_PIXELS, len(rows), self._threads))
        parts = np.array_split(np.asarray(rows), threads * ceil(len(rows) / batch / threads))
        run, own = (lambda part: self._session.run(names, {INPUT: part})), len(parts) // threads
        with ThreadPoolExecutor(max(1, threads - 1)) as pool:  # this thread takes a share too
            others = pool.map(run, parts[own:])
            batches = [*map(run, parts[:own]), *others]
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


class Network:
    """A bundle's main graph, at work on tiles."""

    def __init__(self, graph: bytes, device: Device) -> None:
        # ONNX stores names as plain text.
        self._takes_cells = any(name.encode() in graph for name in (TAKES_CELLS, STONE_WEIGHTS))
        self.graph = Graph(graph, device, Maps._fields, many_rows=self._takes_cells)

    def run(self, tiles: Sequence[Pixels], read: Sequence[Mask] | None = None) -> Maps:
        """`read` marks, for each tile, the only cells whose outputs matter, and last the whole tile."""
        rows, places = self._rows(tiles, read)
        return self._maps(self.graph.run(rows), places, self.constant(WHOLE))

    def run_heads(self, tiles: Sequence[Pixels], heads: Sequence[Head | None]) -> list[Maps]:
        """As each head would give them, from one pass. None stands for the graph's own."""
        rows, places = self._rows(tiles)
        names = [*filter(self.graph.has, Maps._fields), *[PLACES] * self._takes_cells]
        outputs = self.graph.run(rows, names)
        inputs = outputs.pop() if self._takes_cells else outputs[1]
        own = Head(lambda _: outputs[0], self.constant(WHOLE))
        every = (head or own for head in heads)
        return [self._maps([head.similarity(inputs), *outputs[1:]], places, head.whole) for head in every]

    def _rows(
        self, tiles: Sequence[Pixels], read: Sequence[Mask] | None = None
    ) -> tuple[Sequence[Pixels] | Pixels, FloatArray | None]:
        if not self._takes_cells:
            return tiles, None
        return distinct_cells(tiles, self.graph.shape[0], whole=self.graph.has(WHOLE), read=read)

    def _maps(self, outputs: list[FloatArray], places: FloatArray | None, whole: Mask | None) -> Maps:
        similarity, features, *stone = outputs
        if places is not None:
            fine = similarity if similarity.ndim > 2 else similarity[..., None, None]
            similarity, features = as_heatmaps(fine, places, whole), as_maps(features, places)
            if (weights := self.constant(STONE_WEIGHTS)) is not None:
                stone = [stone_logits(as_maps(stone[0], places), weights)]
        return Maps(similarity, features, stone[0] if stone else np.zeros_like(features[:, 0]))

    def output(self, name: str, tiles: Sequence[Pixels]) -> FloatArray | None:
        """An output beyond `Maps`, or None if this graph does not have it."""
        if not self.graph.has(name):
            return None
        if not self._takes_cells:
            return self.graph.run(tiles, [name])[0]
        rows, places = distinct_cells(tiles, self.graph.shape[0])
        return as_maps(self.graph.run(rows, [name])[0], places)

    def constant(self, name: str) -> FloatArray | None:
        return self.graph.constant(name)


class Decoder:
    """A flow's inverse. It draws a few small pictures at a time, so it stays on the CPU."""

    def __init__(self, graph: bytes) -> None:
        self._session = _open_session(graph, "cpu", _cores())
        self.prototypes: int = self._session.get_inputs()[0].shape[1]
        self.dimensions: int = self._session.get_inputs()[1].shape[1]

    def draw(self, blends: FloatArray, noise: FloatArray | None = None) -> Pixels:
        """N pictures f⁻¹(μ + σ · noise), where N × P `blends` mix the prototypes' μ and σ."""
        noise = np.zeros((len(blends), self.dimensions)) if noise is None else noise
        inputs = dict(zip(DECODER_INPUTS, (blends.astype(np.float32), noise.astype(np.float32)), strict=True))
        return np.asarray(self._session.run(None, inputs)[0])


def _cores() -> int:
    """Left to itself, the runtime ignores a container's quota, and pins its threads to cores."""
    return min(cv2.getNumberOfCPUs(), _MOST_THREADS)


def _open_session(graph: bytes, device: Device, threads: int) -> Any:
    try:
        import onnxruntime  # only now, so that `lithoscope doctor` starts without it
    except ImportError as error:
        raise DeviceError(f"ONNX Runtime cannot be imported ({error}). Run `lithoscope doctor`.") from error
    providers: list[object] = [_CPU]
    if device != "cpu" and _CUDA in onnxruntime.get_available_providers():
        providers.insert(0, (_CUDA, _CUDA_OPTIONS))
        if _has_cuda_wheels():
            onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads that spin take the cores from decoding and drawing, so they do so only between layers.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "200")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A missing GPU is no news under `auto`; under `cuda`, the runtime's own log names what is missing.
    onnxruntime.set_default_logger_severity(_FATAL if device == "auto" else _WARNING)
    try:
        return onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=False)
    except Exception as error:
        if providers[0] == _CPU:
            raise BundleError(f"ONNX Runtime cannot load the bundle's graph: {error}") from error
        if device == "cuda":
            raise DeviceError(f"CUDA was requested, but ONNX Runtime could not start it: {error}") from error
        return _open_session(graph, "cpu", threads)
    finally:
        onnxruntime.set_default_logger_severity(_WARNING)


def _has_cuda_wheels() -> bool:
    return any(True for _ in importlib.metadata.distributions(name="nvidia-cudnn-cu13"))
