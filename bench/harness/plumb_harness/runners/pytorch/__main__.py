"""The PyTorch runner."""

import os
from typing import TYPE_CHECKING

from ..serve import serve

if TYPE_CHECKING:
    from ..session import Framework, Launch


def _open(launch: "Launch") -> "Framework":
    # NVIDIA's containers set it, and it turns TF32 on whatever a program asks for.
    os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)
    from .framework import PyTorch

    return PyTorch(launch)


serve(_open)
