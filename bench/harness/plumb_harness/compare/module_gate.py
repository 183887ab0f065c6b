"""The gate for a user's module, which has no smooth twin.

Its bounds follow how far the module's own results move in float32, when its weights and inputs are nudged by
somewhat more than rounding would. The two nudges are opposite, so that a ReLU or a pooling winner that any
stack's rounding could flip is flipped by one of them.
"""

from collections.abc import Iterator

import numpy as np
from safetensors.numpy import load_file

from ..errors import StackError
from ..graphs import Graph
from ..precisions import PRECISIONS, Precision
from ..protocol import GRADIENT, Json
from ..tensors import Tensors
from .agreement import difference, gradient_sizes, rms, statistic_size
from .gate import StepsGate, tolerances
from .inputs import Inputs, Model
from .length_and_direction import length_and_direction_differences
from .optimizer_check import GAPS, OptimizerCheck
from .reference import Reference
from .runner import Runner

# As a share of each value. A product in float32 sums many rounded terms, while 16-bit ones are rounded once.
_NUDGES = {"float32": 1e-5, "float16": 2.0**-10, "bfloat16": 2.0**-7}
# How many times its own movement a tensor may be off. Two nudges are a small sample, so it gets the larger
# number, until that passes the bound for a model with kinks. Past it, one of many values gets the smaller.
_MOVEMENTS, _MOST_MOVEMENTS = 2, 20
# For a gradient that is the rest of large terms, which another order of summing rounds much worse.
_CANCELLING_MOVEMENTS = 100
_PREDICTED, _LOSSES = "output in evaluation mode", "the loss over the steps"


def _least_movements(values: int) -> float:
    return _MOVEMENTS + (_MOST_MOVEMENTS - _MOVEMENTS) / values


