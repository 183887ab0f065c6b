"""Running the programs that an install needs, and reporting on them."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import StackError

LOG_LINES = 15


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def failure(what: str, output: str) -> StackError:
    return StackError(what, "\n".join(output.strip().splitlines()[-LOG_LINES:]))


def run(
    command: Sequence[str | Path],
    *,
    request: str = "",
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """A program that cannot start, or hangs, counts as one that failed."""
    try:
        return subprocess.run(
            command,
            input=request,
            capture_output=True,
            errors="replace",
            env={**os.environ, **(environment or {})},
            timeout=timeout,
            # The child shares our lock, so a pip that outlives us keeps the next install waiting.
            close_fds=False,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))


def must_run(command: Sequence[str | Path], otherwise: str) -> str:
    done = run(command)
    if done.returncode:
        raise failure(otherwise, done.stdout + done.stderr)
    return done.stdout


def has_nvidia_gpu() -> bool:
    return run(["nvidia-smi", "--list-gpus"], timeout=60).stdout.startswith("GPU ")
