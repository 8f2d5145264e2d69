"""The `compare` command. It needs no torch."""

from pathlib import Path

from lithoscope.classifier import load_engine
from lithoscope.io.terminal import console
from lithoscope_training.cli import DeviceOption
from lithoscope_training.errors import needs_train_extra
from lithoscope_training.evaluation.options import NO_LAB, LabOptions


def compare(
    old: Path,
    new: Path,
    data: Path,
    /,
    *,
    out: Path,
    split: str | None = None,
    device: DeviceOption = "auto",
    options: LabOptions = NO_LAB,
) -> None:
    """Tell whether a new model is better than an old one, on the stones that neither has seen.

    Parameters
    ----------
    old
        The bundle that is in use.
    new
        The bundle that may replace it.
    data
        A cohort, a manifest, folders of classes or, with --lab, a folder of recordings.
    out
        Gets comparison.json, report.html, stones.csv and plots.
    split
        train, val, test or all. The default is test if the data have one, and otherwise all.
    device
        Where the networks run.
    """
    with needs_train_extra():
        from lithoscope_training.evaluation.report import REPORT, summary_lines
        from lithoscope_training.evaluation.run import run_comparison
    engines = load_engine(old, device), load_engine(new, device)
    comparison = run_comparison(*engines, data, out, split=split, options=options)
    console.print(f"The old model is {engines[0].manifest.id}. The new one is {engines[1].manifest.id}:")
    for line in summary_lines(comparison):
        console.print(line)
    console.print(f"Wrote {out / REPORT}.")
    print(comparison["sentence"])
