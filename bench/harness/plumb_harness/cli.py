"""`plumb compare` from its arguments to its exit status."""

import argparse
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from .contest import Rules, run_contest
from .errors import StackError, UsageError
from .inputs import describe
from .options import chosen_contenders, parse
from .protocol import Json
from .report import print_report, write_report
from .results import Comparison
from .stacks import library_contender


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


def _thread_count(options: argparse.Namespace) -> int:
    """Plumb's count honours CPU affinity and the container's quota, which frameworks' own may not."""
    with closing(library_contender(options.plumb).start(options.threads, options.timeout)) as runner:
        return runner.hello()[0]


def _as_typed(arguments: Sequence[str]) -> str:
    """The command that repeats this run: ours without the binary's path, which `plumb` adds."""
    splitter = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    splitter.add_argument("--plumb")
    return shlex.join(["plumb", *splitter.parse_known_args(arguments)[1]])


def _compare(arguments: Sequence[str]) -> int:
    options = parse(arguments)
    contenders = chosen_contenders(options)
    workloads = _read_workloads(options)
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out {options.out} cannot be made a folder: {error.strerror}") from None

    rules = Rules(_thread_count(options), options.rounds, options.window, options.timeout)
    comparison = Comparison(_as_typed(arguments), rules.threads)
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
    # These unwind like Ctrl-C, which ends the runners on the way.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    tell = partial(_tell, "plumb compare")
    try:
        return _compare(arguments)
    except UsageError as error:
        tell(str(error))
        return 2
    except StackError as error:
        tell(f"{error}\n{error.log}".strip())
        return 1
    except OSError as error:
        tell(str(error))
        return 1
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
