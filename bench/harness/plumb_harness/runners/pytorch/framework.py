"""PyTorch's state that belongs to the process, and what has to be there before a model is built."""

import gc

import torch

from ...errors import UnavailableError
from ..session import Framework, Job, Launch
from .compiling import require_compiler
from .options import Options
from .session import PyTorchSession


def _open_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        present = (device.index or 0) < torch.get_device_module(device).device_count()
    except RuntimeError:
        present = False
    if not present:
        raise UnavailableError(f"torch {torch.__version__} sees no device {name}")
    if device.index:
        torch.get_device_module(device).set_device(device.index)
    return device


class PyTorch(Framework):
    def __init__(self, launch: Launch) -> None:
        self._device, self._precision = _open_device(launch.device), launch.precision
        self._has_loaded = False
        torch.set_num_threads(launch.threads)
        # Left alone, PyTorch uses TF32 in convolutions and recurrent layers but not in matrix products.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = launch.precision.tf32
        self.threads = torch.get_num_threads()
        self.versions = {"torch": torch.__version__}
        if self._device.type == "cuda":
            self.versions["torch's cuDNN"] = str(torch.backends.cudnn.version())  # type: ignore[no-untyped-call]

    def load(self, job: Job) -> PyTorchSession:
        options = Options(**job.options)
        if options.compile_mode:
            require_compiler(self._device)
        if self._has_loaded:
            self._forget_last_model()
        self._has_loaded = True
        # Before any parallel work: this sets only our thread's mode, which the pool inherits as it starts.
        torch.set_flush_denormal(options.flush_denormal)
        torch.backends.cudnn.benchmark = options.cudnn_benchmark
        torch.manual_seed(0)
        return PyTorchSession(job, options, self._device, self._precision)

    def _forget_last_model(self) -> None:
        # Otherwise a second model's shapes would be compiled as dynamic, and a ninth not compiled at all.
        torch.compiler.reset()
        gc.collect()
        if self._device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
