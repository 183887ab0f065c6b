"""The user's model and loss as one module, which takes a batch as Plumb's files hold it."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..errors import UsageError

# A model that is given its target, as transformers' are, calls it one of these.
_TARGET_NAMES = ("labels", "label", "target", "targets")


class Rows(Enum):
    """Where the samples lie in one of the user's tensors. In Plumb's they are always on the first axis."""

    FIRST = "[rows, ...]"
    SECOND = "[time, rows, ...]"
    OUTER = "[rows × time, ...]"
    INNER = "[time × rows, ...]"

    @staticmethod
    def of(tensor: torch.Tensor, rows: int, time_first: bool) -> "Rows | None":
        # A plain comparison would tie a trace to the example's rows.
        has_rows = [statically_known_true(size == rows) for size in (*tensor.shape, 0, 0)[:2]]
        if time_first and has_rows[1]:
            return Rows.SECOND
        return Rows.FIRST if has_rows[0] else None

    @staticmethod
    def of_target_or_output(tensor: torch.Tensor, rows: int, time_first: bool) -> "Rows | None":
        """These are often flattened for the loss."""
        found = Rows.of(tensor, rows, time_first)
        # Scores of [time × rows, classes] may have as many classes as rows.
        is_scores = found is Rows.SECOND and tensor.dim() == 2 and tensor.is_floating_point()
        if (
            (found is None or is_scores)
            and tensor.dim() > 0
            and statically_known_true(tensor.shape[0] % rows == 0)
        ):
            return Rows.INNER if time_first else Rows.OUTER
        return found

    def for_plumb(self, tensor: torch.Tensor, rows: int) -> torch.Tensor:
        if self is Rows.OUTER:
            return tensor.unflatten(0, (rows, -1))
        if self is Rows.INNER:
            tensor = tensor.unflatten(0, (-1, rows))
        return tensor if self is Rows.FIRST else tensor.transpose(0, 1)

    def for_user(self, tensor: torch.Tensor) -> torch.Tensor:
        if self in (Rows.SECOND, Rows.INNER):
            tensor = tensor.transpose(0, 1).contiguous()
        return tensor.flatten(0, 1) if self in (Rows.OUTER, Rows.INNER) else tensor


@dataclasses.dataclass(frozen=True)
class Slot:
    """A tensor that changes from batch to batch."""

    name: str
    # The model's positional or keyword argument. None for a target that only the loss is given.
    argument: int | str | None
    rows: Rows
    dtype: torch.dtype

    def for_user(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.rows.for_user(tensor if self.dtype.is_floating_point else tensor.to(self.dtype))


class Call(NamedTuple):
    """A batch as the user's code takes it: `loss(model(*positional, **keywords), *target)`."""

    positional: tuple[Any, ...]
    keywords: dict[str, Any]
    target: tuple[torch.Tensor, ...]


