"""What is particular to the `jax` stack: its rewritten layers, its pinned optimisers and its dropout."""

import json
import subprocess
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from plumb_harness.compare.gate import Gate
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.optimizer_check import OptimizerCheck
from plumb_harness.compare.reference import Reference
from plumb_harness.compare.stacks import built_in_stack, reference_commands
from plumb_harness.environments import ENVIRONMENT_OF, interpreter
from plumb_harness.precisions import PRECISIONS
from plumb_harness.protocol import NO_LAYER, OPTIMIZER
from plumb_harness.runners.jax.variants import CHANGES, Tuning
from plumb_harness.runners.session import Job
from plumb_harness.variants import Variant

PYTHON = interpreter(ENVIRONMENT_OF["jax"])
FP32 = PRECISIONS["fp32"]
LINEAR = {"type": "linear", "features": 3}
# Its convolution's kernel is larger than the image.
SMALL_MAP = [
    {"type": "conv2d", "channels": 4, "kernel": [3, 4], "stride": [1, 2], "padding": 3, "dilation": [2, 1]},
    {"type": "linear", "features": 2},
    {"type": "flatten"},
    {"type": "layer_norm"},
    LINEAR,
]
STACKED_LSTMS = [
    {"type": "lstm", "hidden": 3, "bidirectional": True, "output": "sequence"},
    {"type": "lstm", "hidden": 2, "bidirectional": True},
]
GRU = {"type": "gru", "hidden": 2, "bidirectional": True}


def convolution(channels, kernel, **more):
    return {"type": "conv2d", "channels": channels, "kernel": kernel, **more}


ODD_WINDOWS = [
    convolution(4, [3, 2], stride=[1, 2], padding=[2, 1], dilation=[2, 1]),
    convolution(6, 3, padding=1),
    convolution(6, [3, 2], groups=6, stride=[2, 1], padding=[1, 3], dilation=[1, 2]),
    {"type": "avg_pool2d", "kernel": 3, "stride": [1, 2], "padding": 1},
    convolution(12, 2, groups=6, stride=[3, 1]),
    convolution(9, 3, groups=3, stride=2, padding=2),
    convolution(2, 1, stride=2, padding=1),
]
EVERY_FORM = Tuning(folded_channels=True, groups_by_taps=True, flat_products=True, pooling_by_slices=True)

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="JAX is not installed")


def workload(shape, layers, **more):
    return {"input": shape, "layers": layers, "loss": "mse", "optimizer": {"type": "sgd"}, "batch": 4, **more}


@pytest.fixture(scope="module")
def runner():
    command = (str(PYTHON), str(Path(__file__).with_name("jax_without_cudnn.py")))
    with closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher:
        yield launcher.start(command, Variant("test"))[0]


@pytest.fixture(scope="module")
def reference():
    with closing(Reference(reference_commands(None), threads=1, timeout=600)) as reference:
        yield reference


def test_a_load_without_layers_is_refused_in_words():
    job = Job(workload([2], [{"type": "relu"}]), weights={}, batches=[], options={})
    with pytest.raises(ValueError, match="needs `layers`"):
        _ = job.layers


@pytest.mark.parametrize(
    ("shape", "layers", "forms"),
    [
        ([5, 2, 3], SMALL_MAP, {"small_maps_as_products", "flat_products"}),
        ([2, 4, 3], SMALL_MAP, {"folded_channels", "flat_products"}),
        ([6, 4, 4], [convolution(6, 3, groups=6), {"type": "flatten"}, LINEAR], {"groups_by_taps"}),
        ([5, 2], [*STACKED_LSTMS, LINEAR], {"hoist"}),
    ],
)
def test_only_the_layers_that_a_model_has_are_rewritten(plumb_binary, shape, layers, forms):
    *_, without_flags = built_in_stack("jax", plumb_binary).settings("cpu", workload(shape, layers))["tuned"]
    assert without_flags.options.keys() == forms


@pytest.mark.parametrize("device", ["cpu", "cuda", "tpu"])
def test_every_option_is_a_change(plumb_binary, device):
    layers = [*STACKED_LSTMS, {"type": "dropout", "rate": 0.5}]
    for model in (workload([2, 2, 3], SMALL_MAP), workload([5, 2], layers)):
        for variant in built_in_stack("jax", plumb_binary).settings(device, model)["tuned"]:
            for change in filter(lambda change: change.is_in(variant), CHANGES):
                variant = change.taken_from(variant)
            assert (variant.options, variant.environment) == ({}, {})


@pytest.mark.full
def test_each_changes_lines_compute_what_they_replace():
    lines = json.dumps({change.name: change.python for change in CHANGES if change.python})
    subprocess.run([PYTHON, Path(__file__).with_name("jax_recipes.py")], input=lines, text=True, check=True)


@pytest.mark.full
@pytest.mark.parametrize(
    ("model", "tuning"),
    [
        (workload([2, 2, 3], SMALL_MAP), Tuning(small_maps_as_products=True)),
        (workload([5, 2], STACKED_LSTMS), Tuning(cudnn_lstm=True)),
        (workload([5, 2], [STACKED_LSTMS[0], GRU]), Tuning(hoist=True, unroll=2)),
        (workload([3, 15, 14], ODD_WINDOWS), EVERY_FORM),
    ],
    ids=["small map", "packed for cuDNN", "unrolled", "odd windows"],
)
def test_a_rewritten_layer_passes_the_gate(plumb_binary, tmp_path, runner, reference, model, tuning):
    Gate(Inputs(plumb_binary, model, tmp_path), reference, FP32).check(runner, asdict(tuning))


