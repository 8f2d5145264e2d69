"""The benchmarks' models, and how long training takes. Every run is a process of its own."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import Run, run_measured

from lithoscope_training.data.dataset import list_data
from lithoscope_training.data.samples import Sample

# The paper's schedule at a fifth of one cycle: warm-up, joint and last-layer epochs as 1 : 1 : 4.
SHORT = "cycles = 1\nfeature_epochs = 2\nwarmup_epochs = 1\nlast_layer_epochs = 4\n"
RIVAL_STEP = 5  # CaBRNet and Lithoscope race on every fifth image
_RIVAL_RECIPE = f"""base = "paper"
backbone.name = "resnet18"
loss.name = "protopnet"
augmentation.probability = 0
[schedule]
{SHORT}"""
# A request's time does not depend on the weights, so `paper` is only briefly trained.
_BRIEF_PAPER = f'base = "paper"\nexport.descriptor_images = 12\n[schedule]\nbatch_size = 20\n{SHORT}'
_FIT = """import sys
from pathlib import Path
from lithoscope_training import run
chosen = run.load_recipe(sys.argv[2])
run.fit(run.load_dataset(Path(sys.argv[1]), chosen, 0), chosen, 0, Path(sys.argv[3]),
        device=run.select_device("auto"))"""


class Bench:
    def __init__(self, data: Path, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._samples = [sample for sample in list_data(data).samples if sample.split != "test"]
        self.val = [sample.path.read_bytes() for sample in self._samples if sample.split == "val"]

    def every(self, step: int) -> Sequence[Sample]:
        return self._samples[::step]

    def manifest(self, step: int) -> Path:
        with (path := self.folder / f"every-{step}.csv").open("w", encoding="utf-8", newline="") as stream:
            rows = ((s.path, s.label, s.group, s.split) for s in self.every(step))
            csv.writer(stream).writerows([("path", "label", "group", "split"), *rows])
        return path

    def recipe(self, name: str, text: str) -> Path:
        (path := self.folder / f"{name}.toml").write_text(text)
        return path

    def train(self, name: str, recipe: str | Path, step: int) -> Run:
        options = "--out", self.folder / name, "--recipe", recipe
        return run_measured(sys.executable, "-m", "lithoscope", "train", self.manifest(step), *options)

    def model(self, name: str) -> Path:
        """`fast` or `paper`."""
        if not (self.folder / name).exists():
            self.train(name, *(("fast", 1) if name == "fast" else (self.recipe(name, _BRIEF_PAPER), 20)))
        return self.folder / name


def report_scaling(bench: Bench) -> None:
    few, many = bench.train("tenth", "fast", 10), bench.train("fast", "fast", 1)
    print(
        f"`train` with fast: {len(bench.every(10))} images {few.seconds:.0f} s; "
        f"{len(bench.every(1))} images {many.seconds:.0f} s, "
        f"{many.seconds / few.seconds:.1f} times as long, in {many.megabytes / 1000:.1f} GB"
    )


def report_training(bench: Bench) -> float:
    """Without export, which CaBRNet has no counterpart of."""
    arguments = bench.manifest(RIVAL_STEP), bench.recipe("rival", _RIVAL_RECIPE), bench.folder / "rival.run"
    seconds = run_measured(sys.executable, "-c", _FIT, *arguments).seconds
    print(f"Training ResNet-18 on {len(bench.every(RIVAL_STEP))} images: {seconds:.0f} s")
    return seconds
