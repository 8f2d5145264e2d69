"""A whole run: check the data, train, and export."""

import shutil
from pathlib import Path

import torch

from lithoscope.bundle.folder import check_replaceable
from lithoscope.bundle.manifest import Manifest
from lithoscope.bundle.session import Device
from lithoscope.io.terminal import console, warn
from lithoscope_training.config.recipes import BaseRecipe, load_recipe
from lithoscope_training.core.checkpoint import (
    BEST,
    LAST,
    Checkpoint,
    RunState,
    begin_run,
    load_checkpoint,
    run_folder,
    save_checkpoint,
)
from lithoscope_training.core.device import (
    CPU,
    SINGLE_PROCESS,
    ProcessGroup,
    init_process_group,
    select_device,
)
from lithoscope_training.core.family import TrainingJob, family_of
from lithoscope_training.core.folds import plan_refits
from lithoscope_training.data.dataset import Dataset, as_independent, load_dataset
from lithoscope_training.data.patches import plan_tiling
from lithoscope_training.data.samples import TRAIN
from lithoscope_training.data.tiles import cut_tiles
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.bundle import export_bundle
from lithoscope_training.export.finder import finder_graph
from lithoscope_training.segmentation.finder import encoder_of, fit_finder, infer_masks


def train(
    data: Path,
    out: Path,
    recipe: BaseRecipe | None = None,
    seed: int | None = None,
    *,
    resume: bool = False,
    family: str | None = None,
    independent: bool = False,
    device: Device = "auto",
) -> Manifest | None:
    """A resumed run keeps its recipe and seed. A new one defaults to the family's default, and 0.

    Under `torchrun` only rank 0 exports, and the others return None.
    """
    check_replaceable(out)
    folder, torch_device = run_folder(out), select_device(device)
    with init_process_group(torch_device) as processes:
        found = resume and processes.is_main and (folder / LAST).exists()
        last = processes.all_gather(load_checkpoint(folder / LAST) if found else None)[0]
        if resume and not last:
            warn(f"There is no checkpoint in {folder}, so the run starts from the beginning.")
        kept = last.state.recipe if last and family in (None, last.state.recipe.family) else None
        recipe = recipe or kept or load_recipe(None, family)
        if last and kept and last.state.recipe_is_superseded and recipe != kept:
            warn("The run began under an earlier release, so it goes on with the recipe that it stored.")
            recipe = kept
        if independent or (kept and kept.data.independent):
            recipe = as_independent(recipe)
        seed = seed if seed is not None else last.state.seed if last else 0

        dataset = load_dataset(data, recipe, seed, classes=last.state.labels if last else ())
        console.print("\n".join(dataset.describe_splits()))
        for warning in dataset.warnings:
            warn(warning)
        if last:
            _check_same_run(last.state, recipe, seed, dataset)
            console.print(f"Resuming after step {last.state.steps_done}.")
        if processes.world_size > 1:
            _check_processes(processes, recipe, seed, dataset)
        fit(dataset, recipe, seed, folder, last, processes=processes, device=torch_device)
    if not processes.is_main:
        return None
    best = load_checkpoint(folder / BEST)
    return export_bundle(best, dataset, out, source_views=recipe.export.source_views, device=device)


def fit(
    dataset: Dataset,
    recipe: BaseRecipe,
    seed: int,
    folder: Path,
    last: Checkpoint | None = None,
    *,
    shared: Path | None = None,
    refit: bool = True,
    processes: ProcessGroup = SINGLE_PROCESS,
    device: torch.device = CPU,
) -> None:
    """Leave the best model in the folder's `BEST` checkpoint. Runs may keep frozen features in `shared`.

    Without `refit`, a recipe that cross-fits gives the same model, but one that cannot be exported.
    """
    name = f"{torch.cuda.get_device_name()}, in mixed precision" if device.type == "cuda" else "the CPU"
    rank, count = processes.rank, processes.world_size
    console.print(f"Training on {name}" + (f", in {count} processes." if count > 1 else "."))
    torch.backends.cudnn.deterministic = True
    family = family_of(recipe)
    cache = folder / ("cache" if count == 1 else f"cache-{rank}-of-{count}")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not last:
        shutil.rmtree(cache, ignore_errors=True)
    if processes.is_main:
        for partial in folder.glob(".*.partial"):  # a checkpoint that a kill cut short
            partial.unlink()
    try:
        state = last.state if last else _initial_state(dataset, recipe, seed, processes, device)
        dataset = state.as_trained(dataset)
        tiles = cut_tiles(dataset, state.preprocessing, recipe.data, cache)
        torch.manual_seed(seed)
        if last:
            network = family.load(last)
        else:
            state.preprocessing = tiles.preprocessing
            network = family.build(state)
            if processes.is_main:
                begin_run(folder)
                save_checkpoint(folder / LAST, state, network)
        job = TrainingJob(tiles, state, last, folder, cache, shared, processes, device)
        family.train(network.to(device), job)
        if processes.is_main:
            _finish(dataset, job, refit=refit)
    finally:  # the cache holds patient images, so only a kill leaves it behind
        shutil.rmtree(cache, ignore_errors=True)


