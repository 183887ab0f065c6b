"""Plumb's own Python environments, which `plumb install` fills and `plumb compare` finds."""

import os
from pathlib import Path

# The harness runs in this one. It also has PyTorch, which is every comparison's reference.
MAIN = "env"

# JAX and TensorFlow pin their own CUDA libraries, NumPy and protobuf, so each lives apart.
ENVIRONMENT_OF = {
    "torch": MAIN,
    "torch-compile": MAIN,
    "jax": "env-jax",
    "tensorflow": "env-tensorflow",
    "keras-tensorflow": "env-tensorflow",
    "keras-torch": MAIN,
    "keras-jax": "env-jax",
}
PLUMB_ALONE = ("plumb", "plumb-library")
STACKS = (*PLUMB_ALONE, *ENVIRONMENT_OF)
# What --ranks makes of the stacks that it applies to.
ON_RANKS = {"plumb": "plumb-mpi", "torch": "torch-ddp"}
PLUMB_STACKS = (*PLUMB_ALONE, ON_RANKS["plumb"])


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plumb"


def interpreter(environment: str) -> Path:
    """It may not exist."""
    return cache_folder() / environment / "bin/python"
