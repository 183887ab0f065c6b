"""The whole runs of one cell. Stacks take turns seed by seed, and keep their processes if there is room."""

from functools import partial

from ..meters import Meter
from .benchmark import Benchmark
from .data import Data
from .inputs import Inputs
from .plan import Plan
from .suite import Suite, peak_bytes, rotated
from .training_plan import RunRules, TrainingPlan

IDLE_SECONDS = 2


def train_every_seed(suite: Suite, plan: Plan, rules: RunRules, inputs: Inputs, data: Data) -> None:
    training = TrainingPlan(plan.plumb, inputs, data, rules, plan.timeout)
    meter, budget = Meter.open(plan.device), suite.memory_budget(plan.plumb)
    idle_watts = meter.idle_watts(IDLE_SECONDS)
    suite.tell("whole runs")
    for turn, seed in enumerate(rules.seeds):
        weights = training.first_weights(seed)
        train = partial(
            Benchmark.train, plan=training, seed=seed, weights=weights, meter=meter, tell=suite.tell
        )
        for benchmark in rotated(suite.benchmarks, turn, len(rules.seeds)):
            suite.attempt(train, benchmark)
            if benchmark.result.training:
                benchmark.result.training.idle_watts = idle_watts
            remaining = suite.remaining()
            if len(remaining) > 1 and peak_bytes(remaining) >= budget:
                benchmark.stop()
