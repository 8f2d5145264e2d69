"""Channel statistics, and the head that found the stone in checkpoints before format 3."""

import torch
from torch import Tensor, nn

_STONE_WIDTH = 64


class Standardise(nn.Module):
    """Fixed channel statistics. Stages differ in scale, and a frozen backbone cannot adapt."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))

    def fit(self, features: Tensor) -> None:
        deviation = features.std(dim=0, correction=0)
        self.mean.copy_(features.mean(dim=0))
        self.deviation.copy_(deviation + 0.1 * deviation.mean() + 1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation


class StoneHead(nn.Module):
    """The logit that a cell shows stone, from the same features as the prototypes. It is only loaded."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.standardise = Standardise(channels)
        self.layers = nn.Sequential(nn.Linear(channels, _STONE_WIDTH), nn.ReLU(), nn.Linear(_STONE_WIDTH, 1))

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(self.standardise(features))
        return logits[..., 0]
