"""An imported graph, translated op by op as jit traces it."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file

from ... import graphs
from ...errors import UnavailableError
from ...precisions import Precision
from ...protocol import NO_LAYER, TRANSLATION, Json
from ...tensors import Array, Tensors
from ..layouts import to_channels_last
from .network import Arrays, Network
from .ops import ELEMENTWISE, ON_IMAGES, OPS
from .ops.context import Context
from .profile import scope
from .variants import Tuning

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
# The importer's name for where the loss is.
_LOSS = "loss"
# For the weight of each op, PyTorch's axes in Flax's order. An embedding tied to a head keeps its own.
_WEIGHT_AXES = {"conv2d": (2, 3, 1, 0), "linear": (1, 0), "embedding": (0, 1)}


def _as_image(x: Any) -> Any:
    """An operand that broadcasts against [N, C, H, W], for [N, H, W, C]."""
    if not isinstance(x, jax.Array) or not x.ndim:
        return x
    return x.reshape((1,) * (4 - x.ndim) + x.shape).transpose(_CHANNELS_LAST)


class _Pass:
    """One forward pass. Images stay channels-last, as in Flax, until an op needs PyTorch's order of axes."""

    def __init__(self, values: Arrays, images: Arrays, rows: int, context: Context) -> None:
        # Every value in PyTorch's order, and some channels-last too. jit drops the form that nothing reads.
        self.values = dict(values)
        self._images: Arrays = {}
        self._rows, self._context = rows, context
        self.changed: Arrays = {}
        for name, image in images.items():
            self._keep_image(name, image)

    def run(self, node: Json) -> None:
        op, written = node["op"], node["args"]
        arguments = graphs.arguments(node, self.values.__getitem__, self._rows)
        if op == "assign":
            self._assign(written[0], arguments[1])
            return
        ranks = [argument.ndim for argument in arguments if isinstance(argument, jax.Array)]
        has_image = any(isinstance(word, str) and word in self._images for word in written)
        if op in ON_IMAGES and ranks[0] == 4:
            as_images = 1
        else:
            as_images = len(arguments) if op in ELEMENTWISE and has_image and max(ranks) == 4 else 0
        for place, word in enumerate(written[:as_images]):
            is_kept = isinstance(word, str) and word in self._images
            arguments[place] = self._images[word] if is_kept else _as_image(arguments[place])

        given = OPS[op](self._context, *arguments)
        if op == "batch_norm":
            given, statistics = given
            for name, value in zip(written[3:], statistics, strict=False):
                self._assign(name, value)
        for name, value in zip(node["results"], given if isinstance(given, tuple) else [given], strict=True):
            if as_images and value.ndim == 4:
                self._keep_image(name, value)
            else:
                self.values[name] = value

    def _keep_image(self, name: str, image: jax.Array) -> None:
        self._images[name], self.values[name] = image, image.transpose(_CHANNELS_FIRST)

    def _assign(self, name: str, value: jax.Array) -> None:
        old = self.values[name]
        new = jnp.broadcast_to(jax.lax.stop_gradient(value), old.shape).astype(old.dtype)
        self.values[name] = self.changed[name] = new


class GraphNetwork(Network):
    description = "a translation of the imported graph, with Optax, in one jitted step"

    def __init__(self, workload: Json, precision: Precision, tuning: Tuning) -> None:
        self._graph = graph = graphs.Graph(workload)
        if lacking := sorted({node["op"] for node in graph.nodes} - {*OPS, "assign"}):
            raise UnavailableError(f"the translation to JAX lacks {', '.join(lacking)}")
        self.departures = {
            TRANSLATION: "runs a translation of the imported graph, op by op, and not a model written for JAX"
        }
        self.groups = [
            {**group, "parameters": graph.parameters_under(group["parameters"])}
            for group in workload.get("parameter_groups", [])
        ]
        self._weights_type, self._draws = precision.weights, workload.get("random_ops", True)
        self._new_context: Callable[..., Context] = partial(Context, precision.activations, tuning)
        self._constants = load_file(graph.constants_file) if graph.names("constant") else {}
        parameters = set(graph.names("parameter"))
        self._axes = {
            name: axes
            for op, axes in _WEIGHT_AXES.items()
            for name in (node["args"][1] for node in graph.nodes if node["op"] == op)
            if name in parameters and len(graph.tensors[name]["shape"]) == len(axes)
        }

    def state_from(self, weights: Tensors) -> tuple[Tensors, Tensors]:
        graph, given = self._graph, weights | self._constants
        others = self.from_pytorch(
            {name: given[name].astype(tensor["dtype"]) for name, tensor in graph.tensors.items()}
        )
        others |= {name: others[name].astype(self._weights_type) for name in graph.names("parameter")}
        return {name: others.pop(name) for name in graph.trained()}, others

    def from_pytorch(self, tensors: Tensors) -> Tensors:
        return {
            name: np.ascontiguousarray(values.transpose(self._axes[name])) if name in self._axes else values
            for name, values in tensors.items()
        }

    def to_pytorch(self, tensors: Tensors) -> Tensors:
        return {
            name: values for name, values in self._ordered(tensors).items() if name not in self._constants
        }

    def batch_from(self, batch: Tensors) -> Tensors:
        return {
            name: to_channels_last(
                values.astype(self._weights_type)
                if values.dtype.kind == "f" and name != self._graph.target
                else values
            )
            for name, values in batch.items()
        }

    def output_to_pytorch(self, output: Array) -> Array:
        return output

    def predict(self, tensors: Arrays, batch: Arrays) -> jax.Array:
        forward = self._run(self._graph.eval, tensors, batch, jax.random.key(0))
        return forward.values[self._graph.eval["output"]]

    def loss(self, tensors: Arrays, batch: Arrays, key: Any) -> tuple[jax.Array, tuple[jax.Array, Arrays]]:
        mode = self._graph.train
        forward = self._run(mode, tensors, batch, key)
        loss, output = (forward.values[mode[name]].astype(jnp.float32) for name in ("loss", "output"))
        return loss, (output, forward.changed)

    def _ordered(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return {
            name: values.transpose(np.argsort(self._axes[name])) if name in self._axes else values
            for name, values in tensors.items()
        }

    def _run(self, mode: Json, tensors: Arrays, batch: Arrays, key: Any) -> _Pass:
        given = {f"${name}": values for name, values in batch.items()}
        keys = map(partial(jax.random.fold_in, key), itertools.count()) if self._draws else None
        forward = _Pass(
            self._ordered(tensors) | given,
            {name: values for name, values in given.items() if values.ndim == 4},
            len(next(iter(batch.values()))),
            self._new_context(keys),
        )
        for node in mode["nodes"]:
            module = node.get("module", _LOSS)
            with scope(NO_LAYER if module == _LOSS else module):
                forward.run(node)
        return forward
