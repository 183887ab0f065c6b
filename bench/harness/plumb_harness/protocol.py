"""What both ends of docs/runner-protocol.md share, and the serving end for runners written in Python."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

VERSION = 1

Json = dict[str, Any]


def serve(answer: Callable[[Json], Json]) -> None:
    """Answers requests until the input ends."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    # Whatever a framework prints, from Python or from C, must go to the log.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        try:
            reply = answer(json.loads(line))
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
