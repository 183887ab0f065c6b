"""One setting of one stack on its whole runs, under the harness's own clock and meter."""

import time
from collections.abc import Callable
from pathlib import Path

from ..meters import Meter, Recording
from ..results_training import Score, SeedRun, Training
from . import timing
from .runner import Runner
from .training_plan import WARM_UP_STEPS, TrainingPlan

# An epoch may take this many times as long as the warm-up suggests before a runner counts as hung.
PATIENCE = 4
PROGRESS_SECONDS = 20


def _in_words(run: SeedRun) -> str:
    if run.diverged:
        return f"seed {run.seed} diverged"
    score = run.scores[-1]
    accuracy = "" if score.test_accuracy is None else f", accuracy {score.test_accuracy:.2%}"
    quality = f"test loss {score.test_loss:.4g}{accuracy}"
    return f"seed {run.seed}, epoch {score.epochs:.3g}: {quality}, {score.seconds:.1f} s"


class TimedTrainer:
    """Its runner has loaded the plan's model. One process serves any number of seeds."""

    def __init__(
        self, runner: Runner, plan: TrainingPlan, training: Training, tell: Callable[[str], None]
    ) -> None:
        self._runner, self._plan, self._training, self._tell = runner, plan, training, tell
        runner.hold(plan.data.train, plan.data.test, plan.rows)

        # All that a run does, so that nothing is left to compile inside the clock.
        runner.begin(plan.model.weights, seed=0)
        began = time.perf_counter()
        runner.train(plan.warm_up_order(), patience=WARM_UP_STEPS * runner.process.timeout)
        step_seconds = (time.perf_counter() - began) / WARM_UP_STEPS
        test_batches = plan.data.facts.test_samples / plan.rows
        self._patience = PATIENCE * step_seconds * max(plan.steps_an_epoch, test_batches)
        runner.evaluate(self._patience)

    def run(self, seed: int, weights: Path, meter: Meter) -> None:
        """Adds the run to the record once it has ended."""
        process, training, run = self._runner.process, self._training, SeedRun(seed)
        self._runner.begin(weights, seed)
        with meter.record(process.pid) as recording:
            self._train_and_score(run, recording)
        timing.settle(process)
        if not training.runs:
            training.trace = {name: values for name, values in vars(recording.trace).items() if values}
        training.runs.append(run)
        self._tell(_in_words(run))

    def _train_and_score(self, run: SeedRun, recording: Recording) -> None:
        rules, evaluating = self._plan.rules, 0.0
        began = told = time.perf_counter()
        for epochs, order in self._plan.evaluation_intervals(run.seed):
            train_loss = self._runner.train(order, self._patience)
            trained = time.perf_counter()
            test_loss, accuracy = self._runner.evaluate(self._patience)
            now, joules = time.perf_counter(), self._joules(run, recording)
            if train_loss is None or test_loss is None:
                run.diverged = True
                return
            evaluating += now - trained
            score = Score(
                epochs, now - began, now - began - evaluating, joules, train_loss, test_loss, accuracy
            )
            run.scores.append(score)
            if rules.goal.is_met(score) and not rules.all_epochs:
                return
            if now - told > PROGRESS_SECONDS:
                self._tell(_in_words(run))
                told = now

    def _joules(self, run: SeedRun, recording: Recording) -> float | None:
        energy = recording.energy
        if energy.joules:
            self._training.metered, self._training.meter_reason = list(energy.parts), energy.reason or ""
        elif not run.arrival(self._plan.rules.goal):
            run.energy_reason = energy.reason or ""
        return energy.joules
