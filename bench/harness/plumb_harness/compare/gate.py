"""The check that a stack must pass before it is timed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import MismatchError, StackError
from ..precisions import MOST_SKIPS, Precision
from ..protocol import GRADIENT, Json
from ..tensors import Tensors
from ..workloads import smooth_twin, without_dropout
from .agreement import (
    Tolerance,
    dead_layers,
    difference,
    differences,
    gradient_sizes,
    rms,
    statistics_differences,
)
from .inputs import GATE_ROWS, Inputs, Model
from .length_and_direction import length_and_direction_differences
from .optimizer_check import OptimizerCheck
from .reference import Reference
from .runner import Runner

STEPS = 3
SMOOTH = Tolerance(output=1e-3, gradient=1e-3, loss=2e-3, cancellation=1e-5)
# Rounding flips a few ReLUs and pooling winners. That hardly moves an output, but it reroutes gradients.
KINKED = Tolerance(output=1e-3, gradient=1e-1, loss=5e-2, cancellation=1e-5)
# For 16 bits: about twice PyTorch's own error on the catalogue's deepest model. TF32 has float16's mantissa.
_TEN_BITS = (
    Tolerance(output=2e-2, gradient=1e-1, loss=1e-2, cancellation=1e-4),
    Tolerance(output=2e-2, gradient=6e-1, loss=5e-2, cancellation=1e-4),
)
_SEVEN_BITS = (
    Tolerance(output=1.5e-1, gradient=6e-1, loss=3e-2, cancellation=1e-3, bias_cancellation=2**-4),
    Tolerance(output=1.5e-1, gradient=1.5, loss=5e-2, cancellation=1e-3, bias_cancellation=2**-4),
)


def tolerances(precision: Precision) -> tuple[Tolerance, Tolerance]:
    """For a smooth model, and for one with kinks."""
    if precision.activations == "bfloat16":
        return _SEVEN_BITS
    return _TEN_BITS if precision.activations == "float16" or precision.tf32 else (SMOOTH, KINKED)


@dataclass(frozen=True)
class _Case:
    name: str
    model: Model
    tolerance: Tolerance
    expected: Tensors
    has_kinks: bool = False

    def differences(self, actual: Tensors, precision: Precision) -> Iterator[str]:
        expected, tolerance = self.expected, self.tolerance
        yield from differences(actual, expected, tolerance)
        # One flip can change the length of a gradient with few values.
        sizes = gradient_sizes(expected) if self.has_kinks else {}
        drift = {name: tolerance.gradient * size / expected[name].size for name, size in sizes.items()}
        yield from length_and_direction_differences(actual, expected, tolerance, precision, drift)


def _predict(runner: Runner) -> Tensors:
    return runner.predict(GATE_ROWS)


class StepsGate(ABC):
    """Gets a workload's reference results once, and holds any number of stacks to them."""

    def __init__(self, precision: Precision) -> None:
        self._precision, self._may_skip = precision, precision.scales_loss
        # 16-bit weights round small updates away, so their later losses need not follow the reference's.
        self._steps = STEPS if precision.weights == "float32" else 1

    def check(self, runner: Runner, options: Json) -> None:
        """Raises MismatchError, naming the first tensor that differs."""
        for place, found in self._findings(runner, options):
            if found:
                raise MismatchError(f"in {place}, {found}")

    def check_inference(self, runner: Runner, options: Json) -> None:
        """For a variant that will not train."""
        if found := self._inference_difference(runner, options):
            raise MismatchError(f"in evaluation mode, {found}")

    @abstractmethod
    def _inference_difference(self, runner: Runner, options: Json) -> str | None:
        """Loads the model, and compares a forward pass in evaluation mode."""

    @abstractmethod
    def _findings(self, runner: Runner, options: Json) -> Iterator[tuple[str, str | None]]:
        """For each check, where it is, and what differs if anything does."""

    @abstractmethod
    def _keeps(self, name: str) -> bool:
        """Whether this weight or buffer is compared after the first step."""

    def _with_losses(self, first: Tensors, later: list[Tensors]) -> Tensors:
        kept = {k: v for k, v in first.items() if k == "output" or k.startswith(GRADIENT) or self._keeps(k)}
        return {**kept, "loss": np.hstack([tensors.get("loss", []) for tensors in (first, *later)])}

    def _take_steps(self, runner: Runner) -> Tensors:
        first = runner.step(1)
        return self._with_losses(first, [runner.step(self._steps - 1)] if self._steps > 1 else [])

    def _take_updates(self, runner: Runner) -> Tensors:
        """Leaves out the steps that loss scaling skips: those with a gradient that is not finite."""
        updates = []
        for _ in range(self._steps + MOST_SKIPS):
            tensors = runner.step(1)
            if all(np.isfinite(values).all() for values in tensors.values()):
                updates.append(tensors)
            if len(updates) == self._steps:
                return self._with_losses(updates[0], updates[1:])
        raise MismatchError("the gradients are not finite at any loss scale")


class Gate(StepsGate):
    """For a list of layers."""

    def __init__(self, inputs: Inputs, reference: Reference, precision: Precision) -> None:
        super().__init__(precision)
        smooth, kinked = tolerances(precision)
        # Every stack draws different masks.
        plain = without_dropout(inputs.workload)
        twin = smooth_twin(plain)
        forms = [("model", plain, smooth)]
        if twin != plain:
            forms = [("smooth twin", twin, smooth), ("model", plain, kinked)]

        self._training = []
        for name, workload, tolerance in forms:
            model = inputs.for_gate(name, workload)
            expected = reference.results(f"{self._steps} steps", model, self._take_steps)
            if dead := dead_layers(expected):
                raise StackError(f"no gradient reaches layer {dead[0]} of the {name}")
            if not np.isfinite(expected["loss"]).all():
                raise StackError(f"the loss of the {name} is not finite")
            self._training.append(_Case(name, model, tolerance, expected, has_kinks=tolerance is kinked))

        model = inputs.for_gate("evaluation", inputs.workload)
        self._evaluation = _Case(
            "evaluation mode", model, kinked, reference.results("predict", model, _predict)
        )
        self._optimizer = OptimizerCheck.of_layer(inputs, reference, precision)

    def _findings(self, runner: Runner, options: Json) -> Iterator[tuple[str, str | None]]:
        for case in self._training:
            loaded = runner.load(case.model, options)
            actual = self._take_updates(runner) if self._may_skip else self._take_steps(runner)
            yield f"the {case.name}", next(case.differences(actual, self._precision), None)
            # A skipped step moves the running statistics too.
            if not self._may_skip:
                with_variance = "running_var" not in loaded.departures
                found = statistics_differences(actual, case.expected, case.tolerance, with_variance)
                yield f"the {case.name}", next(found, None)

        yield self._evaluation.name, self._inference_difference(runner, options)
        yield "the optimiser alone", self._optimizer.difference(runner, options)

    def _inference_difference(self, runner: Runner, options: Json) -> str | None:
        case = self._evaluation
        runner.load(case.model, options)
        output = case.expected["output"]
        return difference("output", _predict(runner), output, case.tolerance.output * rms(output))

    def _keeps(self, name: str) -> bool:
        """No weight: Adam's first step is the gradient's sign, so rounding alone sets them apart."""
        return ".running_" in name
