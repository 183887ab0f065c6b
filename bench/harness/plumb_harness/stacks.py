"""The stacks that can be compared, and how to start the runner of each."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .pytorch.settings import SETTINGS as TORCH_SETTINGS
from .runner import Runner


@dataclass(frozen=True)
class Contender:
    """One setting of one stack."""

    stack: str
    setting: str
    command: tuple[str, ...]
    environment: Mapping[str, str] = field(default_factory=dict)

    def start(self, threads: int | None, timeout: float) -> Runner:
        option = ("--threads", str(threads)) if threads else ()
        # A runner written in Python imports this package, which runs from the source tree.
        folders = filter(None, [str(Path(__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")])
        environment = {"PYTHONPATH": os.pathsep.join(folders), **self.environment}
        return Runner((*self.command, *option), environment, timeout)


_TORCH = (sys.executable, "-m", "plumb_harness.pytorch")

REFERENCE = Contender("torch", "default", (*_TORCH, "--float64"))


def library_contender(plumb: Path) -> Contender:
    return Contender("plumb-library", "default", (str(plumb), "runner", "--kernels", "library"))


def all_contenders(plumb: Path) -> list[Contender]:
    return [
        Contender("plumb", "tuned", (str(plumb), "runner", "--kernels", "tuned")),
        library_contender(plumb),
        *(Contender("torch", name, _TORCH, setting.environment) for name, setting in TORCH_SETTINGS.items()),
    ]


def is_plumb(stack: str) -> bool:
    return stack in ("plumb", "plumb-library")
