"""The parts of a stone, from made-up heatmaps of 9 × 9 places."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoscope.bundle.folder import DEMO, read_bundle
from lithoscope.decide.mixed_stone import area_shares, find_mixed_parts, label_parts
from lithoscope.image.geometry import Box, Lattice

MANIFEST = read_bundle(DEMO).manifest
FIRST, SECOND = (entry.label for entry in MANIFEST.classes[:2])
LATTICE = Lattice(0, 0, 90, 3, 3)


def parts(leaning, places=None):
    """`leaning` is how much more each place is like the second class than the first."""
    by_class = {FIRST: 1.2 - leaning / 2, SECOND: 1.2 + leaning / 2}
    maps = np.array([by_class.get(one.label, np.full((9, 9), 0.1)) for one in MANIFEST.prototypes])
    places = np.ones((9, 9), bool) if places is None else places
    tile = SimpleNamespace(
        row=0, column=0, cells=np.ones((3, 3), bool), places=places, match=SimpleNamespace(heatmaps=maps)
    )
    return label_parts([tile], LATTICE, MANIFEST)


def test_a_patch_gets_its_own_share_and_box_across_the_regions_borders():
    leaning = np.full((9, 9), -1.0)
    leaning[:, 5:] = 1
    frame = SimpleNamespace(lattice=LATTICE, bounds=Box(x=0, y=0, width=270, height=270))
    first, second = find_mixed_parts(parts(leaning), frame, MANIFEST)
    assert (first.label, second.label, second.share) == (FIRST, SECOND, pytest.approx(4 / 9))
    assert second.boxes == [Box(x=150, y=0, width=120, height=270)]


@given(st.floats(-1, 1), st.integers(0, 1000))
def test_a_stone_that_is_alike_all_over_is_of_one_type_however_it_lies_between_two(offset, seed):
    leaning = offset + np.random.default_rng(seed).uniform(-0.5, 0.5, (9, 9))
    assert area_shares(parts(leaning), MANIFEST).max() == 1


def test_specks_and_what_lies_beside_the_stone_do_not_count():
    leaning, places = np.full((9, 9), -1.0), np.ones((9, 9), bool)
    leaning[:, 6:], places[:, 6:] = 1, False
    leaning[::3, 1] = 1
    assert area_shares(parts(leaning, places), MANIFEST)[0] == 1
