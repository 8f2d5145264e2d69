"""The `collect` command. It needs no torch."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from rich.table import Table

from lithoscope.classifier import load_engine
from lithoscope.errors import UsageError
from lithoscope.io.terminal import console
from lithoscope_training.cli import DeviceOption
from lithoscope_training.cohort.census import Census
from lithoscope_training.cohort.collection import collect_into
from lithoscope_training.cohort.problems import PROBLEMS
from lithoscope_training.cohort.records import CohortError, Records, purity_share
from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.laboratory import Columns, read_laboratory


def collect(
    recordings: Path,
    lab: Path,
    /,
    *,
    out: Path,
    model: Path | None = None,
    purity: float | None = None,
    min_patients: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    thorough: bool = False,
    device: DeviceOption = "auto",
    columns: Columns | None = None,
) -> None:
    """Make a cohort from a department's recordings and its laboratory's sheet, or add to one.

    Parameters
    ----------
    recordings
        A folder with a folder of videos, stills or DICOM files for each procedure.
    lab
        The laboratory's results, as a workbook or a CSV file.
    out
        The cohort's folder.
    model
        A bundle that proposes where the stone is.
    purity
        The percentage of one component that makes a stone pure. The default is the last run's, or 80.
    min_patients
        A type with fewer patients counts as other_stone. The default is the last run's, or 3.
    thorough
        Look at a long video every half second, however long that takes.
    device
        Where the model runs.
    """
    share = purity_share(purity)
    engine = load_engine(model, device) if model else None
    if engine and not engine.manifest.preprocessing.finds_stone:
        raise UsageError(f"The model {model} was trained without masks, so it cannot find a stone.")
    if missing := [path for path in (recordings, lab) if not path.exists()]:
        raise CohortError(f"There is no {'folder' if missing[0] == recordings else 'file'} {missing[0]}.")
    with open_cohort(out, create=True) as cohort:
        laboratory = read_laboratory(lab, columns, out, prepare=True)
        before, old = len(cohort.records.frames), cohort.records.settings
        settings = replace(old, purity=share or old.purity, least_patients=min_patients or old.least_patients)
        problems = collect_into(cohort, recordings, laboratory, settings, engine=engine, thorough=thorough)
    if not cohort.records.frames:
        raise CohortError(f"No frame was collected. {out / PROBLEMS} gives the causes.")
    console.print(f"Added {len(cohort.records.frames) - before} frames.")
    _summarise(cohort.records)
    if problems:
        console.print(f"Problems: {len(problems)}. {out / PROBLEMS} gives each cause.")
    frames = cohort.records.frames.values()
    reviewed = any(frame.confirmed for frame in frames) and not any(frame.is_waiting for frame in frames)
    command = f"train {out} --out MODEL" if reviewed and len(frames) == before else f"review {out}"
    console.print(f"Next: lithoscope {command}")


def _summarise(records: Records) -> None:
    census = Census(records)
    table = Table("Type", "Patients", "In test", "Frames", "Trained as", box=None)
    for kind, count in census.types.items():
        trained = count.trained_as or "-"
        table.add_row(kind, str(count.patients), str(count.in_test), str(count.frames), trained)
    console.print(table)
    for line in census.lacking():
        console.print(line)
