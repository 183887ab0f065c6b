"""The command line of `plumb compare`."""

import argparse
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .errors import UsageError
from .stacks import Contender, all_contenders


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0 and within a day")
    return seconds


def _program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="plumb compare",
        description="Checks that the stacks compute the same thing, then times a training step on each.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=["cnn-mnist"], metavar="WORKLOAD", help="name or file (cnn-mnist)")
    add(
        "--with",
        dest="stacks",
        default="plumb,plumb-library,torch",
        metavar="STACK,...",
        help="(%(default)s)",
    )
    add("--out", type=Path, default="runs/compare", metavar="DIR", help="for the results (%(default)s)")
    add("--python", metavar="EXE", help="the interpreter that has the frameworks")
    add("--device", default="cpu", help="only cpu")
    add("--precision", default="fp32", help="only fp32")
    add("--kernels", choices=("tuned", "library"), default="tuned", help="library: plumb-library for plumb")
    add("--threads", type=_count, metavar="N", help="for every stack (all that are available)")
    add("--batch-size", type=_count, metavar="N", help="(the workload's)")
    add("--rounds", type=_count, default=7, metavar="N", help="timed windows a stack (%(default)s)")
    add("--window", type=_seconds, default=0.5, metavar="SECONDS", help="length of a window (%(default)s)")
    add("--timeout", type=_seconds, default=600, metavar="SECONDS", help="for a runner's reply (%(default)s)")
    add("--plumb", type=_program, required=True, help=argparse.SUPPRESS)

    if not arguments or arguments[0] != "compare":
        raise UsageError("expected: python -m plumb_harness compare --plumb BINARY [WORKLOAD...]")
    options = parser.parse_intermixed_args(arguments[1:])
    if options.device != "cpu":
        raise UsageError(f"--device {options.device} is not supported: comparisons run with --device cpu")
    if options.precision != "fp32":
        raise UsageError(f"--precision {options.precision} is not supported: comparisons run in fp32")
    return options


def chosen_contenders(options: argparse.Namespace) -> list[Contender]:
    contenders = all_contenders(options.plumb)
    known = list(dict.fromkeys(contender.stack for contender in contenders))
    stacks = [stack.strip() for stack in options.stacks.split(",")]
    for stack in stacks:
        if stack not in known:
            raise UsageError(f"--with: there is no runner for {stack!r}; choose from {', '.join(known)}")
    if options.kernels == "library":
        stacks = ["plumb-library" if stack == "plumb" else stack for stack in stacks]
    return [contender for contender in contenders if contender.stack in stacks]
