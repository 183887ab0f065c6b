"""The optimiser alone, on given gradients. In a whole model a wrong epsilon hardly moves the loss."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from safetensors.numpy import load_file

from ..graphs import Graph
from ..precisions import Precision
from ..protocol import Json
from ..tensors import Array, Tensors
from .inputs import Inputs, Model
from .reference import Reference
from .runner import Runner

STEPS = 5
WIDTH = 44
WEIGHT = "0.weight"
# Between 1 and the next number.
GAPS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# For the weights' type: the smallest gradient that is tried, and the error allowed in a weight's movement.
# With 16-bit weights, the frameworks' moments are 16-bit too.
_LIMITS = {"float32": (1e-10, 1e-3), "float16": (0.1, 5e-2), "bfloat16": (0.1, 0.1)}
_SMALLEST_HALF = 2.0**-24
# Zeros show a movement exactly, and ones show weight decay.
_STARTS = np.tile(np.array([0, 1, 0, -1], np.float32), WIDTH)
_SIGNS = np.tile([1, 1, -1, -1], WIDTH)

Shapes = Mapping[str, Sequence[int]]


def _filled(pattern: Array, shapes: Shapes) -> Tensors:
    return {name: np.resize(pattern.astype(np.float32), shape) for name, shape in shapes.items()}


class OptimizerCheck:
    """Each tensor repeats one pattern of weights and of gradients, which begins with the largest."""

    def __init__(
        self,
        inputs: Inputs,
        reference: Reference,
        precision: Precision,
        model: Model,
        shapes: Shapes,
        files: int,
    ) -> None:
        """The steps go round that many files of gradients."""
        self._model, self._shapes, self._weights_type = model, shapes, precision.weights
        smallest, self._allowed = _LIMITS[precision.weights]
        self._sizes = np.geomspace(1, smallest, WIDTH).repeat(4)
        # A gradient keeps its sign from step to step, so that no movement cancels.
        wobbles = np.random.default_rng(0).uniform(0.5, 1, (files, len(_STARTS)))
        paths = [
            inputs.write_tensors(f"gradient-{index}", _filled(_SIGNS * self._sizes * wobble, shapes))
            for index, wobble in enumerate(wobbles)
        ]
        self._gradients = [paths[step % files] for step in range(STEPS)]
        self._expected = reference.results(f"updates from {smallest}", model, self._update)
        self._after_one = reference.results(
            f"an update from {smallest}", model, partial(self._update, steps=1)
        )

    @staticmethod
    def of_layer(inputs: Inputs, reference: Reference, precision: Precision) -> "OptimizerCheck":
        """The workload's optimiser, on one linear layer."""
        workload: Json = {
            k: v for k, v in inputs.workload.items() if k in ("optimizer", "schedule", "clip_norm")
        }
        workload |= {"name": "optimiser", "input": [WIDTH], "loss": "mse"}
        workload["layers"] = [{"type": "linear", "features": 4, "bias": False}]
        shapes = {WEIGHT: (4, WIDTH)}
        batch = {"input": np.ones((2, WIDTH), np.float32), "target": np.ones((2, 4), np.float32)}
        model = inputs.write_model(
            "optimiser",
            workload,
            inputs.write_tensors("optimiser-weights", _filled(_STARTS, shapes)),
            [inputs.write_tensors("optimiser-batch", batch)],
        )
        return OptimizerCheck(inputs, reference, precision, model, shapes, STEPS)

    @staticmethod
    def of_module(
        inputs: Inputs, reference: Reference, precision: Precision, trained: Sequence[str]
    ) -> "OptimizerCheck":
        """The user's optimiser, on the module's own parameters, since each may be in another group."""
        tensors = Graph(inputs.workload).tensors
        tied = {alias: tensors[name]["shape"] for name in trained for alias in tensors[name]["names"]}
        weights = inputs.write_tensors(
            "optimiser-weights", load_file(inputs.weights) | _filled(_STARTS, tied)
        )
        model = inputs.for_gate("optimiser", inputs.workload)._replace(weights=weights)
        # Each file is as large as the model.
        return OptimizerCheck(inputs, reference, precision, model, {name: tied[name] for name in trained}, 2)

    def difference(self, runner: Runner, options: Json) -> str | None:
        runner.load(self._model, options)
        actual = self._update(runner)
        return next(filter(None, (self._difference_in(name, actual) for name in self._shapes)), None)

    def _update(self, runner: Runner, steps: int = STEPS) -> Tensors:
        weights = runner.update(self._gradients[:steps])
        return {name: values for name, values in weights.items() if name in self._shapes}

    def _difference_in(self, name: str, weights: Tensors) -> str | None:
        if name not in weights or weights[name].shape != self._expected[name].shape:
            return f"{name} is missing or of the wrong shape"
        actual, expected = weights[name].ravel(), self._expected[name].ravel()
        start = np.resize(_STARTS, len(expected))
        rounding = GAPS[self._weights_type] * np.abs(start)
        rounding += _SMALLEST_HALF if self._weights_type == "float16" else 0
        # Weight decay can swing a weight back to near its start, with the rounding that it met on the way.
        rounding += GAPS["float32"] * np.abs(self._after_one[name].ravel() - start)
        bounds = self._allowed * np.abs(expected - start) + STEPS * rounding
        wrong = np.flatnonzero(~(np.abs(actual - expected) <= bounds))
        if not len(wrong):
            return None
        place = wrong[np.argmax(wrong % len(self._sizes))]
        moved, right = (float(values[place] - start[place]) for values in (actual, expected))
        size = self._sizes[place % len(self._sizes)]
        return f"{STEPS} gradients of about {size:.0e} moved {name} by {moved:.4g}, not {right:.4g}"
