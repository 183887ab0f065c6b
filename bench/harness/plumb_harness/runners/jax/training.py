"""A workload's training step and prediction, as pure functions for jit."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.dynamic_scale import DynamicScale

from ...precisions import Precision
from ...protocol import OPTIMIZER, Json
from ...tensors import Tensors
from .network import Arrays, Network
from .optimizer import make_optimizer
from .profile import scope
from .variants import Tuning


class State(NamedTuple):
    parameters: Arrays
    # Running statistics, and whatever else is not trained.
    others: Arrays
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
    def __init__(self, workload: Json, network: Network, precision: Precision, tuning: Tuning) -> None:
        self._network, self._precision, self._generator = network, precision, tuning.generator
        self._optimizer = make_optimizer(workload, network.groups)

    def first_state(self, weights: Tensors, seed: int) -> State:
        """On the host, so that making it compiles nothing."""
        parameters, others = self._network.state_from(weights)
        moments = jax.eval_shape(lambda weights: self._optimizer.init(_widened(weights)), parameters)
        scales = self._precision.scales_loss
        return State(
            parameters,
            others,
            jax.tree.map(lambda moment: np.zeros(moment.shape, moment.dtype), moments),
            seed=np.uint32(seed),
            steps=np.uint32(0),
            loss_scale=DynamicScale(fin_steps=np.int32(0), scale=np.float32(2**16)) if scales else None,
            skipped_steps=np.int32(0) if scales else None,
        )

    def predict(self, parameters: Arrays, others: Arrays, batch: Arrays) -> jax.Array:
        return self._network.predict(parameters | others, batch)

    def update(self, state: State, gradients: Arrays) -> State:
        with scope(OPTIMIZER):
            updates, moments = self._optimizer.update(
                _widened(gradients), state.optimizer, _widened(state.parameters)
            )
            parameters = optax.apply_updates(state.parameters, updates)
        return state._replace(parameters=parameters, optimizer=moments)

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
            return self._network.loss(parameters | state.others, batch, key)

        if state.loss_scale is None:
            (loss, (output, changed)), gradients = jax.value_and_grad(loss_of, has_aux=True)(state.parameters)
            after = self.update(state, gradients)
        else:
            scaled = state.loss_scale.value_and_grad(loss_of, has_aux=True)
            loss_scale, finite, (loss, (output, changed)), gradients = scaled(state.parameters)
            with scope(OPTIMIZER):
                after = jax.tree.map(partial(jnp.where, finite), self.update(state, gradients), state)
            after = after._replace(loss_scale=loss_scale, skipped_steps=state.skipped_steps + ~finite)
        return Step(
            after._replace(others=state.others | changed, steps=state.steps + 1), loss, output, gradients
        )
