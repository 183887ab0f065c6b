"""The harness's end of the runner protocol: one runner process and the requests it can be sent."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import protocol
from .errors import StackError, UnavailableError
from .protocol import Json

LOG_BYTES = 20_000


@dataclass(frozen=True)
class Greeting:
    threads: int
    versions: dict[str, str]
    # cpu or cuda.
    device: str
    device_description: str
    emulated: bool


@dataclass(frozen=True)
class Window:
    seconds: float
    skipped_steps: int
    variant: str


class Runner:
    """A request that crashes, hangs or is refused raises StackError, with the log."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], timeout: float) -> None:
        self._timeout = timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        # A process group of its own, so that close() also ends whatever the runner has started.
        self._process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **environment},
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def close(self) -> None:
        if self._log.closed:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        for file in (self._requests, self._replies, self._log):
            file.close()

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    def hello(self) -> Greeting:
        version, *fields = self._ask(
            {"op": "hello"},
            "protocol",
            "threads",
            "versions",
            device="",
            device_description="",
            emulated=False,
        )
        if version != protocol.VERSION:
            raise self._failure(f"speaks protocol {version}, not {protocol.VERSION}")
        return Greeting(*fields)

    def load(self, workload: Path, weights: Path, batches: Sequence[Path], setting: str) -> str:
        """Returns the runner's description of how it runs the model."""
        request = {"workload": workload, "weights": weights, "batches": batches, "setting": setting}
        (description,) = self._ask({"op": "load", **request}, "description")
        return str(description)

    def step(self, steps: int, out: Path) -> None:
        self._ask({"op": "step", "steps": steps, "out": out})

    def time(self, steps: int) -> Window:
        request = {"op": "time", "steps": steps}
        seconds, loss, skipped, variant = self._ask(request, "seconds", "loss", skipped_steps=0, variant="")
        if loss is None:
            raise self._failure("the loss became non-finite while it was being timed")
        if not (isinstance(seconds, int | float) and seconds > 0):
            raise self._failure(f"gave {seconds!r} as the seconds of a window")
        if not (isinstance(skipped, int) and 0 <= skipped <= steps):
            raise self._failure(f"gave {skipped!r} as the skipped steps of a window of {steps}")
        return Window(seconds, skipped, str(variant))

    def _ask(self, request: Json, *fields: str, **optional: object) -> list[Any]:
        op = request["op"]
        # A runner that has died shows as the end of its output, with an exit status to report.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps(request, default=os.fspath).encode() + b"\n")
        line = self._read_line(op)
        try:
            reply = dict(json.loads(line))
            if "unavailable" in reply:
                raise UnavailableError(reply["unavailable"])
            if "error" in reply:
                raise self._failure(f"refused `{op}`: {reply['error']}")
            return [(optional | reply)[field] for field in (*fields, *optional)]
        except (ValueError, TypeError, KeyError):
            raise self._failure(f"answered `{op}` outside the protocol: {line[:200]!r}") from None

    def _read_line(self, op: str) -> str:
        deadline = time.monotonic() + self._timeout
        line = b""
        while not line.endswith(b"\n"):
            if not select.select([self._replies], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise self._failure(f"did not answer `{op}` within {self._timeout:g} s (see --timeout)")
            received = self._replies.read(1 << 16)
            if not received:
                raise self._failure(f"{self._ending()} during `{op}`")
            line += received
        return line.decode(errors="replace")

    def _ending(self) -> str:
        try:
            status = self._process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            return "closed its output"
        return f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited ({status})"

    def _failure(self, what: str) -> StackError:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - LOG_BYTES, 0))
        return StackError(f"the runner {what}", self._log.read().decode(errors="replace"))
