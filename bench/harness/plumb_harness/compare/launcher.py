"""Starts runners, all under the same conditions, and sees that none outlives its cell."""

import os
import threading
from pathlib import Path

from ..errors import StackError
from ..variants import Variant
from .machine import choose_cores
from .process import Process
from .runner import Greeting, Runner

# A runner written in Python imports this package, wherever its own environment is.
_PACKAGE_FOLDER = Path(__file__).resolve().parents[2]


class Launcher:
    def __init__(self, device: str, precision: str, threads: int, timeout: float) -> None:
        self.device, self.precision, self.threads, self.timeout = device, precision, threads, timeout
        self._cores = choose_cores(threads)
        self._started: list[Process] = []
        self._closed = False
        self._lock = threading.Lock()

    def start(self, command: tuple[str, ...], variant: Variant) -> tuple[Runner, Greeting]:
        options = ("--device", self.device, "--precision", self.precision, "--threads", str(self.threads))
        folders = filter(None, [str(_PACKAGE_FOLDER), os.environ.get("PYTHONPATH")])
        environment = {"PYTHONPATH": os.pathsep.join(folders), **variant.environment}
        with self._lock:
            if self._closed:
                raise StackError("the comparison was stopped")
            self._started.append(Process((*command, *options), environment, self._cores, self.timeout))
            runner = Runner(self._started[-1])
        try:
            greeting = runner.hello()
            if greeting.threads != self.threads:
                raise StackError(f"the runner computes on {greeting.threads} threads, not {self.threads}")
        except StackError:
            runner.close()
            raise
        return runner, greeting

    def close(self) -> None:
        """Ends every runner, which also frees any thread that is waiting for one."""
        with self._lock:
            self._closed = True
            for process in self._started:
                process.kill()
