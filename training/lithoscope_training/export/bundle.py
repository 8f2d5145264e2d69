"""Put a bundle together from a checkpoint and its data."""

from datetime import UTC, datetime
from functools import reduce
from pathlib import Path

from lithoscope import __version__
from lithoscope.bundle.editing import with_edits_of
from lithoscope.bundle.folder import (
    GRAPH,
    OOD_DETECTOR,
    Bundle,
    check_replaceable,
    find_manifest,
    write_bundle,
)
from lithoscope.bundle.manifest import Calibration, Manifest, Neighbour
from lithoscope.bundle.session import Device, Network
from lithoscope.explain.descriptors import named
from lithoscope.io.terminal import console, warn
from lithoscope_training.calibration.held_out import HeldOut, HeldOutModel, measure, run_held_out
from lithoscope_training.calibration.run import calibrate
from lithoscope_training.core.checkpoint import Checkpoint, RunState
from lithoscope_training.core.family import ExportedModel, ExportedRefit, family_of
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import TEST, TRAIN, VAL, mark
from lithoscope_training.data.seen import seen_groups
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.card import card_warnings, count_contributors
from lithoscope_training.export.references import crop_neighbour
from lithoscope_training.export.statistics import (
    TrainingStatistics,
    balance_perturbations,
    collect_statistics,
    global_descriptors,
    interleave_classes,
    training_tiles,
)

_BALANCING_IMAGES = 18


def export_bundle(
    checkpoint: Checkpoint,
    dataset: Dataset,
    out: Path,
    *,
    source_views: bool,
    device: Device = "auto",
    origin: Manifest | None = None,
) -> Manifest:
    """`cuda` counts as `auto` here: a finished run must not fail for want of CUDA in ONNX Runtime.

    The description and the prototypes' names are kept from the bundle that is replaced, and from `origin`,
    the one beside the checkpoint.
    """
    state, recipe = checkpoint.state, checkpoint.state.recipe
    _check_finished(state)
    check_replaceable(out)
    console.print("Exporting.")
    given, dataset = dataset, state.as_trained(dataset)
    model = family_of(recipe).export(checkpoint, dataset, source_views=source_views)
    files, manifest = model.files, _initial_manifest(state, dataset, model, given)

    network = Network(files[GRAPH], "cpu" if device == "cpu" else "auto")
    samples = interleave_classes(dataset.split(TRAIN))
    if recipe.export.perturbations == "balanced":
        tiles = [
            next(training_tiles(sample, manifest, recipe.data)).pixels
            for sample in samples[:_BALANCING_IMAGES]
        ]
        manifest = manifest.model_copy(update={"perturbations": balance_perturbations(tiles, network)})
    statistics = collect_statistics(samples, model.origins, manifest, recipe, network)
    nearest, ood = statistics.neighbours, statistics.fit_ood(state.labels)
    files[OOD_DETECTOR] = ood.to_json()
    manifest = manifest.model_copy(update={"cues": statistics.cues})
    overall, prototypes = global_descriptors(samples, Bundle(manifest, files), recipe, network), []
    for p, entry in enumerate(manifest.prototypes):
        neighbours = []
        for rank, match in enumerate(nearest[p] if nearest else [], 1):
            name = entry.picture.replace(".png", f"-near-{rank}.png") if source_views else None
            if name:
                files[name] = crop_neighbour(match, p, state, network)
            neighbours.append(Neighbour(label=match.sample.label, similarity=match.similarity, picture=name))
        prototypes.append(
            entry.model_copy(update={"descriptors": named(overall[p]), "neighbours": neighbours})
        )

    warnings = [*dataset.warnings, *model.warnings]
    manifest = manifest.model_copy(update={"prototypes": prototypes, "warnings": warnings})
    models = [HeldOutModel({s.digest for s in dataset.split(name)}, manifest, ood) for name in (TEST, VAL)]
    models += [_refitted_model(refit, manifest, statistics) for refit in model.refits]
    manifest = _calibrated(manifest, state, *run_held_out(dataset.samples, models, network))
    return _write(Bundle(manifest, files), out, origin)


