"""The commands that change a model's folder: `name`, `describe` and `restore`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from lithoscope.bundle.editing import describe_images, name_prototype
from lithoscope.bundle.folder import find_manifest, previous_bundles, read_bundle, restore_bundle
from lithoscope.bundle.manifest import Manifest
from lithoscope.errors import UsageError
from lithoscope.io.terminal import console, printable


def name(
    model: Path,
    prototype: str | None = None,
    text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
) -> None:
    """Give a prototype a name, which results then use. With only MODEL, list the prototypes.

    Parameters
    ----------
    model
        A bundle's folder.
    prototype
        Such as WW-1. The service's page /prototypes shows their pictures.
    text
        Such as "mammillary surface". An empty text, "", takes the name away.
    """
    if prototype is None:
        for entry in read_bundle(model).manifest.prototypes:
            print(printable(f"{entry.id}  {entry.name or ''}".rstrip()))
    elif text is None:
        raise UsageError('Give the name after the prototype, in quotes. An empty one, "", takes it away.')
    else:
        _announce(name_prototype(model, prototype, text))


def describe(
    model: Path, text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None, /
) -> None:
    """Say on the model card what the images are. With only MODEL, print what it says, and when it was made.

    Parameters
    ----------
    model
        A bundle's folder.
    text
        What they show, where and when they were taken, with what, and how they were labelled. Name no
        patient. An empty text, "", takes the description away.
    """
    if text is not None:
        _announce(describe_images(model, text))
        return
    manifest = read_bundle(model).manifest
    console.print(f"The model is {manifest.id}{_history(manifest)}.")
    if manifest.description:
        print(printable(manifest.description))
    else:
        console.print("The model has no description. Give one after its folder, in quotes.")


def restore(model: Path, id: str | None = None, /) -> None:
    """Go back to a model that train, export or prune replaced. The present one is kept in its turn.

    Parameters
    ----------
    model
        A bundle's folder.
    id
        That of a model in MODEL.previous. The default is the one that was replaced last.
    """
    if not (kept := previous_bundles(model)):
        raise UsageError(f"No earlier model of {model} is kept.")
    if not (chosen := [path for path in kept if id in (None, path.name, path.name.partition("-")[2])]):
        listed = (f"{path.name}{_history(find_manifest(path))}" for path in kept)
        raise UsageError(f"No model {id} is kept. There are: {', '.join(listed)}.")
    _announce(restore_bundle(model, chosen[-1]))


def _history(manifest: Manifest | None) -> str:
    """Empty for a bundle that is damaged, or too old to say."""
    if not manifest or not manifest.created:
        return ""
    return f" (made {manifest.created} by Lithoscope {manifest.software}, from data {manifest.data_state})"


def _announce(manifest: Manifest) -> None:
    console.print(
        f"The model is now {manifest.id}{_history(manifest)}. A running service uses it after a restart."
    )
