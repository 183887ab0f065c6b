"""The plots of step times: the headline's axis, and throughput against batch size or threads."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from ..environments import STACKS
from ..estimates import Estimate
from ..results import Result
from .axes import LogAxis
from .lines import Series, line_plot
from .ranking import Ranking, best_by_stack
from .text import counted, number


def lead_axis(ranking: Ranking) -> LogAxis:
    """For the headline. It always shows 1, with room on both sides."""
    cells = [pair.lead.median for rival in ranking.rivals for pair in rival.pairs.values()]
    return LogAxis([0.8, 1.5, *cells, *(bound for rival in ranking.rivals for bound in rival.lead)])


def _lines(cells: dict[int, list[Result]]) -> dict[str, dict[int, Estimate]]:
    lines: dict[str, dict[int, Estimate]] = {}
    for position in sorted(cells):
        for stack, result in best_by_stack(cells[position]).items():
            if rate := result.rate("step_ms"):
                lines.setdefault(stack, {})[position] = rate
    return lines


def _series(stack: str, style: int, line: dict[int, Estimate]) -> Series:
    points = [(position, rate.median) for position, rate in line.items()]
    band = [(position, rate.low, rate.high) for position, rate in line.items()]
    notes = [f"{stack}: {number(rate.median)} samples a second" for rate in line.values()]
    return Series(stack, points, style, band, notes)


def scaling_plots(ranking: Ranking, styles: dict[str, int]) -> Iterator[tuple[str, Markup]]:
    """With their titles: training samples a second, as the batch size or the thread count varies."""
    groups: dict[tuple[str, str], dict[int, list[Result]]] = {}
    for cell, results in ranking.cells.items():
        case = f"{cell.workload}, {cell.precision}"
        groups.setdefault(("batch size", f"{case}, {counted(cell.threads, 'thread')}"), {})[cell.batch] = (
            results
        )
        groups.setdefault(("threads", f"{case}, batch {cell.batch}"), {})[cell.threads] = results
    for (across, title), cells in sorted(groups.items(), key=lambda group: group[0][0]):
        lines = _lines(cells)
        if len({position for line in lines.values() for position in line}) > 1:
            series = [
                _series(stack, style, lines[stack]) for stack, style in styles.items() if stack in lines
            ]
            description = f"Training samples a second by {across}: {title}"
            plot = line_plot(
                series, across, "samples a second", logarithmic=True, error_bars=True, description=description
            )
            yield title, plot


def series_numbers(rankings: Sequence[Ranking]) -> dict[str, int]:
    """Which colour and dashes each stack has. The built-in ones keep theirs from report to report."""
    stacks = dict.fromkeys([*STACKS, *(result.stack for ranking in rankings for result in ranking.results)])
    return {stack: number for number, stack in enumerate(stacks)}
