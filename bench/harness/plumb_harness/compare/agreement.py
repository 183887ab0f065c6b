"""Whether the tensors of some exact steps agree with the float64 reference's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..protocol import GRADIENT
from ..tensors import Array, Tensors

# A gradient under this share of the largest is zero but for float64's rounding.
ZERO = 1e-10


@dataclass(frozen=True)
class Tolerance:
    """Bounds on a tensor's root-mean-square error, as shares of the reference's root mean square."""

    output: float
    gradient: float
    loss: float
    # Added to each gradient's bound, as a share of the largest: a small one may be the rest of large terms.
    cancellation: float
    # Or to a bias's, as a share of its weight's gradient. That sums the same terms, each times an input,
    # so it shows how large they are when the bias's sum cancels.
    bias_cancellation: float = 0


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


def gradient_sizes(tensors: Tensors) -> dict[str, float]:
    return {name: rms(values) for name, values in tensors.items() if name.startswith(GRADIENT)}


def gradient_noise(expected: Tensors, tolerance: Tolerance) -> dict[str, float]:
    """The error that each gradient is allowed, however small it is."""
    sizes = gradient_sizes(expected)
    largest = max(sizes.values(), default=0)

    def noise(name: str) -> float:
        # One that is zero, as of a bias before batch norm, has no size to go by.
        if sizes[name] < ZERO * largest:
            return tolerance.gradient * largest
        layer, _, role = name.rpartition(".")
        terms = sizes.get(f"{layer}.{role.replace('bias', 'weight')}", 0) if "bias" in role else 0
        return max(tolerance.cancellation * largest, tolerance.bias_cancellation * terms)

    return {name: noise(name) for name in sizes}


def differences(actual: Tensors, expected: Tensors, tolerance: Tolerance) -> Iterator[str]:
    """Goes through the output, the gradients and the losses, in that order."""
    noise = gradient_noise(expected, tolerance)
    bounds = {
        "output": tolerance.output * rms(expected["output"]),
        **{name: tolerance.gradient * size + noise[name] for name, size in gradient_sizes(expected).items()},
        "loss": tolerance.loss * rms(expected["loss"]),
    }
    for name, bound in bounds.items():
        if found := difference(name, actual, expected[name], bound):
            yield found


def statistic_size(name: str, tensors: Tensors) -> float:
    """A running mean may cancel to nothing, which leaves the spread of the values as its scale."""
    variance = tensors.get(name.removesuffix("mean") + "var") if name.endswith("running_mean") else None
    return max(rms(tensors[name]), 0 if variance is None else 0.1 * rms(np.sqrt(variance)))


def statistics_differences(
    actual: Tensors, expected: Tensors, tolerance: Tolerance, with_variance: bool
) -> Iterator[str]:
    """Goes through batch norm's running statistics."""
    for name, values in expected.items():
        if name.endswith(".running_mean") or (with_variance and name.endswith(".running_var")):
            bound = tolerance.output * statistic_size(name, expected)
            if found := difference(name, actual, values, bound):
                yield found


def dead_layers(tensors: Tensors) -> list[str]:
    """The layers that no gradient reaches. Those would agree with anything."""
    alive: dict[str, bool] = {}
    for name, values in tensors.items():
        if name.startswith(GRADIENT):
            layer = name.removeprefix(GRADIENT).rpartition(".")[0]
            alive[layer] = alive.get(layer, False) or bool(values.any())
    return [layer for layer, reached in alive.items() if not reached]
