"""Models whose outputs are their draws."""

import torch
from torch import nn

CHANCES = [0.5, 0.0, 0.3, 0.2]


class Draws(nn.Module):
    def __init__(self, choices):
        super().__init__()
        self.choices = choices
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x):
        weights = 7 * x * torch.tensor(CHANCES)
        draws = [
            torch.randint(-2, self.choices - 2, (x.size(0), 1)),
            torch.randperm(x.size(0))[:, None],
            weights.multinomial(2),
            weights.multinomial(2, replacement=True),
        ]
        return torch.cat(draws, 1) * self.scale


def build(choices=5):
    model = Draws(choices)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    return {"model": model, "inputs": (torch.ones(3, 4),), "loss": torch.sum, "optimizer": optimizer}


def too_many():
    return build(choices=2**18 + 1)
