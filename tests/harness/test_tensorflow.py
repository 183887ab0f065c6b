"""What is particular to the stacks that run on TensorFlow, and what the Keras stacks share with them."""

import subprocess
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from plumb_harness.compare.binary import describe_layers
from plumb_harness.compare.inputs import GATE_ROWS, Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.stacks import built_in_stack, python_for
from plumb_harness.errors import UnavailableError
from plumb_harness.runners.keras import variants as keras
from plumb_harness.runners.tensorflow import variants as tensorflow

CONVOLUTION = {"type": "conv2d", "channels": 4, "kernel": 3, "padding": 1}
DROPOUT = {"type": "dropout", "rate": 0.5}


def workload(shape, *layers):
    return {
        "input": shape,
        "layers": layers,
        "loss": "mse",
        "optimizer": {"type": "adam"},
        "batch": GATE_ROWS,
    }


@pytest.mark.parametrize(("shape", "pads"), [([2, 2, 9], True), ([2, 9, 2], False), ([2, 3, 3], False)])
def test_only_a_map_lower_than_its_kernel_is_padded_beforehand(plumb_binary, shape, pads):
    for settings in (tensorflow.settings, partial(keras.settings, "tensorflow")):
        tuned = settings("cpu", workload(shape, CONVOLUTION), partial(describe_layers, plumb_binary))["tuned"]
        assert {"padded" in variant.name for variant in tuned} == {pads}


@pytest.mark.parametrize("device", ["cpu", "cuda", "tpu"])
@pytest.mark.parametrize("types", [["linear"], ["lstm", "dropout"], ["conv2d", "max_pool2d", "batch_norm"]])
def test_a_variant_is_nothing_but_its_changes(device, types):
    model = workload([], *({"type": name} for name in types))
    found = [(keras, keras.settings(backend, device, model)) for backend in ("tensorflow", "torch", "jax")]
    for runner, settings in [*found, (tensorflow, tensorflow.settings(device, model))]:
        (default,) = settings["default"]
        for variant in settings["tuned"]:
            for change in [change for change in runner.CHANGES if change.is_in(variant)]:
                variant = change.taken_from(variant)
            assert (variant.options, variant.environment) == (default.options, default.environment)


@pytest.mark.parametrize(
    "name",
    [
        "tensorflow",
        *(pytest.param(f"keras-{b}", marks=pytest.mark.full) for b in ("tensorflow", "torch", "jax")),
    ],
)
def test_one_seed_gives_one_run_in_every_variant(plumb_binary, tmp_path, missing_stack, name):
    inputs = Inputs(plumb_binary, workload([64], {"type": "linear", "features": 64}, DROPOUT), tmp_path)
    order = inputs.write_tensors("order", {"order": np.arange(8), "sizes": np.array([4, 4])})
    stack = built_in_stack(name, plumb_binary)
    settings = stack.settings("cpu", inputs.workload)
    with closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher:
        try:
            runner, _ = launcher.start(stack.command, settings["tuned"][0])
        except UnavailableError as error:
            missing_stack(str(error))
        for variant in [*settings["default"], *settings["tuned"][:2]]:
            runner.load(inputs.timed, variant.options)
            runner.hold(inputs.gate_batch, inputs.gate_batch, GATE_ROWS)
            losses = []
            for seed in (1, 2, 1):
                runner.begin(inputs.weights, seed)
                losses.append(runner.train(order))
            assert losses[0] == losses[2] != losses[1], variant.name


@pytest.mark.full
def test_the_lines_to_paste_run(missing_stack):
    script = """
import tensorflow as tf
x, target, kernel = tf.random.normal([1, 2, 2, 3]), tf.ones([]), tf.random.normal([3, 5, 3, 4])
def train_step(x, target): return tf.reduce_sum(x) * target
{}
assert abs(train_step(x, target) - tf.reduce_sum(x)) < 1e-5
tf.debugging.assert_near(y, tf.nn.conv2d(x, kernel, 1, "SAME"), atol=1e-5)
""".format("\n".join(change.python for change in tensorflow.CHANGES))
    done = subprocess.run([python_for("tensorflow"), "-c", script], capture_output=True, text=True)
    if "No module named 'tensorflow'" in done.stderr:
        missing_stack("TensorFlow is not installed")
    assert done.returncode == 0, done.stderr
