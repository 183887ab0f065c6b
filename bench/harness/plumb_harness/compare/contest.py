"""One cell on every stack: pick the variants, check them, then measure them in turns."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from ..arguments import is_plumbs_device
from ..environments import PLUMB_STACKS
from ..errors import StackError, UnavailableError
from ..meters import Meter
from ..precisions import PRECISIONS
from ..protocol import Json
from ..results import Cell, Result
from ..variants import Settings
from .binary import available_memory
from .ceiling import measure_ceiling
from .course import Course
from .entrant import Entrant
from .gate import Gate
from .inputs import Inputs
from .launcher import Launcher
from .plan import Plan
from .reference import Reference
from .stacks import reference_commands
from .watcher import if_we_are_killed

MOST_AT_ONCE = 4
IDLE_SECONDS = 2


def _rotated(entrants: Sequence[Entrant], turn: int, turns: int) -> list[Entrant]:
    """So that a drift in the machine's speed favours nobody."""
    first = turn * len(entrants) // turns
    return [*entrants[first:], *entrants[:first]]


def _chosen(settings: Settings, names: Sequence[str]) -> Settings:
    """A stack that has only one setting, as each of Plumb's has, always runs it."""
    return {name: variants for name, variants in settings.items() if name in names} or settings


class Contest:
    """`results` fills as it goes, so an interrupted contest keeps what it has measured."""

    def __init__(self, plan: Plan, cell: Cell, workload: Json, tell: Callable[[str], None]) -> None:
        self._plan, self._cell, self._workload, self._tell = plan, cell, workload, tell
        self._data = plan.data.get(cell.workload)
        self._launcher = Launcher(plan.device, cell.precision, cell.threads, plan.timeout)
        self._entrants = [
            Entrant(Result(*cell, stack.name, setting), stack.command, variants, self._launcher, plan.rules)
            for stack in plan.stacks
            for setting, variants in _chosen(stack.settings(plan.device, workload), plan.settings).items()
        ]
        # Importing and compiling use one core, so where they are not timed, several stacks do them together.
        self._at_once = min(cell.threads, MOST_AT_ONCE) if plan.device == "cpu" else 1
        self.results = [entrant.result for entrant in self._entrants]
        for result in self.results:
            result.price_per_hour = plan.price_per_hour
            if result.stack in PLUMB_STACKS and not is_plumbs_device(plan.device):
                result.record(UnavailableError(f"Plumb runs on cpu and cuda, not on {plan.device}"))

    def check(self) -> None:
        """The gate alone, on each setting's first variant."""
        with self._inputs() as inputs:
            if inputs:
                self._pass_gate(self._make_gate(inputs))

    def run(self) -> None:
        processes = self._plan.rules.processes if self._plan.times_steps else 0
        with self._inputs() as inputs:
            if inputs:
                gate = self._make_gate(inputs)
                self._tell("trying each stack's variants")
                self._each(self._entrants, partial(Entrant.choose_variant, model=inputs.timed))
                self._pass_gate(gate)
                for turn in range(processes):
                    self._tell(f"timing, process {turn + 1} of {processes}")
                    self._raise_ceiling(inputs)
                    for heat in self._heats(_rotated(self._entrants, turn, processes), inputs, turn == 0):
                        self._time_heat(heat, inputs, first=turn == 0)
                self._train(inputs)
        for result in self.results:
            result.complete = True

    def _attempt(self, action: Callable[[Entrant], None], entrant: Entrant) -> None:
        """Acts on an entrant that is still in, and takes it out if it goes wrong."""
        if entrant.result.ok:
            try:
                action(entrant)
            except StackError as error:
                # That we have ended a runner is no verdict on it.
                if not self._launcher.stopped:
                    entrant.result.record(error)
                    self._tell(f"{entrant.result.label} is out: {error.status}")
                entrant.stop()

    def _each(self, entrants: Sequence[Entrant], action: Callable[[Entrant], None]) -> None:
        for entrant in entrants:
            self._attempt(action, entrant)

    def _together(self, entrants: Sequence[Entrant], action: Callable[[Entrant], None]) -> None:
        with ThreadPoolExecutor(self._at_once) as pool:
            try:
                list(pool.map(partial(self._attempt, action), entrants))
            except BaseException:
                # Or leaving the pool would wait for the work in progress.
                self._launcher.stop()
                raise

    @contextmanager
    def _inputs(self) -> Iterator[Inputs | None]:
        with (
            tempfile.TemporaryDirectory(prefix="plumb-compare-") as folder,
            if_we_are_killed("rm", "-r", "--", folder),
            closing(self._launcher),
        ):
            inputs = None
            try:
                inputs = Inputs(self._plan.plumb, self._workload, Path(folder), self._data)
            except StackError as error:
                self._fail_all(error)
            yield inputs

    def _fail_all(self, error: StackError) -> None:
        for result in self.results:
            if result.ok:
                result.record(error)

    def _make_gate(self, inputs: Inputs) -> Gate | None:
        """None without PyTorch."""
        commands = reference_commands(self._plan.python)
        with closing(Reference(commands, self._cell.threads, self._plan.timeout)) as reference:
            try:
                return Gate(inputs, reference, PRECISIONS[self._cell.precision])
            except UnavailableError:
                self._tell("there is no PyTorch for the reference, so nothing is checked")
            except StackError as error:
                self._fail_all(
                    StackError(f"there is no float64 reference to check against: {error}", error.log)
                )
        return None

    def _pass_gate(self, gate: Gate | None) -> None:
        if not gate:
            return
        self._tell("checking against PyTorch in float64")
        self._together(self._entrants, partial(Entrant.pass_gate, gate=gate))

    def _raise_ceiling(self, inputs: Inputs) -> None:
        """The best of all rounds, since one may fall in a slow moment."""
        if not (is_plumbs_device(self._plan.device) and any(result.ok for result in self.results)):
            return
        try:
            flops, rate = measure_ceiling(
                self._launcher, self._plan.plumb, inputs, self._plan.rules.window_seconds
            )
        except StackError as error:
            self._tell(f"the GEMM ceiling was not measured: {error}")
            return
        for result in self.results:
            result.flops = flops
            result.ceiling_gflops = rate and max(rate, result.ceiling_gflops or 0)

    def _room(self) -> int:
        """For runners that are alive together. A framework takes a GPU's memory as if it were alone."""
        return available_memory(self._plan.plumb) // 2 if self._plan.device == "cpu" else 0

    def _heats(self, entrants: Sequence[Entrant], inputs: Inputs, first: bool) -> Iterator[list[Entrant]]:
        """Runners that are alive together take turns window by window, so as many as is safe share a heat."""
        room = self._room()
        start = partial(Entrant.start, model=inputs.timed, timed=first or self._at_once == 1)
        heat: list[Entrant] = []
        for entrant in entrants:
            # The first round starts them one by one, to time that and to learn what memory they take.
            if first:
                self._attempt(start, entrant)
            heat += [entrant] if entrant.result.ok else []
            if sum(member.peak_bytes for member in heat) >= room or entrant is entrants[-1]:
                self._together([] if first else heat, start)
                yield heat
                heat = []

    def _time_heat(self, heat: Sequence[Entrant], inputs: Inputs, first: bool) -> None:
        windows = self._plan.rules.windows
        self._each(heat, Entrant.warm_up)
        for turn in range(windows):
            self._each(_rotated(heat, turn, windows), Entrant.time_training)
        self._each(heat, Entrant.finish_training)
        for kind in self._plan.inference_kinds:
            self._together(heat, partial(Entrant.compile_inference, kind=kind))
            self._each(heat, partial(Entrant.time_inference, kind=kind, inputs=inputs))
        if first:
            self._each(heat, Entrant.check_drained)
        for entrant in heat:
            entrant.stop()

    def _train(self, inputs: Inputs) -> None:
        """Whole runs. The stacks take turns seed by seed, and keep their processes where there is room."""
        plan, rules = self._plan, self._plan.run_rules
        if not (rules and self._data and any(result.ok for result in self.results)):
            return
        course = Course(plan.plumb, inputs, self._data, rules, plan.timeout)
        meter, room = Meter.open(plan.device), self._room()
        idle_watts = meter.idle_watts(IDLE_SECONDS)
        self._tell("whole runs")
        for turn, seed in enumerate(rules.seeds):
            weights = course.first_weights(seed)
            train = partial(
                Entrant.train, course=course, seed=seed, weights=weights, meter=meter, tell=self._tell
            )
            for entrant in _rotated(self._entrants, turn, len(rules.seeds)):
                self._attempt(train, entrant)
                if entrant.result.training:
                    entrant.result.training.idle_watts = idle_watts
                still_in = [other for other in self._entrants if other.result.ok]
                if len(still_in) > 1 and sum(other.peak_bytes for other in still_in) >= room:
                    entrant.stop()
