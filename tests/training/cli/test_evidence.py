"""`sweep`, `train`, `prune` and `evaluate` in turn on a toy set, and what they leave behind."""

import json
from contextlib import chdir
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
from cyclopts import App
from PIL import Image
from scipy.spatial.distance import cdist

from lithoscope.bundle.folder import Bundle, read_bundle, write_bundle
from lithoscope.classifier import load_engine
from lithoscope.errors import LithoscopeError
from lithoscope.image.geometry import Box
from lithoscope_training.core.checkpoint import BEST, load_checkpoint, save_checkpoint
from lithoscope_training.data.samples import Sample
from lithoscope_training.evaluation.explanations import masking, summarise_masking
from lithoscope_training.evaluation.latent import latent_space, nearest_cell
from lithoscope_training.evaluation.run import run_evaluation
from lithoscope_training.families.protopnet.family import FAMILY
from support.needs import ROOT
from support.toys import planted

COMMANDS = (
    "sweep frames grid.toml --out study",
    "train frames --out model --recipe recipe.toml",
    "prune model.run frames --out pruned --remove WW-2",
    "evaluate pruned frames --out evaluation",
)
RECIPE = "[export]\nerror_rate = 0.1\ndescriptor_images = 4"
GRID = 'base = "recipe.toml"\nseeds = [0]\nfolds = 2\nfine_tune = "time"\n[set]\nschedule.feature_epochs = 1'
FORMAT_1 = ROOT / "tests/fixtures/format-1/evidence"
COLOURS = {"WW": "red", "UA": "blue"}


def command(*words):
    """In this process, which has already paid for importing torch."""
    app = App()
    for entry in entry_points(group="lithoscope.commands"):
        app.command(entry.value, name=entry.name)
    app([str(word) for word in words], exit_on_error=False, result_action="return_value")


