"""Runs the lines of each change, which come as JSON, against the JAX that they replace."""

import json
import sys

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import rnn

LINES = json.load(sys.stdin)
normal = np.random.default_rng(0).standard_normal
IMAGE, SEQUENCE = jnp.array(normal((2, 4, 6, 3))), jnp.array(normal((2, 5, 3)))


def run(change, **names):
    names |= {"jax": jax, "jnp": jnp, "flax": flax}
    exec(LINES.pop(change), names)
    return names


def check(change, original, fixed, **varied):
    """`y`, and its gradient for those that are varied."""
    functions = (
        lambda varied: run(change, **fixed, **varied)["y"],
        lambda varied: original(**fixed, **varied),
    )

    def results(function):
        y, back = jax.vjp(function, varied)
        return y, back(jnp.cos(y))

    actual, expected = jax.jit(lambda: [results(function) for function in functions])()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4, err_msg=change), actual, expected)


def convolve(x, filters):
    layouts, groups = ("NHWC", "HWIO", "NHWC"), x.shape[-1] // filters.shape[2]
    return jax.lax.conv_general_dilated(x, filters, (1, 1), "SAME", None, None, layouts, groups)


def lstm(x, weight_ih, weight_hh, bias):
    zeros, lengths = jnp.zeros((1, 2, 4)), jnp.full(2, 5)
    weights = ({0: part} for part in (weight_ih.T, weight_hh.T, bias, 0 * bias))
    return rnn.lstm_ref(x, zeros, zeros, *weights, lengths, 3, 4, 1, 0.0, False)[0]


def attend(query, key, value, mask):
    heads_inside = (part.swapaxes(1, 2) for part in (query, key, value))
    return jax.nn.dot_product_attention(*heads_inside, mask=mask).swapaxes(1, 2)


def in_place_of_cudnn(x, h, c, weights, lengths, *sizes):
    unpacked = rnn.unpack_lstm_weights(weights, *sizes[:3], sizes[4])
    return rnn.lstm_ref(x, h, c, *unpacked, lengths, *sizes)


check("pooling by slices", lambda x: flax.linen.max_pool(x, (2, 2), (2, 2)), {}, x=IMAGE.round())
check("small maps as products", convolve, {}, x=IMAGE[:, :2, :2], filters=normal((3, 3, 3, 5)))
check("few channels folded into rows", convolve, {"x": IMAGE}, filters=normal((3, 3, 3, 5)))
check("grouped convolutions tap by tap", convolve, {}, x=IMAGE, filters=normal((3, 3, 1, 3)))
check("products of two axes", lambda x, kernel: x @ kernel, {}, x=SEQUENCE, kernel=normal((3, 2)))
check(
    "attention as two products", attend, {"mask": np.tri(6, dtype=bool)}, query=IMAGE, key=-IMAGE, value=IMAGE
)
check("layer norm by rows", lambda eps, x: jax.nn.standardize(x, epsilon=eps), {"eps": 1e-2}, x=SEQUENCE)
weights = {"weight_ih": normal((3, 16)), "weight_hh": normal((4, 16)), "bias": normal(16)}
check("products outside the scan", lstm, {}, x=SEQUENCE, **weights)

key, cell = jax.random.key(0), flax.linen.GRUCell(4)
variables = flax.linen.RNN(cell).init(key, SEQUENCE)
fixed = {"cell": cell, "variables": variables}
check(
    "scan unrolled by 8",
    lambda cell, variables, x: flax.linen.RNN(cell).apply(variables, x),
    fixed,
    x=SEQUENCE,
)
rnn.lstm = in_place_of_cudnn
assert run("cuDNN LSTM", key=key, x=SEQUENCE, hidden=4)["y"].shape == (2, 5, 4)

dropped = run("Philox dropout", seed=0, rate=0.75, x=jnp.ones(4000))["y"]
assert set(dropped.tolist()) == {0, 4} and abs(dropped.mean() - 1) < 0.2
assert jax.random.key_impl(run("rbg dropout", seed=0)["key"]) == "rbg"
# The rest are XLA's flags.
for change in list(LINES):
    assert run(change, flags={}, train_step=jnp.negative)["step"](jnp.ones(1)) == -1
