"""The ranks' processes, and a pair of named pipes to each. Unlike MPI, a pipe waits without spinning."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ...protocol import Json


def _pipe(path: Path) -> int:
    """Open at both ends, so that opening waits for nobody."""
    os.mkfifo(path)
    return os.open(path, os.O_RDWR)


class Job:
    def __init__(self, ranks: int, command: Sequence[str], device: str, threads: int, folder: Path) -> None:
        launch = {"command": command, "device": device, "threads": threads // ranks}
        launch |= {"group": os.getpgrp(), "cores": sorted(os.sched_getaffinity(0))}
        (folder / "launch.json").write_text(json.dumps(launch))
        self._requests = [_pipe(folder / f"{rank}.requests") for rank in range(ranks)]
        self._replies = [_pipe(folder / f"{rank}.replies") for rank in range(ranks)]
        mpirun = ["mpirun", "-np", str(ranks), "--bind-to", "none", "--allow-run-as-root", "--oversubscribe"]
        self._mpirun = subprocess.Popen(
            [*mpirun, sys.executable, "-m", f"{__package__}.rank", folder],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )

    def ask(self, requests: Sequence[Json]) -> list[Json]:
        """One for each rank. A refusal comes back alone and at once, since others may wait for its rank."""
        for pipe, request in zip(self._requests, requests, strict=True):
            os.write(pipe, json.dumps(request).encode() + b"\n")
        lines = dict.fromkeys(self._replies, b"")
        while awaited := [pipe for pipe, line in lines.items() if not line.endswith(b"\n")]:
            if self._mpirun.poll() is not None:
                sys.exit(f"mpirun exited with status {self._mpirun.returncode}")
            for pipe in select.select(awaited, [], [], 1)[0]:
                lines[pipe] += os.read(pipe, 1 << 16)
                if lines[pipe].endswith(b"\n") and "error" in (reply := json.loads(lines[pipe])):
                    return [reply]
        return [json.loads(line) for line in lines.values()]

    def close(self) -> None:
        for pipe in self._requests:
            os.close(pipe)
        self._mpirun.wait()