def load(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def home(tmp_path_factory, quick):
    """The folder in which the commands have run."""
    home, rng = tmp_path_factory.mktemp("evidence"), np.random.default_rng(0)
    for stone in range(1, 21):
        label = "WW" if stone % 2 else "UA"
        folder = home / "frames" / ("test" if 3 <= stone <= 8 else "train") / label / f"stone-{stone:02}"
        folder.mkdir(parents=True)
        for name in "abc":
            Image.fromarray(planted(rng, COLOURS[label])).save(folder / f"{name}.png")
    toy = quick.replace("[set]", 'base = "paper"')
    (home / "recipe.toml").write_text(toy + RECIPE)
    (home / "grid.toml").write_text(GRID)
    with chdir(home):
        for line in COMMANDS:
            command(*line.split())
    return home


def test_the_study_leaves_out_the_test_split_and_the_pruned_model_is_evaluated(home):
    assert load(home / "study/results.json")["images"] == 42
    manifest = read_bundle(home / "pruned").manifest
    assert manifest.id == load(home / "evaluation/metrics.json")["model"]["id"]
    assert [entry.id for entry in manifest.prototypes] == ["WW-1", "UA-1", "UA-2"]


def test_evaluate_agrees_with_export_on_the_test_split(home):
    metrics, manifest = load(home / "evaluation/metrics.json"), read_bundle(home / "pruned").manifest
    assert metrics["data"] == {"split": "test", "images": 18, "groups": 6, "overlap": {"train": 0, "val": 0}}
    for name in ("accuracy", "balanced_accuracy", "ok", "rejected", "coverage"):
        assert metrics["frames"][name]["value"] == pytest.approx(getattr(manifest.results["test"], name))
    assert metrics["frames"]["balanced_accuracy"]["value"] > 0.8
    assert metrics["cases"]["count"] == 6
    assert [point["label"] for point in metrics["latent"]["tsne"]["prototypes"]] == ["WW", "UA", "UA"]
    assert metrics["frechet"]["network"] == "resnet18"


def test_the_latent_space_has_each_images_cell_that_is_nearest_to_a_prototype(home):
    engine, rng = load_engine(home / "model", "cpu"), np.random.default_rng(2)
    samples = [Sample(home, label, digest=f"{label}{n}") for label in COLOURS for n in range(4)]
    found, cells = [], []
    for sample in samples:
        analysis = engine.analyse(planted(rng, COLOURS[sample.label]))
        found.append(nearest_cell(engine, analysis))
        (output,), (tile,) = analysis.assessment.used, analysis.layout.tiles
        every = engine.network.output("cells", [tile.pixels])[0][:, output.cells].T
        cells.append(every[cdist(every, engine.network.constant("prototypes")).min(axis=1).argmin()])
    between = cdist(cells[:4], cells[4:]).mean()
    assert latent_space(engine, found, samples)["distances"]["cells"]["between"] == pytest.approx(between)


def test_evaluate_warns_of_images_that_the_model_has_seen(home, tmp_path):
    metrics = run_evaluation(load_engine(home / "model", "cpu"), home / "frames/train", tmp_path, sample=1)
    counts = read_bundle(home / "model").manifest.data
    assert metrics["data"]["overlap"] == {name: sum(counts[name].values()) for name in ("train", "val")}
    assert (tmp_path / "report.html").read_text().count("trained or calibrated on 42 of these") == 1


def test_masking_tells_the_box_on_the_target_from_one_beside_it(home):
    engine, drops = load_engine(home / "model", "cpu"), {}
    analysis = engine.analyse(planted(np.random.default_rng(1), "red", at=(4, 4)))
    result = engine.explain(analysis, descriptors="none", overlays="none")
    for name, corner in {"on": 2, "beside": 38}.items():
        moved = result.prototypes[0].model_copy(update={"box": Box(x=corner, y=corner, width=24, height=24)})
        summary = summarise_masking([masking(engine, analysis, moved, np.random.default_rng(1))], ["one"])
        drops[name] = summary["drop"]["value"]
        chance = summary["random_drop"]["value"]
        assert summary["ratio"]["value"] == (pytest.approx(drops[name] / chance) if chance > 0 else None)
    assert drops["on"] > 3 * abs(drops["beside"])


def test_prune_reports_what_changed_and_leaves_a_checkpoint(home):
    report = load(home / "pruned.run/pruning.json")
    before, after = (read_bundle(home / name).manifest for name in ("model", "pruned"))
    assert [entry["removed"] for entry in report["prototypes"]] == [None, "named", None, None]
    assert report["served"]["temperature"] == {
        "before": before.calibration.temperature,
        "after": after.calibration.temperature,
    }
    weight = report["prototypes"][0]["weight"]
    assert weight == {"before": before.head["weights"][0][0], "after": after.head["weights"][0][0]}
    assert weight["after"] > weight["before"]  # it now speaks for its class alone
    old, new = (FAMILY.load(load_checkpoint(home / name)).head for name in ("model.run", "pruned.run"))
    assert new.prototypes.equal(old.prototypes[[0, 2, 3]])
    assert new.last.weight.tolist() == after.head["weights"]
    assert not list(home.glob(".*"))


def test_prune_finds_a_prototype_of_the_wrong_class_and_keeps_source_views_out(home, tmp_path):
    checkpoint, bundle = load_checkpoint(home / "model.run"), read_bundle(home / "model")
    state, network = checkpoint.state, FAMILY.load(checkpoint)
    purities = [entry["purity"] for entry in load(home / "pruned.run/pruning.json")["prototypes"]]
    vectors = network.head.prototypes.data
    vectors[0] = vectors[2 + np.argmax(purities[2:])]  # WW-1 becomes the other class's purest
    (tmp_path / "flawed.run").mkdir()
    save_checkpoint(tmp_path / "flawed.run" / BEST, state, network)
    crops = [p.model_copy(update={"source": None}) for p in bundle.manifest.prototypes]
    manifest = bundle.manifest.model_copy(update={"prototypes": crops})
    write_bundle(Bundle(manifest, bundle.files), tmp_path / "flawed")

    command("prune", tmp_path / "flawed.run", home / "frames", "--out", tmp_path / "mended")
    report, mended = load(tmp_path / "mended.run/pruning.json"), read_bundle(tmp_path / "mended")
    kept = [entry["id"] for entry in report["prototypes"] if not entry["removed"]]
    assert (report["prototypes"][0]["removed"], kept[0]) == ("impure", "WW-2")
    assert [entry.id for entry in mended.manifest.prototypes] == kept
    assert report["validation"]["balanced_accuracy"]["after"] > 0.8
    assert sum(name.endswith(".png") for name in mended.files) == len(kept)


@pytest.mark.parametrize("name", ["evaluation/metrics.json", "pruned.run/pruning.json", "study/results.json"])
def test_the_fields_of_format_1_are_all_still_there(home, name):
    assert not list(lost_fields(load(FORMAT_1 / Path(name).name), load(home / name)))


def lost_fields(then, now):
    """A part that is null, or an empty list, says nothing of its fields."""
    if isinstance(then, dict) and now is not None:
        for key, value in then.items():
            yield from lost_fields(value, now[key]) if key in now else [key]
    elif isinstance(then, list) and then and now:
        yield from lost_fields(then[0], now[0])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model.run frames --out model", "would replace the checkpoint"),
        ("pruned.run frames --out new --remove WW-2", "no prototype WW-2. The checkpoint has WW-1, UA-1"),
        ("model.run frames --out new --remove ww-1 WW-2", "leave WW with no prototype"),
        ("model.run frames --out frames", "would be lost"),
    ],
)
def test_prune_refuses_before_it_writes(home, arguments, cause):
    with chdir(home), pytest.raises(LithoscopeError, match=cause):
        command("prune", *arguments.split())
    assert not list(home.glob("new*"))
