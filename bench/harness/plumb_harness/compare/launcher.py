"""Starts runners, all under the same conditions, and sees that none outlives its cell."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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


def _environment(variant: Variant, scratch: str, reuses_code: bool) -> dict[str, str]:
    theirs = variant.environment.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    path = os.pathsep.join(filter(None, [str(_PACKAGE_FOLDER), theirs]))
    cache = str(Path(scratch, "compiled")) if reuses_code else ""
    return {"TMPDIR": scratch, "PLUMB_COMPILE_CACHE": cache, **variant.environment, "PYTHONPATH": path}


class Launcher:
    def __init__(self, device: str, precision: str, threads: int, timeout: float) -> None:
        self.device, self.precision, self.threads, self.timeout = device, precision, threads, timeout
        self._cores = choose_cores(threads)
        self._started: list[Process] = []
        self.stopped = False
        self._lock = threading.Lock()
        # Held while some runners have the machine to themselves.
        self._turn = threading.Lock()
        self._cleanup = ExitStack()

    @cached_property
    def _scratch(self) -> str:
        """Frameworks cache compiled code here. It is never reused: a killed compiler leaves half a file."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plumb-runners-"))
        self._cleanup.enter_context(if_we_are_killed("rm", "-r", "--", folder))
        return folder

    def start(
        self, command: tuple[str, ...], variant: Variant, reuses_code: bool = True
    ) -> tuple[Runner, Greeting]:
        """One whose compilation is timed must not be given the code that others have compiled."""
        options = ("--device", self.device, "--precision", self.precision, "--threads", str(self.threads))
        with self._turn, self._lock:
            if self.stopped:
                raise StackError("the comparison was stopped")
            environment = _environment(variant, self._scratch, reuses_code)
            self._started.append(Process((*command, *options), environment, self._cores, self.timeout))
            runner = Runner(self._started[-1])
        try:
            greeting = runner.hello()
            if greeting.threads != self.threads:
                raise runner.process.failure(f"computes on {greeting.threads} threads, not {self.threads}")
        except StackError:
            runner.close()
            raise
        return runner, greeting

    @contextmanager
    def alone(self, *runners: Runner) -> Iterator[None]:
        """For timing these while other threads are importing and compiling: their runners are stopped."""
        with self._turn, ExitStack() as held:
            for process in self._started:
                if not any(process is runner.process for runner in runners):
                    held.enter_context(process.held_back())
            yield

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
