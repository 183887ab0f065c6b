"""One runner at a time for a stack. A variant reuses it if it can, since importing takes seconds."""

from collections.abc import Mapping

from ..variants import Variant
from .launcher import Launcher
from .runner import Greeting, Runner


class Slot:
    # Of the latest runner.
    greeting: Greeting

    def __init__(self, launcher: Launcher, command: tuple[str, ...]) -> None:
        self.launcher, self.command = launcher, command
        self._runner: Runner | None = None
        self._environment: Mapping[str, str] = {}

    def suits(self, variant: Variant) -> bool:
        return self._runner is not None and variant.environment == self._environment

    def runner_for(self, variant: Variant, reuses_code: bool = True) -> Runner:
        if self._runner and self.suits(variant):
            return self._runner
        self.close()
        self._runner, self.greeting = self.launcher.start(self.command, variant, reuses_code)
        self._environment = variant.environment
        return self._runner

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None
