"""Lets a module that was written for float32 run in float64."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def _wide(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return argument.double() if argument.dtype == torch.float32 else argument
    if type(argument) in (list, tuple):
        return type(argument)(map(_wide, argument))
    return torch.float64 if argument is torch.float32 else argument


class _Widened(TorchFunctionMode):
    """The module may cast to float32, or hold tensors that are neither parameters nor buffers."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        # A tensor that is written to must stay itself.
        kept = name in ("__setitem__", "__set__") or (name.endswith("_") and not name.endswith("__"))
        args = (*args[:kept], *map(_wide, args[kept:]))
        wide = {key: _wide(value) for key, value in (kwargs or {}).items()}
        return (torch.Tensor.double if func is torch.Tensor.float else func)(*args, **wide)


@contextmanager
def widened() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widened():
            yield
    finally:
        torch.set_default_dtype(before)
