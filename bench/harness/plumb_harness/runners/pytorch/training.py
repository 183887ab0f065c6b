"""A workload's loss, optimiser and schedule, and the training step made of them."""

import contextlib
import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler

from ...errors import UnavailableError
from ...precisions import FLOAT64, Precision
from ...protocol import GRADIENT, Json
from .compiling import as_in_a_script, compiled
from .model import Model
from .options import Options
from .profiling import UPDATE
from .ranks import across_ranks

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
_PLAIN = Options()
# While steps are timed the loss scale never grows, so that its fall counts the skipped steps.
_NEVER, _GROWTH_INTERVAL = 2**31 - 1, 2000
_FIRST_SCALE, _SMALLEST_SCALE = 2.0**16, 2.0**-149

AnyBatch = TypeVar("AnyBatch")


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
        # Copied, because a loaded tensor lacks the alignment of PyTorch's own.
        cast = {k: v.to(dtype if v.is_floating_point() else v.dtype, copy=True) for k, v in tensors.items()}
        # PyTorch packs sequences by lengths that are on the host.
        return Batch(
            cast["input"].to(device, memory_format=layout), cast["target"].to(device), cast.get("lengths")
        )


def _make_optimizer(parameters: list[Tensor], spec: Json) -> optim.Optimizer:
    arguments = {key: value for key, value in spec.items() if key != "type"}
    if "betas" in arguments:
        arguments["betas"] = tuple(map(float, arguments["betas"]))
    return _OPTIMIZERS[spec["type"]](parameters, **arguments)


def _tuned(plain: optim.Optimizer, options: Options, may_skip: bool) -> optim.Optimizer:
    """The optimiser itself, unless the options ask for another implementation of it."""
    first = plain.param_groups[0]
    changes: Json = {}
    # Fused SGD leaves its momentum uninitialised if the first step is skipped. Starting it from zeros cures
    # that, and is the same mathematics unless there is dampening.
    needs_zeros = may_skip and first.get("momentum")
    # PyTorch has no fused RMSprop.
    if options.fused_optimizer and "fused" in first and not (needs_zeros and first.get("dampening")):
        changes |= {"fused": True, "foreach": False}
    # SGD has no step count to keep on the device, and so no such option.
    if options.cuda_graph and "capturable" in first:
        changes["capturable"] = True
    optimizer = plain
    if changes:
        groups = [{**group, **changes} for group in plain.param_groups]
        optimizer = type(plain)(groups, **changes)
    if needs_zeros and not first.get("dampening") and optimizer.param_groups[0].get("fused"):
        optimizer.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in _trained_by(optimizer)})
    return optimizer


def _trained_by(optimizer: optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]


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


