"""A run that is killed, or interrupted, and resumed ends as one that was left alone."""

import random
import signal
import subprocess
import time
from collections import Counter

import pytest

from cli import samples

EPOCHS = 4
WORKLOAD = samples.workload(
    "tiny",
    [1, 4, 4],
    [
        {"type": "conv2d", "channels": 4, "kernel": 3, "padding": 1},
        {"type": "batch_norm"},
        {"type": "relu"},
        {"type": "flatten"},
        {"type": "dropout", "rate": 0.2},
        samples.linear(3, "head"),
    ],
) | {"augment": {"crop": 1, "flip": True}, "schedule": {"type": "cosine", "warmup_steps": 3}}


def outcome(run):
    """All that the clock has no part in."""
    assert sorted(path.name for path in run.iterdir()) == samples.RUN_FILES
    result = samples.result_of(run)
    for figures in [result, *result["epochs"]]:
        for key in [key for key in figures if "second" in key]:
            del figures[key]
    return result, (run / "model.safetensors").read_bytes(), (run / "curves.svg").read_bytes()


@pytest.fixture
def command(plumb_binary, tmp_path, idx):
    """It saves after every step, so that a kill finds checkpoints in the middle of epochs."""
    workload = samples.write_workload(tmp_path / "tiny.json", WORKLOAD)
    options = (
        f"--epochs {EPOCHS} --threads 1 --validation 0.2 --keep-best --checkpoint-seconds 0 --resume --out"
    )
    return [plumb_binary, "train", workload, "--data", idx, *options.split()]


def start(command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for_line(stream, beginning):
    next((line for line in stream if line.startswith(beginning)), None)


def wait_for_write(process, run, name):
    while process.poll() is None and not (run / f"{name}.{process.pid}.tmp").exists():
        pass


def kill_in(phase, process, run, rng):
    """Aims by what the run shows and not by the clock, so that it hits on any machine."""
    if phase == "start-up":
        time.sleep(rng.uniform(0, 0.02))
    elif phase == "final writes":
        wait_for_line(process.stdout, f"epoch {EPOCHS}/")
        wait_for_write(process, run, rng.choice(["curves.svg", "model.safetensors", "result.json"]))
    else:
        wait_for_line(process.stdout, f"epoch {rng.randrange(1, EPOCHS)}/")
        time.sleep(rng.uniform(0, 0.01))
        if phase == "a checkpoint":
            wait_for_write(process, run, "checkpoint.safetensors")
    process.kill()


def what_was_left(run):
    names = {path.name.split(".")[0] + path.suffix for path in run.glob("*")}
    if "checkpoint.safetensors" not in names:
        return "no checkpoint"
    return next((f"half of {name}" for name in names if name.endswith(".tmp")), "whole files")


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.full)])
def test_kills_at_random_moments(command, tmp_path, kills):
    subprocess.run([*command, tmp_path / "whole"], capture_output=True, check=True)
    expected = outcome(tmp_path / "whole")
    rng = random.Random(kills)
    landed = Counter()
    for attempt in range(10 * kills):
        run = tmp_path / f"run {attempt}"
        phase = ["start-up", "training", "a checkpoint", "final writes"][landed.total() % 4]
        with start([*command, run]) as process:
            kill_in(phase, process, run, rng)
        if process.returncode != 0:
            assert process.returncode == -signal.SIGKILL
            landed[phase, what_was_left(run)] += 1
        subprocess.run([*command, run], capture_output=True, check=True)
        assert outcome(run) == expected, phase
        if landed.total() == kills:
            break
    print(*sorted(landed.items()), sep="\n")
    assert landed.total() == kills


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_the_folder_is_not_shared(plumb, plumb_binary, fails, tmp_path, mlp, sent):
    common = ["train", mlp, "--data", "synthetic", "--threads", "1", "--resume", "--out"]
    run = tmp_path / "run"
    with start([plumb_binary, *common, run, "--steps", "1000000000"]) as process:
        try:
            wait_for_line(process.stderr, "epoch ")
            fails([*common, run, "--overwrite"], run, "in use")
            process.send_signal(sent)
            message = process.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            process.kill()
    assert process.returncode == -sent
    assert "--resume" in message
    step = int(message.removeprefix("plumb: interrupted at step ").split(";")[0])

    assert f"resuming at step {step} " in plumb(*common, run, "--steps", step + 11).stderr
    plumb(*common, tmp_path / "whole", "--steps", step + 11)
    assert outcome(run) == outcome(tmp_path / "whole")
