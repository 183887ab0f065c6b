"""On a CPU, Keras steps through time in Python, and each step's slice gets a gradient of full size."""

from typing import Any

import keras
import torch


def _run(op: Any, layer: keras.Layer, x: torch.Tensor, state: Any, weights: list[torch.Tensor]) -> Any:
    x = x.flip(1) if layer.go_backwards else x
    weights = [weight.to(x.dtype).t().contiguous() for weight in weights]
    outputs, *last = op(x, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, True)
    return last[0][0], outputs, [part[0] for part in last]


# For the default activations and bias, with no mask and no dropout inside the layer.
@keras.saving.register_keras_serializable("torch")
class LSTM(keras.layers.LSTM):
    def inner_loop(self, sequences: Any, initial_state: Any, mask: Any, training: bool = False) -> Any:
        weights = [weight.value for weight in self.cell.weights]
        state = [part[None] for part in initial_state]
        return _run(torch.lstm, self, sequences, state, [*weights, torch.zeros_like(weights[2])])


@keras.saving.register_keras_serializable("torch")
class GRU(keras.layers.GRU):
    def inner_loop(self, sequences: Any, initial_state: Any, mask: Any, training: bool = False) -> Any:
        thirds = [weight.value.chunk(3, -1) for weight in self.cell.weights]
        *kernels, biases = (torch.cat([reset, update, new], -1) for update, reset, new in thirds)
        return _run(torch.gru, self, sequences, initial_state[0][None], [*kernels, *biases])
