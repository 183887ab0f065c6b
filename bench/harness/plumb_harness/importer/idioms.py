"""Finds functions that models spell out in arithmetic, and calls Plumb's own, which take one pass."""

import math
from collections.abc import Iterator
from typing import Any

from .graph import Calls, Value

# A pattern is a call, as its op and then its arguments; a name, for anything; or a number, for itself.
Pattern = tuple[Any, ...] | str | float
Names = dict[str, Any]

_CUBIC: Pattern = ("add", "x", ("mul", ("mul", ("square", "x"), "x"), 0.044715))
_TANH_GELU: Pattern = (
    "mul",
    ("mul", "x", 0.5),
    ("add", ("tanh", ("mul", _CUBIC, math.sqrt(2 / math.pi))), 1),
)
_RMS_NORM: Pattern = ("mul", "x", ("rsqrt", ("add", ("mean", ("square", "x"), "axes", True), "eps")))
_WEIGHTED_RMS_NORM: Pattern = ("mul", "weight", _RMS_NORM)


def _is_same(a: Any, b: Any) -> bool:
    return isinstance(a, Value) and isinstance(b, Value) and a.name == b.name


def _matches(pattern: Pattern, value: Any, names: Names) -> Iterator[Names]:
    """Each way in which the value fits, with what the names then stand for."""
    if isinstance(pattern, str):
        if pattern not in names or _is_same(names[pattern], value):
            yield {pattern: value, **names}
    elif not isinstance(pattern, tuple):
        if isinstance(value, int | float) and math.isclose(value, pattern, rel_tol=1e-7):
            yield names
    elif isinstance(value, Value) and value.op == pattern[0] and len(value.args) == len(pattern) - 1:
        for arguments in (value.args, value.args[::-1]) if value.op in ("add", "mul") else (value.args,):
            ways = [names]
            for part, argument in zip(pattern[1:], arguments, strict=True):
                ways = [more for way in ways for more in _matches(part, argument, way)]
            yield from ways


def _is_floats(value: Any) -> bool:
    return isinstance(value, Value) and value.dtype.is_floating_point and len(value.shape) > 0


def _is_rms_norm(names: Names) -> bool:
    x, eps = names["x"], names["eps"]
    is_over_rows = _is_floats(x) and list(names["axes"]) in ([-1], [len(x.shape) - 1])
    return is_over_rows and isinstance(eps, float) and 0 < eps < 1


def with_idioms(g: Calls, result: Any) -> Any:
    """The calls that are passed over lead to nothing, and so are left out of the file."""
    for names in _matches(_TANH_GELU, result, {}):
        if _is_floats(names["x"]):
            return g.gelu_tanh(names["x"])
    for names in filter(_is_rms_norm, _matches(_WEIGHTED_RMS_NORM, result, {})):
        if _is_floats(names["weight"]) and names["weight"].shape == names["x"].shape[-1:]:
            return g.rms_norm(names["x"], names["weight"], names["eps"])
    for names in filter(_is_rms_norm, _matches(_RMS_NORM, result, {})):
        # It keeps its arithmetic's description, for a weight that may follow.
        return Value(g.rms_norm(names["x"], None, names["eps"]).name, op=result.op, args=result.args)
    return result
