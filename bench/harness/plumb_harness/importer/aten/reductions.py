"""Sums, extremes, orders and softmax."""

from collections.abc import Sequence
from typing import Any

import torch

from ..graph import Calls, Operand, Value
from .table import Lowering, as_type, lowers, reshaped

Axes = Sequence[int] | int | None


def _listed(x: Operand, axes: Axes) -> list[int]:
    """Empty for all of them."""
    if axes is None or not x.shape:
        return []
    return sorted(axis % len(x.shape) for axis in ([axes] if isinstance(axes, int) else axes))


def _over_axes(op: str) -> Lowering:
    def reduce(g: Calls, x: Operand, axes: Axes = None, keep: bool = False) -> Value:
        return g.call(op, as_type(g, x, g.out.dtype), _listed(x, axes), keep)

    return reduce


def _extreme(op: str) -> Lowering:
    return lambda g, x, axis, keep: g.call_for(2, op, x, axis, keep)


def _place_of_extreme(op: str) -> Lowering:
    def find(g: Calls, x: Operand, axis: int | None, keep: bool) -> Value:
        numbers = as_type(g, x, torch.int64) if x.dtype == torch.bool else x
        if axis is None:
            return reshaped(g, g.call(op, g.reshape(numbers, [-1]), 0, False), g.out.shape)
        return g.call(op, numbers, axis, keep)

    return find


def _spread(op: str) -> Lowering:
    def measure(g: Calls, x: Operand, axes: Axes, correction: float | None, keepdim: bool) -> Value:
        return g.call(op, x, _listed(x, axes), [float(1 if correction is None else correction), keepdim])

    return measure


def _along_axis(op: str) -> Lowering:
    return lambda g, x, axis, *_type: g.call(op, as_type(g, x, g.out.dtype), axis)


for _op in ("sum", "any", "all", "logsumexp"):
    lowers(_op)(_over_axes(_op))
for _op in ("max", "min"):
    lowers(f"a{_op}", f"{_op}.default")(_over_axes(f"a{_op}"))
    lowers(f"{_op}.dim")(_extreme(_op))
    lowers(f"arg{_op}")(_place_of_extreme(f"arg{_op}"))
for _op in ("softmax", "log_softmax", "cumsum"):
    lowers(_op, f"_{_op}")(_along_axis(_op))
lowers("var.correction")(_spread("var"))
lowers("std.correction")(_spread("stddev"))


@lowers("mean")
def mean(g: Calls, x: Operand, axes: Axes = None, keep: bool = False) -> Value:
    if len(x.shape) == 4 and _listed(x, axes) == [2, 3]:
        return reshaped(g, g.global_avg_pool(x), g.out.shape) if keep else g.global_avg_pool(x)
    return g.mean(as_type(g, x, g.out.dtype), _listed(x, axes), keep)


@lowers("topk")
def topk(g: Calls, x: Operand, k: Any, axis: int, largest: bool, _sorted: bool) -> list[Value]:
    return g.call_for(2, "topk", x, k, axis, [largest])


@lowers("sort")
def sort(g: Calls, x: Operand, dim: int, descending: bool, stable: bool | None = None) -> list[Value]:
    return topk(g, x, x.shape[dim], dim, descending, True)
