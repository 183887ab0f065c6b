"""Optimisers, schedules and clipping on their own.

The model is one linear unit on one row, so each weight's gradient is the error times that weight's input. The
inputs run from 1e-10 to 1, and each weight is checked by itself: in a whole network a wrong epsilon would
move the loss by only about 1e-6.
"""

import numpy as np
import pytest

from parity import reference
from plumb_harness.workloads import with_run_length

INPUT = np.logspace(-10, 0, 21, dtype=np.float32) * np.resize(np.float32([1, -1]), 21)
STEPS = 12

# The last key of each is the one under test.
OPTIMIZERS = [
    *({"type": kind} for kind in ("adam", "adamw", "sgd", "rmsprop")),
    *(
        {"type": kind, "lr": 0.02, **options}
        for kind in ("adam", "adamw")
        for options in (
            {},
            {"betas": [0.7, 0.9]},
            {"eps": 1e-7},
            {"weight_decay": 0.3},
            {"betas": [0.9, 0.5], "amsgrad": True},
            {"weight_decay": 0.3, "maximize": True},
        )
    ),
    {"type": "sgd", "lr": 0.02},
    {"type": "sgd", "lr": 0.005, "momentum": 0.9},
    {"type": "sgd", "lr": 0.005, "momentum": 0.9, "dampening": 0.3},
    {"type": "sgd", "lr": 0.005, "momentum": 0.9, "nesterov": True},
    {"type": "sgd", "lr": 0.005, "momentum": 0.9, "weight_decay": 0.3},
    {"type": "sgd", "lr": 0.02, "weight_decay": 0.3, "maximize": True},
    {"type": "rmsprop", "lr": 0.002},
    {"type": "rmsprop", "alpha": 0.8},
    {"type": "rmsprop", "eps": 1e-7},
    {"type": "rmsprop", "weight_decay": 0.3},
    {"type": "rmsprop", "lr": 0.001, "momentum": 0.6},
    {"type": "rmsprop", "alpha": 0.9, "centered": True},
    {"type": "rmsprop", "lr": 0.001, "momentum": 0.6, "weight_decay": 0.3, "centered": True},
    {"type": "rmsprop", "weight_decay": 0.3, "maximize": True},
]
SCHEDULES = [
    {"type": "constant", "warmup_steps": 4},
    {"type": "step", "step_size": 5},
    {"type": "step", "step_size": 2, "gamma": 0.7, "warmup_steps": 3},
    {"type": "cosine"},
    {"type": "cosine", "warmup_steps": 3},
    {"type": "cosine", "total_steps": 8, "final_factor": 0.2, "warmup_steps": 2},
    {"type": "one_cycle"},
    {"type": "one_cycle", "warmup_steps": 2, "pct_start": 0.5},
    {"type": "one_cycle", "total_steps": 9, "div_factor": 4, "final_div_factor": 3},
]


def label(options):
    return "-".join(f"{key}={value}" for key, value in options.items())


def one_unit(optimizer, **extras):
    layers = [{"type": "linear", "name": "unit", "features": 1, "bias": False}]
    return {
        "name": "unit",
        "input": [len(INPUT)],
        "layers": layers,
        "loss": "mse",
        "optimizer": optimizer,
        "batch": 1,
        **extras,
    }


def starting_point(optimizer):
    """Weights start at 0, where the smallest step shows, unless there is decay to see."""
    decays = optimizer.get("weight_decay", optimizer["type"] == "adamw")
    weight = np.full((1, len(INPUT)), 0.5 if decays else 0, dtype=np.float32)
    return {"unit.weight": weight}, {"input": INPUT[None], "target": weight @ INPUT[:, None] + 0.5}


def agree(actual, expected, weights):
    start = weights["unit.weight"]
    bound = 2e-5 * np.abs(expected["unit.weight"] - start) + STEPS * reference.FLOAT32_EPSILON * start
    return np.abs(actual["unit.weight"] - expected["unit.weight"]) <= bound


def assert_steps_match(step, workload):
    weights, batch = starting_point(workload["optimizer"])
    actual = step(workload, weights, batch, "--steps", STEPS)
    # Left to itself, Plumb's schedule should take the length of the run.
    curve_steps = STEPS - workload.get("schedule", {}).get("warmup_steps", 0)
    expected = reference.train(with_run_length(workload, curve_steps), weights, batch, STEPS)
    np.testing.assert_allclose(actual["grad.unit.weight"], expected["grad.unit.weight"], rtol=1e-6)
    np.testing.assert_allclose(actual["loss"], expected["loss"], rtol=2e-5, atol=1e-7)
    assert agree(actual, expected, weights).all(), (actual["unit.weight"], expected["unit.weight"])


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=label)
def test_optimizer_matches_pytorch(step, optimizer):
    assert_steps_match(step, one_unit(optimizer))


@pytest.mark.parametrize("optimizer", [options for options in OPTIMIZERS if len(options) > 1], ids=label)
def test_an_ignored_option_would_be_noticed(optimizer):
    weights, batch = starting_point(optimizer)
    without = dict(list(optimizer.items())[:-1])
    right, wrong = (
        reference.train(one_unit(options), weights, batch, STEPS) for options in (optimizer, without)
    )
    assert not agree(wrong, right, weights).all()


@pytest.mark.parametrize("schedule", SCHEDULES, ids=label)
@pytest.mark.parametrize("kind", ["sgd", "adamw"])
def test_schedule_matches_pytorchs_scheduler(step, kind, schedule):
    assert_steps_match(step, one_unit({"type": kind, "lr": 0.02}, schedule=schedule))


# The gradient's norm starts at 1.05 and falls: it is clipped always, at first, and never.
@pytest.mark.parametrize("clip_norm", [1e-3, 0.9, 50])
@pytest.mark.parametrize(
    "optimizer",
    [
        {"type": "sgd", "lr": 0.03},
        {"type": "adam", "lr": 0.02},
        {"type": "sgd", "lr": 0.03, "weight_decay": 0.3},
    ],
    ids=label,
)
def test_clipping_matches_pytorch(step, optimizer, clip_norm):
    assert_steps_match(step, one_unit(optimizer, clip_norm=clip_norm))


def test_clipping_takes_the_norm_of_all_gradients_together(step):
    layers = [{"type": "linear", "features": 19}, {"type": "tanh"}, {"type": "linear", "features": 3}]
    workload = one_unit({"type": "sgd", "lr": 1}, layers=layers, clip_norm=0.1)
    weights, batch = reference.random_start(workload, 5, np.random.default_rng(0))
    actual, expected = step(workload, weights, batch), reference.train(workload, weights, batch, 1)
    assert np.sqrt(sum(np.sum((actual[name] - weights[name]) ** 2) for name in weights)) == pytest.approx(
        0.1, rel=1e-4
    )
    for name in weights:
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=2e-7, err_msg=name)
