"""A model whose train step, which stays Keras's own, also logs its output and gradients."""

from collections.abc import Iterable
from typing import Any

import keras

from .driver import Logs, Tensor


class _Tap:
    """Stands before an optimiser and keeps the gradients. Each back end calls another of these methods."""

    def __init__(self, optimizer: keras.Optimizer) -> None:
        self._optimizer = optimizer
        self.gradients: list[Tensor] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def apply(self, gradients: Iterable[Tensor], variables: Iterable[keras.Variable]) -> None:
        self.gradients = list(gradients)
        self._optimizer.apply(self.gradients, list(variables))

    def apply_gradients(self, pairs: Iterable[tuple[Tensor, keras.Variable]]) -> None:
        self.apply(*zip(*pairs, strict=True))

    def stateless_apply(self, state: list[Tensor], gradients: list[Tensor], weights: list[Tensor]) -> Any:
        self.gradients = gradients
        return self._optimizer.stateless_apply(state, gradients, weights)


class ObservedModel(keras.Model):
    def compile(self, **options: Any) -> None:
        super().compile(**options)
        self.optimizer: Any = _Tap(self.optimizer)

    def compute_metrics(self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Logs:
        """Every back end ends its train step with this. The gradients are still scaled."""
        logs = super().compute_metrics(x, y, y_pred, sample_weight)
        return {**logs, "output": y_pred, "gradients": self.optimizer.gradients}
