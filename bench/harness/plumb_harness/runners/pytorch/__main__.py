"""The PyTorch runner."""

from typing import TYPE_CHECKING

from ..serve import serve

if TYPE_CHECKING:
    from ..session import Framework, Launch


def _open(launch: "Launch") -> "Framework":
    from .framework import PyTorch

    return PyTorch(launch)


serve(_open)
