"""Faster forms of two functions on a CPU. They replace torch.nn.functional's, and so reach any module."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_dropout, _max_pool2d = functional.dropout, functional.max_pool2d
_aten = torch.ops.aten


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """PyTorch's own draws its mask with bernoulli_, which takes much longer than rand."""
    if not (training and 0 < p < 1):
        return _dropout(input, p, training, inplace)
    # 16-bit random numbers would round the rate.
    mask = torch.rand_like(input, dtype=torch.float32).ge_(p).mul_(1 / (1 - p)).to(input.dtype)
    return input.mul_(mask) if inplace else input * mask


def _pool(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]
) -> tuple[Tensor, Tensor]:
    result: tuple[Tensor, Tensor] = _aten.max_pool2d_with_indices(x, kernel, stride, padding)
    return result


def _unpool(
    grad: Tensor,
    x: Tensor,
    indices: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
) -> Tensor:
    result: Tensor = _aten.max_pool2d_with_indices_backward(
        grad, x, kernel, stride, padding, 1, False, indices
    )
    return result


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], output[1])
    ctx.window = inputs[1:]


def _gradient(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return _opaque_unpool(grad, *ctx.saved_tensors, *ctx.window), None, None, None


# Inductor calls a custom op as it is.
_WINDOW = "int[] kernel, int[] stride, int[] padding"
_opaque_pool = torch.library.custom_op(
    "plumb::max_pool2d", _pool, mutates_args=(), schema=f"(Tensor x, {_WINDOW}) -> (Tensor, Tensor)"
)
_opaque_unpool = torch.library.custom_op(
    "plumb::unpool",
    _unpool,
    mutates_args=(),
    schema=f"(Tensor grad, Tensor x, Tensor indices, {_WINDOW}) -> Tensor",
)
_opaque_pool.register_fake(_pool)
_opaque_unpool.register_fake(_unpool)
_opaque_pool.register_autograd(_gradient, setup_context=_keep)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The code that Inductor writes to find and follow the winners is several times slower than ATen's."""
    if not input.requires_grad or dilation != 1 or ceil_mode or return_indices:
        return _max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)  # type: ignore[call-overload]
    window = [
        [size] if isinstance(size, int) else size for size in (kernel_size, stride or kernel_size, padding)
    ]
    return _opaque_pool(input, *window)[0]


def substitute(rand_dropout: bool, aten_max_pool: bool) -> None:
    functional.dropout = dropout if rand_dropout else _dropout
    functional.max_pool2d = max_pool2d if aten_max_pool else _max_pool2d
