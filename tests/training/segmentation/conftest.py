from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from lithoscope_training.segmentation.encoder import default_encoder
from support.pictures import phantom


class Seen(NamedTuple):
    frame: np.ndarray
    features: np.ndarray
    mask: np.ndarray

    @property
    def middle(self):
        """x and y of the stone's."""
        return np.argwhere(self.mask).mean(axis=0)[::-1]

    def dice(self, mask):
        return 2 * (mask & self.mask).sum() / (mask.sum() + self.mask.sum())


@pytest.fixture(scope="session")
def encoder():
    return default_encoder()


@pytest.fixture(scope="session")
def see(encoder):
    return lambda frame, mask: Seen(frame, encoder.encode(frame), mask > 0)


@pytest.fixture(scope="session")
def seen(see):
    """A phantom of one type, or of none for an empty label."""
    return cache(lambda label, number=1: see(*phantom([label] if label else [], number)))
