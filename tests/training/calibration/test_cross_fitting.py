"""A run that is calibrated on every group, with the two reserved labels, at toy size."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lithoscope
from lithoscope.bundle.folder import read_bundle
from lithoscope.observe.quality import HEAVY_BLUR
from lithoscope_training.calibration import held_out
from lithoscope_training.cli import train as cli
from lithoscope_training.cli.collect import collect
from lithoscope_training.cohort.tables import read_rows
from lithoscope_training.core.checkpoint import BEST, load_checkpoint, run_folder
from lithoscope_training.core.folds import plan_refits
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.data.samples import Sample
from lithoscope_training.errors import TrainingError
from lithoscope_training.families.protopnet.family import FAMILY
from lithoscope_training.families.protopnet.pruning import run_pruning
from lithoscope_training.run import fit, train
from support.needs import ROOT
from support.pictures import write_video
from support.toys import surface, toy_recipe, write_set

HUES = {"a": 20, "b": 120, "c": 220, "other_stone": 300}
QUICK = {
    "data": {"folds": 3},
    "network": {"dimensions": 16},
    "schedule": {"cycles": 1, "feature_epochs": 6, "batch_size": 24, "least_batches": 8},
    "export": {
        "error_rate": 0.5,  # which a class's six specimens can support
        "descriptor_images": 2,
        "perturbations": "published",
        "source_views": False,
    },
}


def draw(rng, label):
    return surface(rng, HUES[label] + rng.uniform(-5, 5))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("hues"), draw, HUES)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, data):
    out = tmp_path_factory.mktemp("cross-fitted") / "model"
    train(data, out, toy_recipe(**QUICK))
    return out


def test_every_group_is_learnt_from_and_calibrated_on(bundle):
    manifest, rng = read_bundle(bundle).manifest, np.random.default_rng(1)
    calibration = manifest.calibration
    assert (calibration.folds, calibration.groups, calibration.supported) == (3, 24, True)
    assert (len(manifest.seen["train"]), manifest.results["val"].images) == (72, 72)
    assert sum(manifest.contributors.by_split.values()) == 24
    by_class = manifest.results["val"].by_class
    assert (by_class["other_stone"].right.count, by_class["b"].right.of, by_class["b"].groups) == (0, 18, 6)
    model = lithoscope.load(bundle)
    frame, case = model.classify(draw(rng, "b")), model.classify_case([draw(rng, "b") for _ in range(3)])
    assert (frame.prediction.label, case.prediction.label) == ("b", "b")
    assert frame.track_record in [band.record for band in calibration.bands if band.ok]
    assert case.track_record in [band.record for band in calibration.case.bands if band.ok]
    assert frame.track_record.right == frame.track_record.of == 6


def test_a_cohort_is_calibrated_on_its_whole_recordings_mixed_and_untaught_ones_too(tmp_path, monkeypatch):
    rng, hues = np.random.default_rng(0), {"COM": 20, "COD": 120, "cystine": 300}
    results = ["COM", "COD"] * 6 + ["COM 60% + COD 40%"] * 2 + ["cystine"]
    (tmp_path / "lab.csv").write_text(
        "procedure,composition\n" + "".join(f"P-{100 + n},{r}\n" for n, r in enumerate(results))
    )
    (tmp_path / "videos").mkdir()
    for n, result in enumerate(results):
        frames = [surface(rng, hues[result.split()[0]]) for _ in range(2 if result == "cystine" else 5)]
        write_video(tmp_path / f"videos/P-{100 + n}.avi", frames, "MJPG", rate=2)
    collect(tmp_path / "videos", tmp_path / "lab.csv", out=tmp_path / "cohort")
    passes, measure = [], held_out.measure_picture
    monkeypatch.setattr(held_out, "measure_picture", lambda *args: passes.append(args) or measure(*args))
    recipe = toy_recipe(
        **QUICK | {"data": {"folds": 2}, "network": {"dimensions": 16, "prototypes_per_class": 3}}
    )
    manifest = train(tmp_path / "cohort", tmp_path / "model", recipe)
    assert {name: found.images for name, found in manifest.recording_results.items()} == {
        "val": 13,
        "test": 2,
    }
    assert sorted(path for path, *_ in passes) == sorted(tmp_path.glob("cohort/frames/*/*"))
    # No picture of a mixed stone was judged by a model that may have learnt from it.
    rows, held = read_rows(tmp_path / "cohort/mixed.csv"), {path: models for path, models, _ in passes}
    assert all(model.head for row in rows for model in held[tmp_path / "cohort" / row["path"]])
    case = lithoscope.load(tmp_path / "model").classify_case(tmp_path / "videos/P-108.avi")
    assert (case.prediction.label, case.track_record.of, case.track_record.second_component) == ("COM", 7, 2)


def test_a_refitted_head_has_not_seen_its_held_out_images(bundle, data, tmp_path):
    """Their labels are shuffled, and the head comes out the same."""
    checkpoint = load_checkpoint(run_folder(bundle))
    state = checkpoint.state
    dataset, hidden = load_dataset(data, state.recipe, 0), set(state.refits[0].held_out)
    swap = {"a": "b", "b": "a", "c": "other_stone", "other_stone": "c"}
    dataset.samples[:] = [
        Sample(**vars(s) | {"label": swap[s.label]}) if s.digest in hidden else s for s in dataset.samples
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lithoscope_training.run.plan_refits", lambda *_: state.refits[:1])
        fit(dataset, state.recipe, 0, tmp_path)
    ours, theirs = FAMILY.load(checkpoint), FAMILY.load(load_checkpoint(tmp_path))
    assert torch.equal(ours.refits[0].prototypes, theirs.refits[0].prototypes)
    assert not torch.equal(ours.head.prototypes, theirs.head.prototypes)


def test_other_stone_is_learnt_but_never_named(bundle):
    result = lithoscope.load(bundle).classify(draw(np.random.default_rng(1), "other_stone"))
    assert (result.status, result.reasons[0].code, result.prediction) == ("uncertain", "other_type", None)


def test_a_type_that_was_not_taught_is_rejected_and_the_card_measures_that(bundle):
    result = lithoscope.load(bundle).classify(surface(np.random.default_rng(1), 170))
    assert (result.status, result.reasons[0].code) == ("rejected", "unfamiliar")
    assert result.unfamiliarity > 1
    manifest = read_bundle(bundle).manifest
    assert set(manifest.calibration.left_out) == {"a", "b", "c"}
    assert max(manifest.calibration.left_out.values()) < 0.2
    assert any("left out of training in turn" in warning for warning in manifest.warnings)


def test_pruning_takes_the_prototype_from_every_head(bundle, data, tmp_path):
    report = run_pruning(
        run_folder(bundle),
        data,
        tmp_path / "less",
        remove=["b-1"],
        purity=None,
        source_views=False,
        device="cpu",
    )
    assert report["validation"]["images"] == 72
    heads = FAMILY.load(load_checkpoint(tmp_path / "less.run")).heads
    assert [len(head.owners) for head in heads] == [7, 7, 7, 7, 5, 6, 5]
    assert read_bundle(tmp_path / "less").manifest.calibration.folds == 3


def test_a_run_killed_before_its_refits_is_not_exported_and_resumes_to_the_same_heads(bundle, data, tmp_path):
    recipe, out = toy_recipe(**QUICK), tmp_path / "model"
    fit(load_dataset(data, recipe, 0), recipe, 0, run_folder(out), refit=False)
    with pytest.raises(TrainingError, match="not cross-fitted yet"):
        cli.export(run_folder(out), data, out=out)
    assert train(data, out, resume=True).calibration == read_bundle(bundle).manifest.calibration


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc")), min_size=12, max_size=60),
    st.integers(2, 5),
)
def test_folds_hold_whole_groups_once_and_leave_each_class_enough(images, folds):
    images += [(10, label) for label in "aabbcc"]
    samples = [Sample(Path(), label, f"g{group}", digest=str(n)) for n, (group, label) in enumerate(images)]
    held = [
        set(refit.held_out) for refit in plan_refits(samples, list("abc"), folds, 2) if not refit.left_out
    ]
    assert sum(map(len, held)) == len(set().union(*held)) > 0
    for fold in held:
        rest = [sample for sample in samples if sample.digest not in fold]
        assert not {s.group for s in rest} & {s.group for s in samples if s.digest in fold}
        assert all(sum(sample.label == label for sample in rest) >= 2 for label in "abc")


def test_a_checkpoint_of_format_2_still_exports_its_bundle(tmp_path):
    fixture = ROOT / "tests/fixtures/format-2"
    shutil.copy(fixture / BEST, tmp_path / BEST)
    cli.export(tmp_path / BEST, fixture.with_name("format-1") / "data", out=tmp_path / "model")
    now, then = (read_bundle(folder).manifest for folder in (tmp_path / "model", fixture / "bundle"))
    assert (now.head, now.calibration.folds) == (then.head, then.calibration.folds)


def test_the_bundle_has_a_limit_on_blur(bundle):
    assert HEAVY_BLUR <= read_bundle(bundle).manifest.calibration.thresholds.max_blur < 6.25
