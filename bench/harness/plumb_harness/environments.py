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
PLUMB_STACKS = ("plumb", "plumb-library")
STACKS = (*PLUMB_STACKS, *ENVIRONMENT_OF)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plumb"


def interpreter(environment: str) -> Path:
    """It may not exist."""
    return cache_folder() / environment / "bin/python"
