"""Sets PyTorch up for a launch, for every stack that runs on it."""

import os

import torch

from ...errors import UnavailableError
from ..session import Launch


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


class Device:
    def __init__(self, launch: Launch) -> None:
        # NVIDIA's containers set it, and it turns TF32 on whatever a program asks for.
        os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)
        self.handle = _open_device(launch.device)
        self._synchronize = torch.get_device_module(self.handle).synchronize
        self._launch = launch
        self.follow_launch()
        self.threads = torch.get_num_threads()
        self.versions = {"torch": str(torch.__version__)}
        if self.handle.type == "cuda":
            self.versions["torch's cuDNN"] = str(torch.backends.cudnn.version())  # type: ignore[no-untyped-call]

    def follow_launch(self) -> None:
        """Again after a model file has run, since it may have set these too."""
        torch.set_num_threads(self._launch.threads)
        # Left alone, PyTorch uses TF32 in convolutions and recurrent layers but not in matrix products.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = self._launch.precision.tf32

    def tune(self, flush_denormal: bool, cudnn_benchmark: bool) -> None:
        # Before any parallel work: this sets only our thread's mode, which the pool inherits as it starts.
        torch.set_flush_denormal(flush_denormal)
        torch.backends.cudnn.benchmark = cudnn_benchmark

    def wait(self, _result: torch.Tensor) -> None:
        self._synchronize()

    def peak_bytes(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self.handle.type == "cuda" else None

    def reset_peak(self) -> None:
        if self.handle.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
