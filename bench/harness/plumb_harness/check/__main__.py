"""`python -m plumb_harness.check --bundle FOLDER`, which `check-gpu` runs."""

import sys

from .cli import main

sys.exit(main(sys.argv[1:]))
