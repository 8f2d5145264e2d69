import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import hypothesis
import pytest

import lithoscope
from support.pictures import phantom
from support.server import serving

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def demo():
    return lithoscope.load(device="cpu")


@pytest.fixture(scope="session")
def frame():
    """A phantom of cystine that the demo has not seen. Do not change it in place."""
    return phantom(["CYS"], 1).frame


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """The demo, served by a real process."""
    with serving(tmp_path_factory.mktemp("server") / "log") as running:
        yield running
