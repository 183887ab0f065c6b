"""Random networks, held to tight bounds even where they have kinks."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from parity import reference
from parity.networks import random_workload
from plumb_harness.compare.agreement import Tolerance, dead_layers, difference, rms
from plumb_harness.workloads import smooth_twin, walk

SEEDS = range(84)
MORE_SEEDS = range(84, 420)
STEPS = 3
TOLERANCE = Tolerance(output=5e-5, gradient=1e-4, loss=5e-5, cancellation=5e-6)
MOVEMENT = 3e-4
# How far a value must be from a kink, relative to its tensor, for rounding not to carry it across.
CLEARANCE = 2e-5
DRAWS = 10


def distances_to_kinks(layer, x):
    if isinstance(layer, nn.ReLU):
        return x.abs()
    padding_h, padding_w = np.broadcast_to(layer.padding, 2).tolist()
    planes = nn.functional.pad(x, (padding_w, padding_w, padding_h, padding_h), value=-math.inf).flatten(0, 1)
    best = nn.functional.unfold(planes[:, None], layer.kernel_size, stride=layer.stride).topk(2, dim=1).values
    return best[:, 0] - best[:, 1]


class KinkWatch:
    """Notices a ReLU or a pooling winner that rounding could flip. Exact ties are the same in float32."""

    near = False

    def __call__(self, model):
        for layer in model.modules():
            if isinstance(layer, nn.ReLU | nn.MaxPool2d):
                layer.register_forward_pre_hook(self.look)

    @torch.no_grad()
    def look(self, layer, inputs):
        distances = distances_to_kinks(layer, inputs[0])
        self.near |= bool(
            ((distances > 0) & (distances < CLEARANCE * rms(inputs[0].numpy(force=True)))).any()
        )


def has_lengths(seed):
    return seed % 2 == 0 and any("hidden" in layer for layer in walk(random_workload(seed)["layers"]))


def draw(workload, seed, random):
    """Weights, a batch and the results, or None if float32 could not be held to them."""
    weights, batch = reference.random_start(workload, workload["batch"], random)
    if has_lengths(seed):
        longest = workload["input"][0]
        batch["lengths"] = random.permutation(
            [0, longest, *random.integers(1, longest + 1, workload["batch"] - 2)]
        )
    watch = KinkWatch()
    expected = reference.train(workload, weights, batch, STEPS, seed, watch)
    if watch.near or dead_layers(expected):
        return None
    output = reference.predict(workload, weights, batch)
    return SimpleNamespace(
        workload=workload, seed=seed, weights=weights, batch=batch, expected=expected, output=output
    )


def make_case(seed):
    workload, random = random_workload(seed), np.random.default_rng(seed)
    # The largest networks always have some value near a kink.
    attempts = [workload] * DRAWS + [smooth_twin(workload)] * DRAWS
    return next(filter(None, (draw(attempt, seed, random) for attempt in attempts)))


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    return make_case(request.param)


def training_faults(case, step):
    actual = step(case.workload, case.weights, case.batch, "--steps", STEPS, "--seed", case.seed)
    optimizer = case.workload["optimizer"]
    return reference.faults(actual, case.expected, case.weights, optimizer, TOLERANCE, MOVEMENT)


def test_trains_as_in_pytorch(case, step):
    assert training_faults(case, step) == [], case.workload


@pytest.mark.full
def test_many_more_train_as_in_pytorch(step):
    faults = {seed: training_faults(make_case(seed), step) for seed in MORE_SEEDS}
    assert {seed: found for seed, found in faults.items() if found} == {}


def test_evaluates_as_in_pytorch(case, step):
    actual = step(case.workload, case.weights, case.batch, "--eval")
    assert difference("output", actual, case.output, TOLERANCE.output * rms(case.output)) is None, (
        case.workload
    )


def test_the_seeds_cover_every_layer_and_option():
    options = {
        "linear": "name bias",
        "conv2d": "name kernel stride padding dilation groups bias",
        "max_pool2d": "kernel stride padding",
        "avg_pool2d": "kernel stride padding",
        "batch_norm": "momentum eps",
        "layer_norm": "eps",
        "lstm": "output bidirectional",
        "gru": "output bidirectional",
        "residual": "name shortcut",
        "concat": "name",
        **dict.fromkeys(
            ["global_avg_pool", "relu", "tanh", "sigmoid", "flatten", "dropout", "embedding"], "type"
        ),
    }
    layers = [(seed, layer) for seed in SEEDS for layer in walk(random_workload(seed)["layers"])]
    used = {(layer["type"], key) for _, layer in layers for key in layer}
    assert {(kind, key) for kind, keys in options.items() for key in keys.split()} <= used

    recurrent = {
        (layer["type"], layer.get("output", "last"), layer.get("bidirectional", False), has_lengths(seed))
        for seed, layer in layers
        if "hidden" in layer
    }
    assert len(recurrent) == 2**4
