"""Where a step's time goes, layer by layer.

A machine's speed drifts, so each profile is kept as shares of unprofiled steps taken beside it. The rows are
those shares of the measured step. What the kernels leave of it is the time between them.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ..protocol import BETWEEN_KERNELS, NO_LAYER, OPTIMIZER
from ..results import LayerTime
from ..variants import Variant
from . import timing
from .inputs import Model
from .launcher import Launcher
from .runner import KernelRow, Runner
from .stacks import built_in_stack

# A profiler keeps every event, and these are enough for a mean.
MOST_STEPS = 50
# A layer and a phase.
Place = tuple[str, str]


@dataclass(frozen=True)
class Turn:
    rows: list[KernelRow]
    # Without the profiler.
    step_ms: float

    @property
    def share_in_kernels(self) -> float:
        return sum(row.ms for row in self.rows) / self.step_ms


@dataclass(frozen=True)
class LayerSizes:
    """The same for every stack, and known only where Plumb can run."""

    flops: dict[Place, float] = field(default_factory=dict)
    trained_values: dict[str, float] = field(default_factory=dict)


def take_turn(runner: Runner, window_steps: int) -> Turn:
    steps = min(window_steps, MOST_STEPS)
    # The other stacks have had the caches and the cores.
    runner.time(max(steps // 2, 1))
    step = timing.take_sample(runner.process, runner.time, steps)[0]
    rows, _ = runner.profile(steps)
    timing.settle(runner.process)
    return Turn(rows, step.milliseconds)


def find_layer_sizes(launcher: Launcher, plumb: Path, model: Model) -> LayerSizes:
    with closing(launcher.start(built_in_stack("plumb", plumb).command, Variant("sizes"))[0]) as runner:
        runner.load(model, {})
        rows, trained = runner.profile(1)
    values: dict[str, float] = {}
    for weight, count in trained.items():
        layer = weight.rpartition(".")[0] or NO_LAYER
        values[layer] = values.get(layer, 0) + count
    flops: dict[Place, float] = {}
    for row in rows:
        flops[row.layer, row.phase] = flops.get((row.layer, row.phase), 0) + row.flops
    return LayerSizes(flops, values)


def profile_of(turns: Sequence[Turn], step_ms: float, sizes: LayerSizes) -> list[LayerTime]:
    """From the middle half of the turns, which leaves out those that other work disturbed."""
    ordered = sorted(turns, key=lambda turn: turn.share_in_kernels)
    kept = ordered[len(turns) // 4 : len(turns) - len(turns) // 4]
    times: dict[Place, float] = {}
    kernels: Counter[str] = Counter()

    def share_out(ms: float, weights: dict[Place, float]) -> None:
        total = sum(weights.values())
        for place, weight in weights.items():
            times[place] = times.get(place, 0) + ms * weight / total

    # Every stack updates many layers in one kernel, whose time goes with the values that it moves.
    updated = {(layer, "update"): count for layer, count in sizes.trained_values.items() if count}
    for turn in kept:
        for row in turn.rows:
            places = updated if row.layer == OPTIMIZER and updated else {(row.layer, row.phase): 1.0}
            share_out(row.ms / turn.step_ms * step_ms / len(kept), places)
            kernels[row.phase] += max(round(row.kernels), 1)
    if (rest := step_ms - sum(times.values())) > 0:
        share_out(rest, {(BETWEEN_KERNELS, phase): count for phase, count in kernels.items()})
    rows = (LayerTime(*place, ms, sizes.flops.get(place, 0)) for place, ms in times.items())
    return sorted(rows, key=lambda row: -row.ms)