class ModuleGate(StepsGate):
    def __init__(self, inputs: Inputs, reference: Reference, precision: Precision) -> None:
        super().__init__(precision)
        self._rows = inputs.gate_rows
        self._graph = Graph(inputs.workload)
        self._model = inputs.for_gate("model", {**inputs.workload, "random_ops": False})
        # Adam's first step is the gradient's sign, so rounding alone sets the trained weights apart.
        self._untrained = set(self._graph.names("buffer") + self._graph.names("parameter"))
        expected = reference.fresh_results(self._model, self._exact_results)
        trained = [name.removeprefix(GRADIENT) for name in expected if name.startswith(GRADIENT)]
        self._untrained.difference_update(trained)
        # In the order in which a difference says most.
        order = ["output", "loss", *(GRADIENT + name for name in trained), *sorted(self._untrained)]
        self._expected = {name: expected[name] for name in (*order, _PREDICTED, _LOSSES)}
        if not np.isfinite(expected[_LOSSES]).all():
            raise StackError("the loss of the model is not finite")

        weights = load_file(inputs.weights)
        moved = dict.fromkeys(self._expected, 0.0)
        sizes = gradient_sizes(expected)
        self._drift = dict.fromkeys(sizes, 0.0)
        nudge = _NUDGES["float16" if precision.tf32 else precision.activations]
        for model in (self._nudged(inputs, weights, size) for size in (nudge, -nudge)):
            results = reference.fresh_results(model, self._exact_results, {"as_float32": True})
            moved = {name: max(moved[name], rms(results[name] - self._expected[name])) for name in moved}
            for name, size in sizes.items():
                drift = _least_movements(expected[name].size) * abs(rms(results[name]) - size)
                self._drift[name] = max(self._drift[name], drift)
        self._bounds = dict(self._find_bounds(moved, weights))
        self._optimizer = OptimizerCheck.of_module(inputs, reference, precision, trained)

    def differences(self, actual: Tensors) -> Iterator[str]:
        """Of what results() has given."""
        for name, expected in self._expected.items():
            # A gradient of zeros is as good as none.
            if name not in actual and name.startswith(GRADIENT) and not expected.any():
                continue
            # A skipped step moves the buffers too.
            if name in self._untrained and self._may_skip:
                continue
            if found := difference(name, actual, expected, self._bounds[name]):
                yield found
        smooth, _ = tolerances(self._precision)
        yield from length_and_direction_differences(
            actual, self._expected, smooth, self._precision, self._drift
        )
        for name, values in actual.items():
            if name.startswith(GRADIENT) and name not in self._expected and values.any():
                yield f"{name} is there, though the module gives or uses no such gradient"

    def results(self, runner: Runner, options: Json) -> Tensors:
        runner.load(self._model, options)
        return self._results(runner, self._may_skip)

    def _findings(self, runner: Runner, options: Json) -> Iterator[tuple[str, str | None]]:
        yield "the model", next(self.differences(self.results(runner, options)), None)
        yield "the optimiser alone", self._optimizer.difference(runner, options)

    def _inference_difference(self, runner: Runner, options: Json) -> str | None:
        runner.load(self._model, options)
        predicted = runner.predict(self._rows)
        return difference("output", predicted, self._expected[_PREDICTED], self._bounds[_PREDICTED])

    def _keeps(self, name: str) -> bool:
        return name in self._untrained

    def _exact_results(self, runner: Runner) -> Tensors:
        return self._results(runner, may_skip=False)

    def _results(self, runner: Runner, may_skip: bool) -> Tensors:
        predicted = runner.predict(self._rows)
        steps = self._take_updates(runner) if may_skip else self._take_steps(runner)
        losses = steps.pop("loss")
        results = {**steps, "loss": losses[:1], _LOSSES: losses}
        return results | ({_PREDICTED: predicted["output"]} if "output" in predicted else {})

    def _nudged(self, inputs: Inputs, weights: Tensors, size: float) -> Model:
        random = np.random.default_rng(0)

        def nudged(tensors: Tensors, names: list[str]) -> Tensors:
            changed = dict(tensors)
            for name in names:
                factors = 1 + size * random.standard_normal(tensors[name].shape, dtype=np.float32)
                aliases = self._graph.tensors[name]["names"] if tensors is weights else [name]
                changed |= dict.fromkeys(aliases, np.asarray(tensors[name] * factors))
            return changed

        batch = load_file(inputs.gate_batch)
        floating = [
            name for name in sorted(batch) if batch[name].dtype.kind == "f" and name != self._graph.target
        ]
        return self._model._replace(
            weights=inputs.write_tensors("nudged-weights", nudged(weights, self._graph.names("parameter"))),
            batches=[inputs.write_tensors("nudged-batch", nudged(batch, floating))],
        )

    def _find_bounds(self, moved: dict[str, float], weights: Tensors) -> Iterator[tuple[str, float]]:
        smooth, kinked = tolerances(self._precision)
        expected, is_exact = self._expected, self._precision == PRECISIONS["fp32"]
        largest = max(
            (rms(values) for name, values in expected.items() if name.startswith(GRADIENT)), default=0
        )
        for name, values in expected.items():
            size, movement = statistic_size(name, expected), moved[name]
            # Below this, float16 loses bits. An untrained batch norm can leave outputs that small.
            if name == _PREDICTED and self._precision.activations == "float16":
                size = max(size, float(np.finfo(np.float16).smallest_normal))
            kind = "gradient" if name.startswith(GRADIENT) else "loss" if name == _LOSSES else "output"
            tight, loose = (getattr(tolerance, kind) * size for tolerance in (smooth, kinked))
            # The losses all drift together.
            least = _least_movements(1 if kind == "loss" else values.size)
            bound = tight + max(least * movement, min(_MOST_MOVEMENTS * movement, loose - tight))
            if name in self._untrained and np.array_equal(values, weights[name]):
                bound = GAPS[self._precision.weights] * size
            elif kind == "gradient" and movement >= size:
                # It is zero but for rounding, as that of a bias before batch norm, and has no size to go by.
                bound += smooth.gradient * largest
            elif kind == "gradient":
                # Layer scale makes whole blocks' gradients tiny but exact, and those must still be checked.
                allowance = smooth.cancellation * largest
                bound += min(allowance, _CANCELLING_MOVEMENTS * movement) if is_exact else allowance
            yield name, bound
