"""JAX with Flax and Optax."""

import flax
import jax
import optax

from ..session import Framework, Job, Launch
from .device import Device
from .session import JaxSession


class Jax(Framework):
    def __init__(self, launch: Launch) -> None:
        self._device, self._precision = Device(launch), launch.precision
        self.threads = self._device.threads
        self.versions = self._device.versions | {lib.__name__: lib.__version__ for lib in (flax, optax)}

    def load(self, job: Job) -> JaxSession:
        jax.clear_caches()
        return JaxSession(job, self._device, self._precision)
