"""Run one model, or two, on labelled data or on recordings, through the code that serves."""

import base64
from collections.abc import Mapping
from pathlib import Path

from lithoscope import CaseResult, Classifier, InputError
from lithoscope.bundle.manifest import Manifest
from lithoscope.engine import Engine
from lithoscope.families.registry import family_of
from lithoscope.io.terminal import track, warn
from lithoscope.result import DEMO_NOTICE, unread_parts
from lithoscope.stones import NO_STONE, are_stones, is_other_stone
from lithoscope_training.calibration.thresholds import NEVER_OK
from lithoscope_training.errors import DataError
from lithoscope_training.evaluation import stills
from lithoscope_training.evaluation.explanations import METHOD, check_explanations
from lithoscope_training.evaluation.inputs import LIMITS, UNSEEN, Inputs, Specimen, read_inputs
from lithoscope_training.evaluation.measures import Numbers, by_purity
from lithoscope_training.evaluation.options import NO_LAB, LabOptions
from lithoscope_training.evaluation.outcomes import BriefAnswer, Judged, classes_of
from lithoscope_training.evaluation.overlap import check_images, check_patients
from lithoscope_training.evaluation.report import METRICS, as_jpeg, publish
from lithoscope_training.evaluation.study import UNUSABLE, Study, weigh

COMPARISON = "comparison.json"
_THUMBNAIL = 128
_ALL_SEEN = "The model learnt from every one of these patients. To measure it anyway: --split all"
Pictured = list[tuple[Judged, str]]  # mistakes, each with its evidence


def run_evaluation(
    engine: Engine,
    data: Path,
    out: Path,
    *,
    split: str | None = None,
    sample: int = 100,
    options: LabOptions = NO_LAB,
) -> Numbers:
    """Gives the content of `metrics.json`, which names no file or group. It prints the warnings."""
    model, manifest = Classifier(engine, LIMITS), engine.manifest
    found = read_inputs(data, split, classes_of(manifest), out, options)
    seen = check_patients(found, {"the model": manifest}, leave_out=found.split == UNSEEN)
    if not found.specimens:
        raise DataError([_ALL_SEEN])
    frames, cases = stills.classify_stills(engine, found.stills)
    by_frame, frame_warnings = stills.measure_stills(frames, cases, manifest)
    rows, pictured = _classify(engine, found, cases, stills.MISTAKES)
    study, taught = _study(manifest, found, rows), [record for record in frames if record.taught]
    for one in stills.worst_mistakes(taught):
        result = model.classify(one.sample.path, overlays="none")
        pictured.append((one, as_jpeg(model.sheet(one.sample.path, result))))
    parts = {
        "stones": {
            "unit": study.unit,
            **by_purity(list(rows.values())),
            "with_video": sum(one.has_video for one in rows),
            "unread": found.flow.excluded[UNUSABLE],
            "seen": seen,
        },
        "model": _describe(manifest),
        "data": {
            "split": found.split,
            "images": len(found.stills),
            "groups": len({still.specimen for still in found.stills}),
            "overlap": check_images(found, manifest),
        },
        "warnings": _warn(found, frame_warnings, manifest),
        "labels": list(classes_of(manifest)),
        **by_frame,
        **check_explanations(engine, model, taught, sample),
    }
    pictures = {p.id: as_jpeg(engine.bundle.files[p.picture], _THUMBNAIL) for p in manifest.prototypes}
    private = {"pictured": pictured, "pictures": pictures, "generated": family_of(manifest).generated}
    return publish(study, out / METRICS, parts, **private, **METHOD)


