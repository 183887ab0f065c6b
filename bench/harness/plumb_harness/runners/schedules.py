"""A workload's rate schedule as a formula, for the frameworks whose own schedules differ from PyTorch's."""

import math
from typing import Any

from ..protocol import Json


def rate_factor(schedule: Json, step: Any, xp: Any) -> Any:
    """What multiplies `lr` after `step` updates, a float scalar. `xp` gives cos, floor, minimum and where."""
    warmup = schedule.get("warmup_steps", 0)
    factor = _curve(schedule, step - warmup, schedule.get("total_steps", 0) - warmup, xp)
    return xp.where(step < warmup, (step + 1) / warmup, factor) if warmup else factor


def _anneal(start: float, end: float, position: Any, length: float, xp: Any) -> Any:
    done = xp.minimum(position / length, 1.0) if length > 0 else 0 * position + 1
    return end + (start - end) * (1 + xp.cos(math.pi * done)) / 2


def _curve(schedule: Json, step: Any, length: int, xp: Any) -> Any:
    match schedule["type"]:
        case "step":
            return schedule.get("gamma", 0.1) ** xp.floor(step / schedule["step_size"])
        case "cosine":
            return _anneal(1.0, schedule.get("final_factor", 0.0), step, length, xp)
        case "one_cycle":
            first = 1 / schedule.get("div_factor", 25)
            last = first / schedule.get("final_div_factor", 1e4)
            peak = schedule.get("pct_start", 0.3) * length - 1
            falling = _anneal(1.0, last, step - peak, length - 1 - peak, xp)
            return xp.where(step <= peak, _anneal(first, 1.0, step, peak, xp), falling)
    return 0 * step + 1
