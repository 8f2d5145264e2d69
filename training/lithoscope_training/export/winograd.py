"""A ResNet on many small cells, in the form that costs ONNX Runtime the least CPU time.

After the stem, maps are rows × columns × channels × cells. A 3 × 3 convolution is then y = A (G k ⊙ B x)
along each axis, for a kernel k and a map x (Lavin and Gray, CVPR 2016). On a map of 4 × 4 that takes 36
products for each pair of channels, in place of 144. The results differ only by rounding.
"""

from copy import deepcopy
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad
from torch.nn.utils.fusion import fuse_conv_bn_eval

_POINTS = (0, 1, -1, 2, -0.5)  # and infinity; these keep the rounding error small


class CellResNet(nn.Module):
    """From N × 3 × s × s whitened cells to N × C: the means of the stages that timm's `body` gives."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = deepcopy(body).eval()
        for name, stage in self.body.items():
            for parent in list(stage.modules()) if name.startswith("layer") else ():
                for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                    if isinstance(conv, nn.Conv2d):
                        setattr(parent, conv_name, CellConv(fuse_conv_bn_eval(conv, norm)))
                        setattr(parent, norm_name, nn.Identity())

    def forward(self, maps: Tensor) -> Tensor:
        means = []
        for name, module in self.body.items():
            if name == "layer1":  # the runtime is quick only where a permutation moves one axis
                _, channels, side, _ = maps.shape
                maps = maps.flatten(1).T.reshape(channels, side**2, -1).transpose(0, 1)
                maps = maps.reshape(side, side, channels, -1)
            maps = module(maps)
            if name in self.body.return_layers:
                means.append(maps.mean(dim=(0, 1)).T if name.startswith("layer") else maps.mean(dim=(2, 3)))
        return torch.cat(means, dim=1)


class CellConv(nn.Module):
    """A convolution of square maps that are rows × columns × channels × cells.

    The file keeps the kernel, and the runtime transforms it when it loads. The products are written as 1 × 1
    convolutions, whose weights the runtime arranges once. It would arrange a stack of matrices at every call.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, maps: Tensor) -> Tensor:
        plain = self.conv.kernel_size == (3, 3) and self.conv.stride == (1, 1)
        return self._winograd(maps) if plain and len(maps) in _TRANSFORMS else self._by_windows(maps)

    def _winograd(self, maps: Tensor) -> Tensor:
        (side, _, inputs, _), outputs = maps.shape, self.conv.out_channels
        a, g, b = (matrix.to(maps) for matrix in _TRANSFORMS[side])
        weights = _on_both_axes(g, self.conv.weight.permute(2, 3, 0, 1)).reshape(-1, inputs, 1, 1)
        parts, groups = len(b), len(g) ** 2
        # A adds its second product to every output, so the bias can join that one.
        bias = (torch.arange(groups) == len(g) + 1)[:, None] * cast("Tensor", self.conv.bias)
        spread = _spread(b, maps).reshape(parts**2, groups * inputs, 1, -1)
        products = conv2d(spread, weights, bias.flatten(), groups=groups)
        return _gather(a, products, parts).reshape(side, side, outputs, -1)

    def _by_windows(self, maps: Tensor) -> Tensor:
        """The values under the kernel become the channels of each output position."""
        (side, _, inputs, _), conv = maps.shape, self.conv
        size, stride, margin = conv.kernel_size[0], conv.stride[0], cast("int", conv.padding[0])
        places = pad(torch.arange(side**2).reshape(side, side), (margin,) * 4, value=side**2)
        windows = places.unfold(0, size, stride).unfold(1, size, stride)
        values = pad(maps.reshape(side**2, -1), (0, 0, 0, margin)).index_select(0, windows.flatten())
        weights = conv.weight.permute(0, 2, 3, 1).reshape(conv.out_channels, -1, 1, 1)
        result = conv2d(values.reshape(len(windows) ** 2, size**2 * inputs, 1, -1), weights, conv.bias)
        return result.reshape(len(windows), len(windows), conv.out_channels, -1)


def _on_both_axes(matrix: Tensor, values: Tensor) -> Tensor:
    """Apply an m × n matrix to the rows and columns of n² leading positions. Gives m² × the rest."""
    return torch.kron(matrix, matrix) @ values.reshape(matrix.shape[1] ** 2, -1)


def _spread(b: Tensor, values: Tensor) -> Tensor:
    """Apply B, which is parts × m × n. Gives parts² × m² × the rest."""
    parts, m, n = b.shape
    if parts == 1:
        return _on_both_axes(b[0], values)
    return b[:, None] @ (b.reshape(-1, n) @ values.reshape(n, -1)).reshape(parts, 1, m, n, -1)


def _gather(a: Tensor, products: Tensor, parts: int) -> Tensor:
    """Apply A to each of the parts² blocks, and put them side by side."""
    if parts == 1:
        return _on_both_axes(a, products)
    n, m = a.shape
    rows = (a @ products.reshape(parts**2, m, -1)).reshape(parts, parts, n, m, -1)
    return (a @ rows).transpose(1, 2)


def _transforms(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """A, G and B, for a map that is padded with zeros."""
    if side == 2:  # y₀ = k₁(x₀ + x₁) + (k₂ − k₁)x₁, and y₁ = k₁(x₀ + x₁) + (k₀ − k₁)x₀
        return (
            torch.tensor([[1, 1, 0], [0, 1, 1]]),
            torch.tensor([[0, -1, 1], [0, 1, 0], [1, -1, 0]]),
            torch.tensor([[[0, 1], [1, 1], [1, 0]]]),
        )
    parts = side // 4  # each gives four outputs, from six inputs
    padded = torch.eye(side + 2, dtype=torch.float64)[:, 1:-1]
    return (
        _vandermonde(4).T.contiguous(),
        _vandermonde(3),
        torch.stack([_vandermonde(6).inverse().T @ padded[4 * i : 4 * i + 6] for i in range(parts)]),
    )


def _vandermonde(terms: int) -> Tensor:
    """It evaluates a polynomial at the six points."""
    finite = torch.vander(torch.tensor(_POINTS, dtype=torch.float64), terms, increasing=True)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


_TRANSFORMS = {side: _transforms(side) for side in (2, 4, 8)}
