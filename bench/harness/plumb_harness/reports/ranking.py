"""Who is faster than whom: within a cell, and over the cells of a run."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..environments import PLUMB_STACKS
from ..estimates import Estimate, geometric_mean, is_close, outcome, ratio
from ..results import Cell, Comparison, Result, Run
from .text import NO_VERDICT, cell_names, times

# The measures on which stacks are set against each other.
TIMES = {"step_ms": "training", "inference_ms": "inference", "latency_ms": "batch-1 latency"}


def is_ranked(result: Result) -> bool:
    return bool(result.measured("step_ms")) and result.complete and not result.emulated


def shows_steps(results: Sequence[Result]) -> bool:
    """Unless whole runs are all that was measured."""
    return any(result.measured("step_ms") for result in results) or not any(result.ok for result in results)


def median(result: Result, measure: str = "step_ms") -> float:
    """Infinite if it was not measured."""
    found = result.measured(measure)
    return found.median if found else float("inf")


def best_by_stack(results: Iterable[Result], measure: str = "step_ms") -> dict[str, Result]:
    """Each ranked stack's faster setting, the fastest stack first."""
    best: dict[str, Result] = {}
    for result in sorted(filter(is_ranked, results), key=lambda result: median(result, measure)):
        if result.measured(measure):
            best.setdefault(result.stack, result)
    return best


def in_order(results: Sequence[Result]) -> list[Result]:
    """The fastest stack first, with its settings together."""
    stacks = list(dict.fromkeys([*best_by_stack(results), *(result.stack for result in results)]))
    return sorted(results, key=lambda result: (stacks.index(result.stack), result.setting != "tuned"))


def time_ratio(result: Result, to: Result, measure: str = "step_ms") -> Estimate:
    return ratio(result.samples[measure], to.samples[measure])


def unranked_because(result: Result) -> str:
    if not result.ok:
        return result.status
    if not result.measured("step_ms"):
        return ""
    return "emulated" if result.emulated else "incomplete"


def standing(result: Result, results: Sequence[Result]) -> str:
    """Where a result stands among those of its cell."""
    if not is_ranked(result):
        return unranked_because(result)
    best, *others = sorted(filter(is_ranked, results), key=median)
    behind = time_ratio(result, best)
    if not behind.interval:
        return NO_VERDICT
    if result is best:
        found = {outcome(time_ratio(other, best)) for other in others}
        return NO_VERDICT if None in found else "tie" if "tie" in found else "fastest"
    return "tie" if outcome(behind) == "tie" else f"{times(behind.median)} slower"


def ties_by_noise(result: Result, results: Sequence[Result]) -> bool:
    """With the least time of its cell, and only because the interval is wide."""
    if not is_ranked(result):
        return False
    behind = time_ratio(result, min(filter(is_ranked, results), key=median))
    return outcome(behind) == "tie" and not is_close(behind.median)


class Pair(NamedTuple):
    """Two stacks in one cell, each in its faster setting."""

    ours: Result
    theirs: Result
    # Their time over ours.
    lead: Estimate


def pairs(results: Sequence[Result], stack: str, measure: str = "step_ms") -> list[Pair]:
    """Of one stack with each other in a cell, the fastest first."""
    best = best_by_stack(results, measure)
    if stack not in best:
        return []
    ours = best.pop(stack)
    return [Pair(ours, theirs, time_ratio(theirs, ours, measure)) for theirs in best.values()]


class Headline(NamedTuple):
    """One stack against the fastest other in each cell of one precision."""

    precision: str
    subject: str
    # It has one or more.
    pairs: dict[Cell, Pair]
    # Their geometric mean.
    lead: Estimate


def _subject(cells: Iterable[Sequence[Result]]) -> str | None:
    """Plumb. Without it, the fastest of the stacks that finished the most cells."""
    behind: dict[str, list[float]] = {}
    for results in cells:
        best = best_by_stack(results)
        for stack, result in best.items():
            behind.setdefault(stack, []).append(median(result) / min(map(median, best.values())))
    if ours := [stack for stack in PLUMB_STACKS if stack in behind]:
        return ours[0]
    return min(behind, key=lambda s: (-len(behind[s]), statistics.geometric_mean(behind[s])), default=None)


def headline(cells: Mapping[Cell, Sequence[Result]]) -> Headline | None:
    """Plumb's other stacks are Plumb too, so they count only if no framework is ranked beside it."""
    if not (subject := _subject(cells.values())):
        return None
    every = [(cell, pair) for cell, results in cells.items() for pair in pairs(results, subject)]
    fastest: dict[Cell, Pair] = {}
    for cell, pair in [(c, pair) for c, pair in every if pair.theirs.stack not in PLUMB_STACKS] or every:
        fastest.setdefault(cell, pair)
    if not fastest:
        return None
    samples = [(theirs.samples["step_ms"], ours.samples["step_ms"]) for ours, theirs, _ in fastest.values()]
    return Headline(next(iter(cells)).precision, subject, fastest, geometric_mean(samples))


@dataclass(frozen=True)
class Ranking:
    """One run. Those of a merged comparison are never pooled: they were not measured side by side."""

    run: Run
    cells: dict[Cell, list[Result]]
    names: dict[Cell, str]
    # One for each precision in which two stacks are ranked.
    headlines: list[Headline]

    @property
    def results(self) -> list[Result]:
        return [result for results in self.cells.values() for result in results]


def by_precision(cells: Mapping[Cell, list[Result]]) -> dict[str, dict[Cell, list[Result]]]:
    groups: dict[str, dict[Cell, list[Result]]] = {}
    for cell, results in cells.items():
        groups.setdefault(cell.precision, {})[cell] = results
    return groups


def _rank(run: Run, cells: dict[Cell, list[Result]]) -> Ranking:
    headlines = filter(None, map(headline, by_precision(cells).values()))
    return Ranking(run, cells, cell_names(cells), list(headlines))


def rank(comparison: Comparison) -> list[Ranking]:
    cells = comparison.by_cell().items()
    return [
        _rank(run, {cell: in_order(results) for cell, results in cells if cell.run == run.name})
        for run in comparison.runs
    ]
