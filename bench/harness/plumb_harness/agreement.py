"""Whether the tensors of some exact steps agree with the float64 reference's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .batches import Array, Tensors

GRADIENT = "grad."


@dataclass(frozen=True)
class Tolerance:
    """Bounds on a tensor's root-mean-square error, as shares of the reference's root mean square."""

    output: float
    gradient: float
    loss: float
    # Added to each gradient's bound, as a share of the largest gradient. One that cancels to zero, like that
    # of a bias before batch norm, is all rounding error.
    cancellation: float


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def difference(name: str, actual: Tensors, expected: Array, bound: float) -> str | None:
    """Says how the tensor `name` is wrong, if it is. `bound` is absolute."""
    if name not in actual:
        return f"{name} is missing"
    if actual[name].shape != expected.shape:
        return f"{name} has shape {list(actual[name].shape)}, not {list(expected.shape)}"
    error = rms(actual[name] - expected)
    if error <= bound:
        return None
    return f"{name} is off by {error:.2g} (allowed: {bound:.2g}) on values of about {rms(expected):.2g}"


def differences(actual: Tensors, expected: Tensors, tolerance: Tolerance) -> Iterator[str]:
    """Goes through the output, the gradients and the losses, in that order."""
    gradients = {name: rms(values) for name, values in expected.items() if name.startswith(GRADIENT)}
    noise = tolerance.cancellation * max(gradients.values(), default=0)
    bounds = {
        "output": tolerance.output * rms(expected["output"]),
        **{name: tolerance.gradient * size + noise for name, size in gradients.items()},
        "loss": tolerance.loss * rms(expected["loss"]),
    }
    for name, bound in bounds.items():
        if found := difference(name, actual, expected[name], bound):
            yield found


def dead_layers(tensors: Tensors) -> list[str]:
    """The layers that no gradient reaches. Those would agree with anything."""
    alive: dict[str, bool] = {}
    for name, values in tensors.items():
        if name.startswith(GRADIENT):
            layer = name.removeprefix(GRADIENT).rpartition(".")[0]
            alive[layer] = alive.get(layer, False) or bool(values.any())
    return [layer for layer, reached in alive.items() if not reached]
