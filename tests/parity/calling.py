"""Calls a function of Plumb's through plumb-calls, and compares the results with PyTorch's."""

import json
import math
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.utils._pytree import tree_leaves, tree_map_only

# Relative to a value's size plus the usual size in its tensor, which is taken to be at least 1.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-5}
# Where float32 cannot meet that, Plumb's error may be this many times PyTorch's own in float32.
TIMES_PYTORCHS_ERROR = 4


class NotOffered(Exception):
    """The sample is past a stated limit of Plumb's."""


def needs(condition: Any, limit: str) -> None:
    if not condition:
        raise NotOffered(limit)


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def check_limits(tree: Any) -> None:
    for x in tensors_in(tree):
        needs(x.numel() > 0, "a size of 0")
        needs(x.dim() <= 6, "a rank over 6")
        needs(x.dtype in (torch.float32, torch.float64, torch.int64, torch.bool), "another type")


def with_axes_reversed(x: torch.Tensor) -> torch.Tensor:
    return x.permute(*reversed(range(x.dim()))) if x.dim() else x


class Case:
    """One sample. `expected` has the results, the gradients, and the state after the call."""

    def __init__(self, function: Any, sample: Any, arguments: Any, finest: torch.dtype) -> None:
        """`function` is PyTorch's, `sample` its (args, kwargs), and `arguments` are Plumb's."""
        self.function, self.sample, self.finest = function, sample, finest
        self.names = {id(x): f"x{i}" for i, x in enumerate(tensors_in([arguments, sample]))}
        self.given = {self.names[id(x)]: x for x in tensors_in(arguments)}
        self.arguments = self._as_json(arguments)
        self.expected = self.in_pytorch(torch.float64)

    def _as_json(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.names[id(value)]
        if isinstance(value, list | tuple | range):
            return [self._as_json(item) for item in value]
        return {"number": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    def in_pytorch(self, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        copies: dict[str, torch.Tensor] = {}

        def copy(x: torch.Tensor) -> torch.Tensor:
            values = x.detach().to(dtype if x.is_floating_point() else x.dtype, copy=True)
            return copies.setdefault(self.names[id(x)], values.requires_grad_(x.requires_grad))

        args, kwargs = tree_map_only(torch.Tensor, copy, self.sample)
        results = tensors_in(self.function(*args, **kwargs))
        check_limits(results)
        expected = {f"result {i}": y.detach() for i, y in enumerate(results)}

        random = torch.Generator().manual_seed(1)
        weighted = {f"weights{i}": y for i, y in enumerate(results) if y.requires_grad}
        self.given |= {name: torch.randn(y.shape, generator=random) for name, y in weighted.items()}
        used = {name: copies[name] for name in self.given if name in copies}
        self.sources = [name for name, x in used.items() if x.requires_grad and weighted]
        if self.sources:
            loss = sum((y * self.given[name]).sum() for name, y in weighted.items())
            gradients = torch.autograd.grad(loss, [used[name] for name in self.sources], allow_unused=True)
            for name, gradient in zip(self.sources, gradients, strict=True):
                expected[f"gradient of {name}"] = 0 * used[name].detach() if gradient is None else gradient

        def may_be_written(name: str) -> bool:
            x = used[name]
            return not x.requires_grad if x.is_floating_point() else not torch.equal(x, self.given[name])

        self.state = list(filter(may_be_written, used))
        return expected | {f"{name} afterwards": used[name] for name in self.state}

    def fits_float64(self) -> bool:
        """The reference holds integers in that type too."""
        tensors = [*self.given.values(), *self.expected.values()]
        return all(x.dtype != torch.int64 or x.double().abs().max() < 2**53 for x in tensors)

    def text(self) -> str:
        shapes = ", ".join(f"{name} {str(x.dtype)[6:]}{list(x.shape)}" for name, x in self.given.items())
        return f"{json.dumps(self.arguments)} with {shapes}"

    def faults(self, results: list[torch.Tensor]) -> list[str]:
        if len(results) != len(self.expected):
            return [f"{len(results)} tensors, not {list(self.expected)}"]
        found = ((name, self._fault(name, x)) for name, x in zip(self.expected, results, strict=True))
        return [f"{name}: {fault}" for name, fault in found if fault]

    def _fault(self, name: str, actual: torch.Tensor) -> str | None:
        expected = self.expected[name]
        both_float = actual.is_floating_point() and expected.is_floating_point()
        if actual.shape != expected.shape or not (both_float or actual.dtype == expected.dtype):
            return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        if both_float:
            # PyTorch makes float32 of integers, whatever else is float64.
            tolerance = max(TOLERANCES[dtype] for dtype in (actual.dtype, expected.dtype, self.finest))
            expected = expected.to(actual.dtype).double()
            finite = expected[expected.isfinite()].abs()
            slack = tolerance * max(1, finite.median().item() if len(finite) else 0)
            right = torch.isclose(actual.double(), expected, tolerance, slack, equal_nan=True)
            if not right.all() and actual.dtype == torch.float32:
                # A value's own rounding, which `tolerance` covers, must not excuse the smaller ones.
                error = (self.in_pytorch(torch.float32)[name] - expected).abs() - tolerance * expected.abs()
                slack += TIMES_PYTORCHS_ERROR * error.nan_to_num(0, 0, 0).max().clamp(min=0).item()
                right = torch.isclose(actual.double(), expected, tolerance, slack, equal_nan=True)
        else:
            right = actual == expected
        if right.all():
            return None
        place = tuple((~right).nonzero()[0].tolist())
        count = f"{int((~right).sum())} of {right.numel()} differ"
        return f"{actual[place].item()} at {list(place)}, not {expected[place].item()}; {count}"


@dataclass
class Run:
    case: Case
    device: str
    # Whether the function reads its inputs through a permutation of their axes.
    viewed: bool


def faults_of(program: Path, function: str, runs: list[Run], folder: Path) -> list[str]:
    given, calls = {}, []
    for number, run in enumerate(runs):
        case, sample = run.case, f"{id(run.case)}{'v' * run.viewed}"
        inputs = [name for name in case.given if name not in case.state]
        for name, x in case.given.items():
            stored = with_axes_reversed(x) if run.viewed and name in inputs else x
            given[f"{sample}.{name}"] = stored.detach().clone(memory_format=torch.contiguous_format)
        calls.append(
            {"id": str(number), "function": function, "device": run.device, "viewed": run.viewed}
            | {"sample": sample, "arguments": case.arguments}
            | {"inputs": inputs, "state": case.state, "sources": case.sources}
        )
    save_file(given or {"unused": torch.zeros(1)}, folder / "given.safetensors")
    (folder / "calls.json").write_text(json.dumps(calls))
    # A GPU remembers its choices of kernels in the cache.
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    done = subprocess.run([program, folder], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, (
        f"status {done.returncode} in {folder}, after {done.stderr.splitlines()[-2:]}"
    )

    faults = []
    with safe_open(folder / "results.safetensors", "pt") as file:
        errors, names = file.metadata(), set(file.keys())
        for number, run in enumerate(runs):
            places = (f"{number}.{place}" for place in range(len(run.case.expected) + 1))
            results = [file.get_tensor(name) for name in places if name in names]
            found = [errors[str(number)]] if str(number) in errors else run.case.faults(results)
            how = f"{run.device}{', viewed' * run.viewed}"
            faults += [f"{function}{run.case.text()} on {how}: {fault}" for fault in found]
    return faults
