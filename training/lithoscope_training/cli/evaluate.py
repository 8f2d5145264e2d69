"""The `evaluate` command. It needs no torch."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from lithoscope.classifier import load_engine
from lithoscope.errors import UsageError
from lithoscope.io.terminal import console, printable
from lithoscope_training.cli import DeviceOption
from lithoscope_training.errors import needs_train_extra
from lithoscope_training.evaluation.options import NO_LAB, LabOptions


def evaluate(
    model: Path | None = None,
    data: Path | None = None,
    /,
    *,
    out: Path | None = None,
    split: str | None = None,
    sample: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 100,
    device: DeviceOption = "auto",
    answers: tuple[Path, ...] = (),
    error_rate: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lte=0.5))] = None,
    options: LabOptions = NO_LAB,
) -> None:
    """Report whether a model keeps its promise: on labelled data, on recordings, or from its log.

    Parameters
    ----------
    model
        A bundle's folder.
    data
        A cohort, a manifest or folders of classes, with stills or videos. With --lab, a folder of recordings.
    out
        Gets metrics.json, plots, and report.html and stones.csv, which hold patient images or names.
    split
        train, val, test or all. The default is test if the data have one, and otherwise all.
        Of recordings, test is the patients that the model has not seen.
    sample
        Images for the costly checks of the explanations.
    device
        Where the network runs.
    answers
        A log, or the --json lines of classify or pacs, in place of MODEL and DATA. It needs --lab.
        Repeat it for several files, the oldest first.
    error_rate
        The rate that the model promises, such as 0.1, if the --answers do not give it.
    """
    if answers and (model or split or not options.lab):
        raise UsageError("--answers takes no MODEL, DATA or --split. Give the laboratory's sheet with --lab.")
    if error_rate and not answers:
        raise UsageError("--error-rate is for --answers. A model knows its own.")
    with needs_train_extra():
        from lithoscope_training.evaluation.answers import score_answers
        from lithoscope_training.evaluation.report import REPORT, summary_lines
        from lithoscope_training.evaluation.run import run_evaluation
    if answers and options.lab:
        metrics = score_answers(answers, options.lab, out, options, error_rate)
    elif model and data and out:
        engine = load_engine(model, device)
        metrics = run_evaluation(engine, data, out, split=split, sample=sample, options=options)
    else:
        raise UsageError("Give MODEL, DATA and --out, or else --answers and --lab.")
    for line in summary_lines(metrics):
        console.print(line)
    if out:
        console.print(f"Wrote {out / REPORT}. It holds patient images or names.")
    print(printable(metrics["study"]["sentence"]))
