"""What a variant's options can ask of the runner. With none, it is PyTorch out of the box."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    channels_last: bool = False
    fused_optimizer: bool = False
    flush_denormal: bool = False
    # Whether float32 matrix products go to oneDNN, and not to MKL.
    onednn_products: bool = False
    # These two are in substitutes.py.
    rand_dropout: bool = False
    aten_max_pool: bool = False
    # For a list of layers: max pooling goes before a ReLU that it follows, which gives the same values.
    relu_after_pool: bool = False
    cudnn_benchmark: bool = False
    # Whether a whole step, with its update, is captured and replayed.
    cuda_graph: bool = False
    # One of torch.compile's modes, or None for eager.
    compile_mode: str | None = None
    # Each adds the options of that mode, so that a variant without it is still compiled.
    reduce_overhead: bool = False
    max_autotune: bool = False
    # Whether the loss is compiled along with the model.
    compile_loss: bool = False
    # See masks.py.
    recompute_masks: bool = False
    # For inference alone. The first is Inductor's, and the others are in inference.py.
    freezing: bool = False
    fold_batch_norm: bool = False
    prepack: bool = False
    # For several ranks: a static graph, gradients kept in their buckets, and no broadcast of buffers.
    lean_ddp: bool = False
    # For the gate, which has its float64 reference also show what float32's rounding does to a user's module.
    as_float32: bool = False
