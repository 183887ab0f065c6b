"""The loss and accuracy of a model's outputs, worked out by the same code for every framework."""

import numpy as np

from ..tensors import Array


def scores(outputs: Array, targets: Array) -> tuple[float, float | None]:
    """The mean loss and, where the targets are classes, the accuracy. The loss need not be finite."""
    values = outputs.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        if targets.dtype.kind == "f":
            return float(np.square(values - targets).mean()), None
        shifted = values - values.max(axis=-1, keepdims=True)
        chosen = np.take_along_axis(shifted, targets[..., None], axis=-1)[..., 0]
        loss = np.log(np.exp(shifted).sum(axis=-1)) - chosen
    return float(loss.mean()), float((values.argmax(axis=-1) == targets).mean())
