"""Sets JAX up for a launch, for every stack that runs on it."""

import os
from pathlib import Path
from typing import Any

import jax
import jaxlib

from ...errors import UnavailableError
from ..session import Launch


def _open_device(name: str) -> Any:
    platform, _, number = name.partition(":")
    index = int(number or 0)
    # JAX would start every device that it finds.
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    elif platform == "cuda":
        jax.config.update("jax_cuda_visible_devices", str(index))
        index = 0
    try:
        return jax.local_devices(backend=platform)[index]
    except (RuntimeError, IndexError) as error:
        raise UnavailableError(f"jax {jax.__version__} has no device {name} ({error})") from None


def _cache_code_in(folder: str | None) -> None:
    """With no folder there is no cache, since the user's own would hide the time that compiling takes."""
    jax.config.update("jax_enable_compilation_cache", bool(folder))
    if folder:
        jax.config.update("jax_compilation_cache_dir", str(Path(folder, "jax")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


class Device:
    """Make one before JAX makes any array."""

    def __init__(self, launch: Launch) -> None:
        # The size of XLA's thread pool.
        os.environ["PJRT_NPROC"] = str(launch.threads)
        # Otherwise JAX takes three quarters of a GPU that the other stacks need too.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self.threads = launch.threads
        self.versions = {module.__name__: module.__version__ for module in (jax, jaxlib)}
        self.handle = _open_device(launch.device)
        jax.config.update("jax_default_device", self.handle)
        _cache_code_in(os.environ.get("PLUMB_COMPILE_CACHE"))
        # Left alone, float32 products round their operands to TF32 on a GPU, and to bfloat16 on a TPU.
        if launch.device != "cpu" and launch.precision.activations == "float32":
            products = "tensorfloat32" if launch.precision.tf32 else "highest"
            jax.config.update("jax_default_matmul_precision", products)

    def wait(self, result: jax.Array) -> None:
        # A device runs its programs in order, and a program's results, the new state too, are ready together.
        result.block_until_ready()

    def peak_bytes(self) -> int | None:
        peak: int | None = (self.handle.memory_stats() or {}).get("peak_bytes_in_use")
        return peak
