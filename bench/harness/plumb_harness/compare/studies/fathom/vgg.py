"""Fathom's VGG: twelve 3×3 convolutions in five stages, and three dense layers."""

from typing import Any

import torch
from torch import nn

# The width of each stage, and its number of convolutions.
STAGES = ((64, 2), (128, 2), (256, 2), (512, 3), (512, 3))


def vgg(classes: int, side: int) -> nn.Module:
    layers: list[nn.Module] = []
    channels = 3
    for width, count in STAGES:
        for _ in range(count):
            convolution = nn.Conv2d(channels, width, 3, padding=1)
            # With the default, little of the image would be left after so many layers.
            nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
            layers += [convolution, nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
        side //= 2
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(channels * side * side, 4096),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(4096, 4096),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(4096, classes),
    )


def build(batch: int = 8, classes: int = 1000, side: int = 224) -> dict[str, Any]:
    model = vgg(classes, side)
    return {
        "model": model,
        "inputs": (torch.randn(batch, 3, side, side),),
        "target": torch.randint(classes, (batch,)),
        "loss": nn.functional.cross_entropy,
        "optimizer": torch.optim.Adam(model.parameters(), lr=1e-4),
    }
