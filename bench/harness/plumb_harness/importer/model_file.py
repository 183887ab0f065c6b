"""Runs a model file, and checks what its function gives."""

import contextlib
import dataclasses
import importlib.util
import math
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from ..errors import UsageError
from .objective import Objective
from .random_ops import RandomOpsOff
from .source import Source

_KEYS = (
    *("model", "inputs", "target", "loss", "optimizer"),
    *("clip_norm", "time_first", "preprocessing", "tokenizer"),
)
# Not the file's stem, which may be that of a library: timm.py, say.
_MODULE_NAME = "plumb_model_file"
_OWN_FOLDER = f"{Path(__file__).parents[1]}/"
PYTORCH_FOLDER = f"{Path(torch.__file__).parent}/"

Found = TypeVar("Found")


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

    def update(self) -> None:
        """The optimiser's step, after any clipping."""
        if limit := self.given.get("clip_norm"):
            trained = [weight for group in self.optimizer.param_groups for weight in group["params"]]
            torch.nn.utils.clip_grad_norm_(trained, limit)
        self.optimizer.step()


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


def evaluate(objective: Objective, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """One pass in evaluation mode, which leaves the modes as they were."""
    modes = {module: module.training for module in objective.modules()}
    try:
        with torch.no_grad(), RandomOpsOff():
            return objective.eval()(*(tensor.clone() for tensor in batch))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"the module fails on its example:\n{user_traceback(error)}") from None
    finally:
        for module, training in modes.items():
            module.training = training


def on_few_rows(objective: Objective, probe: Callable[[list[torch.Tensor]], Found]) -> Found:
    """Two are quick, but a model may take only the example's number."""
    try:
        return probe([tensor[:2] for tensor in objective.example.values()])
    except Exception:
        return probe(list(objective.example.values()))


def _takes_rows_for_time(objective: Objective) -> bool:
    """Whether fewer rows give a layer that has time first a shorter sequence."""
    kinds = (torch.nn.RNNBase, torch.nn.MultiheadAttention)
    layer = next((one for one in objective.modules() if isinstance(one, kinds) and not one.batch_first), None)
    if layer is None or objective.time_first:
        return False
    lengths: list[int] = []

    def note(_layer: object, arguments: tuple[Any, ...]) -> None:
        lengths.extend(x.shape[0] for x in arguments[:1] if isinstance(x, torch.Tensor) and x.dim() == 3)

    firsts = []
    with layer.register_forward_pre_hook(note):
        for rows in (1, 2):
            lengths.clear()
            # The loss may well fail on these, after the layer has been called.
            with contextlib.suppress(UsageError):
                evaluate(objective, *(tensor[:rows] for tensor in objective.example.values()))
            firsts += lengths[:1]
    return firsts == [1, 2]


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
    limit = given.get("clip_norm")
    if limit is not None and not (type(limit) in (int, float) and 0 < limit < math.inf):
        raise UsageError(f'"clip_norm" must be a positive number, not {limit!r}')
    if not callable(given.get("loss")):
        raise UsageError('"loss" must be a function, such as torch.nn.functional.cross_entropy')
    model = given["model"]
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UsageError("the model has no parameter to train")
    make = partial(Objective, model, _inputs(given["inputs"]), given.get("target"), given["loss"])
    objective = make(given.get("time_first"))
    if given.get("time_first") is None and _takes_rows_for_time(objective):
        # Unless the target says otherwise.
        with contextlib.suppress(UsageError):
            objective = make(True)
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        evaluate(objective, *objective.example.values())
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
