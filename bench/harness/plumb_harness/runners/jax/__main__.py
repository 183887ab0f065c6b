"""The JAX runner."""

import os
from typing import TYPE_CHECKING

from ..serve import serve

if TYPE_CHECKING:
    from ..session import Framework, Launch


def _open(launch: "Launch") -> "Framework":
    # The size of XLA's thread pool.
    os.environ["PJRT_NPROC"] = str(launch.threads)
    # Otherwise JAX takes three quarters of a GPU that the other stacks need too.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    from .framework import Jax

    return Jax(launch)


serve(_open)
