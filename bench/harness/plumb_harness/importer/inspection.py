"""Finds what a trace would miss, and what the check would miss too unless the example happened to show it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ..errors import UsageError
from .model_file import ModelFile, on_few_rows, user_traceback
from .objective import Objective

_NOT_TRACED = "which a trace does not see"


def _hooked(model_file: ModelFile) -> Iterator[str]:
    for name, parameter in model_file.model.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"the gradient of {name}"
    for name, module in model_file.model.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            yield f"the gradient of {name or 'the model'}"
    if model_file.optimizer._optimizer_step_pre_hooks or model_file.optimizer._optimizer_step_post_hooks:
        yield "the optimiser's step"


def _own_functions(loss: torch.Tensor) -> Iterator[type]:
    """The user's subclasses of autograd.Function that lead to it."""
    seen: set[Any] = set()
    waiting: list[Any] = [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        waiting += [source for source, _ in node.next_functions]
        function = getattr(node, "_forward_cls", None)
        if function and not function.__module__.startswith("torch."):
            yield function


def _attributes(objective: Objective) -> dict[str, Any]:
    return {
        f"{path}.{name}".removeprefix("model."): value
        for path, module in objective.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float | torch.Tensor)
    }


def _two_passes(objective: Objective, batch: list[torch.Tensor]) -> tuple[dict[str, Any], torch.Tensor]:
    """Gives the attributes between them, by when any cache is filled, and the second loss."""
    state = objective.state_dict(keep_vars=True)
    before = {name: tensor.clone() for name, tensor in objective.named_buffers() if name in state}
    try:
        objective(*map(torch.clone, batch))
        return _attributes(objective), objective(*map(torch.clone, batch))[1]
    finally:
        for name, tensor in before.items():
            objective.get_buffer(name).detach().copy_(tensor)


def inspect_model(model_file: ModelFile) -> dict[str, torch.Tensor]:
    """Raises UsageError, or gives the attributes to which each forward pass assigns a new tensor."""
    if hooked := next(_hooked(model_file), None):
        raise UsageError(f"there is a hook on {hooked}, {_NOT_TRACED}")
    objective = model_file.objective.train()
    try:
        earlier, loss = on_few_rows(objective, partial(_two_passes, objective))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"the module fails on its example:\n{user_traceback(error)}") from None
    if function := next(_own_functions(loss), None):
        raise UsageError(
            f"{function.__name__} has its own backward, {_NOT_TRACED}; write it with plain ops and detach()"
        )

    replaced = {}
    for name, value in _attributes(objective).items():
        if isinstance(value, torch.Tensor) and value is not earlier.get(name):
            replaced[name] = value
        elif not isinstance(value, torch.Tensor) and repr(value) != repr(earlier.get(name)):
            raise UsageError(f"{name} changes at each forward pass, {_NOT_TRACED}; keep it in a buffer")
    return replaced
