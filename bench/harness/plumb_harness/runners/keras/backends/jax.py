"""Keras on JAX, where a step takes the variables' values and returns the new ones."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
import keras
from jax import numpy as jnp

from ....tensors import Array
from .. import driver
from ..driver import Batch, Logs, Tensor


@jax.jit
def _take(whole: Batch, indices: Tensor) -> Batch:
    return whole[0][indices], whole[1][indices]


class Driver(driver.Driver):
    """Holds the values from step to step, as `fit` does for an epoch."""

    _metrics: list[Tensor]

    def start(self, model: keras.Model) -> None:
        self._variables = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
        )
        self._trained, self._untrained, self._optimizer = ([v.value for v in vs] for vs in self._variables)
        self.reset_metrics(model)

    def update_variables(self) -> None:
        state = (self._trained, self._untrained, self._optimizer)
        for variables, values in zip(self._variables, state, strict=True):
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    def pack(self, batches: Sequence[Batch]) -> Any:
        return batches if len(batches) == 1 else [jax.tree.map(lambda *parts: jnp.stack(parts), *batches)]

    def gather(self, whole: Batch, indices: Array) -> Iterable[Any]:
        # The steps of one execution come stacked.
        return ([_take(whole, rows[0] if len(rows) == 1 else rows)] for rows in indices.astype("int32"))

    def train(self, model: keras.Model, data: Any) -> Logs:
        state = (self._trained, self._untrained, self._optimizer, self._metrics)
        logs: Logs
        logs, state = model.train_function(state, iter(data))
        self._trained, self._untrained, self._optimizer, self._metrics = state
        return logs

    def reset_metrics(self, model: keras.Model) -> None:
        self._metrics = [jnp.zeros(v.shape, v.dtype) for v in model.metrics_variables]

    def predict(self, model: keras.Model, inputs: Tensor) -> Tensor:
        state = (self._trained, self._untrained)
        output, (self._trained, self._untrained) = model.predict_function(state, iter([(inputs,)]))
        return output

    def apply(self, optimizer: keras.Optimizer, gradients: list[Tensor], jit_compile: bool) -> None:
        # A loss-scaling optimiser's own variables come before those of the one that it wraps.
        own = -len(optimizer.variables)
        step = jax.jit(optimizer.stateless_apply) if jit_compile else optimizer.stateless_apply
        self._trained, self._optimizer[own:] = step(self._optimizer[own:], gradients, self._trained)
