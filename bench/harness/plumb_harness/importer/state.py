"""The module's state_dict, as the graph file's tensors."""

import dataclasses

import torch

from ..errors import UsageError
from ..protocol import Json
from .graph import stored_type, type_name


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


class State:
    def __init__(self, model: torch.nn.Module) -> None:
        self._entries: dict[object, Entry] = {}
        self.by_name: dict[str, Entry] = {}
        for name, tensor in model.state_dict(keep_vars=True).items():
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

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def entry_of(self, tensor: object) -> Entry | None:
        return self._entries.get(_place(tensor)) if isinstance(tensor, torch.Tensor) else None

    def tensors(self) -> dict[str, torch.Tensor]:
        """Under every name, so that load_state_dict() takes them. safetensors wants no memory shared."""
        return {
            name: entry.tensor.detach()
            .to(stored_type(entry.tensor.dtype), copy=len(entry.names) > 1)
            .contiguous()
            for name, entry in self.by_name.items()
        }