def _initial_state(
    dataset: Dataset, recipe: BaseRecipe, seed: int, processes: ProcessGroup, device: torch.device
) -> RunState:
    """All but the channel statistics, which come from the tiles."""
    state = RunState(
        recipe=recipe,
        seed=seed,
        classes=dataset.classes,
        preprocessing=plan_tiling(dataset, recipe),
        fingerprint=dataset.fingerprint(),
        splits={sample.digest: sample.split or TRAIN for sample in (*dataset.samples, *dataset.mixed)},
    )
    if recipe.cross_fits:
        console.print("The model learns from train and val together, and is calibrated by cross-fitting.")
    if dataset.stone_free and not dataset.split(TRAIN)[0].mask:
        if processes.is_main:
            state.masks = infer_masks(encoder_of(recipe, seed).to(device), state.as_trained(dataset))
        state.masks = processes.all_gather(state.masks)[0]
        console.print(
            f"Inferred {len(state.masks)} masks from {len(dataset.stone_free)} frames without a stone."
        )
    return state


def _finish(dataset: Dataset, job: TrainingJob, *, refit: bool) -> None:
    """Add to the best checkpoint what it still lacks: the stone finder, and the heads for calibration."""
    best = load_checkpoint(job.folder / BEST)
    state, recipe, family = best.state, best.state.recipe, family_of(best.state.recipe)
    network = family.load(best).to(job.device)
    if state.lacks_finder and (refit or not recipe.cross_fits):
        finder, state.finder = fit_finder(encoder_of(recipe, state.seed).to(job.device), dataset, state.seed)
        missed, false = state.finder.missed_stones, state.finder.false_stones
        console.print(
            f"On held-out frames, the stone finder missed {missed.count} of {missed.of} stones"
            + (f", and found one in {false.count} of {false.of} frames without." if false.of else ".")
        )
        network.finder = torch.frombuffer(bytearray(finder_graph(finder)), dtype=torch.uint8)
        save_checkpoint(job.folder / BEST, state, network)
    if refit and recipe.cross_fits and not state.refits:
        least = recipe.least_images
        learnt = [*dataset.split(TRAIN), *dataset.mixed]
        state.refits = plan_refits(learnt, state.labels, recipe.data.folds, least)
        # Each of several processes has cached only its own tiles.
        cache = job.cache if job.processes.world_size == 1 else job.cache / "all"
        family.refit(network, job._replace(state=state, cache=cache, processes=SINGLE_PROCESS))
        save_checkpoint(job.folder / BEST, state, network)


def _check_processes(processes: ProcessGroup, recipe: BaseRecipe, seed: int, dataset: Dataset) -> None:
    if len(set(processes.all_gather((recipe.model_dump_json(), seed, dataset.fingerprint())))) > 1:
        raise TrainingError("The processes were given different data, recipes or seeds.")
    if min(recipe.schedule.batch_size, len(dataset.split(TRAIN))) < 2 * processes.world_size:
        raise TrainingError(
            f"Each of the {processes.world_size} processes needs two tiles of a batch. "
            "Use fewer, or larger batches."
        )


def _check_same_run(state: RunState, recipe: BaseRecipe, seed: int, dataset: Dataset) -> None:
    same = {"recipe": state.recipe == recipe, "seed": state.seed == seed}
    same["data"] = not all(same.values()) or state.fingerprint == dataset.fingerprint()
    if changed := [name for name, equal in same.items() if not equal]:
        raise TrainingError(
            f"The run cannot be resumed: its {' and '.join(changed)} changed. "
            "Restore that, or leave out --resume to start again."
        )
