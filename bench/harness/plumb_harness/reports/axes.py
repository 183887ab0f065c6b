"""The two kinds of axis. Each has `ticks`, a `label` for one, and places a value between two positions."""

import math
from collections.abc import Iterable


class LinearAxis:
    """From a round number to a round number."""

    MOST_INTERVALS = 6

    def __init__(self, values: Iterable[float], whole: bool = False) -> None:
        listed = list(values) or [0.0]
        low, high = min(listed), max(listed)
        if high - low <= 1e-9 * abs(high):
            low, high = (low - abs(low) / 10, high + abs(high) / 10) if high else (0, 1)
        decade = 10.0 ** math.floor(math.log10((high - low) / self.MOST_INTERVALS))
        for factor in (1, 2, 5, 10, 20):
            self._step = max(factor * decade, 1 if whole else 0)
            first, last = math.floor(low / self._step + 1e-9), math.ceil(high / self._step - 1e-9)
            if last - first <= self.MOST_INTERVALS:
                break
        self.ticks = [multiple * self._step for multiple in range(first, last + 1)]

    def at(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)

    def label(self, tick: float) -> str:
        decimals = max(-math.floor(math.log10(self._step) + 1e-9), 0)
        return f"{tick:,.{decimals}f}" if decimals <= 4 and abs(tick) < 1e6 else f"{tick:.4g}"


class LogAxis:
    """Equal ratios take equal room, so half the speed looks as far from 1 as twice."""

    MARGIN = 1.15
    MOST_TICKS = 7
    # The round numbers of a decade, from the finest choice to the coarsest.
    _STEPS = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))

    def __init__(self, values: Iterable[float], ticks_at_values: bool = False) -> None:
        ordered = sorted(set(values))
        self._low, self._high = ordered[0] / self.MARGIN, ordered[-1] * self.MARGIN
        self._ticks_at_values = ticks_at_values
        ticks = ordered if ticks_at_values else self._round_numbers()
        self.ticks = ticks[:: math.ceil(len(ticks) / self.MOST_TICKS) or 1]

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        return round(start + (end - start) * math.log(value / self._low, self._high / self._low), 2)

    def label(self, tick: float) -> str:
        if self._ticks_at_values:
            return str(tick)
        prefixes = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
        return next((f"{tick / size:g}{prefix}" for size, prefix in prefixes if tick >= size), f"{tick:g}")

    def _round_numbers(self) -> list[float]:
        """The finest that are not too many."""
        decades = range(math.floor(math.log10(self._low)), math.ceil(math.log10(self._high)))
        for steps in self._STEPS:
            candidates = (step * 10.0**decade for decade in decades for step in steps)
            ticks = [tick for tick in candidates if self._low <= tick <= self._high]
            if len(ticks) <= self.MOST_TICKS:
                break
        return ticks
