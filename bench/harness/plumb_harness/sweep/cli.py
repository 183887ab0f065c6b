"""`plumb sweep` from its arguments to its exit status."""

import argparse
import itertools
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..compare.machine import hardware
from ..compare.out_folder import claimed
from ..compare.plan import Plan, open_plan
from ..errors import StackError, UsageError
from ..files import write_atomically
from ..meters import Meter
from ..meters.counter import MeterError
from ..protocol import Json
from ..reports.files import set_aside
from ..reports.terminal import Screen
from . import wording
from .controls import Caps, Controls
from .guardian import guarded_controls
from .options import as_comparison, parse
from .page import page
from .results import Outcome, Setting, Sweep
from .rounds import Rounds

DOCUMENT, PAGE = "sweep.json", "sweep.html"
WINDOW_SECONDS = 1.0
# A window is sized from a warm-up, and may turn out shorter.
WINDOW_MARGIN = 1.2
MOST_NAME_CHARACTERS = 60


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


def _folders(out: Path, workloads: Sequence[Json]) -> list[Path]:
    if len(workloads) == 1:
        return [out]
    # A workload file may have any name, such as "..".
    names = (re.sub(r"[^\w-]", "_", workload["name"])[:MOST_NAME_CHARACTERS] for workload in workloads)
    return [out / f"{number}-{name}" for number, name in enumerate(names, 1)]


def _measure(sweep: Sweep, plan: Plan, meter: Meter, controls: Controls | None, folder: Path) -> None:
    if place := set_aside(folder, (DOCUMENT, PAGE)):
        print(f"{folder}: the earlier results are now in {place}", file=sys.stderr)
    try:
        Rounds(sweep, plan, meter, controls).run()
    except MeterError as error:
        raise StackError(str(error)) from None
    finally:
        _save(sweep, folder)


def _has_failed(sweep: Sweep) -> bool:
    statuses = {outcome.status for outcome in sweep.outcomes}
    return "failed" in statuses or "ok" not in statuses


def _sweep(options: argparse.Namespace, plan: Plan) -> int:
    (stack,) = plan.stacks
    for workload in plan.workloads:
        if refusal := stack.refusal(workload, workload["name"] in plan.sources):
            raise UsageError(f"{stack.name} cannot run {workload['name']}: {refusal}")
    meter = Meter.open(plan.device)
    seconds = _window_seconds(options.window, meter)
    folders, sweeps = _folders(options.out, plan.workloads), []
    with ExitStack() as held:
        controls = None
        if options.power_caps or options.clock_caps:
            controls = held.enter_context(
                guarded_controls(plan.device, options.power_caps, options.clock_caps)
            )
        for folder in folders:
            held.enter_context(claimed(folder))
        for number, (workload, folder) in enumerate(zip(plan.workloads, folders, strict=True), 1):
            if folders[1:]:
                print(f"{workload['name']}: workload {number} of {len(folders)}", file=sys.stderr)
            alone = replace(plan, workloads=[workload])
            sweeps.append(_new_sweep(options, alone, meter, seconds, controls.found if controls else Caps()))
            _measure(sweeps[-1], alone, meter, controls, folder)
    for sweep, folder in zip(sweeps, folders, strict=True):
        _print(sweep)
        print(f"Report: {(folder / PAGE).resolve()}")
    if sweeps[1:] and (best := wording.best_settings(sweeps)).rows:
        Screen().show(best)
    return int(any(map(_has_failed, sweeps)))


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    with open_plan(as_comparison(options)) as plan:
        return _sweep(options, plan)
