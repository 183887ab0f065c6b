"""Runs a model file, and checks what its function gives."""

import dataclasses
import importlib.util
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..errors import UsageError
from .objective import Objective
from .source import Source

_KEYS = ("model", "inputs", "target", "loss", "optimizer", "time_first", "preprocessing", "tokenizer")
# Not the file's stem, which may be that of a library: timm.py, say.
_MODULE_NAME = "plumb_model_file"
_OWN_FOLDER = f"{Path(__file__).parents[1]}/"
PYTORCH_FOLDER = f"{Path(torch.__file__).parent}/"


@dataclasses.dataclass(frozen=True)
class ModelFile:
    source: Source
    objective: Objective
    optimizer: torch.optim.Optimizer
    # All that the function gave.
    given: Mapping[str, Any]

    @property
    def model(self) -> torch.nn.Module:
        return self.objective.model


def is_users(file: str) -> bool:
    """Whether a source file is neither Plumb's nor PyTorch's."""
    return not file.startswith((_OWN_FOLDER, PYTORCH_FOLDER, "<"))


def user_traceback(error: BaseException) -> str:
    """The user's innermost calls, and the first paragraph of the error."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    message = "".join(traceback.format_exception_only(error)).partition("\n\n")[0]
    return "".join([*traceback.format_list(frames[-3:]), message]).rstrip()


def _call(source: Source) -> object:
    spec = importlib.util.spec_from_file_location(_MODULE_NAME, source.path)
    assert spec and spec.loader
    module = sys.modules[_MODULE_NAME] = importlib.util.module_from_spec(spec)
    # As `python FILE.py` would have them, so that it finds its neighbours and parses no options of ours.
    sys.path.insert(0, str(source.path.parent))
    sys.argv = [str(source.path)]
    # Every process that runs the file then gets the same weights and example, unless it seeds them itself.
    torch.manual_seed(0)
    try:
        spec.loader.exec_module(module)
        function = getattr(module, source.function, None)
        given = function() if callable(function) else None
    except (Exception, SystemExit) as error:
        is_missing = isinstance(error, ModuleNotFoundError)
        hint = (
            f"\nIt ran in {sys.executable}. Install the package there, or name another Python with --python."
        )
        raise UsageError(f"{source.path} failed:\n{user_traceback(error)}{hint * is_missing}") from None
    if not callable(function):
        raise UsageError(f"{source.path} has no function {source.function}()")
    return given


def _inputs(given: object) -> tuple[Any, ...] | dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def _checked(source: Source, given: object) -> ModelFile:
    if not isinstance(given, Mapping):
        raise UsageError(
            f'it must return a dict with "model", "inputs" and "loss", not a {type(given).__name__}'
        )
    for key in given:
        if key not in _KEYS:
            raise UsageError(f"unknown key {key!r}; the keys are {', '.join(_KEYS)}")
    for key, kind, wanted, required in (
        ("model", torch.nn.Module, "a torch.nn.Module", True),
        ("inputs", tuple | list | Mapping | torch.Tensor, "a tuple or a dict of tensors", True),
        ("target", torch.Tensor, "a tensor", False),
        ("optimizer", torch.optim.Optimizer, "a torch.optim.Optimizer", False),
        ("time_first", bool, "True or False", False),
    ):
        if not isinstance(given.get(key), kind) and (required or given.get(key) is not None):
            raise UsageError(f'"{key}" must be {wanted}, not {type(given.get(key)).__name__}')
    if not callable(given.get("loss")):
        raise UsageError('"loss" must be a function, such as torch.nn.functional.cross_entropy')
    model = given["model"]
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UsageError("the model has no parameter to train")
    objective = Objective(
        model, _inputs(given["inputs"]), given.get("target"), given["loss"], given.get("time_first")
    )
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        with torch.no_grad():
            objective.eval()(*objective.example.values())
        objective.train()
    optimizer = given.get("optimizer") or torch.optim.Adam(model.parameters())
    # A scheduler has already set the first step's rate, which in a warm-up may be 0.
    for group in optimizer.param_groups:
        group["lr"] = group.get("max_lr", group.get("initial_lr", group["lr"]))
    return ModelFile(source, objective, optimizer, given)


def load(source: Source) -> ModelFile:
    """Raises UsageError if the file fails, or gives something else than docs/import.md describes."""
    given = _call(source)
    try:
        return _checked(source, given)
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None
