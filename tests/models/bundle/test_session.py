"""The choice of device and what a GPU is sent, with a stand-in for the GPU."""

from unittest.mock import Mock

import numpy as np
import pytest

import lithoscope
from lithoscope.bundle.session import BACKDROP, BITS, CELLS
from lithoscope.classifier import load_engine
from support.gpu import imitate_gpu
from support.server import TINY, TINY_FLOW

PICTURE = next(TINY.parent.glob("data/red/*/private0.png"))


@pytest.fixture
def gpu(monkeypatch):
    return imitate_gpu(monkeypatch)


def test_a_gpu_that_works_is_taken(gpu):
    assert lithoscope.load(TINY).device == "cuda"
    assert gpu.options == {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}


def test_a_gpu_that_fails_at_its_first_convolution_is_not_chosen(gpu):
    gpu.before = Mock(side_effect=RuntimeError("libcudnn.so.9: cannot open shared object file"))
    engine = load_engine(TINY, "auto")
    assert (engine.network.graph.device, engine.network.graph.batch_size) == ("cpu", None)
    assert lithoscope.load(TINY).classify(PICTURE) == lithoscope.load(TINY, device="cpu").classify(PICTURE)
    with pytest.raises(lithoscope.DeviceError, match="libcudnn"):
        lithoscope.load(TINY, device="cuda")


def test_a_gpu_gets_one_shape_and_gives_what_the_cpu_does(gpu):
    ours, plain = (load_engine(TINY_FLOW, device).network for device in ("cuda", "cpu"))
    for count in (1, ours.graph.batch_size, ours.graph.batch_size + 3):
        tiles = list(
            np.random.default_rng(count).integers(256, size=(count, *ours.graph.shape), dtype=np.uint8)
        )
        for got, expected in zip(ours.run(tiles), plain.run(tiles), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(ours.output(BITS, tiles), plain.output(BITS, tiles), rtol=1e-4)
    assert np.array_equal(ours.constant(BACKDROP), plain.constant(BACKDROP))
    assert ours.output(CELLS, tiles) is ours.constant("absent") is None
    assert {batch.shape for batch in gpu.batches} == {(ours.graph.batch_size, *ours.graph.shape)}


def test_a_frame_reaches_a_gpu_in_one_batch_for_each_graph_and_its_explanation_in_a_few(gpu, demo, frame):
    model = lithoscope.load(device="cuda")
    model.classify(frame, descriptors="none")  # it reads the graph's constants once
    gpu.batches.clear()
    model.classify(frame, descriptors="none")
    assert [batch.shape for batch in gpu.batches] == [(8, 224, 224, 3), (64, 64, 64, 3)]
    ours, expected = model.classify(frame), demo.classify(frame)
    assert len(gpu.batches) <= 6
    assert len({batch.shape for batch in gpu.batches}) == 2
    assert dict(ours.prototypes[0].descriptors.local) == pytest.approx(
        dict(expected.prototypes[0].descriptors.local), abs=1e-4
    )
