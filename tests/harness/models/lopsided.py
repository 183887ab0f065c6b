"""A module in which one layer does nearly all the work, and does it with no submodule."""

import torch
from torch import nn


class Heavy(nn.Module):
    def forward(self, x):
        wide = x.repeat(1, 64)
        return x + (wide.T @ wide).tanh().mean()


class Lopsided(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(4, 16)
        self.body = nn.Sequential(nn.Tanh(), Heavy())
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.body(self.stem(x)))


def build():
    return {
        "model": Lopsided(),
        "inputs": (torch.randn(256, 4),),
        "target": torch.randint(3, (256,)),
        "loss": nn.functional.cross_entropy,
    }
