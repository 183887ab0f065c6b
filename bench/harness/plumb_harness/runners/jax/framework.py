"""Sets JAX up for a device and a precision."""

from typing import Any

import flax
import jax
import jaxlib
import optax

from ...errors import UnavailableError
from ..session import Framework, Job, Launch
from .session import JaxSession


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


class Jax(Framework):
    def __init__(self, launch: Launch) -> None:
        self.threads = launch.threads
        self.versions = {module.__name__: module.__version__ for module in (jax, jaxlib, flax, optax)}
        self._device, self._precision = _open_device(launch.device), launch.precision
        # A cache on disk, if the user has one, would hide the time that compiling takes.
        jax.config.update("jax_enable_compilation_cache", False)
        # Left alone, float32 products round their operands to TF32 on a GPU, and to bfloat16 on a TPU.
        if launch.device != "cpu" and launch.precision.activations == "float32":
            products = "tensorfloat32" if launch.precision.tf32 else "highest"
            jax.config.update("jax_default_matmul_precision", products)

    def load(self, job: Job) -> JaxSession:
        jax.clear_caches()
        return JaxSession(job, self._device, self._precision)
