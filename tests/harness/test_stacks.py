"""Every built-in stack computes what the reference does. A stack's process serves many tests."""

import json
import os
import re
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from parity.test_optimizers import OPTIMIZERS
from plumb_harness.compare.batches import random_input, random_target
from plumb_harness.compare.binary import describe
from plumb_harness.compare.data import Data
from plumb_harness.compare.gate import Gate
from plumb_harness.compare.inputs import GATE_ROWS, Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.optimizer_check import OptimizerCheck
from plumb_harness.compare.reference import Reference
from plumb_harness.compare.stacks import built_in_stack, reference_commands
from plumb_harness.compare.timed_trainer import TimedTrainer
from plumb_harness.compare.training_plan import RunRules, TrainingPlan
from plumb_harness.environments import STACKS
from plumb_harness.errors import StackError, UnavailableError
from plumb_harness.meters import Meter
from plumb_harness.precisions import PRECISIONS
from plumb_harness.results_training import DataFacts, Goal, Training
from plumb_harness.workloads import walk

TIMEOUT = 1800
MODELS = sorted(Path(__file__).with_name("models").glob("*.json"))
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
# Each of these stacks still passes on the other model, and another stack builds this one with the same code.
ONLY_IN_FULL = {("torch-compile", "images"), ("keras-jax", "images"), ("keras-tensorflow", "images")}

ONE_LAYER = {"input": [3], "layers": [{"type": "linear", "features": 500}], "loss": "mse"}
# Each takes all its turns within the optimiser check's five steps.
SCHEDULES = [
    {"type": "constant", "warmup_steps": 3},
    {"type": "step", "step_size": 2, "gamma": 0.5, "warmup_steps": 1},
    {"type": "cosine", "total_steps": 4, "final_factor": 0.2, "warmup_steps": 1},
    {"type": "one_cycle", "total_steps": 4, "pct_start": 0.5, "div_factor": 4, "final_div_factor": 3},
]
UPDATE_RULES = [
    *({"optimizer": optimizer} for optimizer in OPTIMIZERS),
    *({"optimizer": {"type": "adamw"}, "schedule": schedule} for schedule in SCHEDULES),
    *({"optimizer": {"type": "sgd", "weight_decay": 0.3}, "clip_norm": norm} for norm in (0.5, 50)),
]

# For whole runs. Between them they have every layout of a batch, and every way to run a stack.
_HEAD = [{"type": "batch_norm"}, {"type": "tanh"}, {"type": "flatten"}, {"type": "linear", "features": 3}]
_CLASSES = {"loss": "cross_entropy"}
FORMS = {
    "vectors": {"input": [5], "layers": [{"type": "linear", "features": 4}, *_HEAD], **_CLASSES},
    "images": {
        "input": [2, 5, 4],
        "layers": [{"type": "conv2d", "channels": 3, "kernel": 3}, *_HEAD],
        **_CLASSES,
    },
    "series": {"input": [4, 2], "layers": [{"type": "lstm", "hidden": 3}, _HEAD[-1]], "loss": "mse"},
}
each_form = pytest.mark.parametrize("form", FORMS)


class Cases:
    """The files and the reference's results, made once for all the stacks."""

    def __init__(self, plumb, folders, reference):
        self._plumb, self._folders, self.reference = plumb, folders, reference
        self.inputs, self.gate = cache(self._inputs), cache(self._gate)

    def _inputs(self, source):
        return Inputs(self._plumb, describe(self._plumb, str(source)), self._folders.mktemp("inputs"))

    def _gate(self, source, precision):
        return Gate(self.inputs(source), self.reference, PRECISIONS[precision])

    def written(self, workload):
        path = self._folders.mktemp("workload") / "workload.json"
        path.write_text(json.dumps(workload))
        return self.inputs(path)


class Runners:
    """A stack's processes: one for each precision and environment that is asked for."""

    def __init__(self, stack):
        self.stack, self._launchers, self._runners = stack, [], {}

    def variants(self, inputs, for_inference=False):
        """What a user gets out of the box is first."""
        settings = self.stack.settings("cpu", inputs.workload)
        every = [*settings.get("default", []), *settings.get("tuned", [])]
        return [variant for variant in every if variant.is_for_inference == for_inference]

    def of(self, variant, precision="fp32"):
        key = (precision, *sorted(variant.environment.items()))
        if key not in self._runners or self._runners[key].process.exit_status is not None:
            self._launchers.append(Launcher("cpu", precision, 1, TIMEOUT))
            self._runners[key], _ = self._launchers[-1].start(self.stack.command, variant)
        return self._runners[key]

    def close(self):
        for launcher in self._launchers:
            launcher.close()


