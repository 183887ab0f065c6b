"""Traces the model and its loss into functional ATen calls, for any number of rows."""

import contextlib
import inspect
import io
import logging
import pickle
import random
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from ..errors import UsageError
from .aten.table import lowering_for
from .model_file import is_users, user_traceback
from .objective import Objective
from .passes import keep_detachments, keep_rows_apart
from .probabilities import Probability, probabilities
from .rewrites import REWRITES
from .whole_calls import WHOLE_CALLS


def _users_line() -> tuple[str, int]:
    """Of the innermost call in the model or the loss that is outside PyTorch, if there is one."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if is_users(frame.f_code.co_filename):
            return frame.f_code.co_filename, line
        if frame.f_code is Objective.forward.__code__:
            break
    return "", 0


class _SourceLines(TorchFunctionMode):
    """Notes the line of each call, for refusals. torch.export alone notes only those in a forward()."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        file, line = _users_line()
        with torch.fx.traceback.preserve_node_meta():
            torch.fx.traceback.set_stack_trace([f'File "{file}", line {line}'])
            return func(*args, **(kwargs or {}))


class _CommonIdioms(TorchFunctionMode):
    """Things that models often do, and that torch.export alone cannot trace."""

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
        if func in (torch.Tensor.data.__set__, torch.Tensor.register_hook):  # type: ignore[attr-defined]
            what = "puts a hook on a gradient" if func is torch.Tensor.register_hook else "assigns to .data"
            raise UsageError(
                f"the model {what} at {':'.join(map(str, _users_line()))}, which a trace does not see"
            )
        # Many of transformers' models skip a layer `if torch.rand([]) < rate`, even when the rate is 0.
        if (
            func is torch.Tensor.lt
            and args[0] is self._draw
            and isinstance(args[1], int | float)
            and args[1] <= 0
        ):
            return False
        result = WHOLE_CALLS.get(func, func)(*args, **(kwargs or {}))
        if func is torch.rand and result.dim() == 0:
            self._draw = result
        return result


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() > 0 else len(value)


@contextlib.contextmanager
def _symbolic_len(objective: Objective) -> Iterator[None]:
    """Python's len() gives a plain number, so `x.view(len(x), -1)` would fix the number of rows."""
    functions = [objective.loss, *(module.forward for module in objective.modules())]
    scopes = [getattr(inspect.unwrap(function), "__globals__", {}) for function in functions]
    with contextlib.ExitStack() as restoring:
        for scope in scopes:
            if "len" not in scope and is_users(scope.get("__file__", "<")):
                scope["len"] = _length
                restoring.callback(scope.pop, "len")
        yield


def _decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch takes apart only what Plumb has no op for."""
    all_of_them = torch.export.default_decompositions().materialize()
    return {**{op: rule for op, rule in all_of_them.items() if not lowering_for(op)}, **REWRITES}


def _host_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


def export(
    objective: Objective, batch: Sequence[torch.Tensor], training: bool
) -> tuple[ExportedProgram, dict[int, Probability]]:
    """Raises UsageError if PyTorch cannot trace it."""
    objective.train(training)
    # Its fused ops hold whole transformer layers.
    torch.backends.mha.set_fastpath_enabled(False)
    # When it fails, it both logs and prints the graph so far.
    logging.getLogger("torch").setLevel(logging.CRITICAL)
    generators = _host_generators()
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            with _SourceLines(), _CommonIdioms(), _symbolic_len(objective):
                shapes = {"batch": tuple({0: Dim.AUTO} for _ in batch)}
                program = torch.export.export(objective, tuple(batch), dynamic_shapes=shapes, strict=False)
            binary_targets = probabilities(program)
            keep_detachments(program)
            keep_rows_apart(program)
            program.graph_module.recompile()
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
    return program, binary_targets
