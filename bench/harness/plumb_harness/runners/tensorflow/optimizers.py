"""PyTorch's optimisers, on TensorFlow's fused ops wherever those can compute them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import SimpleNamespace

import tensorflow as tf

from ...protocol import Json
from ..optimizers import CLIP_EPSILON, optimizer_options
from ..schedules import rate_factor
from .kernels import Kernels

Parameters = Mapping[str, tf.Variable]
Scalars = dict[str, tf.Tensor]

_MATH = SimpleNamespace(cos=tf.cos, floor=tf.floor, minimum=tf.minimum, where=tf.where)


def as_float32(values: tf.Tensor) -> tf.Tensor:
    """Also makes an embedding's gradient dense, as PyTorch's is."""
    return tf.cast(tf.convert_to_tensor(values), tf.float32)


def _descend(parameter: tf.Variable, distance: tf.Tensor) -> None:
    if parameter.dtype == tf.float32:
        parameter.assign_sub(distance, read_value=False)
    else:
        parameter.assign(tf.cast(as_float32(parameter) - distance, parameter.dtype), read_value=False)


def _average(moment: tf.Variable, values: tf.Tensor, decay: float) -> tf.Tensor:
    return moment.assign_add((1 - decay) * (values - moment))


class Optimizer(ABC):
    """Clipping, the schedule and weight decay. Moments are float32 whatever the weights are."""

    def __init__(self, workload: Json, parameters: Parameters, kernels: Kernels) -> None:
        self._parameters, self._kernels = parameters, kernels
        self._options = optimizer_options(workload)
        self._clip_norm, self._schedule = workload.get("clip_norm"), workload.get("schedule")
        self._updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._moments = {
            name: [
                tf.Variable(tf.zeros(parameter.shape), trainable=False) for _ in range(self._moment_count())
            ]
            for name, parameter in parameters.items()
        }
        # A fused op takes one type for the weight and its moments.
        self.fused = self._has_op() and all(
            parameter.dtype == tf.float32 for parameter in parameters.values()
        )

    def restart(self) -> None:
        self._updates.assign(0)
        for moment in tf.nest.flatten(self._moments):
            moment.assign(tf.zeros_like(moment))

    def apply(self, gradients: Mapping[str, tf.Tensor]) -> None:
        """The gradients are dense and float32."""
        options, earlier = self._options, tf.cast(self._updates, tf.float32)
        rate = tf.constant(options["lr"], tf.float32)
        if self._schedule:
            rate *= rate_factor(self._schedule, earlier, _MATH)
        if self._clip_norm:
            norm = tf.linalg.global_norm(list(gradients.values()))
            factor = tf.minimum(self._clip_norm / (norm + CLIP_EPSILON), 1.0)
            gradients = {name: factor * gradient for name, gradient in gradients.items()}

        scalars = self._scalars(rate, earlier)
        for name, parameter in self._parameters.items():
            gradient = -gradients[name] if options["maximize"] else gradients[name]
            if options["weight_decay"] and options["type"] == "adamw":
                _descend(parameter, rate * options["weight_decay"] * as_float32(parameter))
            elif options["weight_decay"]:
                gradient += options["weight_decay"] * as_float32(parameter)
            self._update(parameter, gradient, self._moments[name], scalars)
        self._updates.assign_add(1, read_value=False)

    @abstractmethod
    def _moment_count(self) -> int:
        """For each parameter."""

    def _has_op(self) -> bool:
        return True

    def _scalars(self, rate: tf.Tensor, earlier: tf.Tensor) -> Scalars:
        """What the updates of all the parameters share, after `earlier` steps."""
        return {"lr": rate}

    @abstractmethod
    def _update(
        self, parameter: tf.Variable, gradient: tf.Tensor, moments: list[tf.Variable], scalars: Scalars
    ) -> None:
        """Moves one parameter and its moments."""


class _Adam(Optimizer):
    def _moment_count(self) -> int:
        return 3 if self._options["amsgrad"] else 2

    def _has_op(self) -> bool:
        return not (self._options["amsgrad"] and self._kernels is Kernels.XLA)

    def _scalars(self, rate: tf.Tensor, earlier: tf.Tensor) -> Scalars:
        beta1, beta2 = (tf.constant(beta, tf.float32) for beta in self._options["betas"])
        powers = {"beta1_power": beta1 ** (earlier + 1), "beta2_power": beta2 ** (earlier + 1)}
        # TensorFlow adds epsilon before it corrects the second moment's bias, and PyTorch after.
        epsilon = self._options["eps"] * tf.sqrt(1 - powers["beta2_power"])
        return {"lr": rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon, **powers}

    def _update(
        self, parameter: tf.Variable, gradient: tf.Tensor, moments: list[tf.Variable], scalars: Scalars
    ) -> None:
        amsgrad = self._options["amsgrad"]
        if self.fused:
            op = tf.raw_ops.ResourceApplyAdamWithAmsgrad if amsgrad else tf.raw_ops.ResourceApplyAdam
            handles = {role: moment.handle for role, moment in zip(("m", "v", "vhat"), moments, strict=False)}
            op(var=parameter.handle, grad=gradient, **handles, **scalars)
            return
        mean = _average(moments[0], gradient, scalars["beta1"])
        square = _average(moments[1], tf.square(gradient), scalars["beta2"])
        if amsgrad:
            square = moments[2].assign(tf.maximum(moments[2], square))
        rate = scalars["lr"] * tf.sqrt(1 - scalars["beta2_power"]) / (1 - scalars["beta1_power"])
        _descend(parameter, rate * mean / (tf.sqrt(square) + scalars["epsilon"]))


class _Sgd(Optimizer):
    def _moment_count(self) -> int:
        return 1 if self._options["momentum"] else 0

    def _scalars(self, rate: tf.Tensor, earlier: tf.Tensor) -> Scalars:
        # PyTorch's momentum starts as the whole of the first gradient.
        return {"lr": rate, "share": tf.where(earlier > 0, 1.0 - self._options["dampening"], 1.0)}

    def _update(
        self, parameter: tf.Variable, gradient: tf.Tensor, moments: list[tf.Variable], scalars: Scalars
    ) -> None:
        rate, momentum, nesterov = scalars["lr"], self._options["momentum"], self._options["nesterov"]
        if momentum and self._options["dampening"]:
            gradient *= scalars["share"]
        if self.fused and momentum:
            tf.raw_ops.ResourceApplyMomentum(
                var=parameter.handle,
                accum=moments[0].handle,
                lr=rate,
                grad=gradient,
                momentum=momentum,
                use_nesterov=nesterov,
            )
        elif self.fused:
            tf.raw_ops.ResourceApplyGradientDescent(var=parameter.handle, alpha=rate, delta=gradient)
        elif momentum:
            velocity = moments[0].assign(momentum * moments[0] + gradient)
            _descend(parameter, rate * (gradient + momentum * velocity if nesterov else velocity))
        else:
            _descend(parameter, rate * gradient)


class _RmsProp(Optimizer):
    def _moment_count(self) -> int:
        return 1 + bool(self._options["centered"]) + bool(self._options["momentum"])

    def _has_op(self) -> bool:
        """TensorFlow's have epsilon under the root, and the rate inside the momentum."""
        return False

    def _update(
        self, parameter: tf.Variable, gradient: tf.Tensor, moments: list[tf.Variable], scalars: Scalars
    ) -> None:
        options = self._options
        square = _average(moments[0], tf.square(gradient), options["alpha"])
        if options["centered"]:
            square = square - tf.square(_average(moments[1], gradient, options["alpha"]))
        direction = gradient / (tf.sqrt(square) + options["eps"])
        if options["momentum"]:
            direction = moments[-1].assign(options["momentum"] * moments[-1] + direction)
        _descend(parameter, scalars["lr"] * direction)


_OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": _Adam, "adamw": _Adam, "sgd": _Sgd, "rmsprop": _RmsProp}


def make_optimizer(workload: Json, parameters: Parameters, kernels: Kernels) -> Optimizer:
    return _OPTIMIZERS[optimizer_options(workload)["type"]](workload, parameters, kernels)
