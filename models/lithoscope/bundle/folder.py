"""A model on disk: a manifest, an ONNX graph and pictures, with no pickle."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lithoscope.bundle.manifest import FORMAT, Manifest, upgrade
from lithoscope.errors import BundleError
from lithoscope.io.atomic import atomic_write
from lithoscope.io.terminal import console, warn

MANIFEST = "manifest.json"
GRAPH = "model.onnx"
DECODER = "decoder.onnx"  # only where prototypes are generated
FINDER = "finder.onnx"  # only where the model finds the stone, and its main graph does not
OOD_DETECTOR = "familiarity.json"
DEMO = Path(__file__).parents[1] / "demo"


@dataclass(frozen=True)
class Bundle:
    """A bundle held whole in memory, so that replacing its folder cannot disturb a running service."""

    manifest: Manifest
    files: dict[str, bytes]


def read_bundle(folder: Path) -> Bundle:
    manifest = _parse(folder, _stored(folder))
    needed = {GRAPH, OOD_DETECTOR, *manifest.files}
    needed |= {name for entry in manifest.prototypes for name in (entry.picture, entry.source) if name}
    needed |= {near.picture for entry in manifest.prototypes for near in entry.neighbours if near.picture}
    files = {}
    for name in sorted(needed):
        if Path(name).anchor or ".." in Path(name).parts:
            raise _damaged(folder, f"{name} lies outside it")
        try:
            files[name] = (folder / name).read_bytes()
        except OSError as error:
            raise _damaged(folder, f"{name} cannot be read ({error.strerror})") from None
        if hashlib.sha256(files[name]).hexdigest() != manifest.files.get(name):
            raise _damaged(folder, f"{name} does not match its hash")
    return Bundle(manifest, files)


def find_manifest(folder: Path) -> Manifest | None:
    """None unless `folder` holds a sound bundle."""
    try:
        return read_bundle(folder).manifest
    except BundleError:
        return None


def write_bundle(bundle: Bundle, folder: Path) -> Manifest:
    """Hash the files and move them into place together: `folder` never holds half a bundle.

    The pictures are crops of patients' frames, so a new folder is for its owner alone. The files in it are
    not, so that opening the folder is all that a service's account needs.
    """
    folder = folder.resolve()
    check_replaceable(folder)
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in sorted(bundle.files.items())}
    manifest, text = _sealed(folder, bundle.manifest.model_dump(mode="json") | {"files": hashes})
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".new", f".{folder.name}.", folder.parent) as scratch:
        (new := Path(scratch, "bundle")).mkdir(0o700)
        for name, data in {**bundle.files, MANIFEST: text}.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).write_bytes(data)
        for path in new.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        _replace(folder, new)
    return manifest


def previous_bundles(folder: Path) -> list[Path]:
    """Those that `folder` held before, the latest last. Each is called by a running number and its id."""
    kept = (path for path in _previous(folder).glob("*-*") if path.name.partition("-")[0].isdecimal())
    return sorted(kept, key=_number)


def restore_bundle(folder: Path, previous: Path) -> Manifest:
    """Put one of the `previous_bundles` back."""
    manifest = read_bundle(previous).manifest
    check_replaceable(folder)
    _replace(folder.resolve(), previous)
    return manifest


def _previous(folder: Path) -> Path:
    return Path(f"{folder.resolve()}.previous")


def _number(previous: Path) -> int:
    return int(previous.name.partition("-")[0])


def _replace(folder: Path, new: Path) -> None:
    """Move `new` to `folder`. The bundle that is there is kept, and whoever could read it can read `new`."""
    if not (folder / MANIFEST).exists():
        if folder.exists():
            shutil.rmtree(folder)  # it holds no file: see `check_replaceable`
        new.rename(folder)
        return
    old_id, number = _identify(_stored(folder)), max(map(_number, previous_bundles(folder)), default=0) + 1
    _copy_access(folder, new)
    _previous(folder).mkdir(0o700, exist_ok=True)
    kept = folder.rename(_previous(folder) / f"{number}-{old_id}")
    try:
        new.rename(folder)
    except BaseException:
        kept.rename(folder)
        raise
    if old_id == _stored(folder)["id"]:  # going back must lead to another model
        shutil.rmtree(kept)
    else:
        console.print(f"The earlier model is kept in {kept}. To go back: lithoscope restore {folder}")


def _copy_access(old: Path, new: Path) -> None:
    status = old.stat()
    try:
        if sys.platform != "win32":  # only root may give a folder away
            os.chown(new, -1 if os.geteuid() else status.st_uid, status.st_gid)
    except PermissionError:
        warn(f"{old} had a group that you are not in. Give it that group again, for the service to read it.")
    else:
        shutil.copystat(old, new)  # with its access control list
        os.utime(new)


def edit_manifest(folder: Path, change: Callable[[dict[str, Any]], object]) -> Manifest:
    """Change the manifest as it is stored, so that it keeps its format, and leave the other files alone."""
    read_bundle(folder)  # a new id must not hide damage
    change(content := _stored(folder))
    manifest, text = _sealed(folder, content)
    try:
        with atomic_write(folder / MANIFEST, durable=True) as stream:
            shutil.copymode(folder / MANIFEST, stream.name)
            stream.write(text)
    except OSError as error:
        raise BundleError(f"The bundle in {folder} cannot be changed: {error.strerror}.") from None
    return manifest


def _sealed(folder: Path, content: dict[str, Any]) -> tuple[Manifest, bytes]:
    """The manifest with its id, and as it is stored."""
    content["id"] = _identify(content)
    return _parse(folder, content), (json.dumps(content, indent=1) + "\n").encode()


def check_replaceable(folder: Path) -> None:
    """Refuse to write over anything but an earlier bundle's own files."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise BundleError(f"{folder} is a file, and a bundle is a folder. Choose another place.")
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise BundleError(f"This account may not replace {folder}. Choose another place.")
    try:
        own = {MANIFEST, *_stored(folder)["files"]}
    except (BundleError, KeyError, TypeError):
        own = set()
    for path in folder.rglob("*"):
        if not path.is_dir() and path.relative_to(folder).as_posix() not in own:
            raise BundleError(
                f"{folder} holds {path.relative_to(folder)}, which is not part of a bundle and would be "
                "lost. Move it, or choose another folder."
            )


