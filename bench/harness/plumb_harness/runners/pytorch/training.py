"""A workload's loss, optimiser and schedule, and the training step made of them."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler

from ..precisions import FLOAT64, Precision
from ..protocol import Json
from .model import Model
from .settings import Setting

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
_PLAIN = Setting()
# The loss scale never grows, so that its fall counts the skipped steps.
_NEVER = 2**31 - 1


class Batch(NamedTuple):
    input: Tensor
    target: Tensor
    lengths: Tensor | None

    @staticmethod
    def of(
        tensors: Mapping[str, Tensor],
        dtype: torch.dtype,
        layout: torch.memory_format = torch.preserve_format,
        device: torch.device | str = "cpu",
    ) -> "Batch":
        # Copied, because a loaded tensor maps its file and lacks the alignment of PyTorch's own.
        cast = {k: v.to(dtype if v.is_floating_point() else v.dtype, copy=True) for k, v in tensors.items()}
        # PyTorch packs sequences by lengths that are on the host.
        return Batch(
            cast["input"].to(device, memory_format=layout), cast["target"].to(device), cast.get("lengths")
        )


def _make_optimizer(parameters: Iterable[Tensor], spec: Json, setting: Setting) -> optim.Optimizer:
    options = {key: value for key, value in spec.items() if key != "type"}
    if "betas" in options:
        options["betas"] = tuple(map(float, options["betas"]))
    # PyTorch has no fused RMSprop.
    if setting.fused_optimizer and spec["type"] != "rmsprop":
        options["fused"] = True
    # SGD has no step count to keep on the device, and so no such option.
    if setting.graphs and spec["type"] != "sgd":
        options["capturable"] = True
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
    """A step is step() and then advance_schedule(). Both hold only what a plain training script would."""

    def __init__(
        self, model: Model, workload: Json, setting: Setting = _PLAIN, precision: Precision = FLOAT64
    ) -> None:
        self.model = model
        self.device = next(model.parameters()).device
        self.optimizer = _make_optimizer(model.parameters(), workload["optimizer"], setting)
        # The output and the loss. It may be replaced with a compiled one.
        self.forward: Callable[[Batch], tuple[Tensor, Tensor]] = self._forward
        self._loss = _LOSSES[workload["loss"]]
        self._clip_norm = workload.get("clip_norm")
        self._autocast_type = getattr(torch, precision.activations) if precision.mixed else None
        self._scaler = torch.amp.GradScaler(
            self.device.type, growth_interval=_NEVER, enabled=precision.scales_loss
        )

        schedule = workload.get("schedule")
        self._rates = _scheduled_rates(schedule, self.optimizer.defaults["lr"]) if schedule else None
        if schedule and setting.graphs:
            # A number would be frozen into the graph.
            self.optimizer.param_groups[0]["lr"] = torch.zeros((), device=self.device)
        self.advance_schedule()

    def step(self, batch: Batch) -> Tensor:
        """Returns the loss. This much can be captured as a CUDA graph."""
        _, loss = self._backward(batch)
        self._update()
        return loss.detach()

    def advance_schedule(self) -> None:
        if not self._rates:
            return
        group = self.optimizer.param_groups[0]
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(next(self._rates))
        else:
            group["lr"] = next(self._rates)

    def loss_scale(self) -> float:
        """1 if the loss is not scaled. Waits for the device."""
        return self._scaler.get_scale()

    def exact_steps(self, batch: Batch, steps: int) -> dict[str, Tensor]:
        """What `plumb step` writes."""
        tensors, losses = {}, []
        for step in range(steps):
            scale = self.loss_scale()
            output, loss = self._backward(batch)
            if step == 0:
                # Copies, since clipping scales them in place.
                weights = self.model.weights().items()
                tensors = {f"grad.{name}": w.grad / scale for name, w in weights if w.grad is not None}
                tensors["output"] = output
            losses.append(loss.detach())
            self._update()
            # As in Plumb, a skipped step does not count.
            if self.loss_scale() == scale:
                self.advance_schedule()
        tensors |= {"loss": torch.stack(losses), **self.model.weights()}
        return {name: _for_file(tensor) for name, tensor in tensors.items()}

    def _forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        dtype = self._autocast_type
        with torch.autocast(self.device.type, dtype) if dtype else contextlib.nullcontext():
            output = self.model(batch.input, batch.lengths)
            return output, self._loss(output, batch.target)

    def _backward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        output, loss = self.forward(batch)
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        return output, loss

    def _update(self) -> None:
        if self._clip_norm:
            self._scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.model.parameters(), self._clip_norm)
        self._scaler.step(self.optimizer)
        self._scaler.update()


def _for_file(tensor: Tensor) -> Tensor:
    wide = tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
    return wide.detach().cpu().contiguous()
