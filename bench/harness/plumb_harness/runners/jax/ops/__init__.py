"""The ops of a graph file in JAX. Each takes a Context, and then the arguments that the file gives it."""

from collections.abc import Callable
from typing import Any

from . import arrays, elementwise, images, layers


def _ignoring_context(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arguments: function(*arguments)


OPS: dict[str, Callable[..., Any]] = {
    **{name: _ignoring_context(function) for name, function in (elementwise.OPS | arrays.OPS).items()},
    **images.OPS,
    **layers.OPS,
}
# These take a first operand of rank 4 channels-last.
ON_IMAGES = images.OPS.keys() - {"conv1d"}
# These take any order of axes that their operands share.
ELEMENTWISE = {*elementwise.OPS, "dropout"}
