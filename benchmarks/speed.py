"""Every feature through each interface, beside its floor. It needs Linux, ffmpeg and a quiet machine.

    python benchmarks/speed.py MODEL DEPARTMENT FOLDER [--only PART ...] [--against CHECKOUT ITS_MODEL]

MODEL has a stone finder, and DEPARTMENT is one that it has not seen, as for department.py. FOLDER keeps what
is made from that. The floor is the time that a job's passes of the networks take by themselves. For a
command it includes starting Python and loading the graphs.
"""

import io
import json
import queue
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import pydicom
import pynetdicom
import review
from cyclopts import Parameter, run
from department import make_cohort
from footage import Footage, ffmpeg
from harness import BARE, Run, ask, free_port, run_measured, serving
from passes import counts
from published import Published
from pydicom import uid
from websockets.sync.client import connect

import lithoscope
from lithoscope.classifier import Classifier, load_engine
from lithoscope.image.arrays import Pixels
from lithoscope.media.sources import read_frame
from lithoscope.observe.stone import SIDE
from lithoscope_training.segmentation.encoder import default_encoder

PARTS = "python", "http", "reports", "stream", "commands", "pacs", "video", "training", "review"
_ROUNDS = 2
_OPEN = "import sys, numpy, cv2, onnxruntime as o; [o.InferenceSession(g, providers=['CPUExecutionProvider']) for g in sys.argv[1:]]"  # noqa: E501


def timed(job: Callable[[Any], object], inputs: Sequence[Any], rounds: int = _ROUNDS) -> float:
    """Seconds for an input: the mean over them, of each one's median."""

    def once(one: Any) -> float:
        start = time.perf_counter()
        job(one)
        return time.perf_counter() - start

    job(inputs[0])
    return float(np.median([list(map(once, inputs)) for _ in range(rounds)], axis=0).mean())


def show(name: str, seconds: float, floor: float, what: str = "passes") -> None:
    ours, theirs = (f"{1000 * s:.0f} ms" if s < 1 else f"{s:.1f} s" for s in (seconds, floor))
    print(f"| {name} | {ours} | {what}, {theirs} | {seconds / floor:.2f} |", flush=True)


