"""Fathom's variational autoencoder, 784-200-784, for MNIST. Its encoder and decoder are linear."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

SIDE = 28


class Coded(NamedTuple):
    reconstruction: Tensor
    images: Tensor
    mean: Tensor
    log_variance: Tensor


class Autoencoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = nn.Linear(SIDE * SIDE, width)
        self.log_variance = nn.Linear(SIDE * SIDE, width)
        self.decoder = nn.Linear(width, SIDE * SIDE)

    def forward(self, images: Tensor) -> Coded:
        pixels = images.flatten(1)
        mean, log_variance = self.mean(pixels), self.log_variance(pixels)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        return Coded(self.decoder(code).view_as(images), images, mean, log_variance)


def negative_evidence_bound(coded: Coded) -> Tensor:
    """Half an image's squared error, plus its code's divergence from a standard normal."""
    error = (coded.reconstruction - coded.images).square().flatten(1).sum(1)
    divergence = (coded.mean.square() + coded.log_variance.exp() - coded.log_variance - 1).sum(1)
    return (error + divergence).mean() / 2


def build(batch: int = 128) -> dict[str, Any]:
    model = Autoencoder(200)
    return {
        "model": model,
        "inputs": (torch.randn(batch, 1, SIDE, SIDE),),
        "loss": negative_evidence_bound,
        "optimizer": torch.optim.Adam(model.parameters()),
        "preprocessing": {"normalize": {"mean": [0.1307], "std": [0.3081]}},
    }
