"""`python -m plumb_harness compare|install|report --plumb BINARY ...`, which the `plumb` command runs."""

import importlib
import sys
from pathlib import Path

from .exits import exit_status

_MODULES = {"compare": ".compare.cli", "install": ".install.cli", "report": ".reports.cli"}

command, *arguments = sys.argv[1:]
try:
    module = importlib.import_module(_MODULES[command], __package__)
except ModuleNotFoundError as error:
    requirements = Path(__file__).resolve().parent.parent / "requirements.txt"
    print(
        f"plumb {command}: {sys.executable} lacks the module {error.name}. Run `plumb install torch`, "
        f"or run: {sys.executable} -m pip install -r {requirements}",
        file=sys.stderr,
    )
    sys.exit(2)

sys.exit(exit_status(f"plumb {command}", lambda: module.main(arguments)))
