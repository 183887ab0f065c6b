"""The stacks that can be compared, and how to start the runner of each."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .pytorch.settings import settings as torch_settings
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

REFERENCE = Contender("torch", "default", (*_TORCH, "--device", "cpu", "--precision", "float64"))

STACKS = ("plumb", "plumb-library", "torch")


def _options(device: str | None, precision: str) -> tuple[str, ...]:
    return (*(("--device", device) if device else ()), "--precision", precision)


def library_contender(plumb: Path, device: str | None, precision: str) -> Contender:
    """Without a device, Plumb takes its default."""
    command = (str(plumb), "runner", "--kernels", "library", *_options(device, precision))
    return Contender("plumb-library", "default", command)


def all_contenders(plumb: Path, device: str, precision: str) -> list[Contender]:
    options = _options(device, precision)
    return [
        Contender("plumb", "tuned", (str(plumb), "runner", "--kernels", "tuned", *options)),
        library_contender(plumb, device, precision),
        *(
            Contender("torch", name, (*_TORCH, *options), setting.environment)
            for name, setting in torch_settings(device).items()
        ),
    ]


def is_plumb(stack: str) -> bool:
    return stack in ("plumb", "plumb-library")
