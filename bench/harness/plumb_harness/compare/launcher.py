"""Starts runners, all under the same conditions, and sees that none outlives its cell."""

import os
import tempfile
import threading
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from ..errors import StackError
from ..variants import Variant
from .machine import choose_cores
from .process import Process
from .runner import Greeting, Runner
from .watcher import if_we_are_killed

# A runner written in Python imports this package, wherever its own environment is.
_PACKAGE_FOLDER = Path(__file__).resolve().parents[2]


def _environment(variant: Variant, scratch: str) -> dict[str, str]:
    theirs = variant.environment.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    path = os.pathsep.join(filter(None, [str(_PACKAGE_FOLDER), theirs]))
    return {"TMPDIR": scratch, **variant.environment, "PYTHONPATH": path}


class Launcher:
    def __init__(self, device: str, precision: str, threads: int, timeout: float) -> None:
        self.device, self.precision, self.threads, self.timeout = device, precision, threads, timeout
        self._cores = choose_cores(threads)
        self._started: list[Process] = []
        self.stopped = False
        self._lock = threading.Lock()
        self._cleanup = ExitStack()

    @cached_property
    def _scratch(self) -> str:
        """Frameworks cache compiled code here. It is never reused: a killed compiler leaves half a file."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plumb-runners-"))
        self._cleanup.enter_context(if_we_are_killed("rm", "-r", "--", folder))
        return folder

    def start(self, command: tuple[str, ...], variant: Variant) -> tuple[Runner, Greeting]:
        options = ("--device", self.device, "--precision", self.precision, "--threads", str(self.threads))
        with self._lock:
            if self.stopped:
                raise StackError("the comparison was stopped")
            self._started.append(
                Process((*command, *options), _environment(variant, self._scratch), self._cores, self.timeout)
            )
            runner = Runner(self._started[-1])
        try:
            greeting = runner.hello()
            if greeting.threads != self.threads:
                raise runner.process.failure(f"computes on {greeting.threads} threads, not {self.threads}")
        except StackError:
            runner.close()
            raise
        return runner, greeting

    def stop(self) -> None:
        """Ends every runner, which also frees any thread that is waiting for one."""
        with self._lock:
            self.stopped = True
            for process in self._started:
                process.kill()

    def close(self) -> None:
        self.stop()
        for process in self._started:
            process.close()
        self._cleanup.close()
