"""The descriptors name the true cue. `benchmarks/cues.py` asks the same at full size."""

import re
import shutil

import cv2
import numpy as np

import lithoscope
from lithoscope.bundle.editing import name_prototype
from lithoscope.bundle.folder import read_bundle
from lithoscope.classifier import load_engine
from lithoscope.explain.cues import SplitTile
from lithoscope.explain.references import Change, References
from lithoscope.result import DESCRIPTORS, marked
from lithoscope_training.cli.prune import prune
from lithoscope_training.core.checkpoint import run_folder
from lithoscope_training.run import train
from support.toys import SIZE, planted, surface, toy_recipe, write_set

PLAIN = {"hue": 30, "saturation": 0.35, "value": 110, "grain": 5, "dots": False}
VARIANTS = {  # each differs from the class `plain` in one cue
    "yellow": ("hue", {"hue": 65}),
    "vivid": ("saturation", {"saturation": 0.75}),
    "light": ("intensity", {"value": 200}),
    "grainy": ("texture", {"grain": 16}),
    "dotted": ("texture", {"dots": True}),
}


def variant(rng, label):
    hue, saturation, value, grain, dots = (PLAIN | VARIANTS.get(label, ("", {}))[1]).values()
    field = 1.0 * (rng.random((SIZE, SIZE)) < 0.015) if dots else rng.standard_normal((SIZE, SIZE))
    field = cv2.GaussianBlur(field, (0, 0), 0.8)
    hsv = np.stack(
        np.broadcast_arrays(hue, saturation, value + grain * (field - field.mean()) / field.std()), -1
    )
    hsv *= rng.uniform(0.88, 1.12, 3)
    return cv2.cvtColor(hsv.astype(np.float32), cv2.COLOR_HSV2RGB).clip(0, 255).astype(np.uint8)


def by_grain(rng, label):
    return surface(rng, rng.uniform(0, 90), grain={"smooth": 3, "rough": 12}[label])


def trained_on(folder, draw, labels, count):
    train(
        write_set(folder / "data", draw, labels, count),
        folder / "model",
        toy_recipe(network={"cell_size": 16}, export={"descriptor_images": 1}),  # a cell must hold a pattern
    )
    return folder / "model"


def test_two_classes_that_differ_only_by_grain_are_explained_by_texture(tmp_path):
    model, rng = (
        lithoscope.load(trained_on(tmp_path, by_grain, ["smooth", "rough"], 24)),
        np.random.default_rng(1),
    )
    results = [model.classify(by_grain(rng, label), overlays="none") for label in 12 * ["smooth", "rough"]]
    shown = [marked(result)[0] for result in results if result.prototypes]
    assert len(shown) >= 12
    assert np.mean([re.findall("|".join(DESCRIPTORS), e.sentence) == ["texture"] for e in shown]) >= 0.9
    for entry in shown:
        words = {"smooth": "Against rough: .*(uneven|grainy|mottled)", "rough": "Against smooth: .*smooth"}
        assert re.match(words[entry.label], entry.against)


def test_among_six_classes_the_cue_is_the_one_that_sets_the_two_apart(tmp_path):
    engine = load_engine(trained_on(tmp_path, variant, ["plain", *VARIANTS], 12), "cpu")
    references, rng = References(engine.bundle, engine.network), np.random.default_rng(1)
    owners = np.array([entry.label for entry in engine.manifest.prototypes])
    for label, (cue, _) in VARIANTS.items():
        for own, rival in 2 * [(label, "plain"), ("plain", label)]:
            analysis = engine.analyse(variant(rng, own))
            tile, output = analysis.layout.tiles[0].pixels, analysis.assessment.outputs[0]
            best = np.where(owners == own, output.scores, -np.inf).argmax()
            bars = references.descriptors([Change(SplitTile(tile, output.cells), output, own, rival)])[0][
                best
            ]
            assert DESCRIPTORS[np.abs(bars).argmax()] == cue, (own, rival, bars)
    assert all(any(dict(entry.descriptors).values()) for entry in engine.manifest.prototypes)


def test_a_small_target_is_explained_by_its_own_colour_and_its_box_holds_the_peak(trained):
    result = lithoscope.load(trained).classify(planted(np.random.default_rng(3), "red"), descriptors="all")
    first = result.prototypes[0]
    assert max(DESCRIPTORS, key=dict(first.descriptors.local).get) == "hue"
    for entry in result.prototypes:
        assert {entry.label, entry.descriptors.rival} == {"red", "blue"}
        steps, box = np.array(entry.heatmap.values, float), entry.box
        values = steps.reshape(8, 2, 8, 2).mean(axis=(1, 3))  # of each cell
        cell = SIZE // len(values)
        inside = values[box.y // cell :, box.x // cell :][: box.height // cell, : box.width // cell]
        assert np.nanmax(inside) == np.nanmax(values)


def test_pruning_keeps_the_names_of_the_prototypes_that_stay(trained, targets, tmp_path, capsys):
    """They come from the pruned model, and from the one that is replaced."""
    source, out = (shutil.copytree(trained, tmp_path / name) for name in ("source", "out"))
    shutil.copytree(run_folder(trained), run_folder(source))
    prototypes = read_bundle(trained).manifest.prototypes
    gone = next(entry.id for entry in prototypes if entry.number == 2)
    first, second, *_ = (entry.id for entry in prototypes if entry.id != gone)
    for model, prototype, name in ((source, first, "inherited"), (out, second, "newer"), (out, gone, "lost")):
        name_prototype(model, prototype, name)
    prune(run_folder(source), targets, out=out, remove=[gone])
    names = {entry.id: entry.name for entry in read_bundle(out).manifest.prototypes if entry.name}
    assert names == {first: "inherited", second: "newer"}
    assert f'not kept: {gone} "lost"' in " ".join(capsys.readouterr().err.split())
