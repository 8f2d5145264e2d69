"""What the model card counts, and says."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lithoscope.bundle.editing import describe_images, with_edits_of
from lithoscope.bundle.folder import read_bundle
from lithoscope_training.calibration.bounds import share_interval
from lithoscope_training.calibration.held_out import tally
from lithoscope_training.cli.train import export
from lithoscope_training.core.checkpoint import run_folder
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import Sample, class_table
from lithoscope_training.export.card import count_contributors
from lithoscope_training.export.references import NeighbourSearch


def samples(rows):
    return [Sample(Path(), *row, digest=f"image {number}") for number, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("groups", "independent", "expected"),
    [
        (["x", "x", "x", "y"], False, ("groups", {"train": 1, "test": 1}, 1, 0)),
        ([f"patient-{n:016x}" for n in (1, 2, 2, 3)], False, ("patients", {"train": 2, "test": 1}, 2, 0)),
        ([None] * 4, True, ("specimens", {"train": 3, "test": 1}, 2, 0)),
        ([None] * 4, False, ("groups", {"train": 0, "test": 0}, 0, 4)),
        (["x", None, "x", "y"], False, ("groups", {"train": 1, "test": 1}, 1, 1)),
    ],
)
def test_only_those_who_are_known_to_differ_are_counted(groups, independent, expected):
    images = samples(zip("aabb", groups, ["train", "train", "train", "test"], strict=True))
    found = count_contributors(Dataset(images, class_table({"a", "b"}), {}, []), independent=independent)
    assert (found.unit, found.by_split, found.by_class["train"]["a"], found.ungrouped) == expected


def test_a_tally_tells_a_classs_own_images_from_those_that_are_named_as_it():
    def answer(status, plausible):
        classes = [SimpleNamespace(label=label) for label in plausible]
        return SimpleNamespace(status=status, classes=classes, plausible=list(plausible))

    images = samples(zip("aaaaabb", "xxyyyzz", strict=True))
    given = [("ok", "a"), ("ok", "b"), ("uncertain", "ab"), ("uncertain", "ba"), ("rejected", "")]
    answers = [answer(*one) for one in (*given, ("ok", "a"), ("ok", "a"))]
    found = dict(tally(images, answers, "a"))
    assert found.pop("groups") == 2
    assert {name: (share.count, share.of) for name, share in found.items() if share} == {
        "right": (1, 5),
        "wrong": (1, 5),
        "uncertain": (2, 5),
        "rejected": (1, 5),
        "leading": (2, 5),
        "plausible": (3, 5),
        "right_when_named": (1, 3),
    }
    assert tally(images, answers).wrong.count == 3
    assert dict(tally(images, answers, "c").right) == {"count": 0, "of": 0, "interval": None}


@given(st.integers(0, 12), st.integers(1, 40))
def test_more_frames_of_the_same_specimens_do_not_narrow_an_interval(right, frames):
    exact = stats.binomtest(right, 12).proportion_ci()
    assert share_interval(right * frames, list("abcdefghijkl") * frames) == pytest.approx(exact, abs=1e-6)


@given(st.lists(st.tuples(st.sampled_from("uvwxyz"), st.floats(0, 9)), min_size=1, max_size=30), st.data())
def test_no_neighbour_shares_a_group_with_its_prototype_or_with_another(images, data):
    found = samples(("a", group) for group, _ in images)
    origin = data.draw(st.sampled_from(found))
    search = NeighbourSearch([origin], 3)
    for sample, (_, peak) in zip(found, images, strict=True):
        tile = SimpleNamespace(
            similarity=np.full((1, 1, 1), peak), cells=np.ones((1, 1), bool), best_cell=int
        )
        search.add(sample, [tile])
    best = {group: peak for group, peak in sorted(images) if group != origin.group}
    (matches,) = search.matches
    assert [match.similarity for match in matches] == sorted(best.values(), reverse=True)[:3]
    assert len({match.sample.group for match in matches} - {origin.group}) == len(matches)


def test_the_card_of_a_model_that_knows_no_stones_speaks_of_none(trained):
    manifest = read_bundle(trained).manifest
    assert (manifest.stones, manifest.description) == (False, None)
    assert "stone" not in " ".join(manifest.warnings).lower()


def test_a_description_is_kept_only_for_the_same_images(trained, targets, tmp_path):
    shutil.copytree(run_folder(trained), run_folder(tmp_path / "model"))
    model = shutil.copytree(trained, tmp_path / "model")
    describe_images(model, "Painted targets.")
    export(run_folder(model), targets, out=tmp_path / "again")
    manifest = read_bundle(tmp_path / "again").manifest
    assert manifest.description == "Painted targets."
    fewer = {name: marks[1:] for name, marks in manifest.seen.items()}
    other = manifest.model_copy(update={"seen": fewer})
    assert with_edits_of(read_bundle(trained), other).manifest.description is None
