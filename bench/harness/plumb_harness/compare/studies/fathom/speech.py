"""Fathom's Deep Speech: three dense layers, a recurrent one in both directions, and CTC over phonemes."""

from typing import Any

import torch
from torch import Tensor, nn

COEFFICIENTS = 26
# Also pads the target. The phonemes count from 1.
BLANK = 0


class Recognizer(nn.Module):
    def __init__(self, width: int, phonemes: int) -> None:
        super().__init__()
        self.dense = nn.Sequential()
        for features in (COEFFICIENTS, width, width):
            self.dense.extend([nn.Linear(features, width), nn.Hardtanh(0, 20)])
        self.recurrent = nn.RNN(width, width, nonlinearity="relu", batch_first=True, bidirectional=True)
        self.phonemes = nn.Linear(width, 1 + phonemes)

    def forward(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        forwards, backwards = self.recurrent(self.dense(frames))[0].chunk(2, -1)
        return self.phonemes(forwards + backwards).log_softmax(-1), lengths


def transcription_loss(output: tuple[Tensor, Tensor], target: Tensor) -> Tensor:
    scores, lengths = output
    # PyTorch has no CTC in 16 bits.
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    # A transcript with too few frames has an infinite loss. For data that has some, add zero_infinity=True.
    return nn.functional.ctc_loss(scores.transpose(0, 1), target, lengths, (target != BLANK).sum(1), BLANK)


def build(
    batch: int = 32, width: int = 1024, phonemes: int = 61, frames: int = 1566, labels: int = 75
) -> dict[str, Any]:
    model = Recognizer(width, phonemes)
    target = torch.randint(1, 1 + phonemes, (batch, labels))
    is_padding = torch.arange(labels) >= torch.randint(labels // 2, labels + 1, (batch, 1))
    return {
        "model": model,
        "inputs": {
            "frames": torch.randn(batch, frames, COEFFICIENTS),
            "lengths": torch.randint(frames // 2, frames + 1, (batch,)),
        },
        "target": target.masked_fill(is_padding, BLANK),
        "loss": transcription_loss,
        "optimizer": torch.optim.SGD(model.parameters(), lr=0.01),
    }
