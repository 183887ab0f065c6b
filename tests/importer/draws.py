"""Models whose outputs are their draws."""

import torch
from torch import nn

CHANCES = [0.5, 0.0, 0.3, 0.2]


class Draws(nn.Module):
    def __init__(self, choices, replaced):
        super().__init__()
        self.choices, self.replaced = choices, replaced
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x):
        weights = 7 * x * torch.tensor(CHANCES)
        draws = [
            torch.randint(-2, self.choices(x) - 2, (x.size(0), 1)),
            torch.randperm(x.size(0))[:, None],
            weights.multinomial(2),
            weights.multinomial(self.replaced, replacement=True),
        ]
        return torch.cat(draws, 1) * self.scale


def build(choices=lambda x: 5, replaced=2):
    model = Draws(choices, replaced)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    return {"model": model, "inputs": (torch.ones(3, 4),), "loss": torch.sum, "optimizer": optimizer}


def many_choices():
    return build(choices=lambda x: 2**18 + 1)


def many_choices_a_row():
    return build(choices=lambda x: 1000 * x.size(0))


def many_draws():
    return build(replaced=65)
