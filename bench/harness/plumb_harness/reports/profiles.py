"""Where a step's time goes, layer by layer, and where two stacks' times differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..environments import PLUMB_STACKS
from ..estimates import is_close
from ..protocol import BETWEEN_KERNELS, NO_LAYER, PHASES
from ..results import Result
from .ranking import is_ranked, median
from .tables import Table, without_empty_columns
from .text import counted, percent

CAPTION = (
    "Milliseconds a step, the largest gap first. A fused kernel's time is not divided exactly, so "
    "read neighbours together. Ceiling is a layer's share of the GEMM ceiling, forward and backward. "
    f"{NO_LAYER} has the loss, and {BETWEEN_KERNELS} is the rest of the step."
)
# Rows that miss the timed step by more than this share of it are said to.
MOST_MISMATCH = 0.15
MOST_LAYERS_NAMED = 3


@dataclass
class Times:
    """One stack's, in one layer or several."""

    ms: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    total: float = 0
    flops: float = 0

    def __add__(self, other: "Times") -> "Times":
        ms = {phase: self.ms[phase] + other.ms[phase] for phase in PHASES}
        return Times(ms, self.total + other.total, self.flops + other.flops)


class Row(NamedTuple):
    layer: str
    # For each result, the base's first.
    times: list[Times]

    def gap(self, index: int) -> float:
        return self.times[index].total - self.times[0].total


def _sum(name: str, rows: Sequence[Row]) -> Row:
    columns = zip(*(row.times for row in rows), strict=True)
    return Row(name, [sum(column, Times()) for column in columns])


def profiled(results: Sequence[Result]) -> list[Result]:
    """The base of the gaps first, which is Plumb or else the quickest, and then by their times."""
    found = sorted(
        (result for result in results if result.profile and result.measured("step_ms")), key=median
    )
    ranked = list(filter(is_ranked, found)) or found
    ours = [result for stack in PLUMB_STACKS for result in ranked if result.stack == stack]
    return sorted(found, key=lambda result: result is not (ours or ranked)[0])


