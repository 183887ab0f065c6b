"""Keras on JAX, where a step takes the variables' values and returns the new ones."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import keras
from jax import numpy as jnp

from ....protocol import Json
from ....tensors import Array
from .. import driver
from ..driver import Batch, Logs, Tensor

# Before 3.16, the steps of one execution are a loop in Python, which takes a batch at a time.
_TAKES_STACKED = tuple(map(int, keras.__version__.split(".")[:2])) >= (3, 16)


@jax.jit
def _take(whole: Batch, indices: Tensor) -> Batch:
    return whole[0][indices], whole[1][indices]


def _compiled_with(options: Json, function: Callable[..., Any]) -> Callable[..., Any]:
    """Keras passes no options to jit, but those of an outer one hold for all that it calls."""
    outer = jax.jit(
        lambda state, data: function(state, iter(data)), donate_argnums=0, compiler_options=options
    )
    return lambda state, batches: outer(state, list(batches))


class Driver(driver.Driver):
    """Holds the values from step to step, as `fit` does for an epoch."""

    _metrics: list[Tensor]
    _variables: Sequence[Sequence[keras.Variable]] = ()

    def start(self, model: keras.Model) -> None:
        self._variables = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
        )
        self._trained, self._untrained, self._optimizer = ([v.value for v in vs] for vs in self._variables)
        self.reset_metrics(model)

    def prepare(self, model: keras.Model) -> None:
        # Before 3.12, a step needs what `fit` and `predict` note of where the variables are.
        if hasattr(model, "_record_training_state_sharding_spec"):
            self.update_variables()
            model._record_training_state_sharding_spec()
        if options := self._options.compiler_options:
            name = "train_function" if model.train_function else "predict_function"
            setattr(model, name, _compiled_with(options, getattr(model, name)))

    def update_variables(self) -> None:
        if not self._variables:
            return
        state = (self._trained, self._untrained, self._optimizer)
        for variables, values in zip(self._variables, state, strict=True):
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    def pack(self, batches: Sequence[Batch]) -> Any:
        if len(batches) == 1 or not _TAKES_STACKED:
            return batches
        return [jax.tree.map(lambda *parts: jnp.stack(parts), *batches)]

    def gather(self, whole: Batch, indices: Array) -> Iterable[Any]:
        for call in indices.astype("int32"):
            yield [_take(whole, rows) for rows in ([call] if len(call) > 1 and _TAKES_STACKED else call)]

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
