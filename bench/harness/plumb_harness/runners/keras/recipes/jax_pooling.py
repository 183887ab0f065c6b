"""The `jax` stack's max pooling, as a layer."""

from typing import Any

import jax.numpy as jnp
import keras
from jax import lax

from ...jax.pooling import max_pool


class MaxPooling2D(keras.layers.MaxPooling2D):
    def call(self, inputs: Any) -> Any:
        if self.padding == "same":
            edges = lax.padtype_to_pads(inputs.shape[1:3], self.pool_size, self.strides, "SAME")
            inputs = jnp.pad(inputs, [(0, 0), *edges, (0, 0)], constant_values=-jnp.inf)
        return max_pool(inputs, self.pool_size, self.strides, (0, 0))
