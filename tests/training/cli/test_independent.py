import numpy as np
from PIL import Image

import lithoscope
from lithoscope_training.cli.train import export, train
from lithoscope_training.core.checkpoint import run_folder
from support.toys import TOY, surface, write_recipe

HUES = {"a": 20, "b": 220}


def test_images_without_groups_give_ok_only_if_they_are_said_to_be_independent(tmp_path):
    rng, data = np.random.default_rng(0), tmp_path / "data"
    for label, hue in HUES.items():
        (data / label).mkdir(parents=True)
        for number in range(20):
            Image.fromarray(surface(rng, hue)).save(data / label / f"{number}.png")
    quick = {
        "data": {"folds": 0, "validation_share": 0.5},
        "schedule": TOY["schedule"] | {"cycles": 1},
        "export": {"error_rate": 0.5, "descriptor_images": 2, "perturbations": "published"},
    }
    path = write_recipe(tmp_path / "recipe.toml", TOY | quick)
    recipe, picture = str(path), surface(rng, HUES["a"])

    def answer(name):
        result = lithoscope.load(tmp_path / name).classify(picture, descriptors="none")
        return result.status, [reason.code for reason in result.reasons]

    train(data, out=tmp_path / "silent", recipe=recipe)
    export(run_folder(tmp_path / "silent"), data, out=tmp_path / "exported", independent=True)
    train(data, out=tmp_path / "vouched", recipe=recipe, independent=True)
    assert answer("silent") == ("uncertain", ["unproven"])
    assert answer("exported") == answer("vouched") == ("ok", [])