class Breakdown:
    """The profiles of some results of one cell, each set against the first."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        rows: dict[str, Row] = {}
        for index, result in enumerate(results):
            for entry in result.profile:
                times = rows.setdefault(entry.layer, Row(entry.layer, [Times() for _ in results])).times[
                    index
                ]
                times.total += entry.ms
                # The time between kernels is not known by phase.
                times.ms[entry.phase] += 0 if entry.layer == BETWEEN_KERNELS else entry.ms
                times.flops += entry.flops
        self.rows = sorted(rows.values(), key=self.size, reverse=True)
        self.total = _sum("All rows", self.rows)
        # The same for all, so that the columns align: four figures of the shortest step.
        self._decimals = min(max(3 - math.floor(math.log10(min(map(median, results)))), 0), 6)

    def size(self, row: Row) -> float:
        """Its largest gap either way, or with nothing to compare, its time."""
        return max((abs(row.gap(index)) for index in range(1, len(row.times))), default=row.times[0].total)

    def ms(self, value: float, sign: str = "") -> str:
        return f"{round(value, self._decimals) + 0.0:{sign},.{self._decimals}f}"

    def phase(self, row: Row, index: int, phase: str) -> str:
        ms = row.times[index].ms[phase]
        return self.ms(ms) if ms else ""

    def ceiling(self, row: Row, index: int) -> str:
        result, times = self.results[index], row.times[index]
        ms = times.total if row is self.total else times.ms["forward"] + times.ms["backward"]
        if not (times.flops and ms and result.ceiling_gflops) or result.emulated:
            return ""
        return percent(times.flops / (ms * 1e6) / result.ceiling_gflops)

    def sentences(self) -> list[str]:
        found = [self._gap_sentence(index) for index in range(1, len(self.results))] or [
            self._time_sentence()
        ]
        for result, times in zip(self.results, self.total.times, strict=True):
            if abs(times.total / median(result) - 1) > MOST_MISMATCH:
                found.append(
                    f"The rows of {result.label} add up to {self.ms(times.total)} ms and its timed step is "
                    f"{self.ms(median(result))}, so take them as proportions."
                )
        return found

    def _time_sentence(self) -> str:
        top, whole = self.rows[0], self.total.times[0].total
        return (
            f"The largest row of {self.results[0].label} is {top.layer}, with {self.ms(top.times[0].total)} "
            f"of {self.ms(whole)} ms."
        )

    def _gap_sentence(self, index: int) -> str:
        more, less = (index, 0) if self.total.gap(index) >= 0 else (0, index)
        names = self.results[more].label, self.results[less].label
        whole, gap = self.total.times[less].total, abs(self.total.gap(index))

        def excess(row: Row) -> float:
            return row.times[more].total - row.times[less].total

        def part(row: Row) -> str:
            ms, phase = max((row.times[more].ms[p] - row.times[less].ms[p], p) for p in PHASES)
            chiefly = f", chiefly {phase}" if ms > excess(row) / 2 > 0 else ""
            name = "the time between kernels" if row.layer == BETWEEN_KERNELS else row.layer
            return f"{name} ({self.ms(excess(row), '+')} ms{chiefly})"

        if not gap or (whole and is_close(1 + gap / whole)):
            return (
                f"The rows of {names[0]} add up to about the same as those of {names[1]}. They differ most "
                f"in {part(max(self.rows, key=lambda row: abs(excess(row))))}."
            )
        lead = f"The rows of {names[0]} add up to {self.ms(gap)} ms more than those of {names[1]}."
        largest = sorted(self.rows, key=excess, reverse=True)
        for count in range(1, MOST_LAYERS_NAMED + 1):
            if sum(map(excess, largest[:count])) > gap / 2:
                return f"{lead} Most of that is in {' and '.join(map(part, largest[:count]))}."
        return f"{lead} That is spread over many layers, and the largest part is {part(largest[0])}."

    def table(self, most_layers: int) -> Table:
        """A line for each stack in each of the first layers. The other layers make one row."""
        layers = [row for row in self.rows if row.layer != BETWEEN_KERNELS]
        rest = layers[most_layers:] if len(layers) > most_layers + 1 else []
        folded = {row.layer for row in rest}
        shown = [row for row in self.rows if row.layer not in folded]
        shown += [_sum(counted(len(rest), "other layer"), rest)] if rest else []
        lines = [
            [
                "" if index else row.layer,
                result.stack,
                *(self.phase(row, index, phase) for phase in PHASES),
                self.ms(row.times[index].total),
                self.ms(row.gap(index), "+") if index else "",
                self.ceiling(row, index),
            ]
            for row in (*shown, self.total)
            for index, result in enumerate(self.results)
        ]
        for index, result in enumerate(self.results):
            gap = self.ms(median(result) - median(self.results[0]), "+") if index else ""
            step = ["" if index else "Timed step", result.stack, *[""] * len(PHASES), self.ms(median(result))]
            lines.append([*step, gap, ""])
        header = ["Layer", "Stack", *(phase.capitalize() for phase in PHASES), "All", "Gap", "Ceiling"]
        return without_empty_columns(Table(header, lines, names=2))


def by_stack(results: Sequence[Result]) -> Breakdown | None:
    """Of all the stacks of a cell that have a profile, each in its faster setting."""
    chosen: dict[str, Result] = {}
    for result in profiled(results):
        chosen.setdefault(result.stack, result)
    return Breakdown(list(chosen.values())) if chosen else None


def in_pairs(results: Sequence[Result]) -> list[Breakdown]:
    """Of the base with each other result of a cell that has a profile, or of the base alone."""
    found = profiled(results)
    return [Breakdown([found[0], other]) for other in found[1:]] or [Breakdown([base]) for base in found]
