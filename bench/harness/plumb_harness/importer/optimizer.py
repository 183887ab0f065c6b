"""The user's optimiser, as keys of a workload file."""

from typing import Any

import torch

from ..errors import UsageError
from ..protocol import Json
from .state import State

_ADAM = ("betas", "eps", "amsgrad", "maximize")
# Each one's name in a workload file, and the options that all its groups must share.
_KINDS: dict[type, tuple[str, tuple[str, ...]]] = {
    torch.optim.Adam: ("adam", _ADAM),
    torch.optim.AdamW: ("adamw", _ADAM),
    torch.optim.SGD: ("sgd", ("momentum", "dampening", "nesterov", "maximize")),
    torch.optim.RMSprop: ("rmsprop", ("alpha", "eps", "momentum", "centered", "maximize")),
}
_FLAGS = ("amsgrad", "maximize", "nesterov", "centered")


def _shared(groups: list[Json], key: str) -> Any:
    def plain(value: Any) -> Any:
        return (
            [float(item) for item in value]
            if key == "betas"
            else bool(value)
            if key in _FLAGS
            else float(value)
        )

    first, *others = (plain(group.get(key, False)) for group in groups)
    if any(other != first for other in others):
        raise UsageError(
            f"the optimiser's groups differ in {key}; they may differ only in lr and weight_decay"
        )
    return first


def optimizer_keys(optimizer: torch.optim.Optimizer, state: State) -> Json:
    """A parameter that it does not train is frozen."""
    if type(optimizer) not in _KINDS:
        kind = type(optimizer)
        raise UsageError(
            f"the optimiser is {kind.__module__}.{kind.__name__}; "
            "Plumb has torch.optim's Adam, AdamW, SGD and RMSprop"
        )
    if any(optimizer.state.values()):
        raise UsageError("the optimiser has taken steps, and its moments are not imported; give a new one")
    name, shared = _KINDS[type(optimizer)]
    groups = []
    for group in optimizer.param_groups:
        entries = [state.entry_of(parameter) for parameter in group["params"] if parameter.requires_grad]
        if any(entry is None for entry in entries):
            raise UsageError(
                "the optimiser trains a tensor that is not in the state_dict; make it part of the model"
            )
        if entries:
            groups.append({**group, "names": [entry.names[0] for entry in entries if entry]})
    if not groups:
        raise UsageError("the optimiser has no parameter to train")
    if name == "adam" and _shared(groups, "decoupled_weight_decay"):
        name = "adamw"

    # The largest, so that no group's scale divides by 0.
    rate, decay = (max(float(group[key]) for group in groups) for key in ("lr", "weight_decay"))
    keys: Json = {
        "optimizer": {
            "type": name,
            "lr": rate,
            "weight_decay": decay,
            **{key: _shared(groups, key) for key in shared},
        }
    }
    special = [
        {
            "parameters": group["names"],
            "lr_scale": float(group["lr"]) / rate if rate else 1.0,
            # Otherwise it follows the optimiser's, and so --weight-decay.
            **({} if group["weight_decay"] == decay else {"weight_decay": float(group["weight_decay"])}),
        }
        for group in groups
        if (group["lr"], group["weight_decay"]) != (rate, decay)
    ]
    trained = {name for group in groups for name in group["names"]}
    frozen = [
        entry.names[0]
        for entry in state.entries
        if entry.role == "parameter" and entry.names[0] not in trained
    ]
    return {
        **keys,
        **({"parameter_groups": special} if special else {}),
        **({"freeze": frozen} if frozen else {}),
    }
