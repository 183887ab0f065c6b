"""The command line of `plumb compare`."""

import argparse
import math
import re
import shutil
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NoReturn

from .errors import UsageError
from .precisions import PRECISIONS
from .stacks import STACKS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def duration(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0 and within a day")
    return seconds


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def device_name(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,2}))?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return text


def list_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        names = [name.strip() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"there is no {name!r}; choose from {', '.join(known)}")
        return list(dict.fromkeys(names))

    return split


def make_out_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out {folder} cannot be made a folder: {error.strerror}") from None


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="plumb compare",
        description="Checks that the stacks compute the same thing, then times a training step on each.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=["cnn-mnist"], metavar="WORKLOAD", help="name or file (cnn-mnist)")
    add(
        "--with",
        dest="stacks",
        type=list_of(STACKS),
        default=",".join(STACKS),
        metavar="STACK,...",
        help="(%(default)s)",
    )
    add("--out", type=Path, default="runs/compare", metavar="DIR", help="for the results (%(default)s)")
    add("--python", metavar="EXE", help="the interpreter that has the frameworks")
    add("--device", type=device_name, metavar="cpu|cuda[:N]", help="(a GPU if there is one)")
    add("--precision", choices=PRECISIONS, default="fp32", help="for every stack (%(default)s)")
    add("--kernels", choices=("tuned", "library"), default="tuned", help="library: plumb-library for plumb")
    add("--threads", type=_count, metavar="N", help="for every stack (all that are available)")
    add("--batch-size", type=_count, metavar="N", help="(the workload's)")
    add("--rounds", type=_count, default=7, metavar="N", help="timed windows a stack (%(default)s)")
    add("--window", type=duration, default=0.5, metavar="SECONDS", help="length of a window (%(default)s)")
    add("--timeout", type=duration, default=600, metavar="SECONDS", help="for a runner's reply (%(default)s)")
    add("--plumb", type=program, required=True, help=argparse.SUPPRESS)

    if not arguments or arguments[0] != "compare":
        raise UsageError("expected: python -m plumb_harness compare --plumb BINARY [WORKLOAD...]")
    options = parser.parse_intermixed_args(arguments[1:])
    if options.kernels == "library":
        options.stacks = ["plumb-library" if stack == "plumb" else stack for stack in options.stacks]
    return options
