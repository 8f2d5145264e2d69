import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoscope.drawing.canvas import blank, fill, write
from lithoscope.limits import Limits
from lithoscope.media.sources import read_frame
from lithoscope.observe.erasing import rectangles
from lithoscope.observe.field_of_view import find_view, full_view
from lithoscope.observe.same_view import same_view, signature
from lithoscope.observe.text import LEAST_VIEWS, TextFinder, erase_text, find_text
from lithoscope.stones import STONES
from lithoscope_training.phantoms.fibre_optic import render_fibre_optic
from support.burned_in import LEGIBLE, burn, likeness
from support.cohorts import tissue
from support.needs import real_data
from support.pictures import encode, phantom

NAME = "TEST PATIENT 07"
LABELS = [stone.label for stone in STONES]


def cleaned(frame):
    return erase_text(frame, find_text(frame))


def real(name, step):
    return [read_frame(path, Limits()) for path in sorted(real_data(name).glob("*/*.jpg"))[::step]]


@pytest.mark.parametrize("text", [NAME, "Doe, Jane", "10:41:07"])
@pytest.mark.parametrize("colour", [(240, 240, 240), (255, 255, 0), (0, 255, 0), (0, 255, 255)])
def test_one_compressed_still_shows_its_text(text, colour):
    grounds = tissue(0, 640, 480), blank(1280, 720, (16, 16, 16)), tissue(1, 1920, 1080)
    for ground, size in zip(grounds, (14, 40, 24), strict=True):
        write(marked := ground.copy(), text, 200, 200, size, colour)
        boxes = find_text(read_frame(encode(marked, "JPEG", quality=75), Limits()))
        region = rectangles(ground.shape, boxes)
        assert region[(marked != ground).any(axis=2)].all()
        assert region.mean() < 0.05


def test_red_text_on_black_and_a_short_line_between_long_ones_are_found():
    frame = blank(640, 480, (0, 0, 0))
    for line, text in enumerate(["Sample Amy 1961-01-02", "ID 7001", "2027-01-02 10:41:07"]):
        write(frame, text, 40, 100 + 20 * line, 18, (255, 0, 0))
    assert not cleaned(frame).any()


@pytest.mark.parametrize("name", ["histology", "dermoscopy", "cystoscopy"])
def test_real_pictures_without_text_are_left_alone(name):
    frames = real(name, 15)
    assert np.mean([cleaned(frame) is frame for frame in frames]) > 0.97


def test_nothing_is_erased_from_a_phantoms_view():
    scenes = [phantom([label], 0) for label in LABELS]
    scenes += [render_fibre_optic(np.random.default_rng(pitch), ["CYS"], pitch) for pitch in (4, 9)]
    for frame, _ in scenes:
        boxes = find_text(frame)
        assert boxes  # its caption
        assert max(bottom for *_, bottom in boxes) < 130


def honeycomb(scene, pitch, fill):
    """Seen through fibres that lie in level rows, as letters do."""
    y, x = np.indices(scene.shape[:2]) / pitch
    row = np.round(y / 0.866)
    distance = np.hypot((x + row / 2) % 1 - 0.5, y - row * 0.866)
    return (scene * (0.2 + 0.8 * ((fill - distance) * pitch + 0.5).clip(0, 1))[..., None]).astype(np.uint8)


@pytest.mark.parametrize("pitch", [5, 6.5, 8, 11, 14])
@pytest.mark.parametrize("fill", [0.3, 0.38, 0.45])
def test_level_rows_of_fibres_are_not_text(pitch, fill):
    assert not find_text(frame := honeycomb(tissue(1, 640, 480), pitch, fill))
    assert rectangles(frame.shape, find_text(burn(frame, NAME, 60, 60, 24)))[42:60, 60:260].all()


def with_clock(frame, mask):
    """Across the middle of the stone."""
    y, x = np.mean(np.nonzero(mask), axis=1).astype(int).tolist()
    return burn(burn(frame, NAME, x - 100, y, 24), "2027-01-02 10:41:33", x - 100, y + 30, 24)


@pytest.mark.parametrize("label", LABELS)
def test_a_clock_neither_hides_blur_nor_leaves_a_patch_that_changes_the_answer(demo, label):
    frame, mask = phantom([label], 0)
    result = demo.classify(cleaned(with_clock(cv2.GaussianBlur(frame, (0, 0), 8), mask)))
    assert [reason.code for reason in result.reasons] == ["blurred"]
    result = demo.classify(erased := cleaned(with_clock(frame, mask)))
    assert likeness(erased, sizes=(24,)) < LEGIBLE < likeness(with_clock(frame, mask), sizes=(24,))
    assert (result.status, result.classes[0].label) == (demo.classify(frame).status, label)


@given(st.integers(1, 130), st.integers(1, 130), st.integers(0, 2**16))
def test_no_pixel_of_a_box_is_used_and_none_outside_it_changes(width, height, seed):
    rng = np.random.default_rng(seed)
    one, other = rng.integers(60, 255, (2, height, width, 3), np.uint8)
    find_text(one)
    corners = np.sort(rng.integers(0, (width + 1, height + 1), (2, 2, 2)), axis=1)
    region = rectangles(one.shape, boxes := corners.reshape(2, 4).tolist())
    other[~region] = one[~region]
    assert np.array_equal(erase_text(one, boxes), erase_text(other, boxes))
    assert np.array_equal(erase_text(one, boxes)[~region], one[~region])


