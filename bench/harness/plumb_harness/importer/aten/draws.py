"""Dropout and other random draws. random_ops.py has what each gives when random ops are off."""

from typing import Any

import sympy
import torch

from ..graph import Calls, Operand, Size, Value
from .table import as_type, lowers, need

# A uniform draw has 24 bits, so up to here the numbers' chances differ by under 2%.
_MOST_CHOICES = 2**18
# Each takes a pass over all the classes.
_MOST_REPLACED = 64
# A size that follows the rows is held to those limits at this many.
_MANY_ROWS = 1024


def _need_at_most(size: Size, most: int, what: str) -> None:
    number = sympy.sympify(size)
    need(number.subs(dict.fromkeys(number.free_symbols, _MANY_ROWS)) <= most, f"over {most:,} {what}")


@lowers("native_dropout")
def dropout(g: Calls, x: Operand, rate: float, train: bool | None) -> list[Any]:
    return [x if train is False or rate == 0 else g.dropout(x, float(rate))]


@lowers("bernoulli")
def bernoulli(g: Calls, *args: Any) -> Any:
    """The last argument is the probability."""
    return as_type(g, g.bernoulli(g.out.shape, as_type(g, args[-1], torch.float32)), g.out.dtype)


@lowers("rand", "rand_like")
def rand(g: Calls, _shape: Any) -> Value:
    return g.rand(g.out.shape)


@lowers("randn", "randn_like")
def randn(g: Calls, _shape: Any) -> Value:
    return g.randn(g.out.shape)


@lowers("uniform")
def uniform(g: Calls, _like: Operand, low: float, high: float) -> Value:
    return g.add(g.mul(g.rand(g.out.shape), float(high - low)), float(low))


@lowers("normal_functional")
def normal_like(g: Calls, _like: Operand, mean: float, deviation: float) -> Value:
    return normal(g, mean, deviation)


@lowers("normal")
def normal(g: Calls, mean: Any, deviation: Any, *_shape: Any) -> Value:
    return g.detach(g.add(g.mul(g.randn(g.out.shape), deviation), mean))


@lowers("randint")
def randint(g: Calls, *args: Any) -> Value:
    """The last argument is the shape."""
    need(not any(isinstance(bound, Value) for bound in args[:-1]), "a bound that is computed")
    *lows, high = (int(bound) if isinstance(bound, torch.Tensor) else bound for bound in args[:-1])
    low = lows[0] if lows else 0
    _need_at_most(high - low, _MOST_CHOICES, "choices")
    scaled = g.mul(g.rand(g.out.shape), as_type(g, high - low, torch.float32))
    return _whole(g, g.add(g.cast(scaled, torch.int64), as_type(g, low, torch.int64)))


@lowers("randint_like")
def randint_like(g: Calls, _like: Operand, *bounds: Any) -> Value:
    return randint(g, *bounds, g.out.shape)


@lowers("randperm")
def randperm(g: Calls, count: Any) -> Value:
    return _whole(g, g.call_for(2, "topk", g.rand([count]), count, 0, [True])[1])


@lowers("multinomial")
def multinomial(g: Calls, weights: Operand, count: Any, replacement: bool) -> Value:
    """A race: each class arrives after an exponential time with its weight as the rate."""
    if replacement:
        _need_at_most(count, _MOST_REPLACED, "draws with replacement")
    *rows, classes = weights.shape
    rates = g.detach(as_type(g, weights, torch.float32))
    shape = [*rows, count, classes] if replacement else [*rows, classes]
    # Never 0, or a class that has no weight could win.
    times = g.add(g.neg(g.log1p(g.neg(g.rand(shape)))), 2.0**-25)
    speeds = g.div(g.unsqueeze(rates, -2) if replacement else rates, times)
    return g.reshape(g.call_for(2, "topk", speeds, 1 if replacement else count, -1, [True])[1], g.out.shape)


def _whole(g: Calls, numbers: Value) -> Value:
    """From int64 to the type that was asked for."""
    result: Value = as_type(g, Value(numbers.name, g.out.shape, torch.int64), g.out.dtype)
    return result
