"""Mixed stones, and the laboratory's shares."""

import numpy as np
import pytest

from lithoscope_training.cohort.store import open_cohort
from lithoscope_training.config.recipes import DataRecipe
from lithoscope_training.data.dataset import check_dataset
from lithoscope_training.data.shares import read_shares
from support.cohorts import fill_cohort


@pytest.mark.parametrize(
    ("text", "shares"),
    [
        ("CA 30%+COM 70%", (("COM", 0.7), ("CA", 0.3))),
        ("COD 50 % + COM 50 %", (("COD", 0.5), ("COM", 0.5))),
        ("Ia+IVa2", (("Ia", 0.5), ("IVa2", 0.5))),
        ("COM 100% / COM 60%+CA 40%", (("COM", 0.8), ("CA", 0.2))),
        ("70% COM, 30% CA", ()),
        ("COM 70+CA 30", ()),
        ("n/a", ()),
    ],
)
def test_shares_are_read_with_the_main_component_first(text, shares):
    assert read_shares(text) == shares


def test_a_cohort_gives_the_masked_frames_of_its_mixed_stones_apart(tmp_path):
    with open_cohort(tmp_path, create=True) as cohort:
        fill_cohort(cohort, ("COM",) * 3 + ("URIC",) * 3 + ("mixed",) * 2)
        found = {0: "COM 90%+CA 10%", 6: "COM 40%+URIC 60%", 7: "COM 50%+CA 50%"}
        cohort.commit({"procedures": {f"procedure-{n}": {"composition": text} for n, text in found.items()}})
        cohort.commit({"patients": {"patient-7": {"split": "test"}}})
        mask = cohort.store_mask(np.pad(np.ones((28, 44), bool), 10))
        cohort.change({key: {"mask": mask} for key in cohort.records.frames if key != "recording-6-1"})
    dataset, findings = check_dataset(tmp_path, DataRecipe(), 2, 0)
    assert (findings.problems, dataset.labels) == ([], ["COM", "URIC"])
    (mixed,) = dataset.mixed
    assert (mixed.group, mixed.split, mixed.main) == ("patient-6", "train", "URIC")
    assert mixed.shares == (("URIC", 0.6), ("COM", 0.4))
    assert {sample.shares for sample in dataset.samples} == {(), (("COM", 0.9), ("CA", 0.1))}


def test_mixed_is_a_class_in_a_manifest_that_gives_no_composition(lab):
    def rows(composition):
        return lab.rows(
            "path,label,group,composition",
            lambda n, row: [row[0], "mixed", row[2], composition] if n > 3 else [*row, ""],
        )

    lab.write(rows("whewellite 70%+Weddellite 30%"))
    dataset, _ = lab.check()
    assert dataset.labels == ["WW", "WD"]
    assert [sample.shares for sample in dataset.mixed] == [(("WW", 0.7), ("WD", 0.3))] * 4
    lab.write(rows(""))
    assert lab.check()[0].labels == ["WW", "WD", "mixed"]