def _write(bundle: Bundle, out: Path, origin: Manifest | None) -> Manifest:
    replaced = find_manifest(out)
    manifest = write_bundle(reduce(with_edits_of, filter(None, (origin, replaced)), bundle), out)
    if replaced and (
        lost := ", ".join(
            f'{entry.id} "{entry.name}"'
            for entry in replaced.prototypes
            if entry.name and replaced.files[entry.picture] not in manifest.files.values()
        )
    ):
        warn(f"These prototypes are gone or show another place now, so their names were not kept: {lost}.")
    if not manifest.description and not manifest.demo:
        console.print(
            f'The model card does not say what the images are. Use: lithoscope describe {out} "TEXT"'
        )
    if not out.stat().st_mode & 0o077:
        console.print(f"Only you can read it. For a service's group: chgrp GROUP {out} && chmod g+rx {out}")
    return manifest


def _calibrated(
    manifest: Manifest, state: RunState, test: list[HeldOut], val: list[HeldOut], *refitted: list[HeldOut]
) -> Manifest:
    """With its calibration, results and warnings. `refitted` has the images of each of the state's refits."""
    recipe = state.recipe
    by_refit = list(zip(state.refits, refitted, strict=True))
    folds = [images for refit, images in by_refit if not refit.left_out]
    held_out = [image for images in (val, *folds) for image in images]
    if not held_out:
        raise TrainingError("No group can be held out to calibrate on. Add images from other specimens.")

    grouped = recipe.data.independent or all(image.sample.group for image in held_out)
    calibration, more = calibrate(held_out, recipe.export, "specimens" if grouped else "images")
    left_out = {
        r.left_out: measure(images, calibration).ok for r, images in by_refit if r.left_out and images
    }
    calibration = calibration.model_copy(update={"folds": len(folds) or None, "left_out": left_out or None})
    results = {
        name: measure(images, calibration) for name, images in ((VAL, held_out), (TEST, test)) if images
    }
    manifest = manifest.model_copy(update={"calibration": calibration, "results": results})
    # Without folds, the loader has already warned of the classes that `val` lacks.
    unmeasured = set(state.labels if recipe.data.folds else ()) - {image.sample.label for image in held_out}
    warnings = [*manifest.warnings, *card_warnings(manifest, unmeasured, more)]
    return manifest.model_copy(update={"warnings": warnings})


def _refitted_model(
    exported: ExportedRefit, manifest: Manifest, statistics: TrainingStatistics
) -> HeldOutModel:
    left_out, digests = exported.refit.left_out, set(exported.refit.held_out)
    classes = [entry for entry in manifest.classes if entry.label != left_out]
    prototypes = [entry for entry in manifest.prototypes if entry.label != left_out]
    own = {"classes": classes, "prototypes": prototypes, "head": exported.head.model_dump()}
    ood = statistics.fit_ood([entry.label for entry in classes], without=digests)
    return HeldOutModel(digests, manifest.model_copy(update=own), ood, exported.similarity)


def _check_finished(state: RunState) -> None:
    advice = "Finish the run with `train --resume`, and export its best.safetensors."
    if state.preprocessing.finds_stone and not state.stone_fitted:
        raise TrainingError(f"This checkpoint has not learnt where the stone is. {advice}")
    if state.recipe.cross_fits and not state.refits:
        raise TrainingError(f"This checkpoint is not cross-fitted yet. {advice}")


def _initial_manifest(state: RunState, dataset: Dataset, model: ExportedModel, given: Dataset) -> Manifest:
    """`given` has the splits as they were before `val` joined `train`."""
    return Manifest(
        family=state.recipe.family,
        demo=state.recipe.export.demo,
        classes=state.classes,
        preprocessing=model.preprocessing,
        head=model.head.model_dump(),
        prototypes=model.prototypes,
        calibration=Calibration(error_rate=state.recipe.export.error_rate),
        recipe=model.recipe,
        seed=state.seed,
        data=given.counts(),
        contributors=count_contributors(given, independent=state.recipe.data.independent),
        seen={name: sorted(mark(sample.digest) for sample in dataset.split(name)) for name in (TRAIN, VAL)},
        seen_groups=seen_groups(dataset),
        created=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        software=__version__,
        data_state=given.fingerprint(),
    )
