"""What a variant may choose."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    # As `compile` takes it. "auto" is XLA on JAX, XLA on TensorFlow if it has a GPU, and off on PyTorch.
    jit_compile: bool | str = "auto"
    # Sets `steps_per_execution` to the number of batches.
    whole_rounds: bool = False
    # On PyTorch: flushes denormals on the CPU, and has cuDNN time its algorithms.
    tuned_kernels: bool = False
