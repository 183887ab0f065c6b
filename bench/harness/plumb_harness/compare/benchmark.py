"""One setting of one stack in one cell: what it does at each stage, and the result that this fills."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..errors import StackError, UnavailableError
from ..meters import Meter
from ..results import Result
from ..results_training import Training
from ..variants import Variant
from . import timing
from .gate import StepsGate
from .inputs import Inputs, Model
from .launcher import Launcher
from .runner import Runner
from .timed_trainer import TimedTrainer
from .training_plan import TrainingPlan
from .trial import run_trial

# What --measure chooses from, and the measure that each gives. With any of them, the step is timed.
KINDS = {"step": "step_ms", "inference": "inference_ms", "latency": "latency_ms"}
# Generous, for fetching a value of an output from a device and adding it to a mean.
READING_SECONDS = 2e-8


@dataclass(frozen=True)
class TimingRules:
    """The same for every stack."""

    processes: int
    # Of training steps, in each process. The other kinds have one each.
    windows: int
    window_seconds: float


class Benchmark:
    _runner: Runner

    def __init__(
        self,
        result: Result,
        command: tuple[str, ...],
        variants: Sequence[Variant],
        launcher: Launcher,
        rules: TimingRules,
    ) -> None:
        self.result, self._command, self._variants, self._launcher = result, command, variants, launcher
        self._variant, self._rules = variants[0], rules
        self._window_steps: dict[str, int] = {}
        self._first_step_seconds: float | None = None
        # Of its latest process.
        self.peak_bytes = 0
        self._windows: list[timing.Sample] = []
        self._trainer: TimedTrainer | None = None

    def choose_variant(self, model: Model) -> None:
        if sum(not variant.is_fallback for variant in self._variants) > 1:
            self._variant, self.result.trial = run_trial(
                self._launcher, self._command, self._variants, model, self._rules.window_seconds
            )
        self._note_variant()

    def pass_gate(self, gate: StepsGate) -> None:
        """A variant that fails on a user's module gives way to the next fallback, and the trial says so."""
        later = self._variants[self._variants.index(self._variant) + 1 :]
        for fallback in (variant for variant in later if variant.is_fallback):
            try:
                return self._check(gate)
            except UnavailableError:
                raise
            except StackError as error:
                self.result.trial[self._variant.name] = str(error)
                self._variant = fallback
                self._note_variant()
        return self._check(gate)

    def _note_variant(self) -> None:
        self.result.variant = self._variant.name
        self.result.environment = dict(self._variant.environment)

    def _check(self, gate: StepsGate) -> None:
        # Several stacks are checked at once, and OpenMP threads that spin would starve each other.
        sharing = replace(
            self._variant, environment={**self._variant.environment, "OMP_WAIT_POLICY": "passive"}
        )
        runner, greeting = self._launcher.start(self._command, sharing)
        with closing(runner):
            self.result.versions = greeting.versions
            gate.check(runner, self._variant.options)
        self.result.checked = True

    def start(self, model: Model, timed: bool) -> None:
        """A fresh process, up to the end of its first step, which may compile."""
        began = time.perf_counter()
        self._load(model)
        if timed:
            self._add("startup_s", [time.perf_counter() - began])
        first_step = self._runner.time(1)
        self._first_step_seconds = first_step.wall_seconds if timed else None
        self._windows = []
        self.peak_bytes = self._runner.process.group.peak_bytes()
        timing.settle(self._runner.process)

    def warm_up(self) -> None:
        self._warm_up("step", self._runner.time)

    def time_training(self) -> None:
        sample = self._take_sample("step", self._runner.time)
        if self._windows:
            self.result.samples["step_ms"][-1].append(sample.milliseconds)
        else:
            self._add("step_ms", [sample.milliseconds])
        self._windows.append(sample)
        self.result.skipped_steps += sample.window.skipped_steps

    def finish_training(self) -> None:
        """Before any inference, which has its own compilation and memory."""
        windows = self._windows
        usual_seconds = min(sample.milliseconds for sample in windows) / 1000
        if self._first_step_seconds is not None:
            self._add("compile_s", [max(self._first_step_seconds - usual_seconds, 0)])
        if host_bytes := self._runner.process.group.peak_bytes():
            self._add("peak_host_bytes", [host_bytes])
        if (device_bytes := windows[-1].window.peak_device_bytes) is not None:
            self._add("peak_device_bytes", [device_bytes])
        self._add("cores_used", [sample.cpu_seconds / sample.window.wall_seconds for sample in windows])
        self._add("page_faults", [sample.page_faults / sample.steps for sample in windows])

    def compile_inference(self, kind: str) -> None:
        self._inference(kind)[1](1)
        timing.settle(self._runner.process)

    def time_inference(self, kind: str, inputs: Inputs) -> None:
        rows, request = self._inference(kind)
        self._warm_up(kind, request)
        reading = READING_SECONDS * rows * inputs.outputs_per_row
        self._add(KINDS[kind], [self._take_sample(kind, request, reading).milliseconds])

    def check_drained(self, least_rows: int) -> None:
        # On rows that have been compiled for, if any have.
        rows = self.result.batch if self._window_steps.keys() == {"step", "inference"} else least_rows
        timing.check_drained(self._runner, self._window_steps["step"], rows)

    def train(
        self, plan: TrainingPlan, seed: int, weights: Path, meter: Meter, tell: Callable[[str], None]
    ) -> None:
        """One whole run, in the process of the last unless that was stopped."""
        training = self.result.training or Training(plan.rules.goal, plan.data.facts, plan.rules.seeds)
        self.result.training = training
        if not self._trainer:
            began = time.perf_counter()
            self._load(plan.model)
            self._trainer = TimedTrainer(
                self._runner, plan, training, lambda text: tell(f"{self.result.label} {text}")
            )
            training.warm_up_seconds = training.warm_up_seconds or time.perf_counter() - began
        self._trainer.run(seed, weights, meter)
        self.peak_bytes = self._runner.process.group.peak_bytes()

    def stop(self) -> None:
        self._trainer = None
        if hasattr(self, "_runner"):
            self._runner.close()

    def _load(self, model: Model) -> None:
        self._runner, greeting = self._launcher.start(self._command, self._variant)
        loaded = self._runner.load(model, self._variant.options)
        self.result.versions, self.result.emulated = greeting.versions, greeting.emulated
        self.result.description, self.result.departures = loaded.description, loaded.departures

    def _add(self, measure: str, samples: list[float]) -> None:
        self.result.samples.setdefault(measure, []).append(samples)

    def _inference(self, kind: str) -> tuple[int, timing.Request]:
        """The rows of a pass, and the request that times such passes."""
        rows = 1 if kind == "latency" else self.result.batch
        return rows, partial(self._runner.infer, rows=rows, wait_each=kind == "latency")

    def _warm_up(self, kind: str, request: timing.Request) -> None:
        """After the first step."""
        if kind in self._window_steps:
            request(max(self._window_steps[kind] // 2, 1))
        else:
            self._window_steps[kind] = timing.steps_for(request, self._rules.window_seconds)
        timing.settle(self._runner.process)

    def _take_sample(self, kind: str, request: timing.Request, reading: float = 0) -> timing.Sample:
        process, seconds = self._runner.process, self._rules.window_seconds
        sample, repeats = timing.take_sample(process, request, self._window_steps[kind], reading)
        if sample.window.wall_seconds < seconds / 4:
            # The steps that sized the window were still warming up, and so few would miss periodic costs.
            self._window_steps[kind] = timing.steps_for(request, seconds)
            sample, repeats = timing.take_sample(process, request, self._window_steps[kind], reading)
        self.result.repeated_windows += repeats
        self.result.busy_windows += sample.busy
        return sample
