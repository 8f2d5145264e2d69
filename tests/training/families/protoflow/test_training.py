"""Recipes, runs and export of the second family."""

import subprocess
from collections import Counter

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import lithoscope
from lithoscope.bundle.folder import read_bundle
from lithoscope.bundle.session import BACKDROP, BITS, Decoder, Network
from lithoscope.classifier import load_engine
from lithoscope_training.cli.prune import prune
from lithoscope_training.cli.train import export
from lithoscope_training.config.recipes import load_recipe
from lithoscope_training.core.checkpoint import LAST, load_checkpoint, run_folder
from lithoscope_training.data.dataset import load_dataset
from lithoscope_training.errors import TrainingError
from lithoscope_training.export.graph import check_agreement, tiles_to_onnx
from lithoscope_training.families.protoflow.family import FAMILY
from lithoscope_training.families.protoflow.network import ProtoFlow
from lithoscope_training.run import fit, train
from support.needs import ROOT
from support.pictures import phantom
from support.server import COMMAND, run
from support.toys import FLOW, TARGETS, flow_recipe, planted, write_recipe

STORED = ROOT / "tests/fixtures/format-1/protoflow"


@pytest.fixture(scope="module")
def resumed(tmp_path_factory, targets):
    """A bundle from the command, which was killed after its first round and then resumed."""
    home = tmp_path_factory.mktemp("flow")
    command = ["train", targets, "--out", home / "model", "--family", "protoflow"]
    recipe = write_recipe(home / "toy.toml", FLOW)
    with subprocess.Popen([*COMMAND, *command, "--recipe", recipe], stderr=subprocess.PIPE) as process:
        assert any(b"[1/3]" in line for line in process.stderr)
        process.kill()
    done = run(*command, "--resume")
    assert done.returncode == 0, done.stderr
    assert "Resuming after step" in done.stderr
    return home / "model"


def test_a_killed_run_resumes_to_the_same_model(resumed, targets, tmp_path):
    fit(load_dataset(targets, flow_recipe(), 0), flow_recipe(), 0, tmp_path)
    ours, whole = (load_checkpoint(folder / LAST).tensors for folder in (run_folder(resumed), tmp_path))
    assert ours.keys() == whole.keys()
    assert all(torch.equal(ours[name], whole[name]) for name in whole)
    with pytest.raises(TrainingError, match="its recipe changed"):
        train(targets, resumed, resume=True, family="protopnet")


def test_it_learns_the_targets_and_its_box_finds_them(resumed):
    model, rng = lithoscope.load(resumed), np.random.default_rng(5)
    for label in TARGETS:
        for row, column in ((4, 38), (38, 6)):
            result = model.classify(planted(rng, label, at=(row, column)))
            assert (result.model.family, result.classes[0].label) == ("protoflow", label)
            box = result.prototypes[0].box
            assert row < box.y + box.height / 2 < row + 20
            assert column < box.x + box.width / 2 < column + 20


def test_each_training_tile_is_counted_for_its_likeliest_prototype(resumed, targets):
    engine = load_engine(resumed, "cpu")
    prototypes, counted = engine.manifest.prototypes, Counter()
    for sample in load_dataset(targets, flow_recipe(), 0).split("train"):
        (tile,) = engine.analyse(np.asarray(Image.open(sample.path))).assessment.outputs
        counted[prototypes[tile.scores.argmax()].id, sample.label] += 1
    assert counted == Counter({(p.id, label): p.tiles[label] for p in prototypes for label in TARGETS})


def test_blur_is_judged_on_a_larger_tile_than_the_flows(resumed):
    model, picture = lithoscope.load(resumed), planted(np.random.default_rng(5), "red")
    assert model.classify(picture).status != "rejected"
    assert [reason.code for reason in model.classify(cv2.GaussianBlur(picture, (0, 0), 2)).reasons] == [
        "blurred"
    ]


def test_onnx_agrees_with_pytorch_both_ways(resumed):
    engine, network = (
        load_engine(resumed, "cpu"),
        FAMILY.load(load_checkpoint(run_folder(resumed))),
    )
    analyses = [engine.analyse(planted(np.random.default_rng(n), "red")) for n in range(3)]
    tiles = [analysis.layout.tiles[0].pixels for analysis in analyses]
    with torch.no_grad():
        expected = dict(zip(network.OUTPUTS, network(torch.from_numpy(np.stack(tiles))), strict=True))
        z, log_det, _ = network.flow(network.values(torch.from_numpy(np.stack(tiles))))
        densities = network.mixtures.by_class(network.mixtures(z)).numpy()
    for name in ("similarity", "features", BITS):
        assert engine.network.output(name, tiles) == pytest.approx(expected[name].numpy(), abs=2e-3)
    mean_density = np.logaddexp.reduce(densities, axis=1) - np.log(2) + log_det.numpy()
    assert expected[BITS].numpy() == pytest.approx(-mean_density / (768 * np.log(2)), abs=1e-4)

    # The served logits are the classes' log-densities, but for one offset and the two scales.
    logits = {score.label: score.logit for score in analyses[0].assessment.answer.classes}
    lead = (logits["blue"] - logits["red"]) * network.scale * engine.manifest.calibration.temperature
    assert lead == pytest.approx(densities[0, 0] - densities[0, 1], abs=0.1)

    # Drawn from the noise that leads to its z, a tile comes back.
    mean, deviation = network.mixtures.means[0, 0], network.mixtures.log_deviations[0, 0].exp()
    noise = ((z - mean) / deviation).detach().numpy()
    drawn = Decoder(engine.bundle.files["decoder.onnx"]).draw(np.eye(4)[[0, 0, 0]], noise)
    assert np.abs(drawn.astype(int) - tiles).max() <= 1

    network.mixtures.means.data[0] += 0.3
    with pytest.raises(TrainingError, match="disagree on similarity"):
        check_agreement(network, engine.network, tiles)


