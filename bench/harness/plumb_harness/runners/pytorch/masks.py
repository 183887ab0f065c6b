"""Keeps Inductor from saving boolean masks for the backward pass."""

import torch
from torch import fx
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.utils.checkpoint import CheckpointPolicy


class RecomputeMasks(CustomGraphPass):
    """Its CPU kernels store and load such a mask one value at a time, with a branch on each."""

    def __call__(self, graph: fx.Graph) -> None:
        for node in graph.nodes:
            is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
            if is_pointwise and getattr(node.meta.get("val"), "dtype", None) == torch.bool:
                node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE

    def uuid(self) -> bytes:
        return get_hash_for_files((__file__,))
