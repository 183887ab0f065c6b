"""Traces the model and its loss into functional ATen calls, for any number of rows."""

import logging
import pickle
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
import torch
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from ..errors import UsageError
from .aten.table import lowering_for
from .graph import ROWS
from .model_file import PYTORCH_FOLDER, user_traceback
from .objective import Objective
from .rewrites import REWRITES, detach

_ROWS_TRIED = 1024


class _CommonIdioms(TorchFunctionMode):
    """Two things that models often do, and that torch.export alone cannot trace."""

    def __init__(self) -> None:
        super().__init__()
        self._draw: object = None

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func == torch.Tensor.data.__get__:  # type: ignore[attr-defined]
            return args[0].detach()
        # Many of transformers' models skip a layer `if torch.rand([]) < rate`, even when the rate is 0.
        if (
            func is torch.Tensor.lt
            and args[0] is self._draw
            and isinstance(args[1], int | float)
            and args[1] <= 0
        ):
            return False
        result = func(*args, **(kwargs or {}))
        if func is torch.rand and result.dim() == 0:
            self._draw = result
        return result


def _keep_detachments(program: ExportedProgram) -> None:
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
    program.graph_module.recompile()


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch takes apart only what Plumb has no op for."""
    all_of_them = torch.export.default_decompositions().materialize()
    return {**{op: rule for op, rule in all_of_them.items() if not lowering_for(op)}, **REWRITES}


def row_symbols(program: ExportedProgram) -> dict[sympy.Symbol, sympy.Symbol]:
    """Each tensor of the batch has its own. There are none if the model takes one number of rows only."""
    rows = _traced_rows(program)
    return {} if isinstance(rows, int) else dict.fromkeys(rows.node.shape_env.backed_var_to_val, ROWS)


def _is_shortcut(guard: Any) -> bool:
    """PyTorch often asks whether two sizes happen to be equal, and computes the same either way."""
    file = getattr(guard.sloc.framework_loc, "filename", "")
    return isinstance(guard.expr, sympy.Ne) and file.startswith(PYTORCH_FOLDER)


def rows_allowed(program: ExportedProgram) -> tuple[int, int | None]:
    """The least and the most for which the model takes the branches that it took, from 2 up."""
    rows = _traced_rows(program)
    if isinstance(rows, int):
        return rows, rows
    symbols, example = row_symbols(program), int(rows.node.hint)
    guards = [guard.expr.xreplace(symbols) for guard in rows.node.shape_env.guards if not _is_shortcut(guard)]
    guards = [guard for guard in guards if guard.free_symbols == {ROWS}]

    def fails(count: int) -> bool:
        return not all(guard.xreplace({ROWS: sympy.Integer(count)}) for guard in guards)

    below = next(filter(fails, range(example, 1, -1)), 1)
    above = next(filter(fails, range(example, example + _ROWS_TRIED)), None)
    most = program.range_constraints[rows.node.expr].upper
    return below + 1, above - 1 if above else int(most) if most.is_Integer else None


def _traced_rows(program: ExportedProgram) -> Any:
    rows = program.graph.find_nodes(op="placeholder")[-1].meta["val"].shape[0]
    return int(rows) if isinstance(rows, torch.SymInt) and rows.node.expr.is_Integer else rows


def _host_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


def export(objective: Objective, batch: Sequence[torch.Tensor], training: bool) -> ExportedProgram:
    """Raises UsageError if PyTorch cannot trace it."""
    objective.train(training)
    # Its fused ops hold whole transformer layers.
    torch.backends.mha.set_fastpath_enabled(False)
    # It logs the graph so far when it fails.
    logging.getLogger("torch").setLevel(logging.CRITICAL)
    generators = _host_generators()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with _CommonIdioms():
                shapes = {"batch": tuple({0: Dim.AUTO} for _ in batch)}
                program = torch.export.export(objective, tuple(batch), dynamic_shapes=shapes, strict=False)
            _keep_detachments(program)
            program = program.run_decompositions(_decompositions())
    except UsageError:
        raise
    except Exception as error:
        by_values = isinstance(error, GuardOnDataDependentSymNode)
        cause = "what it does depends on a tensor's values" if by_values else "torch.export fails on it"
        mode = "training" if training else "evaluation"
        raise UsageError(
            f"the model cannot be traced in {mode} mode, since {cause}:\n{user_traceback(error)}"
        ) from None
    if _host_generators() != generators:
        raise UsageError(
            "the model draws from Python's or NumPy's random numbers, and a graph would repeat one draw; "
            "use torch.rand"
        )
    return program
