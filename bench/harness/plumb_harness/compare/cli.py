"""`plumb compare` from its arguments to its exit status."""

import argparse
import dataclasses
import shlex
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..errors import UsageError
from ..protocol import NEEDS_MODEL_FILE
from ..reports.files import write_reports
from ..reports.terminal import print_report
from ..reports.text import printable
from ..results import Cell, Comparison, Result, Run
from ..results_file import RESULTS, write_results
from .cell_run import CellRun
from .copies import read_copies, write_copies
from .machine import hardware
from .options import parse
from .out_folder import claimed, open_out_folder
from .plan import Plan, open_plan


def _tell(subject: str, message: str) -> None:
    print(f"{subject}: {message}", file=sys.stderr)


def _subject(cell: Cell) -> str:
    return f"{cell.workload}, {cell.precision}, batch {cell.batch}, threads {cell.threads}"


def _as_typed(arguments: Sequence[str]) -> str:
    """The command that repeats this run: ours without the binary's path, which `plumb` adds."""
    splitter = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    splitter.add_argument("--plumb")
    return shlex.join(["plumb", "compare", *splitter.parse_known_args(arguments)[1]])


def _new_run(plan: Plan, name: str | None, command: str) -> Run:
    machine = hardware()
    # A GPU's description goes on, after its name, with the versions of its libraries.
    name = name or (
        machine["processor"] if plan.device == "cpu" else plan.device_description.partition(" (")[0]
    )
    rules = dataclasses.asdict(plan.rules)
    return Run(
        name, command, plan.device, plan.device_description, machine, plan.digest(), rules, build=plan.build
    )


def _exit_status(results: Sequence[Result]) -> int:
    broken = any(result.status in ("failed", "mismatch") for result in results)
    return int(broken or not any(result.ok for result in results))


def _check_only(plan: Plan) -> int:
    for workload in plan.workloads:
        if "graph" in workload and workload["name"] not in plan.sources:
            raise UsageError(f"the gate cannot check {workload['name']}: {NEEDS_MODEL_FILE}")
    results = []
    for cell, workload in plan.cells(""):
        cell_run = CellRun(plan, cell, workload, lambda _: None)
        cell_run.check()
        for result in cell_run.results:
            if result.ok and not result.checked:
                raise UsageError("the gate needs PyTorch for its reference; run `plumb install torch`")
            verdict = "passed" if result.ok else f"{result.status}: {result.reason}"
            for variant, reason in result.trial.items():
                print(f"{_subject(cell)}: {result.label} left out {variant!r}: {reason}")
            print(f"{_subject(cell)}: {result.label} {verdict}", flush=True)
            print(result.log, end="", file=sys.stderr)
        results += cell_run.results
    return _exit_status(results)


def _save(comparison: Comparison, folder: Path) -> None:
    write_results(comparison, folder / RESULTS)
    write_reports(comparison, folder)


def _keep(results: Sequence[Result], comparison: Comparison) -> None:
    """An earlier attempt at the cell gives way only to one that has got as far as timing."""
    known = [result for result in results if not result.ok or result.has_measurements]
    others = [result for result in comparison.results if result.cell != results[0].cell]
    if len(others) == len(comparison.results) or any(result.ok or result.complete for result in known):
        comparison.results = others + known


def _measure(plan: Plan, comparison: Comparison, folder: Path) -> None:
    (run,) = comparison.runs
    cells = list(plan.cells(run.name))
    # Times are compared only within a cell, so one that was cut short is measured again as a whole.
    done = {result.cell for result in comparison.results if result.complete}
    waiting = [(cell, workload) for cell, workload in cells if cell not in done]
    began = time.monotonic()
    for position, (cell, workload) in enumerate(waiting):
        subject = f"[{len(done) + position + 1}/{len(cells)}] {_subject(cell)}"
        if position:
            minutes = (time.monotonic() - began) / position * (len(waiting) - position) / 60
            _tell(subject, f"about {minutes:.0f} min to go, if the rest are like those so far")
        cell_run = CellRun(plan, cell, workload, partial(_tell, subject))
        try:
            cell_run.run()
        finally:
            _keep(cell_run.results, comparison)
            _save(comparison, folder)
    run.finished = True
    _save(comparison, folder)


def _compare(plan: Plan, options: argparse.Namespace, command: str) -> int:
    run = _new_run(plan, options.name, command)
    # Read before earlier results are set aside, since these may be that run's copies.
    copies = read_copies(plan.workloads, plan.sources, plan.files)
    run.copies = list(copies)
    with claimed(options.out):
        comparison, notice = open_out_folder(options.out, run, options.fresh)
        write_copies(copies, options.out)
        if notice:
            _tell(str(options.out), notice)
        for result in comparison.results:
            result.price_per_hour = plan.price_per_hour
        try:
            _measure(plan, comparison, options.out)
        except KeyboardInterrupt:
            _tell(str(options.out), "holds what was measured; the same command, without --fresh, resumes")
            raise
    print_report(comparison)
    print(f"Report: {(options.out / 'report.html').resolve()}")
    return _exit_status(comparison.results)


def main(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    with open_plan(options) as plan:
        for workload, data in plan.data.items():
            for notice in data.facts.notices:
                _tell(workload, printable(notice))
        return _check_only(plan) if options.gate_only else _compare(plan, options, _as_typed(arguments))
