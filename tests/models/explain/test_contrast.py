import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoscope.explain.contrast import contrast, move_cues, summarise, texture_sample
from lithoscope.explain.cues import SplitTile, measure_cues
from lithoscope.result import DESCRIPTORS

SIDE = 64
ALL = np.ones((SIDE, SIDE), bool)
RIVALS = {
    "hue": {"hue": 70},
    "saturation": {"saturation": 0.7},
    "intensity": {"value": 170},
    "texture": {"grain": 0.12},
}


def tile(seed, hue=30, saturation=0.4, value=110, grain=0.04):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((SIDE, SIDE)), (0, 0), 1)
    hsv = np.stack(np.broadcast_arrays(hue, saturation, value * (1 + grain * noise / noise.std())), axis=-1)
    return np.rint(cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB)).clip(0, 255).astype(np.uint8)


def typical(tiles):
    return summarise([measure_cues(one, ALL, ALL) for one in tiles])


def levels(picture):
    cues = measure_cues(picture, ALL, ALL)
    return np.array([*cues[:3], cues.bands[:3].mean()])


def moved(start, own, rival):
    change = contrast(*(typical(tile(seed, **look) for seed in range(6)) for look in (own, rival)))
    return move_cues(SplitTile(start, ALL), change, texture_sample(tile(9, **rival)[:16, :16], SIDE))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("cue", DESCRIPTORS)
def test_only_the_cue_that_differs_moves_and_it_reaches_the_rivals(cue, backward):
    own, rival = (RIVALS[cue], {}) if backward else ({}, RIVALS[cue])
    start = tile(7, **own)
    for name, copy in zip(DESCRIPTORS, moved(start, own, rival), strict=True):
        expected = levels(tile(7, **rival) if name == cue else start)
        assert levels(copy)[:3] == pytest.approx(expected[:3], abs=0.03)
        assert levels(copy)[3] == pytest.approx(expected[3], abs=0.15)


def test_hues_that_are_random_in_both_classes_are_hardly_turned():
    rng = np.random.default_rng(0)
    first, second = (typical(tile(0, hue=hue) for hue in rng.uniform(0, 360, 20)) for _ in range(2))
    assert abs(first.hue - second.hue) > 0.5
    assert abs(contrast(first, second).hue) < 0.1


def test_the_gaps_of_a_pattern_are_filled_only_if_the_rivals_has_none():
    def gapped(seed):
        return np.hstack([tile(seed, grain=0.1)[:, :20], tile(seed, grain=0)[:, 20:]])

    def dotted(seed):
        return np.where(gapped(seed) > gapped(seed)[0, -1], gapped(seed), gapped(seed)[0, -1])

    own, even, uneven = (typical(map(draw, range(6))) for draw in (gapped, tile, dotted))
    sample = texture_sample(tile(9)[:16, :16], SIDE)
    filled, kept = (
        move_cues(SplitTile(gapped(7), ALL), contrast(own, rival), sample)[3] for rival in (even, uneven)
    )
    assert kept[:, -12:, 0].std() < 1.5 < 3 < filled[:, -12:, 0].std()


def test_a_grey_tile_takes_the_rivals_colour():
    rival = {"hue": 200, "saturation": 0.5}
    coloured = moved(tile(7, saturation=0), {"saturation": 0}, rival)[1]
    assert levels(coloured)[:3] == pytest.approx(levels(tile(7, **rival))[:3], abs=0.03)


@given(st.tuples(*3 * [st.sampled_from([0, 1, 128, 255])]), st.integers(0, SIDE))
def test_any_flat_tile_can_be_moved_and_its_black_stays_black(colour, border):
    flat = np.full((SIDE, SIDE, 3), colour, np.uint8)
    flat[:border] = 0
    change = contrast(typical([flat]), typical([tile(0)]))
    for copy in move_cues(SplitTile(flat, ALL), change, texture_sample(flat[-16:, -16:], SIDE)):
        assert not copy[:border].any()
