"""A run against an earlier one, for catching a slowdown."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..errors import UsageError
from ..results import Cell, Comparison, Result
from .costs import seconds_to_target
from .ranking import TIMES, median, time_ratio
from .text import cell_title, machine, number


class Change(NamedTuple):
    old: Result
    what: str
    worse: bool

    def __str__(self) -> str:
        return f"{cell_title(self.old.cell)}: {self.old.label} {self.what}"


def _run_names(new: Comparison, old: Comparison) -> dict[str, str]:
    """What each old run is called in the new. Merged runs must keep their names."""
    if len(new.runs) == len(old.runs) == 1:
        return {old.runs[0].name: new.runs[0].name}
    return {run.name: run.name for run in old.runs}


def hardware_warnings(new: Comparison, old: Comparison) -> Iterator[str]:
    names, machines = _run_names(new, old), {run.name: machine(run) for run in new.runs}
    for run in old.runs:
        if (now := machines.get(names[run.name], machine(run))) != machine(run):
            yield f"the hardware differs: the baseline has {machine(run)}; this run has {now}"


def _time_changes(new: Result, old: Result, tolerance: float) -> Iterator[Change]:
    for measure, activity in TIMES.items():
        if not (new.measured(measure) and old.measured(measure)):
            continue
        ratio = time_ratio(new, old, measure)
        slower = ratio.median > 1 + tolerance and ratio.low > 1
        if slower or (ratio.median < 1 / (1 + tolerance) and ratio.high < 1):
            what = (
                f"{activity} went from {number(median(old, measure))} to {number(median(new, measure))} ms, "
                f"{ratio.median - 1:+.0%} ({ratio.low - 1:+.0%} to {ratio.high - 1:+.0%})"
            )
            yield Change(old, what, slower)


def _whole_run_changes(new: Result, old: Result, tolerance: float) -> Iterator[Change]:
    """Only for the same target on the same data. A time has changed if the ranges of its runs are apart."""
    if not (new.training and old.training and old.to_target.seconds):
        return
    if (new.training.goal, new.training.data) != (old.training.goal, old.training.data):
        return
    if new.to_target.seconds is None:
        yield Change(old, f"reached the target, and now {new.to_target.reasons['seconds']}", worse=True)
        return
    now, then = seconds_to_target(new), seconds_to_target(old)
    slower = now.median > (1 + tolerance) * then.median and now.low > then.high
    if slower or (then.median > (1 + tolerance) * now.median and then.low > now.high):
        yield Change(
            old, f"time to the target went from {number(then.median)} to {number(now.median)} s", slower
        )


def _changes(new: Result | None, old: Result, tolerance: float) -> Iterator[Change]:
    if not (old.ok and old.complete):
        if not old.ok and new and new.ok:
            yield Change(old, f"was {old.status}, and now is ok", worse=False)
    elif not new:
        yield Change(old, "was ok, and now is missing", worse=True)
    elif not new.ok:
        yield Change(old, f"was ok, and now is {new.status}: {new.reason}", worse=True)
    elif not new.complete:
        yield Change(old, "was ok, and now is incomplete", worse=True)
    else:
        yield from _time_changes(new, old, tolerance)
        yield from _whole_run_changes(new, old, tolerance)


def compare_with_baseline(
    new: Comparison, old: Comparison, tolerance: float, stacks: Collection[str]
) -> tuple[list[Change], int]:
    """The changes, and how many results were compared. No stacks means all of them."""
    known = dict.fromkeys(result.stack for result in old.results)
    for stack in stacks:
        if stack not in known:
            raise UsageError(f"--with: the baseline has no {stack!r}; it has {list(known)}")
    names = _run_names(new, old)
    now: dict[tuple[Cell, str, str], Result] = {(r.cell, r.stack, r.setting): r for r in new.results}
    pairs = [
        (now.get((then.cell._replace(run=names[then.run]), then.stack, then.setting)), then)
        for then in old.results
        if not stacks or then.stack in stacks
    ]
    compared = sum(bool(result and then.ok and then.complete) for result, then in pairs)
    if not compared:
        raise UsageError(
            "nothing is comparable: no finished result of the baseline has the workload, precision, batch "
            "size, thread count, stack and setting (and, in merged runs, the run's name) of a new one"
        )
    return [change for result, then in pairs for change in _changes(result, then, tolerance)], compared
