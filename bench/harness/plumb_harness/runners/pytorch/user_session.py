"""The module, loss and optimiser of a model file, run as the user's own script would run them."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...errors import UnavailableError
from ...importer.model_file import ModelFile, load
from ...importer.objective import Call
from ...importer.random_ops import RandomOpsOff
from ...importer.source import Source
from ...importer.widening import widened
from ...precisions import FLOAT64, Precision
from ...protocol import NEEDS_MODEL_FILE, Json
from ...tensors import Array, Tensors
from ..session import Job
from .device import Device
from .graphs import Work
from .layers import for_cpu_autocast
from .options import Options
from .session import PyTorchSession, as_torch
from .training import Steps

_NO_WHOLE_RUNS = "whole runs take no imported model"


class _Prediction(NamedTuple):
    """What the module returned. It is searched and rearranged only when it is read."""

    result: object
    rows: int


class UserSteps(Steps[Call]):
    def __init__(
        self, given: ModelFile, workload: Json, options: Options, precision: Precision, rows: int
    ) -> None:
        super().__init__(given.model, given.model, given.optimizer, workload, options, precision)
        self._objective, self._rows = given.objective, rows
        if precision.mixed and self._device.type == "cpu":
            for lstm in (module for module in given.model.modules() if isinstance(module, torch.nn.LSTM)):
                lstm.register_forward_pre_hook(lambda _, args: (for_cpu_autocast(args[0]), *args[1:]))

    def predict(self, call: Call, rows: int, eagerly: bool = False) -> _Prediction:
        network = self.model if eagerly else self._network
        with torch.inference_mode(), self._autocast():
            return _Prediction(network(*call.positional, **call.keywords), rows)

    def weights(self) -> dict[str, Tensor]:
        return self.model.state_dict(keep_vars=True)

    def layer_names(self) -> dict[torch.nn.Module, str]:
        return {module: name for name, module in self.model.named_modules() if name}

    def _result_and_loss(self, batch: Call) -> tuple[object, Tensor]:
        with self._autocast():
            result = self._network(*batch.positional, **batch.keywords)
            return result, self._objective.loss(result, *batch.target)

    def _output(self, result: object, loss: Tensor) -> Tensor:
        # A copy, since the update may change what the module returned.
        return self._objective.output(result, self._rows, loss).clone()


class UserSession(PyTorchSession[Call]):
    _trainer: UserSteps

    def __init__(self, job: Job, options: Options, device: Device, precision: Precision) -> None:
        if not job.model_file:
            raise UnavailableError(NEEDS_MODEL_FILE)
        given = load(Source.parse(job.model_file))
        device.follow_launch()
        self._objective, self._dtype = given.objective, getattr(torch, precision.weights)
        self._layout = torch.channels_last if options.channels_last else torch.preserve_format
        # With a loss that is a module, and may have weights for the classes.
        self._objective.to(device.handle, self._dtype).train()
        self._first_batch = job.batches[0]
        rows = len(self._first_batch[self._objective.slots[0].name])
        with torch.no_grad():
            for name, weight in given.model.state_dict().items():
                weight.copy_(torch.from_numpy(job.weights[name]))
        if options.channels_last:
            given.model.to(memory_format=self._layout)

        super().__init__(
            job, UserSteps(given, job.workload, options, precision, rows), options, device, precision
        )
        self.description = f"your own module, {self.description}"
        self._batches = self._timed_batches = [self._call(batch) for batch in job.batches]
        # Only the gate asks for these, so no timed step pays for them.
        self._modes = [
            *([widened] if precision == FLOAT64 else []),
            *([] if job.workload.get("random_ops", True) else [RandomOpsOff]),
        ]

    def exact_step(self) -> Tensors:
        with self._in_modes():
            return super().exact_step()

    def predict(self, rows: int) -> Any:
        if not self._modes:
            return super().predict(rows)
        with self._in_modes():
            return super().predict(rows)

    def read(self, result: Tensor | _Prediction) -> Array:
        return super().read(
            self._objective.output(*result, None) if isinstance(result, _Prediction) else result
        )

    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        raise UnavailableError(_NO_WHOLE_RUNS)

    def begin(self, weights: Tensors, seed: int) -> None:
        raise UnavailableError(_NO_WHOLE_RUNS)

    def train_on(self, batches: Sequence[Array]) -> float:
        raise UnavailableError(_NO_WHOLE_RUNS)

    def test_outputs(self) -> Iterator[Any]:
        raise UnavailableError(_NO_WHOLE_RUNS)

    @contextlib.contextmanager
    def _in_modes(self) -> Iterator[None]:
        with contextlib.ExitStack() as entered:
            for mode in self._modes:
                entered.enter_context(mode())
            yield

    def _call(self, batch: Tensors) -> Call:
        """On the device, and in the user's own layout and types."""
        tensors, slots = as_torch(batch), self._objective.slots

        def placed(name: str, is_input: bool) -> Tensor:
            tensor = tensors[name]
            dtype = self._dtype if tensor.is_floating_point() else tensor.dtype
            layout = self._layout if is_input and tensor.dim() == 4 else torch.preserve_format
            # Copied, because a loaded tensor lacks the alignment of PyTorch's own.
            return tensor.to(self._device.handle, dtype, copy=True, memory_format=layout)

        return self._objective.call([placed(slot.name, slot.argument is not None) for slot in slots])

    def _prediction(self, rows: int) -> Work:
        call = self._call({name: values[:rows] for name, values in self._first_batch.items()})
        return partial(self._trainer.predict, self._without_labels(call, rows), rows)

    def _without_labels(self, call: Call, rows: int) -> Call:
        """A module that is given its labels also works out its loss, which inference must not pay for.

        They stay if its output depends on them, as an encoder-decoder's does.
        """
        argument = self._objective.slots[-1].argument
        if not self._objective.has_target or argument is None:
            return call
        if isinstance(argument, str):
            bare = call._replace(
                keywords={key: value for key, value in call.keywords.items() if key != argument}
            )
        else:
            bare = call._replace(
                positional=(*call.positional[:argument], None, *call.positional[argument + 1 :])
            )
        given, output = (partial(self._trainer.predict, one, rows, eagerly=True) for one in (call, bare))
        expected = torch.from_numpy(self.read(given()))
        # The user's code may raise anything.
        with contextlib.suppress(Exception):
            torch.testing.assert_close(torch.from_numpy(self.read(output())), expected)
            return bare
        return call
