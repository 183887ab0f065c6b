"""The main program of a runner that is written in Python. It imports no framework, and not even NumPy."""

import argparse
import json
import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from ..errors import UnavailableError
from ..precisions import FLOAT64, PRECISIONS
from ..protocol import Json

if TYPE_CHECKING:
    from .answers import Answers
    from .session import Framework, Launch


def serve(open_framework: Callable[["Launch"], "Framework"]) -> None:
    """Answers requests until the input ends. `open_framework` does the importing, which may fail."""
    precisions = {**PRECISIONS, "float64": FLOAT64}
    parser = argparse.ArgumentParser()
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--precision", choices=precisions, required=True)
    options = parser.parse_args()

    @cache
    def answers() -> "Answers":
        try:
            from .answers import Answers
            from .session import Launch

            launch = Launch(options.threads, options.device, precisions[options.precision])
            return Answers(open_framework(launch))
        except ModuleNotFoundError as error:
            raise UnavailableError(
                f"{sys.executable} lacks the module {error.name}; run `plumb install`, or use --python"
            ) from None

    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    # Whatever a framework prints, from Python or from C, must go to the log.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        reply: Json
        try:
            request = json.loads(line)
            reply = getattr(answers(), request["op"])(request)
        except UnavailableError as error:
            reply = {"unavailable": str(error)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
