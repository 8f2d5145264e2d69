"""A cohort's whole recordings, for calibration to replay."""

from pathlib import Path
from typing import NamedTuple

from lithoscope.observe.observation import Observation
from lithoscope.result import ReasonCode
from lithoscope_training.cohort.journal import is_cohort
from lithoscope_training.cohort.store import read_records
from lithoscope_training.cohort.tables import HEADERS, MANIFEST, read_rows
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import Sample
from lithoscope_training.data.shares import with_shares


class ReplayedVideo(NamedTuple):
    sample: Sample  # its patient, split and result
    frames: list[tuple[Path | None, Observation]]  # each picture, and its observation if it is unusable


def read_replays(dataset: Dataset) -> list[ReplayedVideo]:
    """Empty unless the data are a cohort. A patient of whom its tables list no frame has been removed."""
    if not dataset.manifest or dataset.manifest.name != MANIFEST or not is_cohort(dataset.manifest.parent):
        return []
    folder, videos = dataset.manifest.parent, []
    tables = [folder / name for name in HEADERS if (folder / name).exists()]
    records, listed = read_records(folder), {row.get("group") for path in tables for row in read_rows(path)}
    for name, replay in records.replays.items():
        recording = records.recordings[name]
        procedure = records.procedures[recording.procedure]
        # Serving gives no `ok` for a video that is cut short.
        if procedure.label and procedure.patient in listed and replay.times and not recording.fault:
            result = ("composition", procedure.composition or procedure.label)
            split = records.patients[procedure.patient].split
            sample = Sample(folder, procedure.label, procedure.patient, split, extras=(result,))
            frames = [
                (folder / picture if picture else None, _unusable(*times))
                for picture, times in zip(replay.pictures, replay.times, strict=True)
            ]
            videos.append(ReplayedVideo(with_shares(sample, dataset.labels), frames))
    return videos


def _unusable(time: float, start: float, end: float, held: float) -> Observation:
    return Observation(faults=(ReasonCode.NO_STONE,), time=time, start=start, end=end, held=held)
