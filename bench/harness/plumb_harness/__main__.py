"""`python -m plumb_harness COMMAND --plumb BINARY ...`, which the `plumb` command runs."""

import importlib
import sys
from pathlib import Path

from .errors import UsageError
from .exits import exit_status

_MODULES = {
    "compare": ".compare.cli",
    "install": ".install.cli",
    "report": ".reports.cli",
    "sweep": ".sweep.cli",
}


def _run(command: str, arguments: list[str]) -> int:
    try:
        module = importlib.import_module(_MODULES[command], __package__)
    except ModuleNotFoundError as error:
        requirements = Path(__file__).resolve().parent.parent / "requirements.txt"
        raise UsageError(
            f"{sys.executable} lacks the module {error.name}. Run `plumb install torch`, "
            f"or run: {sys.executable} -m pip install -r {requirements}"
        ) from None
    return int(module.main(arguments))


sys.exit(exit_status(f"plumb {sys.argv[1]}", lambda: _run(sys.argv[1], sys.argv[2:])))
