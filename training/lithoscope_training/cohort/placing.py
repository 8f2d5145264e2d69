"""Give each procedure its label and each patient a split, which never changes, and follow corrections."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from lithoscope.stones import component_of
from lithoscope_training.cohort.inventory import Inventory
from lithoscope_training.cohort.key import Key
from lithoscope_training.cohort.matching import Matched
from lithoscope_training.cohort.problems import Problem
from lithoscope_training.cohort.records import Changes, Procedure, Records, fields_of
from lithoscope_training.cohort.store import Cohort
from lithoscope_training.data.samples import TEST, TRAIN, VAL
from lithoscope_training.laboratory import Laboratory, LabStone, composition_text, procedure_label

_ONE_IN = 5  # of a type's patients goes to `test`, and one to `val`
_CROSSES = "That would move frames into or out of the test split, so they are left out."


def next_split(records: Records, label: str) -> str:
    """A type's third patient is the first in `val`, and its fifth the first in `test`."""
    kind = component_of(label)
    patients = {p.patient for p in records.procedures.values() if p.label and component_of(p.label) == kind}
    counts = Counter(records.patients[patient].split for patient in patients)
    if counts[TEST] < (len(patients) + 1) // _ONE_IN:
        return TEST
    return VAL if counts[TRAIN] and counts[VAL] < (len(patients) + 3) // _ONE_IN else TRAIN


def crosses_test(first: str, second: str) -> bool:
    """A model may have learnt from `train` and `val` alike."""
    return (first == TEST) != (second == TEST)


def place(records: Records, key: Key, stones: list[LabStone], split: str | None = None) -> Changes:
    """What makes the cohort agree with the sheet about one procedure. `split` is where its frames were.

    A patient whose number was corrected keeps the split. If the correction makes one patient of two who
    lie on either side of `test`, the procedure is held back.
    """
    procedure, patient = key.procedure(stones[0].procedure), key.patient(stones[0])
    label, old = procedure_label(stones, records.settings.purity), records.procedures.get(procedure)
    split = old.split if old else split
    patients: dict[str, Any] = {}
    if patient in records.patients:
        own = records.patients[patient].split
    else:
        own = split or next_split(records, label)
        patients[patient] = {"split": own}
    held = crosses_test(own, split or own)
    new = Procedure(patient, split or own if held else own, "" if held else label, composition_text(stones))
    return {"patients": patients, "procedures": {} if new == old else {procedure: fields_of(new)}}


def take_results(
    cohort: Cohort, key: Key, laboratory: Laboratory, procedures: list[Matched]
) -> Iterator[Problem]:
    """A procedure that the sheet does not mention stays as it is, since a sheet may hold only new rows."""
    for found in procedures:
        first = found.stones[0]
        if (procedure := key.procedure(first.procedure)) in cohort.records.procedures:
            cohort.commit(place(cohort.records, key, found.stones))
            if not cohort.records.procedures[procedure].label:
                cause = f"The sheet now gives this procedure to another patient. {_CROSSES}"
                yield Problem(cause, procedure=first.procedure, row=first.row)
    withdrawn = {key.procedure(problem.procedure) for problem in laboratory.problems if problem.procedure}
    labelled = [name for name, procedure in cohort.records.procedures.items() if procedure.label]
    cohort.commit({"procedures": {name: {"label": ""} for name in labelled if name in withdrawn}})


def follow_moves(
    cohort: Cohort, key: Key, inventory: Inventory, procedures: list[Matched]
) -> Iterator[Problem]:
    """A recording that was filed under the wrong procedure follows its files, with the reviewer's work."""
    homes = {
        inventory.sources[p]: found for found in procedures for p in found.files if p in inventory.sources
    }
    for name, recording in cohort.records.recordings.items():
        now = {key.procedure(homes[s].stones[0].procedure): homes[s] for s in recording.sources if s in homes}
        if not (moved := now.keys() - {recording.procedure}):
            continue
        records, stones = cohort.records, now[min(moved)].stones
        split = records.procedures[recording.procedure].split
        changes = place(records, key, stones, split)
        if len(now) > 1:
            cause = "Some stills that were collected together now lie here, so all of them are left out."
        elif crosses_test(split, records.after(changes)[0].patients[key.patient(stones[0])].split):
            cause = f"A recording was moved here from another patient. {_CROSSES}"
        else:
            cohort.commit(changes | {"recordings": {name: {"procedure": min(moved)}}})
            continue
        frames: dict[str, Any] = {
            at: {"dropped": True} for at, f in records.frames.items() if f.recording == name and not f.dropped
        }
        replays: dict[str, Any] = {name: {"pictures": [], "times": []}} if name in records.replays else {}
        cohort.commit({"frames": frames, "replays": replays})
        yield Problem(cause, procedure=stones[0].procedure, row=stones[0].row)
