"""Convolutions, pools and resizing."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..graph import Calls, Operand, Value
from .table import Lowering, lowers, need, reshaped

Sizes = Sequence[int]


def _pair(sizes: Sizes, axes: int, height: int = 1) -> list[int]:
    """A line is an image of that height."""
    return [height, sizes[0]] if axes == 1 else [sizes[0], sizes[-1]]


def _as_images(g: Calls, x: Operand, axes: int, apply: Callable[[Operand], Value]) -> Value:
    """Plumb's windows slide over [N, C, H, W], where PyTorch's also take lines, and a single sample."""
    if len(x.shape) == 4:
        return apply(x)
    lead = (1, *x.shape)[-axes - 2 : -axes]
    shape = (*lead, *(1, *x.shape[-axes:])[-2:])
    return reshaped(g, apply(dataclasses.replace(reshaped(g, x, shape), shape=shape)), g.out.shape)


@lowers("convolution")
def convolution(
    g: Calls,
    x: Operand,
    weight: Operand,
    bias: Operand | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Value:
    axes = len(weight.shape) - 2
    need(axes <= 2, "three dimensions")
    filters = weight if axes == 2 else g.unsqueeze(weight, 2)
    options = [_pair(stride, axes), _pair(padding, axes, 0), _pair(dilation, axes), groups]
    rest = [_pair(output_padding, axes, 0)] if transposed else []
    op = "conv_transpose2d" if transposed else "conv2d"
    return _as_images(g, x, axes, lambda images: g.call(op, images, filters, bias, options, *rest))


@lowers("conv1d.default", "conv2d.default")
def conv(g: Calls, x: Operand, weight: Operand, bias: Operand | None, *options: Any) -> Value:
    stride, padding, dilation, groups = options
    return convolution(g, x, weight, bias, stride, padding, dilation, False, [], groups)


def _pool(
    g: Calls, op: str, axes: int, x: Operand, kernel: Sizes, stride: Sizes, padding: Sizes, *flags: bool
) -> Value:
    options = [_pair(kernel, axes), _pair(stride or kernel, axes), _pair(padding, axes, 0), *flags]
    return _as_images(g, x, axes, lambda images: g.call(op, images, options))


def _max_pool(axes: int) -> Lowering:
    def pool(
        g: Calls, x: Operand, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil: bool
    ) -> Value:
        need(set(dilation) == {1}, "dilation")
        return _pool(g, "max_pool2d", axes, x, kernel, stride, padding, bool(ceil), True)

    return pool


def _avg_pool(axes: int) -> Lowering:
    def pool(g: Calls, x: Operand, kernel: Sizes, stride: Sizes, padding: Sizes, *rest: Any) -> Value:
        ceil, count_padding, *divisor = rest
        need(not any(divisor), "divisor_override")
        return _pool(g, "avg_pool2d", axes, x, kernel, stride, padding, bool(ceil), bool(count_padding))

    return pool


def _adaptive_pool(op: str, axes: int) -> Lowering:
    def pool(g: Calls, x: Operand, size: Sizes) -> Value:
        def on_images(images: Operand) -> Value:
            if op == "adaptive_avg_pool2d" and set(size) == {1}:
                return reshaped(g, g.global_avg_pool(images), (*images.shape[:2], 1, 1))
            return g.call(op, images, _pair(size, axes))

        return _as_images(g, x, axes, on_images)

    return pool


for _axes in (1, 2):
    lowers(f"max_pool{_axes}d", f"max_pool{_axes}d_with_indices")(_max_pool(_axes))
    lowers(f"avg_pool{_axes}d")(_avg_pool(_axes))
    for _kind in ("avg", "max"):
        lowers(f"adaptive_{_kind}_pool{_axes}d")(_adaptive_pool(f"adaptive_{_kind}_pool2d", _axes))


@lowers("upsample_nearest2d.vec")
def nearest(g: Calls, x: Operand, size: Sizes | None, factors: Sequence[float] | None) -> Value:
    return g.interpolate(x, [size, factors, "nearest", False])


@lowers("upsample_bilinear2d.vec")
def bilinear(
    g: Calls, x: Operand, size: Sizes | None, align_corners: bool, factors: Sequence[float] | None
) -> Value:
    return g.interpolate(x, [size, factors, "bilinear", align_corners])


def _separable(name: str) -> Lowering:
    """Any other resizing is a matrix for each axis, which PyTorch gives when it resizes the identity."""

    def resize(g: Calls, x: Operand, size: Sizes | None, *rest: Any) -> Operand:
        *flags, factors = rest
        lengths = x.shape[2:]
        for axis, length in enumerate(lengths):
            # Two wide on the other axes, and not resized on them.
            shape = [length if other == axis else 2 for other in range(len(lengths))]
            identity = torch.eye(length).view(
                1, length, *(n if i == axis else 1 for i, n in enumerate(shape))
            )
            sizes = size and [size[axis] if i == axis else n for i, n in enumerate(shape)]
            scales = factors and [factors[axis] if i == axis else 1.0 for i in range(len(shape))]
            spread = getattr(torch.ops.aten, name).vec(
                identity.expand(1, length, *shape), sizes, *flags, scales
            )
            matrix = spread[0].movedim(1 + axis, 0).flatten(2)[..., 0] if len(shape) > 1 else spread[0].T
            x = g.transpose(g.linear(g.transpose(x, 2 + axis, -1), matrix, None), 2 + axis, -1)
        return x

    return resize


for _name in (
    *("upsample_nearest1d", "upsample_linear1d", "upsample_bicubic2d"),
    *(
        "_upsample_nearest_exact1d",
        "_upsample_nearest_exact2d",
        "_upsample_bilinear2d_aa",
        "_upsample_bicubic2d_aa",
    ),
):
    lowers(f"{_name}.vec")(_separable(_name))
