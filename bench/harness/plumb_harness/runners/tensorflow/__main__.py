"""The runner of the `tensorflow` stack."""

from typing import TYPE_CHECKING

from ..serve import serve

if TYPE_CHECKING:
    from ..session import Framework, Launch


def _open(launch: "Launch") -> "Framework":
    from .session import TensorFlow

    return TensorFlow(launch)


serve(_open)
