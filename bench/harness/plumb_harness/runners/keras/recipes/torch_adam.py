"""Keras takes a dozen passes over the weights for Adam's update, where PyTorch has one kernel."""

from typing import Any

import torch


def fused_adam(weights: Any, gradients: Any, means: Any, squares: Any, count: Any, **settings: Any) -> None:
    """The settings are lr, beta1, beta2 and eps."""
    weights, means, squares = ([v.value for v in variables] for variables in (weights, means, squares))
    gradients, counts = [gradient.contiguous() for gradient in gradients], [count] * len(weights)
    plain: Any = {"weight_decay": 0.0, "amsgrad": False, "maximize": False}
    torch._fused_adam_(weights, gradients, means, squares, [], counts, **settings, **plain)
