"""What a trained bundle promises."""

import csv
import shutil

import numpy as np
import pytest
import torch

import lithoscope
from lithoscope.bundle.folder import read_bundle
from lithoscope.classifier import load_engine
from lithoscope.drawing.canvas import from_png
from lithoscope.explain.cues import SplitTile
from lithoscope.explain.references import Change, References
from lithoscope.image.geometry import edges, resize
from lithoscope.media.sources import read_frame
from lithoscope.result import DESCRIPTORS
from lithoscope_training.cli import train as cli
from lithoscope_training.config.recipes import make_recipe
from lithoscope_training.core.checkpoint import load_checkpoint, run_folder
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.graph import check_agreement
from lithoscope_training.export.statistics import balance_perturbations, feature_shift, interleave_classes
from lithoscope_training.families.protopnet.family import FAMILY
from lithoscope_training.run import train
from support.needs import ROOT, real_data
from support.pictures import centre, encode, with_orientation
from support.server import serving
from support.toys import SIZE, planted, surface, toy_recipe, write_set


@pytest.fixture(scope="module")
def checkpoint(trained):
    return load_checkpoint(run_folder(trained))


@pytest.fixture(scope="module")
def engine(trained):
    return load_engine(trained, "cpu")


@pytest.fixture(scope="module")
def dataset(targets, checkpoint):
    return load_dataset(targets, checkpoint.state.recipe, 0)


def pixels(sample):
    return read_frame(sample.path, lithoscope.Limits())


def test_each_prototype_is_a_training_cell_of_its_class_and_its_picture_shows_it(checkpoint, dataset, engine):
    network, specimens = FAMILY.load(checkpoint), set()
    for p, (origin, info) in enumerate(
        zip(checkpoint.state.origins, engine.manifest.prototypes, strict=True)
    ):
        (sample,) = (sample for sample in dataset.split("train") if sample.digest == origin.digest)
        assert sample.label == info.label
        specimens.add(sample.group)
        image = pixels(sample)
        with torch.no_grad():
            cells = network.head.embed(network.backbone(torch.from_numpy(image[None])))[0]
        assert torch.allclose(cells[origin.cell], network.head.prototypes[p], atol=5e-3)

        x, y = (8 * index + 4 for index in divmod(origin.cell, 8)[::-1])
        left, top, right, bottom = np.array(edges(info.source_box)) * SIZE / 224
        assert left < x < right
        assert top < y < bottom
        assert max(x - left, right - x, y - top, bottom - y) < 4 + SIZE / 8 + 0.5
        boxed = image[round(top) : round(bottom), round(left) : round(right)]
        assert np.array_equal(from_png(engine.bundle.files[info.picture]), resize(boxed, 64, 64))
    assert len(specimens) == 4


def test_neighbours_are_the_nearest_image_in_each_of_the_nearest_other_groups(checkpoint, dataset, engine):
    samples = dataset.split("train")
    steps = engine.network.run([pixels(sample) for sample in samples]).similarity
    peaks = steps.reshape(*steps.shape[:2], 8, 2, 8, 2).mean(axis=(3, 5)).max(axis=(2, 3))
    for p, (origin, info) in enumerate(
        zip(checkpoint.state.origins, engine.manifest.prototypes, strict=True)
    ):
        (own,) = (sample.group for sample in samples if sample.digest == origin.digest)
        best = {samples[i].group: i for i in np.argsort(peaks[:, p]) if samples[i].group != own}
        nearest = sorted(best.values(), key=lambda i: -peaks[i, p])[:4]
        assert [near.similarity for near in info.neighbours] == pytest.approx(peaks[nearest, p], abs=1e-3)
        assert [near.label for near in info.neighbours] == [samples[i].label for i in nearest]
        assert all(from_png(engine.bundle.files[near.picture]).any() for near in info.neighbours)


def test_the_served_logits_are_pytorchs(checkpoint, dataset, engine):
    network = FAMILY.load(checkpoint)
    for sample in dataset.split("val"):
        with torch.no_grad():
            features = network.backbone(torch.from_numpy(pixels(sample)[None]))
            logits = network.head(features, torch.ones(1, 64, dtype=torch.bool)).logits[0]
        served = {
            score.label: score.logit for score in engine.analyse(pixels(sample)).assessment.answer.classes
        }
        expected = logits / engine.manifest.calibration.temperature
        assert [served[label] for label in dataset.labels] == pytest.approx(expected.tolist(), abs=1e-3)


def test_the_agreement_check_can_fail(checkpoint, dataset, engine):
    network = FAMILY.load(checkpoint)
    network.head.prototypes.data += 0.05
    with pytest.raises(TrainingError, match="disagree on similarity"):
        check_agreement(network, engine.network, [pixels(dataset.samples[0])])