@pytest.fixture(scope="module")
def cases(plumb_binary, tmp_path_factory, shared_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(shared_cache))
        with closing(Reference(reference_commands(None), 1, TIMEOUT)) as reference:
            yield Cases(plumb_binary, tmp_path_factory, reference)


@pytest.fixture(scope="module", params=STACKS)
def runners(request, plumb_binary, cases, missing_stack):
    with closing(Runners(built_in_stack(request.param, plumb_binary))) as runners:
        try:
            runners.of(runners.variants(cases.inputs(MODELS[0]))[0])
        except UnavailableError as error:
            missing_stack(str(error))
        yield runners


def pass_gate(cases, runners, source, variants=slice(1), precision="fp32"):
    for variant in runners.variants(cases.inputs(source))[variants]:
        try:
            cases.gate(source, precision).check(runners.of(variant, precision), variant.options)
        except UnavailableError:
            raise
        except StackError as error:
            pytest.fail(f"{variant.name}: {error}\n{error.log}", pytrace=False)


def assert_is_timed(runner, inputs, options):
    """The requests themselves refuse a value that is not finite, or a time that cannot be."""
    assert runner.load(inputs.timed, options).description
    assert runner.time(len(inputs.timed.batches) + 1).skipped_steps == 0
    assert runner.infer(2, rows=1, wait_each=True).seconds > 0


def test_the_models_have_every_type_of_layer(plumb, tmp_path):
    (tmp_path / "w.json").write_text(json.dumps(ONE_LAYER | {"layers": [{"type": "?"}]}))
    refusal = plumb("describe", tmp_path / "w.json", check=False).stderr
    known = re.search("must be one of (.*), not", refusal)[1].split(", ")
    used = {layer["type"] for model in MODELS for layer in walk(json.loads(model.read_text())["layers"])}
    assert used == set(known)


@each_model
def test_it_passes_the_gate(cases, runners, model):
    if (runners.stack.name, model.stem) in ONLY_IN_FULL and os.environ.get("PLUMB_FULL_TESTS") != "1":
        pytest.skip("long: run tools/check --full, or set PLUMB_FULL_TESTS=1")
    pass_gate(cases, runners, model)


def test_it_is_timed_and_its_dropout_drops_and_rescales_afresh_at_each_step(cases, runners):
    rate = 0.25
    layers = [*ONE_LAYER["layers"], {"type": "dropout", "rate": rate}]
    changes = {"layers": layers, "batch": GATE_ROWS, "optimizer": {"type": "sgd", "lr": 1e-9}}
    inputs = cases.written(ONE_LAYER | changes)
    variant = runners.variants(inputs)[0]
    runner = runners.of(variant)
    assert_is_timed(runner, inputs, variant.options)

    whole = runner.predict(GATE_ROWS)["output"]
    first, second = (runner.step(1)["output"] for _ in range(2))
    # Of 4,000 values, so these bounds are six standard deviations or more.
    for output in (first, second):
        assert np.mean(output == 0) == pytest.approx(rate, abs=0.045)
        np.testing.assert_allclose(output, np.where(output == 0, 0, whole / (1 - rate)), atol=1e-5)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(rate**2, abs=0.025)


def random_plan(plumb_binary, inputs):
    """Ten full batches and a short one, and a short last test batch too."""
    random, rows = np.random.default_rng(0), inputs.workload["batch"]
    data = Data(inputs.folder, DataFacts("", 10 * rows + 3, rows + 2, []))
    target = load_file(inputs.gate_batch)["target"]
    classes = next(layer["features"] for layer in reversed(inputs.workload["layers"]) if "features" in layer)
    shape = (*target.shape[1:], classes) if target.dtype.kind == "i" else target.shape[1:]
    for path, count in ((data.train, data.facts.train_samples), (data.test, data.facts.test_samples)):
        values = random_input(inputs.workload, count, random)
        save_file({"input": values, "target": random_target(inputs.workload, (count, *shape), random)}, path)
    return TrainingPlan(plumb_binary, inputs, data, RunRules(Goal(2), [], 1, False), TIMEOUT)


