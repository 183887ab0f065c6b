"""Keras optimisers with PyTorch's formulas.

Keras's own differ: Adam adds epsilon before the bias correction and RMSprop under the root, momentum sums
steps that already hold the rate, weight decay is always decoupled, and 16-bit weights get 16-bit betas.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
from keras import ops

from ...protocol import Json
from ..optimizers import CLIP_EPSILON, optimizer_options
from ..schedules import rate_factor
from .driver import Tensor
from .lists import TensorList

# By the id of a variable, those that are trained in its place. It holds their sum.
Addends = Mapping[int, Sequence[keras.Variable]]


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, rate: float, schedule: Json) -> None:
        self._rate, self._schedule = rate, schedule

    def __call__(self, step: Tensor) -> Tensor:
        return self._rate * rate_factor(self._schedule, ops.cast(step, "float32"), ops)


class _Optimizer(keras.Optimizer):
    def __init__(self, workload: Json, addends: Addends, list_type: type[TensorList]) -> None:
        options = optimizer_options(workload)
        rate, schedule = float(options["lr"]), workload.get("schedule")
        super().__init__(_Schedule(rate, schedule) if schedule else rate, name=options["type"])
        self._options, self._clip_norm, self._list_type = options, workload.get("clip_norm"), list_type
        # Keras tracks the variables in an attribute as part of the optimiser's state.
        self._addends = {key: list(parts) for key, parts in addends.items()}
        self._decoupled = options["type"] == "adamw"

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._slots = {
            name: [self.add_variable(weight.shape, dtype="float32") for weight in self._weights(variables)]
            for name in self._slot_names()
        }

    def _slot_names(self) -> list[str]:
        raise NotImplementedError

    def _step(self, gradients: TensorList, rate: Tensor) -> Any:
        """Updates the slots, and returns the TensorList to take from the weights."""
        raise NotImplementedError

    def _update(self, weights: TensorList, gradients: TensorList, rate: Tensor, decay: float) -> None:
        step = self._step(gradients, rate)
        weights.descend(step + weights * (rate * decay) if decay else step)

    def _slot(self, name: str) -> TensorList:
        return self._list_type(self._slots[name], self)

    def _weights(self, variables: Sequence[keras.Variable]) -> list[keras.Variable]:
        return [weight for variable in variables for weight in self._addends.get(id(variable), [variable])]

    def _backend_update_step(
        self, gradients: Sequence[Tensor], variables: Sequence[keras.Variable], learning_rate: Tensor
    ) -> None:
        rate, decay = ops.convert_to_tensor(learning_rate), self._options["weight_decay"]
        weights = self._list_type(self._weights(variables), self)
        slopes = self._list_type(self._for_weights(gradients, variables), self)
        if self._clip_norm:
            slopes *= ops.minimum(self._clip_norm / (slopes.norm() + CLIP_EPSILON), 1.0)
        if self._options["maximize"]:
            slopes *= -1.0
        if decay and not self._decoupled:
            slopes += weights * decay
        self._update(weights, slopes, rate, decay if self._decoupled else 0)
        for variable in variables:
            if id(variable) in self._addends:
                self.assign(variable, ops.add(*self._addends[id(variable)]))

    def _for_weights(self, gradients: Sequence[Tensor], variables: Sequence[keras.Variable]) -> list[Tensor]:
        """Addends share their sum's gradient, unless it is a tuple of one for each."""
        each: list[Tensor] = []
        for gradient, variable in zip(gradients, variables, strict=True):
            each += gradient if isinstance(gradient, tuple) else [gradient] * len(self._weights([variable]))
        if keras.config.backend() == "tensorflow" and (self._slots or self._clip_norm):
            import tensorflow as tf

            # An embedding's gradient is a list of rows, where a token may repeat and others are missing.
            each = [tf.convert_to_tensor(gradient) for gradient in each]
        return [ops.cast(gradient, "float32") for gradient in each]


class _Adam(_Optimizer):
    def _slot_names(self) -> list[str]:
        return ["mean", "square"] + ["most_square"] * self._options["amsgrad"]

    def _step(self, gradients: TensorList, rate: Tensor) -> Any:
        beta1, beta2 = map(float, self._options["betas"])
        mean, square = self._slot("mean"), self._slot("square")
        mean.approach(gradients, 1 - beta1)
        square.approach(gradients * gradients, 1 - beta2)
        if self._options["amsgrad"]:
            self._slot("most_square").raise_to(square)
            square = self._slot("most_square")
        count = ops.cast(self.iterations + 1, "float32")
        correction = ops.sqrt(1 - beta2**count)
        size = rate * correction / (1 - beta1**count)
        return mean * size / (square.sqrt() + self._options["eps"] * correction)


class _FusedAdam(_Adam):
    def __init__(self, kernel: Callable[..., None], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kernel = kernel

    def _update(self, weights: TensorList, gradients: TensorList, rate: Tensor, decay: float) -> None:
        trained = self._weights(self._trainable_variables)
        # A kernel takes one type for the weight and its moments.
        if self._options["amsgrad"] or any(weight.dtype != "float32" for weight in trained):
            super()._update(weights, gradients, rate, decay)
            return
        if decay:
            weights.descend(weights * (rate * decay))
        beta1, beta2 = map(float, self._options["betas"])
        tensors = (trained, gradients.items, self._slots["mean"], self._slots["square"])
        count = ops.cast(self.iterations + 1, "float32")
        self._kernel(*tensors, count, lr=rate, beta1=beta1, beta2=beta2, eps=self._options["eps"])


class _SGD(_Optimizer):
    def _slot_names(self) -> list[str]:
        return ["velocity"] if self._options["momentum"] else []

    def _step(self, gradients: TensorList, rate: Tensor) -> Any:
        momentum, dampening = self._options["momentum"], self._options["dampening"]
        if not momentum:
            return gradients * rate
        if dampening:
            gradients *= ops.where(ops.equal(self.iterations, 0), 1.0, 1.0 - dampening)
        velocity = self._slot("velocity")
        velocity.accumulate(momentum, gradients)
        return (gradients + velocity * momentum if self._options["nesterov"] else velocity) * rate


class _RMSprop(_Optimizer):
    def _slot_names(self) -> list[str]:
        return (
            ["square"] + ["mean"] * self._options["centered"] + ["velocity"] * bool(self._options["momentum"])
        )

    def _step(self, gradients: TensorList, rate: Tensor) -> Any:
        share = 1.0 - self._options["alpha"]
        variance = self._slot("square")
        variance.approach(gradients * gradients, share)
        if self._options["centered"]:
            mean = self._slot("mean")
            mean.approach(gradients, share)
            variance -= mean * mean
        direction = gradients / (variance.sqrt() + self._options["eps"])
        if self._options["momentum"]:
            self._slot("velocity").accumulate(self._options["momentum"], direction)
            direction = self._slot("velocity")
        return direction * rate


def make_optimizer(
    workload: Json, addends: Addends, list_type: type[TensorList], fused_adam: Callable[..., None] | None
) -> keras.Optimizer:
    kinds = {"adam": _Adam, "adamw": _Adam, "sgd": _SGD, "rmsprop": _RMSprop}
    kind = kinds[optimizer_options(workload)["type"]]
    if fused_adam and kind is _Adam:
        return _FusedAdam(fused_adam, workload, addends, list_type)
    return kind(workload, addends, list_type)
