"""The module's state_dict, as the graph file's tensors."""

import dataclasses
import itertools
from collections.abc import Mapping

import torch

from ..errors import UsageError
from ..protocol import Json
from .graph import stored_type, type_name
from .objective import Objective


@dataclasses.dataclass(frozen=True)
class Entry:
    # Several, for a tied weight.
    names: list[str]
    role: str
    tensor: torch.Tensor

    def to_json(self) -> Json:
        return {
            "names": self.names,
            "role": self.role,
            "dtype": type_name(self.tensor.dtype),
            "shape": list(self.tensor.shape),
        }


def _place(tensor: torch.Tensor) -> object:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def _span(tensor: torch.Tensor) -> range:
    """The addresses from its first value to its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size())


class State:
    def __init__(self, objective: Objective, replaced: Mapping[str, torch.Tensor]) -> None:
        """`replaced` has the plain attributes that each forward pass assigns to."""
        self._objective, self._replaced = objective, replaced
        self._entries: dict[object, Entry] = {}
        self.by_name: dict[str, Entry] = {}
        for name, tensor in objective.model.state_dict(keep_vars=True).items():
            if (
                not isinstance(tensor, torch.Tensor)
                or tensor.numel() == 0
                or tensor.is_complex()
                or tensor.is_meta
            ):
                raise UsageError(f"{name} in the state_dict must be a tensor with one or more real values")
            role = (
                "parameter"
                if isinstance(tensor, torch.nn.Parameter) and tensor.is_floating_point()
                else "buffer"
            )
            entry = self.by_name[name] = self._entries.setdefault(_place(tensor), Entry([], role, tensor))
            entry.names.append(name)
        in_memory = sorted(self.entries, key=lambda entry: entry.tensor.data_ptr())
        for first, second in itertools.pairwise(in_memory):
            if second.tensor.data_ptr() in _span(first.tensor):
                raise UsageError(
                    f"{first.names[0]} and {second.names[0]} are different views of one tensor; "
                    "keep one, and take the view in forward()"
                )

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def entry_of(self, tensor: object) -> Entry | None:
        return self._entries.get(_place(tensor)) if isinstance(tensor, torch.Tensor) else None

    def why_not_constant(self, tensor: torch.Tensor) -> str | None:
        """Of a tensor that the model reads, and that is not in the state_dict."""
        if copied := self._objective.is_from_example(tensor):
            return f"the example's own {copied}, and not the batch's; have the model return it for the loss"
        for name, value in self._replaced.items():
            if tensor.numel() > 0 and _place(value) == _place(tensor):
                return f"{name} as the last forward pass left it, which is not a buffer"
        for entry in self.entries:
            if tensor.data_ptr() in _span(entry.tensor):
                return f"a view of {entry.names[0]} that was taken before forward()"
        return None

    def tensors(self) -> dict[str, torch.Tensor]:
        """Under every name, so that load_state_dict() takes them. safetensors wants no memory shared."""
        return {
            name: entry.tensor.detach()
            .to(stored_type(entry.tensor.dtype), copy=len(entry.names) > 1)
            .contiguous()
            for name, entry in self.by_name.items()
        }
