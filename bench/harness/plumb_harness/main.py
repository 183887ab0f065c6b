"""The commands of `plumb` that the harness runs."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import UsageError
from .exits import exit_status

# The module that has each one's `main`.
COMMANDS = {
    "compare": ".compare.cli",
    "import": ".importer.cli",
    "install": ".install.cli",
    "report": ".reports.cli",
    "sweep": ".sweep.cli",
}


def _run(command: str, arguments: Sequence[str]) -> int:
    try:
        return int(importlib.import_module(COMMANDS[command], __package__).main(arguments))
    except ModuleNotFoundError as error:
        requirements = Path(__file__).resolve().parent.parent / "requirements.txt"
        raise UsageError(
            f"{sys.executable} lacks the module {error.name}. Run `plumb install torch`, "
            f"or run: {sys.executable} -m pip install -r {requirements}"
        ) from None


def main(command: str, arguments: Sequence[str]) -> int:
    """Gives the exit status. The arguments include `--plumb BINARY`."""
    return exit_status(f"plumb {command}", lambda: _run(command, arguments))
