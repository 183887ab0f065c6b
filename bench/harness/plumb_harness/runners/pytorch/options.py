"""What a variant's options can ask of the runner. With none, it is PyTorch out of the box."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    channels_last: bool = False
    fused_optimizer: bool = False
    flush_denormal: bool = False
    cudnn_benchmark: bool = False
    # Whether a whole step, with its update, is captured and replayed.
    cuda_graph: bool = False
    # One of torch.compile's modes, or None for eager.
    compile_mode: str | None = None
    # Whether the loss is compiled along with the model.
    compile_loss: bool = False
    # For several ranks: a static graph, gradients kept in their buckets, and no broadcast of buffers.
    lean_ddp: bool = False
    # For the gate, which has its float64 reference also show what float32's rounding does to a user's module.
    as_float32: bool = False
