"""XLA's own generator is faster than JAX's default, and quicker to compile."""

from typing import Any

import jax
import jax.numpy as jnp
import keras


class Dropout(keras.layers.Dropout):
    def call(self, inputs: Any, training: bool = False) -> Any:
        if not (training and self.rate):
            return inputs
        key = jax.random.wrap_key_data(jnp.tile(self.seed_generator.next(), 2), impl="rbg")
        return keras.random.dropout(inputs, self.rate, self.noise_shape, key)
