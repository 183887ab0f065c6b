"""Tensors as they travel between stacks: NumPy arrays under PyTorch's names, in PyTorch's layouts."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]
