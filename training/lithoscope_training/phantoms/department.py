"""A made-up department: its procedures, their recordings, the laboratory's workbook, and the truth."""

import json
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from lithoscope.io.terminal import track
from lithoscope_training.errors import needs_train_extra
from lithoscope_training.phantoms.recording import RATE, RECORDERS, Site, explore, record, render_site

# The procedures in order, repeated as needed. "&" joins two stones, and `_ARRANGEMENTS` a mixed one's types.
# Two types are common, since a model names a type only once some twenty stones have borne it out.
_PLAN = (
    "WW UA WD WW+WD WW WD WW>WD WW WD/WW WD WD+WW WW WD WW+UA WW WW/WD WW&WD WD WW+WD WW "
    "WD>WW WD WW WW+WD WD WW WD/WW WD WW>UA WW WW+WD WD WW WD+WW WW WW>WD UA WD WW/WD WW "
    "WW+WD WD WW WD/WW UA WW+WD WD WW>WD WW WD+WW"
)
# The second type lies beside the first, or is a core that the laser lays bare, or one that it never does.
_ARRANGEMENTS = {"": "pure", "+": "patch", ">": "core", "/": "hidden"}
_RETURNING = {3: 0, 24: 13, 35: 17}  # a place in the plan, and that of the patient's earlier procedure
_NOT_ANALYSED = 18
_LASERING = 3  # seconds that the scope stays longer on a stone whose core is laid bare
_MINOR = {"WW": "WD", "WD": "WW", "UA": "WW"}
_FOLDERS = (
    "{number}",
    "{date:%Y-%m-%d} {number} URS",
    "{lower}_left",
    "URS {number} (copy)",
    "{accession}",
    "{name} {number}",
)


class Stone(NamedTuple):
    labels: list[str]  # the main component first
    arrangement: str


class Procedure(NamedTuple):
    number: str
    accession: str
    patient: str
    name: str
    date: datetime
    folder: str
    stones: list[Stone]
    compositions: list[dict[str, float]]  # each stone's percentages, with components too small to show
    analysed: bool  # whether the laboratory's sheet has it


def plan_procedure(seed: int, index: int) -> Procedure:
    """It depends only on the seed and the index, so a larger department begins with a smaller one."""
    rng, plan = np.random.default_rng([seed, index]), _PLAN.split()
    place = index % len(plan)
    patient = f"{seed}-{index - place + _RETURNING.get(place, place) + 1:02d}"
    serial, name = f"{seed + 1}{index + 1:04d}", f"TEST PATIENT {patient}"
    number, accession = f"P-{serial}", f"A77{serial}"
    date = datetime(2025, 1, 6, 8) + timedelta(days=4 * index, seconds=int(rng.integers(8 * 3600)))
    folder = _FOLDERS[rng.integers(len(_FOLDERS))].format(
        number=number, lower=number.lower(), accession=accession, name=name, date=date
    )
    stones = [
        Stone(re.findall(r"\w+", stone), _ARRANGEMENTS[re.sub(r"\w", "", stone)])
        for stone in plan[place].split("&")
    ]
    compositions = [_composition(rng, stone.labels) for stone in stones]
    return Procedure(
        number, accession, f"H{patient}", name, date, folder, stones, compositions, place != _NOT_ANALYSED
    )


def _composition(rng: Generator, labels: list[str]) -> dict[str, float]:
    if len(labels) == 2:
        minor, share = labels[1], float(rng.choice([35, 40, 42.5]))
    else:
        minor, share = _MINOR[labels[0]], float(rng.choice([0, 0, 0, 5, 7.5, 10]))
    return {labels[0]: 100 - share} | ({minor: share} if share else {})


_FILES = ("VID{take:04d}.mp4", "Ch1_{start:%Y%m%d_%H%M%S}.mp4", "clip ({take}).mp4", "{name} part {take}.mp4")


def write_department(folder: Path, count: int, seed: int) -> None:
    """`count` procedures with recordings. The workbook has one more, which was not recorded."""
    *recorded, unrecorded = (plan_procedure(seed, index) for index in range(count + 1))
    folder.mkdir(parents=True, exist_ok=True)
    analysed = [procedure for procedure in recorded if procedure.analysed]
    write_workbook(folder / "lab.xlsx", [*analysed, unrecorded], seed)

    def write(index: int) -> dict[str, Any]:
        return _write_procedure(folder, recorded[index], np.random.default_rng([seed, index, 1]))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        procedures = list(track(pool.map(write, range(count)), "Rendering", count))
    truth = {"seed": seed, "procedures": procedures, "not_recorded": [unrecorded.number]}
    (folder / "truth.json").write_text(json.dumps(truth) + "\n")


