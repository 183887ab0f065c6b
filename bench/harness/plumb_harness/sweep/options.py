"""The command line of `plumb sweep`."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from ..arguments import Parser, count, device_name, duration, list_of, program, several
from ..compare import options as compare
from ..compare.study import shipped_studies
from ..environments import STACKS
from ..errors import UsageError
from ..precisions import PRECISIONS
from ..variants import SETTINGS

ALLOW = "--allow-device-changes"
MOST_SETTINGS = 200


def _parser() -> Parser:
    parser = Parser(
        prog="plumb sweep",
        description="Measures time and energy in every combination of settings, and names the best.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="name, workload file or model file (cnn-mnist)")
    studies = f"{', '.join(shipped_studies())} or a study file"
    add("--study", metavar="NAME|FILE", help=f"each workload of {studies}")
    stacks = f"{', '.join(STACKS)} or a stack file (%(default)s)"
    add("--with", dest="stack", type=compare.stack_name, default="plumb", metavar="STACK", help=stacks)
    add("--setting", choices=SETTINGS, default="tuned", help="a framework's (%(default)s)")
    add("--out", type=Path, default="runs/sweep", metavar="DIR", help="for the results (%(default)s)")
    add("--python", type=program, metavar="EXE", help="your own interpreter that has the framework")
    add("--device", type=device_name, metavar="cpu|cuda[:N]", help="(a GPU if there is one)")
    add("--plumb", type=program, required=True, help=argparse.SUPPRESS)

    add = parser.add_argument_group("what varies").add_argument
    counts = several(count)
    add("--threads", type=counts, default=[], metavar="N,...", help="(all that are available)")
    add("--batch-size", dest="batch_sizes", type=counts, default=[], metavar="N,...", help="(its own)")
    precisions = f"{', '.join(PRECISIONS)} (%(default)s)"
    add(
        "--precision",
        dest="precisions",
        type=list_of(PRECISIONS),
        default="fp32",
        metavar="P,...",
        help=precisions,
    )
    add("--power-cap", dest="power_caps", type=counts, default=[], metavar="WATTS,...", help="on the GPU")
    add("--clock-cap", dest="clock_caps", type=counts, default=[], metavar="MHZ,...", help="on the GPU")
    add(
        ALLOW,
        action="store_true",
        help="set those caps, for all users of the GPU and as root; afterwards its power limit is put back "
        "and its clock is unlocked",
    )

    add = parser.add_argument_group("the measurement").add_argument
    add("--rounds", type=count, default=4, metavar="N", help="windows for each setting (%(default)s)")
    add("--window", type=duration, metavar="SECONDS", help="a window's length (1, or what the meter needs)")
    add("--timeout", type=duration, default=600, metavar="SECONDS", help="for a runner's reply (%(default)s)")
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    options = _parser().parse_intermixed_args(arguments)
    if options.study and options.workloads:
        raise UsageError("give workloads or --study, not both")
    caps = (options.power_caps, options.clock_caps)
    if any(caps) and not options.allow_device_changes:
        raise UsageError(f"a cap changes the GPU for everyone who uses it; add {ALLOW} to allow that")
    lists = (options.threads, options.batch_sizes, options.precisions)
    # The GPU is also measured with no cap.
    sizes = [max(len(values), 1) for values in lists] + [len(values) + 1 for values in caps]
    if (settings := math.prod(sizes)) > MOST_SETTINGS:
        raise UsageError(f"the sweep has {settings:,} settings, and may have {MOST_SETTINGS}")
    return options


def as_comparison(options: argparse.Namespace) -> argparse.Namespace:
    """Those of the comparison that has this sweep's cells, so that both are planned and checked alike."""
    theirs = compare.parse(["--plumb", str(options.plumb)])
    if options.study:
        # The rest of its grid is that of a comparison.
        theirs.workloads = compare.parse(
            ["--plumb", str(options.plumb), f"--study={options.study}"]
        ).workloads
    theirs.workloads = options.workloads or theirs.workloads
    theirs.stacks, theirs.settings = [options.stack], [options.setting]
    for name in ("python", "device", "threads", "batch_sizes", "precisions", "window", "timeout"):
        if (value := getattr(options, name)) is not None:
            setattr(theirs, name, value)
    return theirs
