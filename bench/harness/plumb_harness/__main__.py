"""`python -m plumb_harness COMMAND --plumb BINARY ...`, which the `plumb` command runs."""

import sys

from .main import main

sys.exit(main(sys.argv[1], sys.argv[2:]))