def test_max_pooling_by_slices_picks_pytorchs_winner_among_ties(plumb_binary, tmp_path, runner, reference):
    windows = [(2, 2, 0), (3, 2, 1), ([2, 3], [3, 1], [1, 0]), ([6, 5], [2, 3], [2, 1])]
    pools = [
        [{"type": "max_pool2d", "kernel": kernel, "stride": stride, "padding": padding}, {"type": "flatten"}]
        for kernel, stride, padding in windows
    ]
    mix = {"type": "conv2d", "name": "mix", "channels": 1, "kernel": 1, "bias": False}
    inputs = Inputs(plumb_binary, workload([2, 9, 8], [mix, {"type": "concat", "branches": pools}]), tmp_path)
    # The pools see only the first channel, of -2 and -1. The second's gradient tells which places won.
    weights = {"mix.weight": np.float32([1, 0]).reshape(1, 2, 1, 1)}
    batch = load_file(inputs.gate_batch)
    batch["input"][:, 0] = np.random.default_rng(0).integers(-2, 0, batch["input"][:, 0].shape)
    files = inputs.write_tensors("picking", weights), [inputs.write_tensors("tied", batch)]
    model = inputs.write_model("ties", inputs.workload, *files)

    runner.load(model, {"pooling_by_slices": True})
    actual, expected = runner.step(1), reference.fresh_results(model, lambda pytorch: pytorch.step(1))
    np.testing.assert_array_equal(actual["output"], expected["output"])
    np.testing.assert_allclose(actual["grad.mix.weight"], expected["grad.mix.weight"], rtol=1e-4)


@pytest.mark.parametrize(
    "optimizer",
    [
        {"type": "adam", "amsgrad": True, "betas": [0.5, 0.6], "weight_decay": 0.1, "maximize": True},
        {"type": "adamw", "lr": 0.1, "weight_decay": 0.5, "maximize": True},
        {"type": "sgd", "momentum": 0.9, "dampening": 0.5},
        {"type": "sgd", "momentum": 0.9, "nesterov": True},
        {"type": "rmsprop"},
        {"type": "rmsprop", "alpha": 0.9, "centered": True, "momentum": 0.5, "weight_decay": 0.1},
    ],
    ids=str,
)
def test_an_optimiser_moves_weights_as_pytorchs_does(plumb_binary, tmp_path, runner, reference, optimizer):
    schedule = {"type": "one_cycle", "warmup_steps": 1, "total_steps": 9}
    model = workload([2], [LINEAR], optimizer=optimizer, schedule=schedule, clip_norm=2)
    check = OptimizerCheck.of_layer(Inputs(plumb_binary, model, tmp_path), reference, FP32)
    assert check.difference(runner, {}) is None


@pytest.mark.parametrize("setting", ["default", "tuned"])
def test_dropout_draws_a_new_mask_at_each_step(plumb_binary, tmp_path, runner, setting):
    model = workload([2], [{"type": "linear", "features": 500}, {"type": "dropout", "rate": 0.25}])
    variant = built_in_stack("jax", plumb_binary).settings("cpu", model)[setting][0]
    runner.load(Inputs(plumb_binary, model, tmp_path).timed, variant.options)
    first, second = (runner.step(1)["output"] == 0 for _ in range(2))
    assert first.mean() == pytest.approx(0.25, abs=0.04)
    assert (first & second).mean() == pytest.approx(0.25**2, abs=0.03)


def test_a_profile_names_each_layer_and_counts_no_time_twice(plumb_binary, tmp_path, runner):
    layers = [{"type": "lstm", "name": "memory", "hidden": 16}, {**LINEAR, "name": "head"}]
    runner.load(Inputs(plumb_binary, workload([20, 2], layers), tmp_path).timed, {"hoist": True})
    runner.time(1)
    start = time.perf_counter()
    rows = json.loads(runner.process.exchange('{"op": "profile", "steps": 50}', "profile", 0))["layers"]
    assert 0 < 50 * sum(row["ms"] for row in rows) < 1000 * (time.perf_counter() - start)

    kernels = {(row["layer"], row["phase"]): row["kernels"] for row in rows if row["layer"] != NO_LAYER}
    passes = {(layer, phase) for layer in ("memory", "head") for phase in ("forward", "backward")}
    assert kernels.keys() == passes | {(OPTIMIZER, "update")}
    assert kernels["head", "forward"] < 20


@pytest.mark.full
def test_compiled_code_is_cached_only_where_the_harness_says(plumb_binary, tmp_path):
    model = Inputs(plumb_binary, workload([2], [LINEAR]), tmp_path).timed
    users = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "users"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for folder in ("", str(tmp_path / "ours")):
        with closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher:
            variant = Variant("test", environment=users | {"PLUMB_COMPILE_CACHE": folder})
            runner, _ = launcher.start(built_in_stack("jax", plumb_binary).command, variant)
            runner.load(model, {})
            runner.time(1)
    assert list(tmp_path.glob("ours/jax/jit_train*")) and not list(tmp_path.glob("users/*"))
