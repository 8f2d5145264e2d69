"""The demo on real endoscopic frames, none of which shows a stone."""

import cv2
import numpy as np
import pytest

from support.needs import real_data
from support.pictures import write_video


@pytest.fixture(scope="module")
def polyps(demo):
    paths = sorted(real_data("polyps").glob("*/*.jpg"))
    return {path: demo.classify(path, descriptors="none", overlays="none") for path in paths}


def test_no_polyp_is_named(polyps):
    assert len(polyps) == 300
    assert [path.name for path, result in polyps.items() if result.prediction] == []


def test_nor_is_a_recording_that_dwells_on_the_polyps_most_like_a_stone(demo, polyps, tmp_path):
    for path in sorted(polyps, key=lambda path: polyps[path].unfamiliarity or np.inf)[:3]:
        frame = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        size = frame.shape[1::-1]
        motions = (cv2.getRotationMatrix2D(np.divide(size, 2), n / 2, 1 + n / 100) for n in range(16))
        write_video(tmp_path / "dwell.mp4", [cv2.warpAffine(frame, one, size) for one in motions], rate=4)
        assert demo.classify_case(tmp_path / "dwell.mp4", descriptors="none").status != "ok"
