"""PyTorch's state that belongs to the process, and what has to be there before a model is built."""

import gc

import torch

from ..session import Framework, Job, Launch
from .compiling import require_compiler
from .device import Device
from .options import Options
from .ranks import join_ranks
from .session import PyTorchSession


class PyTorch(Framework):
    def __init__(self, launch: Launch) -> None:
        self._device, self._precision = Device(launch), launch.precision
        join_ranks(self._device.handle)
        self._has_loaded = False
        self.threads, self.versions = self._device.threads, self._device.versions

    def load(self, job: Job) -> PyTorchSession:
        options = Options(**job.options)
        if options.compile_mode:
            require_compiler(self._device.handle)
        if self._has_loaded:
            self._forget_last_model()
        self._has_loaded = True
        self._device.tune(options.flush_denormal, options.cudnn_benchmark)
        torch.manual_seed(0)
        return PyTorchSession(job, options, self._device, self._precision)

    def _forget_last_model(self) -> None:
        # Otherwise a second model's shapes would be compiled as dynamic, and a ninth not compiled at all.
        torch.compiler.reset()
        gc.collect()
        self._device.reset_peak()
