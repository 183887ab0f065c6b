"""The tables that a report leads with. They favour no stack and give no verdict."""

import math
from collections.abc import Collection, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from ..precisions import PRECISIONS
from ..results import Cell, Result
from .ranking import Ranking, best_by_stack, by_precision, median, unranked_because
from .tables import Table, without_empty_columns
from .text import number, times

TIMES_CAPTION = "Milliseconds a training step, in each stack's faster setting."
_RELATIVE_CAPTION = (
    "Each stack's step time over the least time on the same workload, so lower is faster. Figures are "
    "geometric means, in each stack's faster setting."
)
_PARTIAL_CAPTION = " Brackets give its cells, where it is not ranked in all."
_GAIN_CAPTION = (
    " A gain is the stack's own fp32 time over its time in 16 bits. Those are different cells, measured "
    "minutes apart, so it includes any drift of the machine."
)


class Overview(NamedTuple):
    table: Table
    caption: str


def _is_16_bit(precision: str) -> bool:
    return precision in PRECISIONS and PRECISIONS[precision].activations != "float32"


def _unranked(results: Sequence[Result], stack: str) -> str:
    return ", ".join(dict.fromkeys(unranked_because(result) for result in results if result.stack == stack))


def _time(results: Sequence[Result], stack: str) -> str:
    if best := best_by_stack(results).get(stack):
        return number(median(best))
    ms = min((median(result) for result in results if result.stack == stack), default=math.inf)
    return _unranked(results, stack) if ms == math.inf else f"{number(ms)} ({_unranked(results, stack)})"


def _ranked_times(ranking: Ranking) -> dict[Cell, dict[str, float]]:
    return {
        cell: {stack: median(result) for stack, result in best_by_stack(results).items()}
        for cell, results in ranking.cells.items()
    }


def _over_least(cells: Sequence[dict[str, float]], stack: str) -> list[float]:
    return [ms[stack] / min(ms.values()) for ms in cells if stack in ms]


def _stacks(ranking: Ranking) -> list[str]:
    """By their times in the first precision, then in the next."""
    ms = _ranked_times(ranking)
    columns = [[ms[cell] for cell in cells] for cells in by_precision(ranking.cells).values()]

    def means(stack: str) -> list[float]:
        return [geometric_mean(_over_least(cells, stack) or [math.inf]) for cells in columns]

    return sorted(dict.fromkeys(result.stack for result in ranking.results), key=means)


def _mean(values: Sequence[float], cells: int) -> str:
    return times(geometric_mean(values)) + (f" ({len(values)} of {cells})" if len(values) < cells else "")


def has_several_cases(ranking: Ranking) -> bool:
    """Whether its cells differ in more than precision."""
    return len({cell._replace(precision="") for cell in ranking.cells}) > 1


def overview(ranking: Ranking) -> Overview:
    """A row for each stack, and a column for each precision and for each gain from 16 bits."""
    ms, is_relative = _ranked_times(ranking), has_several_cases(ranking)
    precisions = by_precision(ranking.cells)

    def figure(stack: str, cells: Collection[Cell]) -> str:
        results = [result for cell in cells for result in ranking.cells[cell]]
        if not is_relative:
            return _time(results, stack)
        ratios = _over_least([ms[cell] for cell in cells], stack)
        return _mean(ratios, len(cells)) if ratios else _unranked(results, stack)

    def gain(stack: str, cells: Collection[Cell]) -> str:
        both = ((ms.get(cell._replace(precision="fp32"), {}), ms[cell]) for cell in cells)
        gains = [fp32[stack] / own[stack] for fp32, own in both if stack in fp32 and stack in own]
        return _mean(gains, len(cells)) if gains else ""

    columns = [
        (f"{name} time" if is_relative else f"{name}, ms", figure, cells)
        for name, cells in precisions.items()
    ]
    columns += [(f"Gain from {name}", gain, cells) for name, cells in precisions.items() if _is_16_bit(name)]
    rows = [[stack, *(write(stack, cells) for _, write, cells in columns)] for stack in _stacks(ranking)]
    table = without_empty_columns(Table(["Stack", *(title for title, _, _ in columns)], rows))
    caption = _RELATIVE_CAPTION if is_relative else TIMES_CAPTION
    if any("× (" in text for row in rows for text in row[1:]):
        caption += _PARTIAL_CAPTION
    if any(any(row[1 + len(precisions) :]) for row in rows):
        caption += _GAIN_CAPTION
    return Overview(table, caption)


def times_table(ranking: Ranking) -> Table:
    """A row for each cell, in their order."""
    stacks = _stacks(ranking)
    rows = [
        [ranking.names[cell], *(_time(results, stack) for stack in stacks)]
        for cell, results in ranking.cells.items()
    ]
    return Table(["Workload", *stacks], rows)
