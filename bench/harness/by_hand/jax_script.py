"""Four workloads as a JAX script that is tuned by hand for a CPU. It shares no code with the harness.

It prints `ready`. Then each line of its input is a number of steps, and it prints their milliseconds a step.
"""

import argparse
import itertools
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "17179869184",
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
XLA = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_copy_insertion_use_region_analysis": True}
NHWC = ("NHWC", "HWIO", "NHWC")
random = np.random.default_rng(0)
# The weights, the forward pass, a random input, the target's shape, the classes and the optimiser.
Workload = tuple[Any, Callable[..., Array], Callable[[], Any], tuple[int, ...], int, Any]


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


def affine(*shape: int) -> Any:
    return normal(*shape) * np.float32(np.prod(shape[:-1]) ** -0.5), np.zeros(shape[-1], np.float32)


def dropout(x: Array, key: Array) -> Array:
    kept = jax.jit(partial(jax.random.bernoulli, p=0.8, shape=x.shape))(key)
    return jnp.where(set_xla_metadata(kept, inlineable="false"), x * 1.25, 0)


def dense_layers(layers: Any, x: Array, key: Array) -> Array:
    for index, (weight, bias) in enumerate(layers[:-1]):
        x = dropout(jax.nn.relu(x @ weight + bias), jax.random.fold_in(key, index))
    return x @ layers[-1][0] + layers[-1][1]


def mlp() -> Workload:
    sizes = [784, 800, 800, 640, 640, 480, 480, 320, 320, 160, 160, 10]
    layers = [affine(*pair) for pair in itertools.pairwise(sizes)]
    return layers, dense_layers, lambda: normal(64, 784), (64,), 10, optax.adam(3e-5)


def pool_forward(x: Array) -> tuple[Array, Array]:
    """Also gives the place of the first of the largest values."""
    a, b, c, d = (x[:, i::2, j::2] for i, j in np.ndindex(2, 2))
    y = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    return y, jnp.where(a == y, 0, jnp.where(b == y, 1, jnp.where(c == y, 2, 3))).astype(jnp.int8)


def pool_backward(winner: Array, dy: Array) -> tuple[Array]:
    places = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    dx = jnp.where(winner[:, :, None, :, None] == places, dy[:, :, None, :, None], 0)
    return (dx.reshape(64, 2 * dy.shape[1], -1, 32),)


pool = jax.custom_vjp(lambda x: pool_forward(x)[0])
pool.defvjp(pool_forward, pool_backward)


def folded(x: Array, filters: Array) -> Array:
    """The three channels are taken as one, in longer rows."""
    rows, taps = x.reshape(64, 32, 96, 1), filters.reshape(3, 9, 1, 32)
    return lax.conv_general_dilated(rows, taps, (1, 3), [(1, 1), (3, 3)], dimension_numbers=NHWC)


