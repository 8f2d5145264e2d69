import cv2
import numpy as np
import pytest

from lithoscope.image.geometry import resize, whole
from lithoscope.image.outline import Outline
from lithoscope.observe.tracking import OutlineTracker
from support.pictures import phantom


def thumbnail(frame):
    return resize(frame, 180 * frame.shape[1] // len(frame), 180)


def found(number):
    shot = phantom([("WD", "WW", "UA", "CYS")[number % 4]], number)
    return shot.frame, Outline.of(shot.mask > 127, whole(shot.frame))


@pytest.mark.parametrize("seed", range(8))
def test_the_outline_follows_a_stone_that_shifts_turns_nears_and_brightens(seed):
    rng, (frame, outline), tracker = np.random.default_rng(seed), found(seed), OutlineTracker()
    assert tracker.start(frame, outline) is outline
    middle, angle = outline.polygons[0].mean(axis=0), rng.uniform(0, 7)
    for step in range(1, 7):
        motion = cv2.getRotationMatrix2D(middle, 0.5 * step, 1 + 0.01 * step)
        motion[:, 2] += 8 * step * np.array([np.cos(angle), np.sin(angle)])
        moved = cv2.convertScaleAbs(cv2.warpAffine(frame, motion, frame.shape[1::-1]), alpha=1 + 0.02 * step)
        line = tracker.track(thumbnail(moved)).polygons[0]
        assert np.abs(line - cv2.transform(outline.polygons[0][None], motion)[0]).max() < 6


def test_an_outline_that_is_found_late_is_given_where_the_stone_is_by_then():
    (frame, outline), tracker = found(0), OutlineTracker()
    assert not tracker.track(thumbnail(np.roll(frame, 20, axis=1)))
    shift = tracker.start(frame, outline).polygons[0] - outline.polygons[0]
    assert np.abs(shift - (20, 0)).max() < 3


def test_a_blank_picture_leaves_the_outline_in_place_and_no_stone_takes_it_away():
    (frame, outline), tracker = found(0), OutlineTracker()
    tracker.start(frame, outline)
    for blank in (np.zeros((180, 320, 3), np.uint8), np.full((1, 1, 3), 255, np.uint8)):
        assert tracker.track(blank).polygons[0] == pytest.approx(outline.polygons[0], abs=3)
    assert not tracker.start(frame, Outline())
    assert not tracker.track(thumbnail(frame))
