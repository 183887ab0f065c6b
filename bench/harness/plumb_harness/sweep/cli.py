"""`plumb sweep` from its arguments to its exit status."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from ..compare.machine import hardware
from ..compare.out_folder import claimed
from ..compare.plan import Plan, open_plan
from ..errors import StackError, UsageError
from ..files import write_atomically
from ..meters import Meter
from ..meters.counter import MeterError
from ..reports.files import set_aside
from ..reports.terminal import Screen
from . import wording
from .controls import Caps
from .guardian import guarded_controls
from .options import as_comparison, parse
from .page import page
from .results import Outcome, Setting, Sweep
from .rounds import Rounds

DOCUMENT, PAGE = "sweep.json", "sweep.html"
WINDOW_SECONDS = 1.0
# A window is sized from a warm-up, and may turn out shorter.
WINDOW_MARGIN = 1.2


def _window_seconds(given: float | None, meter: Meter) -> float:
    if given and given < meter.shortest_window:
        raise UsageError(
            f"--window {given:g} is too short for the meter, which needs {meter.shortest_window:g} s"
        )
    return max(given or WINDOW_SECONDS, WINDOW_MARGIN * meter.shortest_window)


def _new_sweep(options: argparse.Namespace, plan: Plan, meter: Meter, seconds: float, found: Caps) -> Sweep:
    (workload,), (stack,) = plan.workloads, plan.stacks
    clocks = sorted({*options.clock_caps, found.megahertz}) if found.megahertz else [None]
    powers = sorted({*options.power_caps, found.watts}) if found.watts else [None]
    batches = sorted(plan.batch_sizes or [workload["batch"]])
    grid = itertools.product(plan.precisions, sorted(plan.threads), batches, clocks, powers)
    return Sweep(
        workload=workload["name"],
        stack=stack.name,
        device=plan.device,
        device_description=plan.device_description,
        hardware=hardware(),
        rounds=options.rounds,
        window_seconds=seconds,
        found=found,
        meter_parts=meter.parts,
        meter_reason=meter.reason,
        outcomes=[Outcome(Setting(*values)) for values in grid],
    )


def _save(sweep: Sweep, folder: Path) -> None:
    write_atomically(folder / DOCUMENT, sweep.as_json().encode())
    write_atomically(folder / PAGE, page(sweep).encode())


def _print(sweep: Sweep) -> None:
    screen = Screen()
    screen.say(wording.conditions(sweep), "bold underline")
    screen.show(wording.table(sweep))
    for caution in wording.cautions(sweep):
        screen.say(caution, "yellow")
    screen.say(wording.metering(sweep))
    for answer in wording.answers(sweep):
        screen.say(" ".join(answer), "bold")


def _sweep(options: argparse.Namespace, plan: Plan) -> int:
    (workload,), (stack,) = plan.workloads, plan.stacks
    if refusal := stack.refusal(workload, bool(plan.sources)):
        raise UsageError(f"{stack.name} cannot run {workload['name']}: {refusal}")
    meter = Meter.open(plan.device)
    seconds = _window_seconds(options.window, meter)
    with ExitStack() as saving, ExitStack() as capping:
        controls = None
        if options.power_caps or options.clock_caps:
            controls = capping.enter_context(
                guarded_controls(plan.device, options.power_caps, options.clock_caps)
            )
        sweep = _new_sweep(options, plan, meter, seconds, controls.found if controls else Caps())
        saving.enter_context(claimed(options.out))
        if place := set_aside(options.out, (DOCUMENT, PAGE)):
            print(f"{options.out}: the earlier results are now in {place}", file=sys.stderr)
        saving.callback(_save, sweep, options.out)
        try:
            Rounds(sweep, plan, meter, controls).run()
        except MeterError as error:
            raise StackError(str(error)) from None
    _print(sweep)
    print(f"Report: {(options.out / PAGE).resolve()}")
    statuses = {outcome.status for outcome in sweep.outcomes}
    return int("failed" in statuses or "ok" not in statuses)


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    with open_plan(as_comparison(options)) as plan:
        return _sweep(options, plan)