def whole_runs(runner, options, plan, seeds):
    """For each seed, the training loss and the test loss of each epoch."""
    runner.load(plan.model, options)
    training = Training(plan.rules.goal, plan.data.facts, seeds)
    trainer = TimedTrainer(runner, plan, training, print)
    for seed in seeds:
        trainer.run(seed, plan.first_weights(seed), Meter.open("cpu"))
    return np.array([[(s.train_loss, s.test_loss) for s in run.scores] for run in training.runs])


def assert_follows_plumb(plumb_binary, cases, runners, form, variants):
    # With the usual epsilon, Adam makes whole steps of the rounding in a bias before batch norm.
    changes = {
        "batch": 6,
        "optimizer": {"type": "adam", "lr": 0.01, "eps": 1e-3},
        "schedule": {"type": "cosine"},
    }
    inputs = cases.written(FORMS[form] | changes)
    plan = random_plan(plumb_binary, inputs)
    with closing(Runners(built_in_stack("plumb", plumb_binary))) as plumb:
        expected = [whole_runs(plumb.of(plumb.variants(inputs)[0]), {}, plan, [seed])[0] for seed in (1, 2)]
    assert not np.allclose(*expected, rtol=0.01)
    for variant in runners.variants(inputs)[variants]:
        actual = whole_runs(runners.of(variant), variant.options, plan, [1, 2])
        np.testing.assert_allclose(actual, expected, rtol=1e-4, err_msg=variant.name)


@each_form
def test_its_whole_runs_follow_plumbs(plumb_binary, cases, runners, form):
    if runners.stack.name not in ("plumb", "torch"):
        pytest.skip("the full tests check each of its variants")
    assert_follows_plumb(plumb_binary, cases, runners, form, slice(1))


@pytest.mark.full
@each_form
def test_each_variants_whole_runs_follow_plumbs(plumb_binary, cases, runners, form):
    assert_follows_plumb(plumb_binary, cases, runners, form, slice(None))


@pytest.mark.full
def test_a_runs_seed_decides_its_dropout_and_evaluation_has_none(plumb_binary, cases, runners):
    layers = [*ONE_LAYER["layers"], {"type": "dropout", "rate": 0.5}]
    inputs = cases.written(ONE_LAYER | {"layers": layers, "batch": 4})
    plan, variant = random_plan(plumb_binary, inputs), runners.variants(inputs)[0]
    runner = runners.of(variant)
    whole_runs(runner, variant.options, plan, [])
    assert runner.evaluate() == runner.evaluate()

    def loss(seed):
        runner.begin(inputs.weights, seed)
        return runner.train(plan.warm_up_order())

    assert loss(1) != loss(2)
    assert loss(1) == loss(1)


@pytest.mark.full
@each_model
def test_each_variant_passes_the_gate_and_is_timed(cases, runners, model):
    pass_gate(cases, runners, model, variants=slice(1, None))
    for variant in runners.variants(cases.inputs(model)):
        assert_is_timed(runners.of(variant), cases.inputs(model), variant.options)
    for variant in runners.variants(cases.inputs(model), for_inference=True):
        cases.gate(model, "fp32").check_inference(runners.of(variant), variant.options)


@pytest.mark.full
@each_model
def test_it_passes_the_gate_in_mixed_bf16(cases, runners, model):
    try:
        pass_gate(cases, runners, model, precision="mixed-bf16")
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.full
@pytest.mark.parametrize("rule", UPDATE_RULES, ids=json.dumps)
def test_each_variant_updates_as_the_reference_does(cases, runners, rule):
    inputs = cases.written(ONE_LAYER | rule)
    check = OptimizerCheck.of_layer(inputs, cases.reference, PRECISIONS["fp32"])
    for variant in runners.variants(inputs):
        assert check.difference(runners.of(variant), variant.options) is None, variant.name


@pytest.mark.full
def test_it_passes_the_gate_on_every_small_built_in_workload(plumb, cases, runners):
    workloads = [line.split()[0] for line in plumb("list").stdout.splitlines()[1:] if "ImageNet" not in line]
    assert len(workloads) == 15
    for workload in workloads:
        print(workload)
        pass_gate(cases, runners, workload)
