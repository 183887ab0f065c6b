"""Keras's state that belongs to the process."""

from importlib import import_module
from typing import Any

import keras

from ...precisions import Precision
from ..session import Framework, Job
from .options import read_options
from .session import KerasSession


class Keras(Framework):
    def __init__(self, device: Any, precision: Precision) -> None:
        self._backend = import_module(f".backends.{keras.config.backend()}", __package__)
        self._device, self._precision = device, precision
        self.threads = self._device.threads
        self.versions = {"keras": keras.__version__, **self._device.versions}

    def load(self, job: Job) -> KerasSession:
        keras.utils.clear_session()
        precision = self._precision
        keras.config.set_dtype_policy(("mixed_" if precision.mixed else "") + precision.activations)
        options = read_options(job.options)
        return KerasSession(job, options, precision, self._backend.Driver(self._device, options))