def _sites(rng: Generator, stone: Stone) -> tuple[Site, Site | None]:
    """The stone as it is found, and as the laser leaves it, if that differs. Both have one shape."""
    seed, (main, *_) = rng.integers(2**32), stone.labels
    found = render_site(np.random.default_rng(seed), stone.labels if stone.arrangement == "patch" else [main])
    bared = stone.arrangement == "core"
    return found, render_site(np.random.default_rng(seed), stone.labels[1:]) if bared else None


def _write_procedure(root: Path, procedure: Procedure, rng: np.random.Generator) -> dict[str, Any]:
    recorder, pattern = RECORDERS[int(rng.random() < 0.3)], _FILES[rng.integers(len(_FILES))]
    sites = [_sites(rng, stone) for stone in procedure.stones]
    # Each take is a stone's number, the seconds in all, and the seconds on the stone.
    takes = [(stone, rng.uniform(5.2, 6), rng.uniform(1.2, 1.6)) for stone in range(len(sites))]
    if len(takes) == 1 and rng.random() < 0.3:
        takes.append((0, 3, rng.choice([0, 0.4])))
    (root / "recordings" / procedure.folder).mkdir(parents=True, exist_ok=True)
    recordings = []
    for take, (stone, seconds, on_stone) in enumerate(takes, 1):
        start = procedure.date + timedelta(minutes=7 * take)
        file = f"recordings/{procedure.folder}/{pattern.format(take=take, start=start, name=procedure.name)}"
        site, core = sites[stone]
        if core and take > 1:  # the shell is gone by now
            site, core = core, None
        longer = _LASERING if core else 0
        frames, near = (round((length + longer) * RATE) for length in (seconds, on_stone))
        glimpses = explore(rng, site, recorder.size, frames, near, core)
        facts = record(root / file, recorder, glimpses, procedure.name, start)
        recordings.append({"file": file, "stone": stone} | facts)
    labels = [label for stone in procedure.stones for label in stone.labels]
    return {
        "folder": procedure.folder,
        "number": procedure.number,
        "accession": procedure.accession,
        "patient": procedure.patient,
        "date": f"{procedure.date:%Y-%m-%d}",
        "in_sheet": procedure.analysed,
        "label": labels[0] if len(labels) == 1 else None,
        "arrangements": [stone.arrangement for stone in procedure.stones],
        "compositions": procedure.compositions,
        "device": recorder.name,
        "width": recorder.width,
        "height": recorder.height,
        "text": procedure.name,
        "text_box": recorder.text_box(procedure.name),
        "recordings": recordings,
    }


_NAMES = {
    "WW": ("COM", "whewellite", "calcium oxalate monohydrate"),
    "WD": ("COD", "Weddellite", "CaOx dihydrate"),
    "UA": ("Uric acid", "uric acid", "UA"),
    "STR": ("Struvite", "struvite", "magnesium ammonium phosphate"),
    "CYS": ("Cystine", "cystine", "L-cystine"),
}


def write_workbook(path: Path, procedures: Sequence[Procedure], seed: int) -> None:
    """A row for each stone. Even seeds give a column for each component, and odd ones a column of text."""
    with needs_train_extra():
        from openpyxl import Workbook
    rng, as_text = np.random.default_rng(seed), seed % 2 == 1
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "Analyses"
    sheet.append(["TEST LABORATORY: stone analyses by infrared spectroscopy"])
    sheet.append(["Made-up patients, for testing only"])
    sheet.append([])
    components = ["Composition"] if as_text else [f"{names[0]} (%)" for names in _NAMES.values()]
    sheet.append(["Date", "Procedure no.", "Accession no.", "Patient ID", "Patient name", *components])
    for procedure in procedures:
        who = procedure.date.date(), procedure.number, procedure.accession, procedure.patient, procedure.name
        for shares in procedure.compositions:
            cells = [_text(rng, shares)] if as_text else [_cell(rng, shares.get(label)) for label in _NAMES]
            sheet.append([*who, *cells])
    for column in "ABCDEFGHIJ":
        sheet.column_dimensions[column].width = 20
    book.save(path)


def _with_comma(share: float) -> str:
    return f"{share:g}".replace(".", ",")


def _cell(rng: Generator, share: float | None) -> float | str | None:
    if share is None:
        return None
    return (share, _with_comma(share), f"{_with_comma(share)} %")[int(rng.integers(3))]


def _text(rng: Generator, shares: dict[str, float]) -> str:
    form, separator = (("{0}% {1}", ", "), ("{1} {0} %", " + "))[int(rng.integers(2))]
    return separator.join(
        form.format(_with_comma(share), rng.choice(_NAMES[label])) for label, share in shares.items()
    )
