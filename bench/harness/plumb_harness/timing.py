"""Timing one runner's windows of steps."""

import math
import time

from .errors import StackError
from .precisions import MOST_SKIPS
from .runner import Runner

# Idle threads spin before they sleep: for 0.2 s in LLVM's and Intel's OpenMP, the longest we know.
SETTLE_SECONDS = 0.25


def _updating_window(runner: Runner, steps: int) -> tuple[float, int]:
    """The seconds and skipped steps of a window, which is repeated until it holds an update."""
    seconds, skipped = 0.0, 0
    while skipped <= MOST_SKIPS:
        window = runner.time(steps)
        seconds += window.seconds
        skipped += window.skipped_steps
        if window.skipped_steps < steps:
            return seconds, skipped
    raise StackError(f"loss scaling skipped {skipped} steps in a row")


def warm_up(runner: Runner, window_seconds: float) -> tuple[int, str]:
    """Runs the slow first steps. Returns how many steps fill a window, and the runner's chosen variant."""
    variant = runner.time(1).variant
    # A loss scale is found, and a CUDA graph captured, before any step's time is believed.
    _updating_window(runner, 1)
    steps = 1
    while (seconds := runner.time(steps).seconds) < window_seconds / 2:
        steps *= 2
    return math.ceil(steps * window_seconds / seconds), variant


def milliseconds_per_update(runner: Runner, steps: int) -> tuple[float, int]:
    """Times one window, once the previous runner has let go of the cores. Also gives its skipped steps."""
    time.sleep(SETTLE_SECONDS)
    seconds, skipped = _updating_window(runner, steps)
    # Only the last of repeated windows holds updates.
    return 1000 * seconds / (steps - skipped % steps), skipped
