"""What is particular to the Keras stacks: the gate and the timed steps use different Keras models."""

import json
from contextlib import closing

import numpy as np
import pytest

from plumb_harness.compare.inputs import GATE_ROWS, Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.stacks import built_in_stack
from plumb_harness.errors import UnavailableError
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
