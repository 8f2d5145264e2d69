"""Put a bundle together from a checkpoint and its data."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from statistics import fmean

from lithoscope import __version__
from lithoscope.bundle.editing import with_edits_of
from lithoscope.bundle.folder import (
    FINDER,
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
from lithoscope.io.terminal import console, track, warn
from lithoscope.observe.stone import StoneFinder
from lithoscope_training.calibration.held_out import (
    HeldOut,
    HeldOutModel,
    Observed,
    measure,
    replay,
    run_held_out,
)
from lithoscope_training.calibration.run import calibrate_answers, calibrate_frames
from lithoscope_training.cohort.replays import read_replays
from lithoscope_training.core.checkpoint import Checkpoint, RunState
from lithoscope_training.core.family import ExportedModel, ExportedRefit, family_of
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import TEST, TRAIN, VAL, Sample, mark
from lithoscope_training.data.seen import seen_groups
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.card import card_warnings, count_contributors
from lithoscope_training.export.finder import export_finder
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
    finder, device = export_finder(checkpoint), "cpu" if device == "cpu" else "auto"
    files, manifest = model.files | finder.files, _initial_manifest(state, dataset, model, given)

    network = Network(files[GRAPH], device)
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

    warnings = [*dataset.warnings, *model.warnings, *finder.warnings]
    manifest = manifest.model_copy(update={"prototypes": prototypes, "warnings": warnings})
    served = HeldOutModel(
        set(), manifest, ood, StoneFinder(files[FINDER], device).find if finder.files else None
    )
    models = [served._replace(digests={s.digest for s in dataset.split(name)}) for name in (TEST, VAL)]
    models += [_refitted_model(refit, served, statistics) for refit in model.refits]
    return _write(Bundle(_calibrated(manifest, state, dataset, models, network), files), out, origin)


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
    manifest: Manifest, state: RunState, dataset: Dataset, models: list[HeldOutModel], network: Network
) -> Manifest:
    """With its calibration, results and warnings. The `models` are for `test`, for `val`, and the refits."""
    recipe, judge = state.recipe, _judges(state, dataset, models)
    for sample in (others := [*dataset.mixed, *dataset.unlearnt]):
        if model := judge(sample):
            model.digests.add(sample.digest)
    test, val, *refitted = run_held_out([*dataset.samples, *others], models, network)
    by_refit = list(zip(state.refits, refitted, strict=True))
    folds = [images for refit, images in by_refit if not refit.left_out]
    held_out = [image for images in (val, *folds) for image in images]
    if not (taught := [image for image in held_out if image.sample.label in state.labels]):
        raise TrainingError("No group can be held out to calibrate on. Add images from other specimens.")

    calibration = calibrate_frames(taught, recipe.export)
    stills = {
        name: [i.observe(calibration) for i in images] for name, images in ((VAL, held_out), (TEST, test))
    }
    known = {still.sample.path: still.observations[0] for some in stills.values() for still in some}
    recordings: dict[str, list[Observed]] = {VAL: [], TEST: []}
    videos = [(video, model) for video in read_replays(dataset) if (model := judge(video.sample))]
    for video, model in track(videos, "Replaying recordings") if videos else ():
        name = TEST if video.sample.split == TEST else VAL
        recordings[name].append(replay(video, model, calibration, network, known))

    manifest = manifest.model_copy(update={"calibration": calibration})
    calibration, unnamed = calibrate_answers(
        stills[VAL], recordings[VAL], manifest, independent=recipe.data.independent
    )
    left_out = {r.left_out: _share_ok(images, calibration) for r, images in by_refit if r.left_out and images}
    calibration = calibration.model_copy(update={"folds": len(folds) or None, "left_out": left_out or None})
    manifest = manifest.model_copy(update={"calibration": calibration})
    results, filmed = (
        {name: measure(inputs, manifest) for name, inputs in kind.items() if inputs}
        for kind in (stills, recordings)
    )
    manifest = manifest.model_copy(update={"results": results, "recording_results": filmed or None})
    # Without folds, the loader has already warned of the classes that `val` lacks.
    unmeasured = set(state.labels if recipe.data.folds else ()) - {image.sample.label for image in taught}
    warnings = [*manifest.warnings, *card_warnings(manifest, unmeasured, unnamed)]
    return manifest.model_copy(update={"warnings": warnings})


def _judges(
    state: RunState, dataset: Dataset, models: list[HeldOutModel]
) -> Callable[[Sample], HeldOutModel | None]:
    """For any input, the model that has learnt nothing from its group, if there is one."""
    test, val, *refitted = models
    folds = [model for refit, model in zip(state.refits, refitted, strict=True) if not refit.left_out]
    learnt = [s for s in (*dataset.samples, *dataset.mixed) if s.split == TRAIN and s.digest in state.splits]
    fold_of = {s.specimen: next((fold for fold in folds if s.digest in fold.digests), None) for s in learnt}

    def judge(sample: Sample) -> HeldOutModel | None:
        if sample.split == TEST:
            return test
        # Without folds, what lies in `train` is left out even if it was not learnt, to keep the frequencies.
        return fold_of.get(sample.specimen, val) if folds or sample.split == VAL else None

    return judge


def _share_ok(images: list[HeldOut], calibration: Calibration) -> float:
    return fmean(image.assess(calibration).answer.status == "ok" for image in images)


def _refitted_model(
    exported: ExportedRefit, served: HeldOutModel, statistics: TrainingStatistics
) -> HeldOutModel:
    manifest, left_out, digests = served.manifest, exported.refit.left_out, set(exported.refit.held_out)
    classes = [entry for entry in manifest.classes if entry.label != left_out]
    prototypes = [entry for entry in manifest.prototypes if entry.label != left_out]
    own = {"classes": classes, "prototypes": prototypes, "head": exported.head.model_dump()}
    ood = statistics.fit_ood([entry.label for entry in classes], without=digests)
    return HeldOutModel(digests, manifest.model_copy(update=own), ood, served.find_stone, exported.similarity)


def _check_finished(state: RunState) -> None:
    advice = "Finish the run with `train --resume`, and export its best.safetensors."
    if state.lacks_finder:
        raise TrainingError(f"This checkpoint has not learnt where the stone is. {advice}")
    if state.recipe.cross_fits and not state.refits:
        raise TrainingError(f"This checkpoint is not cross-fitted yet. {advice}")


def _initial_manifest(state: RunState, dataset: Dataset, model: ExportedModel, given: Dataset) -> Manifest:
    """`given` has the splits as they were before `val` joined `train`."""
    seen = [*dataset.samples, *dataset.mixed, *dataset.unlearnt]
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
        seen={name: sorted(mark(s.digest) for s in seen if s.split == name) for name in (TRAIN, VAL)},
        seen_groups=seen_groups(dataset),
        finder=state.finder,
        created=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        software=__version__,
        data_state=given.fingerprint(),
    )
