"""Functions that a trace keeps as one op of ours, since it cannot follow them or would take them apart."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import UsageError

torch.library.define(
    "plumb::local_response_norm", "(Tensor x, int size, float alpha, float beta, float k) -> Tensor"
)
torch.library.impl("plumb::local_response_norm", "default", func=functional.local_response_norm)
torch.library.register_fake("plumb::local_response_norm", lambda x, *_: x.new_empty(x.shape))

torch.library.define(
    "plumb::ctc_loss",
    "(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank, "
    "str reduction, bool zero_infinity) -> Tensor",
)
torch.library.impl("plumb::ctc_loss", "default", func=functional.ctc_loss)


def _losses_like(log_probs: Tensor, *rest: Any) -> Tensor:
    *_, reduction, _zero_infinity = rest
    return log_probs.new_empty(log_probs.shape[1:2] if reduction == "none" else ())


torch.library.register_fake("plumb::ctc_loss", _losses_like)

_LAYERS: dict[str, Callable[..., Any]] = {
    "lstm": torch.lstm,
    "gru": torch.gru,
    "tanh": torch.rnn_tanh,
    "relu": torch.rnn_relu,
}
torch.library.define(
    "plumb::recurrent",
    "(str cell, Tensor x, Tensor[] states, Tensor[] weights, bool has_biases, int layers, float rate, "
    "bool training, bool bidirectional, bool batch_first) -> Tensor[]",
)


@torch.library.impl("plumb::recurrent", "default")
def _sequence_and_states(cell: str, x: Tensor, states: list[Tensor], *rest: Any) -> list[Tensor]:
    return list(_LAYERS[cell](x, states if cell == "lstm" else states[0], *rest))


def _sequence_and_states_like(_cell: str, x: Tensor, states: list[Tensor], *rest: Any) -> list[Tensor]:
    *_, bidirectional, _batch_first = rest
    width = states[0].shape[-1] * (2 if bidirectional else 1)
    return [x.new_empty(*x.shape[:2], width), *(state.new_empty(state.shape) for state in states)]


torch.library.register_fake("plumb::recurrent", _sequence_and_states_like)


def _recurrent(cell: str, x: Tensor, initial: Any, weights: Any, *options: Any) -> Any:
    """PyTorch's own is traced a step at a time, which takes a minute for a long sequence."""
    # A packed sequence has other arguments, and is refused as it was called.
    if isinstance(initial, Tensor) and not initial.is_floating_point():
        return _LAYERS[cell](x, initial, weights, *options)
    states = [initial] if isinstance(initial, Tensor) else list(initial)
    return tuple(torch.ops.plumb.recurrent(cell, x, states, weights, *options))


def _local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1
) -> Tensor:
    return torch.ops.plumb.local_response_norm(input, size, alpha, beta, k)


def _lengths(given: Tensor | Sequence[int], rows: int) -> Tensor:
    """A list ties the trace to its number of rows."""
    if isinstance(given, Sequence) and len(given) != rows:
        raise UsageError(
            "ctc_loss has lengths in a list, which does not follow the rows; give them as tensors"
        )
    return (given.long() if isinstance(given, Tensor) else torch.tensor(given)).reshape(rows)


def _ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """PyTorch's own reads the lengths' values while it is traced."""
    is_one_row = log_probs.dim() == 2
    if is_one_row:
        log_probs, targets = log_probs[:, None], targets.reshape(1, -1)
    if targets.dim() != 2:
        raise UsageError("ctc_loss has its targets joined end to end; pad them to [rows, labels]")
    lengths = (_lengths(given, log_probs.shape[1]) for given in (input_lengths, target_lengths))
    losses = torch.ops.plumb.ctc_loss(log_probs, targets.long(), *lengths, blank, reduction, zero_infinity)
    return losses.reshape(()) if is_one_row else losses


WHOLE_CALLS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{layer: partial(_recurrent, cell) for cell, layer in _LAYERS.items()},
    functional.local_response_norm: _local_response_norm,
    functional.ctc_loss: _ctc_loss,
}
