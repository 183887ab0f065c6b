"""Between PyTorch's layouts and those of the frameworks that put channels last.

There an image is [height, width, channels], so a concat always joins along the last axis. A convolution's
weight is [height, width, in, out], and a linear or recurrent one is [in, out], with PyTorch's order of gates.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..tensors import Array, Tensors
from .layers import Layer, Shape, every_layer

# These work on a vector's features in any order, if their own weights are in that order.
_ORDER_BLIND = ("relu", "tanh", "sigmoid", "dropout", "batch_norm", "layer_norm")
_WEIGHT_AXES = {"conv2d": (2, 3, 1, 0), "linear": (1, 0), "lstm": (1, 0), "gru": (1, 0)}


def to_channels_last(batch: Array) -> Array:
    """An input or a target. Only images change."""
    return np.ascontiguousarray(batch.transpose(0, 2, 3, 1)) if batch.ndim == 4 else batch


def from_channels_last(batch: Array) -> Array:
    """An output."""
    return batch.transpose(0, 3, 1, 2) if batch.ndim == 4 else batch


def feature_axis(layer: Layer) -> int:
    """Where a `linear` or `layer_norm` finds PyTorch's last axis. In an image that is the width."""
    return -2 if len(layer.input) == 3 else -1


class Layout:
    """Converts one model's weights, running statistics or gradients. Names stay as in a checkpoint."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = list(every_layer(layers))
        sequences = [layers, *(branch for layer in self._layers for branch in layer.branches)]
        # The layers that see an image flattened with its channels last, and that image.
        self._flattened = {layer: run[0].input for s in sequences for run in _runs(s) for layer in run}

    def must_transpose(self, flatten: Layer) -> bool:
        """Whether a flatten has to put the channels first, since no later weight makes up for their place."""
        return len(flatten.input) == 3 and flatten not in self._flattened

    def from_pytorch(self, tensors: Tensors) -> Tensors:
        def convert(layer: Layer, values: Array) -> Array:
            if image := self._image_along_last_axis(layer, values):
                values = np.moveaxis(values.reshape(-1, *image), 1, 3).reshape(values.shape)
            return values.transpose(_axes(layer, values))

        return self._converted(tensors, convert)

    def to_pytorch(self, tensors: Tensors) -> Tensors:
        def convert(layer: Layer, values: Array) -> Array:
            values = values.transpose(np.argsort(_axes(layer, values)))
            if image := self._image_along_last_axis(layer, values):
                values = np.moveaxis(values.reshape(-1, *image[1:], image[0]), 3, 1).reshape(values.shape)
            return values

        return self._converted(tensors, convert)

    def _image_along_last_axis(self, layer: Layer, values: Array) -> Shape | None:
        follows_input = values.ndim == (2 if layer.type == "linear" else 1)
        return self._flattened.get(layer) if follows_input else None

    def _converted(self, tensors: Tensors, convert: Callable[[Layer, Array], Array]) -> Tensors:
        owners = {
            layer.name: layer
            for layer in self._layers
            if layer.type in (*_WEIGHT_AXES, "batch_norm", "layer_norm", "embedding")
        }
        return {
            name: np.ascontiguousarray(convert(owners[name.rpartition(".")[0]], values))
            if values.ndim
            else values
            for name, values in tensors.items()
        }


def _axes(layer: Layer, values: Array) -> tuple[int, ...]:
    unchanged = tuple(range(values.ndim))
    return _WEIGHT_AXES.get(layer.type, unchanged) if values.ndim > 1 else unchanged


def _runs(sequence: Sequence[Layer]) -> Iterator[list[Layer]]:
    """From each flatten of an image to a linear layer, if the order of features matters nowhere between."""
    run: list[Layer] = []
    for layer in sequence:
        if layer.type == "flatten" and len(layer.input) == 3:
            run = [layer]
        elif run and layer.type in _ORDER_BLIND:
            run.append(layer)
        else:
            if run and layer.type == "linear":
                yield [*run, layer]
            run = []
