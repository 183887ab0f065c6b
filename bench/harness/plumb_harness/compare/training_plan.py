"""What every stack does alike in whole runs: the workload, and each seed's weights and batches."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..results_training import Goal
from ..tensors import Array
from ..variants import Variant
from ..workloads import with_run_length
from .data import Data
from .inputs import Inputs
from .launcher import Launcher
from .stacks import built_in_stack

# Two of Keras's longest executions, and a step on its own.
WARM_UP_STEPS = 17


@dataclass(frozen=True)
class RunRules:
    goal: Goal
    seeds: list[int]
    # In each epoch.
    evaluations: int
    # Whether a run goes on to its last epoch once it has reached the target.
    all_epochs: bool


def batch_sizes(samples: int, rows: int) -> list[int]:
    """As in `plumb train`: a short last batch is kept, but a single last row joins the batch before it."""
    full, rest = divmod(samples, rows)
    if rest == 1 and full:
        return [*[rows] * (full - 1), rows + 1]
    return [rows] * full + ([rest] if rest else [])


class TrainingPlan:
    def __init__(self, plumb: Path, inputs: Inputs, data: Data, rules: RunRules, timeout: float) -> None:
        self.data, self.rules, self.rows = data, rules, inputs.workload["batch"]
        self._plumb, self._inputs, self._timeout = plumb, inputs, timeout
        self._sizes = batch_sizes(data.facts.train_samples, self.rows)
        self.steps_an_epoch = len(self._sizes)
        warm_up = inputs.given_workload.get("schedule", {}).get("warmup_steps", 0)
        workload = with_run_length(
            inputs.given_workload, max(rules.goal.epochs * len(self._sizes) - warm_up, 1)
        )
        self.model = inputs.timed._replace(workload=inputs.write_workload("whole runs", workload))

    def first_weights(self, seed: int) -> Path:
        """Those that `plumb train --seed` starts from. The next call overwrites the file."""
        path = self._inputs.folder / "first.safetensors"
        with closing(Launcher("cpu", "fp32", 1, self._timeout)) as launcher:
            runner, _ = launcher.start(
                built_in_stack("plumb-library", self._plumb).command, Variant("weights")
            )
            runner.initialize(self.model.workload, seed, path)
        self.data.start_from_word_vectors(path)
        return path

    def warm_up_order(self) -> Path:
        """Has a batch of every size."""
        sizes = [*[self._sizes[0]] * WARM_UP_STEPS, self._sizes[-1]]
        return self._write(np.arange(sum(sizes)) % self.data.facts.train_samples, sizes)

    def evaluation_intervals(self, seed: int) -> Iterator[tuple[float, Path]]:
        """The batches up to each evaluation, and the epochs that are then done."""
        samples, steps = self.data.facts.train_samples, self.steps_an_epoch
        starts = [0, *itertools.accumulate(self._sizes)]
        parts = min(self.rules.evaluations, steps)
        bounds = [part * steps // parts for part in range(parts + 1)]
        random = np.random.default_rng(seed)
        for epoch in range(self.rules.goal.epochs):
            order = random.permutation(samples)
            for first, end in itertools.pairwise(bounds):
                path = self._write(order[starts[first] : starts[end]], self._sizes[first:end])
                yield epoch + starts[end] / samples, path

    def _write(self, order: Array, sizes: Sequence[int]) -> Path:
        return self._inputs.write_tensors("order", {"order": order, "sizes": np.array(sizes, np.int64)})