def first_gradient(x: Array, dy: Array) -> tuple[None, Array]:
    planes = jnp.pad(x.transpose(3, 0, 1, 2), [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = jnp.stack([planes[:, :, i : i + 32, j : j + 32] for i, j in np.ndindex(3, 3)])
    return None, (patches.reshape(27, -1) @ dy.reshape(-1, 32)).reshape(3, 3, 3, 32)


first_convolution = jax.custom_vjp(folded)
first_convolution.defvjp(lambda x, filters: (folded(x, filters), x), first_gradient)


def cnn() -> Workload:
    def forward(weights: Any, x: Array, key: Array) -> Array:
        (filters1, bias1), (filters2, bias2), *layers = weights
        keys = jax.random.split(key, 3)
        # The bias and the ReLU commute with the pooling, after which they have a quarter of the work.
        x = dropout(jax.nn.relu(pool(first_convolution(x, filters1)) + bias1), keys[0])
        x = lax.conv_general_dilated(x, filters2, (1, 1), "SAME", dimension_numbers=NHWC)
        x = dropout(jax.nn.relu(pool(x) + bias2), keys[1])
        return dense_layers(layers, x.reshape(64, -1), keys[2])

    shapes = [(3, 3, 3, 32), (3, 3, 32, 32), (2048, 128), (128, 128), (128, 10)]
    weights = [affine(*shape) for shape in shapes]
    return weights, forward, lambda: normal(64, 32, 32, 3), (64,), 10, optax.adam(1e-4)


def lstm() -> Workload:
    # A sigmoid is a scaled tanh, so one call serves all four gates.
    scale = np.array([0.5, 0.5, 1, 0.5], np.float32).repeat(128)
    zeros = np.zeros((64, 128), np.float32)

    def scan(from_inputs: Array, weight: Array, bias: Array) -> Any:
        def step(state: Any, from_input: Array) -> Any:
            gates = jnp.tanh((from_input + state[0] @ weight + bias) * scale)
            i, f, g, o = jnp.split(gates * scale + (1 - scale), 4, axis=1)
            c = f * state[1] + i * g
            return (o * jnp.tanh(c), c), (*state, gates)

        (h, _), kept = lax.scan(step, (zeros, zeros), from_inputs)
        return h, (weight.T, *kept)

    def scan_back(residuals: Any, dh: Array) -> Any:
        transposed, states, *kept = residuals

        def step(gradients: Any, at_step: Any) -> Any:
            (dh, dc), (before, gates) = gradients, at_step
            i, f, g, o = jnp.split(gates * scale + (1 - scale), 4, axis=1)
            squashed = jnp.tanh(f * before + i * g)
            dc += dh * o * (1 - squashed**2)
            d_gates = jnp.concatenate([dc * g, dc * before, dc * i, dh * squashed], axis=1)
            d_gates *= (1 - gates**2) * scale**2
            return (d_gates @ transposed, dc * f), d_gates

        _, d_gates = lax.scan(step, (dh, zeros), kept, reverse=True)
        return d_gates, states.reshape(-1, 128).T @ d_gates.reshape(-1, 512), d_gates.sum((0, 1))

    last_state = jax.custom_vjp(lambda *operands: scan(*operands)[0])
    last_state.defvjp(scan, scan_back)

    def forward(weights: Any, tokens: Array, _: Array) -> Array:
        table, (weight_ih, bias_ih), (weight_hh, bias_hh), head = weights
        from_inputs = (table[tokens.T.ravel()] @ weight_ih).reshape(200, 64, 512)
        return last_state(from_inputs, weight_hh, bias_ih + bias_hh) @ head[0] + head[1]

    weights = [normal(20_000, 128), affine(128, 512), affine(128, 512), affine(128, 2)]
    return weights, forward, lambda: random.integers(20_000, size=(64, 200)), (64,), 2, optax.adam(1e-3)


def transformer() -> Workload:
    def linear(x: Array, layer: Any) -> Array:
        return x @ layer[0] + layer[1]

    def norm(x: Array, layer: Any) -> Array:
        return jax.nn.standardize(x, epsilon=1e-5) * layer[0] + layer[1]

    def forward(weights: Any, tokens: Array, _: Array) -> Array:
        table, positions, blocks, last_norm, head = weights
        x = (table[tokens] + positions).reshape(-1, 256)
        for norm1, norm2, qkv, projection, up, down in blocks:
            query, key, value = linear(norm(x, norm1), qkv).reshape(8, 128, 3, 4, 64).transpose(2, 0, 3, 1, 4)
            scores = jnp.where(np.tri(128, dtype=bool), query @ key.mT / 8, -1e30)
            x += linear((jax.nn.softmax(scores) @ value).swapaxes(1, 2).reshape(-1, 256), projection)
            hidden = linear(norm(x, norm2), up)
            x += linear(0.5 * hidden * (1 + lax.erf(hidden * 0.5**0.5)), down)
        return linear(norm(x, last_norm), head)

    unit = np.ones(256, np.float32), np.zeros(256, np.float32)
    shapes = [(256, 768), (256, 256), (256, 1024), (1024, 256)]
    blocks = [[unit, unit, *(affine(*shape) for shape in shapes)] for _ in range(4)]
    weights = [normal(256, 256), 0.02 * normal(128, 256), blocks, unit, affine(256, 256)]
    optimizer = optax.adamw(1e-3, weight_decay=0.01)
    return weights, forward, lambda: random.integers(256, size=(8, 128)), (1024,), 256, optimizer


WORKLOADS = {"mlp-complex": mlp, "cnn-simple": cnn, "lstm-imdb": lstm, "transformer": transformer}


def trainer(workload: str) -> Callable[[int], float]:
    weights, forward, new_input, target_shape, classes, optimizer = WORKLOADS[workload]()
    inputs = [new_input() for _ in range(4)] * 2
    batches = itertools.cycle(
        jax.device_put([(x, random.integers(classes, size=target_shape)) for x in inputs])
    )
    weights = jax.tree.map(jnp.array, weights)
    state = weights, jax.jit(optimizer.init)(weights), jax.random.key(0, impl="philox2x32")

    def step(state: Any, x: Array, target: Array) -> Any:
        (weights, moments, _), keys = state, jax.random.split(state[2])

        def loss(weights: Any) -> Array:
            return optax.softmax_cross_entropy_with_integer_labels(
                forward(weights, x, keys[0]), target
            ).mean()

        value, gradients = jax.value_and_grad(loss)(weights)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments, keys[1]), value

    compiled = jax.jit(step, donate_argnums=0, compiler_options=XLA)

    def milliseconds(steps: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for batch in itertools.islice(batches, steps):
            state, loss = compiled(state, *batch)
        if not np.isfinite(loss):
            sys.exit("the loss is not finite")
        return 1000 * (time.perf_counter() - start) / steps

    return milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, required=True)
    options = parser.parse_args()
    wanted = MALLOC | {"PJRT_NPROC": str(options.threads), "JAX_PLATFORMS": "cpu"}
    if not wanted.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | wanted)

    milliseconds = trainer(options.workload)
    milliseconds(3)
    print("ready", flush=True)
    for line in sys.stdin:
        print(milliseconds(int(line)), flush=True)


if __name__ == "__main__":
    main()
