"""Which patients a model has learnt from, by their hashes and by their images'."""

from collections.abc import Collection, Mapping, Sequence

from lithoscope.bundle.manifest import Manifest, SeenGroups
from lithoscope_training.data.samples import TRAIN, VAL, mark
from lithoscope_training.data.seen import find_seen, hashed_kinds, is_pseudonym
from lithoscope_training.evaluation.inputs import Inputs, Specimen
from lithoscope_training.evaluation.study import number

_UNCHECKED = "The patients could not be checked against those that {} learnt from: {}"


def check_patients(found: Inputs, models: Mapping[str, Manifest], *, leave_out: bool) -> dict[str, int]:
    """How many `patients` any of the models learnt from, the cases `left_out`, and if all were `checked`."""
    specimens, patients, checked = found.specimens, set[str](), True
    for name, manifest in models.items():
        marks, seen = {entry for part in manifest.seen.values() for entry in part}, manifest.seen_groups
        groups = find_seen(seen, [group for one in specimens for group in one.groups]) if seen else set()
        for one in specimens:
            if groups.intersection(one.groups) or marks.intersection(map(mark, one.digests)):
                patients.add(one.truth.patient)
        if obstacle := _obstacle(seen, specimens, found.cohort and {*found.cohort, *groups}):
            found.warnings.append(_UNCHECKED.format(name, obstacle))
            checked = False
    left_out = [one for one in specimens if leave_out and one.truth.patient in patients]
    found.exclude(left_out, "A model learnt from its patient.")
    if patients:
        among = number(len({one.truth.patient for one in specimens}), "patients")
        so = "they were left out" if leave_out else "the results flatter it"
        found.warnings.append(f"PATIENTS SEEN: a model learnt from {len(patients)} of {among}, so {so}.")
    return {"patients": len(patients), "left_out": len(left_out), "checked": checked}


def check_images(found: Inputs, manifest: Manifest) -> dict[str, int] | None:
    """The stills that the model has seen, by its split. None if it cannot tell."""
    if not manifest.seen:
        warning = "Overlap with the training data could not be checked: export the model again to allow it."
        found.warnings.extend([warning] * bool(found.stills))
        return None
    seen = {part: set(manifest.seen.get(part, ())) for part in (TRAIN, VAL)}
    overlap = {part: sum(mark(s.digest) in marks for s in found.stills) for part, marks in seen.items()}
    if count := sum(overlap.values()):
        found.warnings.append(f"OVERLAP: the model was trained or calibrated on {count} of these images.")
    return overlap


def _obstacle(seen: SeenGroups | None, specimens: Sequence[Specimen], cohort: Collection[str]) -> str | None:
    """`cohort` has all the pseudonyms of the cohort that the specimens' belong to, if there is one."""
    if not seen or not (kinds := hashed_kinds(seen)):
        return "its bundle has no record of them. If it was trained with groups, export it again to add one."
    if nameless := sum(not one.groups for one in specimens):
        return f"{nameless} of the {len(specimens)} specimens have no patient or group."
    lacking = {kind for one in specimens for kind in kinds - set(map(is_pseudonym, one.groups))}
    if True in lacking:
        return "it was trained on a cohort. Give that cohort with --cohort, for the key to its pseudonyms."
    if lacking:
        return "it knows them by their own names, and these are pseudonyms. Use the recordings and --lab."
    if cohort and True in kinds and not find_seen(seen, cohort):
        return "it was trained on another cohort, whose pseudonyms have another key."
    return None
