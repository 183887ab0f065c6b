"""The optimiser alone, on given gradients. In a whole model a wrong epsilon hardly moves the loss."""

import numpy as np

from ..precisions import Precision
from ..protocol import Json
from .inputs import Inputs
from .reference import Reference
from .runner import Runner

STEPS = 5
WIDTH = 44
WEIGHT = "0.weight"
# For the weights' type: the gap between 1 and the next number, the smallest gradient that is tried, and the
# error allowed in a weight's movement. With 16-bit weights, the frameworks' moments are 16-bit too.
_LIMITS = {
    "float32": (2.0**-23, 1e-10, 1e-3),
    "float16": (2.0**-10, 0.1, 5e-2),
    "bfloat16": (2.0**-7, 0.1, 0.1),
}
_SMALLEST_HALF = 2.0**-24


class OptimizerCheck:
    def __init__(self, inputs: Inputs, reference: Reference, precision: Precision) -> None:
        gap, smallest, allowed = _LIMITS[precision.weights]
        self._sizes = np.geomspace(smallest, 1, WIDTH)
        # Zeros show a movement exactly, and ones show weight decay.
        start = np.repeat([[0], [0], [1], [-1]], WIDTH, axis=1).astype(np.float32)
        signs = np.array([[1], [-1], [1], [-1]])
        # A gradient keeps its sign from step to step, so that no movement cancels.
        wobbles = np.random.default_rng(0).uniform(0.5, 1, (STEPS, *start.shape))
        self._gradients = [
            inputs.write_tensors(
                f"gradient-{step}", {WEIGHT: (signs * self._sizes * wobble).astype(np.float32)}
            )
            for step, wobble in enumerate(wobbles)
        ]

        workload: Json = {
            k: v for k, v in inputs.workload.items() if k in ("optimizer", "schedule", "clip_norm")
        }
        workload |= {"name": "optimiser", "input": [WIDTH], "loss": "mse"}
        workload["layers"] = [{"type": "linear", "features": len(start), "bias": False}]
        batch = {"input": np.ones((2, WIDTH), np.float32), "target": np.ones((2, len(start)), np.float32)}
        self._model = inputs.write_model(
            "optimiser",
            workload,
            inputs.write_tensors("optimiser-weights", {WEIGHT: start}),
            [inputs.write_tensors("optimiser-batch", batch)],
        )
        label = f"updates from {smallest}"
        self._start = start
        self._expected = reference.results(label, self._model, lambda r: r.update(self._gradients))[WEIGHT]
        rounding = gap * np.abs(start) + (_SMALLEST_HALF if precision.weights == "float16" else 0)
        self._bounds = allowed * np.abs(self._expected - start) + STEPS * rounding

    def difference(self, runner: Runner, options: Json) -> str | None:
        runner.load(self._model, options)
        actual = runner.update(self._gradients).get(WEIGHT)
        if actual is None or actual.shape != self._expected.shape:
            return f"{WEIGHT} is missing or of the wrong shape"
        wrong = np.argwhere(~(np.abs(actual - self._expected) <= self._bounds))
        if not len(wrong):
            return None
        place = tuple(wrong[0])
        moved, right = (float(values[place] - self._start[place]) for values in (actual, self._expected))
        size = self._sizes[place[1]]
        return f"{STEPS} gradients of about {size:.0e} moved {WEIGHT} by {moved:.4g}, not {right:.4g}"
