"""PyTorch multiplies with MKL, which is slower than its oneDNN on some processors, such as AMD's."""

from typing import Any

import keras
import torch


def _product(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(left, right.t(), bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor | None) -> Any:
        ctx.save_for_backward(x, kernel)
        return _product(x, kernel, bias)

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> Any:
        (x, kernel), (for_x, _, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        dy = dy.contiguous()
        return (
            _product(dy, kernel.t()) if for_x else None,
            _product(x.t(), dy),
            dy.sum(0) if for_bias else None,
        )


class Dense(keras.layers.Dense):
    def call(self, inputs: Any, training: bool = False) -> Any:
        # 16-bit products are oneDNN's already, and a small one does not repay the call.
        if inputs.dtype != torch.float32 or inputs.shape[-1] * self.units < 2**16:
            return super().call(inputs)
        rows, bias = inputs.flatten(0, -2), self.bias.value if self.use_bias else None
        y = _Linear.apply(rows, self.kernel.value, bias)
        return self.activation(y.unflatten(0, inputs.shape[:-1]))
