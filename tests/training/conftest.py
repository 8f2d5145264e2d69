import pytest

from lithoscope_training.run import train
from support.toys import TARGETS, planted, toy_recipe, write_set


@pytest.fixture(scope="session")
def targets(tmp_path_factory):
    """Green pictures, each with a red or a blue target somewhere."""
    return write_set(tmp_path_factory.mktemp("targets"), planted, TARGETS)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, targets):
    """The folder of a bundle trained on `targets`, as whole frames."""
    out = tmp_path_factory.mktemp("trained") / "model"
    train(targets, out, toy_recipe(data={"images": "frames"}))
    return out
