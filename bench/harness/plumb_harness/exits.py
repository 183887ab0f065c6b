"""How a command of the harness ends."""

import signal
import sys
from collections.abc import Callable

from .errors import StackError, UsageError


def exit_status(name: str, command: Callable[[], int]) -> int:
    """Runs the command, and turns what it raises into one message and a status."""
    # These unwind like Ctrl-C, which ends the child processes on the way.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        return command()
    except UsageError as error:
        message, status = str(error), 2
    except StackError as error:
        message, status = f"{error}\n{error.log}".strip(), 1
    except OSError as error:
        message, status = str(error), 1
    except KeyboardInterrupt:
        message, status = "interrupted", 130
    print(f"{name}: {message}", file=sys.stderr)
    return status
