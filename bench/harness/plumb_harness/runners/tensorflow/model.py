"""A workload's model, as a tf.Module."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from ...precisions import Precision
from ...tensors import Array, Tensors
from ..layers import Layer, every_layer
from ..layouts import Layout, feature_axis, from_channels_last, to_channels_last
from . import recurrent, windows
from .kernels import Kernels
from .options import Options

_ACTIVATIONS = {"relu": tf.nn.relu, "tanh": tf.tanh, "sigmoid": tf.sigmoid}
_STATISTICS = ("running_mean", "running_var")
# Exchanges an image's width and channels.
_WIDTH_LAST = (0, 1, 3, 2)


class Model(tf.Module):
    """Images have their channels last. With a recurrent layer, sequences have their time first."""

    def __init__(
        self,
        layers: Sequence[Layer],
        weights: Tensors,
        precision: Precision,
        kernels: Kernels,
        options: Options,
    ) -> None:
        super().__init__()
        self._layers = layers
        self._kernels, self._options = kernels, options
        self._random = tf.random.Generator.from_key_counter(0, [0, 0], "philox")
        self._dtype = tf.as_dtype(precision.activations)
        self.layout = Layout(self._layers)
        self.recurrent_methods = {
            layer.type: recurrent.choose_method(layer.type, kernels, self._dtype)
            for layer in every_layer(self._layers)
            if layer.type in ("lstm", "gru")
        }
        self._time_major = bool(self.recurrent_methods)

        self.parameters: dict[str, tf.Variable] = {}
        self.statistics: dict[str, tf.Variable] = {}
        for name, values in self.layout.from_pytorch(weights).items():
            role = name.rpartition(".")[2]
            if role in _STATISTICS:
                self.statistics[name] = tf.Variable(values, dtype=tf.float32, trainable=False)
            elif role != "num_batches_tracked":
                self.parameters[name] = tf.Variable(tf.cast(values, precision.weights))

    def load(self, weights: Tensors) -> None:
        converted = self.layout.from_pytorch(weights)
        for name, variable in {**self.parameters, **self.statistics}.items():
            variable.assign(tf.cast(converted[name], variable.dtype))

    def seed_dropout(self, seed: int) -> None:
        """As the key: `reset_from_seed` sets the counter, so that two seeds give one stream, shifted."""
        self._random.reset_from_key_counter(seed, [0, 0])

    def rows_axis(self, batch: Array) -> int:
        """Where this model's layout has the rows of an input or a target."""
        is_sequence = batch.ndim == (3 if np.issubdtype(batch.dtype, np.floating) else 2)
        return int(self._time_major and is_sequence)

    def from_pytorch(self, batch: Array) -> Array:
        """An input or a target, in this model's layout."""
        return batch.swapaxes(0, 1) if self.rows_axis(batch) else to_channels_last(batch)

    def to_pytorch(self, output: Array) -> Array:
        return output.swapaxes(0, 1) if self._time_major and output.ndim == 3 else from_channels_last(output)

    def __call__(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        return self._sequence(self._layers, tf.cast(x, self._dtype) if x.dtype.is_floating else x, training)

    def _sequence(self, layers: Sequence[Layer], x: tf.Tensor, training: bool) -> tf.Tensor:
        for layer in layers:
            x = self._apply(layer, x, training)
        return x

    def _apply(self, layer: Layer, x: tf.Tensor, training: bool) -> tf.Tensor:
        match layer.type:
            case "linear" | "layer_norm":
                over_last_axis = self._linear if layer.type == "linear" else self._layer_norm
                if feature_axis(layer) == -1:
                    return over_last_axis(layer, x)
                return tf.transpose(over_last_axis(layer, tf.transpose(x, _WIDTH_LAST)), _WIDTH_LAST)
            case "conv2d":
                weight = self._parameter(layer, "weight")
                pads = self._options.pad_small_maps
                return self._biased(layer, windows.convolve(layer, x, weight, self._kernels, training, pads))
            case "max_pool2d":
                return windows.max_pool(layer, x, self._kernels)
            case "avg_pool2d":
                return windows.average_pool(layer, x)
            case "global_avg_pool":
                return tf.reduce_mean(x, (1, 2))
            case "batch_norm":
                return self._batch_norm(layer, x, training)
            case "flatten":
                return self._flatten(layer, x)
            case "dropout":
                return self._dropout(x, layer.options["rate"]) if training else x
            case "embedding":
                return tf.cast(tf.gather(self.parameters[f"{layer.name}.weight"], x), self._dtype)
            case "lstm" | "gru":
                return self._recurrent(layer, x, training)
            case "residual":
                return tf.add(*(self._sequence(branch, x, training) for branch in layer.branches))
            case "concat":
                return tf.concat([self._sequence(branch, x, training) for branch in layer.branches], -1)
        return _ACTIVATIONS[layer.type](x)

    def _parameter(self, layer: Layer, role: str, dtype: tf.DType | None = None) -> tf.Tensor:
        """Read here, once, and not in each step of a loop."""
        return tf.cast(tf.convert_to_tensor(self.parameters[f"{layer.name}.{role}"]), dtype or self._dtype)

    def _scale_and_offset(self, layer: Layer) -> tuple[tf.Tensor, tf.Tensor]:
        return self._parameter(layer, "weight", tf.float32), self._parameter(layer, "bias", tf.float32)

    def _biased(self, layer: Layer, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(x, self._parameter(layer, "bias")) if layer.options["bias"] else x

    def _linear(self, layer: Layer, x: tf.Tensor) -> tf.Tensor:
        # One product of matrices: a batch of them would sum the weight's gradient from a copy for each.
        rows = _reshaped(x, [x.shape[:-1].num_elements(), x.shape[-1]])
        product = self._biased(layer, rows @ self._parameter(layer, "weight"))
        return _reshaped(product, [*x.shape[:-1], product.shape[-1]])

    def _layer_norm(self, layer: Layer, x: tf.Tensor) -> tf.Tensor:
        wide = tf.cast(x, tf.float32)
        mean, variance = tf.nn.moments(wide, [-1], keepdims=True)
        scale, offset = self._scale_and_offset(layer)
        return tf.cast(
            (wide - mean) * tf.math.rsqrt(variance + layer.options["eps"]) * scale + offset, x.dtype
        )

    def _batch_norm(self, layer: Layer, x: tf.Tensor, training: bool) -> tf.Tensor:
        """The fused op keeps the unbiased running variance, as PyTorch does."""
        statistics = [self.statistics[f"{layer.name}.{role}"] for role in _STATISTICS]
        normalized, *moved = tf.compat.v1.nn.fused_batch_norm(
            x if x.shape.rank == 4 else tf.reshape(x, [-1, 1, 1, x.shape[-1]]),
            *self._scale_and_offset(layer),
            *statistics,
            epsilon=layer.options["eps"],
            is_training=training,
            exponential_avg_factor=layer.options["momentum"] if training else 1.0,
        )
        if training:
            for statistic, value in zip(statistics, moved, strict=True):
                statistic.assign(value, read_value=False)
        return _reshaped(normalized, x.shape.as_list())

    def _dropout(self, x: tf.Tensor, rate: float) -> tf.Tensor:
        """`tf.nn.dropout` fixes its seed as it is traced. Both refuse a rate of 1, and add no op for 0."""
        return tf.nn.experimental.general_dropout(x, rate, self._random.uniform) if rate < 1 else 0 * x

    def _flatten(self, layer: Layer, x: tf.Tensor) -> tf.Tensor:
        if self.layout.must_transpose(layer):
            x = tf.transpose(x, (0, 3, 1, 2))
        elif self._time_major and x.shape.rank == 3:
            x = tf.transpose(x, (1, 0, 2))
        return tf.reshape(x, [-1, *layer.output])

    def _recurrent(self, layer: Layer, x: tf.Tensor, training: bool) -> tf.Tensor:
        _, method = self.recurrent_methods[layer.type]
        every_step = layer.options["output"] == "sequence"

        def run(direction: str, x: tf.Tensor) -> tf.Tensor:
            weights = (self._parameter(layer, role + direction) for role in recurrent.Weights._fields)
            return method(layer.type, x, recurrent.Weights(*weights), every_step, training)

        forward = run(layer.directions[0], x)
        if not layer.options["bidirectional"]:
            return forward
        backward = run(layer.directions[1], tf.reverse(x, [0]))
        return tf.concat([forward, tf.reverse(backward, [0]) if every_step else backward], -1)


def _reshaped(x: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """Adds no op for nothing, which would stand between two that TensorFlow can fuse."""
    return x if x.shape == shape else tf.reshape(x, shape)
