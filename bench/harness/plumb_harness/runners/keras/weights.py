"""Between a Keras model's variables and the tensors of a checkpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from ...tensors import Array, Tensors
from ..layers import Layer
from ..layouts import Layout
from .driver import Tensor
from .model import Graph

# In the order of a Keras layer's `weights`.
_KEYS = ("weight", "bias", "running_mean", "running_var")


def to_array(tensor: Tensor) -> Array:
    return np.asarray(ops.convert_to_numpy(tensor), np.float32)


@dataclass(frozen=True)
class _Link:
    """A variable and its names. With two names it has a row for each, or is the sum of its `addends`."""

    variable: keras.Variable
    names: tuple[str, ...]
    addends: tuple[keras.Variable, ...] = ()
    # Keras has a GRU's update gate before its reset gate.
    swaps_gates: bool = False
    # PyTorch's value over Keras's.
    scale: float = 1.0
    # Of the named tensor, where a depthwise kernel has its channels on two axes.
    shape: tuple[int, ...] | None = None

    def reordered(self, values: Array) -> Array:
        if not self.swaps_gates:
            return values
        first, second, third = np.split(values, 3, axis=-1)
        return np.concatenate([second, first, third], axis=-1)

    def from_named(self, tensors: Tensors) -> list[Array]:
        """The variable's value, or each addend's."""
        parts = [self.reordered(tensors[name]) / self.scale for name in self.names]
        return parts if self.addends else [np.stack(parts).reshape(self.variable.shape)]

    def to_named(self, values: Sequence[Array]) -> Tensors:
        parts = values[0] if len(values) < len(self.names) else values
        if self.shape:
            parts = [part.reshape(self.shape) for part in parts]
        return {name: self.reordered(part) * self.scale for name, part in zip(self.names, parts, strict=True)}


def _links(spec: Layer, layer: keras.Layer) -> Iterator[_Link]:
    if spec.type not in ("lstm", "gru"):
        for variable, key in zip(layer.weights, _KEYS, strict=False):
            scale = getattr(layer, "correction", 1) if key == "running_var" else 1
            shape = (*variable.shape[:2], -1, spec.output[0]) if variable.ndim == 4 else None
            yield _Link(variable, (f"{spec.name}.{key}",), scale=scale, shape=shape)
        return
    is_gru = spec.type == "gru"
    sweeps = (layer.forward_layer, layer.backward_layer) if spec.options["bidirectional"] else (layer,)
    for sweep, direction in zip(sweeps, spec.directions, strict=True):
        cell = sweep.cell
        for variable, key in ((cell.kernel, "weight_ih"), (cell.recurrent_kernel, "weight_hh")):
            yield _Link(variable, (f"{spec.name}.{key}{direction}",), swaps_gates=is_gru)
        names = tuple(f"{spec.name}.{key}{direction}" for key in ("bias_ih", "bias_hh"))
        # Keras's LSTM has one bias. The optimiser trains PyTorch's two, so the layer stays as it is.
        addends = (keras.Variable("zeros", cell.bias.shape, cell.bias.dtype, trainable=False) for _ in names)
        yield _Link(cell.bias, names, () if is_gru else tuple(addends), swaps_gates=is_gru)


class Weights:
    def __init__(self, graph: Graph, layout: Layout) -> None:
        self._layout = layout
        self._links = {id(link.variable): link for pair in graph.weighted.items() for link in _links(*pair)}
        self.addends = {key: link.addends for key, link in self._links.items() if link.addends}

    def load(self, tensors: Tensors) -> None:
        tensors = self._layout.from_pytorch(tensors)
        for link in self._links.values():
            values = link.from_named(tensors)
            link.variable.assign(sum(values))
            for addend, value in zip(link.addends, values, strict=False):
                addend.assign(value)

    def read(self) -> Tensors:
        tensors: Tensors = {}
        for link in self._links.values():
            tensors |= link.to_named([to_array(variable) for variable in link.addends or [link.variable]])
        return self._layout.to_pytorch(tensors)

    def named_gradients(self, gradients: Sequence[Array], variables: Sequence[keras.Variable]) -> Tensors:
        tensors: Tensors = {}
        for gradient, variable in zip(gradients, variables, strict=True):
            link = self._links[id(variable)]
            tensors |= link.to_named([gradient] * max(len(link.addends), 1))
        return self._layout.to_pytorch(tensors)

    def ordered_gradients(self, tensors: Tensors, variables: Sequence[keras.Variable]) -> list[Tensor]:
        """For the optimiser: a tuple for each variable, of its gradient or its addends'."""
        tensors = self._layout.from_pytorch(tensors)
        return [tuple(map(ops.convert_to_tensor, self._links[id(v)].from_named(tensors))) for v in variables]
