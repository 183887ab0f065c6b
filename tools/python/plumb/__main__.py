"""The `plumb` command under pip: runs the harness's commands in this Python, and the others in the binary."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import PREFIX

BINARY = PREFIX / "bin/plumb"
HARNESS = PREFIX / "share/plumb/harness"


def _become_binary(arguments: list[str]) -> NoReturn:
    # Python ignores these, and the binary would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(BINARY, ["plumb", *arguments])


def main() -> int:
    sys.path.insert(0, str(HARNESS))
    from plumb_harness import main as harness

    arguments = sys.argv[1:]
    wants_this_python = os.environ.setdefault("PLUMB_PYTHON", sys.executable) == sys.executable
    if not (wants_this_python and arguments and arguments[0] in harness.COMMANDS):
        _become_binary(arguments)
    # For the processes that the harness starts.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HARNESS), os.environ.get("PYTHONPATH")]))
    return harness.main(arguments[0], ["--plumb", str(BINARY), *arguments[1:]])


if __name__ == "__main__":
    # `python -m` searches the working folder first, where a user's random.py would replace the real one.
    if sys.path[0] == str(Path.cwd()):
        del sys.path[0]
    sys.exit(main())
