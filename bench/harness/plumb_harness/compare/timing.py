"""Timing windows of steps, so that neither a busy machine nor a runner's clock can mislead."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from ..errors import StackError
from ..meters import Energy, Meter
from ..precisions import MOST_SKIPS
from .machine import TICK_SECONDS, busy_seconds
from .process import Process
from .runner import Runner, Window

# Times that many steps of one kind.
Request = Callable[[int], Window]

# A window of slow steps may stretch to this many of them, and to this many times its length.
STRETCH = 4
ATTEMPTS = 3
# No real step takes under a nanosecond.
MOST_STEPS_A_SECOND = 1e9
# Of the runner's cores. More than this for other work spoils a window.
BUSY_SHARE = 0.1
# A window may leave this share of its request's time, and these seconds, to the reply.
UNCOUNTED_SHARE, UNCOUNTED_SECONDS = 0.1, 0.02
# Idle threads spin before they sleep: for 0.2 s in LLVM's and Intel's OpenMP, the longest we know.
MOST_SETTLE_SECONDS = 0.5
# Generous, for fetching a value of an output from a device and adding it to a mean.
READING_SECONDS = 2e-8


@dataclass(frozen=True)
class Timed:
    """One kind of timing: training steps, or forward passes on some rows."""

    rows: int | None = None
    wait_each: bool = False
    outputs_per_row: int = 0

    @property
    def reading(self) -> float:
        """The seconds that a runner has, after a window, to read its result."""
        return READING_SECONDS * (self.rows or 0) * self.outputs_per_row

    def request(self, runner: Runner) -> Request:
        return partial(runner.infer, rows=self.rows, wait_each=self.wait_each) if self.rows else runner.time


STEP_ALONE = {"step": Timed()}


@dataclass(frozen=True)
class Sample:
    milliseconds: float
    steps: int
    window: Window
    cpu_seconds: float
    page_faults: int
    busy: bool
    # Where a meter was given.
    energy: Energy | None


def _updating_window(request: Request, steps: int) -> Window:
    """Repeated until it holds an update. The time of skipped steps counts."""
    seconds, wall_seconds, skipped = 0.0, 0.0, 0
    while skipped <= MOST_SKIPS:
        window = request(steps)
        seconds, wall_seconds = seconds + window.seconds, wall_seconds + window.wall_seconds
        skipped += window.skipped_steps
        if window.skipped_steps < steps:
            return Window(seconds, wall_seconds, skipped, window.peak_device_bytes)
    raise StackError(f"loss scaling skipped {skipped} steps in a row")


def steps_for(request: Request, window_seconds: float) -> int:
    """How many steps fill a window. The first step has been taken, and this finishes the warm-up."""
    # A loss scale is found before any step's time is believed.
    steps, window = 1, _updating_window(request, 1)
    if window.skipped_steps:
        window = request(1)
    while window.wall_seconds < window_seconds / 2:
        steps = math.ceil(steps * min(8, window_seconds / window.wall_seconds))
        if steps > MOST_STEPS_A_SECOND * max(window_seconds, 1):
            raise StackError("the runner answers without waiting for the device: its steps take no time")
        window = request(steps)
    fitting = steps * window_seconds / window.wall_seconds
    return math.ceil(max(fitting, min(STRETCH, STRETCH * fitting)))


def settle(process: Process) -> None:
    """Waits for the runner's threads to let go of the cores. Those that never do must not slow the others."""
    deadline = time.monotonic() + MOST_SETTLE_SECONDS
    while process.group.is_running():
        if time.monotonic() > deadline:
            process.pause()
            return
        time.sleep(0.01)


def _sample(process: Process, request: Request, steps: int, meter: Meter | None) -> Sample:
    before, busy_before = process.group.usage(), busy_seconds(process.cores)
    with meter.record() if meter else nullcontext() as recording:
        window = _updating_window(request, steps)
    busy, after = busy_seconds(process.cores) - busy_before, process.group.usage()
    own = after.cpu_seconds - before.cpu_seconds
    # Each core's clock, and the runner's, may be out by a tick.
    allowed = len(process.cores) * (BUSY_SHARE * window.wall_seconds + TICK_SECONDS) + TICK_SECONDS
    # Only the last of repeated windows holds updates.
    updates = steps - window.skipped_steps % steps
    faults = after.page_faults - before.page_faults
    energy = recording.energy if recording else None
    return Sample(1000 * window.seconds / updates, updates, window, own, faults, busy - own > allowed, energy)


def _is_much(uncounted_seconds: float, window: Window) -> bool:
    return uncounted_seconds > UNCOUNTED_SHARE * window.wall_seconds + UNCOUNTED_SECONDS


def take_sample(
    process: Process, request: Request, steps: int, reading: float = 0, meter: Meter | None = None
) -> tuple[Sample, int]:
    """Also gives how many windows were thrown away. The runner has `reading` seconds to read its result."""
    busy: list[Sample] = []
    for attempt in range(ATTEMPTS):
        sample = _sample(process, request, steps, meter)
        settle(process)
        window = sample.window
        if not _is_much(window.wall_seconds - window.seconds - reading, window):
            if not sample.busy:
                return sample, attempt
            busy.append(sample)
    if busy:
        return min(busy, key=lambda sample: sample.milliseconds), ATTEMPTS - 1
    raise process.failure(
        f"stops its clock without waiting for the device: it gave {window.seconds:.3g} s for steps "
        f"whose result took {window.wall_seconds:.3g} s"
    )


def check_drained(runner: Runner, steps: int, rows: int) -> None:
    """Catches a runner that answers before its steps are done: a prediction then has to wait for them."""

    def prediction_seconds() -> float:
        start = time.perf_counter()
        runner.predict(rows)
        return time.perf_counter() - start

    usual = min(prediction_seconds() for _ in range(2))
    for _ in range(ATTEMPTS):
        window = runner.time(steps)
        # Twice, because the steps have pushed the prediction's data out of the caches.
        delay = prediction_seconds() - 2 * usual
        if not _is_much(delay, window):
            settle(runner.process)
            return
    raise runner.process.failure(
        f"answers without waiting for the device: steps that it gave {window.seconds:.3g} s for "
        f"went on for another {delay:.3g} s"
    )
