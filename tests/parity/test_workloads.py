"""The built-in workloads at their real sizes, on a few rows."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from parity import reference
from plumb_harness.compare.agreement import Tolerance, dead_layers, difference, rms
from plumb_harness.workloads import smooth_twin

PARAMETERS = {
    "cnn-mnist": 34_826,
    "vgg16": 14_724_042,
    "resnet18": 11_173_962,
    "lstm-imdb": 2_692_354,
    "mlp-simple": 235_146,
    "mlp-complex": 3_065_610,
    "cnn-simple": 290_218,
    "cnn-complex": 476_042,
    "lstm-simple": 4_177,
    "lstm-complex": 2_090_433,
    "mlp-mnist": 109_386,
    "vgg-cifar": 8_818_250,
    "lstm-glove": 92_418,
    "cnn-rosetta": 3_441_592,
    "gru-imdb": 3_818_302,
}
ROWS, STEPS, SEED = 4, 3, 7

SMOOTH = Tolerance(output=1e-4, gradient=2e-4, loss=1e-4, cancellation=2e-6)
SMOOTH_MOVEMENT = 1e-3
# Rounding flips a few ReLUs and pooling winners, which reroutes gradients.
KINKED = Tolerance(output=1e-4, gradient=5e-2, loss=2e-2, cancellation=2e-6)
KINKED_MOVEMENT = 0.5


def steadied(workload):
    """With its usual epsilon, Adam turns a gradient that is all rounding error into a full step."""
    if workload["optimizer"]["type"] != "adam":
        return workload
    return {**workload, "optimizer": {**workload["optimizer"], "eps": 1e-3}}


@pytest.fixture(scope="module", params=PARAMETERS)
def start(request, plumb):
    workload = steadied(json.loads(plumb("describe", request.param, "--json").stdout))
    weights, batch = reference.random_start(workload, ROWS, np.random.default_rng(1))
    return SimpleNamespace(workload=workload, weights=weights, batch=batch, expected={})


def training_faults(step, start, workload, tolerance, movement):
    key = json.dumps(workload)
    if key not in start.expected:
        start.expected[key] = reference.train(workload, start.weights, start.batch, STEPS, SEED)
    expected = start.expected[key]
    assert not dead_layers(expected)
    actual = step(workload, start.weights, start.batch, "--steps", STEPS, "--seed", SEED)
    return reference.faults(actual, expected, start.weights, workload["optimizer"], tolerance, movement)


def test_has_the_published_parameter_count(start):
    trained = [
        values for name, values in start.weights.items() if name.rpartition(".")[2].startswith(("w", "b"))
    ]
    assert sum(values.size for values in trained) == PARAMETERS[start.workload["name"]]


def test_smooth_twin_trains_as_in_pytorch(start, step):
    assert training_faults(step, start, smooth_twin(start.workload), SMOOTH, SMOOTH_MOVEMENT) == []


def test_real_model_trains_as_in_pytorch(start, step):
    assert training_faults(step, start, start.workload, KINKED, KINKED_MOVEMENT) == []


def test_evaluates_as_in_pytorch(start, step):
    if "eval" not in start.expected:
        start.expected["eval"] = reference.predict(start.workload, start.weights, start.batch)
    expected = start.expected["eval"]
    actual = step(start.workload, start.weights, {"input": start.batch["input"]}, "--eval")
    assert difference("output", actual, expected, SMOOTH.output * rms(expected)) is None
