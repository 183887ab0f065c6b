"""The JAX runner."""

from typing import TYPE_CHECKING

from ..serve import serve

if TYPE_CHECKING:
    from ..session import Framework, Launch


def _open(launch: "Launch") -> "Framework":
    from .framework import Jax

    return Jax(launch)


serve(_open)
