"""A gradient of the wrong length or direction is caught in every precision, and rounding is not."""

import json
from contextlib import ExitStack, closing
from functools import cache

import numpy as np
import pytest

from cli.graphs import node, stored, write
from plumb_harness.compare.agreement import differences
from plumb_harness.compare.binary import describe
from plumb_harness.compare.gate import Gate, tolerances
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.length_and_direction import length_and_direction_differences
from plumb_harness.compare.module_gate import ModuleGate
from plumb_harness.compare.stacks import built_in_stack
from plumb_harness.errors import MismatchError
from plumb_harness.precisions import PRECISIONS
from plumb_harness.protocol import GRADIENT
from plumb_harness.variants import Variant

FAULTS = {"zeroed": 0, "halved": 0.5, "negated": -1, "doubled": 2}
each_fault = pytest.mark.parametrize("factor", FAULTS.values(), ids=FAULTS)
each_precision = pytest.mark.parametrize("precision", PRECISIONS)
BF16 = PRECISIONS["mixed-bf16"]

# Most of the embedding's gradient is zeros, so it is tiny beside the others.
LAYERS = {
    "input": [3],
    "layers": [
        {"type": "embedding", "name": "embed", "vocabulary": 5000, "features": 8},
        {"type": "flatten"},
        {"type": "linear", "name": "hidden", "features": 32},
        {"type": "relu"},
        {"type": "linear", "name": "head", "features": 10},
    ],
    "loss": "cross_entropy",
}
LAYERS_WEIGHTS = ["embed.weight", "hidden.weight", "hidden.bias", "head.weight", "head.bias"]
MODULE_SHAPES = {"hidden.weight": [32, 8], "hidden.bias": [32], "faint.weight": [32, 32]}
MODULE_SHAPES |= {"head.weight": [10, 32], "head.bias": [10]}


def write_module(folder):
    """`faint` is under a layer scale."""
    nodes = [
        node("linear", ["$x", "hidden.weight", "hidden.bias"], "%0", "hidden"),
        node("relu", ["%0"], "%1"),
        node("linear", ["%1", "faint.weight"], "%2", "faint"),
        node("mul", ["%2", 1e-6], "%3"),
        node("add", ["%1", "%3"], "%4"),
        node("linear", ["%4", "head.weight", "head.bias"], "%5", "head"),
        node("cross_entropy", ["%5", "$y"], "%6"),
    ]
    each = {"nodes": nodes, "output": "%5", "loss": "%6"}
    graph = {
        "inputs": [{"name": "x", "shape": [8]}],
        "target": {"name": "y", "shape": [], "limit": 10},
        "tensors": [stored("parameter", shape, name) for name, shape in MODULE_SHAPES.items()],
        "train": each,
        "eval": each,
    }
    random = np.random.default_rng(0)
    weights = {name: random.standard_normal(shape, np.float32) / 5 for name, shape in MODULE_SHAPES.items()}
    return write(folder, graph, weights, {"x": random.standard_normal((8, 8), np.float32), "y": np.arange(8)})


class PlumbAsReference:
    """Plumb in fp32 stands in for PyTorch, which takes seconds to start."""

    def __init__(self, runner):
        self._runner = runner

    def results(self, _label, model, request):
        return self.fresh_results(model, request)

    def fresh_results(self, model, request, _options=None):
        self._runner.load(model, {})
        return request(self._runner)


class Scaled:
    """In one form of a model, scales the gradients of the weights whose names begin with `prefix`."""

    def __init__(self, runner, form, prefix, factor):
        self._runner, self._form, self._prefix, self._factor = runner, form, GRADIENT + prefix, factor
        self.predict, self.update = runner.predict, runner.update

    def load(self, model, options):
        self._is_faulty = model.workload.stem == self._form
        return self._runner.load(model, options)

    def step(self, steps):
        return {
            name: values * self._factor if self._is_faulty and name.startswith(self._prefix) else values
            for name, values in self._runner.step(steps).items()
        }


