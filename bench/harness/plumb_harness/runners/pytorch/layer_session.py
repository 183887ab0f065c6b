"""A workload's list of layers, loaded in PyTorch."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ...precisions import Precision
from ...tensors import Array, Tensors
from ..session import Job
from .device import Device
from .graphs import Work
from .held_set import HeldSet
from .model import Model
from .options import Options
from .ranks import own_rows
from .session import PyTorchSession, as_torch
from .training import Batch, Trainer


class LayerSession(PyTorchSession[Batch]):
    _trainer: Trainer

    def __init__(self, job: Job, options: Options, device: Device, precision: Precision) -> None:
        dtype = getattr(torch, precision.weights)
        # The gate loads a plain linear model with the same options.
        images = len(job.workload["input"]) == 3
        layout = torch.channels_last if options.channels_last and images else torch.preserve_format

        self._model = Model(job.workload).to(device.handle, dtype)
        self._model.load_weights(as_torch(job.weights))
        self._model.to(memory_format=layout)
        if options.relu_after_pool:
            self._model.pool_before_relu()
        super().__init__(
            job, Trainer(self._model, job.workload, options, precision), options, device, precision
        )
        self._dtype, self._layout = dtype, layout
        self._batches = [self._on_device(batch) for batch in job.batches]
        self._timed_batches = self._batches
        if torch.distributed.is_initialized():
            self._timed_batches = [self._on_device(own_rows(batch)) for batch in job.batches]

    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        self._held = HeldSet(self._on_device(train), self._layout)
        self._held_steps: dict[int, Work] = {}
        self._test_inputs = [self._on_device(batch).input for batch in test]

    def begin(self, weights: Tensors, seed: int) -> None:
        self._model.load_weights(as_torch(weights))
        self._trainer.restart()
        torch.manual_seed(seed)

    def train_on(self, batches: Sequence[Array]) -> float:
        self._set_mode(training=True)
        order = torch.from_numpy(np.concatenate(batches)).to(self._device.handle)
        total = torch.zeros((), device=self._device.handle)
        for indices in order.split(list(map(len, batches))):  # type: ignore[no-untyped-call]
            rows = len(indices)
            self._held.gather(indices)
            if rows not in self._held_steps:
                step = partial(self._trainer.step, self._held.batch(rows))
                (self._held_steps[rows],) = self._launchable([step])
            total.add_(self._held_steps[rows](), alpha=rows)
            self._trainer.advance_schedule()
        return total.item()

    def test_outputs(self) -> Iterator[Tensor]:
        self._set_mode(training=False)
        return (work() for work in self._test_passes)

    def _prediction(self, rows: int) -> Work:
        return partial(self._trainer.predict, self._batches[0].input[:rows])

    @cached_property
    def _test_passes(self) -> list[Work]:
        return [
            work
            for _, alike in itertools.groupby(self._test_inputs, len)
            for work in self._launchable([partial(self._trainer.predict, samples) for samples in alike])
        ]

    def _on_device(self, batch: Tensors) -> Batch:
        return Batch.of(as_torch(batch), self._dtype, self._layout, self._device.handle)
