"""One workload on every stack: start the runners, check them, time them in turns."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import timing
from .errors import StackError, UnavailableError
from .gate import Gate
from .inputs import Inputs
from .precisions import PRECISIONS
from .protocol import Json
from .results import Result
from .runner import Runner
from .stacks import REFERENCE, Contender


@dataclass(frozen=True)
class Rules:
    """The same for every stack."""

    threads: int
    precision: str
    rounds: int
    window_seconds: float
    timeout_seconds: float


@dataclass(frozen=True)
class _Entry:
    runner: Runner
    result: Result

    def greet(self, threads: int) -> None:
        greeting = self.runner.hello()
        self.result.versions, self.result.emulated = greeting.versions, greeting.emulated
        if greeting.threads != threads:
            raise StackError(f"the runner computes on {greeting.threads} threads, not {threads}")

    def check(self, gate: Gate) -> None:
        gate.check(self.runner, self.result.setting)
        self.result.checked = True

    def warm_up(self, inputs: Inputs, window_seconds: float) -> None:
        description = self.runner.load(
            inputs.workload_file, inputs.weights, inputs.timed_batches, self.result.setting
        )
        self.result.window_steps, variant = timing.warm_up(self.runner, window_seconds)
        self.result.description = ", ".join(filter(None, (description, variant)))

    def time_window(self) -> None:
        milliseconds, skipped = timing.milliseconds_per_update(self.runner, self.result.window_steps)
        self.result.samples_ms.append(milliseconds)
        self.result.skipped_steps += skipped


def _each(entries: Sequence[_Entry], action: Callable[[_Entry], None]) -> None:
    """Acts on the entries that are still in, and takes out those that go wrong."""
    for entry in entries:
        if entry.result.ok:
            try:
                action(entry)
            except StackError as error:
                entry.result.record(error)
                entry.runner.close()


def _make_gate(inputs: Inputs, rules: Rules) -> Gate | None:
    """None without PyTorch."""
    with closing(REFERENCE.start(rules.threads, rules.timeout_seconds)) as reference:
        try:
            reference.hello()
            return Gate(inputs, reference, PRECISIONS[rules.precision])
        except UnavailableError:
            return None
        except StackError as error:
            raise StackError(f"there is no float64 reference to check against: {error}", error.log) from None


def run_contest(
    plumb: Path, workload: Json, contenders: Sequence[Contender], rules: Rules, tell: Callable[[str], None]
) -> list[Result]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plumb-compare-")))
        entries = []
        for contender in contenders:
            runner = cleanup.enter_context(closing(contender.start(rules.threads, rules.timeout_seconds)))
            result = Result(
                workload["name"], contender.stack, contender.setting, workload["batch"], rules.precision
            )
            result.environment.update(contender.environment)
            entries.append(_Entry(runner, result))
        results = [entry.result for entry in entries]

        tell("checking against PyTorch in float64")
        _each(entries, partial(_Entry.greet, threads=rules.threads))
        try:
            inputs = Inputs(plumb, workload, folder)
            gate = _make_gate(inputs, rules)
        except StackError as error:
            for result in results:
                if result.ok:
                    result.record(error)
            return results
        if gate:
            _each(entries, partial(_Entry.check, gate=gate))

        tell(f"timing {rules.rounds} windows a stack")
        _each(entries, partial(_Entry.warm_up, inputs=inputs, window_seconds=rules.window_seconds))
        for turn in range(rules.rounds):
            # The order rotates, so that a drift in the machine's speed favours nobody.
            first = turn % len(entries)
            _each(entries[first:] + entries[:first], _Entry.time_window)
        return results
