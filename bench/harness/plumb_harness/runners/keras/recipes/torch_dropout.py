"""PyTorch's dropout draws its mask with `bernoulli_`, which on a CPU takes much longer than `rand`."""

from typing import Any

import keras
import torch


class Dropout(keras.layers.Dropout):
    def call(self, inputs: Any, training: bool = False) -> Any:
        if not (training and 0 < self.rate < 1) or self.noise_shape or self.seed is not None:
            return super().call(inputs, training)
        kept = torch.rand_like(inputs, dtype=torch.float32).ge_(self.rate)
        return inputs * kept.div_(1 - self.rate).to(inputs.dtype)
