"""How PyTorch is run. The harness reads this table too, so it must not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Setting:
    channels_last: bool = False
    fused_optimizer: bool = False
    flush_denormal: bool = False
    cudnn_benchmark: bool = False
    # Whether CUDA graphs and torch.compile are tried.
    graphs: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)


_TUNED_CPU = Setting(
    channels_last=True,
    fused_optimizer=True,
    # As Plumb's kernels do.
    flush_denormal=True,
    environment={
        # Otherwise glibc returns each step's memory to the system, and the next step faults it back in.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": "17179869184",
        "MALLOC_ARENA_MAX": "1",
        # Transparent huge pages, which Plumb's arena asks for too.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    },
)
_TUNED_GPU = Setting(channels_last=True, fused_optimizer=True, cudnn_benchmark=True, graphs=True)


def settings(device: str) -> dict[str, Setting]:
    return {"default": Setting(), "tuned": _TUNED_CPU if device == "cpu" else _TUNED_GPU}
