"""Single calls of the `plumb` command."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ..errors import StackError, UsageError
from ..importer.source import Source
from ..protocol import Json


def _run(plumb: Path, *arguments: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    command, environment = [plumb, *arguments], os.environ | variables
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", check=False, env=environment
    )


def run_plumb(plumb: Path, *arguments: str | Path) -> str:
    done = _run(plumb, *arguments)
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


def import_model(plumb: Path, source: Source, folder: Path, python: Path) -> Json:
    """Gives the workload. The model file runs in that interpreter, and its warnings are passed on."""
    print(f"{source.name}: importing {source.path}", file=sys.stderr)
    # PyTorch leaves a folder in TMPDIR.
    out = folder / "imported"
    done = _run(plumb, "import", str(source), "--out", out, "--python", python, TMPDIR=str(folder))
    if done.returncode == 2:
        raise UsageError(re.sub(r"(?m)^plumb( import)?: ", "", done.stderr.strip()))
    if done.returncode:
        raise StackError(f"`plumb import` exited ({done.returncode})", done.stderr)
    print(done.stderr, end="", file=sys.stderr)
    return describe(plumb, str(out / "workload.json"))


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
