"""A dense layer's product and a convolution, in forms that a variant chooses to avoid XLA's slow paths."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from .variants import Tuning, is_worth_folding

Pair = Sequence[int]
LAYOUTS = ("NHWC", "HWIO", "NHWC")


class Window(NamedTuple):
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)
    groups: int = 1


def product(a: jax.Array, b: jax.Array) -> jax.Array:
    """Of two matrices."""
    is_bfloat16_on_cpu = a.dtype == jnp.bfloat16 and jax.default_backend() == "cpu"
    return _bfloat16_product(a, b) if is_bfloat16_on_cpu else a @ b


@jax.custom_vjp
def _bfloat16_product(a: jax.Array, b: jax.Array) -> jax.Array:
    """XLA widens the operands unless the result is float32, and unless neither is read transposed."""
    return jnp.matmul(*lax.optimization_barrier((a, b)), preferred_element_type=jnp.float32).astype(a.dtype)


def _bfloat16_backward(operands: Sequence[jax.Array], dy: jax.Array) -> tuple[jax.Array, ...]:
    a, b = operands
    return _bfloat16_product(dy, b.T), _bfloat16_product(a.T, dy)


def dense(x: jax.Array, kernel: jax.Array, tuning: Tuning) -> jax.Array:
    """With more than two axes, the kernel's gradient needs a transposed copy, which XLA makes slowly."""
    if not tuning.flat_products or kernel.ndim != 2:
        return x @ kernel
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return product(rows, kernel).reshape(*x.shape[:-1], kernel.shape[1])


def convolve(x: jax.Array, filters: jax.Array, window: Window, tuning: Tuning) -> jax.Array:
    """On [N, H, W, C], with filters of [H, W, in, out]."""
    kernel = filters.shape[:2]
    if window.groups > 1:
        return (_grouped if tuning.groups_by_taps else _plain)(x, filters, window)
    is_small = tuning.small_maps_as_products and math.prod(x.shape[1:3]) < math.prod(kernel)
    if is_small or (tuning.flat_products and kernel == (1, 1)):
        patches = jnp.concatenate(_taps(x, kernel, window), axis=-1)
        return dense(patches, filters.reshape(-1, filters.shape[-1]), tuning)
    if tuning.folded_channels and is_worth_folding(x.shape[-1], kernel) and window.dilation[1] == 1:
        return _folded(x, filters, window)
    return _plain(x, filters, window)


def _plain(x: jax.Array, filters: jax.Array, window: Window) -> jax.Array:
    sides = [(size, size) for size in window.padding]
    return lax.conv_general_dilated(
        x, filters, window.stride, sides, None, window.dilation, LAYOUTS, window.groups
    )


def _padded(x: jax.Array, window: Window) -> jax.Array:
    return jnp.pad(x, [(0, 0), *((size, size) for size in window.padding), (0, 0)])


def _taps(x: jax.Array, kernel: Pair, window: Window) -> list[jax.Array]:
    """What each place in the kernel meets. JAX's own function for this is a convolution again."""
    x = _padded(x, window)
    rows, columns = (
        [slice(tap * apart, size - (taps - 1 - tap) * apart, step) for tap in range(taps)]
        for size, taps, apart, step in zip(x.shape[1:3], kernel, window.dilation, window.stride, strict=True)
    )
    return [x[:, row, column] for row in rows for column in columns]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _folded(x: jax.Array, filters: jax.Array, window: Window) -> jax.Array:
    """As one channel in longer rows. XLA's innermost loop is otherwise over the few channels."""
    channels = x.shape[-1]
    stride, padding = ((down, across * channels) for down, across in (window.stride, window.padding))
    rows = filters.reshape(len(filters), -1, 1, filters.shape[-1])
    return _plain(x.reshape(*x.shape[:2], -1, 1), rows, Window(stride, padding, window.dilation))


def _folded_backward(window: Window, operands: Sequence[jax.Array], dy: jax.Array) -> tuple[jax.Array, ...]:
    x, filters = operands
    (dx,) = jax.vjp(lambda x: _plain(x, filters, window), x)[1](dy)
    # With the channels first, the patches are copied a row at a time.
    planes = jnp.moveaxis(x, -1, 0).reshape(-1, *x.shape[1:3], 1)
    patches = jnp.stack(_taps(planes, filters.shape[:2], window)).reshape(math.prod(filters.shape[:3]), -1)
    return dx, (patches @ dy.reshape(-1, dy.shape[-1])).reshape(filters.shape)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _grouped(x: jax.Array, filters: jax.Array, window: Window) -> jax.Array:
    """XLA would run a depthwise convolution as a tiny product for each channel."""
    if filters.shape[2:] != (1, window.groups):
        return _plain(x, filters, window)
    taps = _taps(x.astype(jnp.float32), filters.shape[:2], window)
    return reduce(jnp.add, map(jnp.multiply, taps, filters.reshape(len(taps), -1))).astype(x.dtype)


def _grouped_backward(window: Window, operands: Sequence[jax.Array], dy: jax.Array) -> tuple[jax.Array, ...]:
    x, filters = operands
    return _input_gradient(x, filters, dy, window), _filters_gradient(x, filters, dy, window)


def _input_gradient(x: jax.Array, filters: jax.Array, dy: jax.Array, window: Window) -> jax.Array:
    """The stride's zeros are written out, since XLA has only a naive loop for them with groups."""
    sides = [
        (apart * (taps - 1) - pad, size + pad - 1 - step * (count - 1), step - 1)
        for size, count, taps, step, pad, apart in zip(
            x.shape[1:3], dy.shape[1:3], filters.shape[:2], *window[:3], strict=True
        )
    ]
    spread = lax.pad(dy, jnp.zeros((), dy.dtype), [(0, 0, 0), *sides, (0, 0, 0)])
    by_group = filters[::-1, ::-1].reshape(*filters.shape[:3], window.groups, -1)
    turned = by_group.swapaxes(2, 4).reshape(*filters.shape[:2], -1, x.shape[-1])
    return _grouped(spread, turned, window._replace(stride=(1, 1), padding=(0, 0)))


def _filters_gradient(x: jax.Array, filters: jax.Array, dy: jax.Array, window: Window) -> jax.Array:
    """XLA would work out that of a convolution without groups, and throw most of it away."""
    padded, (down, across) = _padded(x, window), window.stride
    span = (len(x), down * (dy.shape[1] - 1) + 1, across * (dy.shape[2] - 1) + 1, x.shape[-1])

    def of_tap(corner: jax.Array) -> jax.Array:
        met = lax.dynamic_slice(padded, (0, *corner, 0), span)[:, ::down, ::across]
        if filters.shape[2:] == (1, window.groups):
            return (met.astype(jnp.float32) * dy).sum((0, 1, 2)).astype(x.dtype)
        by_group = (part.reshape(*dy.shape[:3], window.groups, -1) for part in (met, dy))
        return jnp.einsum("nhwgi,nhwgo->igo", *by_group)

    corners = jnp.indices(filters.shape[:2]).reshape(2, -1).T * jnp.array(window.dilation)
    return lax.map(of_tap, corners).reshape(filters.shape)


_bfloat16_product.defvjp(lambda a, b: (_bfloat16_product(a, b), (a, b)), _bfloat16_backward)
_folded.defvjp(lambda x, filters, window: (_folded(x, filters, window), (x, filters)), _folded_backward)
_grouped.defvjp(lambda x, filters, window: (_grouped(x, filters, window), (x, filters)), _grouped_backward)
