"""One cell on every stack, stage by stage: the trial, the gate, the timed rounds, and whole runs."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from ..arguments import is_plumbs_device
from ..environments import PLUMB_STACKS
from ..errors import StackError, UnavailableError
from ..precisions import PRECISIONS
from ..protocol import NEEDS_MODEL_FILE, Json
from ..results import Cell, Result
from ..variants import Settings
from .benchmark import Benchmark
from .gate import Gate, StepsGate
from .inputs import Inputs
from .launcher import Launcher
from .module_gate import ModuleGate
from .plan import Plan
from .reference import Reference
from .stacks import reference_commands
from .suite import Suite
from .timed_rounds import explain, kinds_to_time, time_rounds
from .tuning import Tuning
from .watcher import if_we_are_killed
from .whole_runs import train_every_seed


def _chosen(settings: Settings, names: Sequence[str]) -> Settings:
    """A stack that has only one setting, as each of Plumb's has, always runs it."""
    return {name: variants for name, variants in settings.items() if name in names} or settings


def _benchmarks(plan: Plan, cell: Cell, workload: Json, launcher: Launcher) -> Iterator[Benchmark]:
    for stack in plan.stacks:
        for setting, variants in _chosen(stack.settings(plan.device, workload), plan.settings).items():
            result = Result(*cell, stack.name, setting)
            result.price_per_hour = plan.price_per_hour
            if stack.name in PLUMB_STACKS and not is_plumbs_device(plan.device):
                result.record(UnavailableError(f"Plumb runs on cpu and cuda, not on {plan.device}"))
            if refusal := stack.refusal(workload, cell.workload in plan.sources):
                result.record(UnavailableError(refusal))
            yield Benchmark(Tuning(result, stack.command, variants, launcher, stack.changes), plan.rules)


def _pass_gate(gate: StepsGate | None, benchmark: Benchmark) -> None:
    if gate:
        benchmark.tuning.pass_gate(gate)
    benchmark.stop()


class CellRun:
    """`results` fills as it goes, so what was measured before an interrupt is kept."""

    def __init__(self, plan: Plan, cell: Cell, workload: Json, tell: Callable[[str], None]) -> None:
        self._plan, self._cell, self._workload, self._tell = plan, cell, workload, tell
        launcher = Launcher(plan.device, cell.precision, cell.threads, plan.timeout)
        self._suite = Suite(list(_benchmarks(plan, cell, workload, launcher)), launcher, tell)
        self._data = plan.data.get(cell.workload)
        self.results = [benchmark.result for benchmark in self._suite.benchmarks]

    def check(self) -> None:
        """The gate alone, on each setting's first variant."""
        with self._inputs() as inputs:
            if inputs and (gate := self._make_gate(inputs)):
                self._suite.in_parallel(self._suite.benchmarks, partial(_pass_gate, gate))

    def run(self) -> None:
        with self._inputs() as inputs:
            if inputs:
                self._run_stages(inputs)
        for result in self.results:
            result.complete = True

    def _run_stages(self, inputs: Inputs) -> None:
        plan, suite = self._plan, self._suite
        # Before the trial, whose time would be wasted if there were no sound reference.
        gate = self._make_gate(inputs)
        self._prepare(inputs, gate)
        if plan.times_steps:
            time_rounds(suite, plan, inputs)
        if plan.profiles:
            explain(suite, plan, inputs)
        if plan.run_rules and self._data and suite.remaining():
            train_every_seed(suite, plan, plan.run_rules, inputs, self._data)

    def _prepare(self, inputs: Inputs, gate: StepsGate | None) -> None:
        """The trial and the gate. Most of both is importing and compiling, which stacks can do together."""
        plan, suite, kinds = self._plan, self._suite, kinds_to_time(self._plan, inputs)

        def run_trial(benchmark: Benchmark) -> None:
            benchmark.tuning.run_trial(inputs.timed, plan.rules.window_seconds, kinds)
            if not in_parallel:
                benchmark.stop()

        def prepare(benchmark: Benchmark) -> None:
            if in_parallel:
                run_trial(benchmark)
            _pass_gate(gate, benchmark)

        self._tell(
            "trying each stack's variants" + (", and checking against PyTorch in float64" if gate else "")
        )
        # The gate has only a few rows.
        if not (in_parallel := suite.fits_in_parallel(plan.plumb, inputs.timed)):
            suite.one_by_one(suite.benchmarks, run_trial)
        # The longest first. Two settings of one stack would also both fill its compiler's cache at once.
        suite.in_parallel(sorted(suite.benchmarks, key=lambda one: one.result.setting != "tuned"), prepare)

    @contextmanager
    def _inputs(self) -> Iterator[Inputs | None]:
        """None if they cannot be made, which fails every stack. No runner or file outlives the block."""
        with (
            tempfile.TemporaryDirectory(prefix="plumb-compare-") as folder,
            if_we_are_killed("rm", "-r", "--", folder),
            closing(self._suite.launcher),
        ):
            inputs = None
            try:
                source = self._plan.sources.get(self._cell.workload)
                inputs = Inputs(self._plan.plumb, self._workload, Path(folder), self._data, source)
            except StackError as error:
                self._suite.fail_all(error)
            yield inputs

    def _make_gate(self, inputs: Inputs) -> StepsGate | None:
        """None without PyTorch or a model file. Also if the reference breaks, which fails every stack."""
        if "graph" in self._workload and not inputs.source:
            self._tell(f"there is no reference, so nothing is checked: {NEEDS_MODEL_FILE}")
            return None
        if not self._suite.remaining():
            return None
        commands = reference_commands(self._plan.python)
        with closing(Reference(commands, self._cell.threads, self._plan.timeout)) as reference:
            try:
                return (ModuleGate if inputs.source else Gate)(
                    inputs, reference, PRECISIONS[self._cell.precision]
                )
            except UnavailableError:
                self._tell("there is no PyTorch for the reference, so nothing is checked")
            except StackError as error:
                reason = f"there is no float64 reference to check against: {error}"
                self._suite.fail_all(StackError(reason, error.log))
        return None
