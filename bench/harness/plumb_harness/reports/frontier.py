"""Machines and stacks ranked by time, energy and cost, and those that nothing beats on all three."""

from collections.abc import Sequence
from typing import NamedTuple

from ..results import Result
from ..results_training import DataFacts
from .costs import figure, goal_text, has_runs, is_costed
from .ranking import Ranking
from .tables import Table, without_empty_columns
from .text import counted

TITLE = "Time, energy and cost"
CAPTION = (
    "Ranks are in brackets. One result beats another if it is no worse in time, energy and cost, and better "
    "in one. ★ marks those that nothing beats, whatever the unmeasured values may be. “Behind” means beaten "
    "in all that was measured for both. Joules are set against each other only if the same parts were "
    "metered, or neither meter left a part out."
)
UNBEATEN = "unbeaten"
_MEASURES = {"time": "seconds", "energy": "joules", "cost": "cost"}


class Entry(NamedTuple):
    result: Result
    # Of _MEASURES, those that it has.
    values: dict[str, float]
    # The parts that were metered, or nothing if none was left out.
    partial_meter: tuple[str, ...]


def _entry(result: Result) -> Entry:
    found = result.to_target
    values = {name: getattr(found, key) for name, key in _MEASURES.items()} if is_costed(result) else {}
    is_partial = result.training and result.training.meter_reason
    measured = {name: value for name, value in values.items() if value is not None}
    return Entry(result, measured, tuple(found.metered) if is_partial else ())


def _shared(one: Entry, other: Entry) -> list[str]:
    alike = one.partial_meter == other.partial_meter
    return [name for name in one.values if name in other.values and (alike or name != "energy")]


def _beaten_in(entry: Entry, by: Entry) -> list[str]:
    """All that can be compared, if `by` is no worse in any of it and better in some."""
    shared = _shared(entry, by)
    gaps = [entry.values[name] - by.values[name] for name in shared]
    return shared if gaps and min(gaps) >= 0 and max(gaps) > 0 else []


def _standing(entry: Entry, entries: Sequence[Entry]) -> str:
    result = entry.result
    if not entry.values:
        if result.training and result.training.missed:
            return "missed"
        return "emulated" if result.emulated else "incomplete"
    beaten = max((_beaten_in(entry, other) for other in entries), key=len)
    if not beaten:
        return UNBEATEN
    return "beaten" if len(beaten) == len(_MEASURES) else f"behind in {' and '.join(beaten)}"


def _ranked(entry: Entry, name: str, entries: Sequence[Entry]) -> str:
    if name not in entry.values:
        return ""
    value = entry.values[name]
    ahead = sum(name in _shared(entry, other) and other.values[name] < value for other in entries)
    return f"{figure(value)} ({ahead + 1})"


def _by_task(rankings: Sequence[Ranking]) -> dict[tuple[str, DataFacts], list[Entry]]:
    """By title and data: only the same work can be ranked."""
    tasks: dict[tuple[str, DataFacts], list[Entry]] = {}
    for result in (result for ranking in rankings for result in ranking.results):
        if result.training and has_runs(result):
            title = f"{result.workload} to {goal_text(result.training.goal)}"
            tasks.setdefault((title, result.training.data), []).append(_entry(result))
    return tasks


def standings(rankings: Sequence[Ranking]) -> dict[int, str]:
    """By the id of each result that has whole runs."""
    tasks = _by_task(rankings).values()
    return {id(entry.result): _standing(entry, entries) for entries in tasks for entry in entries}


def _row(entry: Entry, entries: Sequence[Entry]) -> list[str]:
    result, standing = entry.result, _standing(entry, entries)
    sizes = {
        (other.result.batch, other.result.threads) for other in entries if other.result.run == result.run
    }
    case = [result.label]
    case += [result.precision] if len({other.result.precision for other in entries}) > 1 else []
    case += [f"batch {result.batch}", counted(result.threads, "thread")] if len(sizes) > 1 else []
    return [
        result.run,
        ", ".join(case),
        f"★ {standing}" if standing == UNBEATEN else standing,
        *(_ranked(entry, name, entries) for name in _MEASURES),
        ", ".join(entry.partial_meter) if "energy" in entry.values else "",
    ]


def frontier_tables(rankings: Sequence[Ranking]) -> list[Table]:
    """One for each task that has several machines, or several stacks and more than time to rank them by."""
    tables = []
    for (title, _), entries in _by_task(rankings).items():
        machines = {entry.result.run for entry in entries}
        if len(machines) > 1 or sum(len(entry.values) > 1 for entry in entries) > 1:
            ordered = sorted(entries, key=lambda entry: entry.values.get("time", float("inf")))
            header = [title, "Stack", "Standing", "Seconds", "Joules", "Cost", "Metered only"]
            tables.append(without_empty_columns(Table(header, [_row(e, entries) for e in ordered], names=3)))
    return tables
