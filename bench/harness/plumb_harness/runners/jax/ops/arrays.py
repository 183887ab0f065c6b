"""The ops that make, move, pick and reduce values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .context import dtype_named, wide

_PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _over_axes(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda x, axes, keep: function(x, axis=tuple(axes) or None, keepdims=keep)


def _sum(x: jax.Array, **where: Any) -> jax.Array:
    return jnp.sum(x if x.dtype.kind == "i" else wide(x), **where)


def _sum_to(x: jax.Array, shape: list[int]) -> jax.Array:
    padded = [1] * (x.ndim - len(shape)) + shape
    return _sum(x, axis=tuple(axis for axis, size in enumerate(padded) if size == 1)).reshape(shape)


def _variance(x: jax.Array, axes: list[int], options: list[Any]) -> jax.Array:
    correction, keep = options
    return jnp.var(wide(x), tuple(axes) or None, correction=correction, keepdims=keep)


def _deviation(x: jax.Array, axes: list[int], options: list[Any]) -> jax.Array:
    """Its gradient is 0 where all the values are equal."""
    variance = _variance(x, axes, options)
    return jnp.where(variance == 0, 0, jnp.sqrt(jnp.where(variance == 0, 1, variance)))


def _extreme(find: Callable[..., jax.Array], x: jax.Array, axis: int, keep: bool) -> tuple[jax.Array, ...]:
    """Picked by their places, so that the first of equal values gets the whole gradient."""
    places = find(x, axis, keepdims=True)
    return tuple(
        part if keep else part.squeeze(axis) for part in (jnp.take_along_axis(x, places, axis), places)
    )


def _top_k(x: jax.Array, k: int, axis: int, options: list[bool]) -> tuple[jax.Array, ...]:
    sign = 1 if options[0] else -1
    values, places = lax.top_k(sign * x.swapaxes(axis, -1), k)
    return sign * values.swapaxes(axis, -1), places.swapaxes(axis, -1)


def _along(x: jax.Array, axis: int, index: Any) -> jax.Array:
    return x[(slice(None),) * (axis % x.ndim) + (index,)]


def _gather(x: jax.Array, axis: int, index: jax.Array) -> jax.Array:
    """The index may be shorter on the other axes."""
    covered = tuple(slice(None if other == axis % x.ndim else size) for other, size in enumerate(index.shape))
    return jnp.take_along_axis(x[covered], index, axis)


def _scatter_add(x: jax.Array, axis: int, index: jax.Array, source: jax.Array) -> jax.Array:
    places = list(jnp.indices(index.shape, sparse=True))
    places[axis] = index
    return x.at[tuple(places)].add(source[tuple(map(slice, index.shape))].astype(x.dtype))


def _pad(x: jax.Array, sizes: list[int], options: list[Any]) -> jax.Array:
    mode, value = options
    pairs = [(0, 0)] * (x.ndim - len(sizes) // 2) + list(zip(sizes[-2::-2], sizes[::-2], strict=True))
    if mode == "constant":
        return lax.pad(x, jnp.array(value).astype(x.dtype), [(*pair, 0) for pair in pairs])
    cuts = [(min(before, 0), min(after, 0), 0) for before, after in pairs]
    crop = partial(lax.pad, padding_value=jnp.zeros((), x.dtype), padding_config=cuts)
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    grow = partial(jnp.pad, pad_width=widths, mode=_PAD_MODES[mode])
    # Only a circular padding leaves out what is cropped.
    return grow(crop(x)) if mode == "circular" else crop(grow(x))


OPS: dict[str, Callable[..., Any]] = {
    "constant": lambda shape, dtype, value: jnp.full(shape, value, dtype_named(dtype)),
    "arange": lambda count, dtype: jnp.arange(count, dtype=dtype_named(dtype)),
    "one_hot": jax.nn.one_hot,
    "tril": jnp.tril,
    "softmax": lambda x, axis: jax.nn.softmax(wide(x), axis),
    "log_softmax": lambda x, axis: jax.nn.log_softmax(wide(x), axis),
    "sum": _over_axes(_sum),
    "sum_to": _sum_to,
    "mean": _over_axes(jnp.mean),
    "amax": _over_axes(jnp.max),
    "amin": _over_axes(jnp.min),
    "any": _over_axes(jnp.any),
    "all": _over_axes(jnp.all),
    "logsumexp": _over_axes(lambda x, **where: jax.nn.logsumexp(wide(x), **where)),
    "var": _variance,
    "stddev": _deviation,
    "max": partial(_extreme, jnp.argmax),
    "min": partial(_extreme, jnp.argmin),
    "argmax": lambda x, axis, keep: jnp.argmax(x, axis, keepdims=keep),
    "argmin": lambda x, axis, keep: jnp.argmin(x, axis, keepdims=keep),
    "topk": _top_k,
    "cumsum": jnp.cumsum,
    "broadcast_to": jnp.broadcast_to,
    "reshape": jnp.reshape,
    "flatten": lambda x: x.reshape(len(x), -1),
    "unsqueeze": jnp.expand_dims,
    "squeeze": jnp.squeeze,
    "permute": jnp.transpose,
    "transpose": jnp.swapaxes,
    "concat": jnp.concatenate,
    "stack": jnp.stack,
    "slice": lambda x, axis, begin, end: _along(x, axis, slice(begin, end)),
    "select": _along,
    "split_with_sizes": lambda x, sizes, axis: tuple(lax.split(x, sizes, axis % x.ndim)),
    "embedding": lambda ids, weight: jnp.take(weight, ids, axis=0),
    "gather": _gather,
    "scatter_add": _scatter_add,
    "index_select": lambda x, axis, index: jnp.take(x, jnp.atleast_1d(index), axis),
    "pad": _pad,
    "roll": jnp.roll,
    "flip": jnp.flip,
}