@pytest.fixture(scope="module")
def gate_and_runner(plumb_binary, tmp_path_factory):
    command = built_in_stack("plumb", plumb_binary).command

    @cache
    def runner(precision):
        launcher = launchers.enter_context(closing(Launcher("cpu", precision, threads=1, timeout=600)))
        return launcher.start(command, Variant("test"))[0]

    @cache
    def gate_and_runner(kind, precision):
        folder = tmp_path_factory.mktemp("gate")
        if kind is ModuleGate:
            path = write_module(folder / "module")
        else:
            path = folder / "layers.json"
            path.write_text(json.dumps(LAYERS))
        inputs = Inputs(plumb_binary, describe(plumb_binary, str(path)), folder)
        return kind(inputs, PlumbAsReference(runner("fp32")), PRECISIONS[precision]), runner(precision)

    with ExitStack() as launchers:
        yield gate_and_runner


def assert_catches(gate, runner, form, weights):
    gate.check(runner, {})
    for factor in FAULTS.values():
        for prefix in ("", *weights):
            with pytest.raises(MismatchError, match=f"in the {form}, {GRADIENT}{prefix}"):
                gate.check(Scaled(runner, form, prefix, factor), {})


@each_precision
@pytest.mark.parametrize("form", ["smooth twin", "model"])
def test_each_fault_is_caught_in_a_list_of_layers(gate_and_runner, form, precision):
    assert_catches(*gate_and_runner(Gate, precision), form, LAYERS_WEIGHTS)


@each_precision
def test_each_fault_is_caught_in_a_module(gate_and_runner, precision):
    underflows = PRECISIONS[precision].activations == "float16"
    weights = [name for name in MODULE_SHAPES if not (underflows and name == "faint.weight")]
    assert_catches(*gate_and_runner(ModuleGate, precision), "model", weights)


def test_a_halved_gradient_in_bf16_is_a_mismatch(harness):
    done = harness.run("tiny.json", "--with", harness.plant("halved"), "--precision", "mixed-bf16")
    ((status, reason),) = harness.results("status", "reason")
    assert (done.returncode, status) == (1, "mismatch")
    assert reason.startswith("in the smooth twin, grad.head.bias has 0.5")


def reference_and(values, along, across):
    """A gradient with an RMS of 1, and another with those parts along it and across it."""
    axes, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((values, 2)))
    reference, other = axes.T * values**0.5
    return reference, along * reference + across * other


def verdict(reference, actual, largest=1):
    rest = {"grad.other.weight": np.full(20, largest)}
    actual, expected = ({"grad.a.weight": values} | rest for values in (actual, reference))
    return next(length_and_direction_differences(actual, expected, tolerances(BF16)[0], BF16, {}), None)


@each_fault
def test_a_gradient_that_rounding_has_turned_is_still_judged(factor):
    reference, turned = reference_and(1000, along=0.7, across=0.7)
    assert verdict(reference, turned) is None
    assert ("points the wrong way" if factor < 0 else "length") in verdict(reference, factor * turned)


def test_a_gradient_that_has_lost_its_direction_must_keep_its_length():
    reference, turned = reference_and(1000, along=-0.1, across=1)
    assert verdict(reference, turned) is None
    assert "has 0 times the reference's length" in verdict(reference, 0 * turned)
    assert "has 0.502 times" in verdict(reference, turned / 2)


def test_rounding_may_change_the_length_of_few_values_more():
    assert verdict(*reference_and(16, along=0.45, across=0.45)) is None
    assert verdict(*reference_and(1000, along=0.45, across=0.45))


@pytest.mark.parametrize(("values", "along", "across"), [(1000, 1, 5), (2, -3, 0)])
def test_only_a_small_gradient_may_be_lost_in_noise(values, along, across):
    assert verdict(*reference_and(values, along, across), largest=1e4) is None
    assert verdict(*reference_and(values, along, across))


def test_a_bias_that_cancels_may_be_off_by_the_rounding_of_its_own_terms():
    def found(layer, precision):
        expected = {"output": np.ones(4), "loss": np.ones(1), "grad.a.weight": np.ones(4)}
        expected |= {"grad.b.weight": np.full(4, 0.02), f"grad.{layer}.bias": np.full(4, 0.02)}
        actual = expected | {f"grad.{layer}.bias": np.array([0.05, -0.01, 0.05, -0.01])}
        return list(differences(actual, expected, tolerances(PRECISIONS[precision])[0]))

    assert not found("a", "mixed-bf16")
    assert found("b", "mixed-bf16") and found("a", "mixed-fp16") and found("a", "fp32")
