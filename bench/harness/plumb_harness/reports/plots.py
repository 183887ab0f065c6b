"""The geometry of the plots, which templates/plots.svg.j2 draws."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..environments import STACKS
from ..estimates import Estimate
from ..results import Result
from .ranking import Ranking, best_by_stack
from .text import counted

MOST_TICKS = 7


class LogAxis:
    """Equal ratios take equal room, so a loss looks as large as the same win."""

    MARGIN = 1.15

    def __init__(self, values: Iterable[float]) -> None:
        ordered = sorted(values)
        self._low, self._high = ordered[0] / self.MARGIN, ordered[-1] * self.MARGIN

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        return round(start + (end - start) * math.log(value / self._low, self._high / self._low), 2)

    def ticks(self) -> list[float]:
        """The finest round numbers that are not too many."""
        decades = range(math.floor(math.log10(self._low)), math.ceil(math.log10(self._high)))
        for steps in (
            (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9),
            (1, 1.5, 2, 3, 5, 7),
            (1, 2, 5),
            (1, 3),
            (1,),
        ):
            candidates = (step * 10.0**decade for decade in decades for step in steps)
            ticks = [tick for tick in candidates if self._low <= tick <= self._high]
            if len(ticks) <= MOST_TICKS:
                break
        return ticks[:: math.ceil(len(ticks) / MOST_TICKS) or 1]


def tick_label(value: float) -> str:
    size, suffix = next(
        ((s, name) for s, name in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= s), (1, "")
    )
    return f"{value / size:g}{suffix}"


def lead_axis(ranking: Ranking) -> LogAxis:
    """For the headline. It always shows 1, with room on both sides."""
    cells = [pair.lead.median for rival in ranking.rivals for pair in rival.pairs.values()]
    return LogAxis([0.8, 1.5, *cells, *(bound for rival in ranking.rivals for bound in rival.lead)])


class Sweep(NamedTuple):
    """Training samples a second, for each stack, as the batch size or the thread count varies."""

    title: str
    across: str
    lines: dict[str, dict[int, Estimate]]
    positions: list[int]
    x: LogAxis
    y: LogAxis


def _lines(cells: dict[int, list[Result]]) -> dict[str, dict[int, Estimate]]:
    lines: dict[str, dict[int, Estimate]] = {}
    for position in sorted(cells):
        for stack, result in best_by_stack(cells[position]).items():
            if rate := result.rate("step_ms"):
                lines.setdefault(stack, {})[position] = rate
    return lines


def sweeps(ranking: Ranking) -> Iterator[Sweep]:
    groups: dict[tuple[str, str], dict[int, list[Result]]] = {}
    for cell, results in ranking.cells.items():
        case = f"{cell.workload}, {cell.precision}"
        groups.setdefault(("batch size", f"{case}, {counted(cell.threads, 'thread')}"), {})[cell.batch] = (
            results
        )
        groups.setdefault(("threads", f"{case}, batch {cell.batch}"), {})[cell.threads] = results
    for (across, title), cells in sorted(groups.items(), key=lambda group: group[0][0]):
        lines = _lines(cells)
        positions = sorted({position for line in lines.values() for position in line})
        if len(positions) > 1:
            rates = (bound for line in lines.values() for rate in line.values() for bound in rate)
            labelled = positions[:: math.ceil(len(positions) / MOST_TICKS)]
            yield Sweep(title, across, lines, labelled, LogAxis(positions), LogAxis(rates))


def series_numbers(rankings: Sequence[Ranking]) -> dict[str, int]:
    """Which colour and dashes each stack has. The built-in ones keep theirs from report to report."""
    stacks = dict.fromkeys([*STACKS, *(result.stack for ranking in rankings for result in ranking.results)])
    return {stack: number for number, stack in enumerate(stacks)}
