"""How much is trained: in full for `make test-gpu`, and at a tiny size for the test suite."""

from typing import NamedTuple


class Size(NamedTuple):
    labels: list[str]
    images: int  # of each class, to train on
    frames: int  # unseen, to compare the devices on
    least_accuracy: float  # balanced, on the validation images
    recipes: dict[str, dict]  # what each changes in its family's default


_DATA = {"independent": True}
_EXPORT = {"descriptor_images": 6}
_RANDOM = {"weights": "random"}  # pretrained ones would need the network

FULL = Size(
    labels=["WW", "WD", "UA", "STR", "BRU", "CYS"],
    images=15,
    frames=18,
    least_accuracy=1 / 3,  # twice that of guessing
    recipes={
        # `standard`: features are cached, a finder is fitted, and the head is cross-fitted.
        "protopnet": {
            "data": _DATA | {"folds": 3},
            "backbone": _RANDOM,
            "augmentation": {"views": 1},
            "export": _EXPORT,
        },
        # As published: the backbone learns too, from whole tiles.
        "protopnet-paper": {
            "base": "paper",
            "data": _DATA | {"patch_cover": 0.4},
            "backbone": _RANDOM | {"name": "resnet18", "stages": [2]},
            "network": {"input_size": 64, "cell_size": 16},
            "schedule": {"cycles": 1, "warmup_epochs": 2, "batch_size": 16},
            "export": _EXPORT,
        },
        "protoflow": {
            "family": "protoflow",
            "data": _DATA,
            "schedule": {"rounds": 2, "batches": 100, "batch_size": 32},
            "export": _EXPORT,
        },
    },
)

TINY = Size(
    labels=["WW", "STR"],
    images=8,
    frames=2,
    least_accuracy=0.75,
    recipes={
        "protopnet": {
            "base": "fast",
            "data": _DATA | {"folds": 0},
            "backbone": _RANDOM | {"stages": [1]},
            "network": {"input_size": 32, "cell_size": 8, "prototypes_per_class": 2},
            "schedule": {"cycles": 1, "feature_epochs": 3, "last_layer_epochs": 1, "batch_size": 12},
            "augmentation": {"views": 1},
            "export": {"descriptor_images": 2},
        },
        "protoflow": {
            "family": "protoflow",
            "data": _DATA,
            "network": {"input_size": 16, "steps": [1, 1], "widths": [8, 8], "prototypes_per_class": 2},
            "schedule": {"rounds": 2, "batches": 40, "batch_size": 12},
            "export": {"descriptor_images": 2, "perturbations": "published"},
        },
    },
)
