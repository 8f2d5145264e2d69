"""What tests need from outside the repository."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def lacking(what):
    (pytest.fail if os.environ.get("LITHOSCOPE_TESTS_STRICT") else pytest.skip)(f"needs {what}")


def real_data(name):
    folder = Path(os.environ.get("LITHOSCOPE_TESTS_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.exists():
        lacking(f"the public data set in {folder}")
    return folder


def program(name, package):
    # The system's own: pynetdicom puts programs with DCMTK's names into the virtual environment.
    return shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin:/opt/homebrew/bin") or lacking(
        f"{name}, from Debian's {package}"
    )