def test_the_border_keeps_its_colour_and_the_view_its_place(frame):
    assert np.ptp(cleaned(frame)[:120, :190]) == 0
    assert find_view(cleaned(frame)).bounds == find_view(frame).bounds


def on_box(scene, index):
    fill(scene, 100, 42, 170, 26, (20, 20, 90))
    return burn(scene, NAME, 110, 60)


@pytest.mark.parametrize(
    "draw",
    [
        lambda scene, index: burn(scene, NAME, 110, 60, opacity=0.3),
        lambda scene, index: burn(scene, NAME, 110, 60, colour=(0, 0, 0)),
        lambda scene, index: burn(scene, NAME, 110, 60, opacity=0.5 * (index >= 12)),
        lambda scene, index: burn(scene, f"10:41:{index * 7 % 60:02}", 110, 60, opacity=0.5),
        lambda scene, index: np.rot90(burn(np.rot90(scene, -1).copy(), NAME, 60, 330)).copy(),
        on_box,
        lambda scene, index: burn(scene, "LI", 110, 60),
        lambda scene, index: burn(scene, "DOE", 110, 90, size=56),
        lambda scene, index: burn(scene, NAME, 110, 60, colour=(0, int(scene[55, 180, 1]), 255)),
    ],
    ids=["faint", "dark", "part of the time", "clock", "upright", "on a box", "two letters", "large", "blue"],
)
def test_fixed_text_is_found_on_real_tissue(draw):
    paths, finder = sorted(real_data("polyps").glob("train/*.jpg"))[:20], TextFinder()
    for index, path in enumerate(paths):
        scene = read_frame(path, Limits())
        finder.add(frame := draw(scene.copy(), index))
    text = np.abs(frame.astype(int) - scene).max(axis=2) > 12
    region = rectangles(text.shape, finder.boxes(frame.shape))
    assert text.any()
    assert region[text].all()
    assert region[:, 100:].mean() < 0.15  # these frames have text of their own on the left


@pytest.mark.parametrize("label", ["WD", "CYS"])
@pytest.mark.parametrize("background_moves", [False, True], ids=["still scope", "stone in a basket"])
def test_a_stone_that_stays_in_place_is_not_erased(label, background_moves):
    stone, finder = phantom([label], 1), TextFinder()
    height, width = stone.mask.shape
    for index in range(9):
        behind = cv2.resize(tissue(index * background_moves), (width, height))
        scene = cv2.convertScaleAbs(cv2.copyTo(stone.frame, stone.mask, behind), alpha=1 - index / 40)
        finder.add(frame := burn(scene, NAME, 20, 30))
    region = rectangles(frame.shape, finder.boxes(frame.shape) + finder.add(frame))
    assert (finder.views(frame.shape) >= LEAST_VIEWS) == background_moves
    assert region[20:30, 20:165].all()
    assert region[stone.mask > 0].mean() < 0.05


@pytest.mark.parametrize("moves", [False, True], ids=["still scope", "moving scope"])
def test_text_that_one_frame_does_not_show_by_itself_is_still_erased(moves):
    finder = TextFinder()
    for seed in range(3):
        finder.add(burn(tissue(seed * moves), NAME, 60, 60, opacity=0.3 if moves else 0.15))
    faint = burn(tissue(3 * moves), NAME, 60, 60, opacity=0.08)
    assert not find_text(faint)
    for boxes in finder.add(faint), finder.boxes(faint.shape):
        assert rectangles(faint.shape, boxes)[48:60, 60:200].all()


def test_a_title_card_and_a_passing_menu_do_not_blot_the_frames_after_them():
    finder = TextFinder()
    assert finder.add(burn(blank(320, 240, (30, 40, 120)), NAME, 60, 120))
    assert not any(finder.add(tissue(seed)) for seed in range(6))
    assert not finder.boxes((240, 320, 3))
    assert all(finder.add(burn(tissue(seed), NAME, 60, 120)) for seed in range(6, 12))
    assert not [finder.add(tissue(seed)) for seed in range(12, 34)][-1]
    assert finder.boxes((240, 320, 3))


def test_memory_does_not_grow_with_frames_or_their_sizes():
    finder, used = TextFinder(), []
    tracemalloc.start()
    for seed in range(60):
        finder.add(burn(tissue(seed, 320 - seed % 2 * seed), NAME, 20, 30 + 3 * seed))
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < 1.1 * used[20]


def test_exposure_and_compression_leave_the_view_the_same_but_a_small_stone_does_not():
    def same(other):
        return same_view(*(signature(one, full_view(one)) for one in (tissue(0), other)))

    assert same(cv2.convertScaleAbs(tissue(0), alpha=0.7))
    assert same(read_frame(encode(tissue(0), "JPEG", quality=70), Limits()))
    assert not same(cv2.circle(tissue(0), (150, 110), 12, (200, 180, 90), -1))
    assert not same(tissue(1))