def run_comparison(
    old: Engine, new: Engine, data: Path, out: Path, *, split: str | None = None, options: LabOptions = NO_LAB
) -> Numbers:
    """On the stones that neither model has seen. Gives the content of `comparison.json`, as above."""
    models = {"the old model": old.manifest, "the new model": new.manifest}
    found = read_inputs(data, split, classes_of(old.manifest) | classes_of(new.manifest), out, options)
    seen, same = check_patients(found, models, leave_out=True), old.manifest.id == new.manifest.id
    before, after = (_classify(engine, found, {})[0] for engine in (old, new))
    study = _study(new.manifest, found, after)
    replaced = [before[stone] for stone in found.specimens]
    study.others = [] if same else replaced
    parts = {
        **weigh(replaced, study.rows, study.unit, checked=bool(seen["checked"])),
        "unit": study.unit,
        "data": {
            "split": found.split,
            "stones": len(replaced),
            "patients": len({one.truth.patient for one in replaced}),
            "with_video": sum(one.has_video for one in found.specimens),
            "seen": seen["left_out"],
            "patients_checked": seen["checked"],
        },
        "warnings": _warn(found, ["The two models are the same."] * same, *models.values()),
        "old": {"model": _describe(old.manifest), "stones": by_purity(list(before.values()))},
        "new": {"model": _describe(new.manifest), "stones": by_purity(list(after.values()))},
    }
    return publish(study, out / COMPARISON, parts)


def _classify(
    engine: Engine, found: Inputs, known: Mapping[tuple[Path, ...], Judged], pictures: int = 0
) -> tuple[dict[Specimen, Judged], Pictured]:
    """Excludes what cannot be read. `known` has the answers that this model has given, by their files."""
    model, about = Classifier(engine, LIMITS), (engine.manifest.id, classes_of(engine.manifest), None)
    rows, pictured = {}, Pictured()
    for stone in track(found.specimens, "Classifying stones"):
        if earlier := known.get(stone.files):
            rows[stone] = Judged(stone.truth, earlier.answer, *about)
            continue
        wanted = len(pictured) < pictures and bool(stone.truth.shares)
        try:
            case = model.classify_case(stone.files, descriptors="none", overlays="top" if wanted else "none")
        except InputError as error:
            found.flow.details.append(f"{stone.truth.name}: {error.message}")
            continue
        row = rows[stone] = Judged(stone.truth, BriefAnswer.model_validate(case), *about)
        if notes := unread_parts(case):
            found.flow.details.append(f"{stone.truth.name}: {' '.join(notes)}")
            found.warnings.append("Some stones' files could be read only in part. The report names them.")
        if wanted and row.outcome == "wrong" and (picture := _evidence(case)):
            pictured.append((row, as_jpeg(picture)))
    found.exclude([stone for stone in found.specimens if stone not in rows], UNUSABLE)
    return rows, pictured


def _evidence(case: CaseResult) -> bytes | None:
    """The frame that the case shows, under its leading heatmap."""
    if not case.shown or not (shown := case.frames[case.shown.index].result):
        return None
    return next((base64.b64decode(p.overlay_png) for p in shown.prototypes if p.overlay_png), None)


def _study(manifest: Manifest, found: Inputs, rows: dict[Specimen, Judged]) -> Study:
    """Of the specimens whose main component is known. It adds its warnings to `found`."""
    found.exclude([one for one in rows if one.truth.label == NO_STONE], "It has no stone.")
    found.exclude([one for one in rows if not one.truth.shares], "Its components are not given.")
    classes, judged = classes_of(manifest), [rows[one] for one in found.specimens]
    unit = "stones" if are_stones(classes) else "specimens"
    if bare := sum(not one.has_video for one in found.specimens):
        warning = (
            f"STILLS ONLY: {bare} of these {len(judged)} {unit} rest on stills or chosen frames alone. "
            "A model that does well on those may answer few whole recordings, or none. Try videos too."
        )
        found.warnings.insert(0, warning)
    if (manifest.calibration.case or manifest.calibration.thresholds).confident >= NEVER_OK:
        found.warnings.append("This model can give no ok answer for a case. Its model card says why.")
    present = {label for one in judged for label in one.true_classes}
    if absent := [label for label in classes if label not in present and not is_other_stone(label)]:
        found.warnings.append(f"The data hold no {', '.join(absent)}, so their sensitivity is not measured.")
    return Study(judged, found.flow, manifest.id, manifest.calibration.error_rate, unit)


def _warn(found: Inputs, more: list[str], *models: Manifest) -> list[str]:
    demo = any(manifest.demo for manifest in models)
    for warning in (warnings := list(dict.fromkeys([DEMO_NOTICE] * demo + found.warnings + more))):
        warn(warning)
    return warnings + found.printed


def _describe(manifest: Manifest) -> Numbers:
    rate = manifest.calibration.error_rate
    return {"id": manifest.id, "family": manifest.family, "demo": manifest.demo, "error_rate": rate}
