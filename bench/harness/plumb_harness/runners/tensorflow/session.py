"""TensorFlow's side of the runner protocol."""

import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import tensorflow as tf

from ...precisions import Precision
from ...protocol import GRADIENT
from ...tensors import Array, Tensors
from ..session import Framework, Job, Launch, Session
from .device import Device
from .kernels import Kernels
from .loss_scale import LossScale
from .model import Model
from .optimizers import as_float32, make_optimizer
from .options import Options

_LOSSES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "cross_entropy": tf.nn.sparse_softmax_cross_entropy_with_logits,
    "mse": tf.math.squared_difference,
}


def _to_numpy(tensor: tf.Tensor) -> Array:
    values: Array = tensor.numpy()
    return values.astype("float32")


class TensorFlowSession(Session[tf.Tensor]):
    def __init__(self, job: Job, device: Device, precision: Precision) -> None:
        self._device, self._precision = device, precision
        options = self._options = Options(**job.options)
        # On a TPU, TensorFlow compiles every function.
        xla = options.xla or device.kind == "TPU"
        kernels = Kernels.XLA if xla else Kernels.GPU if device.kind == "GPU" else Kernels.CPU
        self._model = Model(job.layers, job.weights, precision, kernels, options)
        self._optimizer = make_optimizer(job.workload, self._model.parameters, kernels)
        self._loss_scale = LossScale() if precision.scales_loss else None
        self._loss = _LOSSES[job.workload["loss"]]

        self._batches = [self._place_batch(batch) for batch in job.batches]
        self._rows_axes = tuple(self._model.rows_axis(job.batches[0][name]) for name in ("input", "target"))
        self._next_batches = itertools.cycle(self._batches)
        self._first_input = job.batches[0]["input"]
        self._predictors: dict[int, Callable[[], tf.Tensor]] = {}

        # No Python branch depends on a tensor, so AutoGraph would only slow the tracing.
        function = partial(tf.function, autograph=False, jit_compile=xla)
        self._step_for_loss = function(lambda x, target: self._step(x, target)[0])
        self._train_on = function(self._gathering_step)
        self._exact_step = function(self._step)
        self._update = function(self._optimizer.apply)
        self._predict = function(lambda x: self._model(x, training=False))

        parts = ["tf.function with XLA" if xla else "tf.function"]
        parts += dict.fromkeys(name for name, _ in self._model.recurrent_methods.values())
        parts += ["fused optimiser"] if self._optimizer.fused and not xla else []
        self.description = ", ".join(parts)
        self.departures = {}

    def train(self, steps: int) -> tf.Tensor:
        with tf.device(self._device.name):
            for batch in itertools.islice(self._next_batches, steps):
                loss = self._train(*batch)
        return loss

    def exact_step(self) -> Tensors:
        with tf.device(self._device.name):
            loss, output, gradients = self._exact_step(*self._batches[0])
        named = {GRADIENT + name: values for name, values in self._for_file(gradients).items()}
        return {"loss": self.read(loss), "output": self.read(output), **named}

    def update(self, gradients: Tensors) -> None:
        with tf.device(self._device.name):
            self._update(tf.nest.map_structure(as_float32, self._model.layout.from_pytorch(gradients)))

    def predict(self, rows: int) -> tf.Tensor:
        with tf.device(self._device.name):
            if rows not in self._predictors:
                x = self._place(self._first_input[:rows], self._precision.weights)
                self._predictors[rows] = partial(self._as_timed(self._predict, x), x)
            return self._predictors[rows]()

    def weights(self) -> Tensors:
        return self._for_file({**self._model.parameters, **self._model.statistics})

    def wait(self, result: tf.Tensor) -> None:
        self._device.wait(result)

    def read(self, result: tf.Tensor) -> Array:
        return self._model.to_pytorch(_to_numpy(result))

    def hold(self, train: Tensors, test: Sequence[Tensors]) -> None:
        with tf.device(self._device.name):
            self._held = self._place_batch(train)
            self._test_inputs = [self._place(batch["input"], self._precision.weights) for batch in test]

    def begin(self, weights: Tensors, seed: int) -> None:
        with tf.device(self._device.name):
            self._model.load(weights)
            self._model.seed_dropout(seed)
            self._optimizer.restart()
            if self._loss_scale:
                self._loss_scale.restart()

    def train_on(self, batches: Sequence[Array]) -> float:
        with tf.device(self._device.name):
            total = tf.add_n([self._train_on(*self._held, tf.constant(indices)) for indices in batches])
        self.wait(total)
        return float(total)

    def test_outputs(self) -> Iterator[tf.Tensor]:
        with tf.device(self._device.name):
            return iter([self._predict(x) for x in self._test_inputs])

    def skipped_steps(self) -> int:
        return int(self._loss_scale.skipped_steps) if self._loss_scale else 0

    def peak_device_bytes(self) -> int | None:
        return self._device.peak_bytes()

    @cached_property
    def _train(self) -> Any:
        return self._as_timed(self._step_for_loss, *self._batches[0])

    def _as_timed(self, function: Any, *example: tf.Tensor) -> Any:
        return function.get_concrete_function(*example) if self._options.concrete_functions else function

    def _step(self, x: tf.Tensor, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, dict[str, tf.Tensor]]:
        scaling = self._loss_scale
        with tf.GradientTape() as tape:
            output = self._model(x, training=True)
            loss = tf.reduce_mean(self._loss(target, as_float32(output)))
            scaled = loss * scaling.scale if scaling else loss
        found = tape.gradient(scaled, dict(self._model.parameters))
        gradients = {name: as_float32(values) for name, values in found.items()}
        if scaling:
            gradients = {name: values / scaling.scale for name, values in gradients.items()}
            scaling.update_or_skip(gradients.values(), partial(self._optimizer.apply, gradients))
        else:
            self._optimizer.apply(gradients)
        return loss, output, gradients

    def _gathering_step(self, inputs: tf.Tensor, targets: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
        """Returns the sum of the samples' losses."""
        pairs = zip((inputs, targets), self._rows_axes, strict=True)
        loss, _, _ = self._step(*(tf.gather(whole, indices, axis=axis) for whole, axis in pairs))
        return indices.shape[0] * loss

    def _place_batch(self, batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        return self._place(batch["input"], self._precision.weights), self._place(batch["target"], "float32")

    def _place(self, batch: Array, float_type: str) -> tf.Tensor:
        # A constant starts on the host, and it is the identity that copies it to the device.
        tensor = tf.identity(tf.constant(self._model.from_pytorch(batch)))
        return tf.cast(tensor, float_type) if tensor.dtype.is_floating else tensor

    def _for_file(self, tensors: dict[str, tf.Tensor]) -> Tensors:
        return self._model.layout.to_pytorch({name: _to_numpy(tensor) for name, tensor in tensors.items()})


class TensorFlow(Framework):
    def __init__(self, launch: Launch) -> None:
        self._device, self._precision = Device(launch), launch.precision
        self.threads, self.versions = self._device.threads, self._device.versions

    def load(self, job: Job) -> Session[Any]:
        # A session and its functions refer to each other, so only a collection frees the last model.
        gc.collect()
        with tf.device(self._device.name):
            return TensorFlowSession(job, self._device, self._precision)
