"""`plumb verify`."""

import re

import pytest

from cli import samples


def checked(plumb, *options):
    summary = plumb("verify", *options).stdout.splitlines()[-1]
    kernels, cases = re.fullmatch(
        r"([\d,]+) kernels checked in (\d+) cases, in \S+: none failed", summary
    ).groups()
    return int(kernels.replace(",", "")), int(cases)


def test_filter_and_small_choose_the_cases(plumb):
    kernels, cases = checked(plumb, "--filter", "mse_")
    assert kernels > cases > checked(plumb, "--filter", "mse_", "--small")[1] > 0


def test_a_sample_is_some_of_the_cases(plumb):
    assert checked(plumb, "--small", "--sample", "7")[1] == 7
    assert checked(plumb, "--filter", "mse_", "--sample", "999") == checked(plumb, "--filter", "mse_")


def test_a_16_bit_precision_adds_casts(plumb):
    options = ["--filter", "linear_over_a_sequence", "--kernels", "library"]
    assert checked(plumb, *options, "--precision", "mixed-bf16") > checked(plumb, *options)


@pytest.mark.parametrize("precision", ["fp32", "mixed-fp16"])
def test_replay(plumb, mlp, precision):
    done = plumb("verify", "--replay", mlp, mlp, "--precision", precision)
    assert done.stdout.count("mlp: 11 steps gave the same bits twice") == 2


def test_replay_goes_on_after_a_failure(plumb, mlp, tmp_path):
    wild = samples.write_workload(
        tmp_path / "wild.json", samples.MLP, name="wild", optimizer={"type": "sgd", "lr": 1e30}
    )
    done = plumb("verify", "--replay", wild, mlp, check=False)
    assert done.returncode == 1
    assert "FAILED wild: the loss is not finite" in done.stdout
    assert "mlp: 11 steps" in done.stdout


def test_wrong_calls(fails, mlp):
    fails(["verify", "--filter", "no such case"], "'no such case'")
    fails(["verify", "--replay", mlp, "--small"], "--replay", "--small")
    fails(["verify", "--replay", mlp, "absent.json"], "absent.json")
    fails(["verify", "--device", "cuda"], "no usable GPU")
