"""The workload layers that torch.nn has no single module for."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module, inplace: bool) -> None:
        super().__init__()
        self.body, self.shortcut, self.inplace = body, shortcut, inplace

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        return y.add_(self.shortcut(x)) if self.inplace else y.add(self.shortcut(x))


class Concat(nn.Module):
    def __init__(self, branches: Iterable[nn.Module], axis: int) -> None:
        super().__init__()
        self.branches, self.axis = nn.ModuleList(branches), axis

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], dim=self.axis)


@dataclass
class Lengths:
    """Carries the current batch's lengths past the nn.Sequentials to the recurrent layers."""

    of_rows: Tensor | None = None


def for_cpu_autocast(x: Tensor) -> Tensor:
    """Given float32, an LSTM picks oneDNN before autocast casts, and fails if the CPU lacks the type."""
    return x.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else x


class Recurrent(nn.Module):
    def __init__(self, rnn: nn.RNNBase, whole_sequence: bool, lengths: Lengths) -> None:
        super().__init__()
        self.rnn, self.whole_sequence, self.lengths = rnn, whole_sequence, lengths

    def forward(self, x: Tensor) -> Tensor:
        x = for_cpu_autocast(x)
        lengths = self.lengths.of_rows
        # Packing leaves PyTorch's fastest kernel, so it is only for batches that have lengths.
        if lengths is None:
            sequence, state = self.rnn(x)
            return sequence if self.whole_sequence else self._last(state)

        # PyTorch cannot pack an empty row: it takes one step, and its result is reset to the initial state.
        packed = pack_padded_sequence(x, lengths.clamp(min=1), batch_first=True, enforce_sorted=False)
        sequence, state = self.rnn(packed)
        empty = (lengths == 0).to(x.device)
        if not self.whole_sequence:
            return self._last(state).masked_fill(empty[:, None], 0)
        padded, _ = pad_packed_sequence(sequence, batch_first=True, total_length=x.shape[1])
        return padded.masked_fill(empty[:, None, None], 0)

    def _last(self, state: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        hidden = state[0] if isinstance(state, tuple) else state
        return torch.cat(hidden.unbind(), dim=1) if self.rnn.bidirectional else hidden[0]
