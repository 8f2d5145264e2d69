import pytest
import torch

from lithoscope_training.features.colour import ColourHistogram

BROWN, YELLOW = (110, 70, 45), (200, 170, 90)


def picture(colour):
    return torch.tensor(colour, dtype=torch.float)[None, :, None, None].repeat(1, 1, 64, 64)


def channels(planes):
    return ColourHistogram(64, 32)(planes)[0]


def test_a_place_with_two_surfaces_lies_between_them_by_their_areas():
    blend = picture(BROWN)
    blend[..., :8] = picture(YELLOW)[..., :8]
    brown, yellow = (channels(picture(colour))[:, 0, 0] for colour in (BROWN, YELLOW))
    assert (brown - yellow).abs().mean() > 0.5
    assert channels(blend)[:, 0, 0] == pytest.approx(0.75 * brown + 0.25 * yellow, abs=0.01)
    assert channels(blend)[:, 0, 1] == pytest.approx(brown, abs=0.01)


@pytest.mark.parametrize("width", [3, 20, 45])
def test_the_black_around_a_stone_is_no_colour(width):
    cut = picture(BROWN)
    cut[..., :width] = 0
    assert (channels(cut) - channels(picture(BROWN))).abs().max() < 0.01
    assert channels(0 * cut).isfinite().all()
