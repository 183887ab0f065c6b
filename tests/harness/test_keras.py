"""What is particular to the Keras stacks: their recipes, and the timed steps' own Keras models."""

import json
import os
import subprocess
from contextlib import closing

import numpy as np
import pytest

from plumb_harness.compare.inputs import GATE_ROWS, Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.stacks import built_in_stack, python_for
from plumb_harness.errors import UnavailableError
from plumb_harness.runners.keras.variants import CHANGES
from plumb_harness.variants import Variant

WORKLOAD = {
    "input": [2, 3, 3],
    "layers": [{"type": "conv2d", "channels": 2, "kernel": 2}],
    "loss": "mse",
    "optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.5},
    "batch": GATE_ROWS,
}


@pytest.mark.full
@pytest.mark.parametrize("backend", ["tensorflow", "torch", "jax"])
def test_timed_steps_are_the_gates_whatever_keras_json_says(plumb_binary, tmp_path, missing_stack, backend):
    (tmp_path / "keras.json").write_text(
        json.dumps({"floatx": "float16", "image_data_format": "channels_first"})
    )
    variant = Variant("test", environment={"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path)})
    inputs = Inputs(plumb_binary, WORKLOAD, tmp_path)
    model = inputs.timed._replace(batches=[inputs.gate_batch] * 2)

    with closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher:
        try:
            runner, _ = launcher.start(built_in_stack(f"keras-{backend}", plumb_binary).command, variant)
        except UnavailableError as error:
            missing_stack(str(error))
        runner.load(model, {})
        runner.step(7)
        expected = runner.predict(GATE_ROWS)["output"]
        assert expected.shape == (GATE_ROWS, 2, 2, 2)

        # With steps_per_execution, compiling takes one round more.
        for options, steps in (({}, 7), ({"whole_rounds": True}, 5)):
            runner.load(model, options)
            runner.time(steps)
            np.testing.assert_allclose(runner.predict(GATE_ROWS)["output"], expected, atol=1e-5)


def convolution(channels, **options):
    return {"type": "conv2d", "channels": channels, "kernel": 3, "padding": 1, **options}


# Few channels; depthwise with a multiplier and a stride, then with a dilation; and small maps.
SPECIAL_CONVOLUTIONS = WORKLOAD | {
    "input": [3, 9, 5],
    "layers": [
        convolution(4),
        convolution(8, groups=4, stride=2),
        {"type": "tanh"},
        convolution(8, groups=8, dilation=2, padding=2, bias=False),
        {"type": "max_pool2d", "kernel": 3, "stride": 3, "padding": 1},
        convolution(6),
        convolution(5, kernel=1, padding=0),
        convolution(3, stride=2),
    ],
}
# Large enough for oneDNN's product.
WIDE_DENSE = WORKLOAD | {"input": [2, 600], "layers": [{"type": "linear", "features": 600}] * 2}


@pytest.mark.full
@pytest.mark.parametrize("name", ["tensorflow", "keras-tensorflow", "keras-torch", "keras-jax"])
def test_special_layers_compute_what_plumb_does(plumb_binary, tmp_path, missing_stack, name):
    stack, plumb = (built_in_stack(which, plumb_binary) for which in (name, "plumb"))
    with closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher:
        reference, _ = launcher.start(plumb.command, Variant("plumb"))
        try:
            runner, _ = launcher.start(stack.command, stack.settings("cpu", WORKLOAD)["tuned"][0])
        except UnavailableError as error:
            missing_stack(str(error))
        for index, workload in enumerate([SPECIAL_CONVOLUTIONS, WIDE_DENSE]):
            (tmp_path / str(index)).mkdir()
            model = Inputs(plumb_binary, workload, tmp_path / str(index)).timed
            reference.load(model, {})
            expected = reference.step(1)
            for options in ({}, stack.settings("cpu", workload)["tuned"][0].options):
                runner.load(model, options)
                actual = runner.step(1)
                for key, values in expected.items():
                    np.testing.assert_allclose(
                        actual[key], values, atol=1e-4 * abs(values).max(), err_msg=key
                    )


PASTED = """
import keras, numpy as np
from keras.layers import *
from keras.optimizers import Adam
{lines}
x, target = np.random.rand(4, 2, 2, 3), np.random.rand(4, 1)
images = [Conv2D(4, 3, padding="same"), DepthwiseConv2D(3, padding="same"), BatchNormalization()]
rest = [MaxPooling2D(2), Reshape((2, 2)), Bidirectional(LSTM(3)), Dropout(0.01), Dense(1)]
model, optimizer, loss = keras.Sequential(images + rest), Adam(0.01), "mse"
{compiles}
model.compile(optimizer, loss)
losses = model.fit(x, target, epochs=30, verbose=0).history["loss"]
assert losses[-1] < losses[0], losses
"""


@pytest.mark.full
@pytest.mark.parametrize("backend", ["tensorflow", "torch", "jax"])
def test_the_lines_to_paste_train_a_users_model(tmp_path, missing_stack, backend):
    recipes = [c.python for c in CHANGES if any(key.startswith(f"recipe.{backend}_") for key in c.options)]
    compiles = [change.python for change in CHANGES if change.python.startswith("model.compile")]
    assert recipes
    done = subprocess.run(
        [python_for(f"keras-{backend}"), "-"],
        input=PASTED.format(lines="\n".join(recipes), compiles="\n".join(compiles)),
        env=os.environ | {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    if any(f"No module named '{name}'" in done.stderr for name in ("keras", backend)):
        missing_stack(f"keras-{backend} is not installed")
    assert done.returncode == 0, done.stderr
