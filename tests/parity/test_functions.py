"""Every function against PyTorch in float64: values and gradients, on every device."""

import inspect
import itertools
import os
import re
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
import torch

from parity.calling import Case, NotOffered, Run, check_limits, faults_of
from parity.functions import ROWS

ROOT = Path(__file__).resolve().parents[2]
HOSTS = ["reference", "tuned", "library"]


@pytest.fixture(scope="module")
def infos():
    # It takes seconds, which every worker would spend on collecting the tests.
    # Left alone, it would also forbid this worker's later tests to set PyTorch's flags.
    with mock.patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db

    return {info.full_name.removeprefix("nn.functional."): info for info in op_db}


@pytest.fixture(scope="module")
def program(plumb_binary):
    return plumb_binary.parents[1] / "tests/plumb-calls"


@pytest.fixture(scope="module")
def gpus(program):
    # The double stands in for a GPU in both programs, or in neither.
    return ["cuda_tuned", "cuda_library"] if program.with_name("plumb-double").is_file() else []


def make_case(row, function, sample):
    args, kwargs = sample
    check_limits(sample)
    try:
        inspect.signature(row.signature).bind(*args, **kwargs)
    except TypeError:
        raise NotOffered("another option") from None
    return Case(function, sample, row.signature(*args, **kwargs), row.finest)


def cases_of_infos(row, infos):
    """And how many samples are past each limit."""
    cases, passed_over = [], Counter()
    for info, dtype in itertools.product((infos[name] for name in row.infos.split()), row.dtypes):
        if not info.supports_dtype(dtype, "cpu"):
            continue
        differentiable = dtype.is_floating_point and info.supports_autograd
        for sample in info.sample_inputs("cpu", dtype, requires_grad=differentiable):
            try:
                cases.append(
                    make_case(row, row.function or info.op, ((sample.input, *sample.args), sample.kwargs))
                )
            except NotOffered as limit:
                passed_over[str(limit)] += 1
    return cases, passed_over


def runs_of(awkward, listed, gpus):
    """Only a full run takes every case on every device, both with inputs that are views and with others."""
    if os.environ.get("PLUMB_FULL_TESTS") == "1":
        runs = [Run(*run) for run in itertools.product(awkward + listed, HOSTS + gpus, (False, True))]
    else:
        ways = itertools.cycle(itertools.product(HOSTS, (False, True)))
        runs = [Run(case, *next(ways)) for case in listed]
        viewed = itertools.cycle((False, True))
        runs += [Run(case, device, next(viewed)) for case in awkward for device in HOSTS]
        # The double is slow, since a GPU checks and times its kernels for each new shape.
        runs += [Run(awkward[0], device, viewed=True) for device in gpus[:1]]
    return [run for run in runs if run.device != "reference" or run.case.fits_float64()]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_values_and_gradients_are_pytorchs(row, infos, program, gpus, tmp_path):
    listed, passed_over = cases_of_infos(row, infos)
    torch.manual_seed(1)
    function = row.function or infos[row.infos.split()[0]].op
    awkward = [make_case(row, function, sample) for sample in row.samples()]
    print(f"{row.name}: {len(awkward)} samples of ours, {len(listed)} of PyTorch's; past {dict(passed_over)}")
    assert awkward
    assert len(listed) >= row.least

    runs = runs_of(awkward, listed, gpus)
    faults = faults_of(program, row.name.split()[0], runs, tmp_path)
    if faults:
        pytest.fail("\n".join([f"{len(faults)} faults in {len(runs)} runs:", *faults[:30]]), pytrace=False)


def test_every_function_has_a_row():
    # These draw Plumb's own random numbers, or reach the other functions by name.
    unlike_pytorchs = {"make_generator", "rand_like", "randn_like", "elementwise"}
    headers = ["functions", "elementwise", "reductions", "indexing", "attention", "norms", "resize", "loss"]
    headers += ["ctc", "local_response_norm", "plain_recurrent"]
    text = "".join((ROOT / f"core/include/plumb/core/{header}.h").read_text() for header in headers)
    declared = set(re.findall(r"^\w+ (\w+)\(", text, re.MULTILINE))
    assert declared - {row.name.split()[0] for row in ROWS} == unlike_pytorchs
