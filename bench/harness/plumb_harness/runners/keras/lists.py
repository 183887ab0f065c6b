"""Arithmetic on a list of tensors at once, so that an optimiser's formula is written once for all back ends.

It maps to the ops that Keras's own optimisers use: foreach kernels on PyTorch, and keras.ops elsewhere.
"""

from collections.abc import Callable, Iterable
from typing import Any

import keras
from keras import ops


class TensorList:
    """An operand is another such list, a number or a scalar tensor. The last four methods set variables."""

    def __init__(self, items: Iterable[Any], optimizer: keras.Optimizer) -> None:
        self.items, self._optimizer = list(items), optimizer

    def __add__(self, other: Any) -> "TensorList":
        return self._map(ops.add, other)

    def __sub__(self, other: Any) -> "TensorList":
        return self._map(ops.subtract, other)

    def __mul__(self, other: Any) -> "TensorList":
        return self._map(ops.multiply, other)

    def __truediv__(self, other: Any) -> "TensorList":
        return self._map(ops.divide, other)

    def sqrt(self) -> "TensorList":
        return self._like(map(ops.sqrt, self.items))

    def norm(self) -> Any:
        """Of all the tensors together."""
        return ops.sqrt(ops.sum(ops.stack([ops.sum(ops.square(item)) for item in self.items])))

    def approach(self, target: "TensorList", share: float) -> None:
        self._map(self._optimizer.assign_add, (target - self) * share)

    def accumulate(self, decay: float, increment: "TensorList") -> None:
        self._map(self._optimizer.assign, self * decay + increment)

    def raise_to(self, floor: "TensorList") -> None:
        self._map(self._optimizer.assign, self._map(ops.maximum, floor))

    def descend(self, step: "TensorList") -> None:
        self._map(self._optimizer.assign_sub, step)

    def _like(self, items: Iterable[Any]) -> "TensorList":
        return type(self)(items, self._optimizer)

    def _map(self, op: Callable[[Any, Any], Any], other: Any) -> "TensorList":
        others = other.items if isinstance(other, TensorList) else [other] * len(self.items)
        return self._like(map(op, self.items, others))
