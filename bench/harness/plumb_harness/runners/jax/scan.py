"""A recurrent layer's scan, with a backward pass of its own.

Left to JAX, each step back would add to the weights' gradient. Here that is one product, after the loop.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Arrays = tuple[jax.Array, ...]


class Loop(NamedTuple):
    kind: str
    reverse: bool
    unroll: int


def _lstm_gates(squashed: jax.Array) -> Arrays:
    i, f, g, o = jnp.split(squashed, 4, axis=-1)
    return 0.5 * i + 0.5, 0.5 * f + 0.5, g, 0.5 * o + 0.5


def _lstm_scale(hidden: int) -> Any:
    """A sigmoid is a scaled tanh, so one call serves all four gates."""
    return np.repeat(np.float32([0.5, 0.5, 1, 0.5]), hidden)


def _lstm(state: Arrays, from_input: jax.Array, from_state: jax.Array) -> tuple[Arrays, Arrays]:
    """Gives the next state, and what the step back needs."""
    h, c = state
    squashed = jnp.tanh((from_input + from_state) * _lstm_scale(h.shape[-1]))
    i, f, g, o = _lstm_gates(squashed)
    after = f * c + i * g
    return (o * jnp.tanh(after), after), (c, squashed)


def _lstm_back(d_after: Arrays, h: jax.Array, c: jax.Array, squashed: jax.Array) -> tuple[Arrays, Arrays]:
    """Gives the gradient of the state, but for its way through the product, and that of both products."""
    (dh, dc), (i, f, g, o) = d_after, _lstm_gates(squashed)
    shown = jnp.tanh(f * c + i * g)
    dc += dh * o * (1 - shown**2)
    d_gates = jnp.concatenate([dc * g, dc * c, dc * i, dh * shown], axis=-1)
    return (jnp.zeros_like(dh), dc * f), (d_gates * (1 - squashed**2) * _lstm_scale(h.shape[-1]) ** 2,)


def _gru(state: Arrays, from_input: jax.Array, from_state: jax.Array) -> tuple[Arrays, Arrays]:
    (h,) = state
    (input_rz, input_n), (state_rz, state_n) = (
        jnp.split(product, [2 * h.shape[-1]], axis=-1) for product in (from_input, from_state)
    )
    gates = jax.nn.sigmoid(input_rz + state_rz)
    r, z = jnp.split(gates, 2, axis=-1)
    n = jnp.tanh(input_n + r * state_n)
    return (n + z * (h - n),), (gates, n, state_n)


def _gru_back(
    d_after: Arrays, h: jax.Array, gates: jax.Array, n: jax.Array, state_n: jax.Array
) -> tuple[Arrays, Arrays]:
    (dh,), (r, z) = d_after, jnp.split(gates, 2, axis=-1)
    dn = dh * (1 - z) * (1 - n**2)
    dr, dz = dn * state_n * r * (1 - r), dh * (h - n) * z * (1 - z)
    return (dh * z,), tuple(jnp.concatenate([dr, dz, last], axis=-1) for last in (dn, dn * r))


def _cast(arrays: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda array: array.astype(dtype), arrays)


def _forward(loop: Loop, weight: jax.Array, biases: Arrays, from_inputs: jax.Array, start: Arrays) -> Any:
    cell, (input_bias, state_bias) = _lstm if loop.kind == "lstm" else _gru, _cast(biases, jnp.float32)

    def step(state: Arrays, from_input: jax.Array) -> Any:
        h = state[0].astype(weight.dtype)
        after, kept = cell(state, from_input + input_bias, h @ weight + state_bias)
        return after, (after[0].astype(weight.dtype), (h, *kept))

    last, (sequence, kept) = lax.scan(step, start, from_inputs, reverse=loop.reverse, unroll=loop.unroll)
    return (sequence, last), (weight, kept)


def _backward(loop: Loop, residuals: Any, gradients: Any) -> tuple[Any, ...]:
    (weight, kept), (d_sequence, d_last) = residuals, gradients
    cell_back: Any = _lstm_back if loop.kind == "lstm" else _gru_back
    transposed = weight.T

    def step(d_after: Arrays, at_step: Any) -> Any:
        d_output, operands = at_step
        (dh, *dc), d_products = cell_back((d_after[0] + d_output, *d_after[1:]), *operands)
        d_products = _cast(d_products, weight.dtype)
        return (dh + d_products[-1] @ transposed, *dc), d_products

    d_start, d_products = lax.scan(
        step, d_last, (d_sequence, kept), reverse=not loop.reverse, unroll=loop.unroll
    )
    states, d_from_states = (part.reshape(-1, part.shape[-1]) for part in (kept[0], d_products[-1]))
    d_biases = tuple(d_products[side].sum((0, 1)) for side in (0, -1))
    return states.T @ d_from_states, d_biases, d_products[0], d_start


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def scan(loop: Loop, weight: jax.Array, biases: Arrays, from_inputs: jax.Array, start: Arrays) -> Any:
    """From h, and an LSTM's c, in float32. Gives the sequence, with time first, and the last state."""
    return _forward(loop, weight, biases, from_inputs, start)[0]


scan.defvjp(_forward, _backward)
