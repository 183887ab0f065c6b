"""A workload's optimiser with PyTorch's defaults, for the frameworks whose own differ."""

from ..protocol import Json

_COMMON = {"lr": 1e-3, "weight_decay": 0, "maximize": False}
_ADAM = {"betas": (0.9, 0.999), "eps": 1e-8, "amsgrad": False}
_DEFAULTS: dict[str, Json] = {
    "adam": _ADAM,
    "adamw": {**_ADAM, "weight_decay": 0.01},
    "sgd": {"momentum": 0, "dampening": 0, "nesterov": False},
    "rmsprop": {"lr": 0.01, "alpha": 0.99, "eps": 1e-8, "momentum": 0, "centered": False},
}
# What clip_grad_norm_ adds to the norm that it divides by.
CLIP_EPSILON = 1e-6


def optimizer_options(workload: Json) -> Json:
    """Its `type`, and every key that the type has."""
    given = workload.get("optimizer", {"type": "adam"})
    return {**_COMMON, **_DEFAULTS[given["type"]], **given}