class Benchmark:
    def __init__(
        self, model: Path, department: Path, folder: Path, against: tuple[Path, Path] | None
    ) -> None:
        self._model, self._department, self._folder, self._against = model, department, folder, against
        self._footage, self._engine = Footage(department, folder), load_engine(model, "cpu")
        self._classifier = Classifier(self._engine, lithoscope.Limits())
        sizes = {"a small frame": None, "1080p": 1080, "4K": 2160}
        self._files = {name: self._judged(self._footage.jpegs(height)) for name, height in sizes.items()}

    def _judged(self, files: list[bytes]) -> list[bytes]:
        """A rejection is less work, and would flatter the figure."""
        return [file for file in files if self._classifier.classify(file, **BARE).classes]  # type: ignore[arg-type]

    @cached_property
    def _pass_seconds(self) -> dict[int, float]:
        """For one picture, by its side. The network's go in tens, as a tile's do."""
        assert self._engine.finder
        seconds = {}
        for graph, rows in ((self._engine.finder.graph, 1), (self._engine.network.graph, 10)):
            pictures = np.random.default_rng(0).integers(0, 256, (rows, *graph.shape), np.uint8)
            seconds[graph.shape[0]] = timed(graph.run, [pictures], 21) / rows
        return seconds

    def _passes(self, counted: Mapping[int, int]) -> float:
        return sum(count * self._pass_seconds[side] for side, count in dict(counted).items())

    def _floor(self, job: Callable[[Any], object], inputs: Iterable[Any]) -> float:
        """For an input, from a job in this process that passes the same pictures."""
        counts.clear()
        done = [job(one) for one in inputs]
        return self._passes(counts.copy()) / len(done)

    def _requests(self) -> Iterable[tuple[str, list[bytes], dict[str, Any], float]]:
        for size, files in self._files.items():
            for kind, options in (("explained", {}), ("bare", BARE)):
                floor = self._floor(partial(self._classifier.classify, **options), files)  # type: ignore[arg-type]
                yield f"{size}, {kind}", files, options, floor

    def python(self) -> None:
        for name, files, options, floor in self._requests():
            show(f"Python, {name}", timed(partial(self._classifier.classify, **options), files), floor)
        case, clip = self._classifier.classify_case, [self._footage.clip()]
        show("Python, a clip", timed(case, clip, 1), self._floor(case, clip))

    def http(self) -> None:
        times, files = {}, self._files["1080p"]
        with serving(self._model) as client:
            for name, some, options, floor in self._requests():
                times[name] = timed(partial(ask, client, **options), some)
                show(f"HTTP, {name}", times[name], floor)
            clip = [self._footage.clip().read_bytes()]
            seconds = timed(
                lambda one: client.post("/classify/case", content=one).raise_for_status(), clip, 1
            )
            show("HTTP, a clip", seconds, self._floor(self._classifier.classify_case, clip))
        theirs = timed(Published(self._model, self._engine).explain, files, 1)
        show("HTTP, 1080p, explained", times["1080p, explained"], theirs, "the published method")
        if self._against:
            with serving(self._against[1], self._against[0]) as client:
                for kind, options in (("explained", {}), ("bare", BARE)):
                    theirs = timed(partial(ask, client, **options), files)
                    show(f"HTTP, 1080p, {kind}", times[f"1080p, {kind}"], theirs, "the other version")

    def reports(self) -> None:
        files = self._files["1080p"][:4]
        floor = self._floor(self._classifier.classify, files)
        with serving(self._model) as client:
            for format in ("text", "fhir", "png", "pdf", "dicom", "sr"):
                some = [_dicom(read_frame(file, lithoscope.Limits())) for file in files]
                some = some if format in ("dicom", "sr") else files
                show(
                    f"HTTP, 1080p, `format={format}`", timed(partial(ask, client, format=format), some), floor
                )

    def stream(self, seconds: float = 8, rate: int = 30) -> None:
        """The time from one result to the next, while frames come faster than that."""
        files = self._judged(self._footage.jpegs(720))
        with (
            serving(self._model) as client,
            connect(f"ws://{client.base_url.netloc.decode()}/stream", proxy=None, max_queue=None) as socket,
        ):
            start, frames, results = time.perf_counter(), round(seconds * rate), 1
            for number in range(frames):
                time.sleep(max(0, start + number / rate - time.perf_counter()))
                socket.send(files[number // rate % len(files)])
            while json.loads(socket.recv(30))["sequence"] < frames - 1:
                results += 1
            each = (time.perf_counter() - start) / results
        show(
            "`/stream`, 720p",
            each,
            self._floor(partial(self._classifier.classify, descriptors="none"), files),
        )

    @cached_property
    def _start(self) -> float:
        command = [sys.executable, "-c", _OPEN, *map(str, self._model.glob("*.onnx"))]
        return median(run_measured(*command).seconds for _ in range(_ROUNDS))

    def _command(self, *arguments: str | Path) -> tuple[Run, float]:
        """With its floor."""
        counted = self._folder / "passes.json"
        done = run_measured(sys.executable, Path(__file__).with_name("passes.py"), counted, *arguments)
        pictures, megabytes = json.loads(counted.read_bytes())
        return done._replace(megabytes=megabytes), self._start + self._passes(dict(pictures))

    def _new(self, name: str) -> Path:
        shutil.rmtree(folder := self._folder / name, ignore_errors=True)
        return folder

    def commands(self) -> None:
        (frames := self._new("frames")).mkdir()
        for number, file in enumerate(self._files["1080p"]):
            (frames / f"{number}.jpg").write_bytes(file)
        for recording in self._footage.recordings:
            shutil.copytree(
                recording.parent, self._folder / "recorder" / recording.parent.name, dirs_exist_ok=True
            )
        (log := self._new("log")).mkdir()
        jobs: dict[str, list[str | Path]] = {
            "`classify --json`, a 1080p frame": ["classify", "--json", frames / "0.jpg"],
            "`classify --out`, a dozen of them": ["classify", frames, "--out", self._new("out")],
            "`classify --json`, a clip": ["classify", "--json", self._footage.clip()],
            "`watch`, a dozen recordings": [
                "watch",
                self._folder / "recorder",
                "--log",
                log / "log",
                "--once",
                "--quiet",
                "0",
            ],
        }
        for name, arguments in jobs.items():
            done, floor = self._command(*arguments, "--model", self._model)
            show(name, done.seconds, floor, "start and passes")

    def pacs(self) -> None:
        """From sending a study of one frame to `pacs listen`, until its report comes back."""
        reports, ours, theirs, entity = queue.Queue[object](), free_port(), free_port(), pynetdicom.AE()
        entity.supported_contexts = pynetdicom.AllStoragePresentationContexts
        entity.add_requested_context(uid.VLEndoscopicImageStorage, uid.ExplicitVRLittleEndian)

        def receive(event: pynetdicom.events.Event) -> int:
            if event.dataset.Modality == "SR":
                reports.put(event)
            return 0

        def send(frame: Pixels) -> None:
            study = pydicom.dcmread(io.BytesIO(_dicom(frame)))
            association = entity.associate("127.0.0.1", ours, ae_title="LITHOSCOPE")
            association.send_c_store(study)
            association.release()
            reports.get(timeout=60)

        files, command = self._files["1080p"][:4], [sys.executable, "-m", "lithoscope", "pacs", "listen"]
        command += (
            f"--port {ours} --ae-title LITHOSCOPE --quiet 0 --forward ARCHIVE@127.0.0.1:{theirs}".split()
        )
        command += ["--model", str(self._model), "--spool", str(self._new("spool"))]
        entity.start_server(
            ("127.0.0.1", theirs), block=False, evt_handlers=[(pynetdicom.evt.EVT_C_STORE, receive)]
        )
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as listener:
            try:
                assert listener.stderr
                listener.stderr.readline()
                seconds = timed(send, [read_frame(file, lithoscope.Limits()) for file in files], 1)
            finally:
                listener.terminate()
                entity.shutdown()
        show("`pacs listen`, a 1080p frame", seconds, self._floor(self._classifier.classify, files))

    def video(self, minutes: Sequence[int] = (10, 60)) -> None:
        for length in minutes:
            path, name = self._footage.video(length), f"`classify --json`, {length} minutes"
            done, floor = self._command("classify", "--json", path, "--model", self._model)
            show(f"{name}, in {done.megabytes:.0f} MB", done.seconds, floor, "start and passes")
            show(name, done.seconds, _decoding([path]), "FFmpeg")

    def training(self) -> None:
        recordings, sheet = self._department / "recordings", self._department / "lab.xlsx"
        done, _ = self._command("collect", recordings, sheet, "--out", self._new("collected"))
        show("`collect`", done.seconds, _decoding(recordings.rglob("*.mp4")), "FFmpeg")
        if not (cohort := self._folder / "cohort").exists():
            make_cohort(self._department, cohort)
        done, floor = self._command("train", cohort, "--out", self._new("model"))
        manifest = json.loads((self._folder / "model/manifest.json").read_bytes())
        # PyTorch's passes are not counted: each pure stone's frame goes through once for each view.
        images = sum(sum(manifest["data"].get(split, {}).values()) for split in ("train", "val"))
        rows = 10 * images * (1 + manifest["recipe"]["augmentation"]["views"])
        floor += self._passes({self._engine.network.graph.shape[0]: rows})
        show("`train`", done.seconds, floor, "start and passes")
        done, floor = self._command(
            "evaluate", self._model, cohort, "--out", self._new("report"), "--sample", "20"
        )
        show("`evaluate`", done.seconds, floor, "start and passes")

    def review(self) -> None:
        folder = self._new("reviewed")
        steps = review.measure(folder, review.build(folder, review.SIZES[0], default_encoder()))
        show(
            "`review`, a click on 1080p",
            steps["a click, saved"],
            self._pass_seconds[SIDE],
            "the finder's pass",
        )


def _decoding(paths: Iterable[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        ffmpeg("-i", path, "-f", "null", "-")
    return time.perf_counter() - start


def _dicom(frame: Pixels) -> bytes:
    study, stream = pydicom.Dataset(), io.BytesIO()
    study.SOPClassUID, study.Modality, study.PatientID = uid.VLEndoscopicImageStorage, "ES", "TEST-1"
    study.StudyInstanceUID, study.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    study.set_pixel_data(frame, "RGB", 8)
    study.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


def main(
    model: Path,
    department: Path,
    folder: Path,
    /,
    *,
    only: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = PARTS,
    against: tuple[Path, Path] | None = None,
) -> None:
    """`against` is a checkout of another version, with its .venv-dev, and a model that it has trained."""
    folder.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(model, department, folder, against)
    print("| Job | Time | Compared with | Ratio |\n|---|---|---|---|")
    for part in only:
        getattr(benchmark, part)()


if __name__ == "__main__":
    run(main)
