"""A training set on the device, from which batches are gathered."""

import torch
from torch import Tensor

from .training import Batch


class HeldSet:
    """Each batch size has tensors of its own that every gather refills, as a CUDA graph needs."""

    def __init__(self, whole: Batch, layout: torch.memory_format) -> None:
        self._channels_last = layout == torch.channels_last
        # index_select copies whole rows only from a contiguous tensor.
        self._sources = (whole.input.movedim(1, -1) if self._channels_last else whole.input, whole.target)
        self._gathered: dict[int, list[Tensor]] = {}

    def batch(self, rows: int) -> Batch:
        """The tensors that the latest gather of that many rows has filled."""
        samples, target = self._gathered[rows]
        return Batch(samples.movedim(-1, 1) if self._channels_last else samples, target, None)

    def gather(self, indices: Tensor) -> None:
        rows = len(indices)
        if rows not in self._gathered:
            self._gathered[rows] = [source.new_empty(rows, *source.shape[1:]) for source in self._sources]
        for source, out in zip(self._sources, self._gathered[rows], strict=True):
            torch.index_select(source, 0, indices, out=out)
