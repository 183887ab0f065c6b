"""The last check of an install: a stack's runner starts, imports its framework and says hello."""

import json
from pathlib import Path

from ..compare.stacks import built_in_stack
from .programs import failure, run
from .requirements import HARNESS_FOLDER

TIMEOUT_SECONDS = 600
# A stack's settings depend on the workload, though hello does not.
_ANY_WORKLOAD = {
    "input": [1],
    "layers": [{"type": "linear", "features": 1}],
    "loss": "mse",
    "optimizer": {"type": "sgd"},
    "batch": 1,
}


def greet(name: str, plumb: Path, python: Path) -> str:
    """Gives the runner's versions. It uses the CPU, since a cluster's login node has no other device."""
    stack = built_in_stack(name, plumb, python)
    variant = stack.settings("cpu", _ANY_WORKLOAD)["default"][0]
    done = run(
        [*stack.command, "--device", "cpu", "--precision", "fp32", "--threads", "1"],
        request='{"op": "hello"}\n',
        environment={"PYTHONPATH": str(HARNESS_FOLDER), **variant.environment},
        timeout=TIMEOUT_SECONDS,
    )
    try:
        return ", ".join(" ".join(entry) for entry in json.loads(done.stdout)["versions"].items())
    except (ValueError, KeyError):
        what = f"the runner of {name} does not start, so this environment was left as it was. It said:"
        raise failure(what, done.stderr + done.stdout) from None
