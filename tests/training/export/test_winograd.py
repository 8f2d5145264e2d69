import pytest
import timm
import torch
from torch import nn

from lithoscope_training.export.winograd import CellConv, CellResNet


@pytest.mark.parametrize("side", [1, 2, 3, 4, 8])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 1), (1, 2)])
def test_it_gives_the_convolutions_values(side, size, stride):
    torch.manual_seed(0)
    conv, maps = nn.Conv2d(16, 7, size, stride, size // 2), torch.randn(3, 16, side, side)
    ours = CellConv(conv)(maps.permute(2, 3, 1, 0)).permute(3, 2, 0, 1)
    torch.testing.assert_close(ours, conv(maps), atol=2e-5, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize(("name", "stages"), [("resnet18", [1, 2, 3]), ("resnet18", [4]), ("resnet50", [2])])
def test_a_resnet_keeps_its_features(name, stages):
    torch.manual_seed(0)
    plain = timm.create_model(name, features_only=True, out_indices=stages, zero_init_last=False)
    cells = torch.randn(6, 3, 32, 32)
    plain.train()(cells + 1)  # so that BatchNorm has something to fold
    expected = torch.cat([stage.mean(dim=(2, 3)) for stage in plain.eval()(cells)], dim=1)
    torch.testing.assert_close(CellResNet(plain)(cells), expected, atol=1e-4, rtol=1e-4)
