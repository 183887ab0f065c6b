"""Holds what Plumb computes from the imported files to what the module computes."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ..compare.binary import last_words, run_plumb
from ..errors import StackError, UsageError
from ..protocol import Json
from .graph_file import GraphFile
from .model_file import user_traceback
from .objective import Objective
from .random_ops import RandomOpsOff
from .state import State
from .widening import widened

Results = dict[str, torch.Tensor]

# A larger example is checked on its first rows, to bound the time and PyTorch's memory.
_MOST_VALUES = 1 << 27
# Errors are relative to the tensor's length.
_BOUND = 1e-3
# Where rounding takes one value across a ReLU's kink, all gradients before it change.
_BOUND_WITH_KINKS = 3e-2
_KINKS = {"relu", "leaky_relu", "clamp", "abs", "l1_loss", "hardswish", "hardsigmoid", "maximum", "minimum"}
_KINKS |= {"max_pool2d", "adaptive_max_pool2d", "max", "min", "amax", "amin", "topk", "gt", "lt", "ge", "le"}
_KINKS |= {"clipped_relu"}
# A deep model magnifies rounding, so Plumb may also be this many times as far off as PyTorch's own float32.
_TIMES_PYTORCHS_ERROR = 10
# No further, or a module that differs from call to call would pass.
_MOST_WIDENING = 20
# Some gradients are 0 but for rounding, such as a bias's before batch norm.
_SHARE_OF_ALL_GRADIENTS = 1e-5
_SHOWN = 5


def _length(tensor: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor, dtype=torch.float64))


def _distance(a: torch.Tensor, b: torch.Tensor) -> float:
    """Infinities and NaNs must be in the same places."""
    if a.shape != b.shape:
        return math.inf
    distance = _length(a - b)
    if math.isfinite(distance):
        return distance
    return _length(
        torch.where((a == b) | (a.isnan() & b.isnan()), 0, a - b).nan_to_num(math.inf, math.inf, math.inf)
    )


@dataclasses.dataclass(frozen=True)
class Checked:
    rows: int
    # Tracing says nothing of a single row, for which a model may take another way.
    takes_one_row: bool


class Check:
    def __init__(
        self, plumb: Path, folder: Path, workload: Json, graph: GraphFile, objective: Objective, state: State
    ) -> None:
        self._plumb, self._folder, self._graph = plumb, folder, graph
        self._objective, self._state = objective, state
        self._trained: list[str] = []
        nodes = graph.content["train"]["nodes"]
        self._ops = {node["op"] for node in nodes}
        nonlinearities = {node["args"][0] for node in nodes if node["op"] == "plain_recurrent"}
        self._gradient_bound = _BOUND_WITH_KINKS if (self._ops | nonlinearities) & _KINKS else _BOUND
        # Only the gradients are compared, so the optimiser need keep no moments.
        self._workload: Json = {key: workload[key] for key in ("name", "graph", "freeze") if key in workload}
        self._workload |= {"random_ops": False, "optimizer": {"type": "sgd"}}

    def run(self) -> Checked:
        """Raises UsageError if they differ."""
        least = self._graph.content["rows"][0]
        example = len(next(iter(self._objective.example.values())))
        fewest = 4 if "batch_norm" in self._ops else 2
        rows = max(min(example, max(_MOST_VALUES // max(self._graph.values_a_row, 1), fewest)), least)
        for training in (False, True):
            if differences := self._differences(rows, training):
                listed = "".join(f"\n  {line}" for line in differences[:_SHOWN])
                listed += f"\n  and {len(differences) - _SHOWN} more" * (len(differences) > _SHOWN)
                raise UsageError(
                    f"in {'training' if training else 'evaluation'} mode the graph does not compute what the "
                    f"module does:{listed}\nOne cause is state in Python, which a trace does not see."
                )
        # No more gradients are compared, and a step needs only one.
        last = self._trained[-1]
        parameters = [entry.names[0] for entry in self._state.entries if entry.role == "parameter"]
        self._workload["freeze"] = [name for name in parameters if name != last]
        return Checked(rows, least <= 2 and all(map(self._agrees_on_one_row, (False, True))))

    def _agrees_on_one_row(self, training: bool) -> bool:
        """Gradients are left out, since batch norm over so few values makes them all rounding."""
        try:
            return not any(line.startswith(("output ", "loss ")) for line in self._differences(1, training))
        except _ModuleFails:
            return True

    def _differences(self, rows: int, training: bool) -> list[str]:
        batch = {
            name: tensor[torch.arange(rows) % len(tensor)] for name, tensor in self._objective.example.items()
        }
        single = self._from_module(batch, training, torch.float32)
        found = self._from_plumb(batch, training)
        self._trained = [
            name.removeprefix("grad.") for name in single if name.startswith("grad.") and name in found
        ]
        differences = self._compared(found, single, lambda _: 0)
        if not differences:
            return []
        try:
            double = self._from_module(batch, training, torch.float64)
        except _ModuleFails:
            return differences
        return self._compared(
            found, double, lambda name: _TIMES_PYTORCHS_ERROR * _distance(single[name], double[name])
        )

    def _compared(self, found: Results, expected: Results, rounding: Callable[[str], float]) -> list[str]:
        lengths = {name: _length(tensor.nan_to_num(0, 0, 0)) for name, tensor in expected.items()}
        all_gradients = math.hypot(*(length for name, length in lengths.items() if name.startswith("grad.")))
        differences = [
            f"{name} is not the module's, which has none"
            for name in found
            if name.startswith("grad.") and name not in expected and found[name].any()
        ]
        for name, tensor in expected.items():
            bound = _BOUND * lengths[name] + 1e-6 * math.sqrt(tensor.numel()) * (name in self._state.by_name)
            if name.startswith("grad."):
                bound = self._gradient_bound * lengths[name] + _SHARE_OF_ALL_GRADIENTS * all_gradients
            distance = _distance(found.get(name, torch.zeros(tensor.shape)), tensor)
            if not distance <= min(bound + rounding(name), _MOST_WIDENING * bound):
                differences.append(f"{name} is off by {distance:.3g}, and its length is {lengths[name]:.3g}")
        return differences

    def _from_plumb(self, batch: Results, training: bool) -> Results:
        workload, rows, out = (
            self._folder / name for name in ("check.json", "rows.safetensors", "out.safetensors")
        )
        workload.write_text(json.dumps({**self._workload, "batch": len(next(iter(batch.values())))}))
        save_file(batch, rows)
        mode = [] if training else ["--eval"]
        try:
            run_plumb(self._plumb, "step", workload, "--device=cpu", f"--batch={rows}", f"--out={out}", *mode)
        except StackError as error:
            raise UsageError(
                f"Plumb cannot run the model: {last_words(error).replace(f'{self._folder}/', '')}"
            ) from None
        return load_file(out)

    def _from_module(self, batch: Results, training: bool, dtype: torch.dtype) -> Results:
        """It leaves the module as it was."""
        objective = self._objective.train(training).to(dtype)
        buffers = {
            name: tensor for name, tensor in objective.model.named_buffers() if name in self._state.by_name
        }
        before = {name: tensor.clone() for name, tensor in buffers.items()}
        wide = widened() if dtype == torch.float64 else contextlib.nullcontext()
        try:
            with wide, RandomOpsOff(), torch.set_grad_enabled(training):
                output, loss = objective(
                    *(x.to(dtype, copy=True) if x.is_floating_point() else x.clone() for x in batch.values())
                )
            results = {"output": output.detach().clone()}
            if training:
                loss.backward()
                results["loss"] = loss.detach().reshape(1)
                after = dict(objective.model.named_buffers())
                results |= {name: after[name].detach().to(dtype, copy=True) for name in buffers}
                frozen = set(self._workload.get("freeze", ()))
                for name, parameter in objective.model.state_dict(keep_vars=True).items():
                    is_first_name = name == self._state.by_name[name].names[0]
                    if is_first_name and name not in frozen and parameter.grad is not None:
                        results[f"grad.{name}"] = parameter.grad.to_dense()
            return results
        except Exception as error:
            raise _ModuleFails(f"the module fails on its example:\n{user_traceback(error)}") from None
        finally:
            objective.zero_grad()
            for name, tensor in before.items():
                objective.model.get_buffer(name).detach().copy_(tensor)
            objective.float()


class _ModuleFails(UsageError):
    pass
