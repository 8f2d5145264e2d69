"""The steps that need no torch."""

import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from PIL import Image

import lithoscope
from gpu.report import Unavailable
from lithoscope.classifier import Classifier, load_engine
from lithoscope.doctor.probe import (
    TOLERANCE,
    largest_gap,
    median_seconds,
    missing_libraries,
    read_driver,
    sample_tiles,
)
from lithoscope_training.phantoms.scene import render

CALLERS = 8
_SCORE_TOLERANCE = 5e-3  # of probabilities, similarities and descriptors, measured as `largest_gap` does
_CPU_BATCH = 13  # where the CPU stands in, small enough to be quick, and prime so that calls are split


def prepare(size, folder):
    """Labelled phantoms in `data`, and others in `unseen`."""

    def write(place, kind, number):
        phantom = render(np.random.default_rng([place == "unseen", kind, number]), [size.labels[kind]])
        (home := folder / place / size.labels[kind]).joinpath("mask").mkdir(parents=True, exist_ok=True)
        Image.fromarray(phantom.frame).save(home / f"{number}.png", compress_level=1)
        Image.fromarray(phantom.mask).save(home / "mask" / f"{number}.png", compress_level=1)

    kinds = len(size.labels)
    jobs = [("data", *pair) for pair in np.ndindex(kinds, size.images)]
    jobs += [("unseen", number % kinds, number) for number in range(size.frames)]
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        list(pool.map(write, *zip(*jobs, strict=True)))
    return f"{len(jobs)} frames, on {cv2.getNumberOfCPUs()} cores"


def unseen_frames(folder):
    return [np.asarray(Image.open(path)) for path in sorted(folder.glob("unseen/*/*.png"))]


def start_cuda():
    """What is absent makes it not run. If nothing is absent, a GPU that does not start is a failure."""
    import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise Unavailable("this ONNX Runtime was built without CUDA: it takes onnxruntime-gpu")
    if not ((driver := read_driver()) and driver.cards):
        raise Unavailable("there is no NVIDIA driver that finds a card")
    try:
        lithoscope.load(device="cuda")
    except lithoscope.DeviceError:
        if missing := missing_libraries(int(onnxruntime.cuda_version.partition(".")[0])):
            raise Unavailable(f"{', '.join(missing)} cannot be loaded") from None
        raise
    return f"{driver.cards[0]}, driver {driver}"


def serve(model, folder, device):
    """Shared batches on `device` must give what the CPU gives without them, to one caller and to many."""
    plain, shared = load_engine(model, "cpu"), load_engine(model, device)
    if device == "cpu":
        shared.network.graph.share_batches(_CPU_BATCH)
    frames = unseen_frames(folder)
    tiles = sample_tiles(frames[:4], plain.manifest.preprocessing.input_size)
    output_gap = largest_gap(shared.network.run(tiles), plain.network.run(tiles))
    _require(output_gap <= TOLERANCE, f"the network's outputs differ by {output_gap:.1e}")

    expected, on_cpu = _classify(plain, frames, 1)
    _require(any(result.prototypes for result in expected), "no frame was explained, so little is compared")
    alone, one = _classify(shared, frames, 1)
    together, many = _classify(shared, frames * (4 if device == "cuda" else 1), CALLERS)
    gap = max(_answer_gap(result, expected[n % len(frames)]) for n, result in enumerate(alone + together))
    _require(gap <= _SCORE_TOLERANCE, f"the scores differ by {gap:.1e}")
    return (
        f"the CPU's answers on {len(frames)} frames, with outputs within {output_gap:.0e} and scores within "
        f"{gap:.0e}\n\tframes a second: {on_cpu:.1f} on the CPU; in shared batches on {device}, {one:.1f} "
        f"for one caller and {many:.1f} for {CALLERS}\n\tms a batch: {_time_batches(shared.network)}"
    )


def serve_recording(model, folder, device):
    """Several clients send a recording at once. Each must get the answer that the CPU gives to one."""
    plain, shared = (Classifier(load_engine(model, one), lithoscope.Limits()) for one in ("cpu", device))
    frame, path = unseen_frames(folder)[0], folder / "recording.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 2, frame.shape[1::-1])
    for step in range(8):
        writer.write(np.roll(frame, 6 * step, axis=1)[..., ::-1])
    writer.release()
    expected, clients = plain.classify_case(path), CALLERS if device == "cuda" else 2
    _require(expected.classes, "the recording was rejected, so little is compared")
    with ThreadPoolExecutor(clients) as pool:
        cases = list(pool.map(shared.classify_case, [path] * clients))
    gap = max(_answer_gap(case, expected) for case in cases)
    _require(gap <= _SCORE_TOLERANCE, f"the scores differ by {gap:.1e}")
    return f"the CPU's answer for {clients} clients, with scores within {gap:.0e}"


def _require(condition, fault):
    if not condition:
        raise AssertionError(fault)


def _classify(engine, frames, callers):
    """The results, and how many come in a second."""
    classify = Classifier(engine, lithoscope.Limits()).classify
    classify(frames[0])
    start = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        results = list(pool.map(classify, frames))
    return results, len(frames) / (time.perf_counter() - start)


def _answer_gap(ours, expected):
    answers = [(r.status, r.reasons, [entry.label for entry in r.classes[:1]]) for r in (ours, expected)]
    _require(answers[0] == answers[1], f"{answers[0]} where the CPU gives {answers[1]}")
    return largest_gap(_scores(ours), _scores(expected))


def _scores(result):
    """In an order that close scores cannot change. Each list has a 0 too, as a rejected frame has no more."""
    evidence = sorted(getattr(result, "prototypes", []), key=lambda entry: entry.id)
    lists = (
        [entry.probability for entry in sorted(result.classes, key=lambda entry: entry.label)],
        [entry.similarity for entry in evidence],
        [value for entry in evidence for _, value in entry.descriptors.local or ()],
    )
    return [np.array([0, *values]) for values in lists]


def _time_batches(network):
    """The size in use, between a smaller and a larger one."""
    used, times = network.graph.batch_size, []
    blank = [np.zeros(network.graph.shape, np.uint8)]  # one row
    for size in (max(used // 4, 1), used, 4 * used):
        network.graph.share_batches(size)
        network.graph.run(blank)  # a new shape's first batch is slow
        seconds = median_seconds(lambda: network.graph.run(blank))
        times.append(f"{1000 * seconds:.1f} for {size}" + " (in use)" * (size == used))
    return f"{', '.join(times)}, of {network.graph.shape[0]} px"
