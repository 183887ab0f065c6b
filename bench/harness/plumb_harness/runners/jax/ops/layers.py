"""Products, norms over the last axes, attention, recurrent layers, random ops and losses."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import lax

from ..dropout import dropout
from ..norms import normalize_rows
from ..products import dense
from ..recurrent import Weights, one_direction
from .context import Context, wide
from .ctc import ctc_loss


def _matmul(context: Context, a: jax.Array, b: jax.Array) -> jax.Array:
    return dense(a.astype(context.dtype), b.astype(context.dtype), context.tuning)


def _as_rows(x: jax.Array) -> jax.Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _linear(context: Context, x: jax.Array, weight: jax.Array, bias: Any) -> jax.Array:
    # The bias's gradient too is a quicker sum over one axis.
    rows = _as_rows(x) if context.tuning.flat_products else x
    y = dense(rows.astype(context.dtype), weight.astype(context.dtype).T, context.tuning)
    return context.with_bias(y, bias).reshape(*x.shape[:-1], len(weight))


def _last_axes(*tensors: Any) -> tuple[int, ...]:
    return tuple(range(-max((tensor.ndim for tensor in tensors if tensor is not None), default=1), 0))


def _layer_norm(context: Context, x: jax.Array, weight: Any, bias: Any, eps: float) -> jax.Array:
    x, axes = wide(x), _last_axes(weight, bias)
    if context.tuning.norms_by_rows and len(axes) == 1:
        return context.scaled(normalize_rows(_as_rows(x), eps), weight, bias).reshape(x.shape)
    normal = (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + eps)
    return context.scaled(normal, weight, bias)


def _rms_norm(context: Context, x: jax.Array, weight: Any, eps: float) -> jax.Array:
    x = wide(x)
    return context.scaled(
        x * lax.rsqrt(jnp.square(x).mean(_last_axes(weight), keepdims=True) + eps), weight, None
    )


def _dropout(context: Context, x: jax.Array, rate: float) -> jax.Array:
    return dropout(x, rate, next(context.keys), context.tuning) if context.keys and rate else x


def _rand(context: Context, shape: list[int]) -> jax.Array:
    return (
        jax.random.uniform(next(context.keys), shape) if context.keys else jnp.full(shape, 0.5, jnp.float32)
    )


def _randn(context: Context, shape: list[int]) -> jax.Array:
    return jax.random.normal(next(context.keys), shape) if context.keys else jnp.zeros(shape)


def _bernoulli(context: Context, shape: list[int], probability: Any) -> jax.Array:
    return wide(
        _rand(context, shape) < probability
        if context.keys
        else jnp.full(shape, lax.stop_gradient(probability))
    )


def _fits_jaxs_attention(query: jax.Array, key: jax.Array, value: jax.Array) -> bool:
    # It asks for a kind of float16 product that XLA lacks on a CPU.
    if query.dtype == jnp.float16 and jax.default_backend() == "cpu":
        return False
    alike = query.ndim == key.ndim == 4 and key.shape == value.shape
    return bool(alike and len(key) == len(query) and key.shape[1] <= query.shape[1])


def _attention(
    context: Context, query: jax.Array, key: jax.Array, value: jax.Array, options: Any
) -> jax.Array:
    mask, is_causal, bias, scale, rate = options
    query, key, value = (x.astype(context.dtype) for x in (query, key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    # A query may see no key, and then gets zeros.
    may_be_blind = mask is not None or bias is not None
    if bias is not None:
        mask = (bias > -math.inf) & (True if mask is None else mask)
    if is_causal and may_be_blind:
        mask = mask & jnp.tri(query.shape[-2], key.shape[-2], dtype=bool)

    is_spelled_out = context.tuning.plain_attention or (rate and context.keys)
    if _fits_jaxs_attention(query, key, value) and not is_spelled_out:
        heads_inside = (x.swapaxes(1, 2) for x in (query, key, value))
        causal = is_causal and not may_be_blind
        y = jax.nn.dot_product_attention(*heads_inside, bias, mask, scale=scale, is_causal=causal)
        y = y.swapaxes(1, 2)
    else:
        if min(query.ndim, key.ndim) > 2 and 1 < key.shape[-3] < query.shape[-3]:
            key, value = (x.repeat(query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
        scores = wide(query @ key.mT) * scale + (0 if bias is None else bias)
        if is_causal and not may_be_blind:
            mask = jnp.tri(*scores.shape[-2:], dtype=bool)
        if mask is not None:
            scores = jnp.where(mask, scores, jnp.finfo(scores.dtype).min)
        y = _dropout(context, jax.nn.softmax(scores), rate).astype(context.dtype) @ value
    return jnp.where(jnp.atleast_1d(mask).any(axis=-1, keepdims=True), y, 0) if may_be_blind else y


def _recurrent_from(
    context: Context, kind: str, x: jax.Array, start: list[Any], given: list[Any], _: None, reverse: bool
) -> tuple[jax.Array, ...]:
    weight_ih, weight_hh, *biases = given
    weights = Weights(weight_ih.T, weight_hh.T, *biases)
    return one_direction(kind, weights, x.astype(context.dtype), start, reverse, context.tuning)


def _plain_recurrent(
    context: Context, nonlinearity: str, x: jax.Array, given: list[Any], start: Any, reverse: bool
) -> tuple[jax.Array, ...]:
    return _recurrent_from(context, nonlinearity, x, [start], given, None, reverse)


def _cross_entropy(_: Context, logits: jax.Array, labels: jax.Array, options: list[Any]) -> jax.Array:
    weight, ignored, reduction, smoothing = options
    logs = jax.nn.log_softmax(jnp.moveaxis(wide(logits), min(1, logits.ndim - 1), -1))
    counts = labels != ignored
    labels = jnp.where(counts, labels, 0)
    if weight is not None:
        weight = wide(lax.stop_gradient(weight))
        logs = logs * weight
    losses = -jnp.take_along_axis(logs, labels[..., None], axis=-1)[..., 0]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * logs.mean(axis=-1)
    losses = jnp.where(counts, losses, 0)
    if reduction == "mean":
        return losses.sum() / (counts if weight is None else counts * weight[labels]).sum()
    return losses.sum() if reduction == "sum" else losses


def _mean_of(loss: Callable[[jax.Array, jax.Array], jax.Array]) -> Callable[..., jax.Array]:
    return lambda _, prediction, target: loss(wide(prediction), wide(target)).mean()


OPS: dict[str, Callable[..., Any]] = {
    "matmul": _matmul,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "dropout": _dropout,
    "rand": _rand,
    "randn": _randn,
    "bernoulli": _bernoulli,
    "scaled_dot_product_attention": _attention,
    "recurrent_from": _recurrent_from,
    "plain_recurrent": _plain_recurrent,
    "cross_entropy": _cross_entropy,
    "ctc_loss": ctc_loss,
    "mse": _mean_of(optax.squared_error),
    "l1_loss": _mean_of(lambda a, b: (a - b) * jnp.sign(a - b)),
    "binary_cross_entropy_with_logits": _mean_of(optax.sigmoid_binary_cross_entropy),
}
