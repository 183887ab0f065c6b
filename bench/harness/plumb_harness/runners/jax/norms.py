"""Layer norm with its gradient written out. The one that JAX derives makes several more passes."""

import jax
from jax import lax


def _forward(x: jax.Array, eps: float) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    centered = x - x.mean(-1, keepdims=True)
    inverse_std = lax.rsqrt((centered * centered).mean(-1, keepdims=True) + eps)
    return centered * inverse_std, (centered * inverse_std, inverse_std)


def _backward(_: float, kept: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array]:
    y, inverse_std = kept
    return ((dy - dy.mean(-1, keepdims=True) - y * (dy * y).mean(-1, keepdims=True)) * inverse_std,)


normalize_rows = jax.custom_vjp(lambda x, eps: _forward(x, eps)[0], nondiff_argnums=(1,))
normalize_rows.defvjp(_forward, _backward)
