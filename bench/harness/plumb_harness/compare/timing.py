"""Timing windows of steps, so that neither a busy machine nor a runner's clock can mislead."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import StackError
from ..precisions import MOST_SKIPS
from .machine import TICK_SECONDS, busy_seconds
from .process import Process
from .runner import Window

# Times that many steps of one kind.
Request = Callable[[int], Window]

# A window of slow steps may stretch to this many of them, and to this many times its length.
STRETCH = 4
ATTEMPTS = 3
# Of the runner's cores. More than this for other work spoils a window.
BUSY_SHARE = 0.1
# A window may leave this share of its request's time, and these seconds, to the reply.
UNCOUNTED_SHARE, UNCOUNTED_SECONDS = 0.1, 0.02
# Idle threads spin before they sleep: for 0.2 s in LLVM's and Intel's OpenMP, the longest we know.
MOST_SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Sample:
    milliseconds: float
    steps: int
    window: Window
    cpu_seconds: float
    page_faults: int
    busy: bool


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
        window = request(steps)
    fitting = steps * window_seconds / window.wall_seconds
    return math.ceil(max(fitting, min(STRETCH, STRETCH * fitting)))


def settle(process: Process) -> None:
    """Waits for the runner's threads to let go of the cores."""
    deadline = time.monotonic() + MOST_SETTLE_SECONDS
    while process.group.is_running() and time.monotonic() < deadline:
        time.sleep(0.01)


def _sample(process: Process, request: Request, steps: int) -> Sample:
    before, busy_before = process.group.usage(), busy_seconds(process.cores)
    window = _updating_window(request, steps)
    busy, after = busy_seconds(process.cores) - busy_before, process.group.usage()
    own = after.cpu_seconds - before.cpu_seconds
    # Each core's clock, and the runner's, may be out by a tick.
    allowed = len(process.cores) * (BUSY_SHARE * window.wall_seconds + TICK_SECONDS) + TICK_SECONDS
    # Only the last of repeated windows holds updates.
    updates = steps - window.skipped_steps % steps
    faults = after.page_faults - before.page_faults
    return Sample(1000 * window.seconds / updates, updates, window, own, faults, busy - own > allowed)


def _stopped_early(window: Window) -> bool:
    return window.seconds < (1 - UNCOUNTED_SHARE) * window.wall_seconds - UNCOUNTED_SECONDS


def take_sample(process: Process, request: Request, steps: int) -> tuple[Sample, int]:
    """Also gives how many windows were thrown away."""
    trusted: Sample | None = None
    for attempt in range(ATTEMPTS):
        sample = _sample(process, request, steps)
        settle(process)
        if not _stopped_early(sample.window):
            trusted = sample
            if not sample.busy:
                return sample, attempt
    if trusted:
        return trusted, ATTEMPTS - 1
    raise process.failure(
        f"stops its clock without waiting for the device: it gave {sample.window.seconds:.3g} s for steps "
        f"whose result took {sample.window.wall_seconds:.3g} s"
    )
