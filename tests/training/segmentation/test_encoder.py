import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

from lithoscope_training.errors import TrainingError
from lithoscope_training.features.backbone import REVISIONS
from lithoscope_training.segmentation.encoder import MODEL, as_cells, cells_in_view, default_encoder


def test_what_lies_beside_the_view_changes_no_feature(encoder, seen):
    one = seen("WW")
    without_text = one.frame.copy()
    without_text[:, :190] = one.frame[-1, 0]
    assert (without_text != one.frame).any()
    assert np.array_equal(encoder.encode(without_text), one.features)
    assert one.features.nbytes < 100_000


def test_a_file_of_weights_in_full_precision_gives_the_same_features(seen, tmp_path, monkeypatch):
    one, copy = seen("WW"), tmp_path / "Weights (1).safetensors"
    copy.symlink_to(hf_hub_download(f"timm/{MODEL}", "model.safetensors", revision=REVISIONS[MODEL]))
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    cosines = (as_cells(default_encoder(copy).encode(one.frame)) * as_cells(one.features)).sum(dim=2)
    assert cosines.numpy()[cells_in_view(one.features)].mean() > 0.99


def test_weights_that_cannot_be_had_are_explained(tmp_path, monkeypatch):
    other = tmp_path / "other.safetensors"
    with pytest.raises(TrainingError, match="does not exist"):
        default_encoder(other)
    save_file({"cls_token": torch.zeros(1, 1, 384)}, other)
    with pytest.raises(TrainingError, match="does not hold the weights"):
        default_encoder(other)

    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(TrainingError, match=r"(?s)no route.*model\.safetensors.*--weights"):
        default_encoder()
