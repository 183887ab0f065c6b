"""A workload's training step and prediction, as pure functions for jit."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.dynamic_scale import DynamicScale

from ...precisions import Precision
from ...protocol import Json
from ...tensors import Tensors
from ..layers import Layer
from ..layouts import Layout
from .model import Arrays, Pass
from .optimizer import make_optimizer
from .variants import Tuning

_LOSSES = {"cross_entropy": optax.softmax_cross_entropy_with_integer_labels, "mse": optax.squared_error}


class State(NamedTuple):
    parameters: Arrays
    statistics: Arrays
    optimizer: Any
    # Dropout's masks follow from these two. Skipped steps count.
    seed: jax.Array
    steps: jax.Array
    # Both are None unless the loss is scaled.
    loss_scale: Any
    skipped_steps: Any


class Step(NamedTuple):
    state: State
    loss: jax.Array
    output: jax.Array
    gradients: Arrays


def _widened(tensors: Arrays) -> Arrays:
    """The optimiser works in float32, since float16 cannot hold its epsilon."""
    return {name: tensor.astype(jnp.float32) for name, tensor in tensors.items()}


class Trainer:
    def __init__(
        self, workload: Json, layers: Sequence[Layer], layout: Layout, precision: Precision, tuning: Tuning
    ) -> None:
        self._layers, self._precision, self._generator = layers, precision, tuning.generator
        self._new_pass = partial(Pass, layout, tuning, precision.activations)
        self._loss = _LOSSES[workload["loss"]]
        self._optimizer = make_optimizer(workload)

    def first_state(self, weights: Tensors, seed: int) -> State:
        """On the host, so that making it compiles nothing."""
        statistics = {k: v for k, v in weights.items() if k.endswith((".running_mean", ".running_var"))}
        # What is left with no axes is batch norm's count of batches.
        parameters = {k: v for k, v in weights.items() if k not in statistics and v.ndim}
        moments = jax.eval_shape(self._optimizer.init, parameters)
        scales = self._precision.scales_loss
        return State(
            {name: values.astype(self._precision.weights) for name, values in parameters.items()},
            statistics,
            jax.tree.map(lambda moment: np.zeros(moment.shape, moment.dtype), moments),
            seed=np.uint32(seed),
            steps=np.uint32(0),
            loss_scale=DynamicScale(fin_steps=np.int32(0), scale=np.float32(2**16)) if scales else None,
            skipped_steps=np.int32(0) if scales else None,
        )

    def predict(self, parameters: Arrays, statistics: Arrays, x: jax.Array) -> jax.Array:
        return self._new_pass(parameters | statistics).run(self._layers, x)

    def update(self, state: State, gradients: Arrays) -> State:
        updates, moments = self._optimizer.update(
            _widened(gradients), state.optimizer, _widened(state.parameters)
        )
        return state._replace(parameters=optax.apply_updates(state.parameters, updates), optimizer=moments)

    def train(self, state: State, batch: Arrays) -> tuple[State, jax.Array]:
        """Without the gradients among its results, XLA need not keep them."""
        step = self.step(state, batch)
        return step.state, step.loss

    def train_on(
        self, state: State, total: jax.Array, whole: Arrays, indices: jax.Array
    ) -> tuple[State, jax.Array]:
        """Gathers its own batch, and adds the samples' losses to the total."""
        state, loss = self.train(state, {name: tensor[indices] for name, tensor in whole.items()})
        return state, total + len(indices) * loss

    def step(self, state: State, batch: Arrays) -> Step:
        key = jax.random.fold_in(jax.random.key(state.seed, impl=self._generator), state.steps)

        def loss_of(parameters: Arrays) -> tuple[jax.Array, tuple[jax.Array, Arrays]]:
            forward = self._new_pass(parameters | state.statistics, key)
            output = forward.run(self._layers, batch["input"]).astype(jnp.float32)
            return self._loss(output, batch["target"]).mean(), (output, forward.statistics)

        if state.loss_scale is None:
            (loss, (output, statistics)), gradients = jax.value_and_grad(loss_of, has_aux=True)(
                state.parameters
            )
            after = self.update(state, gradients)
        else:
            scaled = state.loss_scale.value_and_grad(loss_of, has_aux=True)
            loss_scale, finite, (loss, (output, statistics)), gradients = scaled(state.parameters)
            after = jax.tree.map(partial(jnp.where, finite), self.update(state, gradients), state)
            after = after._replace(loss_scale=loss_scale, skipped_steps=state.skipped_steps + ~finite)
        return Step(after._replace(statistics=statistics, steps=state.steps + 1), loss, output, gradients)
