"""The finder as a bundle serves it, trained on a few phantoms."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from lithoscope import Limits
from lithoscope.image.geometry import resize, whole
from lithoscope.media.sources import read_frame
from lithoscope.observe.field_of_view import find_view
from lithoscope.observe.stone import StoneFinder
from lithoscope_training.config.recipes import BackboneRecipe
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import TRAIN, Sample
from lithoscope_training.export.finder import finder_graph
from lithoscope_training.segmentation.encoder import Encoder
from lithoscope_training.segmentation.finder import fit_finder
from support.needs import real_data
from support.pictures import phantom
from support.toys import surface

TAUGHT = "WW", "WD", "UA", "STR", "BRU"


def sample(folder, label, number, frame, mask=None):
    path = folder / f"{label}-{number}.bmp"
    Image.fromarray(frame).save(path)
    if mask is not None:
        Image.fromarray(mask > 0).save(path.with_suffix(".png"))
    return Sample(path, label, path.stem, TRAIN, mask=None if mask is None else path.with_suffix(".png"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finder")
    stones = [sample(folder, label, n, *phantom([label], n)) for label in TAUGHT for n in range(1, 6)]
    empty = [sample(folder, "no_stone", n, phantom([], n)[0]) for n in range(1, 5)]
    finder, results = fit_finder(
        Encoder(BackboneRecipe(name="resnet18")), Dataset(stones, [], {}, [], empty), 0
    )
    graph = finder_graph(finder)
    return StoneFinder(graph, "cpu"), results, graph


@pytest.fixture(scope="module")
def find(trained):
    return lambda frame: trained[0].find(frame, find_view(frame))


def dice(outline, mask):
    found = outline.mask(whole(mask), mask.shape[1], mask.shape[0])
    return 2 * (found & (mask > 0)).sum() / (found.sum() + (mask > 0).sum())


def test_it_is_measured_on_held_out_frames_and_is_small(trained):
    _, results, graph = trained
    assert (results.false_stones.count, results.false_stones.of, results.missed_stones.of) == (0, 4, 25)
    assert results.missed_stones.count <= 1
    assert results.dice > 0.85
    assert len(graph) < 6e6


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.86, 1, 1.18), (1.18, 1, 0.86)])
@pytest.mark.parametrize("label", ["WW", "UA", "CYS"])
def test_a_stone_is_outlined_in_any_white_balance_even_if_its_type_is_untaught(find, label, gains):
    frame, mask = phantom([label], 7)
    assert dice(find((frame * np.array(gains)).clip(0, 255).astype(np.uint8)), mask) > 0.8


def test_a_stone_that_fills_the_view_is_found(find):
    frame, mask = phantom(["WD"], 7)
    _, depth, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(np.uint8(mask > 0), cv2.DIST_C, 3))
    reach = int(depth) - 1
    close = resize(frame[y - reach : y + reach, x - reach : x + reach], 400, 400)
    assert dice(find(close), np.ones((400, 400))) > 0.95


def test_tissue_has_no_outline_even_in_narrow_band_light(find):
    for frame, _ in phantom([], 5), phantom([], 6):
        assert not find(frame)
        assert not find((frame[..., [1, 0, 2]] * (0.9, 0.6, 0.8)).astype(np.uint8))


@pytest.mark.parametrize(("shape", "grey"), [((1, 1), 0), ((8, 900), 255), ((480, 640), 0)])
def test_a_blank_frame_has_no_outline(find, shape, grey):
    assert not find(np.full((*shape, 3), grey, np.uint8))


def test_real_tissue_is_seldom_taken_for_stone(find):
    paths = sorted((real_data("polyps") / "train").glob("*.jpg"))[:30]
    assert sum(bool(find(read_frame(path, Limits()))) for path in paths) <= 6


def test_threads_get_the_same_outlines(find):
    frames = [phantom([label], 1)[0] for label in TAUGHT]
    with ThreadPoolExecutor(4) as pool:
        assert [one.points() for one in pool.map(find, frames)] == [find(one).points() for one in frames]


def test_patches_of_nothing_but_stone_from_one_specimen_can_teach(tmp_path):
    rng, everywhere = np.random.default_rng(0), np.ones((64, 64))
    stones = [sample(tmp_path, "a", n, surface(rng, 40), everywhere) for n in range(6)]
    dataset = Dataset([Sample(s.path, "a", "one", TRAIN, mask=s.mask) for s in stones], [], {}, [])
    finder, results = fit_finder(Encoder(BackboneRecipe(name="resnet18", stages=[1])), dataset, 0)
    assert (results.missed_stones.count, results.false_stones.of) == (0, 0)
    assert results.dice > 0.95
    assert finder.encoder.side == 56
