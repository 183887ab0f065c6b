"""Writes the calls of docs/graph-file.md, with the constants that they need."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import sympy
import torch

from ..protocol import Json

ROWS = sympy.Symbol("rows", integer=True, positive=True)
# A whole number, or an expression in ROWS.
Size = Any


class Unsupported(Exception):
    """Why a call cannot be lowered, in a few words."""


def stored_type(dtype: torch.dtype) -> torch.dtype:
    """A graph file has three types. The precision is chosen when it is run."""
    if dtype.is_complex:
        raise Unsupported("complex numbers")
    if dtype.is_floating_point:
        return torch.float32
    return dtype if dtype == torch.bool else torch.int64


def type_name(dtype: torch.dtype) -> str:
    return str(stored_type(dtype)).removeprefix("torch.")


def is_linear(size: Size) -> bool:
    """Whether the file can hold it."""
    return all(part.is_Integer for part in _slope_and_start(size))


def _slope_and_start(size: Size) -> tuple[Size, Size]:
    size = sympy.expand(size)
    slope = size.coeff(ROWS)
    return slope, size - slope * ROWS


@dataclasses.dataclass(frozen=True)
class Type:
    shape: tuple[Size, ...]
    dtype: torch.dtype


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor that is only known when the graph runs. Any other is a torch.Tensor."""

    name: str
    # Known for the results of ATen calls, and not for the steps within one.
    shape: tuple[Size, ...] = ()
    dtype: torch.dtype = torch.float32
    # The call that made it, with its arguments.
    op: str = ""
    args: tuple[Any, ...] = dataclasses.field(default=(), repr=False, compare=False)


Operand = Value | torch.Tensor


def names_in(argument: object) -> Iterator[str]:
    if isinstance(argument, str):
        yield argument
    elif isinstance(argument, list):
        for item in argument:
            yield from names_in(item)


class Constants:
    """Those of both modes, each once."""

    def __init__(self) -> None:
        self.tensors: dict[str, torch.Tensor] = {}

    def name_of(self, tensor: torch.Tensor) -> str:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
        digest = hashlib.sha256(f"{tensor.dtype}{list(tensor.shape)}".encode() + tensor.numpy().tobytes())
        name = f"#{digest.hexdigest()[:16]}"
        self.tensors[name] = tensor
        return name


class Calls:
    """One mode's calls. `calls.relu(x)` adds one, and gives its result."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._nodes: list[Json] = []
        self.module = ""
        # Of the ATen call that is being lowered, or of its first result.
        self.out = Type((), torch.float32)

    def __getattr__(self, op: str) -> Callable[..., Value]:
        return partial(self.call, op)

    def call(self, op: str, *args: Any) -> Value:
        return self.call_for(1, op, *args)[0]

    def call_for(self, results: int, op: str, *args: Any) -> list[Value]:
        written = self._written(args)
        names = [f"%{len(self._nodes)}" + f".{place}" * (results > 1) for place in range(results)]
        node = {"op": op, "args": written, "results": names}
        self._nodes.append({**node, "module": self.module} if self.module else node)
        return [Value(name, op=op, args=args) for name in names]

    def name_of(self, tensor: Operand) -> str:
        return tensor.name if isinstance(tensor, Value) else self._constant(tensor)

    def nodes_for(self, *wanted: str) -> list[Json]:
        """Those that lead to these values, or that change a buffer."""
        needed = set(wanted)
        kept = []
        for node in reversed(self._nodes):
            writes = node["op"] == "assign" or (node["op"] == "batch_norm" and node["args"][5][0])
            if writes or needed.intersection(node["results"]):
                kept.append(node)
                needed.update(names_in(node["args"]))
        return kept[::-1]

    def _constant(self, tensor: torch.Tensor) -> str:
        if tensor.numel() == 0:
            raise Unsupported("a tensor with no values")
        shape = list(tensor.shape)
        repeated = tuple(slice(1) if stride == 0 else slice(None) for stride in tensor.stride())
        values = tensor.detach()[repeated].to(stored_type(tensor.dtype))
        first = values.flatten()[0]
        # The op's value is a double.
        if (values == first).all() and float(first) == first.item():
            return self.constant(shape, values.dtype, float(first)).name
        name = self._constants.name_of(values)
        return name if list(values.shape) == shape else self.broadcast_to(Value(name), shape).name

    def _written(self, argument: Any) -> Any:
        if isinstance(argument, Value | torch.Tensor):
            return self.name_of(argument)
        if isinstance(argument, list | tuple):
            return [self._written(item) for item in argument]
        if isinstance(argument, torch.dtype):
            return type_name(argument)
        if isinstance(argument, float) and not math.isfinite(argument):
            return {"number": str(argument)}
        if isinstance(argument, sympy.Basic):
            if not is_linear(argument):
                raise Unsupported(f"a size of {argument}, which is no multiple of the batch's rows")
            slope, start = map(int, _slope_and_start(argument))
            return {"rows": slope, **({"plus": start} if start else {})} if slope else start
        return argument