def _tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from _tensors_in(list(value.values()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors_in(item)
    elif dataclasses.is_dataclass(value):
        yield from _tensors_in(vars(value))


def _is_time_first(inputs: list[torch.Tensor], target: torch.Tensor | None) -> bool:
    """As PyTorch's sequence layers have it by default. It shows only where the first axes differ."""
    first, others = inputs[0].shape, [target] if target is not None else inputs[1:]
    if len(first) < 2 or any(tensor.shape[:1] == first[:1] for tensor in others):
        return False
    if target is not None:
        return first[1] in target.shape[:2]
    return any(tensor.dim() > 2 and tensor.shape[1] == first[1] for tensor in others)


def _is_initial_state(tensor: torch.Tensor, rows: int) -> bool:
    """A recurrent layer's [layers, rows, width], alike for every row, and so good for any number of them."""
    return tensor.dim() == 3 and tensor.shape[1] == rows and bool((tensor == tensor[:, :1]).all())


def _positional_names(model: torch.nn.Module, count: int) -> list[str]:
    named = [
        parameter.name
        for parameter in inspect.signature(model.forward).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    if count > 1 and count <= len(named):
        return named[:count]
    return ["input", *(f"input_{place}" for place in range(1, count))]


class Objective(torch.nn.Module):
    """Called with a tensor for each of `slots`, it gives the output and the loss.

    The slots are the inputs and then any target. An argument that has no rows, such as a causal mask or a
    flag, is part of the model, and keeps its example value.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        inputs: tuple[Any, ...] | dict[str, Any],
        target: torch.Tensor | None,
        loss: Callable[..., torch.Tensor],
        time_first: bool | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.loss = loss
        self._arguments: dict[Any, Any] = dict(inputs if isinstance(inputs, dict) else enumerate(inputs))
        names = list(inputs) if isinstance(inputs, dict) else _positional_names(model, len(inputs))
        given: list[tuple[str, int | str | None, torch.Tensor]] = [
            (name, argument, value)
            for name, (argument, value) in zip(names, self._arguments.items(), strict=True)
            if isinstance(value, torch.Tensor) and value.dim() > 0
        ]
        if not given:
            raise UsageError('"inputs" must hold a tensor with a row for each sample')
        if target is not None:
            given.append(("target", None, target))
        elif len(given) > 1:
            given.sort(key=lambda entry: entry[0] in _TARGET_NAMES)
        self.has_target = len(given) > 1 and given[-1][0] in _TARGET_NAMES

        if time_first is None:
            tensors = [tensor for _, _, tensor in given]
            time_first = _is_time_first(tensors, tensors.pop() if self.has_target else None)
        elif time_first and given[0][2].dim() < 2:
            raise UsageError('"time_first" is for a first input of [time, rows, ...]')
        rows, self.time_first = given[0][2].shape[time_first], time_first
        self.slots: list[Slot] = []
        self.example: dict[str, torch.Tensor] = {}
        for name, argument, tensor in given:
            is_target = self.has_target and name == given[-1][0]
            place = (Rows.of_target_or_output if is_target else Rows.of)(tensor, rows, self.time_first)
            if place is None and is_target:
                raise UsageError(
                    f"{name} is {list(tensor.shape)}, so it has no row for each of the {rows} samples"
                )
            if place is not None:
                self.slots.append(Slot(name, argument, place, tensor.dtype))
                stored = torch.float32 if tensor.is_floating_point() else torch.int64
                self.example[name] = (
                    place.for_plumb(tensor.detach(), rows).to("cpu", stored, copy=True).contiguous()
                )
        changing = [slot.argument for slot in self.slots]
        fixed = [
            (name, tensor)
            for name, (argument, value) in zip(names, self._arguments.items(), strict=True)
            for tensor in _tensors_in(value)
            if argument not in changing
        ]
        self.fixed_inputs = list(dict.fromkeys(name for name, _ in fixed))
        self._initial_states = [id(tensor) for _, tensor in fixed if _is_initial_state(tensor, rows)]
        for name, tensor in fixed:
            if tensor.shape[:1] == (rows,) and not _is_initial_state(tensor, rows):
                raise UsageError(
                    f"{name} holds tensors of rows; wrap the model so that each is an argument of its own"
                )
        if len(self.example) < len(self.slots):
            raise UsageError('an input is named "target", and so is the target; rename that argument')

    def forward(self, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        call = self.call(batch)
        result = self.model(*call.positional, **call.keywords)
        loss = self.loss(result, *call.target)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            gave = list(loss.shape) if isinstance(loss, torch.Tensor) else type(loss).__name__
            hint = '; a model that works out its own loss needs its target among "inputs"' * (loss is None)
            raise UsageError(f'"loss" must give a tensor with one value, not {gave}{hint}')
        return self.output(result, batch[0].shape[0], loss), loss.reshape(())

    def is_from_example(self, tensor: torch.Tensor) -> str | None:
        """The name of the example's tensor that this one is a copy of."""
        for slot in self.slots:
            own = slot.for_user(self.example[slot.name]).flatten()
            is_varied = own.numel() > 1 and own.min() != own.max()
            if is_varied and tensor.numel() == own.numel() and (tensor.flatten() == own).all():
                return slot.name
        return None

    def call(self, batch: Sequence[torch.Tensor]) -> Call:
        like = next(self.model.parameters())

        def moved(value: object) -> object:
            if isinstance(value, torch.Tensor):
                if id(value) in self._initial_states:
                    value = value[:, :1].expand(-1, batch[0].shape[0], -1).contiguous()
                return value.to(like) if value.is_floating_point() else value.to(like.device)
            return type(value)(map(moved, value)) if type(value) is tuple or type(value) is list else value

        changing = {
            slot.argument: slot.for_user(tensor) for slot, tensor in zip(self.slots, batch, strict=False)
        }
        arguments = {
            key: changing[key] if key in changing else moved(value) for key, value in self._arguments.items()
        }
        return Call(
            tuple(value for key, value in arguments.items() if isinstance(key, int)),
            {key: value for key, value in arguments.items() if isinstance(key, str)},
            (changing[None],) if None in changing else (),
        )

    def output(self, result: object, rows: int, loss: torch.Tensor | None) -> torch.Tensor:
        """The first floating-point tensor with rows. A model that gives only its loss predicts that."""
        floating = [tensor for tensor in _tensors_in(result) if tensor.is_floating_point()]
        for tensor in floating:
            if place := Rows.of_target_or_output(tensor, rows, self.time_first):
                return place.for_plumb(tensor, rows)
        return (floating[0].mean() if loss is None else loss).reshape(1, 1).expand(rows, 1)
