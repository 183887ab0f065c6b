"""PyTorch's state that belongs to the process, and what has to be there before a model is built."""

import gc
from typing import Any

import torch

from ...precisions import PRECISIONS
from ..session import Framework, Job, Launch, Session
from .compiling import require_compiler
from .device import Device
from .layer_session import LayerSession
from .onednn import use_onednn_products
from .options import Options
from .ranks import join_ranks
from .substitutes import substitute
from .user_session import UserSession


class PyTorch(Framework):
    def __init__(self, launch: Launch) -> None:
        self._device, self._precision = Device(launch), launch.precision
        join_ranks(self._device.handle)
        self._has_loaded = False
        self.threads, self.versions = self._device.threads, self._device.versions

    def load(self, job: Job) -> Session[Any]:
        options = Options(**job.options)
        if options.compile_mode:
            require_compiler(self._device.handle)
        if self._has_loaded:
            self._forget_last_model()
        self._has_loaded = True
        self._device.tune(options.flush_denormal, options.cudnn_benchmark)
        torch.manual_seed(0)
        kind = UserSession if "graph" in job.workload else LayerSession
        precision = PRECISIONS["fp32"] if options.as_float32 else self._precision
        session = kind(job, options, self._device, precision)
        # After any model file has run, since it may set the products' precision too.
        use_onednn_products(options.onednn_products)
        # The gate can turn only PyTorch's own dropout off.
        substitute(options.rand_dropout and job.workload.get("random_ops", True), options.aten_max_pool)
        return session

    def _forget_last_model(self) -> None:
        # Otherwise a second model's shapes would be compiled as dynamic, and a ninth not compiled at all.
        torch.compiler.reset()
        substitute(rand_dropout=False, aten_max_pool=False)
        gc.collect()
        self._device.reset_peak()
