"""Arithmetic, comparisons, activations and conversions."""

import functools
from typing import Any

import torch

from ..graph import Calls, Operand, Value
from .table import Lowering, as_tensor, as_type, filled, is_tensor, lowers, need


def _unary(op: str) -> Lowering:
    return lambda g, x: g.call(op, as_type(g, x, g.out.dtype))


def _binary(g: Calls, op: str, a: Any, b: Any, dtype: torch.dtype | None = None) -> Value:
    dtype = dtype or g.out.dtype
    return g.call(op, as_tensor(g, a, dtype), as_type(g, b, dtype))


def _arithmetic(op: str) -> Lowering:
    return lambda g, a, b: _binary(g, op, a, b)


def _comparison(op: str) -> Lowering:
    def compare(g: Calls, a: Any, b: Any) -> Value:
        is_real = any(x.dtype.is_floating_point if is_tensor(x) else isinstance(x, float) for x in (a, b))
        return _binary(g, op, a, b, torch.float32 if is_real else torch.int64)

    return compare


def _logical(op: str) -> Lowering:
    def combine(g: Calls, *operands: Any) -> Value:
        need(g.out.dtype == torch.bool, "the bits of integers")
        masks = [as_tensor(g, x, torch.bool) for x in operands]
        return g.call(op, *masks)

    return combine


for _op in (
    *("exp", "log", "log1p", "sqrt", "rsqrt", "reciprocal", "square", "sin", "cos", "erf"),
    *("abs", "neg", "floor", "relu", "tanh", "sigmoid", "silu", "hardswish", "hardsigmoid"),
):
    lowers(_op)(_unary(_op))
for _op in ["maximum", "minimum", "remainder", "floor_divide"]:
    lowers(_op)(_arithmetic(_op))
for _op in ["eq", "ne", "gt", "lt", "ge", "le"]:
    lowers(_op)(_comparison(_op))
for _op in ["and", "or", "not"]:
    lowers(f"logical_{_op}", f"bitwise_{_op}", f"__{_op}__")(_logical(f"logical_{_op}"))
lowers("logical_xor", "bitwise_xor")(_logical("ne"))
lowers("python.truediv")(_arithmetic("div"))
lowers("python.floordiv")(_arithmetic("floor_divide"))
lowers("python._sym_sqrt")(_unary("sqrt"))


def _scaled(g: Calls, x: Any, alpha: Any) -> Any:
    return x if alpha == 1 else Value(_binary(g, "mul", x, alpha).name, dtype=g.out.dtype)


@lowers("add", "python.add")
def add(g: Calls, a: Any, b: Any, alpha: Any = 1) -> Value:
    if g.out.dtype == torch.bool:
        return g.logical_or(as_tensor(g, a, torch.bool), as_tensor(g, b, torch.bool))
    return _binary(g, "add", a, _scaled(g, b, alpha))


@lowers("sub", "python.sub")
def sub(g: Calls, a: Any, b: Any, alpha: Any = 1) -> Value:
    return _binary(g, "sub", a, _scaled(g, b, alpha))


@lowers("rsub")
def rsub(g: Calls, a: Any, b: Any, alpha: Any = 1) -> Value:
    return sub(g, b, a, alpha)


@lowers("mul", "python.mul")
def mul(g: Calls, a: Any, b: Any) -> Value:
    if g.out.dtype == torch.bool:
        return g.logical_and(as_tensor(g, a, torch.bool), as_tensor(g, b, torch.bool))
    return _binary(g, "mul", a, b)


