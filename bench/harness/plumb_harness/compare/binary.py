"""Single calls of the `plumb` command."""

import json
import subprocess
import tempfile
from pathlib import Path

from ..errors import StackError, UsageError
from ..protocol import Json


def run_plumb(plumb: Path, *arguments: str | Path) -> str:
    done = subprocess.run([plumb, *arguments], capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise StackError(f"`plumb {arguments[0]}` exited ({done.returncode})", done.stderr)
    return done.stdout


def last_words(error: StackError) -> str:
    """Plumb's own message."""
    return error.log.strip().removeprefix("plumb: ") or str(error)


def describe(plumb: Path, name_or_path: str) -> Json:
    """Plumb reads and validates every workload, so runners can trust theirs."""
    try:
        return dict(json.loads(run_plumb(plumb, "describe", "--json", "--", name_or_path)))
    except StackError as error:
        raise UsageError(last_words(error)) from None


def describe_layers(plumb: Path, workload: Json) -> list[Json]:
    """With every default, and each one's name and shapes."""
    with tempfile.NamedTemporaryFile("w", prefix="plumb-", suffix=".json") as file:
        json.dump(workload, file)
        file.flush()
        return list(json.loads(run_plumb(plumb, "describe", "--layers", file.name)))


def available_memory(plumb: Path) -> int:
    """Plumb knows the limits of the control groups that it and this process are in."""
    try:
        return int(run_plumb(plumb, "free-memory"))
    except StackError as error:
        raise UsageError(last_words(error)) from None
