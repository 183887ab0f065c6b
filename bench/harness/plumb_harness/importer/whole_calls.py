"""Functions that a trace keeps as one op of ours, since it cannot follow them or would take them apart."""

from collections.abc import Callable, Sequence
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


@torch.library.register_fake("plumb::ctc_loss")
def _losses_like(log_probs: Tensor, *rest: Any) -> Tensor:
    return log_probs.new_empty(log_probs.shape[1:2] if rest[4] == "none" else ())


def _local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1
) -> Tensor:
    return torch.ops.plumb.local_response_norm(input, size, alpha, beta, k)


def _lengths(given: Tensor | Sequence[int]) -> Tensor:
    if isinstance(given, Tensor):
        return given.reshape(-1).long()
    return torch.tensor(given).reshape(-1)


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
    lengths = map(_lengths, (input_lengths, target_lengths))
    losses = torch.ops.plumb.ctc_loss(log_probs, targets.long(), *lengths, blank, reduction, zero_infinity)
    return losses.reshape(()) if is_one_row else losses


WHOLE_CALLS: dict[Callable[..., Any], Callable[..., Tensor]] = {
    functional.local_response_norm: _local_response_norm,
    functional.ctc_loss: _ctc_loss,
}
