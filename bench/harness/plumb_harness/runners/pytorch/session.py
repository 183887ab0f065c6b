"""A loaded model in PyTorch."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import UnavailableError
from ...precisions import PRECISIONS, Precision
from ...protocol import Json
from ...tensors import Array, Tensors
from ...workloads import walk
from ..session import Job, Session
from .device import Device
from .graphs import Work, captured
from .held_set import HeldSet
from .model import Model
from .options import Options
from .ranks import own_rows
from .training import Batch, Trainer, on_host


def _as_torch(tensors: Tensors) -> dict[str, Tensor]:
    return {name: torch.from_numpy(values) for name, values in tensors.items()}


def departures_of(workload: Json, precision: Precision, device: torch.device) -> dict[str, str]:
    is_recurrent = any(layer["type"] in ("lstm", "gru") for layer in walk(workload["layers"]))
    if is_recurrent and device.type == "cuda" and precision == PRECISIONS["mixed-bf16"]:
        return {
            "recurrent_precision": "Autocast runs cuDNN's LSTM and GRU in fp16, though bf16 is asked for."
        }
    return {}


class PyTorchSession(Session[Tensor]):
    def __init__(self, job: Job, options: Options, device: Device, precision: Precision) -> None:
        self._options, self._device = options, device
        dtype = getattr(torch, precision.weights)
        # The gate loads a plain linear model with the same options.
        images = len(job.workload["input"]) == 3
        layout = torch.channels_last if options.channels_last and images else torch.preserve_format

        self._model = Model(job.workload).to(device.handle, dtype)
        self._model.load_weights(_as_torch(job.weights))
        self._model.to(memory_format=layout)
        self._trainer = Trainer(self._model, job.workload, options, precision)
        self._dtype, self._layout = dtype, layout
        self._batches = [self._on_device(batch) for batch in job.batches]
        self._timed_batches = self._batches
        if torch.distributed.is_initialized():
            self._timed_batches = [self._on_device(own_rows(batch)) for batch in job.batches]
        self._predictions: dict[int, Work] = {}

        epsilon = self._trainer.optimizer.defaults.get("eps")
        if epsilon and not torch.tensor(epsilon, dtype=dtype):
            raise UnavailableError(
                f"PyTorch's optimiser works in the weights' type, where its epsilon of {epsilon:g} is zero"
            )
        self.description = self._describe(precision)
        self.departures = departures_of(job.workload, precision, device.handle)

    def train(self, steps: int) -> Tensor:
        self._set_mode(training=True)
        for step in itertools.islice(self._steps, steps):
            loss = step()
            self._trainer.advance_schedule()
        return loss

    def exact_step(self) -> Tensors:
        self._set_mode(training=True)
        return {name: tensor.numpy() for name, tensor in self._trainer.exact_step(self._batches[0]).items()}

    def update(self, gradients: Tensors) -> None:
        self._trainer.apply(_as_torch(gradients))

    def predict(self, rows: int) -> Tensor:
        self._set_mode(training=False)
        if rows not in self._predictions:
            work = partial(self._trainer.predict, self._batches[0].input[:rows])
            (self._predictions[rows],) = self._launchable([work])
        return self._predictions[rows]()

    def weights(self) -> Tensors:
        return {name: self.read(weight) for name, weight in self._model.weights().items()}

    def wait(self, result: Tensor) -> None:
        self._device.wait(result)

    def read(self, result: Tensor) -> Array:
        return on_host(result).numpy()

    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        if self._options.compile_mode:
            # Otherwise a short last batch would be compiled with dynamic shapes, for full batches to use too.
            torch._dynamo.config.automatic_dynamic_shapes = False
        self._held = HeldSet(self._on_device(train), self._layout)
        self._held_steps: dict[int, Work] = {}
        self._test_inputs = [self._on_device(batch).input for batch in test]

    def begin(self, weights: Tensors, seed: int) -> None:
        self._model.load_weights(_as_torch(weights))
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

    def skipped_steps(self) -> int:
        return self._trainer.skipped_steps()

    def peak_device_bytes(self) -> int | None:
        return self._device.peak_bytes()

    @cached_property
    def _steps(self) -> Iterator[Work]:
        """One for each batch, which spares a CUDA graph the copy to a fixed input."""
        return itertools.cycle(
            self._launchable([partial(self._trainer.step, b) for b in self._timed_batches])
        )

    @cached_property
    def _test_passes(self) -> list[Work]:
        return [
            work
            for _, alike in itertools.groupby(self._test_inputs, len)
            for work in self._launchable([partial(self._trainer.predict, samples) for samples in alike])
        ]

    def _on_device(self, batch: Tensors) -> Batch:
        return Batch.of(_as_torch(batch), self._dtype, self._layout, self._device.handle)

    def _launchable(self, works: list[Work]) -> list[Work]:
        return captured(works) if self._options.cuda_graph else works

    def _set_mode(self, training: bool) -> None:
        # Switching visits every module, which a script would not do on every call.
        if self._model.training != training:
            self._model.train(training)

    def _describe(self, precision: Precision) -> str:
        options, mode = self._options, self._options.compile_mode
        recurrent = any(isinstance(module, nn.RNNBase) for module in self._model.modules())
        features = {
            "DistributedDataParallel": torch.distributed.is_initialized(),
            "eager": not mode,
            "torch.compile" if mode == "default" else f"torch.compile ({mode})": mode,
            "recurrent layers left uncompiled": mode and recurrent,
            "CUDA graph": options.cuda_graph,
            "autocast": precision.mixed,
            "channels-last": options.channels_last,
            "fused optimiser": self._trainer.optimizer.defaults.get("fused"),
            "cudnn.benchmark": options.cudnn_benchmark,
            "denormals flushed": options.flush_denormal,
        }
        return ", ".join(name for name, used in features.items() if used)
