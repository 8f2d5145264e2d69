import cv2
import numpy as np
import pytest

from lithoscope.image.geometry import resize
from support.pictures import phantom


@pytest.mark.parametrize(("side", "size"), [(600, 200), (601, 170), (639, 97), (640, 12)])
def test_a_strong_reduction_is_nearly_the_mean_of_each_area(side, size):
    picture = phantom(["WD"], 0).frame[:side, -side:]
    exact = cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA).astype(int)
    assert np.abs(resize(picture, size, size) - exact).mean() < (
        2 if side % 2 else 1
    )  # an odd side shifts it a little


def test_a_strip_of_one_row_can_be_reduced():
    assert resize(np.full((1, 900, 3), 7, np.uint8), 9, 1).tolist() == [[[7] * 3] * 9]
