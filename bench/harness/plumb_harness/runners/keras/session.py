"""A workload as Keras models. Each kind of request has its own, and they share layers and optimiser."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from ...precisions import Precision
from ...protocol import GRADIENT
from ...tensors import Array, Tensors
from ..layouts import Layout, from_channels_last, to_channels_last
from ..session import Job, Session
from .driver import Driver, Tensor
from .model import Graph
from .observed import ObservedModel
from .optimizers import make_optimizer
from .options import Options
from .weights import Weights, to_array

_FIRST_LOSS_SCALE = 65536.0


def _loss(name: str) -> keras.Loss:
    if name == "mse":
        return keras.losses.MeanSquaredError()
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


class KerasSession(Session[Tensor]):
    def __init__(self, job: Job, options: Options, precision: Precision, driver: Driver) -> None:
        self._workload, self._options, self._precision, self._driver = (
            job.workload,
            options,
            precision,
            driver,
        )
        self._batches = [(self._put(batch["input"]), self._put(batch["target"])) for batch in job.batches]
        self._turns = itertools.cycle([driver.pack([batch]) for batch in self._batches])
        self._predictors: dict[int, keras.Model] = {}
        self._first_rows: dict[int, Tensor] = {}
        self._steps_taken = 0

        specs = job.layers
        layout = Layout(specs)
        first = self._batches[0][0]
        inputs = keras.Input(tuple(first.shape[1:]), dtype=ops.dtype(first))
        self._graph = Graph(specs, layout, inputs, first.shape[0], options)
        self._weights = Weights(self._graph, layout)
        self._weights.load(job.weights)

        self._optimizer = self._outer_optimizer = make_optimizer(
            job.workload, self._weights.addends, driver.list_type, options.from_recipe("fused_adam")
        )
        if precision.scales_loss:
            self._outer_optimizer = keras.optimizers.LossScaleOptimizer(self._optimizer, _FIRST_LOSS_SCALE)
        self._model = self._trainer(keras.Model)
        # Not by `set_random_seed`, which imports TensorFlow on any back end.
        driver.seed_dropout(self._model, 0)
        driver.start(self._model)

        self._round = len(self._batches) if options.whole_rounds else 1
        self.description = f"train function, jit_compile={self._model.jit_compile}" + (
            f", steps_per_execution={self._round}" if self._round > 1 else ""
        )
        self.departures = {}

    def train(self, steps: int) -> Tensor:
        # A round takes each batch once, so the turn stays where it is.
        rounds, singles = divmod(steps, self._round) if self._whole_round else (0, steps)
        for remaining in reversed(range(rounds + singles)):
            model, data = self._whole_round if remaining >= singles else (self._model, next(self._turns))
            if not remaining:
                # Keras logs the mean loss since the last reset.
                self._driver.reset_metrics(model)
            logs = self._driver.train(model, data)
        self._steps_taken += steps
        return logs["loss"]

    def exact_step(self) -> Tensors:
        self._driver.update_variables()
        scale = to_array(self._outer_optimizer.scale_loss(1.0))
        self._driver.reset_metrics(self._observed)
        logs = self._driver.train(self._observed, self._driver.pack(self._batches[:1]))
        self._steps_taken += 1
        unscaled = [to_array(gradient) / scale for gradient in logs["gradients"]]
        gradients = self._weights.named_gradients(unscaled, self._observed.trainable_variables)
        tensors = {key: self.read(logs[key]) for key in ("output", "loss")}
        return tensors | {GRADIENT + name: values for name, values in gradients.items()}

    def update(self, gradients: Tensors) -> None:
        ordered = self._weights.ordered_gradients(gradients, self._model.trainable_variables)
        self._driver.apply(self._optimizer, ordered, self._model.jit_compile)
        self._steps_taken += 1

    def predict(self, rows: int) -> Tensor:
        if rows not in self._first_rows:
            self._first_rows[rows] = self._batches[0][0][:rows]
        return self._predict(self._first_rows[rows], rows)

    def weights(self) -> Tensors:
        self._driver.update_variables()
        return self._weights.read()

    def wait(self, result: Tensor) -> None:
        self._driver.wait(result)

    def read(self, result: Tensor) -> Array:
        return from_channels_last(to_array(result))

    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        self._held = self._put(train["input"]), self._put(train["target"])
        self._test_inputs = [self._put(batch["input"]) for batch in test]
        self._fresh_optimizer = [np.array(ops.convert_to_numpy(v)) for v in self._outer_optimizer.variables]

    def begin(self, weights: Tensors, seed: int) -> None:
        # Making it takes steps, which must not fall in the run.
        _ = self._whole_round
        self._driver.update_variables()
        for variable, values in zip(self._outer_optimizer.variables, self._fresh_optimizer, strict=True):
            variable.assign(values.copy())
        # After the optimiser, whose variables include an LSTM's two biases.
        self._weights.load(weights)
        self._driver.seed_dropout(self._model, seed)
        self._driver.start(self._model)

    def train_on(self, batches: Sequence[Array]) -> float:
        total = 0.0
        for _, alike in itertools.groupby(batches, len):
            indices = np.stack(list(alike))
            in_rounds = len(indices) // self._round * self._round if self._whole_round else 0
            if in_rounds:
                total += self._execute(self._whole_round[0], indices[:in_rounds], self._round)
            if in_rounds < len(indices):
                total += self._execute(self._model, indices[in_rounds:], 1)
        return total

    def test_outputs(self) -> Iterator[Tensor]:
        return iter([self._predict(inputs, inputs.shape[0]) for inputs in self._test_inputs])

    def skipped_steps(self) -> int:
        if not self._precision.scales_loss:
            return 0
        self._driver.update_variables()
        return self._steps_taken - int(ops.convert_to_numpy(self._optimizer.iterations))

    def peak_device_bytes(self) -> int | None:
        return self._driver.peak_bytes()

    @cached_property
    def _whole_round(self) -> Any:
        """The model that takes all the batches in one execution, and its data. None if there is no such."""
        if self._round == 1:
            return None
        model, data = self._trainer(keras.Model, self._round), self._driver.pack(self._batches)
        # It is compiled by running it now, or that would fall in whichever window is first long enough.
        skipped = self.skipped_steps()
        self._driver.train(model, data)
        self._steps_taken += skipped - self.skipped_steps()
        return model, data

    @cached_property
    def _observed(self) -> keras.Model:
        return self._trainer(ObservedModel)

    def _execute(self, model: keras.Model, indices: Array, steps_per_execution: int) -> float:
        """A step on each row of `indices`. Returns the sum of the samples' losses."""
        self._driver.reset_metrics(model)
        for data in self._driver.gather(
            self._held, indices.reshape(-1, steps_per_execution, indices.shape[1])
        ):
            logs = self._driver.train(model, data)
        self.wait(logs["loss"])
        return float(to_array(logs["loss"])) * indices.size

    def _predict(self, inputs: Tensor, rows: int) -> Tensor:
        # One model for all sizes would be traced again, with dynamic shapes.
        if rows not in self._predictors:
            model = self._predictors[rows] = keras.Model(self._graph.inputs, self._graph.outputs)
            model.compile(optimizer=None, jit_compile=self._options.jit_compile)
            model.make_predict_function()
            self._driver.prepare(model)
        return self._driver.predict(self._predictors[rows], inputs)

    def _trainer(self, model_type: type[keras.Model], steps_per_execution: int = 1) -> keras.Model:
        model = model_type(self._graph.inputs, self._graph.outputs)
        model.compile(
            optimizer=self._outer_optimizer,
            loss=_loss(self._workload["loss"]),
            jit_compile=self._options.jit_compile,
            steps_per_execution=steps_per_execution,
            auto_scale_loss=False,
        )
        # As `fit` begins: this makes the variables of the optimiser and the loss.
        model._symbolic_build(data_batch=self._batches[0])
        model.make_train_function()
        self._driver.prepare(model)
        return model

    def _put(self, values: Array) -> Tensor:
        dtype = self._precision.weights if values.dtype.kind == "f" else self._driver.index_type
        # Without the copy, TensorFlow would leave it on the host and PyTorch would share NumPy's memory.
        return ops.copy(ops.convert_to_tensor(to_channels_last(values), dtype))
