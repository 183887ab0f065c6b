"""Changes to an exported program that must come before PyTorch decomposes it."""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .aten.table import name_of
from .rewrites import detach, index_each_row

_SAME_VALUES = ("unsqueeze", "view", "reshape", "slice", "to", "alias", "clone")


def keep_detachments(program: ExportedProgram) -> None:
    """Decomposing forgets detach() and no_grad(), so both become an op that PyTorch knows nothing of."""
    graph, parameters = program.graph, program.graph_signature.inputs_to_parameters
    has_gradient: set[torch.fx.Node] = set()
    for node in list(graph.nodes):
        sources = [source for source in node.all_input_nodes if source in has_gradient]
        is_no_grad = node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]
        if is_no_grad or node.target is torch.ops.aten.detach.default:
            for source in sources:
                if isinstance(source.meta.get("val"), torch.Tensor):
                    with graph.inserting_before(node):
                        detached = graph.call_function(detach, (source,))
                    detached.meta = {**node.meta, "val": source.meta["val"]}
                    node.replace_input_with(source, detached)
        elif sources or node.name in parameters:
            has_gradient.add(node)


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
