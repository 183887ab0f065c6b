"""The command's plans for a GPU, and what it does when one stops working."""

import os
import re
import subprocess

import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

from cli import graphs


def plan_for_h100(plumb, workload):
    lines = plumb(
        "describe", workload, "--plan", "--for", "h100", "--precision", "mixed-bf16"
    ).stdout.splitlines()
    launches, megabytes = re.fullmatch(r"(\d+) launches, (\d+) MB moved", lines[-1]).groups()
    # Every node but these takes a launch at the least.
    nodes = [line for line in lines[:-2] if "if stale" not in line]
    assert int(launches) >= len(nodes) > 0
    return int(launches), int(megabytes)


@pytest.mark.parametrize(
    ("workload", "most"),
    [
        ("mlp-simple", 20),
        ("cnn-mnist", 24),
        ("vgg16", 100),
        ("lstm-imdb", 40),
        ("gru-imdb", 40),
        ("lstm-simple", 50),
    ],
)
def test_launches_on_an_h100(plumb, workload, most):
    assert plan_for_h100(plumb, workload)[0] <= most


def test_launches_and_bytes_of_resnet50(plumb):
    launches, megabytes = plan_for_h100(plumb, "resnet50")
    assert launches <= 400
    # Its batch norms read or write 710 MB of activations eight times.
    assert 5680 < megabytes <= 7837


@pytest.mark.parametrize(
    "options",
    [["--for", "h100"], ["--plan", "--for", "a100"], ["--plan", "--for", "h100", "--device", "cpu"]],
)
def test_wrong_calls(plumb, options):
    done = plumb("describe", "mlp-simple", *options, check=False)
    assert done.returncode == 2
    assert "--for" in done.stderr


def test_verify_goes_on_after_an_illegal_address(plumb_on_double, tmp_path):
    def verify(**variables):
        command = [
            plumb_on_double,
            "verify",
            "--device",
            "cuda",
            "--filter",
            "pool",
            "--small",
            "--sample",
            "8",
        ]
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), **variables}
        return subprocess.run(command, capture_output=True, text=True, check=False, env=environment)

    assert "in 8 cases, in fp32: none failed" in verify().stdout
    done = verify(PLUMB_DOUBLE_FAULTY_KERNEL="pool_largest")
    failed = set(re.findall(r"^FAILED (\S+):", done.stdout, re.MULTILINE))
    assert done.returncode == 1
    assert 1 < len(failed) < 8
    assert all(case.startswith("max_") for case in failed)
    assert f"in 8 cases, in fp32: {len(failed)} cases failed" in done.stdout


def test_an_imported_model_is_planned_and_trains_as_on_the_cpu(plumb, plumb_on_double, tmp_path):
    workload = graphs.tagger(tmp_path / "m")
    plan_for_h100(plumb, workload)
    command = ["train", workload, "--data", "synthetic", "--steps", "4", "--out"]
    plumb(*command, tmp_path / "cpu", "--device", "cpu")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run(
        [plumb_on_double, *command, tmp_path / "gpu", "--device", "cuda"], env=environment, check=True
    )
    cpu, gpu = (load_file(tmp_path / run / "model.safetensors") for run in ("cpu", "gpu"))
    for name, values in cpu.items():
        assert_allclose(gpu[name], values, rtol=1e-4, atol=1e-5, err_msg=name)
