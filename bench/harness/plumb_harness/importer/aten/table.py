"""The table itself, and what its rows share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import sympy
import torch

from ..graph import Calls, Operand, Size, Unsupported, Value, is_linear, stored_type

# Takes the calls so far and ATen's arguments, with defaults filled in. Gives the result, or a list of them.
Lowering = Callable[..., Any]
Row = TypeVar("Row", bound=Lowering)

_TABLE: dict[str, Lowering] = {}


def lowers(*names: str) -> Callable[[Row], Row]:
    """A name such as "sum" stands for all its overloads, and "max.dim" for one."""

    def add(row: Row) -> Row:
        _TABLE.update(dict.fromkeys(names, row))
        return row

    return add


def name_of(op: Any) -> str:
    """Such as "max.dim". Arithmetic on sizes is Python's own, as in "python.truediv"."""
    is_aten = isinstance(op, torch._ops.OpOverload)
    return str(op).removeprefix("aten.") if is_aten else f"python.{op.__name__}"


def lowering_for(op: Any) -> Lowering | None:
    name = name_of(op)
    return _TABLE.get(name) or _TABLE.get(name.rpartition(".")[0])


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def is_tensor(x: object) -> bool:
    return isinstance(x, Value | torch.Tensor)


def as_type(g: Calls, x: Any, dtype: torch.dtype) -> Any:
    """A number stays a number."""
    dtype = stored_type(dtype)
    if isinstance(x, Value):
        return x if stored_type(x.dtype) == dtype else Value(g.cast(x, dtype).name, x.shape, dtype)
    if isinstance(x, torch.Tensor):
        return x.to(dtype)
    if isinstance(x, sympy.Basic):
        return Value(g.constant([], dtype, x).name, (), dtype)
    return float(x) if dtype == torch.float32 else int(x)


def as_tensor(g: Calls, x: Any, dtype: torch.dtype) -> Any:
    x = as_type(g, x, dtype)
    return x if is_tensor(x) else torch.tensor(x, dtype=stored_type(dtype))


def reshaped(g: Calls, x: Operand, shape: Sequence[Size]) -> Value:
    """Plumb works out a size such as rows² by itself."""
    return g.reshape(x, [size if is_linear(size) else -1 for size in shape])


def filled(g: Calls, value: Any, shape: Sequence[Size], dtype: torch.dtype) -> Operand:
    """Known now, if its size does not follow the batch."""
    one = as_tensor(g, value, dtype)
    if isinstance(one, torch.Tensor) and all(isinstance(size, int) for size in shape):
        return one.expand(*[shape])
    return g.broadcast_to(one, shape)


def unrepeated(x: Any) -> Any:
    """What `x` is a broadcast of."""
    while isinstance(x, Value) and x.op == "broadcast_to":
        x = x.args[0]
    return x
