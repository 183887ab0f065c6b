"""The plots of step times: the headline's axis, and throughput against batch size or threads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from ..environments import PLUMB_STACKS, STACKS
from ..estimates import Estimate, outcome
from ..results import Result
from .axes import LogAxis
from .lines import Series, line_plot
from .ranking import Ranking, best_by_stack
from .text import counted, number

# Beyond these, a headline's cells are dots under its mean.
MOST_CELL_BARS = 16


class Bar(NamedTuple):
    name: str
    against: str
    lead: Estimate
    dots: Sequence[float] = ()

    @property
    def colour(self) -> str:
        return outcome(self.lead) or "tie"


def headline_bars(ranking: Ranking) -> list[Bar]:
    """Each geometric mean and then its cells. No other stack's bars stand among Plumb's."""
    bars = []
    ours = [headline for headline in ranking.headlines if headline.subject in PLUMB_STACKS]
    for headline in ours or ranking.headlines:
        cells = [
            Bar(ranking.names[cell], f"{headline.subject} against {pair.theirs.label}", pair.lead)
            for cell, pair in headline.pairs.items()
        ]
        dots = [bar.lead.median for bar in cells] if len(cells) > MOST_CELL_BARS else []
        if len(cells) > 1:
            over = f"geometric mean of {len(cells)} cells"
            bars.append(Bar(f"{headline.subject} in {headline.precision}", over, headline.lead, dots))
        bars += [] if dots else cells
    return bars


def lead_axis(bars: Sequence[Bar]) -> LogAxis:
    """It always shows 1, with room on both sides. A wide interval runs off it, and squeezes no bar."""
    return LogAxis([0.8, 1.5, *(value for bar in bars for value in (bar.lead.median, *bar.dots))])


def _lines(cells: dict[int, list[Result]]) -> dict[str, dict[int, Estimate]]:
    lines: dict[str, dict[int, Estimate]] = {}
    for position in sorted(cells):
        for stack, result in best_by_stack(cells[position]).items():
            if rate := result.rate("step_ms"):
                lines.setdefault(stack, {})[position] = rate
    return lines


def _series(stack: str, style: int, line: dict[int, Estimate]) -> Series:
    points = [(position, rate.median) for position, rate in line.items()]
    band = [(position, *rate.interval) for position, rate in line.items() if rate.interval]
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
