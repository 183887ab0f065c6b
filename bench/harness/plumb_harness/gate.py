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
from .precisions import MOST_SKIPS, Precision
from .runner import Runner
from .stacks import REFERENCE
from .workloads import smooth_twin, without_dropout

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
    Tolerance(output=1.5e-1, gradient=6e-1, loss=3e-2, cancellation=1e-3),
    Tolerance(output=1.5e-1, gradient=1.5, loss=5e-2, cancellation=1e-3),
)


def _tolerances(precision: Precision) -> tuple[Tolerance, Tolerance]:
    """For a smooth model, and for one with kinks."""
    if precision.activations == "bfloat16":
        return _SEVEN_BITS
    return _TEN_BITS if precision.activations == "float16" or precision.tf32 else (SMOOTH, KINKED)


@dataclass(frozen=True)
class _Case:
    name: str
    workload: Path
    tolerance: Tolerance
    expected: Tensors


class Gate:
    """Computes a workload's reference results once, and holds any number of stacks to them."""

    def __init__(self, inputs: Inputs, reference: Runner, precision: Precision) -> None:
        self._inputs = inputs
        self._may_skip = precision.scales_loss
        # 16-bit weights round small updates away, so their later losses need not follow the reference's.
        self._steps = STEPS if precision.weights == "float32" else 1
        smooth, kinked = _tolerances(precision)
        # Every stack draws different masks.
        model = without_dropout(inputs.workload)
        twin = smooth_twin(model)
        variants = [("model", model, smooth)]
        if twin != model:
            variants = [("smooth twin", twin, smooth), ("model", model, kinked)]

        self._cases = []
        for name, workload, tolerance in variants:
            path = inputs.write_workload(name, workload)
            self._load(reference, REFERENCE.setting, path)
            expected = self._take_steps(reference, self._steps)
            if dead := dead_layers(expected):
                raise StackError(f"no gradient reaches layer {dead[0]} of the {name}")
            if not np.isfinite(expected["loss"]).all():
                raise StackError(f"the loss of the {name} is not finite")
            self._cases.append(_Case(name, path, tolerance, expected))

    def check(self, runner: Runner, setting: str) -> None:
        """Raises MismatchError, naming the first tensor that differs."""
        for case in self._cases:
            self._load(runner, setting, case.workload)
            actual = self._take_updates(runner) if self._may_skip else self._take_steps(runner, self._steps)
            if found := next(differences(actual, case.expected, case.tolerance), None):
                raise MismatchError(f"in the {case.name}, {found}")

    def _load(self, runner: Runner, setting: str, workload: Path) -> None:
        runner.load(workload, self._inputs.weights, [self._inputs.gate_batch], setting)

    def _take_updates(self, runner: Runner) -> Tensors:
        """Leaves out the steps that loss scaling skips: those with a gradient that is not finite."""
        updates = []
        for _ in range(self._steps + MOST_SKIPS):
            tensors = self._take_steps(runner, 1)
            if all(np.isfinite(values).all() for values in tensors.values()):
                updates.append(tensors)
            if len(updates) == self._steps:
                return {**updates[0], "loss": np.hstack([update.get("loss", []) for update in updates])}
        raise MismatchError("the gradients are not finite at any loss scale")

    def _take_steps(self, runner: Runner, steps: int) -> Tensors:
        out = self._inputs.folder / "steps.safetensors"
        # Or a runner that writes nothing would pass with the file of the one before it.
        out.unlink(missing_ok=True)
        runner.step(steps, out)
        try:
            tensors = load_file(out)
        except (OSError, SafetensorError) as error:
            raise StackError(f"the runner's tensors cannot be read: {error}") from None
        return {k: v for k, v in tensors.items() if k in ("output", "loss") or k.startswith(GRADIENT)}
