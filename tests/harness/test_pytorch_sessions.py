"""The PyTorch runner's profiles and CPU tunings, in this process."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from plumb_harness.importer.model_file import load
from plumb_harness.importer.source import Source
from plumb_harness.precisions import PRECISIONS
from plumb_harness.protocol import NO_LAYER, OPTIMIZER
from plumb_harness.runners.pytorch.framework import PyTorch
from plumb_harness.runners.pytorch.model import Model
from plumb_harness.runners.session import Job, Launch

COMPILED = pytest.param({"compile_mode": "default"}, marks=pytest.mark.full, id="compiled")
EAGER = pytest.param({}, id="eager")
BOTH_WAYS = ("forward", "backward")
LOPSIDED = {
    "input": [8, 4],
    "layers": [
        {"type": "lstm", "hidden": 4, "output": "sequence"},
        {"type": "linear", "features": 16},
        {"type": "flatten"},
        {"type": "residual", "body": [{"type": "tanh"}]},
        {"type": "linear", "features": 2048, "name": "heavy"},
        {"type": "linear", "features": 3},
    ],
    "loss": "cross_entropy",
    "optimizer": {"type": "sgd", "lr": 0.01},
    "clip_norm": 1,
}


def arrays(tensors):
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


@pytest.fixture
def session_of(monkeypatch):
    """Loads a list of layers, or a model file of this folder. What a runner sets for its process is undone."""
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("plumb_harness.runners.pytorch.session.layer_types", lambda _: set())
    threads = torch.get_num_threads()

    def loaded(model, options, rows=256, precision="fp32"):
        framework = PyTorch(Launch(1, "cpu", PRECISIONS[precision]))
        torch.manual_seed(0)
        if isinstance(model, str):
            source = Source(Path(__file__).parent / "models" / model, "build")
            given = load(source)
            weights, batch = arrays(given.model.state_dict()), arrays(given.objective.example)
            return framework.load(Job({"graph": ""}, weights, [batch], options, model_file=str(source)))
        batch = {"input": torch.randn(rows, *model["input"]), "target": torch.randint(3, (rows,))}
        return framework.load(Job(model, arrays(Model(model).weights()), [arrays(batch)], options))

    yield loaded
    loaded(LOPSIDED, {})
    torch.set_num_threads(threads)
    torch.compiler.reset()


def profile_of(session):
    """Each row's least time of three profiles, since other work only ever adds to it."""
    times = {}
    for row in (row for _ in range(3) for row in session.profile(1)):
        assert row.ms >= 0 and row.kernels > 0
        times[row.layer, row.phase] = min(row.ms, times.get((row.layer, row.phase), np.inf))
    return times


def assert_dominates(times, heavy):
    for phase in BOTH_WAYS:
        others = [ms for (layer, when), ms in times.items() if when == phase and layer != heavy]
        assert times[heavy, phase] > 3 * max(others), times


@pytest.mark.parametrize("options", [EAGER, COMPILED])
def test_a_profile_has_a_workloads_names_and_finds_its_heavy_layer(session_of, options):
    times = profile_of(session_of(LOPSIDED, options))
    layers = ["0", "1", "3.body.0", "heavy", "5", NO_LAYER]
    expected = {(OPTIMIZER, "update"), *((layer, phase) for layer in layers for phase in BOTH_WAYS)}
    # A view, or the gradient of a sum, may need no kernel.
    extra = {(layer, phase) for layer in "23" for phase in BOTH_WAYS}
    assert expected <= times.keys() <= expected | extra
    assert options or ("3", "forward") in times
    assert_dominates(times, "heavy")


@pytest.mark.parametrize("options", [EAGER, COMPILED])
def test_a_modules_own_ops_count_under_its_name(session_of, options):
    times = profile_of(session_of("lopsided.py", options))
    layers = ["stem", "body.0", "body.1", "head", NO_LAYER]
    assert times.keys() == {(OPTIMIZER, "update"), *((layer, when) for layer in layers for when in BOTH_WAYS)}
    assert_dominates(times, "body.1")


def test_a_profile_takes_real_steps_and_leaves_later_ones_as_they_were(session_of):
    def ops(session):
        with torch.autograd.profiler.profile() as recorded:
            session.train(1)
        return [event.name for event in recorded.function_events]

    profiled, plain = (session_of(LOPSIDED, {}, rows=4) for _ in range(2))
    counts = [{row[:2]: row.kernels for row in profiled.profile(steps)} for steps in (1, 3)]
    assert counts[0] == counts[1] and counts[0]["heavy", "forward"] == 1
    # Each profile begins with a step to warm up.
    plain.train(6)
    np.testing.assert_equal(profiled.weights(), plain.weights())
    assert ops(profiled) == ops(plain)
