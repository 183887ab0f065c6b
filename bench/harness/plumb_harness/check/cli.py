"""`check-gpu` from its arguments to its exit status."""

import argparse
import importlib.util
import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ..arguments import Parser, device_name, duration, list_of, make_out_folder
from ..compare.binary import describe
from ..exits import exit_status
from ..precisions import PRECISIONS
from .outcomes import Check, Outcome, PartOutcome, Status
from .parts import DEFAULT_WORKLOADS, PARTS, Run
from .report import Report, line
from .running import run_as_time_allows, run_checks


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="check-gpu",
        description="Checks and times Plumb on a GPU, and writes one report.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"name or file ({' '.join(DEFAULT_WORKLOADS)})")
    add("--device", type=device_name, default="cuda", metavar="cpu|cuda[:N]", help="(%(default)s)")
    add("--out", type=Path, default="runs/check-gpu", metavar="DIR", help="for the report (%(default)s)")
    add("--only", type=list_of(PARTS), default=",".join(PARTS), metavar="PART,...", help="(%(default)s)")
    add("--precision", type=list_of(PRECISIONS), default=[], metavar="P,...", help="(each part's own)")
    seconds = sum(part.share for part in PARTS.values())
    add("--seconds", type=duration, default=seconds, help="for all the parts together (%(default)s)")
    add("--bundle", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_intermixed_args(arguments)


def _environment(scratch: Path) -> dict[str, str]:
    """Ours, with this Python's NVIDIA wheels on the library path."""
    wheels = importlib.util.find_spec("nvidia")
    roots = (wheels and wheels.submodule_search_locations) or []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    path = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
    # An empty cache makes Plumb check and time its kernels afresh.
    return {**os.environ, "LD_LIBRARY_PATH": path, "XDG_CACHE_HOME": str(scratch), "PYTHONUNBUFFERED": "1"}


def _run_part(name: str, run: Run, seconds: float, environment: Mapping[str, str]) -> PartOutcome:
    print(f"{name}, for up to {max(seconds, 0):.0f} s", file=sys.stderr)
    started = time.monotonic()
    planned = list(PARTS[name].checks(run))
    outcomes = [entry for entry in planned if isinstance(entry, Outcome)]
    for outcome in outcomes:
        print(line(outcome), file=sys.stderr)
    # On the CPU a single check already takes every core.
    at_once = len(os.sched_getaffinity(0)) if PARTS[name].side_by_side and run.device != "cpu" else 1
    checks = [entry for entry in planned if isinstance(entry, Check)]
    if PARTS[name].as_time_allows:
        finished = run_as_time_allows(checks, started + seconds, environment)
    else:
        finished = run_checks(checks, at_once, started + seconds, environment)
    for outcome in finished:
        print(line(outcome), file=sys.stderr)
        outcomes.append(outcome)
    return PartOutcome(name, time.monotonic() - started, outcomes)


def _check(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    deadline = time.monotonic() + options.seconds
    workloads = {given: describe(options.bundle / "bin/plumb", given) for given in options.workloads}
    make_out_folder(options.out)
    commit = (options.bundle / "COMMIT").read_text().strip()
    report = Report(commit, options.device, [name for name in PARTS if name in options.only])
    # Written as we go, so that a run which is cut short leaves its own report and not an earlier one.
    report.write(options.out)

    with tempfile.TemporaryDirectory(prefix="check-gpu-", ignore_cleanup_errors=True) as scratch:
        run = Run(options.bundle, options.device, options.precision, workloads, Path(scratch))
        environment = _environment(run.scratch)
        while report.pending:
            name = report.pending[0]
            share = PARTS[name].share / sum(PARTS[pending].share for pending in report.pending)
            report.parts.append(_run_part(name, run, share * (deadline - time.monotonic()), environment))
            report.pending.remove(name)
            report.write(options.out)

    print(*report.overview(), f"Report: {(options.out / 'report.txt').resolve()}", sep="\n")
    return int(any(part.status in (Status.FAILED, Status.TIMED_OUT) for part in report.parts))


def main(arguments: Sequence[str]) -> int:
    return exit_status("check-gpu", partial(_check, arguments))
