"""Measures every setting once in each round, with one runner alive at a time."""

import itertools
import math
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from ..compare import timing
from ..compare.inputs import Inputs, Model
from ..compare.launcher import Launcher
from ..compare.plan import Plan
from ..compare.runner import Runner
from ..compare.slot import Slot
from ..compare.trial import run_trial
from ..compare.watcher import if_we_are_killed
from ..errors import StackError
from ..meters import Meter
from ..variants import Variant
from .controls import Controls
from .results import Outcome, Setting, Sweep, Window
from .wording import setting_name

# It sizes the window, and lets the device's clocks follow a new cap.
MOST_WARM_UP_SECONDS = 1.0


def _without_caps(setting: Setting) -> Setting:
    """Settings that differ only in their caps can share a runner."""
    return setting._replace(clock_cap_mhz=None, power_cap_watts=None)


class Rounds:
    """The sweep fills as it goes, so an interrupted one keeps what it has measured."""

    def __init__(self, sweep: Sweep, plan: Plan, meter: Meter, controls: Controls | None) -> None:
        self._sweep, self._plan, self._meter, self._controls = sweep, plan, meter, controls
        (self._stack,), (self._workload,) = plan.stacks, plan.workloads
        self._models: dict[int, Model] = {}
        self._launchers: dict[Setting, Launcher] = {}
        self._variants: dict[Setting, Variant] = {}
        self._cleanup = ExitStack()

    def run(self) -> None:
        with self._cleanup:
            # Another workload's sweep may have left a cap.
            if self._controls:
                self._controls.restore()
            self._sweep.idle = self._meter.idle(self._sweep.window_seconds)
            for turn in range(self._sweep.rounds):
                # There and back, so that a steady drift adds the same to every setting.
                order = self._sweep.outcomes[:: -1 if turn % 2 else 1]
                waiting = (outcome for outcome in order if outcome.status == "ok")
                for cell, sharing in itertools.groupby(waiting, lambda one: _without_caps(one.setting)):
                    self._visit(cell, list(sharing), turn + 1)
        self._sweep.finished = True

    def _visit(self, cell: Setting, outcomes: Sequence[Outcome], turn: int) -> None:
        try:
            with closing(self._start(cell, outcomes)) as runner:
                for outcome in outcomes:
                    name = setting_name(self._sweep, outcome.setting)
                    print(f"[round {turn} of {self._sweep.rounds}] {name}", file=sys.stderr)
                    if self._controls:
                        self._controls.apply(outcome.setting.caps)
                    outcome.windows.append(self._window(runner, cell.batch, turn))
        except StackError as error:
            for outcome in outcomes:
                outcome.status, outcome.reason, outcome.log = error.status, str(error), error.log

    def _model(self, batch: int) -> Model:
        if batch not in self._models:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plumb-sweep-"))
            self._cleanup.enter_context(if_we_are_killed("rm", "-r", "--", folder))
            workload, source = (
                {**self._workload, "batch": batch},
                self._plan.sources.get(self._sweep.workload),
            )
            self._models[batch] = Inputs(self._plan.plumb, workload, Path(folder), source=source).timed
        return self._models[batch]

    def _prepare(self, cell: Setting, model: Model) -> None:
        plan = self._plan
        launcher = Launcher(plan.device, cell.precision, cell.threads, plan.timeout)
        self._launchers[cell] = self._cleanup.enter_context(closing(launcher))
        settings = self._stack.settings(plan.device, {**self._workload, "batch": cell.batch})
        # A stack that has only one setting always runs it.
        variants = settings.get(plan.settings[0]) or next(iter(settings.values()))
        seconds = min(self._sweep.window_seconds, MOST_WARM_UP_SECONDS)
        variants = [variant for variant in variants if not variant.is_for_inference]
        winner = None
        if variants[1:]:
            with closing(Slot(launcher, self._stack.command)) as slot:
                winner = run_trial(slot, variants, model, seconds)["step"].winner(variants)
        self._variants[cell] = winner or variants[0]

    def _start(self, cell: Setting, outcomes: Sequence[Outcome]) -> Runner:
        # A stack may choose its kernels by timing, and all must choose on the same GPU.
        if self._controls:
            self._controls.restore()
        model = self._model(cell.batch)
        if cell not in self._variants:
            self._prepare(cell, model)
        variant = self._variants[cell]
        runner, greeting = self._launchers[cell].start(self._stack.command, variant)
        self._sweep.versions = greeting.versions
        for outcome in outcomes:
            outcome.variant, outcome.emulated = variant.name, greeting.emulated
        with ExitStack() as on_error:
            on_error.callback(runner.close)
            runner.load(model, variant.options)
            runner.time(1)
            on_error.pop_all()
        return runner

    def _window(self, runner: Runner, batch: int, turn: int) -> Window:
        seconds = self._sweep.window_seconds
        warm_up = min(seconds, MOST_WARM_UP_SECONDS)
        steps = math.ceil(timing.steps_for(runner.time, warm_up) * seconds / warm_up)
        for _ in range(timing.ATTEMPTS):
            sample, _ = timing.take_sample(runner.process, runner.time, steps, meter=self._meter)
            assert sample.energy
            # The steps that sized the window may have been slower.
            if sample.energy.seconds >= max(self._meter.shortest_window, seconds / 4):
                break
            steps = math.ceil(1.2 * steps * seconds / sample.energy.seconds)
        assert sample.energy
        return Window(turn, sample.steps * batch, sample.window.seconds, sample.energy, sample.busy)
