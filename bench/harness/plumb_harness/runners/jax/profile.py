"""Kernel times by layer. The profiler names each kernel's instruction, and the compiled code its scope."""

import heapq
import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax

from ...errors import UnavailableError
from ...protocol import NO_LAYER, OPTIMIZER, PHASES
from ..session import KernelTimes

_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%(\S+) = (.*)$", re.MULTILINE)
_COMPUTATION = re.compile(r"^%(\S+) .*\n((?: .*\n)*)", re.MULTILINE)
_PRODUCT = re.compile(r" (?:dot|convolution)\(.*")
# These only run other instructions.
_CONTROL_FLOW = re.compile(r" (while|conditional)\(")
_ENDED = "end: "


class _Kernel(NamedTuple):
    start_ns: float
    end_ns: float
    instruction: str


def scope(layer: str) -> Any:
    """A context for tracing a layer. In hexadecimal, any name comes through XLA's text unchanged."""
    return jax.named_scope(f"layer_{layer.encode().hex()}")


def _owner(instruction: str) -> tuple[str, str] | None:
    if not (path := re.search(r'op_name="(jit[^"]*/[^"]*)"', instruction)):
        return None
    layers = re.findall(r"\blayer_([0-9a-f]+)\b", path[1])
    layer = bytes.fromhex(layers[-1]).decode() if layers else NO_LAYER
    return layer, "update" if layer == OPTIMIZER else "backward" if "transpose(" in path[1] else "forward"


def _owners(hlo: str) -> dict[str, tuple[str, str]]:
    """The layer and phase of each instruction that has any. A fusion is its product's, or its last op's."""
    instructions, bodies = dict(_INSTRUCTION.findall(hlo)), dict(_COMPUTATION.findall(hlo))
    operands = {name: re.findall(r"%([\w.\-]+)", text) for name, text in instructions.items()}
    owners = {}
    for name, text in instructions.items():
        products = _PRODUCT.findall("".join(bodies.get(called, "") for called in operands[name]))
        if owner := next(filter(None, map(_owner, [*products, text])), None):
            owners[name] = owner
    # What XLA adds or rewrites has no scope. It goes with what reads it, or else with its latest operand.
    for name in reversed(instructions):
        if name in owners and owners[name][0] != OPTIMIZER:
            owners |= {operand: owners[name] for operand in operands[name] if operand not in owners}
    for name in instructions:
        if known := [owners[operand] for operand in operands[name] if operand in owners]:
            owners.setdefault(name, max(known, key=lambda owner: PHASES.index(owner[1])))
    return owners


def _kernels(trace: Path) -> Iterator[_Kernel]:
    """On a CPU a kernel's event may only hand out its work. Another event marks its end, on any thread."""
    planes = jax.profiler.ProfileData.from_file(str(trace)).planes
    events = [event for plane in planes for line in plane.lines for event in line.events]
    started: dict[str, float] = {}
    for event in sorted(events, key=lambda event: event.start_ns):
        if not event.name.startswith(_ENDED):
            started[event.name] = event.start_ns
        elif (name := event.name.removeprefix(_ENDED)) in started:
            yield _Kernel(started.pop(name), event.start_ns, name)


def _nanoseconds(kernels: list[_Kernel]) -> dict[str, float]:
    """Each moment goes to the unfinished kernel that ends first. The others may be waiting behind it."""
    spent: dict[str, float] = defaultdict(float)
    unfinished: list[tuple[float, str]] = []
    now = 0.0
    for start, end, instruction in [*sorted(kernels), _Kernel(math.inf, math.inf, "")]:
        while unfinished and now < start:
            first_end, first = unfinished[0]
            spent[first] += min(first_end, start) - now
            now = min(first_end, start)
            if now == first_end:
                heapq.heappop(unfinished)
        now = start
        heapq.heappush(unfinished, (end, instruction))
    return spent


def kernel_times(hlo: str, run: Callable[[], None], steps: int) -> list[KernelTimes]:
    """`run` takes that many steps of the compiled program `hlo`, and waits."""
    if jax.default_backend() != "cpu" or not hasattr(jax.profiler, "ProfileData"):
        raise UnavailableError("JAX gives a profile by layer only on a CPU, with jax.profiler.ProfileData")
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    leaves = {name for name, text in _INSTRUCTION.findall(hlo) if not _CONTROL_FLOW.search(text)}
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            run()
        kernels = [k for k in _kernels(next(Path(folder).rglob("*.xplane.pb"))) if k.instruction in leaves]
    if not kernels:
        raise UnavailableError(f"the profiler of jax {jax.__version__} named no kernel")

    owners = defaultdict(lambda: (NO_LAYER, "forward"), _owners(hlo))
    counts = Counter(owners[kernel.instruction] for kernel in kernels)
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for instruction, nanoseconds in _nanoseconds(kernels).items():
        totals[owners[instruction]] += nanoseconds
    return [KernelTimes(*row, totals[row] / steps / 1e6, count / steps) for row, count in counts.items()]
