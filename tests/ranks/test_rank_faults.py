"""A job that goes wrong ends with one message, and can be resumed."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cli import samples
from harness.processes import has_ended, wait_until
from ranks.launching import ON_LOOPBACK, assert_same_to_rounding, finish, largest_difference, messages, start


def ranks_of(job):
    """Their process ids, in rank order."""
    children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
    variables = {int(pid): Path(f"/proc/{pid}/environ").read_text().split("\0") for pid in children}
    return [
        next(pid for pid, own in variables.items() if f"OMPI_COMM_WORLD_RANK={rank}" in own)
        for rank in range(len(children))
    ]


@pytest.fixture
def command(plumb_binary, smooth, tmp_path):
    return [plumb_binary, *smooth, "--resume", "--out", tmp_path / "run"]


def struck(command, number, *options):
    """Rank 1 of 3 gets the signal once an epoch is saved, in a run that would not end by itself."""
    job = start(*[[*command, "--epochs", 10**6, *options]] * 3)
    assert job.stdout.readline().startswith("epoch 1/")
    ranks = ranks_of(job)
    os.kill(ranks[1], number)
    _, errors = finish(job, status=None)
    assert job.returncode != 0
    wait_until(lambda: all(map(has_ended, ranks)))
    return errors


def resume(command, ranks):
    """For a few more epochs than were saved. Returns the arguments of that length."""
    length = ("--epochs", len((command[-1] / "metrics.csv").read_text().splitlines()) + 2)
    _, errors = finish(start(*[[*command, *length]] * ranks))
    assert "resuming at step" in errors
    return length


def test_a_rank_that_dies_ends_the_job_and_other_ranks_resume_it(command, alone):
    assert "rank 1" in struck(command, signal.SIGKILL)
    assert_same_to_rounding(command[-1], alone(*resume(command, ranks=2)))


def test_a_rank_that_hangs_is_named(command, alone):
    (message,) = messages(struck(command, signal.SIGSTOP, "--timeout", 5))
    assert message.startswith("plumb: rank 1 on ")
    assert "did not answer within 5 s" in message
    assert_same_to_rounding(command[-1], alone(*resume(command, ranks=4)))


def test_a_signal_to_any_rank_saves_and_the_same_ranks_resume_to_the_same_bits(command, tmp_path):
    (message,) = messages(struck(command, signal.SIGTERM))
    assert "interrupted at step" in message
    length = resume(command, ranks=3)
    finish(start(*[[*command[:-1], tmp_path / "whole", *length]] * 3))
    assert largest_difference(command[-1], tmp_path / "whole") == 0


def test_one_process_and_several_resume_each_other(plumb, command, alone):
    plumb(*command[1:], "--steps", 3)
    finish(start(*[[*command, "--steps", 6]] * 2))
    plumb(*command[1:], "--epochs", 2)
    assert largest_difference(command[-1], alone("--epochs", 2)) < 2e-5


def test_all_ranks_stop_early_together(command):
    job = start(*[[*command, "--epochs", 10**6, "--validation", 0.2, "--patience", 1]] * 2)
    assert "stopped early" in finish(job)[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--seed", 1], "seed is 0, not 1"),
        (["--epochs", 2], "the steps to take: it has 8, and rank 0 has 4"),
        (["--balance", "adaptive"], "the balance"),
    ],
)
def test_ranks_that_disagree_refuse_to_start(command, options, cause):
    output, errors = finish(start(command, [*command, *options]), status=2)
    (message,) = messages(errors)
    assert message.startswith("plumb: rank 1 on ")
    assert cause in message
    assert not output
    assert not command[-1].exists()


@pytest.mark.parametrize("different", ["workload", "data set"])
def test_copies_of_the_files_that_differ_are_refused(command, tmp_path, different):
    other = list(command)
    if different == "workload":
        other[2] = tmp_path / "other.json"
        other[2].write_text(command[2].read_text().replace("0.2", "0.3"))
    else:
        other[4] = shutil.copytree(command[4], tmp_path / "copy")
        file = other[4] / "data_batch_3.bin"
        file.write_bytes(file.read_bytes()[:-1] + b"\xff")
    (message,) = messages(finish(start(command, other), status=2)[1])
    assert different in message


def test_an_error_on_every_rank_is_told_once(plumb_binary):
    job = start(*[[plumb_binary, "train", "no-such-model", "--data", "synthetic"]] * 3)
    (message,) = messages(finish(job, status=2)[1])
    assert "no-such-model" in message
    assert "rank" not in message


def test_a_run_that_diverges_ends_on_every_rank(plumb_binary, tmp_path):
    optimizer = {"type": "sgd", "lr": 1e30}
    workload = samples.write_workload(tmp_path / "wild.json", samples.LINEAR, loss="mse", optimizer=optimizer)
    job = start(*[[plumb_binary, "train", workload, "--data", "synthetic", "--threads", 1]] * 2)
    (message,) = messages(finish(job, status=1)[1])
    assert "non-finite" in message


def test_another_launcher_does_not_get_separate_runs(plumb_binary):
    """As MPICH's would start it. Open MPI then finds itself alone."""
    command = [plumb_binary, "train", "mlp-mnist", "--data", "synthetic"]
    launched = os.environ | ON_LOOPBACK | {"PMI_SIZE": "2", "OMPI_MCA_ess_singleton_isolated": "1"}
    done = subprocess.run(command, env=launched, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "started 2 processes, but Open MPI joined 1" in done.stderr
