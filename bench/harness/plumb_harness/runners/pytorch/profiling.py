"""Kernel time by layer and phase, from PyTorch's profiler."""

import bisect
import contextlib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.autograd.profiler import profile, record_function
from torch.autograd.profiler_util import FunctionEvent

from ...protocol import NO_LAYER, OPTIMIZER
from ..session import KernelTimes
from . import provenance

# The names of our own ranges.
UPDATE, _LAYER = "plumb update", "plumb layer "
_BACKWARD_NODE = "autograd::engine::evaluate_function"
_OP = re.compile(r"\w+::\w+")


class _Place(NamedTuple):
    layer: str = NO_LAYER
    phase: str = "forward"
    # The compiled region, if it is in one.
    region: str = ""


@contextlib.contextmanager
def _ranges_around(layers: Mapping[nn.Module, str]) -> Iterator[None]:
    ranges: list[Any] = []

    def enter(module: nn.Module, _: object) -> None:
        ranges.append(record_function(_LAYER + layers[module]).__enter__())  # type: ignore[no-untyped-call]

    def leave(*_: object) -> None:
        ranges.pop().__exit__(None, None, None)

    with contextlib.ExitStack() as hooks:
        # A scripted module takes no hooks, and so counts with its parent.
        for module in (layer for layer in layers if not isinstance(layer, torch.jit.ScriptModule)):
            hooks.enter_context(module.register_forward_pre_hook(torch.compiler.disable(enter), prepend=True))  # type: ignore[no-untyped-call]
            hooks.enter_context(module.register_forward_hook(torch.compiler.disable(leave), always_call=True))  # type: ignore[no-untyped-call]
        yield


def _event_cost_us() -> float:
    """What recording an op adds to the ops around it."""
    matrix, calls, batches = torch.empty(1, 1), 100, 10

    def microseconds() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            matrix.t()
        return 1e6 * (time.perf_counter() - start)

    with profile(use_kineto=True) as recorded:
        slow = min(microseconds() for _ in range(batches))
    plain = min(microseconds() for _ in range(batches))
    return max(slow - plain, 0) * batches / len(recorded.function_events)


def _within(event: FunctionEvent) -> Iterator[FunctionEvent]:
    yield event
    for child in event.cpu_children:
        yield from _within(child)


class _Tally:
    """On a CPU, a kernel is an outermost op. On a GPU, it is what such an op launches."""

    def __init__(self, on_cpu: bool, layers_of: provenance.Lookup) -> None:
        self.microseconds: Counter[tuple[str, str]] = Counter()
        self.kernels: Counter[tuple[str, str]] = Counter()
        self._on_cpu, self._layers_of = on_cpu, layers_of
        self._event_cost = _event_cost_us() if on_cpu else 0
        # An op has the number that autograd's next node will get, so the last op with a number made its node.
        self._numbers: list[int] = []
        self._makers: list[_Place] = []
        self._last_node = _Place(phase="backward")

    def visit(self, event: FunctionEvent, place: _Place) -> None:
        name = event.name
        if name == UPDATE:
            place = _Place(OPTIMIZER, "update")
        elif name.startswith(_LAYER):
            place = place._replace(layer=name.removeprefix(_LAYER))
        elif name.startswith(provenance.REGION):
            place = place._replace(region=name)
        elif name.startswith(_BACKWARD_NODE):
            place = self._place_of_node(event.sequence_nr)
        if place.phase == "forward" and event.sequence_nr >= (self._numbers[-1] if self._numbers else 0):
            self._numbers.append(event.sequence_nr)
            self._makers.append(place)

        if _OP.fullmatch(name):
            self._add([place.layer], place.phase, [event], event.cpu_time_total)
        elif name.startswith(provenance.GRAPH):
            for marker, events, span in provenance.kernels_of(event):
                layers = self._layers_of(place.region, place.phase == "backward", marker)
                self._add(layers or [place.layer], place.phase, events, span)
        else:
            for child in event.cpu_children:
                self.visit(child, place)

    def _place_of_node(self, number: int) -> _Place:
        """A node that stores a weight's gradient has no number. It runs just after the one that made it."""
        if found := bisect.bisect_right(self._numbers, number):
            self._last_node = self._makers[found - 1]._replace(phase="backward")
        return self._last_node

    def _add(self, layers: list[str], phase: str, events: list[FunctionEvent], span: float) -> None:
        """The layers of a fused kernel share it equally."""
        inner = [one for event in events for one in _within(event)]
        if self._on_cpu:
            times = [max(span - self._event_cost * (len(inner) - 1), 0)]
        else:
            times = [kernel.duration for event in inner for kernel in event.kernels]
        for layer in layers:
            self.microseconds[layer, phase] += sum(times) / len(layers)  # type: ignore[assignment]
            self.kernels[layer, phase] += len(times) / len(layers)  # type: ignore[assignment]


def kernel_times(
    step: Callable[[], object],
    steps: int,
    layers: Mapping[nn.Module, str],
    device: torch.device,
    layers_of: provenance.Lookup,
) -> list[KernelTimes]:
    """`layers` are those that run eagerly, and `step` has its update in a range named UPDATE."""
    on_cpu, synchronize = device.type == "cpu", torch.get_device_module(device).synchronize
    with _ranges_around(layers):
        # The first step may compile, and make the optimiser's state.
        step()
        synchronize()
        with profile(use_kineto=True, use_device=None if on_cpu else device.type) as recorded:
            for _ in range(steps):
                step()
            synchronize()
    tally = _Tally(on_cpu, layers_of)
    for event in recorded.function_events:
        if event.cpu_parent is None and event.device_type.name == "CPU":
            tally.visit(event, _Place())
    return [
        KernelTimes(*row, microseconds / 1000 / steps, tally.kernels[row] / steps)
        for row, microseconds in tally.microseconds.most_common()
        if tally.kernels[row]
    ]
