"""The command line of `plumb install`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ..arguments import Parser, list_of, program
from ..environments import ENVIRONMENT_OF, MAIN, STACKS
from ..errors import StackError
from .installer import Installer, Options
from .programs import has_nvidia_gpu, say
from .requirements import read_list

# Every comparison needs it.
REFERENCE = "torch"


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="plumb install",
        description="Installs frameworks into environments of Plumb's own, which `plumb compare` then finds.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("stacks", type=list_of((*STACKS, "all")), metavar="STACK,...", help=f"{', '.join(STACKS)} or all")
    add(
        "--device",
        choices=("cpu", "cuda", "tpu"),
        help="what to install for (cuda if there is an NVIDIA GPU)",
    )
    add("--upgrade", action="store_true", help="take the newest releases")
    add("--python", type=program, default=sys.executable, metavar="EXE", help="to make new environments from")
    add("--requirement", type=Path, metavar="FILE", help="more packages for the main environment, one a line")
    add("--plumb", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args(arguments)


def _stacks_by_environment(asked: Sequence[str]) -> dict[str, list[str]]:
    """The main one comes first."""
    groups: dict[str, list[str]] = {}
    for stack, environment in ENVIRONMENT_OF.items():
        if stack == REFERENCE or stack in asked or "all" in asked:
            groups.setdefault(environment, []).append(stack)
    return groups


def main(arguments: Sequence[str]) -> int:
    given = _parse(arguments)
    extras = read_list(given.requirement) if given.requirement else set()
    device = given.device or ("cuda" if has_nvidia_gpu() else "cpu")
    options = Options(given.plumb, given.python, device, given.upgrade)
    status = 0
    for name, stacks in _stacks_by_environment(given.stacks).items():
        try:
            versions = Installer(name, stacks, extras if name == MAIN else set(), options).install()
        except StackError as error:
            # The other environments do not depend on this one.
            say(f"plumb install: {name}: {error}\n{error.log}".strip())
            status = 1
        else:
            for stack, text in versions.items():
                print(f"{stack}: {text}", flush=True)
    return status
