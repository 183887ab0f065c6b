"""Dropout, for lists of layers and for graphs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from .variants import PHILOX, Tuning

_draw = jax.jit(jax.random.bernoulli, static_argnames="shape")


def dropout(x: jax.Array, rate: float, key: Any, tuning: Tuning) -> jax.Array:
    if rate in (0, 1):
        return x * (1 - rate)
    kept = _draw(key, 1.0 - rate, shape=x.shape)
    if tuning.generator == PHILOX:
        # Otherwise XLA draws the mask again in each kernel that reads it.
        kept = set_xla_metadata(kept, inlineable="false")
    return jnp.where(kept, x / (1 - rate), 0)
