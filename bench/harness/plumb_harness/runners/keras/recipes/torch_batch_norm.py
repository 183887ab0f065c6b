"""Keras normalises in a dozen passes over the batch, where PyTorch has one kernel."""

from typing import Any

import keras
import torch


# For channels last. The moving variance is the unbiased one.
class BatchNormalization(keras.layers.BatchNormalization):
    def call(self, inputs: Any, training: bool = False) -> Any:
        statistics = self.moving_mean.value, self.moving_variance.value
        weights = self.gamma.value, self.beta.value
        x, share = inputs.movedim(-1, 1), 1 - self.momentum
        y = torch.nn.functional.batch_norm(x, *statistics, *weights, bool(training), share, self.epsilon)
        return y.movedim(1, -1)
