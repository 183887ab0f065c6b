"""Builds any workload from Keras's own layers, as a functional graph with channels last."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from ..layers import Layer
from ..layouts import Layout, feature_axis
from .driver import Tensor
from .options import Options

_ACTIVATIONS = ("relu", "tanh", "sigmoid")


class BatchNormalization(layers.BatchNormalization):
    """Trains as Keras's does, on a biased variance. So `moving_variance` is PyTorch's over `correction`."""

    def __init__(self, rows: int, values_a_row: int, **options: Any) -> None:
        super().__init__(**options)
        self._rows, self._values_a_row = rows, values_a_row
        count = rows * values_a_row
        self.correction = count / max(count - 1, 1)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if training:
            usual = inputs.shape[0] == self._rows
            return super().call(inputs, training=True) if usual else self._train_on_other_rows(inputs)
        tensors = (inputs, self.moving_mean, self.moving_variance, self.beta, self.gamma)
        x, mean, variance, beta, gamma = (ops.cast(tensor, "float32") for tensor in tensors)
        outputs = ops.batch_normalization(x, mean, variance * self.correction, -1, beta, gamma, self.epsilon)
        return ops.cast(outputs, self.compute_dtype)

    def _train_on_other_rows(self, inputs: Tensor) -> Tensor:
        """An epoch's last batch, whose variance needs another correction."""
        kept = self.momentum * ops.cast(self.moving_variance, "float32")
        outputs = super().call(inputs, training=True)
        count = ops.cast(ops.shape(inputs)[0] * self._values_a_row, "float32")
        added = ops.stop_gradient(ops.cast(self.moving_variance, "float32") - kept)
        self.moving_variance.assign(kept + added * count / (count - 1) / self.correction)
        return outputs