def _stored(folder: Path) -> Any:
    try:
        return json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise BundleError(f"{folder} is not a model bundle: {cause}.") from None
    except PermissionError:
        raise BundleError(
            f"This account may not read the bundle in {folder}. A new bundle is for its owner alone, who can "
            f"share it with a group: chgrp GROUP {folder} && chmod g+rx {folder}"
        ) from None
    except (ValueError, OSError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read as JSON ({error})") from None


def _parse(folder: Path, content: Any) -> Manifest:
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise _damaged(folder, f"{MANIFEST} states no format")
    if version > FORMAT:
        raise BundleError(
            f"The bundle in {folder} has format {version}, newer than this Lithoscope's {FORMAT}. "
            "Upgrade Lithoscope."
        )
    try:
        manifest = Manifest.model_validate(upgrade(content), extra="forbid")  # in boxes and descriptors too
    except ValidationError as error:
        fields = ", ".join(".".join(map(str, fault["loc"])) or fault["msg"] for fault in error.errors())
        raise _damaged(folder, f"{MANIFEST} has missing, unknown or wrong fields ({fields})") from None
    if manifest.id != _identify(content):
        raise _damaged(folder, f"{MANIFEST} was changed after export")
    return manifest


def _identify(content: dict[str, Any]) -> str:
    """A hash of the manifest as stored, and so of every file that it lists.

    It leaves out the time of export, so that the same training gives the same id.
    """
    lasting = {name: value for name, value in content.items() if name != "created"} | {"id": ""}
    return hashlib.sha256(json.dumps(lasting, sort_keys=True).encode()).hexdigest()[:12]


def _damaged(folder: Path, cause: str) -> BundleError:
    return BundleError(f"The bundle in {folder} is damaged: {cause}.")
