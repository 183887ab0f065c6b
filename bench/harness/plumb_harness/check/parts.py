"""The parts of `check-gpu`, and the checks that make up each."""

import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..precisions import PRECISIONS
from ..protocol import Json
from .energy import judge_counter, judge_reading
from .outcomes import Check, Outcome, Status, Verdict, by_exit_status, skipped
from .speed import judge_speed

DEFAULT_WORKLOADS = ("cnn-mnist", "vgg16", "lstm-imdb")
# The inputs that Plumb can make of a Fashion-MNIST image.
SAMPLE_INPUTS = ([1, 28, 28], [784], [28, 28])
EPOCHS = 5
ACCURACY_FLOOR = 0.7
# The sanitizer slows every launch many times over.
SANITIZED_CASES = 40


@dataclass(frozen=True)
class Run:
    """What was asked for."""

    bundle: Path
    device: str
    # Either is empty when each part should take its own.
    precisions: Sequence[str]
    workloads: dict[str, Json]
    scratch: Path

    def plumb(self, command: str, precision: str, *arguments: str | Path) -> list[str | Path]:
        return [
            self.bundle / "bin/plumb",
            command,
            "--device",
            self.device,
            "--precision",
            precision,
            *arguments,
        ]

    def cases(self, *precisions: str) -> Iterator[tuple[str, str]]:
        return itertools.product(self.workloads or DEFAULT_WORKLOADS, self.precisions or precisions)

    def timed_cases(self) -> Iterator[tuple[str, str]]:
        return self.cases("fp32" if self.device == "cpu" else "mixed-bf16")


# A check that cannot be run comes as its outcome.
Checks = Iterator[Check | Outcome]


def _judge_greeting(exit_status: int, log: str) -> Verdict:
    status, last_line = by_exit_status(exit_status, log)
    return status, json.loads(last_line)["device_description"] if status is Status.PASSED else last_line


def _judge_listing(exit_status: int, log: str) -> Verdict:
    status, summary = by_exit_status(exit_status, log)
    return status, "see the log" if status is Status.PASSED else summary


def _versions(run: Run) -> Checks:
    yield Check("device", run.plumb("runner", "fp32"), _judge_greeting, input='{"op": "hello"}\n')
    yield Check("libraries", ["ldd", run.bundle / "bin/plumb"], _judge_listing)
    yield Check("Python", [sys.executable, "-m", "plumb_harness.check.versions"])
    if run.device != "cpu" and shutil.which("nvidia-smi"):
        yield Check("nvidia-smi", ["nvidia-smi"], _judge_listing)


def _verify(run: Run) -> Checks:
    for precision in run.precisions or PRECISIONS:
        yield Check(precision, run.plumb("verify", precision))


def _judge_sanitizer(exit_status: int, log: str) -> Verdict:
    if "Device not supported" in log:
        return Status.SKIPPED, "compute-sanitizer does not support this device"
    return by_exit_status(exit_status, log)


def _sanitizer(run: Run) -> Checks:
    toolkits = filter(None, (os.environ.get("CUDA_HOME"), "/usr/local/cuda"))
    folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits)]
    sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if run.device == "cpu" or not sanitizer:
        yield skipped(
            "all", "it needs a GPU" if run.device == "cpu" else "compute-sanitizer is not installed"
        )
        return
    tools = {
        # cuDNN probes with calls that fail, and Plumb checks the status of its own.
        "memcheck": ["--report-api-errors", "no"],
        # Only kernels in our namespace: NVIDIA's would take all the time.
        "racecheck": ["--kernel-name", "kns=plumb"],
    }
    for tool, precision in itertools.product(tools, run.precisions or ("fp32", "mixed-fp16")):
        options = ["--tool", tool, "--error-exitcode", "1", *tools[tool]]
        command = [
            sanitizer,
            *options,
            *run.plumb("verify", precision, "--small", "--sample", str(SANITIZED_CASES)),
        ]
        yield Check(f"{tool}, {precision}", command, _judge_sanitizer)


