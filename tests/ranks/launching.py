"""Real MPI jobs that keep to loopback, and a model that has everything that ranks must agree on."""

import csv
import os
import subprocess

import numpy as np
from safetensors.numpy import load_file

from cli import samples

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
ON_LOOPBACK = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # The other tests share the cores.
    "OMPI_MCA_mpi_yield_when_idle": "1",
}
# With no kink, so that rounding stays rounding. Its hidden weights fill more than a bucket. The 110 samples
# leave a last batch of 5, of which a third and a fourth rank get nothing.
SMOOTH = samples.workload(
    "smooth",
    [3, 32, 32],
    [
        {"type": "conv2d", "channels": 16, "kernel": 3, "padding": 1},
        {"type": "batch_norm"},
        {"type": "tanh"},
        {"type": "dropout", "rate": 0.2},
        {"type": "conv2d", "channels": 16, "kernel": 3, "padding": 1},
        {"type": "avg_pool2d", "kernel": 4},
        {"type": "flatten"},
        samples.linear(300, "hidden"),
        {"type": "batch_norm"},
        {"type": "tanh"},
        {"type": "dropout", "rate": 0.5},
        samples.linear(3, "head"),
    ],
) | {
    "batch": 35,
    "optimizer": {"type": "sgd", "lr": 0.01, "momentum": 0.5},
    "clip_norm": 1,
    "augment": {"crop": 2, "flip": True},
}


def start(*commands, environment=None):
    """A rank for each command."""
    words = [word for command in commands for word in (":", "-np", 1, *command)][1:]
    return subprocess.Popen(
        [*MPIRUN, *map(str, words)],
        env=os.environ | ON_LOOPBACK | (environment or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(job, status=0):
    """The limit only keeps a broken test from hanging."""
    try:
        output, errors = job.communicate(timeout=300)
    finally:
        job.terminate()
    assert status is None or job.returncode == status, errors
    return output, errors


def messages(errors):
    return [line for line in errors.splitlines() if line.startswith("plumb: ")]


def timeline(run):
    with (run / "ranks.csv").open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def largest_difference(run, other):
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (run, other))
    assert ours.keys() == theirs.keys()
    return max(float(np.abs(ours[name] - theirs[name]).max()) for name in ours)


def assert_same_to_rounding(run, alone):
    assert largest_difference(run, alone) < 2e-5
    epochs = zip(samples.result_of(run)["epochs"], samples.result_of(alone)["epochs"], strict=True)
    for ours, theirs in epochs:
        for figure in ("train_loss", "test_loss", "test_accuracy"):
            assert abs(ours[figure] - theirs[figure]) < 2e-5
