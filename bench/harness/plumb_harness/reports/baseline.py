"""A run against an earlier one, for catching a slowdown."""

import statistics
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from ..errors import UsageError
from ..estimates import ratio
from ..results import Cell, Comparison, Result
from .costs import seconds_to_target
from .notes import lacks_interval
from .ranking import TIMES, median
from .text import cell_title, counted, interval_of_change, machine, number


class Change(NamedTuple):
    old: Result
    what: str
    # "unsure" is a slowdown beyond the tolerance, which noise could explain.
    verdict: Literal["better", "unsure", "worse"]

    def __str__(self) -> str:
        return f"{cell_title(self.old.cell)}: {self.old.label} {self.what}"


def _run_names(new: Comparison, old: Comparison) -> dict[str, str]:
    """What each old run is called in the new. Merged runs must keep their names."""
    if len(new.runs) == len(old.runs) == 1:
        return {old.runs[0].name: new.runs[0].name}
    return {run.name: run.name for run in old.runs}


def warnings(new: Comparison, old: Comparison) -> Iterator[str]:
    for name, comparison in (("the baseline", old), ("this run", new)):
        if few := sum(map(lacks_interval, comparison.results)):
            yield (
                f"{name} timed {counted(few, 'result')} in one process, too few for an interval, so the "
                "plain ratio decides and noise may pass for a change; use --processes 3"
            )
    names, machines = _run_names(new, old), {run.name: machine(run) for run in new.runs}
    for run in old.runs:
        if (now := machines.get(names[run.name], machine(run))) != machine(run):
            yield f"the hardware differs: the baseline has {machine(run)}; this run has {now}"


def _time_changes(new: Result, old: Result, tolerance: float) -> Iterator[Change]:
    for measure, activity in TIMES.items():
        if not (new.measured(measure) and old.measured(measure)):
            continue
        # Two runs share no rounds, so their processes are not paired.
        change = ratio(new.samples[measure], old.samples[measure], paired=False)
        low, high = change.interval or (change.median, change.median)
        # Few processes give a wide interval, which alone would hide most slowdowns.
        now, then = ([statistics.median(group) for group in r.samples[measure]] for r in (new, old))
        what = (
            f"{activity} went from {number(median(old, measure))} to {number(median(new, measure))} ms, "
            f"{change.median - 1:+.0%} ({interval_of_change(change) or 'no interval'})"
        )
        if change.median > 1 + tolerance:
            yield Change(old, what, "worse" if low > 1 or min(now) > max(then) else "unsure")
        elif change.median < 1 / (1 + tolerance) and (high < 1 or max(now) < min(then)):
            yield Change(old, what, "better")


def _whole_run_changes(new: Result, old: Result, tolerance: float) -> Iterator[Change]:
    """Only for the same target on the same data. A time has changed if the ranges of its runs are apart."""
    if not (new.training and old.training and old.to_target.seconds):
        return
    if (new.training.goal, new.training.data) != (old.training.goal, old.training.data):
        return
    if new.to_target.seconds is None:
        yield Change(old, f"reached the target, and now {new.to_target.reasons['seconds']}", "worse")
        return
    now, then = seconds_to_target(new), seconds_to_target(old)
    slower = now.mean > (1 + tolerance) * then.mean and now.low > then.high
    if slower or (then.mean > (1 + tolerance) * now.mean and then.low > now.high):
        yield Change(
            old,
            f"time to the target went from {number(then.mean)} to {number(now.mean)} s",
            "worse" if slower else "better",
        )


def _changes(new: Result | None, old: Result, tolerance: float) -> Iterator[Change]:
    if not (old.ok and old.complete):
        if not old.ok and new and new.ok:
            yield Change(old, f"was {old.status}, and now is ok", "better")
    elif not new:
        yield Change(old, "was ok, and now is missing", "worse")
    elif not new.ok:
        yield Change(old, f"was ok, and now is {new.status}: {new.reason}", "worse")
    elif not new.complete:
        yield Change(old, "was ok, and now is incomplete", "worse")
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
