"""Timing one runner's windows of steps."""

import math
import time

from .runner import Runner

# Idle threads spin before they sleep: for 0.2 s in LLVM's and Intel's OpenMP, the longest we know.
SETTLE_SECONDS = 0.25


def warm_up(runner: Runner, window_seconds: float) -> int:
    """Runs the slow first steps, and returns how many steps fill a window."""
    runner.time(1)
    steps = 1
    while (seconds := runner.time(steps)) < window_seconds / 2:
        steps *= 2
    return math.ceil(steps * window_seconds / seconds)


def milliseconds_per_step(runner: Runner, steps: int) -> float:
    """Times one window, once the previous runner has let go of the cores."""
    time.sleep(SETTLE_SECONDS)
    return 1000 * runner.time(steps) / steps
