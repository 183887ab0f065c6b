"""The ops on images, which they take and give as [N, H, W, C]. Filters are in PyTorch's order."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ....tensors import Array
from ..pooling import max_pool, window_sums
from ..products import LAYOUTS, Pair, Window, convolve
from .context import Context, wide


def _conv2d(context: Context, x: jax.Array, weight: jax.Array, bias: Any, options: list[Any]) -> jax.Array:
    *pairs, groups = options
    stride, padding, dilation = map(tuple, pairs)
    x, filters = x.astype(context.dtype), weight.astype(context.dtype).transpose(2, 3, 1, 0)
    y = convolve(x, filters, Window(stride, padding, dilation, groups), context.tuning)
    return context.with_bias(y, bias)


def _conv1d(context: Context, x: jax.Array, weight: jax.Array, bias: Any, options: list[Any]) -> jax.Array:
    """On [N, C, L]."""
    stride, padding, dilation, groups = options
    in_2d = [(1, stride), (0, padding), (1, dilation), groups]
    return _conv2d(context, x.swapaxes(1, 2)[:, None], weight[:, :, None], bias, in_2d)[:, 0].swapaxes(1, 2)


def _conv_transpose2d(
    context: Context, x: jax.Array, weight: jax.Array, bias: Any, options: list[Any], extra: Pair
) -> jax.Array:
    """As lax.conv_transpose, which has no groups."""
    stride, padding, dilation, groups = options
    kernel = weight.shape[2:]
    grouped = weight.astype(context.dtype).reshape(groups, len(weight) // groups, -1, *kernel)
    filters = jnp.flip(grouped.transpose(3, 4, 1, 0, 2), (0, 1)).reshape(*kernel, len(weight) // groups, -1)
    before = [apart * (taps - 1) - size for apart, taps, size in zip(dilation, kernel, padding, strict=True)]
    sides = [(size, size + more) for size, more in zip(before, extra, strict=True)]
    x = x.astype(context.dtype)
    y = lax.conv_general_dilated(x, filters, (1, 1), sides, stride, dilation, LAYOUTS, groups)
    return context.with_bias(y, bias)


def _window_starts(size: int, taps: int, step: int, padding: int, ceil_mode: bool) -> Array:
    """In the image's own places, so the first may be negative."""
    room = size + 2 * padding - taps + (step - 1 if ceil_mode else 0)
    starts = np.arange(room // step + 1) * step - padding
    return starts[starts < size]


def _pool_windows(x: jax.Array, options: list[Any]) -> tuple[list[tuple[int, int]], Array]:
    """The padding of each axis, and the number that an average divides each window by."""
    kernel, stride, padding, ceil_mode, counts_padding = options
    sides, counts = [], []
    for size, taps, step, pad in zip(x.shape[1:3], kernel, stride or kernel, padding, strict=True):
        starts, counted = _window_starts(size, taps, step, pad, ceil_mode), pad if counts_padding else 0
        sides.append((pad, max(int(starts[-1]) + taps - size, 0)))
        counts.append(np.minimum(starts + taps, size + counted) - np.maximum(starts, -counted))
    return [(0, 0), *sides, (0, 0)], np.outer(*counts)


def _max_pool2d(context: Context, x: jax.Array, options: list[Any]) -> jax.Array:
    kernel, stride, (sides, _) = options[0], options[1] or options[0], _pool_windows(x, options)
    if context.tuning.pooling_by_slices:
        return max_pool(jnp.pad(x, sides, constant_values=-math.inf), kernel, stride, (0, 0))
    return lax.reduce_window(x, -math.inf, lax.max, (1, *kernel, 1), (1, *stride, 1), sides)


def _avg_pool2d(context: Context, x: jax.Array, options: list[Any]) -> jax.Array:
    kernel, stride, (sides, counts) = options[0], options[1] or options[0], _pool_windows(x, options)
    if context.tuning.pooling_by_slices:
        sums = window_sums(jnp.pad(x, sides), kernel, stride, (0, 0))
    else:
        sums = lax.reduce_window(x, 0.0, lax.add, (1, *kernel, 1), (1, *stride, 1), sides)
    return sums / counts[..., None].astype(x.dtype)


def _adaptive_windows(size: int, count: int) -> list[slice]:
    return [slice(place * size // count, -(-(place + 1) * size // count)) for place in range(count)]


def _resampled(x: jax.Array, down: Array, across: Array) -> jax.Array:
    """By a matrix [out, in] for each axis, as jax.image.resize does."""
    return jnp.einsum("nhwc,ih,jw->nijc", x, down.astype(x.dtype), across.astype(x.dtype))


def _even_pool(x: jax.Array, sizes: Pair) -> list[Any] | None:
    """The options of the plain pool that an adaptive one is, if its windows are all alike."""
    (height, odd_height), (width, odd_width) = map(divmod, x.shape[1:3], sizes)
    return None if odd_height or odd_width else [(height, width), None, (0, 0), False, True]


def _adaptive_avg_pool2d(context: Context, x: jax.Array, sizes: Pair) -> jax.Array:
    if list(sizes) == [1, 1]:
        return x.mean(axis=(1, 2), keepdims=True)
    if options := _even_pool(x, sizes):
        return _avg_pool2d(context, x, options)
    down, across = (
        np.stack([np.eye(size)[window].mean(axis=0) for window in _adaptive_windows(size, count)])
        for size, count in zip(x.shape[1:3], sizes, strict=True)
    )
    return _resampled(x, down, across)


def _adaptive_max_pool2d(context: Context, x: jax.Array, sizes: Pair) -> jax.Array:
    if options := _even_pool(x, sizes):
        return _max_pool2d(context, x, options)
    windows = itertools.product(*map(_adaptive_windows, x.shape[1:3], sizes))
    largest = [_adaptive_max_pool2d(context, x[:, rows, columns], (1, 1)) for rows, columns in windows]
    return jnp.concatenate(largest, axis=1).reshape(len(x), *sizes, -1)


def _linear_weights(size: int, count: int, step: float, align_corners: bool) -> Array:
    places = np.linspace(0, size - 1, count) if align_corners else (np.arange(count) + 0.5) * step - 0.5
    return np.asarray(np.maximum(1 - np.abs(places.clip(0, size - 1)[:, None] - np.arange(size)), 0))


def _interpolate(_: Context, x: jax.Array, options: list[Any]) -> jax.Array:
    """jax.image.resize has other conventions for the nearest pixel, and none for aligned corners."""
    counts, factors, mode, align_corners = options
    sizes = x.shape[1:3]
    if factors:
        counts = [int(size * factor) for size, factor in zip(sizes, factors, strict=True)]
    steps = [1 / factors[axis] if factors else sizes[axis] / counts[axis] for axis in (0, 1)]
    if mode == "bilinear":
        return _resampled(x, *(_linear_weights(sizes[i], counts[i], steps[i], align_corners) for i in (0, 1)))
    for axis, size, count, step in zip((1, 2), sizes, counts, steps, strict=True):
        # In float32, as PyTorch works them out.
        places = np.minimum((np.arange(count, dtype=np.float32) * np.float32(step)).astype(int), size - 1)
        repeats = np.array_equal(places, np.arange(size).repeat(count // size))
        x = jnp.repeat(x, count // size, axis) if repeats else jnp.take(x, places, axis)
    return x


def _batch_norm(
    context: Context, x: jax.Array, weight: Any, bias: Any, mean: Any, variance: Any, options: list[Any]
) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    """Also on [N, C]. With the result come the new running statistics, if there are any."""
    training, momentum, eps = options
    x, running, changed = wide(x), (mean, variance), []
    if training:
        axes, count = tuple(range(x.ndim - 1)), math.prod(x.shape[:-1])
        mean, variance = x.mean(axes), x.var(axes)
        for old, new in zip(running, (mean, variance * count / (count - 1)), strict=True):
            changed += [] if old is None else [old + momentum * (new - old)]
    return context.scaled((x - mean) * lax.rsqrt(variance + eps), weight, bias), tuple(changed)


def _group_norm(context: Context, x: jax.Array, groups: int, weight: Any, bias: Any, eps: float) -> jax.Array:
    """Also on [N, C, ...] of any other rank."""
    axis = -1 if x.ndim == 4 else 1
    last = jnp.moveaxis(wide(x), axis, -1)
    grouped = last.reshape(len(x), -1, groups, last.shape[-1] // groups)
    normal = (grouped - grouped.mean((1, 3), keepdims=True)) * lax.rsqrt(
        grouped.var((1, 3), keepdims=True) + eps
    )
    return jnp.moveaxis(context.scaled(normal.reshape(last.shape), weight, bias), -1, axis)


def _local_response_norm(_: Context, x: jax.Array, size: int, options: list[float]) -> jax.Array:
    """Also on [N, C, ...] of any other rank."""
    alpha, beta, k = options
    axis = 3 if x.ndim == 4 else 1
    window = [size if place == axis else 1 for place in range(x.ndim)]
    sides = [(taps // 2, (taps - 1) // 2) for taps in window]
    sums = lax.reduce_window(jnp.square(wide(x)), 0.0, lax.add, window, [1] * x.ndim, sides)
    return x / (k + alpha / size * sums) ** beta


OPS: dict[str, Callable[..., Any]] = {
    "conv1d": _conv1d,
    "conv2d": _conv2d,
    "conv_transpose2d": _conv_transpose2d,
    "max_pool2d": _max_pool2d,
    "avg_pool2d": _avg_pool2d,
    "global_avg_pool": lambda _, x: x.mean(axis=(1, 2)),
    "adaptive_avg_pool2d": _adaptive_avg_pool2d,
    "adaptive_max_pool2d": _adaptive_max_pool2d,
    "interpolate": _interpolate,
    "batch_norm": _batch_norm,
    "group_norm": _group_norm,
    "local_response_norm": _local_response_norm,
}
