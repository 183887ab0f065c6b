"""What a comparison found. results_file.py stores it."""

import datetime
from dataclasses import dataclass, field
from typing import NamedTuple

from .errors import StackError
from .estimates import Estimate, estimate
from .protocol import Json
from .results_training import ToTarget, Training, to_target

# Measure: what one sample of it is. Less is better in all.
MEASURES = {
    "step_ms": "a training step",
    "inference_ms": "a forward pass on a whole batch, in a stream of them",
    "latency_ms": "a forward pass on one row, waited for",
    "startup_s": "from starting the process to having built the model",
    "compile_s": "the first step, less a usual one",
    "peak_host_bytes": "resident memory while training",
    "peak_device_bytes": "device memory while training",
    "cores_used": "CPU time over wall time while training",
    "page_faults": "in a training step",
}

STATUSES = ("ok", "failed", "mismatch", "unavailable")
# What may have a trial of its own, besides training.
INFERENCE_KINDS = ("inference", "latency")


class Cell(NamedTuple):
    """One point of a grid. Stacks are ranked only within a cell."""

    run: str
    workload: str
    precision: str
    batch: int
    threads: int


@dataclass
class LayerTime:
    """A row of a profile."""

    # The name that its weights are saved under, or one of the protocol's stand-ins.
    layer: str
    phase: str
    # In a step.
    ms: float
    # Of its convolutions and products in this phase, done directly. The same for every stack.
    flops: float = 0


@dataclass
class Tweak:
    """One of the changes that a tuned variant makes."""

    name: str
    # What does the same in one's own script, and before starting it.
    python: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    # The step's time without this change alone, over its time with all. Measured only with a profile.
    gain: float | None = None
    # Why there is no gain, if it was to be measured.
    failure: str = ""


@dataclass
class InferenceChoice:
    """The variant that was timed for inference, or for latency."""

    variant: str
    description: str = ""
    # As a result's own.
    trial: dict[str, float | str] = field(default_factory=dict)
    changes: list[Tweak] = field(default_factory=list)


@dataclass
class Result:
    """One setting of one stack in one cell."""

    run: str
    workload: str
    precision: str
    batch: int
    threads: int
    stack: str
    setting: str
    status: str = "ok"
    reason: str = ""
    log: str = ""
    # Whether it passed the gate. Without PyTorch there is none.
    checked: bool = False
    # False if the run was stopped before its cell was finished.
    complete: bool = False
    emulated: bool = False
    variant: str = ""
    description: str = ""
    # How each variant fared: its milliseconds a step, or why it failed.
    trial: dict[str, float | str] = field(default_factory=dict)
    changes: list[Tweak] = field(default_factory=list)
    # By INFERENCE_KINDS, where those had a trial.
    inference_choices: dict[str, InferenceChoice] = field(default_factory=dict)
    # The slowest row first. If one was asked for and there is none, `profile_failure` says why.
    profile: list[LayerTime] = field(default_factory=list)
    profile_failure: str = ""
    # Sentences from the runner on what holds it back on this machine, such as an old BLAS kernel.
    cautions: list[str] = field(default_factory=list)
    # The conventions that the framework cannot express, each as a sentence.
    departures: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    # The step's convolutions and matrix products, done directly, and the GEMM rate measured in this cell.
    flops: float | None = None
    ceiling_gflops: float | None = None
    skipped_steps: int = 0
    # Windows taken again because the machine was busy, and those kept although it still was.
    repeated_windows: int = 0
    busy_windows: int = 0
    # For each of MEASURES that was taken, a list of samples from each process.
    samples: dict[str, list[list[float]]] = field(default_factory=dict)
    # Its whole runs, if any were asked for.
    training: Training | None = None
    price_per_hour: float | None = None

    @property
    def cell(self) -> Cell:
        return Cell(self.run, self.workload, self.precision, self.batch, self.threads)

    @property
    def ok(self) -> bool:
        """If so, and the result is stored, it has measurements."""
        return self.status == "ok"

    @property
    def has_measurements(self) -> bool:
        return bool(self.samples.get("step_ms") or (self.training and self.training.runs))

    @property
    def to_target(self) -> ToTarget:
        if not self.ok:
            return ToTarget().unmeasured(f"{self.status}: {self.reason}")
        if not self.training:
            return ToTarget().unmeasured(
                "no whole runs were made; they need --data, with --epochs or a target"
            )
        return to_target(self.training, self.price_per_hour)

    @property
    def label(self) -> str:
        return f"{self.stack} ({self.setting})"

    @property
    def choices(self) -> dict[str, InferenceChoice]:
        """The variants that were timed, by what they were timed for."""
        training = InferenceChoice(self.variant, self.description, self.trial, self.changes)
        return {"training": training, **self.inference_choices}

    def measured(self, measure: str) -> Estimate | None:
        return estimate(self.samples[measure]) if self.ok and self.samples.get(measure) else None

    def rate(self, measure: str) -> Estimate | None:
        """Samples a second, from a measure of milliseconds a batch."""
        time = self.measured(measure)
        return time and time.dividing(1000 * self.batch)

    @property
    def ceiling_share(self) -> float | None:
        """Above 1 takes fewer multiplications than the direct method's, as Winograd's does."""
        step = self.measured("step_ms")
        if not (step and self.flops and self.ceiling_gflops):
            return None
        return self.flops / (step.median * 1e6) / self.ceiling_gflops

    def record(self, error: StackError) -> None:
        self.status, self.reason, self.log = error.status, str(error), error.log


def now() -> str:
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass
class Run:
    """One `plumb compare` on one machine."""

    # What results call it: the processor or GPU, unless --name gave another. Merging makes them distinct.
    name: str
    command: str
    device: str
    device_description: str
    # processor, logical_cores, memory_bytes and system.
    hardware: Json
    # A digest of the grid, workloads and rules. An unfinished run resumes only under the same one.
    plan: str
    # How it was measured: processes, windows (in each) and window_seconds.
    rules: Json
    started: str = field(default_factory=now)
    finished: bool = False
    # Of the binary that ran it: plumb, commit, instruction set and BLAS. Empty in the first release's files.
    build: dict[str, str] = field(default_factory=dict)
    # The copies of its workloads and study, as paths from the run's own folder.
    copies: list[str] = field(default_factory=list)


@dataclass
class Comparison:
    """One run, or several merged."""

    runs: list[Run]
    results: list[Result] = field(default_factory=list)

    def by_cell(self) -> dict[Cell, list[Result]]:
        cells: dict[Cell, list[Result]] = {}
        for result in self.results:
            cells.setdefault(result.cell, []).append(result)
        return cells
