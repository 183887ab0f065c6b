"""The check that a stack must pass before it is timed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from .agreement import GRADIENT, Tolerance, dead_layers, differences
from .batches import Tensors
from .errors import MismatchError, StackError
from .inputs import Inputs
from .runner import Runner
from .stacks import REFERENCE
from .workloads import smooth_twin, without_dropout

STEPS = 3
SMOOTH = Tolerance(output=1e-3, gradient=1e-3, loss=2e-3, cancellation=1e-5)
# Rounding flips a few ReLUs and pooling winners. That hardly moves an output, but it reroutes gradients.
KINKED = Tolerance(output=1e-3, gradient=1e-1, loss=5e-2, cancellation=1e-5)


@dataclass(frozen=True)
class _Case:
    name: str
    workload: Path
    tolerance: Tolerance
    expected: Tensors


class Gate:
    """Computes a workload's reference results once, and holds any number of stacks to them."""

    def __init__(self, inputs: Inputs, reference: Runner) -> None:
        self._inputs = inputs
        # Every stack draws different masks.
        model = without_dropout(inputs.workload)
        twin = smooth_twin(model)
        variants = [("model", model, SMOOTH)]
        if twin != model:
            variants = [("smooth twin", twin, SMOOTH), ("model", model, KINKED)]

        self._cases = []
        for name, workload, tolerance in variants:
            path = inputs.write_workload(name, workload)
            expected = self._take_steps(reference, REFERENCE.setting, path)
            if dead := dead_layers(expected):
                raise StackError(f"no gradient reaches layer {dead[0]} of the {name}")
            if not np.isfinite(expected["loss"]).all():
                raise StackError(f"the loss of the {name} is not finite")
            self._cases.append(_Case(name, path, tolerance, expected))

    def check(self, runner: Runner, setting: str) -> None:
        """Raises MismatchError, naming the first tensor that differs."""
        for case in self._cases:
            actual = self._take_steps(runner, setting, case.workload)
            if found := next(differences(actual, case.expected, case.tolerance), None):
                raise MismatchError(f"in the {case.name}, {found}")

    def _take_steps(self, runner: Runner, setting: str, workload: Path) -> Tensors:
        out = self._inputs.folder / "steps.safetensors"
        # Or a runner that writes nothing would pass with the file of the one before it.
        out.unlink(missing_ok=True)
        runner.load(workload, self._inputs.weights, [self._inputs.gate_batch], setting)
        runner.step(STEPS, out)
        try:
            tensors = load_file(out)
        except (OSError, SafetensorError) as error:
            raise StackError(f"the runner's tensors cannot be read: {error}") from None
        return {k: v for k, v in tensors.items() if k in ("output", "loss") or k.startswith(GRADIENT)}
