"""Keras takes a dozen passes over the weights for Adam's update, where TensorFlow has one kernel."""

from typing import Any

import tensorflow as tf


def fused_adam(weights: Any, gradients: Any, means: Any, squares: Any, count: Any, **settings: Any) -> None:
    """The settings are lr, beta1, beta2 and eps."""
    settings |= {f"{beta}_power": settings[beta] ** count for beta in ("beta1", "beta2")}
    # The kernel adds it before correcting the bias.
    settings["epsilon"] = settings.pop("eps") * tf.sqrt(1 - settings["beta2_power"])
    for gradient, *variables in zip(gradients, weights, means, squares, strict=True):
        var, m, v = (variable.value.handle for variable in variables)
        tf.raw_ops.ResourceApplyAdam(var=var, m=m, v=v, grad=gradient, **settings)
