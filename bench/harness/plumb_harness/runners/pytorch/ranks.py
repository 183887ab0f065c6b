"""DistributedDataParallel, for a runner that is one of several ranks."""

import os

import torch
from torch import distributed, nn

from ...tensors import Tensors
from .options import Options


def join_ranks(device: torch.device) -> None:
    """If runners/ranks/ started this process."""
    if file := os.environ.get("PLUMB_RENDEZVOUS"):
        # The ranks are all on this machine.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, f"file://{file}", rank=rank, world_size=ranks)


def across_ranks(model: nn.Module, options: Options) -> nn.Module:
    if not distributed.is_initialized():
        return model
    lean = options.lean_ddp
    return nn.parallel.DistributedDataParallel(
        model, broadcast_buffers=not lean, gradient_as_bucket_view=lean, static_graph=lean
    )


def own_rows(batch: Tensors) -> Tensors:
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    rows = len(batch["input"])
    return {
        name: all_rows[rows * rank // ranks : rows * (rank + 1) // ranks] for name, all_rows in batch.items()
    }
