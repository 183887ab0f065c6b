"""Fathom's AlexNet: five convolutions, two of them with local response norm, and three dense layers."""

from typing import Any

import torch
from torch import nn


def alexnet(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 64, 11, stride=4, padding=4),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2),
        nn.LocalResponseNorm(9, alpha=1e-3),
        nn.Conv2d(64, 192, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2),
        nn.LocalResponseNorm(9, alpha=1e-3),
        nn.Conv2d(192, 384, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(384, 256, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(256, 256, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2),
        nn.Flatten(),
        nn.Linear(256 * 6 * 6, 4096),
        nn.ReLU(),
        nn.Linear(4096, 4096),
        nn.ReLU(),
        nn.Linear(4096, classes),
    )


def build(batch: int = 64, classes: int = 1000) -> dict[str, Any]:
    model = alexnet(classes)
    return {
        "model": model,
        "inputs": (torch.randn(batch, 3, 224, 224),),
        "target": torch.randint(classes, (batch,)),
        "loss": nn.functional.cross_entropy,
        "optimizer": torch.optim.Adam(model.parameters(), lr=1e-3),
    }
