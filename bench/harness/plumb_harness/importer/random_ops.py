"""Turns a module's random ops off, so that its results can be compared. Each gives its mean instead,
or for whole numbers the middle or likeliest one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# For each function that drops values: the place of its rate among the arguments, and its name.
_RATES: dict[Callable[..., Any], tuple[int, str]] = {
    **dict.fromkeys(
        (
            functional.dropout,
            functional.dropout1d,
            functional.dropout2d,
            functional.dropout3d,
            torch.dropout,
            torch.feature_dropout,
        ),
        (1, "p"),
    ),
    functional.scaled_dot_product_attention: (4, "dropout_p"),
    functional.multi_head_attention_forward: (10, "dropout_p"),
    **dict.fromkeys((torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu), (5, "dropout")),
}


def _bernoulli(like: torch.Tensor, p: float | torch.Tensor | None = None, **_: object) -> torch.Tensor:
    return like.detach().clone() if p is None else torch.zeros_like(like) + p


def _bernoulli_(x: torch.Tensor, p: float | torch.Tensor = 0.5, **_: object) -> torch.Tensor:
    return x.copy_(_bernoulli(x, p))


def _uniform_(x: torch.Tensor, low: float = 0, high: float = 1, **_: object) -> torch.Tensor:
    return x.fill_((low + high) / 2)


def _normal_(x: torch.Tensor, mean: float = 0, std: float = 1, **_: object) -> torch.Tensor:
    return x.fill_(mean)


def _normal(mean: Any, std: Any = 1.0, *args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.normal(mean, 0 * std, *args, **kwargs).detach()


def _alpha_dropout(x: torch.Tensor, p: float = 0.5, training: bool = False, **_: object) -> torch.Tensor:
    """It keeps SELU's mean and variance, and not each value's mean."""
    saturation = 1.7580993408473766
    return x * ((1 - p) / (saturation**2 * p + 1)) ** 0.5 if training else x


def _middle(bounds: Sequence[Any], named: dict[str, Any]) -> Any:
    """`low` may be left out, and then counts as 0."""
    return (sum(bounds) + named.get("low", 0) + named.get("high", 0)) // 2


def _randint(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.randint(*args, **kwargs).fill_(_middle(args if "size" in kwargs else args[:-1], kwargs))


def _randint_like(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.randint_like(*args, **kwargs).fill_(_middle(args[1:], kwargs))


def _randperm(*args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.randperm(*args, **kwargs).sort().values


def _multinomial(
    input: torch.Tensor, num_samples: int, replacement: bool = False, **_: object
) -> torch.Tensor:
    """The likeliest classes."""
    ranked = input.argsort(dim=-1, descending=True, stable=True)
    return ranked[..., :1].repeat_interleave(num_samples, -1) if replacement else ranked[..., :num_samples]


_MEANS: dict[Callable[..., Any], Callable[..., torch.Tensor]] = {
    functional.alpha_dropout: _alpha_dropout,
    torch.normal: _normal,
    torch.bernoulli: _bernoulli,
    torch.Tensor.bernoulli: _bernoulli,
    torch.Tensor.bernoulli_: _bernoulli_,
    torch.Tensor.uniform_: _uniform_,
    torch.Tensor.normal_: _normal_,
    torch.randint: _randint,
    torch.randint_like: _randint_like,
    torch.randperm: _randperm,
    torch.multinomial: _multinomial,
    torch.Tensor.multinomial: _multinomial,
}
_FILLS: dict[Callable[..., Any], float] = {
    torch.rand: 0.5,
    torch.rand_like: 0.5,
    torch.randn: 0.0,
    torch.randn_like: 0.0,
}


class RandomOpsOff(TorchFunctionMode):
    """What `"random_ops": false` does to a graph file, it does to the calls made within it."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _MEANS:
            return _MEANS[func](*args, **kwargs)
        if func in _FILLS:
            return func(*args, **kwargs).fill_(_FILLS[func])
        if func in _RATES:
            place, name = _RATES[func]
            if place < len(args):
                args = (*args[:place], 0.0, *args[place + 1 :])
            else:
                kwargs = {**kwargs, name: 0.0}
        return func(*args, **kwargs)
