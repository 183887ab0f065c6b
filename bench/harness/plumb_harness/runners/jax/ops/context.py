"""What the ops of one forward pass share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..variants import Tuning


class Context(NamedTuple):
    # Of products, and of what a norm gives.
    dtype: str
    tuning: Tuning
    # One for each draw. None if each gives its mean instead.
    keys: Iterator[Any] | None

    def with_bias(self, y: jax.Array, bias: jax.Array | None) -> jax.Array:
        """Added in 16 bits, a bias would have its gradient summed in 16 bits too."""
        return (y if bias is None else y + wide(bias)).astype(self.dtype)

    def scaled(self, normal: jax.Array, weight: jax.Array | None, bias: jax.Array | None) -> jax.Array:
        """The end of a norm."""
        return self.with_bias(normal if weight is None else normal * wide(weight), bias)


def wide(x: jax.Array) -> jax.Array:
    """For sums, norms and losses, which every precision takes in float32."""
    return x.astype(jnp.float32)


def dtype_named(name: str) -> Any:
    """JAX's integers have 32 bits."""
    return jax.dtypes.canonicalize_dtype(name)
