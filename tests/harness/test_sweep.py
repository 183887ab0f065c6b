"""`plumb sweep`. Caps are set on a fake NVML only."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.fake_nvidia import LIMIT
from harness.processes import has_ended, restore_signals, wait_until
from plumb_harness.check.energy import judge_reading
from plumb_harness.meters import Energy
from plumb_harness.sweep import wording
from plumb_harness.sweep.controls import Caps
from plumb_harness.sweep.results import Outcome, Setting, Sweep, Window

# The one that CUDA puts first.
GPU = 2
CAPS = ("--power-cap", "200", "--clock-cap", "600", "--allow-device-changes")
MODEL_FILE = f"{Path(__file__).with_name('models') / 'two_inputs.py'}:labelled"
# With windows that a test can wait for, and without this machine's RAPL.
_MAIN = """
import pathlib, runpy
from plumb_harness.meters import gpu, rapl
gpu.SHORTEST_WINDOW, rapl.POWERCAP = 0.005, pathlib.Path("none")
runpy.run_module("plumb_harness", run_name="__main__")
"""


class Sweeper:
    def __init__(self, harness, nvidia):
        self.harness, self.nvidia, self.folder = harness, nvidia, harness.folder
        self.started = []

    def start(self, *arguments, fault="none", workloads=("tiny.json",)):
        runner = [sys.executable, str(Path(__file__).with_name("fake_gpu_runner.py"))]
        command = [*runner, str(self.nvidia.folder / str(GPU)), fault]
        self.harness.write("fake.json", {"command": command, "graphs": True})
        usual = "--with fake.json --device cuda --threads 1 --rounds 2 --window 0.01 --out out"
        process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                _MAIN,
                "sweep",
                "--plumb",
                self.harness.binary,
                *workloads,
                *usual.split(),
                *arguments,
            ],
            cwd=self.folder,
            env=self.harness.environment | self.nvidia.environment | {"XDG_CACHE_HOME": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=restore_signals,
        )
        self.started.append(process)
        return process

    def run(self, *arguments, **options):
        """Returns the exit status."""
        process = self.start(*arguments, **options)
        self.output, _ = process.communicate()
        assert "Traceback" not in self.output, self.output
        return process.returncode

    def start_and_hang(self):
        process = self.start(*CAPS, fault="hang")
        wait_until(lambda: (self.folder / "hanging").exists() or process.poll() is not None)
        assert (self.nvidia.history(GPU, "limit")[-1], self.nvidia.history(GPU, "clock")[-1]) == (
            200_000,
            600,
        )
        return process

    def document(self, folder="."):
        return json.loads((self.folder / "out" / folder / "sweep.json").read_text())


@pytest.fixture
def sweeper(harness, nvidia):
    made = Sweeper(harness, nvidia)
    yield made
    for process in made.started:
        process.kill()


def guardian_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    (pid,) = (child for child in children if b"sweep.guardian" in Path(f"/proc/{child}/cmdline").read_bytes())
    return int(pid)


def test_caps_are_swept_there_and_back_and_then_undone(sweeper, nvidia):
    assert sweeper.run(*CAPS) == 0, sweeper.output
    document = sweeper.document()
    joules = {
        (result["clock_cap_mhz"], result["power_cap_watts"]): 4 * result["per_sample"]["joules"]["median"]
        for result in document["results"]
    }
    assert joules == pytest.approx(
        {(600, 200): 0.1, (600, 300.5): 0.15, (1800, 200): 0.2, (1800, 300.5): 0.3}
    )
    assert (document["best"]["energy"]["clock_cap_mhz"], document["best"]["energy"]["ties"]) == (600, [])
    assert "Least energy: 600 MHz, 200 W. 25.0 mJ a sample. Against no cap: energy -67%" in sweeper.output
    order = [line.partition("] ")[2] for line in sweeper.output.splitlines() if line.startswith("[round")]
    assert (len(set(order)), order[4:]) == (4, order[3::-1])
    assert nvidia.is_as_found(GPU) and nvidia.is_untouched(0) and nvidia.is_untouched(1)
    page = (sweeper.folder / "out/sweep.html").read_text()
    assert "Energy against time" in page
    assert "<b>fake" not in page


def test_each_workload_of_a_study_is_swept(sweeper, nvidia):
    sweeper.harness.write(
        "odd.json", json.loads((sweeper.folder / "tiny.json").read_text()) | {"name": "../x", "batch": 8}
    )
    study = sweeper.harness.write("study.json", {"workloads": ["tiny.json", "odd.json"], "batch_sizes": [2]})
    assert sweeper.run(*CAPS, "--study", study, workloads=()) == 0, sweeper.output
    assert sorted(path.name for path in (sweeper.folder / "out").iterdir()) == ["1-tiny", "2-___x"]
    for folder, name, batch in (("1-tiny", "tiny", 4), ("2-___x", "../x", 8)):
        document = sweeper.document(folder)
        least = min(result["per_sample"]["joules"]["median"] for result in document["results"])
        assert (document["workload"], least) == (name, pytest.approx(0.1 / batch))
        assert re.search(rf"{re.escape(name)} +energy +600 MHz, 200 W +-67%", sweeper.output)
        assert re.search(rf"{re.escape(name)} +energy-delay +\S", sweeper.output)
    # Each sweep ends on a cap, which is lifted for the next one's idle reading.
    assert [clock for clock, _ in itertools.groupby(nvidia.history(GPU, "clock"))] == [0, 600] * 4 + [0]
    assert nvidia.is_as_found(GPU)


def test_a_workload_that_fails_does_not_end_the_others(sweeper, nvidia):
    assert sweeper.run(*CAPS, workloads=("tiny.json", "mlp-mnist"), fault="crash") == 1
    assert sweeper.document("1-tiny")["finished"] and sweeper.document("2-mlp-mnist")["finished"]
    assert nvidia.is_as_found(GPU)


def test_caps_are_swept_on_a_model_file(sweeper, nvidia):
    assert sweeper.run(*CAPS, "--python", sys.executable, workloads=[MODEL_FILE]) == 0, sweeper.output
    best = sweeper.document()["best"]
    assert (best["energy"]["clock_cap_mhz"], best["energy"]["power_cap_watts"]) == (600, 200)
    assert best["energy_delay"]["batch"] == 4
    assert nvidia.is_as_found(GPU) and not sweeper.harness.litter()


@pytest.mark.full
@pytest.mark.parametrize("stack", ["plumb", "torch"])
def test_a_model_file_is_swept_on_real_stacks_beside_a_workload(sweeper, stack):
    options = ("--with", stack, "--setting", "default", "--device", "cpu", "--python", sys.executable)
    assert sweeper.run(*options, "--batch-size", "2,8", workloads=[MODEL_FILE, "tiny.json"]) == 0, (
        sweeper.output
    )
    for folder in ("1-two_inputs-labelled", "2-tiny"):
        results = sweeper.document(folder)["results"]
        assert [(result["batch"], len(result["windows"])) for result in results] == [(2, 2), (8, 2)]


def test_only_what_is_swept_is_touched(sweeper, nvidia):
    assert sweeper.run("--allow-device-changes", "--rounds", "1") == 0
    assert nvidia.is_untouched(GPU)
    assert judge_reading(sweeper.folder / "out", 0, "")[1].startswith("75 mJ a sample")
    assert sweeper.run("--power-cap", "150", "--allow-device-changes", "--rounds", "1") == 0
    assert (set(nvidia.history(GPU, "limit")), nvidia.history(GPU, "clock")) == ({LIMIT, 150_000}, [0])
    assert (sweeper.folder / "out/earlier/1/sweep.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (CAPS[:-1], "add --allow-device-changes"),
        ((*CAPS, "--power-cap", "200,50"), "--power-cap 50: Fake 2 at FA4E:03:00.0 takes from 100 W"),
        ((*CAPS, "--power-cap", "350"), "its present limit, 300.5 W"),
        ((*CAPS, "--clock-cap", "1100"), "the nearest is 1200"),
        ((*CAPS, "--device", "cuda:2"), "MIG mode"),
        ((*CAPS, "--device", "cpu"), "are for a GPU"),
        ((*CAPS, "--window", "0.001"), "too short for the meter"),
        (("--study", "end-to-end"), "not both"),
        (("--batch-size", ",".join(map(str, range(1, 300)))), "299 settings"),
    ],
)
def test_a_wrong_call_gets_one_message_and_changes_nothing(sweeper, nvidia, arguments, message):
    assert sweeper.run(*arguments) == 2
    (line,) = sweeper.output.splitlines()
    assert message in line
    assert all(map(nvidia.is_untouched, range(3)))
    assert not (sweeper.folder / "out").exists()


def test_without_permission_it_does_not_start(sweeper, nvidia):
    nvidia.write(GPU, "refuse", "all")
    assert sweeper.run(*CAPS) == 2
    assert "Insufficient Permissions; caps need root" in sweeper.output


def test_an_error_restores_the_settings(sweeper, nvidia):
    assert sweeper.run(*CAPS, fault="crash") == 1
    assert 600 in nvidia.history(GPU, "clock") and nvidia.is_as_found(GPU)
    nvidia.write(GPU, "refuse", 600)
    assert sweeper.run(*CAPS) == 1
    assert "cannot set the clock" in sweeper.output
    assert nvidia.history(GPU, "limit")[-2:] == [200_000, LIMIT]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_job_restores_the_settings_before_the_exit(sweeper, nvidia, number):
    process = sweeper.start_and_hang()
    os.kill(guardian_of(process), number)
    os.killpg(process.pid, number)
    assert process.wait() == 130
    assert nvidia.is_as_found(GPU)
    process.communicate()
    assert not sweeper.document()["finished"]


def test_the_guardian_restores_the_settings_of_a_sweep_that_is_killed(sweeper, nvidia):
    process = sweeper.start_and_hang()
    guardian = guardian_of(process)
    assert sweeper.run(*CAPS, "--out", "second") == 2
    assert "another sweep" in sweeper.output
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_until(lambda: has_ended(guardian) and not sweeper.harness.litter())
    assert nvidia.is_as_found(GPU)


def test_a_sweep_restores_the_settings_of_a_guardian_that_is_killed(sweeper, nvidia):
    process = sweeper.start_and_hang()
    os.kill(guardian_of(process), signal.SIGKILL)
    process.terminate()
    process.communicate()
    assert nvidia.is_as_found(GPU)


def test_what_cannot_be_restored_is_said_with_the_remedy(sweeper, nvidia):
    process = sweeper.start_and_hang()
    nvidia.write(GPU, "refuse", LIMIT)
    process.terminate()
    last_line = process.communicate()[0].splitlines()[-1]
    assert process.returncode == 1
    assert "not put back" in last_line and "nvidia-smi --id=FA4E:03:00.0 --power-limit=300.5" in last_line
    assert nvidia.history(GPU, "clock")[-1] == 0


def test_plumb_is_swept_on_the_cpu_and_without_a_meter_gives_time_alone(sweeper):
    assert (
        sweeper.run("--with", "plumb", "--device", "cpu", "--batch-size", "8,2", "--precision", "fp32,fp16")
        == 0
    )
    document = sweeper.document()
    settings = [
        (result["precision"], result["batch"], len(result["windows"])) for result in document["results"]
    ]
    assert settings == [("fp32", 2, 2), ("fp32", 8, 2), ("fp16", 2, 2), ("fp16", 8, 2)]
    assert {result["per_sample"]["joules"] for result in document["results"]} == {None}
    assert (document["best"]["energy"], document["best"]["time"]["precision"]) == (None, "fp32")
    assert "no RAPL counter" in document["meter"]["reason"]
    assert "Energy was not measured" in (sweeper.folder / "out/sweep.html").read_text()
    assert not sweeper.harness.litter()


def test_each_aim_has_its_own_best_on_the_parts_that_all_have():
    def outcome(watts, seconds, parts, emulated=False):
        energy = Energy(sum(parts.values()), seconds, watts, parts, None)
        windows = [Window(turn, 10, seconds, energy, False) for turn in (1, 2)]
        return Outcome(Setting("fp32", 1, 4, None, watts), emulated=emulated, windows=windows)

    outcomes = [
        outcome(100, 4, {"GPU": 400, "CPU": 900}),
        outcome(200, 2.1, {"GPU": 420}),
        outcome(300, 2, {"GPU": 600}),
        outcome(400, 1, {"GPU": 1}, emulated=True),
    ]
    sweep = Sweep("w", "plumb", "cuda", "", {}, 1, 1, Caps(400), ["GPU", "CPU"], None, outcomes)
    assert sweep.best("time") == (outcomes[2], [outcomes[1]])
    assert sweep.best("energy") == (outcomes[0], [outcomes[1]])
    assert sweep.best("energy_delay") == (outcomes[1], [])

    outcomes[0].windows.pop()
    assert sweep.figure(outcomes[0], "time") == (0.4, None, None)
    assert sweep.best("time") is None
    assert any("no setting is named the best" in caution for caution in wording.cautions(sweep))
