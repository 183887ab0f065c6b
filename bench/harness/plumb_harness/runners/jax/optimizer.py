"""A workload's clipping, optimiser and schedule, as a chain of Optax's transformations."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import optax

from ...protocol import Json
from ..optimizers import CLIP_EPSILON, optimizer_options
from ..schedules import rate_factor


def make_optimizer(workload: Json, groups: list[Json]) -> optax.GradientTransformation:
    """Every part of its state starts as zeros. A parameter in none of the groups gets the plain options."""
    options = optimizer_options(workload)
    chains = {
        index: optax.chain(*_links(_group_options(options, group), workload.get("schedule")))
        for index, group in enumerate([{}, *groups])
    }
    labels = {name: index for index, group in enumerate(groups, 1) for name in group["parameters"]}
    update = (
        optax.multi_transform(chains, lambda weights: {name: labels.get(name, 0) for name in weights})
        if groups
        else chains[0]
    )
    return optax.chain(_clip(limit), update) if (limit := workload.get("clip_norm")) else update


def _group_options(options: Json, group: Json) -> Json:
    decay = {} if group.get("weight_decay") is None else {"weight_decay": group["weight_decay"]}
    return {**options, **decay, "lr": options["lr"] * group.get("lr_scale", 1)}


def _links(options: Json, schedule: Json | None) -> Iterator[optax.GradientTransformation]:
    decay = [optax.add_decayed_weights(options["weight_decay"])] if options["weight_decay"] else []
    if options["maximize"]:
        yield optax.scale(-1)
    yield from (
        [*_direction(options), *decay] if options["type"] == "adamw" else [*decay, *_direction(options)]
    )

    if schedule:
        yield optax.scale_by_learning_rate(
            lambda count: options["lr"] * rate_factor(schedule, count.astype(jnp.float32), jnp)
        )
    else:
        yield optax.scale_by_learning_rate(options["lr"])


def _direction(options: Json) -> Iterator[optax.GradientTransformation]:
    if options["type"] in ("adam", "adamw"):
        scale = _scale_by_amsgrad if options["amsgrad"] else optax.scale_by_adam
        b1, b2 = map(float, options["betas"])
        yield scale(b1, b2, options["eps"])
    elif options["type"] == "rmsprop":
        scale = optax.scale_by_stddev if options["centered"] else optax.scale_by_rms
        yield scale(options["alpha"], options["eps"], eps_in_sqrt=False)

    if options.get("momentum"):
        if dampening := options.get("dampening"):
            # PyTorch's momentum starts as the whole of the first gradient.
            yield optax.scale_by_schedule(lambda count: jnp.where(count == 0, 1.0, 1.0 - dampening))
        yield optax.trace(options["momentum"], options.get("nesterov", False))


def _clip(limit: float) -> optax.GradientTransformation:
    """Optax's own has no epsilon."""

    def clip(gradients: Any, _: Any) -> Any:
        norm = jnp.sqrt(sum(jnp.square(gradient).sum() for gradient in jax.tree.leaves(gradients)))
        factor = jnp.minimum(limit / (norm + CLIP_EPSILON), 1)
        return jax.tree.map(lambda gradient: factor * gradient, gradients)

    return optax.stateless(clip)


def _scale_by_amsgrad(b1: float, b2: float, eps: float) -> optax.GradientTransformation:
    """Optax corrects the second moment's bias before it takes the maximum, and PyTorch after."""
    amsgrad = optax.scale_by_amsgrad(b1, b2, eps, bias_correction_nu=False)

    def update(gradients: Any, state: Any, _: Any = None) -> tuple[Any, Any]:
        _, state = amsgrad.update(gradients, state)
        mean = optax.tree.bias_correction(state.mu, b1, state.count)
        square = optax.tree.bias_correction(state.nu_max, b2, state.count)
        return jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + eps), mean, square), state

    return optax.GradientTransformation(amsgrad.init, update)
