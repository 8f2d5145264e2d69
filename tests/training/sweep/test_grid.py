from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from lithoscope_training.config.recipes import load_recipe
from lithoscope_training.data.dataset import Dataset
from lithoscope_training.data.samples import Sample, class_table
from lithoscope_training.errors import TrainingError
from lithoscope_training.sweep.grid import load_grid
from lithoscope_training.sweep.results import summarise, to_markdown
from lithoscope_training.sweep.runs import Outcome, make_folds, plan, prepare


@pytest.fixture
def grid(tmp_path):
    def load(text):
        (tmp_path / "grid.toml").write_text(text, encoding="utf-8")
        return load_grid(str(tmp_path / "grid.toml"))

    return load


def listed(groups):
    """A data set from {group: (labels of its images, split)}. No file is behind it."""
    samples = [
        Sample(Path("none"), label, group, split, digest=f"{group}-{number}")
        for group, (labels, split) in groups.items()
        for number, label in enumerate(labels)
    ]
    return Dataset(samples, class_table({sample.label for sample in samples}), {}, [])


DATA = listed(
    {f"g{n}": ("aaab" if n % 2 else "bbbba", "val" if n < 2 else "train") for n in range(12)}
    | {"held": ("ab", "test")}
)


def test_the_shipped_grid_is_the_papers_table():
    paper = load_grid("Paper")
    assert len({entry.row for entry in paper.entries}) == 15
    assert len({entry.column for entry in paper.entries}) == 5
    (best,) = (e for e in paper.entries if (e.row, e.column) == ("resnet50, 3 a class", "CIC"))
    assert (best.recipe.loss, best.recipe.schedule) == (
        load_recipe("paper").loss,
        load_recipe("paper").schedule,
    )
    runs = Counter(run.model for run in plan(paper, make_folds(DATA, paper.folds))[1].values())
    assert runs["prototypes"] == 75 * 5 * 5


def test_a_setting_that_a_loss_does_not_read_repeats_no_run(grid):
    losses = grid(
        '[vary]\nloss.name = ["ce", "protopnet", "cic", "ppic"]\nloss.icnn = ["released", "printed"]'
    )
    assert [entry.column for entry in losses.entries] == [
        *("ce", "protopnet", "cic, released", "cic, printed", "ppic, released", "ppic, printed")
    ]
    runs = Counter(run.model for run in plan(losses, make_folds(DATA, 2))[1].values())
    assert runs == {"prototypes": 6 * 3 * 2, "fine-tuned": 3 * 2, "logistic": 2}


def test_a_baseline_has_the_input_of_the_recipe_that_it_answers(grid):
    sizes = grid("[[variants]]\nnetwork.input_size = 64\n[[variants]]\nnetwork.input_size = 128")
    cells = [cell for cell in plan(sizes, make_folds(DATA, 2))[0] if cell.model == "logistic"]
    assert [(cell.column, cell.recipe.network.input_size) for cell in cells] == [
        ("logistic, as input_size 64", 64),
        ("logistic, as input_size 128", 128),
    ]


def test_a_grid_as_people_type_it(grid):
    clean = grid(
        'seeds = [1]\nmodels = ["fine-tuned"]\n[vary]\nbackbone = ["vgg16"]\nnetwork.pooled_cells = [2]'
    )
    typed = (
        '\ufeffSeeds = 1\r\nMODELS = "Fine tuned"\r\n'
        '[Vary]\r\nBackbone = "VGG-16"\r\n"Network.Pooled-Cells" = 2'
    )
    assert grid(typed) == clean


def test_files_are_found_beside_the_grid(grid, tmp_path):
    (tmp_path / "mine.toml").write_text("[network]\ndimensions = 7")
    (entry,) = grid('base = "mine.toml"\n[set]\nbackbone.weights = "w.pt"').entries
    assert entry.recipe.network.dimensions == 7
    assert entry.recipe.backbone.weights == str(tmp_path / "w.pt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed = 1", "no key seed, only base, seeds"),
        ("folds = 1", "folds must be a whole number from 2"),
        ("fine_tune = true", "fine_tune must be"),
        ("seeds = [", "not TOML"),
        ("# nothing yet", "is empty"),
        ("[vary]\nloss = []", "has no values"),
        ("[vary]\npooled_cells = [1]", "pooled_cells is not a setting"),
        ("[vary]\nnetwork.pooled = [1]", "network.pooled: no such setting"),
        ('[vary]\nloss = ["cic", "hinge"]', "loss.name: Input should be"),
        ("[vary]\nprototypes = [1]\nnetwork.prototypes_per_class = [2]", "given twice"),
        ('[vary]\nloss = ["ce"]\n[[variants]]\nloss = "cic"', "and also in"),
        ('[[variants]]\nname = "a"\nloss = "ce"\n[[variants]]\nname = "a"', "both be called a"),
        ('fine_tune = "time"\nmodels = ["fine-tuned"]', 'needs "prototypes"'),
    ],
)
def test_a_faulty_grid_is_refused_with_the_cause(grid, text, cause):
    with pytest.raises(TrainingError, match=cause):
        grid(text)


def test_folds_score_each_image_once_and_keep_groups_and_the_test_split_apart():
    scored = []
    for fold in make_folds(DATA, 4):
        fold = prepare(fold, load_recipe("fast"))
        groups = [{sample.group for sample in fold.split(name)} for name in ("train", "val", "test")]
        assert all(groups)
        assert sum(map(len, groups)) == len(set().union(*groups)) == 12
        assert len(groups[2]) == 3
        scored += [sample.digest for sample in fold.split("test")]
    assert sorted(scored) == sorted(sample.digest for sample in DATA.samples if sample.group != "held")
    assert [sample.group for sample in make_folds(DATA, "test")[0].split("test")] == ["held", "held"]


@pytest.mark.parametrize(
    ("folds", "cause"), [(4, "there are 3"), (2, "class c has too few groups"), ("test", "no test split")]
)
def test_data_that_cannot_be_folded(folds, cause):
    with pytest.raises(TrainingError, match=cause):
        make_folds(listed({"x": ("ab", "train"), "y": ("ab", "train"), "z": ("c", "val")}), folds)


def test_the_table_pools_a_seeds_folds_and_leaves_out_a_seed_that_lacks_one(grid):
    chosen = grid('folds = 2\nmodels = ["prototypes"]\n[[variants]]\nname = "<b>|x"')
    folds = make_folds(DATA, 2)
    cells, runs = plan(chosen, folds)
    outcomes = {}
    for key, run in list(runs.items())[:-1]:  # seed 0 is always right; the others always say "a"
        truth = [run.fold.labels.index(sample.label) for sample in run.fold.split("test")]
        outcomes[key] = Outcome(predictions=[0] * len(truth) if run.seed else truth, seconds=1)
    results = summarise(chosen, folds, cells, outcomes)
    (entry,) = results["results"]
    assert entry["balanced_accuracy"]["values"] == [1, 0.5]
    assert entry["accuracy"]["values"] == [1, 24 / 54]
    table = to_markdown(results | {"failures": []})
    assert f"75.0 ± {100 * np.sqrt(0.125):.1f} (2 of 3 seeds)" in table
    assert r"\<b>\|x" in table
