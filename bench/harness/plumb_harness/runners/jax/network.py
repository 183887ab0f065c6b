"""What the `jax` stack needs of a model, whether it is a list of layers or an imported graph."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import jax

from ...protocol import Json
from ...tensors import Array, Tensors

Arrays = dict[str, jax.Array]


class Network(ABC):
    """Its state is the parameters that are trained, and the other tensors, such as running statistics."""

    description: str
    departures: Mapping[str, str]
    # The workload's parameter groups, each with the full names of its parameters.
    groups: list[Json]

    @abstractmethod
    def state_from(self, weights: Tensors) -> tuple[Tensors, Tensors]:
        """Both parts, in this model's layouts and types."""

    @abstractmethod
    def from_pytorch(self, tensors: Tensors) -> Tensors:
        """Weights or gradients."""

    @abstractmethod
    def to_pytorch(self, tensors: Tensors) -> Tensors:
        """The reverse."""

    @abstractmethod
    def batch_from(self, batch: Tensors) -> Tensors:
        """In this model's layout and types."""

    @abstractmethod
    def output_to_pytorch(self, output: Array) -> Array:
        """In PyTorch's layout."""

    @abstractmethod
    def predict(self, tensors: Arrays, batch: Arrays) -> jax.Array:
        """A forward pass in evaluation mode."""

    @abstractmethod
    def loss(self, tensors: Arrays, batch: Arrays, key: Any) -> tuple[jax.Array, tuple[jax.Array, Arrays]]:
        """A forward pass in training mode. With the loss come the output, and the tensors that it changed."""