def test_a_flow_exports_at_the_full_sized_input():
    network = ProtoFlow(flow_recipe(network={"input_size": 64, "steps": [1, 1]}).network, 2).eval()
    network.flow.solve()
    exported = Network(tiles_to_onnx(network, 64), "cpu")
    check_agreement(network, exported, [planted(np.random.default_rng(0), "red")])
    assert exported.constant(BACKDROP).shape == (64, 64, 3)


def test_the_bundle_holds_no_crop_and_no_name(resumed):
    bundle = read_bundle(resumed)
    assert {name for name in bundle.files if name.endswith(".png")} == {
        f"prototypes/{owner}-{number}.png" for owner in (0, 1) for number in (1, 2)
    }
    for path in resumed.rglob("*.*"):
        assert not any(word in path.read_bytes() for word in (b"secret", b"private", bytes(ROOT)))


def test_masks_teach_a_flow_where_the_stone_is(tmp_path):
    for label in ("WW", "STR"):
        (tmp_path / "data" / label / "mask").mkdir(parents=True)
        for number in range(8):
            for place, picture in zip(("", "mask"), phantom([label], number), strict=True):
                Image.fromarray(picture).save(
                    tmp_path / "data" / label / place / f"{number}.png", compress_level=1
                )
    train(tmp_path / "data", tmp_path / "model", flow_recipe(data={"images": "auto"}))
    result = lithoscope.load(tmp_path / "model").classify(phantom(["WW"], 20).frame)
    assert result.classes[0].label == "WW"
    assert {None, "no_stone"} <= {tile.reason for tile in result.tiles}


def test_a_nan_stops_the_run_with_its_cause(targets, tmp_path):
    with pytest.raises(TrainingError, match=r"stopped at round 1: .*NaN or infinite"):
        train(targets, tmp_path / "model", flow_recipe(schedule={"flow_rate": 1e6}))
    assert not (tmp_path / "model").exists()


def test_a_checkpoint_of_format_1_still_exports_its_model(tmp_path):
    export(STORED / "best.safetensors", STORED / "data", out=tmp_path / "again")
    stored = lithoscope.Result.model_validate_json((STORED / "result.json").read_bytes())
    for folder in (STORED / "bundle", tmp_path / "again"):
        result = lithoscope.load(folder).classify(next(STORED.glob("data/red/*/private0.png")))
        assert {p.id: p.similarity for p in result.prototypes} == pytest.approx(
            {p.id: p.similarity for p in stored.prototypes}, abs=0.01
        )
    assert load_recipe(str(STORED / "recipe.toml")) == load_checkpoint(STORED).state.recipe


def test_prune_and_sweep_say_that_they_are_for_the_other_family(tmp_path):
    data, out = STORED / "data", tmp_path / "out"
    (tmp_path / "grid.toml").write_text(f'base = "{STORED / "recipe.toml"}"')
    with pytest.raises(TrainingError, match="family is protoflow"):
        prune(STORED, data, out=out)
    done = run("sweep", data, tmp_path / "grid.toml", "--out", out)
    assert done.returncode == 1
    assert "family is protoflow" in " ".join(done.stderr.split())


def test_a_recipe_may_name_its_family_however_it_is_typed(tmp_path):
    (path := tmp_path / "mine.toml").write_text('Family = "Proto-Flow"\nbase = "Paper"')
    assert load_recipe(str(path)) == load_recipe(str(path), "protoflow") == load_recipe("paper", "protoflow")
    with pytest.raises(TrainingError, match="another family than protopnet"):
        load_recipe(str(path), "protopnet")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('backbone.name = "resnet18"', "backbone: no such setting"),
        ("network.pooled_cells = 2", "no such setting. Here there are: input_size, colour"),
        ("network.input_size = 36", "multiple of 8"),
        ("network.steps = [2]", "lengths must agree"),
        ("network.prototypes_per_class = 1", "prototypes_per_class"),
    ],
)
def test_a_faulty_recipe_names_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(TrainingError, match=cause):
        load_recipe(str(tmp_path / "mine.toml"), "protoflow")
