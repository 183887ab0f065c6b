"""The command line of `plumb compare`."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from ..arguments import Parser, count, duration, is_plumbs_device, list_of, program, several
from ..environments import ON_RANKS, STACKS
from ..precisions import PRECISIONS
from ..variants import SETTINGS
from .benchmark import KINDS
from .run_options import add_run_options
from .study import read_study, shipped_studies


def stack_name(text: str) -> str:
    if text not in STACKS and not Path(text).is_file():
        known = ", ".join(STACKS)
        raise argparse.ArgumentTypeError(f"there is no {text!r}; choose from {known}, or name a stack file")
    return text


def _device(text: str) -> str:
    foreign = re.fullmatch(r"(?!cpu|cuda|gpu)[a-z]+(:[0-9]{1,3})?", text)
    if not (foreign or is_plumbs_device(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda, cuda:N or a framework's, such as tpu")
    return text


def _parser() -> Parser:
    parser = Parser(
        prog="plumb compare",
        description="Checks that the stacks compute the same thing, then measures each of them.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help="name, workload file or model file, FILE.py[:NAME] (cnn-mnist)",
    )
    add(
        "--with",
        dest="stacks",
        type=several(stack_name),
        default=list(STACKS),
        metavar="STACK,...",
        help=f"{', '.join(STACKS)} or stack files (all nine)",
    )
    add("--out", type=Path, default="runs/compare", metavar="DIR", help="for the results (%(default)s)")
    add("--python", type=program, metavar="EXE", help="your own interpreter that has the frameworks")
    add("--device", type=_device, metavar="cpu|cuda[:N]|...", help="(a GPU if there is one)")
    add("--kernels", choices=("tuned", "library"), default="tuned", help="library: plumb-library for plumb")
    add("--ranks", type=count, metavar="N", help="run plumb and torch as N processes that share the threads")
    add("--name", help="what reports call this machine (its processor or GPU)")
    add("--fresh", action="store_true", help="do not resume an unfinished run")
    add("--gate-only", action="store_true", help="check the stacks, and measure and write nothing")
    add("--plumb", type=program, required=True, help=argparse.SUPPRESS)

    add = parser.add_argument_group("the grid").add_argument
    add("--study", metavar="NAME|FILE", help=f"a whole grid: {', '.join(shipped_studies())} or a study file")
    add(
        "--precision",
        dest="precisions",
        type=list_of(PRECISIONS),
        default="fp32",
        metavar="P,...",
        help=f"{', '.join(PRECISIONS)} (%(default)s)",
    )
    add(
        "--batch-size", dest="batch_sizes", type=several(count), default=[], metavar="N,...", help="(its own)"
    )
    add("--threads", type=several(count), default=[], metavar="N,...", help="(all that are available)")
    add(
        "--settings",
        type=list_of(SETTINGS),
        default=",".join(SETTINGS),
        metavar="S,...",
        help="(%(default)s)",
    )

    add = parser.add_argument_group("the measurement").add_argument
    add(
        "--measure",
        type=list_of([*KINDS, "none"]),
        default=",".join(KINDS),
        metavar="KIND,...",
        help="or none, for whole runs alone (%(default)s)",
    )
    add("--profile", action="store_true", help="time each layer, and each change that tuning makes")
    add("--processes", type=count, default=3, metavar="N", help="fresh ones for each stack (%(default)s)")
    add("--windows", type=count, default=3, metavar="N", help="of steps, in each process (%(default)s)")
    add("--window", type=duration, default=0.25, metavar="SECONDS", help="a window's length (%(default)s)")
    add("--timeout", type=duration, default=600, metavar="SECONDS", help="for a runner's reply (%(default)s)")
    add_run_options(parser)
    parser.set_defaults(study_file=None)
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    workloads = ["cnn-mnist"]
    if options.study:
        study = read_study(options.study, parser, ["--plumb", str(options.plumb)])
        # The command line overrides the study.
        parser.set_defaults(**study.defaults, study_file=study.file)
        options, workloads = parser.parse_intermixed_args(arguments), study.workloads
    if options.ranks:
        # Under other defaults, which the study and the command line still override.
        parser.set_defaults(
            **{"stacks": list(ON_RANKS), "measure": "step"} | (study.defaults if options.study else {})
        )
        options = parser.parse_intermixed_args(arguments)
    options.workloads = options.workloads or workloads
    if options.kernels == "library":
        renamed = ("plumb-library" if stack == "plumb" else stack for stack in options.stacks)
        options.stacks = list(dict.fromkeys(renamed))
    return options
