"""Fathom's residual network. Unlike a ResNet it has no batch norm, and only its stem shrinks the image."""

from typing import Any

import torch
from torch import Tensor, nn

WIDTHS = (128, 256, 512, 1024)
BLOCKS_A_STAGE = 3


class Bottleneck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        neck = width // 4
        self.narrow = nn.Conv2d(width, neck, 1)
        self.middle = nn.Conv2d(neck, neck, 3, padding=1)
        self.widen = nn.Conv2d(neck, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.relu(self.widen(self.middle(self.narrow(x).relu()).relu()))


def residual(classes: int) -> nn.Module:
    channels = 64
    layers = [nn.Conv2d(3, channels, 7, stride=2, padding=3), nn.ReLU(), nn.MaxPool2d(3, stride=2, padding=1)]
    for width in WIDTHS:
        layers.append(nn.Conv2d(channels, width, 1, bias=width == WIDTHS[0]))
        layers += [Bottleneck(width) for _ in range(BLOCKS_A_STAGE)]
        channels = width
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes, bias=False)
    )


def build(batch: int = 16, classes: int = 1000, side: int = 224) -> dict[str, Any]:
    model = residual(classes)
    return {
        "model": model,
        "inputs": (torch.randn(batch, 3, side, side),),
        "target": torch.randint(classes, (batch,)),
        "loss": nn.functional.cross_entropy,
        "optimizer": torch.optim.Adam(model.parameters(), lr=1e-2),
    }
