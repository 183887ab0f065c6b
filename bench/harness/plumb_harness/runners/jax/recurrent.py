"""A recurrent layer, by Flax's cells, by a scan with the products hoisted, or by cuDNN."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ...errors import UnavailableError
from ..layers import Layer
from .products import product
from .scan import Loop, scan
from .variants import Tuning

# The kinds that have no gates.
_NONLINEARITIES = {"tanh": jnp.tanh, "relu": jax.nn.relu}


class Weights(NamedTuple):
    """Of one direction. The two biases stay apart, since PyTorch trains both."""

    weight_ih: jax.Array
    weight_hh: jax.Array
    bias_ih: jax.Array
    bias_hh: jax.Array


def recurrent(layer: Layer, tensors: Mapping[str, jax.Array], x: jax.Array, tuning: Tuning) -> jax.Array:
    """Its products are in the type of `x`, and its state is in that of the weights."""
    directions = [Weights(*(tensors[key + suffix] for key in Weights._fields)) for suffix in layer.directions]
    if tuning.cudnn_lstm and layer.type == "lstm":
        sequence, last = _cudnn_lstm(directions, x)
    else:
        results = [
            one_direction(layer.type, weights, x, (None, None), i > 0, tuning)[:2]
            for i, weights in enumerate(directions)
        ]
        sequence, last = (jnp.concatenate(parts, axis=-1) for parts in zip(*results, strict=True))
    return sequence if layer.options["output"] == "sequence" else last


def one_direction(
    kind: str, weights: Weights, x: jax.Array, start: Sequence[Any], reverse: bool, tuning: Tuning
) -> tuple[jax.Array, ...]:
    """From h and c, where None is zeros. Gives the sequence, the last h, and an LSTM's last c."""
    zeros = jnp.zeros((len(x), len(weights.weight_hh)), weights.weight_hh.dtype)
    state = tuple(zeros if part is None else part.astype(zeros.dtype) for part in start)
    run = partial(_hoisted, tuning=tuning) if tuning.hoist else _flax_cells
    return run(kind, weights, x, state if kind == "lstm" else state[:1], reverse)


def _cell_parameters(kind: str, weights: Weights) -> dict[str, dict[str, jax.Array]]:
    """Flax's cells have a kernel for each gate, and one bias wherever PyTorch adds up two."""
    if kind in _NONLINEARITIES:
        on_input = {"kernel": weights.weight_ih, "bias": weights.bias_ih + weights.bias_hh}
        return {"i": on_input, "h": {"kernel": weights.weight_hh}}
    gates = "ifgo" if kind == "lstm" else "rzn"
    parameters: dict[str, dict[str, jax.Array]] = {}
    for gate, *parts in zip(
        gates, *(jnp.split(tensor, len(gates), axis=-1) for tensor in weights), strict=True
    ):
        part = Weights(*parts)
        on_input, on_state = {"kernel": part.weight_ih}, {"kernel": part.weight_hh}
        if gate == "n":
            on_input["bias"], on_state["bias"] = part.bias_ih, part.bias_hh
        else:
            (on_state if kind == "lstm" else on_input)["bias"] = part.bias_ih + part.bias_hh
        parameters |= {f"i{gate}": on_input, f"h{gate}": on_state}
    return parameters


def _flax_cells(
    kind: str, weights: Weights, x: jax.Array, start: Any, reverse: bool
) -> tuple[jax.Array, ...]:
    cell_type = nn.OptimizedLSTMCell if kind == "lstm" else nn.GRUCell
    if kind in _NONLINEARITIES:
        # With no gate to widen it, the state would take the products' type.
        cell_type = partial(
            nn.SimpleCell, activation_fn=lambda sums: _NONLINEARITIES[kind](sums).astype(start[0].dtype)
        )
    cell = cell_type(len(weights.weight_hh), dtype=x.dtype, param_dtype=weights.weight_hh.dtype)
    rnn = nn.RNN(cell, return_carry=True, reverse=reverse, keep_order=True)
    variables = {"params": {"cell": _cell_parameters(kind, weights)}}
    # Flax has c before h.
    state, sequence = rnn.apply(variables, x, initial_carry=start[::-1] if kind == "lstm" else start[0])
    return (sequence, *state[::-1]) if kind == "lstm" else (sequence, state)


def _hoisted(
    kind: str, weights: Weights, x: jax.Array, start: Any, reverse: bool, tuning: Tuning
) -> tuple[jax.Array, ...]:
    weight_ih, weight_hh = (matrix.astype(x.dtype) for matrix in weights[:2])
    biases, wide = (tuple(part.astype(jnp.float32) for part in parts) for parts in (weights[2:], start))
    (rows, steps, width), loop = x.shape, Loop(kind, reverse, tuning.unroll)
    from_inputs = product(x.swapaxes(0, 1).reshape(-1, width), weight_ih).astype(jnp.float32)
    sequence, last = scan(loop, weight_hh, biases, from_inputs.reshape(steps, rows, -1), wide)
    return sequence.swapaxes(0, 1).astype(x.dtype), *(part.astype(start[0].dtype) for part in last)


def _packed_for_cudnn(directions: list[Weights]) -> jax.Array:
    """Every direction's matrices as [out, in], and then every direction's biases."""
    matrices = [matrix.T.ravel() for weights in directions for matrix in weights[:2]]
    return jnp.concatenate(matrices + [bias for weights in directions for bias in weights[2:]])


def _cudnn_lstm(directions: list[Weights], x: jax.Array) -> tuple[jax.Array, jax.Array]:
    from jax.experimental import rnn

    if x.dtype != jnp.float32:
        raise UnavailableError("JAX calls cuDNN's LSTM in float32 only")
    (rows, steps, width), hidden = x.shape, len(directions[0].weight_hh)
    zeros = jnp.zeros((len(directions), rows, hidden), x.dtype)
    sequence, last, _ = rnn.lstm(
        x,
        zeros,
        zeros,
        _packed_for_cudnn(directions),
        jnp.full(rows, steps, jnp.int32),
        input_size=width,
        hidden_size=hidden,
        num_layers=1,
        dropout=0.0,
        bidirectional=len(directions) == 2,
    )
    return sequence, jnp.concatenate(list(last), axis=-1)
