"""What differs between Open MPI 4 and 5: how a job is stopped, and how its ranks are bound."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cli import samples
from ranks.launching import ON_LOOPBACK, assert_same_to_rounding, finish


def open_mpi_5():
    """Debian 12 has none, so it is conda-forge's."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "plumb/openmpi-5"
    if not (prefix / "bin/mpirun").exists():
        if shutil.which("micromamba") is None:
            pytest.skip("Open MPI 5 is installed with micromamba, which is not on the PATH")
        subprocess.run(
            ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "openmpi=5"], check=True
        )
    return prefix


@pytest.fixture(scope="module", params=["system", pytest.param("5", marks=pytest.mark.full)])
def mpirun(request):
    """Starts a job with these arguments of mpirun."""
    launcher, environment = "mpirun", os.environ | ON_LOOPBACK
    if request.param == "5":
        prefix = open_mpi_5()
        launcher = prefix / "bin/mpirun"
        environment |= {"LD_LIBRARY_PATH": str(prefix / "lib"), "OMPI_MCA_btl": "self,sm"}

    def start(*arguments):
        return subprocess.Popen(
            [launcher, "--allow-run-as-root", *map(str, arguments)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


TWO_RANKS = ("--oversubscribe", "--bind-to", "none", "-np", 2)


def test_the_weights_are_one_processs(mpirun, plumb_binary, smooth, alone, tmp_path):
    finish(mpirun(*TWO_RANKS, plumb_binary, *smooth, "--epochs", 2, "--out", tmp_path))
    assert_same_to_rounding(tmp_path, alone("--epochs", 2))


@pytest.mark.full
def test_sigusr1_to_mpirun_saves_a_model_that_outlasts_its_patience(mpirun, plumb_binary, tmp_path):
    # 200 MB of state, and a step of 100 GFLOP: far more than the quarter of a second after a SIGTERM.
    layers = [samples.linear(4096, "hidden"), samples.linear(4096, "head")]
    workload = samples.write_workload(
        tmp_path / "large.json", samples.workload("large", [8], layers), batch=1024
    )
    run = tmp_path / "run"
    command = [
        plumb_binary,
        "train",
        workload,
        "--data",
        "synthetic",
        "--threads",
        1,
        "--out",
        run,
        "--resume",
    ]
    job = mpirun(*TWO_RANKS, *command, "--steps", 10**6)
    head = []
    while not head or not head[-1].startswith("epoch 1/"):
        head.append(job.stderr.readline())
        assert head[-1], head
    job.send_signal(signal.SIGUSR1)
    _, errors = finish(job, status=128 + signal.SIGUSR1)
    assert "SIGUSR1" in "".join(head)
    step = int(errors.split("interrupted at step ")[1].split(";")[0])
    assert f"resuming at step {step} " in finish(mpirun(*TWO_RANKS, *command, "--steps", step))[1]


@pytest.mark.parametrize("binding", ["hwthread", "none"])
def test_a_bound_rank_is_noticed(mpirun, plumb, plumb_binary, binding):
    command = ["train", "mlp-mnist", "--data", "synthetic", "--steps", 1]
    if ", 1 thread\n" in plumb(*command).stderr:
        pytest.skip("there is only one processor")
    _, errors = finish(mpirun("--bind-to", binding, "-np", 1, plumb_binary, *command))
    assert ("are bound to 1 of" in errors) == (binding != "none")
