"""A loaded model in PyTorch."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, Generic

import torch
from torch import Tensor, nn

from ...errors import UnavailableError
from ...precisions import PRECISIONS, Precision
from ...tensors import Array, Tensors
from ...variants import Variant
from ...workloads import layer_types
from ..session import Job, KernelTimes, Session
from .changes import CHANGES
from .device import Device
from .graphs import Work, captured
from .inference import prepare_for_inference
from .options import Options
from .profiling import kernel_times
from .provenance import Provenance
from .training import AnyBatch, Steps, on_host


def as_torch(tensors: Tensors) -> dict[str, Tensor]:
    return {name: torch.from_numpy(values) for name, values in tensors.items()}


def departures_of(types: set[str], precision: Precision, device: torch.device) -> dict[str, str]:
    """Of a model with layers of those types."""
    if types & {"lstm", "gru"} and device.type == "cuda" and precision == PRECISIONS["mixed-bf16"]:
        return {
            "recurrent_precision": "Autocast runs cuDNN's LSTM and GRU in fp16, though bf16 is asked for."
        }
    return {}


class PyTorchSession(Session[Any], Generic[AnyBatch]):
    """What a list of layers and a user's module share. A subclass sets both lists of batches."""

    _batches: list[AnyBatch]
    _timed_batches: list[AnyBatch]

    def __init__(
        self, job: Job, trainer: Steps[AnyBatch], options: Options, device: Device, precision: Precision
    ) -> None:
        self._trainer, self._options, self._device = trainer, options, device
        self._predictions: dict[int, Work] = {}

        epsilon = self._trainer.optimizer.param_groups[0].get("eps")
        if epsilon and not torch.tensor(epsilon, dtype=getattr(torch, precision.weights)):
            raise UnavailableError(
                f"PyTorch's optimiser works in the weights' type, where its epsilon of {epsilon:g} is zero"
            )
        prepare_for_inference(trainer.model, options, getattr(torch, precision.activations))
        self.description = self._describe(precision)
        self.departures = departures_of(layer_types(job.workload), precision, device.handle)

    @abstractmethod
    def _prediction(self, rows: int) -> Work:
        """A forward pass on the first rows of the first batch."""

    def train(self, steps: int) -> Tensor:
        self._set_mode(training=True)
        for step in itertools.islice(self._steps, steps):
            loss: Tensor = step()
            self._trainer.advance_schedule()
        return loss

    def exact_step(self) -> Tensors:
        self._set_mode(training=True)
        return {name: tensor.numpy() for name, tensor in self._trainer.exact_step(self._batches[0]).items()}

    def update(self, gradients: Tensors) -> None:
        self._trainer.apply(as_torch(gradients))

    def predict(self, rows: int) -> Any:
        self._set_mode(training=False)
        if rows not in self._predictions:
            (self._predictions[rows],) = self._launchable([self._prediction(rows)])
        return self._predictions[rows]()

    def weights(self) -> Tensors:
        return {name: self.read(weight) for name, weight in self._trainer.weights().items()}

    def wait(self, result: Any) -> None:
        self._device.wait(result)

    def read(self, result: Tensor) -> Array:
        return on_host(result).numpy()

    def profile(self, steps: int) -> list[KernelTimes]:
        """With no CUDA graph, whose replay would hide which op launched each kernel."""
        self._set_mode(training=True)
        (trainer, eager, provenance), batches = self._for_profiles, itertools.cycle(self._timed_batches)

        def step() -> None:
            trainer.profiled_step(next(batches))
            trainer.advance_schedule()

        return kernel_times(step, steps, eager, self._device.handle, provenance.layers_of)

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
    def _for_profiles(self) -> tuple[Steps[AnyBatch], dict[nn.Module, str], Provenance]:
        """With the layers that run eagerly. It is compiled once, since Dynamo keeps few compilations."""
        names = self._trainer.layer_names()
        provenance = Provenance(names)
        if not self._options.compile_mode:
            return self._trainer, names, provenance
        # A hook on any other layer would break the graph.
        eager: dict[nn.Module, str] = {m: name for m, name in names.items() if isinstance(m, nn.RNNBase)}
        return self._trainer.recompiled(provenance.inductor_options()), eager, provenance

    def _launchable(self, works: list[Work]) -> list[Work]:
        return captured(works) if self._options.cuda_graph else works

    def _set_mode(self, training: bool) -> None:
        # Switching visits every module, which a script would not do on every call.
        if self._trainer.model.training != training:
            self._trainer.model.train(training)

    def _describe(self, precision: Precision) -> str:
        options, mode = self._options, self._options.compile_mode
        recurrent = any(isinstance(module, nn.RNNBase) for module in self._trainer.model.modules())
        variant = Variant("", vars(options))
        features = {
            "DistributedDataParallel": torch.distributed.is_initialized(),
            "eager": not mode,
            "torch.compile" if mode == "default" else f"torch.compile ({mode})": mode,
            "recurrent layers left uncompiled": mode and recurrent,
            "autocast": precision.mixed,
            **{change.name: change.is_in(variant) for change in CHANGES},
            # The user may have asked for it, and RMSprop has none.
            "fused optimiser": self._trainer.optimizer.param_groups[0].get("fused"),
        }
        return ", ".join(name for name, used in features.items() if used)