def test_global_descriptors_are_the_score_weighted_mean_of_the_local_ones(dataset, engine):
    scores, local = [], []
    own, references = engine.manifest.prototypes[0], References(engine.bundle, engine.network)
    (rival,) = set(dataset.labels) - {own.label}
    for sample in interleave_classes(dataset.split("train"))[:24]:
        if sample.label == own.label:
            analysis = engine.analyse(pixels(sample))
            tile, output = analysis.layout.tiles[0].pixels, analysis.assessment.outputs[0]
            scores.append(output.scores[0])
            local.append(
                references.descriptors([Change(SplitTile(tile, output.cells), output, own.label, rival)])[0][
                    0
                ]
            )
    stored = list(dict(own.descriptors).values())
    assert stored == pytest.approx(np.average(local, axis=0, weights=scores), abs=1e-3)


def test_balanced_perturbations_move_the_features_equally(dataset, engine):
    tiles = [pixels(sample) for sample in dataset.split("train")[::2]]
    plain, strengths = engine.network.run(tiles).features, balance_perturbations(tiles, engine.network)
    shifts = [feature_shift(tiles, plain, name, strengths, engine.network) for name in DESCRIPTORS]
    assert max(shifts) < 1.25 * min(shifts)


def test_the_bundle_names_no_file_or_group_and_admits_its_few_groups(trained, engine):
    for path in filter(lambda path: path.is_file(), trained.rglob("*")):
        assert not any(
            word in path.read_bytes() for word in (b"private", b"secret", b"site-packages", b"pytest")
        )
    assert not engine.manifest.calibration.supported
    assert all(words in " ".join(engine.manifest.warnings) for words in ("no `ok`", "at least 14 of 14"))
    assert {path.name for path in run_folder(trained).iterdir()} == {"best.safetensors", "last.safetensors"}
    assert {path.stat().st_mode & 0o777 for path in run_folder(trained).iterdir()} == {0o600}


def patch_trained(folder, targets, **sections):
    export = {"perturbations": "published", "descriptor_images": 2}
    train(targets, folder / "model", toy_recipe(export=export, **sections))
    return lithoscope.load(folder / "model")


@pytest.fixture(scope="module")
def patch_model(tmp_path_factory, targets):
    """Strong decay and mild augmentation put the prototypes on the target itself, so coordinates show."""
    flips = {"transforms": ["flip"], "probability": 0.5, "lighting": 0}
    folder = tmp_path_factory.mktemp("patches")
    return patch_trained(folder, targets, schedule={"weight_decay": 0.03}, augmentation=flips)


def test_under_the_default_settings_a_box_is_where_its_cells_see_the_target(targets, tmp_path):
    """It need not be on the target, because a cell of the first stage sees a square of 47 px."""
    reach = (20 + 47 + 8) / 2  # the target, that square, and the cell in which the box's centre lies
    model = patch_trained(tmp_path, targets)
    for row, column in ((20, 190), (95, 40), (60, 110)):
        result = model.classify(planted(np.random.default_rng(5), "red", (130, 260), (row, column)))
        best = max((p for p in result.prototypes if p.label == "red"), key=lambda p: p.similarity)
        assert centre(best.box) == pytest.approx((row + 10, column + 10), abs=reach)


@pytest.mark.parametrize(
    ("shape", "at"), [((64, 260), (20, 190)), ((260, 64), (30, 25)), ((130, 200), (95, 40))]
)
@pytest.mark.parametrize("orientation", [None, 6])
def test_a_box_lands_on_a_planted_target(patch_model, shape, at, orientation):
    picture = planted(np.random.default_rng(5), "red", shape, at)
    result = patch_model.classify(with_orientation(picture, orientation) if orientation else picture)
    assert (result.image.height, result.image.width) == shape
    best = max((p for p in result.prototypes if p.label == "red"), key=lambda p: p.similarity)
    assert centre(best.box) == pytest.approx((at[0] + 10, at[1] + 10), abs=10)


ONLY_IN = {
    "hue": lambda rng, label: surface(
        rng, {"a": 20, "b": 50}[label] + rng.uniform(-3, 3), grain=rng.uniform(1, 7)
    ),
    "texture": lambda rng, label: surface(rng, rng.uniform(0, 360), grain={"a": 7, "b": 0.5}[label]),
}


@pytest.mark.parametrize("name", ONLY_IN)
def test_the_descriptor_in_which_classes_differ_leads(tmp_path, name):
    manifest = train(write_set(tmp_path / "data", ONLY_IN[name], "ab", 36), tmp_path / "model", toy_recipe())
    # Smoothing can take grain away and turning the hue goes one way, so class `a` is the one they undo.
    result = lithoscope.load(tmp_path / "model").classify(ONLY_IN[name](np.random.default_rng(9), "a"))
    assert result.classes[0].label == "a"
    overall = [prototype.descriptors for prototype in manifest.prototypes if prototype.label == "a"]
    for descriptors in (*overall, result.prototypes[0].descriptors.local):
        assert max(descriptors, key=lambda entry: entry[1])[0] == name


