"""`python -m plumb_harness`, which `plumb compare` runs."""

import sys
from pathlib import Path

try:
    from .cli import main
except ModuleNotFoundError as error:
    requirements = Path(__file__).resolve().parent.parent / "requirements.txt"
    print(
        f"plumb compare: {sys.executable} lacks the module {error.name}. Run tools/quickstart, name another "
        f"interpreter with --python, or run: {sys.executable} -m pip install -r {requirements}",
        file=sys.stderr,
    )
    sys.exit(2)

sys.exit(main(sys.argv[1:]))
