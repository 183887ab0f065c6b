"""Times two one-core ranks against one process, with and without a slow worker. See docs/results.md.

Run it after tools/build, on a quiet machine, with a Python that has NumPy. The cases take turns.
"""

import argparse
import csv
import json
import os
import signal
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PLUMB = Path(__file__).resolve().parents[2] / "build/bin/plumb"
FAST_CORE, SLOW_CORE = sorted(os.sched_getaffinity(0))[:2]
# How long a slowdown that comes and goes stays, and stays away.
SPELL_SECONDS = 3


class Case(NamedTuple):
    # none, steady or spells
    slowdown: str
    # alone, or the values of --balance, --batch-norm and --forecaster that are not the defaults
    options: str

    @staticmethod
    def of(text: str) -> "Case":
        return Case(*text.split(":"))

    def arguments(self) -> list[str]:
        names = {"equal": "--balance", "adaptive": "--balance", "local": "--batch-norm"}
        return [
            word for value in self.options.split(",") for word in (names.get(value, "--forecaster"), value)
        ]


@contextmanager
def competitors(slowdown: str) -> Iterator[None]:
    """Two busy processes leave a rank a third of its core."""
    command = ["taskset", "-c", str(SLOW_CORE), "sh", "-c", "while :; do :; done"]
    busy = [] if slowdown == "none" else [subprocess.Popen(command) for _ in range(2)]
    ended = threading.Event()

    def come_and_go() -> None:
        signals = [signal.SIGSTOP, signal.SIGCONT]
        while slowdown == "spells" and not ended.wait(SPELL_SECONDS):
            for process in busy:
                process.send_signal(signals[0])
            signals.reverse()

    switcher = threading.Thread(target=come_and_go)
    switcher.start()
    try:
        yield
    finally:
        ended.set()
        switcher.join()
        for process in busy:
            process.kill()
            process.wait()


def write_data(workload: str, steps: int, path: Path) -> None:
    """One epoch of random images, and a test part that takes no time."""
    described = json.loads(subprocess.check_output([PLUMB, "describe", workload, "--json"]))
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (steps * described["batch"], *described["input"]), dtype=np.uint8)
    y = random.integers(0, 10, len(x))
    np.savez(path, x_train=x, y_train=y, x_test=x[:4], y_test=y[:4])


def run(case: Case, workload: str, data: Path, out: Path) -> dict[str, Any]:
    def on(core: int) -> list[str | Path]:
        train: list[str | Path] = [PLUMB, "train", workload, "--data", data, "--out", out, "--overwrite"]
        return ["taskset", "-c", str(core), *train, "--device", "cpu"]

    command = on(FAST_CORE)
    if case.options != "alone":
        fast, slow = ([*on(core), *case.arguments()] for core in (FAST_CORE, SLOW_CORE))
        command = [
            "mpirun",
            "--allow-run-as-root",
            "--bind-to",
            "none",
            "-np",
            "1",
            *fast,
            ":",
            "-np",
            "1",
            *slow,
        ]
    with competitors(case.slowdown):
        subprocess.run(command, check=True, capture_output=True)
    result: dict[str, Any] = json.loads((out / "result.json").read_text())
    result["step_ms"] = 1000 * result["train_seconds"] / result["steps"]
    if case.options != "alone":
        with (out / "ranks.csv").open() as file:
            result["slow_rank"] = [row for row in csv.DictReader(file) if row["rank"] == "1"]
    return result


def summary(runs: Sequence[dict[str, Any]], firsts: Sequence[dict[str, Any]]) -> str:
    speeds = [first["step_ms"] / each["step_ms"] for first, each in zip(firsts, runs, strict=True)]
    text = f"{statistics.median(each['step_ms'] for each in runs):.1f} ms"
    text += f", {statistics.median(speeds):.3f}x the first ({min(speeds):.2f} to {max(speeds):.2f})"
    steps = [step for each in runs for step in each.get("slow_rank", [])]
    for column in ("rows", "compute_ms", "wait_ms", "communication_ms") if steps else ():
        text += f", {column} {statistics.mean(float(step[column]) for step in steps):.1f}"
    if steps:
        parts = ("compute_ms", "wait_ms", "communication_ms")
        typical = statistics.median(sum(float(step[part]) for part in parts) for step in steps)
        text += f", median step {typical:.1f} ms"
    errors = [of_rank for each in runs for of_rank in each.get("forecast_errors", [])]
    for name in errors[0] if errors else ():
        text += f", {name} off by {statistics.mean(of_rank[name] for of_rank in errors):.1%}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="one that classifies images")
    parser.add_argument("cases", nargs="+", type=Case.of, metavar="SLOWDOWN:OPTION,...")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, default="runs/ranks", help="keeps each case's last run")
    options = parser.parse_args()

    runs: dict[Case, list[dict[str, Any]]] = {case: [] for case in options.cases}
    with tempfile.TemporaryDirectory() as folder:
        write_data(options.workload, options.steps, data := Path(folder, "data.npz"))
        for turn in range(options.rounds):
            for case in options.cases[:: -1 if turn % 2 else 1]:
                runs[case].append(run(case, options.workload, data, options.out / "-".join(case)))
    for case, results in runs.items():
        print(f"{':'.join(case)}: {summary(results, runs[options.cases[0]])}")


main()
