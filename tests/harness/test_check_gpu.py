"""The logic of `check-gpu`, with a stub in place of the binary. No GPU takes part."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.processes import has_ended, wait_until
from plumb_harness.compare.options import parse
from plumb_harness.results import Comparison, Result, Run
from plumb_harness.results_file import write_results

ROOT = Path(__file__).resolve().parents[2]
PARTS = ["versions", "verify", "sanitizer", "replay", "train", "profile", "energy", "speed", "compiled"]
HANG = "trap '' TERM; sleep 600 & echo $$ $! >hanging.tmp; mv hanging.tmp hanging; wait"


class StubBundle:
    def __init__(self, folder):
        self.folder = folder
        (folder / "share/plumb").mkdir(parents=True)
        (folder / "share/plumb/harness").symlink_to(ROOT / "bench/harness")
        (folder / "COMMIT").write_text("abc123\n")
        shutil.copy(ROOT / "tools/support/check-gpu", folder)
        (folder / "bin").mkdir()
        shutil.copy(Path(__file__).with_name("stub_plumb.sh"), folder / "bin/plumb")
        for tool in ("ldd", "nvidia-smi", "compute-sanitizer"):
            self.add_tool(tool, f'echo {tool} "$*"')
        self.set_times()
        self.set_energy()
        self.environment = {}

    def add_tool(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def before(self, command, script):
        (self.folder / f"{command}.sh").write_text(script)

    def set_times(self, workload="cnn-mnist", torch_status="ok", compile_status=None, emulated=False):
        rows = [
            ("plumb", "tuned", "ok", 1),
            ("torch", "default", torch_status, 6),
            ("torch", "tuned", "ok", 1.2),
            ("torch-compile", "tuned", compile_status, 1.1),
        ]
        cell = ("node", workload, "bf16", 64, 1)
        results = [
            Result(*cell, stack, setting, status, "why", emulated=emulated, samples={"step_ms": [[ms]]})
            for stack, setting, status, ms in rows
            if status
        ]
        run = Run("node", "", "cuda:0", "", {}, "", {})
        write_results(Comparison([run], results), self.folder / "results.json")

    def set_energy(self, joules=0.002, found=("GPU",)):
        per_sample = {"joules": joules and {"median": joules}}
        meter = {"found": found, "parts": found, "reason": None if joules else "why", "idle_watts": 70}
        result = {"status": "ok", "per_sample": per_sample, "mean_watts": 300}
        (self.folder / "sweep.json").write_text(json.dumps({"meter": meter, "results": [result]}))

    def start(self, *arguments):
        path = f"{self.folder / 'bin'}:{os.environ['PATH']}"
        return subprocess.Popen(
            [self.folder / "check-gpu", "--out", "out", *arguments],
            cwd=self.folder,
            env=os.environ | {"PLUMB_PYTHON": sys.executable, "PATH": path} | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments):
        """Returns the exit status."""
        process = self.start(*arguments)
        self.output, _ = process.communicate()
        assert "Traceback" not in self.output
        return process.returncode

    def report(self):
        return json.loads((self.folder / "out/report.json").read_text())

    def statuses(self):
        return {part["name"]: part["status"] for part in self.report()["parts"]}

    def checks(self):
        return [check for part in self.report()["parts"] for check in part["checks"]]

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def assert_hung_processes_end(self):
        pids = (self.folder / "hanging").read_text().split()
        wait_until(lambda: all(map(has_ended, pids)))


@pytest.fixture
def bundle(tmp_path):
    folder = tmp_path / "a bundle"
    return StubBundle(folder)


def test_every_part_runs_and_is_reported(bundle, nvidia):
    nvidia.write(2, "energy", "ticking")
    bundle.environment = nvidia.environment
    assert bundle.run() == 0
    assert list(bundle.statuses().items()) == [(part, "passed") for part in PARTS]
    calls = bundle.calls()
    for precision in ("fp32", "tf32", "mixed-bf16", "mixed-fp16", "bf16", "fp16"):
        assert f"verify --device cuda --precision {precision}" in calls
    for workload in ("cnn-mnist", "vgg16", "lstm-imdb"):
        assert {call.split()[0] for call in calls if workload in call} >= {"verify", "bench", "compare"}
    text = (bundle.folder / "out/report.txt").read_text()
    for expected in ("abc123", "a stub", "bench went well", "--tool racecheck", "fp32 --small"):
        assert expected in text


def test_a_part_runs_singly_on_any_workload(bundle):
    assert bundle.run("--only", "replay", "--device", "cuda:1", "--precision", "tf32", "my model.json") == 0
    assert bundle.calls()[1:] == [
        f"verify --device cuda:1 --precision tf32 {option}--replay my model.json"
        for option in ("", "--nccl ")
    ]
    assert bundle.statuses() == {"replay": "passed"}


@pytest.mark.parametrize(
    ("command", "script", "part", "reason"),
    [
        ("verify", 'case "$*" in *tf32) echo wrong stride; exit 1;; esac', "verify", "wrong stride"),
        ("verify", "kill -SEGV $$", "verify", "Segmentation fault"),
        ("train", "echo note: passed over a kernel; echo more", "train", "passed over a kernel"),
        ("train", "accuracy=0.1", "train", "10.0%"),
        ("train", "exit 0", "train", "cannot be read"),
        ("compare", "exit 0", "speed", "cannot be read"),
    ],
)
def test_it_goes_on_after_a_failure(bundle, command, script, part, reason):
    bundle.before(command, script)
    assert bundle.run("--only", f"{part},profile") == 1
    assert bundle.statuses() == {part: "failed", "profile": "passed"}
    assert all(reason in check["summary"] for check in bundle.checks() if check["status"] == "failed")


def test_a_hang_is_ended_with_its_children_and_leaves_time_for_the_rest(bundle):
    bundle.before("verify", f"echo last words; {HANG}")
    assert bundle.run("--only", "replay,speed", "--precision", "fp32", "--seconds", "12", "vgg16") == 1
    assert bundle.statuses() == {"replay": "timed out", "speed": "passed"}
    assert "last words" in bundle.checks()[0]["log"]
    bundle.assert_hung_processes_end()


def test_compilation_that_outlasts_the_time_is_no_failure(bundle):
    bundle.before("compare", HANG)
    assert bundle.run("--only", "compiled", "--seconds", "2") == 0
    assert [check["status"] for check in bundle.checks()] == ["skipped"] * 3
    assert all("--seconds" in check["summary"] for check in bundle.checks())


def test_the_comparisons_use_options_that_exist(bundle):
    assert bundle.run("--only", "speed,compiled", "vgg16") == 0
    calls = [call.partition(" --python")[0].split() for call in bundle.calls()[1:]]
    stacks = [parse([*call[1:], "--plumb", sys.executable]).stacks for call in calls]
    assert stacks == [["plumb", "torch"], ["plumb", "torch", "torch-compile"]]


def test_an_interrupt_leaves_a_report_and_no_process(bundle):
    bundle.before("bench", HANG)
    process = bundle.start("--only", "train,profile")
    wait_until((bundle.folder / "hanging").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert (process.returncode, bundle.statuses(), bundle.report()["pending"]) == (
        130,
        {"train": "passed"},
        ["profile"],
    )
    bundle.assert_hung_processes_end()


def test_a_skip_has_a_reason_and_is_no_pass(bundle):
    assert bundle.run("--only", "sanitizer,train", "--device", "cpu", "vgg16") == 0
    assert bundle.statuses() == {"sanitizer": "skipped", "train": "skipped"}
    sanitizer, train = bundle.checks()
    assert "needs a GPU" in sanitizer["summary"]
    assert "Fashion-MNIST" in train["summary"]

    bundle.add_tool("compute-sanitizer", "echo Error: Device not supported; exit 1")
    assert bundle.run("--only", "sanitizer") == 0
    assert bundle.statuses() == {"sanitizer": "skipped"}


@pytest.mark.parametrize(
    ("times", "status", "summary"),
    [
        ({}, "passed", "6.00× as fast as PyTorch's default, 6 ms (H100 target 5×: met)"),
        ({}, "passed", "1.20× as fast as PyTorch's best, 1.2 ms (H100 target 1.3×: missed)"),
        ({"workload": "vgg16"}, "passed", "best, 1.2 ms (H100 target 1×: met)"),
        ({"torch_status": "unavailable"}, "skipped", "torch (default) unavailable: why"),
        ({"torch_status": "mismatch"}, "failed", "torch (default) mismatch: why"),
        ({}, "passed", "torch.compile took no part"),
        ({"compile_status": "ok"}, "passed", "1.1 ms (H100 target 1.3×: missed); the best is torch-compile"),
        ({"compile_status": "unavailable"}, "skipped", "torch-compile (tuned) unavailable: why"),
        ({"emulated": True}, "skipped", "only emulates bf16"),
    ],
)
def test_times_are_set_against_the_targets(bundle, times, status, summary):
    bundle.set_times(**times)
    assert bundle.run("--only", "speed", "any") == (status == "failed")
    (check,) = bundle.checks()
    assert check["status"] == status
    assert summary in check["summary"]


@pytest.mark.parametrize(
    ("energy", "status", "summary"),
    [
        ({}, "passed", "2 mJ a sample at 300 W, and 70 W when idle; GPU"),
        ({"joules": None}, "failed", "why"),
        ({"joules": None, "found": []}, "skipped", "why"),
    ],
)
def test_a_meter_that_is_there_must_give_a_reading(bundle, energy, status, summary):
    bundle.set_energy(**energy)
    assert bundle.run("--only", "energy", "--device", "cpu") == (status == "failed")
    assert [(check["status"], check["summary"]) for check in bundle.checks()] == [(status, summary)]
    (call,) = bundle.calls()
    assert "--allow" not in call


@pytest.mark.parametrize(("energy", "status"), [("5", "failed"), ("", "skipped")])
def test_a_counter_that_stands_still_fails_and_a_missing_one_is_skipped(bundle, nvidia, energy, status):
    nvidia.write(2, "energy", energy)
    bundle.environment = nvidia.environment
    bundle.run("--only", "energy")
    assert [check["status"] for check in bundle.checks()] == [status, "passed"]


def test_pythons_nvidia_wheels_are_passed_on(bundle, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(bundle.folder))
    (bundle.folder / "nvidia/cudnn/lib").mkdir(parents=True)
    bundle.before("verify", 'echo "$LD_LIBRARY_PATH"')
    bundle.run("--only", "verify", "--precision", "fp32")
    assert str(bundle.folder / "nvidia/cudnn/lib") in bundle.checks()[0]["log"]


@pytest.mark.parametrize(
    "arguments", ["--only speed,sped", "--precision fp8", "--device gpu", "--out COMMIT"]
)
def test_a_wrong_call_gets_one_message(bundle, arguments):
    assert bundle.run(*arguments.split()) == 2
    (message,) = bundle.output.splitlines()
    assert arguments.split()[0] in message


def test_a_python_without_numpy_gets_one_message(bundle):
    bundle.add_tool("bare-python", f'exec "{sys.executable}" -I -S "$@"')
    bundle.environment = {"PLUMB_PYTHON": "bare-python"}
    assert bundle.run() == 2
    (message,) = bundle.output.splitlines()
    assert "NumPy" in message