class Steps(ABC, Generic[AnyBatch]):
    """A step is step() and then advance_schedule(). Both hold only what a plain training script would."""

    def __init__(
        self,
        model: nn.Module,
        network: nn.Module,
        optimizer: optim.Optimizer,
        workload: Json,
        options: Options,
        precision: Precision,
    ) -> None:
        """`network` is the model as a step calls it, before any compiling."""
        self.model, self._uncompiled, self._options = model, network, options
        self._device = next(model.parameters()).device
        self.optimizer = _tuned(optimizer, options, precision.scales_loss)
        self._first_rate = self.optimizer.param_groups[0]["lr"]
        self._clip_norm = workload.get("clip_norm")
        self._autocast_type = getattr(torch, precision.activations) if precision.mixed else None
        self._scaler = torch.amp.GradScaler(
            self._device.type, _FIRST_SCALE, growth_interval=_NEVER, enabled=precision.scales_loss
        )

        self._compile({})

        self._schedule, self._graphed = workload.get("schedule"), options.cuda_graph
        if self._schedule and options.cuda_graph:
            # A number would be frozen into the graph.
            self.optimizer.param_groups[0]["lr"] = torch.zeros((), device=self._device)
        self._start_schedule()

    @abstractmethod
    def weights(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, by their names in a checkpoint."""

    @abstractmethod
    def layer_names(self) -> dict[nn.Module, str]:
        """The modules that a profile has rows for."""

    @abstractmethod
    def _result_and_loss(self, batch: AnyBatch) -> tuple[Any, Tensor]:
        """What the model returns, as it is, and the loss."""

    @abstractmethod
    def _output(self, result: Any, loss: Tensor) -> Tensor:
        """That result as the protocol wants it."""

    def restart(self) -> None:
        """For a whole run. The state is reset in place, since a CUDA graph holds its addresses."""
        if self.optimizer.param_groups[0].get("dampening"):
            # Such momentum starts as the first gradient, which zeros cannot stand for.
            if self._graphed:
                raise UnavailableError("a CUDA graph cannot start SGD with dampening again")
            self.optimizer.state.clear()
        for state in self.optimizer.state.values():
            for tensor in filter(torch.is_tensor, state.values()):
                tensor.zero_()
        first = {"scale": _FIRST_SCALE, "_growth_tracker": 0, "growth_interval": _GROWTH_INTERVAL}
        self._scaler.load_state_dict(self._scaler.state_dict() | first)
        self._start_schedule()

    def step(self, batch: AnyBatch) -> Tensor:
        """Returns the loss. This much can be captured as a CUDA graph."""
        _, loss = self._backward(batch)
        self._update()
        return loss.detach()

    def profiled_step(self, batch: AnyBatch) -> None:
        self._backward(batch)
        with torch.profiler.record_function(UPDATE):
            self._update()

    def recompiled(self, inductor_options: Json) -> "Steps[AnyBatch]":
        """The same weights and optimiser, with code of its own."""
        other = copy.copy(self)
        other._compile(inductor_options)
        return other

    def advance_schedule(self) -> None:
        if not self._rates:
            return
        group = self.optimizer.param_groups[0]
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(next(self._rates))
        else:
            group["lr"] = next(self._rates)

    def skipped_steps(self) -> int:
        """Counted from the scale, which only ever halves, so that counting adds no kernel to the step."""
        if not self._scaler.is_enabled():
            return 0
        return round(math.log2(_FIRST_SCALE / max(self._scaler.get_scale(), _SMALLEST_SCALE)))

    def exact_step(self, batch: AnyBatch) -> dict[str, Tensor]:
        """A whole step. Returns its output, loss and gradients."""
        scale = self._scaler.get_scale()
        result, loss = self._backward(batch)
        output, weights = self._output(result, loss), self._trained().items()
        # Copies, since clipping scales them in place.
        tensors = {GRADIENT + name: w.grad.to_dense() / scale for name, w in weights if w.grad is not None}
        self._update()
        # As in Plumb, a skipped step does not count.
        if self._scaler.get_scale() == scale:
            self.advance_schedule()
        return {name: on_host(t) for name, t in {**tensors, "output": output, "loss": loss}.items()}

    def exact_steps(self, batch: AnyBatch, steps: int) -> dict[str, Tensor]:
        """What `plumb step` writes."""
        first = self.exact_step(batch)
        losses = [first["loss"], *(self.exact_step(batch)["loss"] for _ in range(steps - 1))]
        weights = {name: on_host(weight) for name, weight in self.weights().items()}
        return {**first, "loss": torch.stack(losses), **weights}

    def apply(self, gradients: Mapping[str, Tensor]) -> None:
        """A step of the optimiser alone. It passes over a parameter that is given no gradient."""
        self.optimizer.zero_grad()
        for name, weight in self._trained().items():
            if name in gradients:
                weight.grad = self._scaler.scale(torch.empty_like(weight).copy_(gradients[name]))
        self._update()
        self.advance_schedule()

    def _compile(self, extra: Json) -> None:
        options = self._options
        self._network: Callable[..., Any] = self._uncompiled
        self._forward: Callable[[AnyBatch], tuple[Any, Tensor]] = self._result_and_loss
        if options.compile_mode:
            self._network = compiled(self._uncompiled, options, extra)
            if options.compile_loss:
                self._forward = compiled(self._forward, options, extra)

    def _start_schedule(self) -> None:
        self._rates = _scheduled_rates(self._schedule, self._first_rate) if self._schedule else None
        self.advance_schedule()

    def _autocast(self) -> contextlib.AbstractContextManager[Any]:
        dtype = self._autocast_type
        return torch.autocast(self._device.type, dtype) if dtype else contextlib.nullcontext()

    def _trained(self) -> dict[str, Tensor]:
        """A tied weight goes by its first name."""
        waiting = set(_trained_by(self.optimizer))
        trained = {}
        for name, weight in self.weights().items():
            if weight in waiting:
                waiting.remove(weight)
                trained[name] = weight
        return trained

    def _backward(self, batch: AnyBatch) -> tuple[Any, Tensor]:
        self.optimizer.zero_grad()
        result, loss = self._forward(batch)
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        return result, loss

    def _update(self) -> None:
        if self._clip_norm:
            self._scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(_trained_by(self.optimizer), self._clip_norm)
        self._scaler.step(self.optimizer)
        self._scaler.update()


class Trainer(Steps[Batch]):
    """Of a list of layers."""

    model: Model

    def __init__(
        self, model: Model, workload: Json, options: Options = _PLAIN, precision: Precision = FLOAT64
    ) -> None:
        optimizer = _make_optimizer(list(model.parameters()), workload["optimizer"])
        network = as_in_a_script(model) if options.compile_mode else across_ranks(model, options)
        super().__init__(model, network, optimizer, workload, options, precision)
        self._loss = _LOSSES[workload["loss"]]

    def predict(self, samples: Tensor) -> Tensor:
        with torch.inference_mode(), self._autocast():
            output: Tensor = self._network(samples)
            return output

    def weights(self) -> dict[str, Tensor]:
        return self.model.weights()

    def layer_names(self) -> dict[nn.Module, str]:
        return self.model.layer_names

    def _result_and_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with self._autocast():
            output = self._network(batch.input, batch.lengths)
            return output, self._loss(output, batch.target)

    def _output(self, result: Tensor, loss: Tensor) -> Tensor:
        return result


def on_host(tensor: Tensor) -> Tensor:
    """Contiguous, and 32 bits or wider."""
    wide = tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
    return wide.detach().cpu().contiguous()
