"""The `train` and `export` commands. They load without torch, so that `--help` works anywhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from lithoscope.bundle.manifest import Manifest
from lithoscope.io.terminal import console, warn
from lithoscope_training.cli import DeviceOption
from lithoscope_training.config.recipes import load_recipe
from lithoscope_training.errors import needs_train_extra
from lithoscope_training.registry import FAMILIES

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[*FAMILIES]


def train(
    data: Path,
    /,
    *,
    out: Path,
    recipe: str | None = None,
    family: FamilyName | None = None,
    seed: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**63))] = None,
    resume: bool = False,
    independent: bool = False,
    device: DeviceOption = "auto",
) -> None:
    """Train a model on labelled images, and export it.

    Parameters
    ----------
    data
        A cohort, a manifest (path,label and optionally group,split,view,mask), or folders of classes.
    out
        The bundle's folder. Checkpoints go in OUT.run, and a model that it replaces in OUT.previous.
    recipe
        standard (the default), fast, paper, or a TOML file that overrides one of them.
    family
        The kind of model. The default is the recipe file's, or protopnet.
    seed
        The same seed, data and machine give the same model. The default is 0.
    resume
        Go on from the last checkpoint, with its recipe and seed.
    independent
        State that no two images show one specimen. Without this or groups, a model gives no ok.
    device
        Where the network runs. auto takes the GPU if it works, and otherwise the CPU.
    """
    chosen = load_recipe(recipe, family) if recipe else None
    with needs_train_extra():
        from lithoscope_training.cohort.readiness import require_review

        if not chosen or chosen.data.masks:
            require_review(data)
        from lithoscope_training import run
    manifest = run.train(
        data, out, chosen, seed, resume=resume, family=family, independent=independent, device=device
    )
    if manifest:
        _report(manifest, out)


def export(
    checkpoint: Path, data: Path, /, *, out: Path, no_source_views: bool = False, independent: bool = False
) -> None:
    """Make a bundle from a checkpoint and the data that it was trained on.

    Parameters
    ----------
    checkpoint
        A run's folder, or its best.safetensors.
    data
        As given to train.
    out
        The bundle's folder.
    no_source_views
        Keep only each prototype's own crop: not the tile around it, nor its neighbours.
    independent
        As for train.
    """
    with needs_train_extra():
        from lithoscope_training.core.checkpoint import bundle_beside, load_checkpoint
        from lithoscope_training.data.dataset import as_independent
        from lithoscope_training.export.bundle import export_bundle
    stored = load_checkpoint(checkpoint)
    if independent:
        stored.state.recipe = as_independent(stored.state.recipe)
    dataset = stored.state.load_data(data)
    views = stored.state.recipe.export.source_views and not no_source_views
    _report(export_bundle(stored, dataset, out, source_views=views, origin=bundle_beside(checkpoint)), out)


def _report(manifest: Manifest, out: Path) -> None:
    kinds = {"images": manifest.results, "recordings": manifest.recording_results or {}}
    for kind, name, results in ((kind, *item) for kind, found in kinds.items() for item in found.items()):
        when_ok = (
            "" if results.accuracy_when_ok is None else f" ({results.accuracy_when_ok:.1%} of them right)"
        )
        console.print(
            f"{name}, {results.images} {kind}: balanced accuracy {results.balanced_accuracy:.3f}, "
            f"accuracy {results.accuracy:.3f}; {results.ok:.1%} ok{when_ok}, "
            f"{results.rejected:.1%} rejected; plausible holds the truth in {results.coverage:.1%}."
        )
    for warning in manifest.warnings:
        warn(warning)
    console.print(f"Wrote model {manifest.id}. Serve it with: lithoscope serve --model {out}")
