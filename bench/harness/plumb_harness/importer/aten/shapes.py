"""Making tensors, and moving and picking their values."""

from collections.abc import Sequence
from typing import Any

import torch

from ..graph import Calls, Operand, Size, Value
from .table import Lowering, as_type, filled, lowers, need, reshaped


def _fill_with(value: int) -> Lowering:
    return lambda g, *_shape: filled(g, value, g.out.shape, g.out.dtype)


for _name, _value in (("zeros", 0), ("empty", 0), ("ones", 1)):
    lowers(_name, f"{_name}_like", f"new_{_name}")(_fill_with(_value))
lowers("zero", "empty_strided", "new_empty_strided", "empty_permuted")(_fill_with(0))


@lowers("full", "full_like", "new_full", "scalar_tensor")
def full(g: Calls, *args: Any) -> Operand:
    return filled(g, args[-1], g.out.shape, g.out.dtype)


@lowers("arange")
def arange(g: Calls, start: Any, end: Any = None, step: Any = 1) -> Value:
    places = g.arange(g.out.shape[0], g.out.dtype)
    if step != 1:
        places = g.mul(places, as_type(g, step, g.out.dtype))
    return places if end is None or start == 0 else g.add(places, as_type(g, start, g.out.dtype))


@lowers("view.default", "_unsafe_view", "squeeze", "unsqueeze", "view_as")
def view(g: Calls, x: Operand, *_how: Any) -> Operand:
    return x if tuple(x.shape) == g.out.shape else reshaped(g, x, g.out.shape)


@lowers("expand", "expand_as")
def expand(g: Calls, x: Operand, *_how: Any, implicit: bool = False) -> Operand:
    return x if tuple(x.shape) == g.out.shape else g.broadcast_to(x, g.out.shape)


@lowers("permute")
def permute(g: Calls, x: Operand, axes: Sequence[int]) -> Value:
    return g.permute(x, [axis % len(axes) for axis in axes])


@lowers("transpose", "t")
def transpose(g: Calls, x: Operand, axis: int = 0, other: int = -1) -> Operand:
    return x if len(x.shape) < 2 else g.transpose(x, axis, other)


@lowers("cat")
def cat(g: Calls, parts: Sequence[Operand], axis: int) -> Any:
    kept = [as_type(g, part, g.out.dtype) for part in parts if 0 not in part.shape]
    return kept[0] if len(kept) == 1 else g.concat(kept, axis)


@lowers("stack")
def stack(g: Calls, parts: Sequence[Operand], axis: int) -> Value:
    return g.stack([as_type(g, part, g.out.dtype) for part in parts], axis)


def _part(g: Calls, x: Operand, axis: int, begin: Size, size: Size) -> Operand:
    return x if size == x.shape[axis] else g.slice(x, axis, begin, begin + size)


@lowers("slice")
def sliced(g: Calls, x: Operand, axis: int, start: Size, _end: Size, step: int) -> Operand:
    whole, size, begin = x.shape[axis], g.out.shape[axis], start or 0
    if isinstance(begin, int) and begin < 0:
        begin = max(whole + begin, 0) if isinstance(whole, int) else whole + begin
    if step == 1:
        return _part(g, x, axis, begin, size)
    return g.index_select(x, axis, g.add(g.mul(g.arange(size, torch.int64), step), begin))


@lowers("select")
def select(g: Calls, x: Operand, axis: int, index: Size) -> Value:
    return g.select(x, axis, index)


@lowers("split_with_sizes", "unsafe_split_with_sizes")
def split(g: Calls, x: Operand, sizes: Sequence[Size], axis: int) -> list[Operand]:
    parts, begin = [], 0
    for size in sizes:
        parts.append(_part(g, x, axis, begin, size))
        begin += size
    return parts


@lowers("unbind")
def unbind(g: Calls, x: Operand, axis: int) -> list[Value]:
    return [g.select(x, axis, index) for index in range(x.shape[axis])]


@lowers("roll")
def roll(g: Calls, x: Operand, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    return g.roll(x, shifts, axes) if axes else reshaped(g, g.roll(g.reshape(x, [-1]), shifts, [0]), x.shape)


@lowers("flip")
def flip(g: Calls, x: Operand, axes: Sequence[int]) -> Operand:
    return g.flip(x, axes) if axes else x


@lowers("pad")
def pad(g: Calls, x: Operand, sizes: Sequence[Size], mode: str, value: float | None) -> Operand:
    return x if all(size == 0 for size in sizes) else g.pad(x, sizes, [mode, float(value or 0)])


@lowers("constant_pad_nd")
def constant_pad(g: Calls, x: Operand, sizes: Sequence[Size], value: float) -> Operand:
    return pad(g, x, sizes, "constant", value)


@lowers("index_select")
def index_select(g: Calls, x: Operand, axis: int, index: Operand) -> Value:
    return g.index_select(x, axis, index)


@lowers("gather")
def gather(g: Calls, x: Operand, axis: int, index: Operand, sparse_grad: bool) -> Value:
    return g.gather(x, axis, index)


@lowers("scatter_add")
def scatter_add(g: Calls, x: Operand, axis: int, index: Operand, source: Operand) -> Value:
    return g.scatter_add(x, axis, index, source)


@lowers("one_hot")
def one_hot(g: Calls, ids: Operand, classes: int) -> Value:
    need(classes > 0, "no num_classes")
    return g.cast(g.one_hot(ids, classes), torch.int64)
