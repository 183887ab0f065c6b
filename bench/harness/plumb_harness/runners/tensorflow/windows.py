"""Convolution and pooling of channels-last images, with PyTorch's symmetric padding."""

import tensorflow as tf

from ..layers import Layer
from .kernels import Kernels
from .variants import is_lower_than_kernel

# "SAME", "VALID", or the amounts before and after each axis.
Padding = str | list[list[int]]


def convolve(
    layer: Layer, x: tf.Tensor, weight: tf.Tensor, kernels: Kernels, training: bool, pads_small_map: bool
) -> tf.Tensor:
    stride, dilation, groups = (layer.options[key] for key in ("stride", "dilation", "groups"))
    # The CPU's kernels have no gradient for groups or for dilation.
    plain_only = kernels is Kernels.CPU and training
    if plain_only and dilation != (1, 1):
        unstrided = tf.nn.with_space_to_batch(
            tf.pad(x, _amounts(layer)),
            dilation,
            "VALID",
            lambda x, *_, **__: _group_by_group(x, weight, groups, (1, 1), "VALID"),
        )
        return unstrided[:, :: stride[0], :: stride[1]]

    padding = (
        _amounts(layer) if pads_small_map and training and is_lower_than_kernel(layer) else _padding(layer)
    )
    # Given amounts, TensorFlow passes oneDNN over.
    if kernels is Kernels.CPU:
        x, padding = _padded_beforehand(x, padding, 0)
    if 1 < groups == layer.input[0] and dilation == (1, 1) and stride[0] == stride[1]:
        by_channel = tf.reshape(weight, [*layer.options["kernel"], groups, -1])
        return tf.nn.depthwise_conv2d(x, by_channel, [1, *stride, 1], padding)
    if plain_only:
        return _group_by_group(x, weight, groups, stride, padding)
    return tf.nn.conv2d(x, weight, stride, padding, dilations=dilation)


def max_pool(layer: Layer, x: tf.Tensor, kernels: Kernels) -> tf.Tensor:
    padding = _padding(layer)
    # XLA's max pooling takes no amounts.
    if kernels is Kernels.XLA:
        x, padding = _padded_beforehand(x, padding, float("-inf"))
    return tf.nn.max_pool2d(x, layer.options["kernel"], layer.options["stride"], padding)


def average_pool(layer: Layer, x: tf.Tensor) -> tf.Tensor:
    # TensorFlow leaves its own padding out of the average.
    padded = tf.pad(x, _amounts(layer)) if any(layer.options["padding"]) else x
    return tf.nn.avg_pool2d(padded, layer.options["kernel"], layer.options["stride"], "VALID")


def _amounts(layer: Layer) -> list[list[int]]:
    return [[amount, amount] for amount in (0, *layer.options["padding"], 0)]


def _padding(layer: Layer) -> Padding:
    """By name where that means the same, since every kernel takes the names."""
    if not any(layer.options["padding"]):
        return "VALID"
    return "SAME" if all(_pads_as_same(layer, axis) for axis in range(2)) else _amounts(layer)


def _pads_as_same(layer: Layer, axis: int) -> bool:
    size, positions, options = layer.input[1 + axis], layer.output[1 + axis], layer.options
    stride, dilation = options["stride"][axis], options.get("dilation", (1, 1))[axis]
    span = dilation * (options["kernel"][axis] - 1) + 1
    before = max((positions - 1) * stride + span - size, 0) // 2
    return bool(positions == -(-size // stride) and before == options["padding"][axis])


def _padded_beforehand(x: tf.Tensor, padding: Padding, fill: float) -> tuple[tf.Tensor, str]:
    return (x, padding) if isinstance(padding, str) else (tf.pad(x, padding, constant_values=fill), "VALID")


def _group_by_group(
    x: tf.Tensor, weight: tf.Tensor, groups: int, stride: tuple[int, int], padding: Padding
) -> tf.Tensor:
    if groups == 1:
        return tf.nn.conv2d(x, weight, stride, padding)
    parts = zip(tf.split(x, groups, -1), tf.split(weight, groups, -1), strict=True)
    return tf.concat([tf.nn.conv2d(*part, stride, padding) for part in parts], -1)
