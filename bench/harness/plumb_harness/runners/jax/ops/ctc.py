"""The CTC loss, as a scan over the frames."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .context import Context, wide

# Stands for the logarithm of 0, whose gradient would be NaN.
_NEVER = -1e30


def _likelihood(scores: jax.Array, labels: jax.Array, frames: Any, count: Any, blank: int) -> jax.Array:
    """Its logarithm, for one row. Optax's loss has a floor, and no infinity for a target that is too long."""
    classes = jnp.full(2 * len(labels) + 1, blank).at[1::2].set(labels)
    places = jnp.arange(len(classes))
    classes = jnp.where(places <= 2 * count, classes, blank)
    may_skip = classes != jnp.roll(classes, 2)

    def step(paths: jax.Array, frame: Any) -> Any:
        counts, emitted = frame
        padded = jnp.pad(paths, (2, 0), constant_values=_NEVER)
        ways = jnp.stack([paths, padded[1:-1], jnp.where(may_skip, padded[:-2], _NEVER)])
        longer = jnp.where(places <= 2 * count, jax.nn.logsumexp(ways, axis=0) + emitted, _NEVER)
        # Kept near 0, where float32 is finest.
        shift = lax.stop_gradient(longer.max())
        return jnp.where(counts, jnp.maximum(longer - shift, _NEVER), paths), jnp.where(counts, shift, 0)

    emitted = jnp.maximum(scores[:, classes], _NEVER)
    paths, shifts = lax.scan(
        step, jnp.where(places == 0, 0, _NEVER), (jnp.arange(len(scores)) < frames, emitted)
    )
    ends = (places == 2 * count) | (places == 2 * count - 1)
    return jax.nn.logsumexp(jnp.where(ends, paths, _NEVER)) + shifts.sum()


def ctc_loss(
    _: Context, log_probs: jax.Array, labels: jax.Array, frames: Any, counts: Any, options: list[Any]
) -> jax.Array:
    blank, reduction, zero_infinity = options
    scores = wide(log_probs)
    losses = -jax.vmap(_likelihood, (1, 0, 0, 0, None))(scores, labels, frames, counts, blank)
    # PyTorch's gradient is that by the logits, which has this term too.
    totals = jnp.where(jnp.arange(len(scores))[:, None] < frames, jnp.exp(scores).sum(-1), 0).sum(0)
    losses += totals - lax.stop_gradient(totals)
    losses = jnp.where(losses > -_NEVER / 2, 0 if zero_infinity else jnp.inf, losses)
    if reduction == "mean":
        return (losses / jnp.maximum(counts, 1)).mean()
    return losses.sum() if reduction == "sum" else losses
