"""Max pooling whose gradient needs no select-and-scatter, which XLA runs a value at a time on a CPU."""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Pair = Sequence[int]
# The code grows with the window, so a larger one is left to XLA.
_MOST_TAPS = 25


def max_pool(x: jax.Array, kernel: Pair, stride: Pair, padding: Pair) -> jax.Array:
    """On [N, H, W, C]. Of equal values the first gets the whole gradient, as in PyTorch."""
    sides = [(0, 0), *((size, size) for size in padding), (0, 0)]
    if math.prod(kernel) > _MOST_TAPS:
        return lax.reduce_window(x, -math.inf, lax.max, (1, *kernel, 1), (1, *stride, 1), sides)
    padded = jnp.pad(x, sides, constant_values=-math.inf)
    return _pool(padded, padded.shape[1:3], tuple(kernel), tuple(stride))


def _taps(x: jax.Array, kernel: Pair, stride: Pair) -> list[jax.Array]:
    """For each place in a window, row by row, its value in every window."""
    rows, columns = (
        [slice(tap, size - (taps - 1 - tap), step) for tap in range(taps)]
        for size, taps, step in zip(x.shape[1:3], kernel, stride, strict=True)
    )
    return [x[:, row, column] for row in rows for column in columns]


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _pool(x: jax.Array, size: Pair, kernel: Pair, stride: Pair) -> jax.Array:
    return reduce(jnp.maximum, _taps(x, kernel, stride))


def _forward(x: jax.Array, size: Pair, kernel: Pair, stride: Pair) -> tuple[jax.Array, jax.Array]:
    largest, *others = _taps(x, kernel, stride)
    winner = jnp.zeros(largest.shape, jnp.int8)
    for place, tap in enumerate(others, 1):
        winner, largest = jnp.where(tap > largest, place, winner), jnp.maximum(largest, tap)
    return largest, winner


def _backward(
    size: Pair, kernel: Pair, stride: Pair, winner: jax.Array, gradient: jax.Array
) -> tuple[jax.Array]:
    """The image is cut into tiles of the stride's size. Each gathers from the few windows that cover it."""
    reach = [math.ceil(taps / step) for taps, step in zip(kernel, stride, strict=True)]
    places = np.full(np.multiply(reach, stride), -1, np.int8)
    places[: kernel[0], : kernel[1]] = np.arange(math.prod(kernel)).reshape(kernel)
    places = places.reshape(reach[0], stride[0], reach[1], stride[1])

    def share(down: int, across: int) -> jax.Array:
        sides = [(0, 0), (down, reach[0] - 1 - down), (across, reach[1] - 1 - across), (0, 0)]
        won, given = (jnp.pad(part, sides)[:, :, None, :, None] for part in (winner, gradient))
        return jnp.where(won == places[down, :, across][:, None, :, None], given, 0)

    tiles = reduce(jnp.add, itertools.starmap(share, np.ndindex(*reach)))
    image = tiles.reshape(len(tiles), tiles.shape[1] * stride[0], tiles.shape[3] * stride[1], -1)
    # A negative padding crops.
    ends = [(0, wanted - has, 0) for wanted, has in zip(size, image.shape[1:3], strict=True)]
    return (lax.pad(image, jnp.zeros((), image.dtype), [(0, 0, 0), *ends, (0, 0, 0)]),)


_pool.defvjp(_forward, _backward)
