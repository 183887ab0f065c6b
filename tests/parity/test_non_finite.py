"""NaN and infinity pass through `plumb step` as they do through PyTorch: neither hidden nor spread."""

import numpy as np
import pytest

from parity import reference

FLATTEN, RELU = {"type": "flatten"}, {"type": "relu"}
LINEAR = {"type": "linear", "features": 5}
POINTWISE = {"type": "conv2d", "channels": 3, "kernel": 1}

MODELS = {
    "relu": ([19], [LINEAR, RELU]),
    "tanh": ([19], [LINEAR, {"type": "tanh"}]),
    "sigmoid": ([19], [LINEAR, {"type": "sigmoid"}]),
    "dropout": ([19], [{"type": "dropout", "rate": 0.9}]),
    "batch_norm": ([19], [{"type": "batch_norm"}, RELU]),
    "layer_norm": ([19], [{"type": "layer_norm"}, RELU]),
    "max_pool2d": ([1, 4, 4], [POINTWISE, RELU, {"type": "max_pool2d", "kernel": 2}, FLATTEN]),
    "avg_pool2d": ([1, 4, 4], [POINTWISE, {"type": "avg_pool2d", "kernel": 2}, FLATTEN]),
    "lstm": ([4, 3], [{"type": "lstm", "hidden": 5}]),
    "gru": ([4, 3], [{"type": "gru", "hidden": 5}]),
}


def problem(shape, layers, loss="cross_entropy"):
    workload = {
        "name": "non-finite",
        "input": shape,
        "layers": [*layers, LINEAR],
        "loss": loss,
        "optimizer": {"type": "sgd"},
        "batch": 3,
    }
    return workload, *reference.random_start(workload, 3, np.random.default_rng(0))


def assert_same(actual, expected, names):
    for name in names:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("model", MODELS)
def test_one_bad_input_has_pytorchs_effect(step, model, value):
    workload, weights, batch = problem(*MODELS[model])
    batch["input"][1].flat[1] = value
    expected = reference.train(workload, weights, batch, 1)
    assert not all(np.isfinite(values).all() for values in expected.values())
    assert_same(
        step(workload, weights, batch),
        expected,
        ["output", "loss", *(f"grad.{k}" for k in weights if f"grad.{k}" in expected)],
    )


def test_nan_in_an_image_stays_in_its_row(step):
    conv = {"type": "conv2d", "channels": 32, "kernel": 3, "padding": 1}
    workload, weights, batch = problem([32, 9, 9], [conv, RELU, {"type": "global_avg_pool"}])
    batch["input"][1, 5, 8, 8] = np.nan
    actual = step(workload, weights, batch)
    assert np.isnan(actual["output"]).all(axis=1).tolist() == [False, True, False]
    assert_same(actual, reference.train(workload, weights, batch, 1), ["output", "loss"])


def test_the_maximum_of_minus_infinities_is_minus_infinity(step):
    workload, weights, batch = problem([1, 2, 2], [{"type": "max_pool2d", "kernel": 2}, FLATTEN], "mse")
    batch["input"][1] = -np.inf
    actual = step(workload, weights, batch)
    assert np.isinf(actual["output"][1]).all()
    assert_same(actual, reference.train(workload, weights, batch, 1), ["output", "loss"])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_nan_past_a_rows_length_has_no_effect(step, cell):
    layer = {"type": cell, "hidden": 5, "bidirectional": True, "output": "sequence"}
    workload, weights, batch = problem([4, 3], [layer, FLATTEN])
    batch["lengths"] = np.array([2, 0, 4])
    expected = reference.train(workload, weights, batch, 1)
    batch["input"][np.arange(4) >= batch["lengths"][:, None]] = np.nan
    assert_same(step(workload, weights, batch), expected, expected)
