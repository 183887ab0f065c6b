"""Starts the `plumb` binary, with this environment's Python for its harness."""

import os
import signal
import sys

from . import PREFIX


def main() -> None:
    os.environ.setdefault("PLUMB_PYTHON", sys.executable)
    # Python ignores these, and the binary would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PREFIX / "bin/plumb", ["plumb", *sys.argv[1:]])


if __name__ == "__main__":
    main()
