"""What a trace assumed about the number of rows in a batch."""

from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from .graph import ROWS
from .model_file import PYTORCH_FOLDER

_ROWS_TRIED = 1024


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
