import cv2
import numpy as np
import pytest

from lithoscope.image.geometry import coverage, whole
from lithoscope.observe.field_of_view import find_view
from lithoscope.observe.stone import Square


def scene(width, height):
    """A round view off the centre, with a yellow disc in it."""
    frame, stone = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    x, y, radius = width - height // 2, height // 2, height // 2
    cv2.circle(frame, (x, y), radius - 2, (200, 100, 100), -1)
    cv2.circle(stone, (x + radius // 5, y - radius // 7), radius // 3, 1, -1)
    frame[stone > 0] = 220, 200, 60
    square = Square(frame, find_view(frame))
    box = square.box
    return (
        frame,
        stone > 0,
        square,
        coverage(stone[box.y : box.y + box.height, box.x : box.x + box.width], 14),
    )


@pytest.mark.parametrize("size", [(200, 120), (640, 480), (1920, 1080)])
def test_coarse_scores_give_the_stones_own_edge_in_the_frames_pixels(size):
    frame, stone, square, shares = scene(*size)
    found = square.outline(np.where(shares > 0.5, 3, -3)).mask(whole(frame), *size)
    assert (found & stone).sum() / (found | stone).sum() > 0.93


def test_only_what_lies_outside_the_view_is_pure_black():
    frame = scene(640, 480)[0]
    frame[200:260, 300:360] = 0
    square = Square(frame, find_view(frame))
    assert np.array_equal(square.pixels.all(axis=2), square.inside)
    assert square.inside.mean() == pytest.approx(np.pi / 4, abs=0.02)


def test_a_speck_is_left_out_and_negative_scores_give_no_outline():
    _, _, square, shares = scene(640, 480)
    scores = np.where(shares > 0.5, 3.0, -3.0)
    scores[9:11, 2:4] = 3
    assert len(square.outline(scores).polygons) == 1
    assert len(square.outline(np.where(shares > 0.5, -3, scores)).polygons) == 1
    assert not square.outline(np.full((14, 14), -1))
