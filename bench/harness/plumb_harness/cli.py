"""`plumb compare` from its arguments to its exit status."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from .binary import describe
from .contest import Rules, run_contest
from .errors import StackError, UsageError
from .exits import exit_status
from .options import make_out_folder, parse
from .protocol import Json
from .report import print_report, write_report
from .results import Comparison
from .runner import Greeting
from .stacks import all_contenders, library_contender


def _tell(subject: str, message: str) -> None:
    print(f"{subject}: {message}", file=sys.stderr)


def _read_workloads(options: argparse.Namespace) -> list[Json]:
    workloads: dict[str, Json] = {}
    for given in options.workloads:
        workload = describe(options.plumb, given)
        if workload["name"] in workloads:
            raise UsageError(
                f"{given}: two workloads are named {workload['name']!r}; each needs its own name"
            )
        workloads[workload["name"]] = {**workload, "batch": options.batch_size or workload["batch"]}
    return list(workloads.values())


def _ask_plumb(options: argparse.Namespace) -> Greeting:
    """For the device, and the thread count: Plumb's honours the container's quota, which others' may not."""
    contender = library_contender(options.plumb, options.device, options.precision)
    with closing(contender.start(options.threads, options.timeout)) as runner:
        try:
            return runner.hello()
        except StackError as error:
            if runner.exit_status == 2:
                raise UsageError(error.log.strip().removeprefix("plumb: ")) from None
            raise


def _as_typed(arguments: Sequence[str]) -> str:
    """The command that repeats this run: ours without the binary's path, which `plumb` adds."""
    splitter = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    splitter.add_argument("--plumb")
    return shlex.join(["plumb", *splitter.parse_known_args(arguments)[1]])


def _compare(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    workloads = _read_workloads(options)
    plumb = _ask_plumb(options)
    device = options.device or plumb.device
    contenders = [
        contender
        for contender in all_contenders(options.plumb, device, options.precision)
        if contender.stack in options.stacks
    ]
    make_out_folder(options.out)

    rules = Rules(plumb.threads, options.precision, options.rounds, options.window, options.timeout)
    comparison = Comparison(
        _as_typed(arguments), rules.threads, device, plumb.device_description, rules.precision
    )
    report = options.out / "report.html"
    for workload in workloads:
        tell = partial(_tell, workload["name"])
        comparison.results += run_contest(options.plumb, workload, contenders, rules, tell)
        # Written as we go, so that an interrupted run keeps the workloads it finished.
        comparison.write(options.out / "results.json")
        write_report(comparison, report)
    print_report(comparison)
    print(f"Report: {report.resolve()}")
    return int(any(result.status in ("failed", "mismatch") for result in comparison.results))


def main(arguments: Sequence[str]) -> int:
    return exit_status("plumb compare", partial(_compare, arguments))
