"""Calls a model's own train and predict functions as `fit` and `predict` do, but on batches that are ready.

That leaves out their set-up for each epoch, their callbacks, and their copies to and from the host.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np

from ...tensors import Array
from .lists import TensorList
from .options import Options

# The back end's own.
Tensor = Any
# The input and the target.
Batch = tuple[Tensor, Tensor]
Logs = dict[str, Any]


class Driver(ABC):
    """Serves one session, whose models all have the same layers and optimiser."""

    # Of tokens and classes: the type that the back end keeps on the device and does not convert.
    index_type = "int32"
    list_type = TensorList

    def __init__(self, device: Any, options: Options) -> None:
        self._device, self._options = device, options

    def start(self, model: keras.Model) -> None:  # noqa: B027
        """Once the variables have their first values."""

    def prepare(self, model: keras.Model) -> None:  # noqa: B027
        """Once a model has its train function, or its predict function."""

    def update_variables(self) -> None:  # noqa: B027
        """Before the variables are read."""

    def pack(self, batches: Sequence[Batch]) -> Any:
        """Data for any number of calls to train(), on a model with this many steps per execution."""
        return batches

    @abstractmethod
    def gather(self, whole: Batch, indices: Array) -> Iterable[Any]:
        """The data of each call to train(), from a whole set. `indices` are [call, step, row]."""

    def seed_dropout(self, model: keras.Model, seed: int) -> None:
        """Before start()."""
        random = np.random.default_rng(seed)
        for layer in model.layers:
            if generator := getattr(layer, "seed_generator", None):
                generator.state.assign([int(random.integers(2**31)), 0])

    def train(self, model: keras.Model, data: Any) -> Logs:
        logs: Logs = model.train_function(data)
        return logs

    def reset_metrics(self, model: keras.Model) -> None:
        model.reset_metrics()

    def predict(self, model: keras.Model, inputs: Tensor) -> Tensor:
        return model.predict_function([(inputs,)])

    @abstractmethod
    def apply(self, optimizer: keras.Optimizer, gradients: list[Tensor], jit_compile: bool) -> None:
        """A step of the optimiser alone, compiled as it is in the train function."""

    def wait(self, result: Tensor) -> None:
        self._device.wait(result)

    def peak_bytes(self) -> int | None:
        peak: int | None = self._device.peak_bytes()
        return peak
