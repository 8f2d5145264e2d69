import cv2
import numpy as np
import pytest

from lithoscope.image.geometry import resize
from support.pictures import phantom


@pytest.mark.parametrize("size", [97, 150, 170, 200, 251, 299])
def test_a_reduction_is_nearly_the_mean_of_each_area_and_as_sharp(size):
    picture = phantom(["WD"], 0).frame[:600, -600:]
    ours, exact = resize(picture, size, size), cv2.resize(picture, (size, size), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(ours, exact).mean() < 0.5
    detail = [np.abs(cv2.Laplacian(one, cv2.CV_32F)).mean() for one in (ours, exact)]
    assert detail[0] == pytest.approx(detail[1], rel=0.1)
