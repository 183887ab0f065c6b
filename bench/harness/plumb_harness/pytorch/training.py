"""A workload's loss, optimiser and schedule, and the training step made of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler

from ..protocol import Json
from .model import Model

_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross_entropy": nn.functional.cross_entropy,
    "mse": nn.functional.mse_loss,
}
_OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adam": optim.Adam,
    "adamw": optim.AdamW,
    "sgd": optim.SGD,
    "rmsprop": optim.RMSprop,
}


class Batch(NamedTuple):
    input: Tensor
    target: Tensor
    lengths: Tensor | None

    @staticmethod
    def of(
        tensors: Mapping[str, Tensor], dtype: torch.dtype, layout: torch.memory_format = torch.preserve_format
    ) -> "Batch":
        # Copied, because a loaded tensor maps its file and lacks the alignment of PyTorch's own.
        cast = {k: v.to(dtype if v.is_floating_point() else v.dtype, copy=True) for k, v in tensors.items()}
        return Batch(cast["input"].to(memory_format=layout), cast["target"], cast.get("lengths"))


def _make_optimizer(parameters: Iterable[Tensor], spec: Json, fused: bool) -> optim.Optimizer:
    options = {key: value for key, value in spec.items() if key != "type"}
    if "betas" in options:
        options["betas"] = tuple(map(float, options["betas"]))
    # PyTorch has no fused RMSprop.
    if fused and spec["type"] != "rmsprop":
        options["fused"] = True
    return _OPTIMIZERS[spec["type"]](parameters, **options)


def _scheduled_rates(schedule: Json, rate: float) -> Iterator[float]:
    """The rate of each step: the warm-up, then PyTorch's own scheduler, then its last value for ever."""
    warmup = schedule.get("warmup_steps", 0)
    yield from (rate * (step + 1) / warmup for step in range(warmup))

    # A stand-in, because a scheduler sets its optimiser's rate from the moment it is made.
    stand_in = optim.SGD([torch.zeros(1)], lr=rate)
    stand_in.step()
    length = schedule.get("total_steps", 0) - warmup
    curve: lr_scheduler.LRScheduler
    moves: Iterable[int]
    match schedule.get("type"):
        case "step":
            curve = lr_scheduler.StepLR(stand_in, schedule["step_size"], schedule.get("gamma", 0.1))
            moves = itertools.count()
        case "cosine":
            curve = lr_scheduler.CosineAnnealingLR(stand_in, length, rate * schedule.get("final_factor", 0))
            moves = range(length)
        case "one_cycle":
            shape = {k: schedule[k] for k in ("pct_start", "div_factor", "final_div_factor") if k in schedule}
            curve = lr_scheduler.OneCycleLR(stand_in, rate, length, cycle_momentum=False, **shape)
            moves = range(length - 1)
        case _:
            moves = ()
    group = stand_in.param_groups[0]
    for _ in moves:
        yield group["lr"]
        stand_in.step()
        curve.step()
    yield from itertools.repeat(group["lr"])


class Trainer:
    """A step is backward() and then update(). Both hold only what a plain training script would."""

    def __init__(self, model: Model, workload: Json, fused: bool = False) -> None:
        self.model = model
        self.optimizer = _make_optimizer(model.parameters(), workload["optimizer"], fused)
        self._loss = _LOSSES[workload["loss"]]
        self._clip_norm = workload.get("clip_norm")
        schedule = workload.get("schedule")
        self._rates = _scheduled_rates(schedule, self.optimizer.defaults["lr"]) if schedule else None

    def backward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the output and the loss."""
        self.optimizer.zero_grad()
        output = self.model(batch.input, batch.lengths)
        loss = self._loss(output, batch.target)
        loss.backward()  # type: ignore[no-untyped-call]
        return output, loss

    def update(self) -> None:
        if self._clip_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), self._clip_norm)
        if self._rates:
            self.optimizer.param_groups[0]["lr"] = next(self._rates)
        self.optimizer.step()

    def exact_steps(self, batch: Batch, steps: int) -> dict[str, Tensor]:
        """What `plumb step` writes."""
        tensors, losses = {}, []
        for step in range(steps):
            output, loss = self.backward(batch)
            if step == 0:
                # Cloned before clipping scales them in place.
                weights = self.model.weights().items()
                tensors = {f"grad.{name}": w.grad.clone() for name, w in weights if w.grad is not None}
                tensors["output"] = output
            losses.append(loss.detach())
            self.update()
        tensors |= {"loss": torch.stack(losses), **self.model.weights()}
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}
