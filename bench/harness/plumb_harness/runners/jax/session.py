"""A model's state on the device, and the jitted functions that move it on."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from ...precisions import Precision
from ...protocol import GRADIENT
from ...tensors import Array, Tensors
from ..session import Job, KernelTimes, Session
from .device import Device
from .graph_model import GraphNetwork
from .model import LayerNetwork
from .network import Arrays
from .profile import kernel_times
from .training import State, Trainer
from .variants import Tuning, features


def _on_host(tensor: jax.Array) -> Array:
    # A copy, since a buffer that NumPy still looks at cannot be donated.
    return np.array(tensor, dtype=np.float32)


class JaxSession(Session[Any]):
    _state: State

    def __init__(self, job: Job, device: Device, precision: Precision) -> None:
        tuning = Tuning(**job.options)
        network = (
            GraphNetwork(job.workload, precision, tuning)
            if "graph" in job.workload
            else LayerNetwork(job.workload, job.layers, precision, tuning)
        )
        self.description = ", ".join([network.description, *features(job.options)])
        self.departures = network.departures
        self._device, self._network = device, network

        self._trainer = trainer = Trainer(job.workload, network, precision, tuning)
        jit = partial(jax.jit, compiler_options=tuning.flags) if tuning.flags else jax.jit
        self._train, self._train_on, self._step, self._update = (
            jit(function, donate_argnums=0)
            for function in (trainer.train, trainer.train_on, trainer.step, trainer.update)
        )
        self._predict = jit(trainer.predict)

        self.begin(job.weights, seed=0)
        self._batches = [self._on_device(batch) for batch in job.batches]
        self._cycle = itertools.cycle(self._batches)
        self._first_rows: dict[int, Arrays] = {}

    def _on_device(self, batch: Tensors) -> Any:
        return jax.device_put(self._network.batch_from(batch), self._device.handle)

    def _for_pytorch(self, tensors: Arrays) -> Tensors:
        return self._network.to_pytorch({name: _on_host(tensor) for name, tensor in tensors.items()})

    def train(self, steps: int) -> jax.Array:
        for batch in itertools.islice(self._cycle, steps):
            self._state, loss = self._train(self._state, batch)
        return loss

    def exact_step(self) -> Tensors:
        self._state, loss, output, gradients = self._step(self._state, self._batches[0])
        named = {GRADIENT + name: values for name, values in self._for_pytorch(gradients).items()}
        return {"output": self.read(output), "loss": self.read(loss), **named}

    def update(self, gradients: Tensors) -> None:
        trained = {name: gradients[name] for name in self._state.parameters}
        self._state = self._update(self._state, self._network.from_pytorch(trained))

    def predict(self, rows: int) -> jax.Array:
        if rows not in self._first_rows:
            self._first_rows[rows] = {name: values[:rows] for name, values in self._batches[0].items()}
        return self._predict(self._state.parameters, self._state.others, self._first_rows[rows])

    def weights(self) -> Tensors:
        return self._for_pytorch(self._state.parameters | self._state.others)

    def wait(self, result: jax.Array) -> None:
        self._device.wait(result)

    def read(self, result: jax.Array) -> Array:
        return self._network.output_to_pytorch(_on_host(result))

    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        self._held = self._on_device(train)
        self._test_batches = [self._on_device(batch) for batch in test]

    def begin(self, weights: Tensors, seed: int) -> None:
        on_host = self._trainer.first_state(weights, seed)
        self._state = jax.block_until_ready(jax.device_put(on_host, self._device.handle))

    def train_on(self, batches: Sequence[Array]) -> float:
        total = jax.device_put(np.float32(0), self._device.handle)
        for indices in batches:
            self._state, total = self._train_on(self._state, total, self._held, indices.astype(np.int32))
        return float(total)

    def test_outputs(self) -> Iterator[jax.Array]:
        # All are enqueued before the first is read.
        return iter(
            [self._predict(self._state.parameters, self._state.others, batch) for batch in self._test_batches]
        )

    def profile(self, steps: int) -> list[KernelTimes]:
        self.wait(self.train(1))
        # jit keeps what it compiled, so this is the program that runs.
        hlo = self._train.lower(self._state, self._batches[0]).compile().as_text()
        return kernel_times(hlo, lambda: self.wait(self.train(steps)), steps)

    def skipped_steps(self) -> int:
        return 0 if self._state.skipped_steps is None else int(self._state.skipped_steps)

    def peak_device_bytes(self) -> int | None:
        return self._device.peak_bytes()
