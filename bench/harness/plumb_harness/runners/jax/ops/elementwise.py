"""Elementwise ops. Where JAX's own function has another gradient at a kink, they have PyTorch's."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .context import dtype_named, wide


def as_float(x: jax.Array) -> jax.Array:
    return x if jnp.issubdtype(x.dtype, jnp.floating) else wide(x)


def _arithmetic(function: Callable[[Any, Any], jax.Array]) -> Callable[[Any, Any], jax.Array]:
    """Unless it meets integers, a mask stands for 1.0 and 0.0."""

    def apply(*operands: Any) -> jax.Array:
        kinds = [x.dtype.kind if isinstance(x, jax.Array) else None for x in operands]
        if set(kinds) <= {"b", None}:
            operands = tuple(wide(x) if kind else x for x, kind in zip(operands, kinds, strict=True))
        return function(*operands)

    return apply


def _of_floats(function: Callable[[jax.Array], jax.Array]) -> Callable[[jax.Array], jax.Array]:
    return lambda x: function(as_float(x))


def _where(mask: jax.Array, a: Any, b: Any) -> jax.Array:
    return jnp.where(mask if mask.dtype == bool else mask > 0, a, b)


def _clamp(x: jax.Array, low: float, high: float) -> jax.Array:
    return jnp.where(x < low, low, jnp.where(x > high, high, x))


def _power(base: Any, exponent: Any) -> jax.Array:
    # A whole exponent makes products, which are faster and take negative bases.
    if isinstance(exponent, float) and exponent.is_integer():
        base, exponent = as_float(base), int(exponent)
    return base**exponent


_FLOATING = {
    "exp": jnp.exp,
    "log": jnp.log,
    "log1p": jnp.log1p,
    "sqrt": jnp.sqrt,
    "rsqrt": lax.rsqrt,
    "reciprocal": jnp.reciprocal,
    "sin": jnp.sin,
    "cos": jnp.cos,
    "erf": lax.erf,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "silu": jax.nn.silu,
    # As PyTorch has it. jax.nn.gelu uses erfc, which takes twice as long.
    "gelu": lambda x: 0.5 * x * (1 + lax.erf(x * 0.5**0.5)),
    "gelu_tanh": jax.nn.gelu,
    "hardswish": jax.nn.hard_swish,
    "hardsigmoid": jax.nn.hard_sigmoid,
}
_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "pow": _power,
}

OPS: dict[str, Callable[..., Any]] = {
    **{name: _of_floats(function) for name, function in _FLOATING.items()},
    **{name: _arithmetic(function) for name, function in _ARITHMETIC.items()},
    **{name: getattr(operator, name) for name in ("gt", "lt", "ge", "le", "eq", "ne")},
    **{name: getattr(jnp, name) for name in ("logical_and", "logical_or", "logical_not")},
    **{name: getattr(jnp, name) for name in ("square", "floor", "maximum", "minimum")},
    "neg": lambda x: -(wide(x) if x.dtype == bool else x),
    "abs": lambda x: x * jnp.sign(x),
    "clamp": _clamp,
    "where": _where,
    "masked_fill": lambda x, mask, value: _where(mask, jnp.array(value).astype(x.dtype), x),
    "relu": jax.nn.relu,
    "clipped_relu": lambda x, ceiling: jnp.where(
        (x > 0) & (x < ceiling), x, jax.lax.stop_gradient(jnp.clip(x, 0, ceiling))
    ),
    "leaky_relu": lambda x, slope: jnp.where(x > 0, x, slope * x),
    "as_float": as_float,
    "cast": lambda x, dtype: x.astype(dtype_named(dtype)),
    "detach": lax.stop_gradient,
}