def test_export_finds_moved_data_and_can_leave_out_the_source_views(trained, targets, engine, tmp_path):
    moved = shutil.copytree(targets, tmp_path / "moved")
    cli.export(run_folder(trained), moved, out=tmp_path / "again", no_source_views=True)
    again = read_bundle(tmp_path / "again")
    assert again.manifest.calibration.temperature == pytest.approx(engine.manifest.calibration.temperature)
    assert (
        set(again.files)
        == {name for name in engine.bundle.files if "source" not in name and "near" not in name}
        != set(engine.bundle.files)
    )


def test_export_refuses_data_without_a_prototypes_image(trained, targets, checkpoint, dataset, tmp_path):
    moved = shutil.copytree(targets, tmp_path / "moved")
    source = next(sample for sample in dataset.samples if sample.digest == checkpoint.state.origins[0].digest)
    (moved / source.path.relative_to(targets)).unlink()
    with pytest.raises(TrainingError, match="a prototype comes from"):
        cli.export(run_folder(trained), moved, out=tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_a_reference_that_is_no_longer_in_its_place_is_reported(trained, targets):
    stored = load_checkpoint(run_folder(trained))
    assert not any("reference pictures" in text for text in read_bundle(trained).manifest.warnings)
    first, last = stored.state.origins[0], stored.state.origins[-1]
    stored.state.origins[0] = first.model_copy(update={"digest": last.digest})
    (warning,) = FAMILY.export(stored, stored.state.load_data(targets), source_views=False).warnings
    assert "reference pictures are not what the model learnt" in warning


def test_a_checkpoint_and_a_recipe_of_format_1_still_work(tmp_path):
    fixture = ROOT / "tests/fixtures/format-1"
    cli.export(fixture / "best.safetensors", fixture / "data", out=tmp_path / "model")
    now, then = (read_bundle(folder).manifest for folder in (tmp_path / "model", fixture / "bundle"))
    assert (now.head, now.classes) == (then.head, then.classes)
    assert not any("reference pictures" in text for text in now.warnings)
    assert cli.load_recipe(str(fixture / "recipe.toml")).network.dimensions == 4


def test_a_run_of_format_1_resumes_though_fast_has_changed(tmp_path):
    fixture = ROOT / "tests/fixtures/format-1"
    (tmp_path / "model.run").mkdir()
    shutil.copy(fixture / "best.safetensors", tmp_path / "model.run/last.safetensors")
    recipe = cli.load_recipe(str(fixture / "recipe.toml"))
    shutil.copy(fixture / "best.safetensors", tmp_path / "model.run")
    manifest = train(fixture / "data", tmp_path / "model", recipe, resume=True)
    assert manifest.head == read_bundle(fixture / "bundle").manifest.head


def test_real_tiles_train_and_serve_well_above_chance(tmp_path):
    folder = real_data("histology")
    rows = list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))
    rows = [row for row in rows if row["split"] != "test"][::9]
    names = {"tumor": "tumour / <b>", "lympho": "Lympho ü"}  # labels are text, wherever they go
    lines = [
        f"{folder / r['path']},{names.get(r['label'], r['label'])},{r['group']},{r['split']}" for r in rows
    ]
    (tmp_path / "some.csv").write_text("\n".join(["path,label,group,split", *lines]), encoding="utf-8")
    recipe = make_recipe(
        {
            "base": "fast",
            "data": {"folds": 0},
            "export": {"descriptor_images": 24},
        }
    )
    manifest = train(tmp_path / "some.csv", tmp_path / "model", recipe)
    assert manifest.results["val"].accuracy > 0.5

    val = [row for row in rows if row["split"] == "val"]
    with serving(tmp_path / "log", "--model", tmp_path / "model") as client:
        results = [
            client.post("/classify?descriptors=none", content=(folder / r["path"]).read_bytes()).json()
            for r in val
        ]
        right = [
            a["classes"][:1] and a["classes"][0]["label"] == names.get(r["label"], r["label"])
            for a, r in zip(results, val, strict=True)
        ]
        assert np.mean(list(map(bool, right))) == pytest.approx(manifest.results["val"].accuracy)
        assert all(
            client.get(entry["image_url"]).content.startswith(b"\x89PNG")
            for entry in results[0]["prototypes"]
        )
        assert not results[0]["model"]["demo"]
        noise = np.random.default_rng(0).integers(0, 256, (150, 150, 3), np.uint8)
        assert client.post("/classify", content=encode(noise)).json()["reasons"][0]["code"] == "unfamiliar"
