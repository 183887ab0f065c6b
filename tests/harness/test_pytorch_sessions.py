"""The PyTorch runner's profiles and CPU tunings, in this process."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from plumb_harness.errors import UnavailableError
from plumb_harness.importer.model_file import load
from plumb_harness.importer.random_ops import RandomOpsOff
from plumb_harness.importer.source import Source
from plumb_harness.precisions import PRECISIONS
from plumb_harness.protocol import NO_LAYER, OPTIMIZER
from plumb_harness.runners.pytorch import substitutes
from plumb_harness.runners.pytorch.changes import CHANGES
from plumb_harness.runners.pytorch.framework import PyTorch
from plumb_harness.runners.pytorch.inference import prepare_for_inference
from plumb_harness.runners.pytorch.model import Model
from plumb_harness.runners.pytorch.onednn import use_onednn_products
from plumb_harness.runners.pytorch.options import Options
from plumb_harness.runners.pytorch.variants import compiled_settings, eager_settings
from plumb_harness.runners.session import Job, Launch

COMPILED = pytest.param({"compile_mode": "default"}, marks=pytest.mark.full, id="compiled")
EAGER = pytest.param({}, id="eager")
BOTH_WAYS = ("forward", "backward")
LOPSIDED = {
    "input": [8, 4],
    "layers": [
        {"type": "lstm", "hidden": 4, "output": "sequence"},
        {"type": "linear", "features": 128},
        {"type": "flatten"},
        {"type": "residual", "body": [{"type": "tanh"}]},
        {"type": "linear", "features": 2048, "name": "heavy"},
        {"type": "linear", "features": 3},
    ],
    "loss": "cross_entropy",
    "optimizer": {"type": "sgd", "lr": 0.01},
    "clip_norm": 1,
}
IMAGES = LOPSIDED | {
    "input": [3, 9, 9],
    "layers": [
        {"type": "conv2d", "channels": 16, "kernel": 3, "padding": 1},
        {"type": "batch_norm"},
        {"type": "relu"},
        {"type": "max_pool2d", "kernel": 3, "stride": 2, "padding": 1},
        {"type": "flatten"},
        {"type": "linear", "features": 256},
        {"type": "relu"},
        {"type": "dropout", "rate": 0},
        {"type": "linear", "features": 3},
    ],
}


def arrays(tensors):
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


@pytest.fixture
def session_of(monkeypatch):
    """Loads a list of layers, or a model file. What a runner sets for its process is undone afterwards."""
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
        weights = arrays(Model(model).weights())
        weights |= {name: values + 0.5 for name, values in weights.items() if "running" in name}
        return framework.load(Job(model, weights, [arrays(batch)], options))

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


def assert_alike(actual, expected, share=1e-4):
    expected = np.asarray(expected)
    np.testing.assert_allclose(np.asarray(actual), expected, atol=share * max(np.abs(expected).max(), 0.01))


@pytest.mark.parametrize(
    "settings", [eager_settings, pytest.param(compiled_settings, marks=pytest.mark.full)]
)
@pytest.mark.parametrize(("precision", "share"), [("fp32", 1e-4), ("mixed-bf16", 0.1)])
def test_every_tuned_variant_computes_what_plain_pytorch_does(session_of, settings, precision, share):
    def results(options, trains):
        session = session_of(IMAGES, options, rows=32, precision=precision)
        predicted = {rows: session.read(session.predict(rows)) for rows in (32, 1)}
        return predicted | (session.exact_step() if trains and precision == "fp32" else {})

    expected = results({}, trains=True)
    for variant in settings("cpu", IMAGES)["tuned"]:
        if not variant.is_fallback:
            for name, values in results(variant.options, not variant.is_for_inference).items():
                assert_alike(values, expected[name], share)


def test_onednn_takes_the_products_and_keeps_float32(session_of, capfd):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("PyTorch has no such path on this processor")
    try:
        session = session_of(LOPSIDED, {"onednn_products": True})
    except UnavailableError:
        assert torch.cpu._is_amx_tile_supported()
        return
    for is_wanted in (True, False):
        use_onednn_products(is_wanted)
        with torch.backends.mkldnn.verbose(1):
            session.train(1)
        assert (",matmul," in capfd.readouterr().out) == is_wanted


def test_products_that_would_be_rounded_are_refused(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.bfloat16().float().mm(b))
    with pytest.raises(UnavailableError, match="would round"):
        use_onednn_products(True)
    assert torch.backends.mkldnn.matmul.fp32_precision != "bf16"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("inplace", [False, True])
def test_dropout_by_rand_drops_its_share_and_scales_the_rest(session_of, dtype, inplace):
    session_of(LOPSIDED, {"rand_dropout": True})
    layer, ones = nn.Dropout(0.2, inplace), torch.ones(100_000, dtype=dtype, requires_grad=True)
    with torch.autograd.profiler.profile() as recorded:
        dropped = layer(ones.clone())
    assert "aten::rand_like" in {event.name for event in recorded.function_events}
    assert dropped.dtype == dtype and dropped.unique().tolist() == [0, 1.25]
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.006)
    assert torch.equal(torch.autograd.grad(dropped.sum(), ones)[0], dropped)
    assert torch.equal(layer.eval()(ones), ones)


def test_the_gate_can_turn_a_tuned_variants_dropout_off(session_of):
    session_of(LOPSIDED, {"rand_dropout": True})
    session_of(LOPSIDED | {"random_ops": False}, {"rand_dropout": True})
    with RandomOpsOff():
        assert nn.Dropout(0.2)(torch.ones(8)).tolist() == [1] * 8


@pytest.mark.parametrize(
    "window", [(2,), ((3, 2), 2, 1), (3, [1, 2], (1, 0)), (2, None, 0, 2), (2, 2, 0, 1, True)]
)
def test_opaque_max_pooling_breaks_ties_as_pytorch_does(window):
    x = torch.randint(3, (2, 3, 7, 7)).float().requires_grad_()
    actual, expected = (pool(x, *window) for pool in (substitutes.max_pool2d, functional.max_pool2d))
    grad = torch.randn_like(expected)
    assert torch.equal(actual, expected)
    assert torch.equal(*(torch.autograd.grad(y, x, grad)[0] for y in (actual, expected)))


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


class Awkward(nn.Module):
    """It cannot be traced, and only its first convolution can be folded."""

    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.read_twice, self.called_twice = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
            self.norms = nn.ModuleList(nn.BatchNorm2d(4) for _ in range(2))

        def forward(self, x):
            y = self.read_twice(x)
            return y + self.norms[0](y) + self.norms[1](self.called_twice(x)) + self.called_twice(y)

    def __init__(self):
        super().__init__()
        self.plain = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.BatchNorm2d(4))
        self.subclass = nn.Sequential(Doubled(4, 4, 1), nn.BatchNorm2d(4))
        self.reflected = nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")
        self.branching, self.head = self.Branching(), nn.Linear(64, 1024, bias=False)

    def forward(self, x):
        x = self.branching(self.reflected(self.subclass(self.plain(x))))
        return self.head(x.flatten(2) if x.dim() == 4 else x)


def test_only_what_can_be_is_folded_and_prepacked():
    model, x = Awkward(), torch.randn(2, 4, 8, 8)
    # This moves the running statistics.
    model(3 * x + 1)
    expected = copy.deepcopy(model).eval()(x).detach()
    prepare_for_inference(model, Options(fold_batch_norm=True, prepack=True), torch.float32)
    with torch.inference_mode(), torch.autograd.profiler.profile() as recorded:
        assert_alike(model(x), expected)
    ops = [event.name for event in recorded.function_events if event.cpu_parent is None]
    counts = {"aten::batch_norm": 3, "aten::conv2d": 2, "mkldnn::_convolution_pointwise": 4}
    assert {name: ops.count(name) for name in counts} == counts and "mkldnn::_linear_pointwise" in ops


NEEDS_MORE = {"cuda_graph", "lean_ddp"}
FOR_INFERENCE = {"freezing", "fold_batch_norm", "prepack"}
FOR_INDUCTOR = {"aten_max_pool", "recompute_masks", "freezing", "compile_loss", "reduce_overhead"}


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(change, id=option, marks=pytest.mark.full if option in FOR_INDUCTOR else ())
        for change in CHANGES
        for option in change.options.keys() - NEEDS_MORE - {"max_autotune"}
    ],
)
def test_a_changes_lines_run_in_a_script_and_keep_its_results(session_of, change):
    from torch._inductor import config

    layers = (nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    model = nn.Sequential(*layers, nn.Linear(256, 256), nn.Dropout(1e-9))
    x, target = torch.randn(4, 3, 10, 10), torch.arange(4)
    trains, plain = not change.options.keys() & FOR_INFERENCE, copy.deepcopy(model)
    expected = functional.cross_entropy(plain.train(trains)(x), target)
    script = {"torch": torch, "model": model.train(trains), "x": x, "loss_fn": functional.cross_entropy}
    script["optimizer"] = torch.optim.Adam(model.parameters())
    # Each is put back as it is now.
    kept = {name: getattr(config, name) for name in ("freezing", "fallback_random", "joint_custom_post_pass")}
    with config.patch(kept), torch.set_grad_enabled(trains):
        exec(change.python, script)
        network = torch.compile(script["model"]) if change.options.keys() & FOR_INDUCTOR else script["model"]
        forward = script.get("forward", lambda x, target: functional.cross_entropy(network(x), target))
        loss = forward(script["x"], target)
        if trains:
            loss.backward()
            expected.backward()
            script["optimizer"].step()
            assert_alike(model[0].weight.grad, plain[0].weight.grad, 0.02)
    assert loss.item() == pytest.approx(expected.item(), rel=0.01)


def test_every_changes_lines_are_python():
    for change in CHANGES:
        compile(change.python, change.name, "exec")
