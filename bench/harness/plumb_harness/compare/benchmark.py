"""One setting of one stack in one cell: what it does at each stage, and the result that this fills."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import StackError
from ..meters import Meter
from ..results_training import Training
from . import profiles, timing
from .inputs import Model
from .runner import Loaded, Runner
from .timed_trainer import TimedTrainer
from .training_plan import TrainingPlan
from .tuning import Tuning

# What --measure chooses from, and the measure that each gives. With any of them, the step is timed.
KINDS = {"step": "step_ms", "inference": "inference_ms", "latency": "latency_ms"}


@dataclass(frozen=True)
class TimingRules:
    """The same for every stack."""

    processes: int
    # Of training steps, in each process. The other kinds have one each.
    windows: int
    window_seconds: float


class Benchmark:
    _runner: Runner
    _loaded: Loaded

    def __init__(self, tuning: Tuning, rules: TimingRules) -> None:
        self.tuning, self.result, self._rules = tuning, tuning.result, rules
        # What its process has loaded.
        self._variant = tuning.variant()
        self.profile_turns: list[profiles.Turn] = []
        self._window_steps: dict[str, int] = {}
        self._first_step_seconds: float | None = None
        # Of its latest process.
        self.peak_bytes = 0
        self._windows: list[timing.Sample] = []
        self._trainer: TimedTrainer | None = None

    def start(self, model: Model, timed: bool) -> None:
        """A fresh process, up to the end of its first step, which may compile."""
        began = time.perf_counter()
        self._start(model, reuses_code=not timed)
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

    def compile_prediction(self, rows: int) -> None:
        self._runner.predict(rows)
        timing.settle(self._runner.process)

    def check_drained(self, rows: int) -> None:
        timing.check_drained(self._runner, self._window_steps["step"], rows)

    def take_profile(self) -> None:
        """A runner that has no profiler refuses, and is still sound."""
        if self.result.profile_failure:
            return
        try:
            self.profile_turns.append(profiles.take_turn(self._runner, self._window_steps["step"]))
        except StackError as error:
            self.result.profile_failure = str(error)
            # It may have crashed or hung, and so gets a fresh process for whatever follows.
            self.stop()

    def compile_inference(self, kind: str, timed: timing.Timed, model: Model) -> None:
        variant = self.tuning.variant(kind)
        if variant != self._variant or not self.tuning.slot.suits(variant):
            self._runner = self.tuning.slot.runner_for(variant)
            self._loaded = self._runner.load(model, variant.options)
        self._variant = variant
        if choice := self.result.inference_choices.get(kind):
            choice.description = self._loaded.description
        timed.request(self._runner)(1)
        timing.settle(self._runner.process)

    def time_inference(self, kind: str, timed: timing.Timed) -> None:
        request = timed.request(self._runner)
        self._warm_up(kind, request)
        self._add(KINDS[kind], [self._take_sample(kind, request, timed.reading).milliseconds])

    def train(
        self, plan: TrainingPlan, seed: int, weights: Path, meter: Meter, tell: Callable[[str], None]
    ) -> None:
        """One whole run, in the process of the last unless that was stopped."""
        training = self.result.training or Training(plan.rules.goal, plan.data.facts, plan.rules.seeds)
        self.result.training = training
        if not self._trainer:
            began = time.perf_counter()
            self._start(plan.model)
            self._trainer = TimedTrainer(
                self._runner, plan, training, lambda text: tell(f"{self.result.label} {text}")
            )
            training.warm_up_seconds = training.warm_up_seconds or time.perf_counter() - began
        self._trainer.run(seed, weights, meter)
        self.peak_bytes = self._runner.process.group.peak_bytes()

    def stop(self) -> None:
        self._trainer = None
        self.tuning.slot.close()

    def _start(self, model: Model, reuses_code: bool = True) -> None:
        tuning, result = self.tuning, self.result
        self._variant = tuning.variant()
        tuning.slot.close()
        self._runner = tuning.slot.runner_for(self._variant, reuses_code)
        greeting = tuning.slot.greeting
        self._loaded = self._runner.load(model, self._variant.options)
        result.versions, result.emulated, result.cautions = (
            greeting.versions,
            greeting.emulated,
            greeting.cautions,
        )
        result.description, result.departures = self._loaded.description, self._loaded.departures

    def _add(self, measure: str, samples: list[float]) -> None:
        self.result.samples.setdefault(measure, []).append(samples)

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
