"""Changes to an exported program that must come before PyTorch decomposes it."""

import operator
import re
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..errors import UsageError
from .aten.table import name_of
from .rewrites import detach, index_each_row

_ONLY_THE_SHAPE = re.compile(r"\.new_|_like\.|\.sym_")
_SAME_VALUES = ("unsqueeze", "view", "reshape", "slice", "to", "alias", "clone")


def _is_no_grad(node: Node) -> bool:
    return node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]


def _is_written(node: Node) -> bool:
    """Whether a later call changes it or a view of it."""
    for user in node.users:
        is_view = user.target is operator.getitem
        for argument, given in zip(
            getattr(getattr(user.target, "_schema", None), "arguments", ()), user.args, strict=False
        ):
            if given is node and argument.alias_info:
                if argument.alias_info.is_write:
                    return True
                is_view = True
        if is_view and _is_written(user):
            return True
    return False


def _as_seen_by(node: Node, source: Node) -> Node:
    """The detached tensor, or the placeholder for `source` within a no_grad() block."""
    if not _is_no_grad(node):
        return node
    block: Any
    _, block, *operands = node.args
    inner = getattr(node.graph.owning_module, block.target).graph
    return inner.find_nodes(op="placeholder")[operands.index(source)]


def keep_detachments(program: ExportedProgram) -> None:
    """Decomposing forgets detach() and no_grad(), so both become an op that PyTorch knows nothing of."""
    graph, parameters = program.graph, program.graph_signature.inputs_to_parameters
    has_gradient: set[Node] = set()
    for node in list(graph.nodes):
        sources = [source for source in node.all_input_nodes if source in has_gradient]
        if not _is_no_grad(node) and node.target is not torch.ops.aten.detach.default:
            if node.name in parameters or (sources and not _ONLY_THE_SHAPE.search(str(node.target))):
                has_gradient.add(node)
            continue
        for source in sources:
            if not isinstance(value := source.meta.get("val"), torch.Tensor) or not value.is_floating_point():
                continue
            # That op is a copy, so a change to it would be lost.
            if _is_written(_as_seen_by(node, source)):
                what = parameters.get(source.name, "a tensor that has a gradient").removeprefix("model.")
                raise UsageError(f"the model changes {what} in place, through .data, detach() or no_grad()")
            with graph.inserting_before(node):
                detached = graph.call_function(detach, (source,))
            detached.meta = {**node.meta, "val": value}
            node.replace_input_with(source, detached)


def _numbers_the_rows(index: Any, x: Any) -> bool:
    """Whether it is arange(len(x)), on the first axis."""
    shape = index.meta["val"].shape
    if not shape or not all(statically_known_true(size == 1) for size in shape[1:]):
        return False
    while index.op == "call_function" and name_of(index.target).partition(".")[0] in _SAME_VALUES:
        index = index.args[0]
    return index.target is torch.ops.aten.arange.default and all(
        isinstance(size, torch.SymInt) and size.node.hint == x.shape[0].node.hint
        for size in (shape[0], index.meta["val"].shape[0])
    )


def keep_rows_apart(program: ExportedProgram) -> None:
    """Makes `x[arange(len(x)), places]` a gather, in which ranks can see that no row reads another.

    transformers builds its attention masks that way.
    """
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.index.Tensor):
        x, indices = node.args[0].meta["val"], node.args[1]
        if len(indices) < 2 or None in indices or not isinstance(x.shape[0], torch.SymInt):
            continue
        first, *others = (index.meta["val"] for index in indices)
        are_places = all(index.dtype == torch.int64 and index.dim() <= first.dim() for index in others)
        if are_places and _numbers_the_rows(indices[0], x):
            node.target, node.args = index_each_row, (node.args[0], indices[1:], first.dim())