def _replay(run: Run) -> Checks:
    for workload, precision in run.cases("fp32", "mixed-fp16"):
        yield Check(f"{workload}, {precision}", run.plumb("verify", precision, "--replay", workload))
    if run.device != "cpu":
        workload, precision = next(iter(run.cases("fp32")))
        command = run.plumb("verify", precision, "--nccl", "--replay", workload)
        yield Check(f"{workload}, {precision}, through NCCL", command)


def _judge_training(result_file: Path, exit_status: int, log: str) -> Verdict:
    if (verdict := by_exit_status(exit_status, log))[0] is not Status.PASSED:
        return verdict
    accuracy = json.loads(result_file.read_text())["test_accuracy"]
    status = Status.PASSED if accuracy >= ACCURACY_FLOOR else Status.FAILED
    return status, f"test accuracy {accuracy:.1%} after {EPOCHS} epochs; the floor is {ACCURACY_FLOOR:.0%}"


def _train(run: Run) -> Checks:
    fitting = []
    for workload, description in run.workloads.items():
        if description["input"] in SAMPLE_INPUTS and description["loss"] == "cross_entropy":
            fitting.append(workload)
        else:
            yield skipped(workload, "it does not fit Fashion-MNIST, which is all the data in the bundle")
    workloads = fitting if run.workloads else DEFAULT_WORKLOADS[:1]
    cases = itertools.product(workloads, run.precisions or ("fp32", "mixed-bf16", "mixed-fp16"))
    for index, (workload, precision) in enumerate(cases):
        out = run.scratch / f"train-{index}"
        data = run.bundle / "share/plumb/fashion-mnist"
        command = run.plumb(
            "train", precision, workload, "--data", data, "--epochs", str(EPOCHS), "--out", out
        )
        yield Check(f"{workload}, {precision}", command, partial(_judge_training, out / "result.json"))


def _profile(run: Run) -> Checks:
    for workload, precision in run.timed_cases():
        command = run.plumb("bench", precision, workload, "--profile", "--seconds", "0.5")
        yield Check(f"{workload}, {precision}", command, _judge_listing)


def _energy(run: Run) -> Checks:
    if run.device != "cpu":
        command = [sys.executable, "-m", "plumb_harness.check.energy", run.device]
        yield Check("counter", command, judge_counter)
    # One reading shows the meter. With no cap, a sweep changes nothing on the device.
    workload, precision = next(run.timed_cases())
    out = run.scratch / "energy"
    sweep = run.plumb("sweep", precision, workload, "--rounds", "1", "--python", sys.executable, "--out", out)
    yield Check(f"{workload}, {precision}", sweep, partial(judge_reading, out))


def _comparisons(stacks: str, settings: str, run: Run) -> Checks:
    # Starting PyTorch takes far longer than timing it, so each stack is timed in one process.
    options = f"--with {stacks} --settings {settings} --measure step --processes 1 --windows 5 --window 0.2"
    for index, (workload, precision) in enumerate(run.timed_cases()):
        out = run.scratch / f"{stacks}-{index}"
        command = run.plumb("compare", precision, workload, *options.split(), "--python", sys.executable)
        yield Check(f"{workload}, {precision}", [*command, "--out", out], partial(judge_speed, out))


@dataclass(frozen=True)
class Part:
    checks: Callable[[Run], Checks]
    # Its share of the time, in seconds of a complete run. What it leaves goes to the parts after it.
    share: int
    # Whether its checks may share the device. Processes that keep waiting for it would take turns slowly.
    side_by_side: bool = False
    # Whether it does only as many checks as there is time for. Running out is then no fault.
    as_time_allows: bool = False


PARTS = {
    "versions": Part(_versions, 30, side_by_side=True),
    "verify": Part(_verify, 90),
    "sanitizer": Part(_sanitizer, 55),
    "replay": Part(_replay, 60),
    "train": Part(_train, 30),
    "profile": Part(_profile, 25),
    "energy": Part(_energy, 30),
    "speed": Part(partial(_comparisons, "plumb,torch", "default,tuned"), 135),
    # Compiling can take minutes, and a comparison that is cut short has no figure, so this one is apart.
    "compiled": Part(partial(_comparisons, "plumb,torch,torch-compile", "tuned"), 20, as_time_allows=True),
}