@lowers("div")
def div(g: Calls, a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode != "trunc":
        return _binary(g, "floor_divide" if rounding_mode else "div", a, b)
    a, b = (as_tensor(g, x, g.out.dtype) for x in (a, b))
    size = g.floor_divide(g.abs(a), g.abs(b))
    return g.where(g.eq(g.lt(a, 0), g.lt(b, 0)), size, g.neg(size))


@lowers("pow", "python.pow")
def power(g: Calls, base: Any, exponent: Any) -> Any:
    x = as_tensor(g, base, g.out.dtype)
    # As PyTorch does, since pow() is far slower.
    if isinstance(exponent, int | float) and g.out.dtype.is_floating_point:
        if exponent in (1, 3):
            return x if exponent == 1 else g.mul(g.square(x), x)
        if op := {2: "square", 0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}.get(exponent):
            return g.call(op, x)
    return g.pow(x, as_type(g, exponent, g.out.dtype))


@functools.cache
def _bounds_pass_gradients() -> bool:
    """PyTorch's versions differ on this."""
    with torch.enable_grad():
        x = torch.zeros((), requires_grad=True)
        return bool(torch.autograd.grad(x.clamp(0, 1), x)[0])


def _clamped(g: Calls, x: Operand, low: Any, high: Any, bounds_pass_gradients: bool) -> Any:
    below, above = ("lt", "gt") if bounds_pass_gradients else ("le", "ge")
    x = as_type(g, x, g.out.dtype)
    for bound, is_past in ((low, below), (high, above)):
        if bound is not None:
            bound = as_type(g, bound, g.out.dtype)
            x = g.where(g.call(is_past, x, bound), bound, x)
    return x


@lowers("clamp", "clamp_min")
def clamp(g: Calls, x: Operand, low: Any, high: Any = None) -> Any:
    return _clamped(g, x, low, high, _bounds_pass_gradients())


@lowers("clamp_max")
def clamp_max(g: Calls, x: Operand, high: Any) -> Any:
    return clamp(g, x, None, high)


@lowers("hardtanh", "relu6")
def hardtanh(g: Calls, x: Operand, low: float = 0, high: float = 6) -> Any:
    if low == 0 and g.out.dtype.is_floating_point:
        # Needs no masks.
        return g.clipped_relu(x, float(high))
    return _clamped(g, x, low, high, bounds_pass_gradients=False)


@lowers("leaky_relu")
def leaky_relu(g: Calls, x: Operand, slope: float) -> Value:
    return g.leaky_relu(x, float(slope))


@lowers("gelu")
def gelu(g: Calls, x: Operand, approximate: str) -> Value:
    return g.gelu_tanh(x) if approximate == "tanh" else g.gelu(x)


@lowers("softplus")
def softplus(g: Calls, x: Operand, beta: float, threshold: float) -> Value:
    scaled = _scaled(g, x, beta)
    y = g.softplus(scaled) if beta == 1 else g.div(g.softplus(scaled), float(beta))
    return y if threshold >= 20 else g.where(g.gt(scaled, float(threshold)), x, y)


@lowers("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def where(g: Calls, mask: Operand, a: Any, b: Any) -> Value:
    convert = as_tensor if g.out.dtype == torch.bool else as_type
    return g.where(mask, convert(g, a, g.out.dtype), convert(g, b, g.out.dtype))


@lowers("masked_fill")
def masked_fill(g: Calls, x: Operand, mask: Operand, value: Any) -> Value:
    return where(g, mask, value, x)


@lowers("clone", "alias", "contiguous", "lift_fresh_copy", "_to_copy", "python.sym_float")
def converted(g: Calls, x: Any) -> Any:
    y = as_tensor(g, x, g.out.dtype)
    return g.remainder(y, 256) if g.out.dtype == torch.uint8 != x.dtype else y


@lowers("detach", "plumb.detach")
def detach(g: Calls, x: Operand) -> Operand:
    return g.detach(x) if x.dtype.is_floating_point else x


@lowers("copy", "fill")
def copy(g: Calls, _old: Operand, new: Any, _non_blocking: bool = False) -> Any:
    if is_tensor(new) and tuple(new.shape) == g.out.shape:
        return as_type(g, new, g.out.dtype)
    return filled(g, new, g.out.shape, g.out.dtype)
