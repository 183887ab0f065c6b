"""The translation of a graph file to JAX, against Plumb, whose functions tests/parity/ holds to PyTorch's."""

import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from cli import graphs
from harness.graph_ops import ops_in, write_every_op
from plumb_harness.compare.binary import describe
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.stacks import built_in_stack
from plumb_harness.environments import ENVIRONMENT_OF, interpreter
from plumb_harness.errors import UnavailableError
from plumb_harness.variants import Variant

FUNCTIONS = Path(__file__).parents[2] / "models/src/graph/functions.cpp"
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}

pytestmark = pytest.mark.skipif(
    not interpreter(ENVIRONMENT_OF["jax"]).exists(), reason="JAX is not installed"
)


@pytest.fixture(scope="module")
def runners(plumb_binary):
    with closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher:
        commands = [built_in_stack(name, plumb_binary).command for name in ("jax", "plumb")]
        yield [launcher.start(command, Variant("test"))[0] for command in commands]


@pytest.fixture
def model_of(plumb_binary, tmp_path):
    return lambda file, **keys: Inputs(plumb_binary, describe(plumb_binary, str(file)) | keys, tmp_path).timed


def assert_agree(runners, model, steps, options):
    for runner in runners:
        runner.load(model, options)
    actual, expected = (runner.step(steps) for runner in runners)
    assert {name for name in actual if name.startswith("grad.") and actual[name].any()} <= expected.keys()
    # A tied weight's other names may be left out.
    names = sorted(expected.keys() - {"head.weight"})
    assert [name for name in names if name not in actual or actual[name].shape != expected[name].shape] == []
    assert [
        name for name in names if not np.allclose(actual[name], expected[name], rtol=1e-4, atol=1e-4)
    ] == []


@pytest.mark.parametrize("setting", ["default", pytest.param("tuned", marks=pytest.mark.full)])
def test_every_op_has_plumbs_results_and_gradients(plumb_binary, runners, model_of, tmp_path, setting):
    model = model_of(write_every_op(tmp_path / "model"))
    settings = built_in_stack("jax", plumb_binary).settings("cpu", json.loads(model.workload.read_text()))
    # The importer never writes `recurrent`.
    assert set(re.findall(r'^ {6}\{"(\w+)",', FUNCTIONS.read_text(), re.MULTILINE)) - ops_in(
        tmp_path / "model"
    ) == {"recurrent"}
    assert_agree(runners, model, 1, settings[setting][0].options | {"compiler_options": QUICK_TO_COMPILE})


@pytest.mark.full
def test_groups_and_frozen_tied_and_unused_weights_move_as_plumbs_do(runners, model_of, tmp_path):
    optimizer = {"type": "adamw", "lr": 0.1, "weight_decay": 0.5}
    groups = [{"parameters": ["head.weight"], "lr_scale": 0.5, "weight_decay": 0.1}]
    for name, keys in (("grouped", {"parameter_groups": groups}), ("frozen", {"freeze": ["embed"]})):
        workload = graphs.tagger(tmp_path / name, optimizer=optimizer, random_ops=False, **keys)
        assert_agree(runners, model_of(workload), 3, {})


@pytest.mark.full
def test_random_ops_draw_anew_at_each_step(runners, model_of, tmp_path):
    workload = graphs.autoencoder(tmp_path / "model", optimizer={"type": "sgd", "lr": 0})
    runners[0].load(model_of(workload, batch=2000), {})
    first, second = (runners[0].step(1)["output"] for _ in range(2))
    kept = first.any(axis=1) & second.any(axis=1)
    assert kept.mean() == pytest.approx(0.75**2, abs=0.04)
    assert (first - second)[kept].std() == pytest.approx(2**0.5, abs=0.1)


def test_an_op_that_it_lacks_is_named(runners, model_of, tmp_path):
    model = model_of(graphs.classifier(tmp_path / "model"))
    file = tmp_path / "model/graph.json"
    file.write_text(file.read_text().replace('"linear"', '"recurrent"'))
    with pytest.raises(UnavailableError, match="lacks recurrent"):
        runners[0].load(model, {})
