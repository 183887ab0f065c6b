"""The forward pass of a list of layers, by Flax and lax, on tensors that keep their checkpoint names."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ...precisions import Precision
from ...protocol import Json
from ...tensors import Array, Tensors
from ..layers import Layer
from ..layouts import Layout, feature_axis, from_channels_last, to_channels_last
from .dropout import dropout
from .network import Arrays, Network
from .pooling import max_pool, window_sums
from .products import Window, convolve, dense
from .profile import scope
from .recurrent import recurrent
from .variants import Tuning

_LOSSES = {"cross_entropy": optax.softmax_cross_entropy_with_integer_labels, "mse": optax.squared_error}
_ACTIVATIONS = {"relu": nn.relu, "tanh": nn.tanh, "sigmoid": nn.sigmoid}
_POOLS = {"max_pool2d": nn.max_pool, "avg_pool2d": nn.avg_pool}


class Pass:
    """One forward pass, as it is traced. It is in training mode if it has a key for dropout."""

    def __init__(self, layout: Layout, tuning: Tuning, dtype: str, tensors: Arrays, key: Any = None) -> None:
        self._layout, self._tuning, self._dtype, self._key = layout, tuning, dtype, key
        self._dropouts = itertools.count()
        self._tensors: dict[str, Arrays] = {}
        for name, tensor in tensors.items():
            owner, _, role = name.rpartition(".")
            self._tensors.setdefault(owner, {})[role] = tensor
        # The running statistics after the pass.
        self.statistics: Arrays = {}

    def run(self, layers: Sequence[Layer], x: jax.Array) -> jax.Array:
        for layer in layers:
            with scope(layer.name):
                x = self._layer(layer, x)
        return x

    def _affine(self, layer: Layer) -> dict[str, Arrays]:
        own = self._tensors[layer.name]
        return {"params": {"scale": own["weight"], "bias": own["bias"]}}

    def _with_bias(self, layer: Layer, y: jax.Array) -> jax.Array:
        if not layer.options["bias"]:
            return y
        # Added in 16 bits, a bias would have its gradient summed in 16 bits too.
        return (y + self._tensors[layer.name]["bias"].astype(jnp.float32)).astype(self._dtype)

    def _operands(self, layer: Layer, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return x.astype(self._dtype), self._tensors[layer.name]["weight"].astype(self._dtype)

    def _layer(self, layer: Layer, x: jax.Array) -> jax.Array:
        options, dtype = layer.options, self._dtype
        match layer.type:
            case "linear":
                axis = feature_axis(layer)
                y = dense(*self._operands(layer, x.swapaxes(axis, -1)), self._tuning)
                return self._with_bias(layer, y).swapaxes(axis, -1)
            case "conv2d":
                window = Window(*(options[key] for key in Window._fields))
                return self._with_bias(layer, convolve(*self._operands(layer, x), window, self._tuning))
            case "max_pool2d" | "avg_pool2d":
                return self._pool(layer, x)
            case "global_avg_pool":
                return x.mean(axis=(1, 2))
            case "batch_norm":
                return self._batch_norm(layer, _for_norm(x))
            case "layer_norm":
                axis = feature_axis(layer)
                norm = nn.LayerNorm(options["eps"], dtype=dtype, reduction_axes=axis, feature_axes=axis)
                return norm.apply(self._affine(layer), _for_norm(x))
            case "flatten":
                ordered = x.transpose(0, 3, 1, 2) if self._layout.must_transpose(layer) else x
                return ordered.reshape(len(x), -1)
            case "dropout":
                if self._key is None:
                    return x
                key = jax.random.fold_in(self._key, next(self._dropouts))
                return dropout(x, options["rate"], key, self._tuning)
            case "embedding":
                # Given a type, the module would cast the whole table.
                table = nn.Embed(options["vocabulary"], options["features"])
                variables = {"params": {"embedding": self._tensors[layer.name]["weight"]}}
                return table.apply(variables, x).astype(dtype)
            case "lstm" | "gru":
                return recurrent(layer, self._tensors[layer.name], x.astype(dtype), self._tuning)
            case "residual":
                body, shortcut = layer.branches
                return self.run(body, x) + self.run(shortcut, x)
            case "concat":
                return jnp.concatenate([self.run(branch, x) for branch in layer.branches], axis=-1)
        return _ACTIVATIONS[layer.type](x)

    def _pool(self, layer: Layer, x: jax.Array) -> jax.Array:
        kernel, stride, padding = (layer.options[key] for key in ("kernel", "stride", "padding"))
        if not self._tuning.pooling_by_slices:
            return _POOLS[layer.type](x, kernel, stride, [(size, size) for size in padding])
        if layer.type == "max_pool2d":
            return max_pool(x, kernel, stride, padding)
        return window_sums(x, kernel, stride, padding) / math.prod(kernel)

    def _batch_norm(self, layer: Layer, x: jax.Array) -> jax.Array:
        own, kept = self._tensors[layer.name], 1 - layer.options["momentum"]
        before = {"mean": own["running_mean"], "var": own["running_var"]}
        variables = self._affine(layer) | {"batch_stats": before}
        norm = nn.BatchNorm(self._key is None, momentum=kept, epsilon=layer.options["eps"], dtype=self._dtype)
        if self._key is None:
            return norm.apply(variables, x)

        y, changed = norm.apply(variables, x, mutable=["batch_stats"])
        after, count = changed["batch_stats"], math.prod(x.shape[:-1])
        # Flax has mixed in the batch's biased variance, where PyTorch takes the unbiased one.
        correction = (after["var"] - kept * before["var"]) / (count - 1)
        self.statistics[f"{layer.name}.running_mean"] = after["mean"]
        self.statistics[f"{layer.name}.running_var"] = after["var"] + correction
        return y


def _for_norm(x: jax.Array) -> jax.Array:
    """Flax would widen it twice, and so round two gradients apart that mostly cancel."""
    return x.astype(jnp.float32)


class LayerNetwork(Network):
    description = "Flax and Optax in one jitted step"

    def __init__(self, workload: Json, layers: Sequence[Layer], precision: Precision, tuning: Tuning) -> None:
        self.departures, self.groups = {}, []
        self._layers, self._layout, self._weights_type = layers, Layout(layers), precision.weights
        self._new_pass = partial(Pass, self._layout, tuning, precision.activations)
        self._loss = _LOSSES[workload["loss"]]

    def state_from(self, weights: Tensors) -> tuple[Tensors, Tensors]:
        weights = self.from_pytorch(weights)
        statistics = {k: v for k, v in weights.items() if k.endswith((".running_mean", ".running_var"))}
        # What is left with no axes is batch norm's count of batches.
        parameters = {k: v for k, v in weights.items() if k not in statistics and v.ndim}
        return {name: values.astype(self._weights_type) for name, values in parameters.items()}, statistics

    def from_pytorch(self, tensors: Tensors) -> Tensors:
        return self._layout.from_pytorch(tensors)

    def to_pytorch(self, tensors: Tensors) -> Tensors:
        return self._layout.to_pytorch(tensors)

    def batch_from(self, batch: Tensors) -> Tensors:
        x, target = to_channels_last(batch["input"]), to_channels_last(batch["target"])
        return {"input": x.astype(self._weights_type) if x.dtype.kind == "f" else x, "target": target}

    def output_to_pytorch(self, output: Array) -> Array:
        return from_channels_last(output)

    def predict(self, tensors: Arrays, batch: Arrays) -> jax.Array:
        return self._new_pass(tensors).run(self._layers, batch["input"])

    def loss(self, tensors: Arrays, batch: Arrays, key: Any) -> tuple[jax.Array, tuple[jax.Array, Arrays]]:
        forward = self._new_pass(tensors, key)
        output = forward.run(self._layers, batch["input"]).astype(jnp.float32)
        return self._loss(output, batch["target"]).mean(), (output, forward.statistics)
