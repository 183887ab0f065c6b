"""Whether each gradient has the reference's length and direction.

In 16 bits a sound gradient's error can exceed the gradient, so no bound on the error refuses one of zeros.
But most of that error lies across the reference: rounding turns a gradient, and hardly changes its length.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..precisions import Precision
from ..tensors import Array, Tensors
from .agreement import ZERO, Tolerance, gradient_noise, gradient_sizes, rms

# As shares of the reference's length. Halving or doubling a length between the first two takes it outside.
_SHORTEST, _LONGEST, _LEAST_PROJECTION = 0.7, 1.4, -0.2
# Some of the error falls along the reference by chance. The part across it tells how much.
_STANDARD_ERRORS = 6
# Fewer values than the first show too little of their noise, and more than the second are not independent.
_FEW_VALUES, _MOST_VALUES = 16, 100


def length_and_direction_differences(
    actual: Tensors, expected: Tensors, tolerance: Tolerance, precision: Precision, drift: Mapping[str, float]
) -> Iterator[str]:
    """`drift` is how far rounding is known to change a gradient's root mean square."""
    sizes, noise = gradient_sizes(expected), gradient_noise(expected, tolerance)
    largest = max(sizes.values(), default=0)
    for name, size in sizes.items():
        values = expected[name]
        if size <= ZERO * largest or name not in actual or actual[name].shape != values.shape:
            continue
        doubt = max(drift.get(name, 0), noise[name] if values.size < _FEW_VALUES else 0) / size
        # Small values underflow. The peak tells, since most of an embedding's gradient is zeros.
        if precision.activations == "float16":
            doubt = max(doubt, tolerance.cancellation * largest / float(np.abs(values).max()))
        if found := _difference(actual[name], values, noise[name] / size, doubt):
            yield f"{name} {found}"


def _difference(actual: Array, expected: Array, noise: float, doubt: float) -> str | None:
    """All measures are shares of the reference's length. `doubt` widens the bounds."""
    size = rms(expected)
    length = rms(actual) / size
    along = float(np.mean(np.multiply(actual, expected, dtype=np.float64))) / size**2
    across = math.sqrt(max(length**2 - along**2, 0))
    independent = min(max(expected.size - 1, 1), _MOST_VALUES)
    doubt = max(doubt, _STANDARD_ERRORS * across / math.sqrt(independent))

    shortest = max(min(_SHORTEST, 1 - doubt), 0)
    # What is left of terms that cancel is made longer by their noise.
    longest = math.hypot(max(_LONGEST, 1 + doubt), min(noise, across))
    if not shortest <= length <= longest:
        return f"has {length:.3g} times the reference's length (allowed: {shortest:.3g} to {longest:.3g})"
    if along < min(_LEAST_PROJECTION, -doubt):
        return f"points the wrong way: its cosine with the reference is {along / length:.2g}"
    return None
