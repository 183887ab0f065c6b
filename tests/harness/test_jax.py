"""What is particular to the `jax` stack: its rewritten layers, its pinned optimisers and its dropout."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from plumb_harness.compare.gate import Gate
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.optimizer_check import OptimizerCheck
from plumb_harness.compare.reference import Reference
from plumb_harness.compare.stacks import built_in_stack, reference_commands
from plumb_harness.environments import ENVIRONMENT_OF, interpreter
from plumb_harness.precisions import PRECISIONS
from plumb_harness.runners.jax.variants import Tuning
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


@pytest.mark.parametrize(("shape", "is_small"), [([2, 2, 3], True), ([2, 4, 3], False)])
def test_only_a_map_smaller_than_its_kernel_is_made_a_product(plumb_binary, shape, is_small):
    tuned = built_in_stack("jax", plumb_binary).settings("cpu", workload(shape, SMALL_MAP))["tuned"]
    assert {variant.options["small_maps_as_products"] for variant in tuned} == {is_small}


@pytest.mark.full
@pytest.mark.parametrize(
    ("model", "tuning"),
    [
        (workload([2, 2, 3], SMALL_MAP), Tuning(small_maps_as_products=True)),
        (workload([5, 2], STACKED_LSTMS), Tuning(cudnn_lstm=True)),
        (workload([5, 2], STACKED_LSTMS[1:]), Tuning(hoist=True, unroll=2)),
    ],
    ids=["small map", "packed for cuDNN", "unrolled"],
)
def test_a_rewritten_layer_passes_the_gate(plumb_binary, tmp_path, runner, reference, model, tuning):
    Gate(Inputs(plumb_binary, model, tmp_path), reference, FP32).check(runner, asdict(tuning))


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
