"""Finds what a binary cross-entropy is given, which no longer shows once PyTorch has decomposed it."""

import dataclasses
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from ..errors import UsageError
from ..protocol import Json

_LOSSES = {"binary_cross_entropy_with_logits": "logit", "binary_cross_entropy": "probability"}
_CASTS = ("to", "_to_copy", "type_as")
_VIEWS = (
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("transpose", "permute", "t", "expand", "expand_as", "contiguous", "clone", "alias", "detach"),
)
_COMPARISONS = ("eq", "ne", "gt", "ge", "lt", "le")


def _op(node: Node) -> str:
    return node.target._opname if isinstance(node.target, torch._ops.OpOverload) else ""


def _origin(node: Any) -> Node:
    """The tensor that it is a view or a cast of, with the same values."""
    while _op(node) in (*_VIEWS, *_CASTS):
        source = node.args[0]
        if source.meta["val"].is_floating_point() and not node.meta["val"].is_floating_point():
            break
        node = source
    found: Node = node
    return found


def _is_sigmoid_of(node: Node, logits: Node) -> bool:
    return _op(node) == "sigmoid" and _origin(node.args[0]) is logits


def _output_kind(output: Node, loss: Node) -> str | None:
    scores, kind = _origin(loss.args[0]), _LOSSES[_op(loss)]
    if scores is output:
        return kind
    if kind == "probability":
        return "logit" if _is_sigmoid_of(scores, output) else None
    return "probability" if _is_sigmoid_of(output, scores) else None


@dataclasses.dataclass(frozen=True)
class Probability:
    """A tensor of the batch that is the target of a binary cross-entropy."""

    # Whether the model's output is its "logit" or its "probability", if either.
    output: str | None
    # Then the loss may mask some values, such as -1 for a label that is not known.
    is_compared: bool

    def keys(self, name: str, example: torch.Tensor, is_target: bool) -> Json:
        """For its entry in the graph file. Raises UsageError for an example that is no probability."""
        if ((example < 0) | (example > 1)).any():
            if self.is_compared:
                return {}
            raise UsageError(
                f"binary cross-entropy needs {name} to be from 0 to 1, but the example is from "
                f"{example.min():.4g} to {example.max():.4g}; give one such as torch.rand makes"
            )
        keys: Json = {"probability": True} | ({} if example.is_floating_point() else {"limit": 2})
        return keys | ({"output": self.output} if is_target and self.output else {})


def probabilities(program: ExportedProgram) -> dict[int, Probability]:
    """By their places in the batch."""
    nodes, names = program.graph.nodes, list(program.graph_signature.user_inputs)
    output = _origin(next(node for node in nodes if node.name == program.graph_signature.user_outputs[0]))
    compared = {_origin(node.args[0]) for node in nodes if _op(node) in _COMPARISONS}
    found: dict[int, Probability] = {}
    for loss in nodes:
        if _op(loss) in _LOSSES and (target := _origin(loss.args[1])).name in names:
            place = names.index(target.name)
            if place not in found or found[place].output is None:
                found[place] = Probability(_output_kind(output, loss), target in compared)
    return found
