"""A place's colours as channels beside the backbone's, which was trained to pass over colour.

They are random Fourier features (Rahimi and Recht, 2007), averaged over the place. So they are a smooth
histogram: a linear layer can pick out any range of colours, and a blend of two surfaces lies between them.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

_STEPS = 4  # colours that are taken along a place's side
_POWER = 2.2 / 3  # from sRGB to the cube root of the light, as in CIELAB
# Lightness, green to red, and blue to yellow. A step of 1 is about 30 in L*, and 15 in a* and b*:
# lightness depends on the distance from the lamp, so it counts less.
_AXES = ((0.97, 2.63, 0.27), (8.33, -10.0, 1.67), (2.2, 5.13, -7.33))
_TINY = 1e-3


class ColourHistogram(nn.Module):
    """N × 3 × H × W values from 0 to 255 to N × channels × H / side × W / side. Pure black shows nothing."""

    frequencies: Tensor
    phases: Tensor

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        self._block, generator = side // _STEPS, torch.Generator().manual_seed(0)
        frequencies = torch.randn(channels, 3, generator=generator) @ torch.tensor(_AXES)
        self.register_buffer("frequencies", frequencies[..., None, None])
        self.register_buffer("phases", math.tau * torch.rand(channels, generator=generator))

    def forward(self, planes: Tensor) -> Tensor:
        with torch.autocast(planes.device.type, enabled=False):
            lit = functional.avg_pool2d(planes.sum(dim=1, keepdim=True).clamp(max=1), self._block)
            colours = (functional.avg_pool2d(planes, self._block) / (255 * lit.clamp(min=_TINY))) ** _POWER
            waves = lit * functional.conv2d(colours, self.frequencies, self.phases).cos()
            sums, shares = (functional.avg_pool2d(part, _STEPS) for part in (waves, lit))
            # A black place takes the picture's mean.
            mean = sums.mean(dim=(2, 3), keepdim=True) / shares.mean(dim=(2, 3), keepdim=True).clamp(
                min=_TINY
            )
            return (sums + _TINY * mean) / (shares + _TINY)