class Graph:
    """Its weights are zeros until they are loaded. `rows` are those of a training batch."""

    def __init__(
        self, specs: Sequence[Layer], layout: Layout, inputs: Tensor, rows: int, options: Options
    ) -> None:
        self._layout, self._rows, self._options = layout, rows, options
        # The layers that have weights.
        self.weighted: dict[Layer, keras.Layer] = {}
        self.inputs, self.outputs = inputs, self._sequence(specs, inputs)

    def _class(self, name: str) -> Any:
        return self._options.from_recipe(name, getattr(layers, name))

    def _sequence(self, specs: Sequence[Layer], x: Tensor) -> Tensor:
        remaining = list(specs)
        while remaining:
            spec = remaining.pop(0)
            fuses = spec.type in ("linear", "conv2d") and remaining and remaining[0].type in _ACTIVATIONS
            x = self._apply(spec, x, remaining.pop(0).type if fuses else None)
        return x

    def _apply(self, spec: Layer, x: Tensor, activation: str | None) -> Tensor:
        options = spec.options
        match spec.type:
            case "residual":
                return layers.Add()([self._sequence(branch, x) for branch in spec.branches])
            case "concat":
                return layers.Concatenate()([self._sequence(branch, x) for branch in spec.branches])
            case "max_pool2d" | "avg_pool2d":
                x, padding = _padded(spec, x)
                pool = self._class("MaxPooling2D" if spec.type == "max_pool2d" else "AveragePooling2D")
                return pool(options["kernel"], options["stride"], padding)(x)
            case "global_avg_pool":
                return layers.GlobalAveragePooling2D()(x)
            case "flatten":
                return layers.Flatten()(
                    layers.Permute((3, 1, 2))(x) if self._layout.must_transpose(spec) else x
                )
            case "dropout":
                return self._class("Dropout")(options["rate"])(x)
            case "relu" | "tanh" | "sigmoid":
                return layers.Activation(spec.type)(x)
            case "conv2d":
                x, padding = _padded(spec, x)
                layer = self._convolution(spec, padding, activation)
            case "linear":
                layer = self._class("Dense")(options["features"], activation, options["bias"], "zeros")
            case "batch_norm":
                layer = self._batch_norm(spec)
            case "layer_norm":
                layer = layers.LayerNormalization(feature_axis(spec), options["eps"])
            case "embedding":
                layer = layers.Embedding(options["vocabulary"], options["features"], "zeros")
            case "lstm" | "gru":
                layer = self._recurrent(spec)
            case _:
                raise ValueError(f"unknown layer type {spec.type!r}")
        self.weighted[spec] = layer
        if spec.type == "linear" and feature_axis(spec) != -1:
            return ops.swapaxes(layer(ops.swapaxes(x, -1, -2)), -1, -2)
        return layer(x)

    def _batch_norm(self, spec: Layer) -> keras.Layer:
        settings = {"momentum": 1.0 - spec.options["momentum"], "epsilon": spec.options["eps"]}
        # A fused kernel keeps the unbiased variance by itself.
        if fused := self._options.from_recipe("BatchNormalization"):
            return fused(**settings)
        return BatchNormalization(self._rows, math.prod(spec.input[1:]), **settings)

    def _convolution(self, spec: Layer, padding: str, activation: str | None) -> keras.Layer:
        options = spec.options
        channels, groups, stride = options["channels"], options["groups"], options["stride"]
        shared = {
            "kernel_size": options["kernel"],
            "padding": padding,
            "dilation_rate": options["dilation"],
            "activation": activation,
            "use_bias": options["bias"],
        }
        # TensorFlow's depthwise kernels take one stride for both axes, and none beside a dilation.
        has_kernel = stride == (1, 1) or (stride[0] == stride[1] and options["dilation"] == (1, 1))
        if 1 < groups == spec.input[0] and has_kernel:
            return self._class("DepthwiseConv2D")(
                strides=stride, depth_multiplier=channels // groups, depthwise_initializer="zeros", **shared
            )
        layer = self._class("Conv2D")(channels, groups=groups, kernel_initializer="zeros", **shared)
        # The constructor refuses a stride beside a dilation, though every back end computes it.
        layer.strides = stride
        return layer

    def _recurrent(self, spec: Layer) -> keras.Layer:
        options = {
            "units": spec.options["hidden"],
            "return_sequences": spec.options["output"] == "sequence",
            "kernel_initializer": "zeros",
            "recurrent_initializer": "zeros",
        }
        # JAX's binding of cuDNN takes float32 only, which Keras does not check.
        is_narrow = keras.config.dtype_policy().compute_dtype != "float32"
        if spec.type == "lstm" and is_narrow and keras.config.backend() == "jax":
            options["use_cudnn"] = False
        layer = self._class(spec.type.upper())(**options)
        return layers.Bidirectional(layer) if spec.options["bidirectional"] else layer


def _is_same_padding(spec: Layer) -> bool:
    """Whether Keras's "same", which puts an odd pixel at the end, has the windows where PyTorch has them."""
    options = spec.options
    for axis, (size, windows) in enumerate(zip(spec.input[1:], spec.output[1:], strict=True)):
        stride = options["stride"][axis]
        span = options.get("dilation", (1, 1))[axis] * (options["kernel"][axis] - 1) + 1
        before = max((windows - 1) * stride + span - size, 0) // 2
        if windows != math.ceil(size / stride) or before != options["padding"][axis]:
            return False
    return True


def _padded(spec: Layer, x: Tensor) -> tuple[Tensor, str]:
    """The input for a convolution or pool, and its `padding`."""
    height, width = spec.options["padding"]
    if not height and not width:
        return x, "valid"
    # Keras's average leaves out its own padding, and PyTorch's counts it.
    if spec.type != "avg_pool2d" and _is_same_padding(spec):
        return x, "same"
    if spec.type == "max_pool2d":
        widths = ((0, 0), (height, height), (width, width), (0, 0))
        return ops.pad(x, widths, constant_values=-math.inf), "valid"
    return layers.ZeroPadding2D((height, width))(x), "valid"
