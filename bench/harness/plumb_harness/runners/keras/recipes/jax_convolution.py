"""XLA has no fast convolution on a CPU for a map smaller than the kernel, few channels, or depthwise."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import keras


def _windows(layer: keras.Layer, x: jax.Array) -> list[jax.Array]:
    """For each place in the kernel, the values that it meets."""
    reach = [
        (taps - 1) * apart + 1 for taps, apart in zip(layer.kernel_size, layer.dilation_rate, strict=True)
    ]
    sides = jax.lax.padtype_to_pads(x.shape[1:3], reach, layer.strides, layer.padding.upper())
    x = jnp.pad(x, [(0, 0), *sides, (0, 0)])
    rows, columns = (
        [slice(at, at + size - span + 1, step) for at in range(0, span, apart)]
        for size, span, step, apart in zip(
            x.shape[1:3], reach, layer.strides, layer.dilation_rate, strict=True
        )
    )
    return [x[:, row, column] for row in rows for column in columns]


class Conv2D(keras.layers.Conv2D):
    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        channels, places = inputs.shape[-1], math.prod(self.kernel_size)
        if self.groups == 1 and (places == 1 or math.prod(inputs.shape[1:3]) < places):
            taps = _windows(self, inputs)
            patches = jnp.concatenate(taps, -1).reshape(-1, places * channels)
        elif self.groups == 1 and channels <= 4:
            # With the channels first, the patches are copied a row at a time.
            taps = _windows(self, jnp.moveaxis(inputs, -1, 0).reshape(-1, *inputs.shape[1:3], 1))
            patches = jnp.stack(taps).reshape(places * channels, -1).T
        else:
            return super().convolution_op(inputs, kernel)
        product = patches @ keras.ops.reshape(kernel, (-1, self.filters))
        return product.reshape(-1, *taps[0].shape[1:3], self.filters)


class DepthwiseConv2D(keras.layers.DepthwiseConv2D):
    def call(self, inputs: Any) -> Any:
        taps = _windows(self, jnp.repeat(inputs, self.depth_multiplier, -1).astype("float32"))
        y = sum(map(jnp.multiply, taps, keras.ops.reshape(self.kernel, (len(taps), -1))))
        return self.activation(keras.ops.cast(y + self.bias if self.use_bias else y, self.compute_dtype))
