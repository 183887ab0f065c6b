"""The main program of a runner that is written in Python. It imports no framework, and not even NumPy."""

import argparse
import contextlib
import gc
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from ..errors import UnavailableError
from ..precisions import FLOAT64, PRECISIONS
from ..protocol import Json

if TYPE_CHECKING:
    from .answers import Answers
    from .session import Framework, Launch


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Up to a quarter of an import goes in searching for garbage. One search at the end will do."""
    gc.disable()
    try:
        yield
    finally:
        gc.collect()
        gc.enable()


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
    # It lasts until a model has been built. A start that is being timed is left as a user's would be.
    importing = contextlib.ExitStack()
    if os.environ.get("PLUMB_COMPILE_CACHE"):
        importing.enter_context(_without_collections())
    for line in sys.stdin:
        reply: Json
        try:
            request = json.loads(line)
            reply = getattr(answers(), request["op"])(request)
            if request["op"] == "load":
                importing.close()
        except UnavailableError as error:
            reply = {"unavailable": str(error)}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
