"""A recurrent layer's scan, with a backward pass of its own.

Left to JAX, each step back would add to the weights' gradient. Here that is one product, after the loop.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .products import product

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
    return np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), hidden)


def _lstm(state: Arrays, from_input: jax.Array, from_state: jax.Array) -> tuple[Arrays, Arrays]:
    """Gives the next state, and what the step back needs."""
    h, c = state
    squashed = jnp.tanh((from_input + from_state) * _lstm_scale(h.shape[-1]))
    i, f, g, o = _lstm_gates(squashed)
    after = f * c + i * g
    shown = jnp.tanh(after)
    return (o * shown, after), (c, squashed, shown)


def _lstm_back(
    d_after: Arrays, h: jax.Array, c: jax.Array, squashed: jax.Array, shown: jax.Array
) -> tuple[Arrays, Arrays]:
    """Gives the gradient of the state, but for its way through the product, and that of both products."""
    (dh, dc), (i, f, g, o) = d_after, _lstm_gates(squashed)
    dc += dh * o * (1 - shown**2)
    d_gates = jnp.concatenate([dc * g, dc * c, dc * i, dh * shown], axis=-1)
    return (jnp.zeros_like(dh), dc * f), (d_gates * (1 - squashed**2) * _lstm_scale(h.shape[-1]) ** 2,)


def _gru(state: Arrays, from_input: jax.Array, from_state: jax.Array) -> tuple[Arrays, Arrays]:
    (h,) = state
    (input_rz, input_n), (state_rz, state_n) = (
        jnp.split(part, [2 * h.shape[-1]], axis=-1) for part in (from_input, from_state)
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


def _tanh(state: Arrays, from_input: jax.Array, from_state: jax.Array) -> tuple[Arrays, Arrays]:
    h = jnp.tanh(from_input + from_state)
    return (h,), (1 - h**2,)


def _relu(state: Arrays, from_input: jax.Array, from_state: jax.Array) -> tuple[Arrays, Arrays]:
    h = jax.nn.relu(from_input + from_state)
    return (h,), (h > 0,)


def _plain_back(d_after: Arrays, h: jax.Array, slope: jax.Array) -> tuple[Arrays, Arrays]:
    return (jnp.zeros_like(h),), (d_after[0] * slope,)


# Each kind's step, and its step back.
_CELLS: dict[str, tuple[Any, Any]] = {
    "lstm": (_lstm, _lstm_back),
    "gru": (_gru, _gru_back),
    "tanh": (_tanh, _plain_back),
    "relu": (_relu, _plain_back),
}


def _forward(loop: Loop, weight: jax.Array, biases: Arrays, from_inputs: jax.Array, start: Arrays) -> Any:
    cell = _CELLS[loop.kind][0]

    def step(state: Arrays, from_input: jax.Array) -> Any:
        from_state = product(state[0].astype(weight.dtype), weight)
        after, kept = cell(state, from_input + biases[0], from_state + biases[1])
        return after, (after[0], (state[0], *kept))

    last, (sequence, kept) = lax.scan(step, start, from_inputs, reverse=loop.reverse, unroll=loop.unroll)
    return (sequence, last), (weight, kept)


def _backward(loop: Loop, residuals: Any, gradients: Any) -> tuple[Any, ...]:
    (weight, kept), (d_sequence, d_last) = residuals, gradients
    cell_back = _CELLS[loop.kind][1]
    transposed = weight.T

    def step(d_after: Arrays, at_step: Any) -> Any:
        d_output, operands = at_step
        (dh, *dc), d_products = cell_back((d_after[0] + d_output, *d_after[1:]), *operands)
        return (dh + product(d_products[-1].astype(weight.dtype), transposed), *dc), d_products

    d_start, d_products = lax.scan(
        step, d_last, (d_sequence, kept), reverse=not loop.reverse, unroll=loop.unroll
    )
    states, d_from_states = (
        lax.collapse(part, 0, 2).astype(weight.dtype) for part in (kept[0], d_products[-1])
    )
    d_biases = tuple(d_products[side].sum((0, 1)) for side in (0, -1))
    return product(states.T, d_from_states), d_biases, d_products[0], d_start


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def scan(loop: Loop, weight: jax.Array, biases: Arrays, from_inputs: jax.Array, start: Arrays) -> Any:
    """From h, and an LSTM's c. Gives the sequence, with time first, and the last state.

    All but the weight are float32. On a CPU, XLA would convert a whole 16-bit sequence at every step.
    """
    return _forward(loop, weight, biases, from_inputs, start)[0]


scan.defvjp(_forward, _backward)
