"""`plumb compare --ranks`."""

import os
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from plumb_harness.runners.ranks.answers import Answers
from ranks.launching import ON_LOOPBACK


@pytest.mark.all_cores
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two ranks need two cores")
def test_plumb_and_ddp_pass_the_gate_and_are_timed(harness):
    harness.environment |= ON_LOOPBACK
    options = ["--ranks", "2", "--threads", "2", "--settings", "tuned", "--python", sys.executable]
    done = harness.run("tiny.json", *options)
    assert harness.results("stack", "status", "checked") == [
        ("plumb-mpi", "ok", True),
        ("torch-ddp", "ok", True),
    ], done.stdout
    assert all(result["step_ms"]["median"] > 0 for result in harness.results())
    assert "2 ranks" in harness.page()
    assert "DistributedDataParallel" in harness.page()
    assert not harness.litter()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--with", "jax"], "not for jax"),
        (["--measure", "latency"], "training steps only"),
        (["--ranks", "2"], "cannot share 1 threads"),
        (["--batch-size", "1"], "from a batch of 1"),
    ],
)
def test_what_ranks_cannot_do_is_refused(harness, options, cause):
    done = harness.run("tiny.json", "--ranks", "1", *options)
    assert done.returncode == 2
    assert cause in done.stderr


def test_ranks_that_drift_apart_are_not_timed(tmp_path):
    class Drifting:
        def ask(self, requests):
            for rank, request in enumerate(requests):
                if request["op"] == "update":
                    save_file({"head.weight": np.full(2, rank, np.float32)}, request["out"])
            return [{"seconds": 1} for _ in requests]

    reply = Answers(Drifting(), 2, tmp_path).to({"op": "time", "steps": 1})
    assert "head.weight differ" in reply["error"]
