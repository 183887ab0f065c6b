"""Fathom's deep Q-network, which values each action in an Atari game from its last four frames."""

from typing import Any

import torch
from torch import Tensor, nn


class QNetwork(nn.Module):
    def __init__(self, actions: int) -> None:
        super().__init__()
        self.values = nn.Sequential(
            nn.Conv2d(4, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, 512),
            nn.ReLU(),
            nn.Linear(512, actions),
        )

    def forward(self, frames: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The value of every action, and of the one that was taken."""
        values = self.values(frames)
        return values, values.gather(1, action[:, None])[:, 0]


def build(batch: int = 32, actions: int = 4) -> dict[str, Any]:
    model = QNetwork(actions)
    return {
        "model": model,
        "inputs": {"frames": torch.rand(batch, 4, 84, 84), "action": torch.randint(actions, (batch,))},
        # The reward, plus the discounted value of the next state, which an older copy of the network gives.
        "target": torch.randn(batch),
        "loss": lambda output, target: nn.functional.huber_loss(output[1], target),
        "optimizer": torch.optim.RMSprop(model.parameters(), lr=2e-4, alpha=0.99, eps=1e-6),
    }
