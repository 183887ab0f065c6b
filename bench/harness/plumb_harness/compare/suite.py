"""The benchmarks of one cell, and the ways to act on several. One that fails is left out from then on."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from ..errors import StackError
from ..variants import Variant
from .benchmark import Benchmark
from .binary import available_memory
from .inputs import Model
from .launcher import Launcher
from .stacks import built_in_stack

MOST_IN_PARALLEL = 4
# Generous: a framework with its compiler, and how many times Plumb's memory it takes for a model.
FRAMEWORK_BYTES, FRAMEWORK_FACTOR = 3 << 29, 4

Action = Callable[[Benchmark], None]


def rotated(benchmarks: Sequence[Benchmark], turn: int, turns: int) -> list[Benchmark]:
    """The order for one of several turns, so that a drift in the machine's speed favours no stack."""
    first = turn * len(benchmarks) // turns
    return [*benchmarks[first:], *benchmarks[:first]]


def peak_bytes(benchmarks: Sequence[Benchmark]) -> int:
    return sum(benchmark.peak_bytes for benchmark in benchmarks)


class Suite:
    def __init__(self, benchmarks: list[Benchmark], launcher: Launcher, tell: Callable[[str], None]) -> None:
        self.benchmarks, self.launcher, self.tell = benchmarks, launcher, tell
        # Importing and compiling use one core, so where they are not timed, several stacks do them together.
        self.workers = min(launcher.threads, MOST_IN_PARALLEL) if launcher.device == "cpu" else 1

    def remaining(self) -> list[Benchmark]:
        return [benchmark for benchmark in self.benchmarks if benchmark.result.ok]

    def memory_budget(self, plumb: Path) -> int:
        """Bytes for runners that are alive together. A framework takes a GPU's memory as if it were alone."""
        return available_memory(plumb) // 2 if self.launcher.device == "cpu" else 0

    def fits_in_parallel(self, plumb: Path, model: Model) -> bool:
        """Whether every worker can hold a framework with this model, by what Plumb takes for a step."""
        if min(self.workers, len(self.remaining())) < 2:
            return False
        try:
            with closing(
                self.launcher.start(built_in_stack("plumb", plumb).command, Variant("size"))[0]
            ) as runner:
                runner.load(model, {})
                runner.time(1)
                needed = FRAMEWORK_BYTES + FRAMEWORK_FACTOR * runner.process.group.peak_bytes()
        except StackError:
            return False
        return self.workers * needed < self.memory_budget(plumb)

    def attempt(self, action: Action, benchmark: Benchmark) -> None:
        """Does nothing to one that has failed. A failure now goes into its result, and stops its runner."""
        if not benchmark.result.ok:
            return
        try:
            action(benchmark)
        except StackError as error:
            # That we have ended a runner is no verdict on it.
            if not self.launcher.stopped:
                benchmark.result.record(error)
                self.tell(f"{benchmark.result.label} is out: {error.status}")
            benchmark.stop()

    def one_by_one(self, benchmarks: Sequence[Benchmark], action: Action) -> None:
        for benchmark in benchmarks:
            self.attempt(action, benchmark)

    def in_parallel(self, benchmarks: Sequence[Benchmark], action: Action) -> None:
        """Whatever the action times, it must time under Launcher.alone()."""
        with ThreadPoolExecutor(self.workers) as pool:
            try:
                list(pool.map(partial(self.attempt, action), benchmarks))
            except BaseException:
                # Or leaving the pool would wait for the work in progress.
                self.launcher.stop()
                raise

    def fail_all(self, error: StackError) -> None:
        for benchmark in self.remaining():
            benchmark.result.record(error)
