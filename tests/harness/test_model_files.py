"""`plumb compare FILE.py`: the user's own module as the `torch` stacks, and the gate that holds all to it."""

import json
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from cli import graphs
from plumb_harness.compare.binary import describe, import_model
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.launcher import Launcher
from plumb_harness.compare.module_gate import ModuleGate
from plumb_harness.compare.options import parse
from plumb_harness.compare.plan import open_plan
from plumb_harness.compare.reference import Reference
from plumb_harness.compare.stacks import built_in_stack, reference_commands
from plumb_harness.environments import ENVIRONMENT_OF, interpreter
from plumb_harness.errors import MismatchError, UsageError
from plumb_harness.importer.model_file import load
from plumb_harness.importer.source import Source
from plumb_harness.precisions import PRECISIONS
from plumb_harness.runners.pytorch.framework import PyTorch
from plumb_harness.runners.session import Job, Launch
from plumb_harness.variants import Variant

MODEL_FILE = Path(__file__).parent / "models/two_inputs.py"
FAMILIES = Path(__file__).parents[1] / "importer/families.py"
# It also needs float32, in a cast and in a tensor that is no part of the module.
READS_A_FILE = """
import pathlib, torch

def build():
    mixing = torch.ones(2, 2) * float(pathlib.Path(__file__).with_name("factor").read_text())
    loss = lambda y: (y @ mixing).mean() + (y.float() @ mixing).mean()
    return {"model": torch.nn.Linear(2, 2), "inputs": torch.randn(4, 2), "loss": loss}
"""


@pytest.fixture
def with_jax(missing_stack):
    if not interpreter(ENVIRONMENT_OF["jax"]).exists():
        missing_stack("JAX is not installed")


def test_a_model_file_is_checked_and_timed(harness, with_jax):
    stacks = ["--with", "plumb,torch,jax,tensorflow", "--settings", "default"]
    done = harness.run(str(MODEL_FILE), *stacks, "--measure", "step,inference", "--batch-size", "10")
    assert done.returncode == 0, done.stderr
    plumb, pytorch, jax, tensorflow = harness.results()
    for result in (plumb, pytorch, jax):
        assert (result["workload"], result["batch"], result["checked"]) == ("two_inputs", 10, True)
        assert result["samples"]["step_ms"] and result["samples"]["inference_ms"]
    assert pytorch["description"] == "your own module, eager"
    assert "translation" in jax["description"] and "translation" in done.stdout
    assert tensorflow["status"] == "unavailable" and "no imported model" in tensorflow["reason"]
    assert harness.litter() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--study", "study.json"], "only if the command line names it"),
        (["trap.py", "--data", "."], "leave out --data"),
        (["trap.py", "--ranks", "1"], "--ranks takes no imported model"),
        (["trap.py", "saved.onnx"], "saved.onnx is not a model file"),
        (["fixed/workload.json", "--batch-size", "6,7"], "batches of 6 rows, not of 7"),
        (["frozen.json"], "only in an imported model"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_anything_runs(harness, monkeypatch, arguments, message):
    monkeypatch.chdir(harness.folder)
    Path("trap.py").write_text("open('ran', 'w')")
    harness.write("study.json", {"workloads": ["trap.py"]})
    harness.write("frozen.json", json.loads(Path("tiny.json").read_text()) | {"freeze": ["0"]})
    graphs.classifier(Path("fixed"), rows=(6, 6))
    with (
        pytest.raises(UsageError, match=message),
        open_plan(parse(["--plumb", str(harness.binary), *arguments])),
    ):
        pass
    assert not Path("ran").exists()


def test_without_its_model_file_an_import_runs_unchecked_on_the_stacks_that_read_graphs(harness):
    workload = str(graphs.classifier(harness.folder / "imported", rows=(2, None)))
    silent = harness.write("silent.json", {"command": ["{plumb}", "runner"]})
    able = harness.write("able.json", {"command": ["{plumb}", "runner"], "graphs": True})
    stacks = ["--with", f"torch,{silent},{able}", "--settings", "default"]
    done = harness.run(workload, *stacks, "--measure", "step,latency")
    assert done.returncode == 0 and "nothing is checked: it needs the model file" in done.stderr
    pytorch, silent, able = harness.results()
    assert "needs the model file" in pytorch["reason"] and silent["status"] == "unavailable"
    assert able["status"] == "ok" and not able["checked"] and "latency_ms" not in able["samples"]
    assert "needs the model file" in harness.run(workload, "--gate-only").stderr


def test_timed_batches_hold_only_the_examples_rows(plumb_binary, tmp_path):
    workload = describe(plumb_binary, str(graphs.tagger(tmp_path / "imported")))
    example = load_file(tmp_path / "imported/batch.safetensors")
    first, second = map(load_file, Inputs(plumb_binary, workload, tmp_path).timed.batches)
    for name, values in example.items():
        np.testing.assert_array_equal(first[name], values[[0, 1, 2, 3, 0, 1]])
        np.testing.assert_array_equal(
            second[name], values[[1, 2, 3, 0, 1, 2]] if name == "labels" else first[name]
        )


def test_inference_does_not_pay_for_a_loss(monkeypatch):
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("plumb_harness.runners.pytorch.session.layer_types", lambda _: set())
    source = Source(MODEL_FILE, "labelled")
    given = load(source)
    weights, batch = (
        {k: v.numpy() for k, v in part.items()}
        for part in (given.model.state_dict(), given.objective.example)
    )
    framework = PyTorch(Launch(torch.get_num_threads(), "cpu", PRECISIONS["fp32"]))
    session = framework.load(Job({"graph": ""}, weights, [batch], {}, model_file=str(source)))
    session.predict(3)
    module = sys.modules[type(given.model).__module__].Labelled
    losses = module.losses
    output = session.read(session.predict(3))
    assert module.losses == losses > 0
    np.testing.assert_allclose(output, batch["x"][:3] @ weights["weight"].T + weights["bias"], atol=1e-6)


class Faulty:
    """A runner whose results, or whose workload, are changed."""

    def __init__(self, runner, tensor=None, change=None, workload=None):
        self._runner, self._tensor, self._change, self._workload = runner, tensor, change, workload
        self.predict, self.update = runner.predict, runner.update

    def load(self, model, options):
        if self._workload:
            changed = model.workload.with_name("faulty.json")
            changed.write_text(json.dumps(self._workload(json.loads(model.workload.read_text()))))
            model = model._replace(workload=changed)
        return self._runner.load(model, options)

    def step(self, steps):
        tensors = self._runner.step(steps)
        return tensors | ({self._tensor: self._change(tensors.get(self._tensor))} if self._tensor else {})


@pytest.fixture(scope="module")
def gate_of(plumb_binary, tmp_path_factory):
    """Gives the gate of a model file, and Plumb's runner."""
    with (
        closing(Reference(reference_commands(None), threads=1, timeout=600)) as reference,
        closing(Launcher("cpu", "fp32", threads=1, timeout=600)) as launcher,
    ):
        runner = launcher.start(built_in_stack("plumb", plumb_binary).command, Variant("test"))[0]

        def gate_of(source):
            folder = tmp_path_factory.mktemp("gate")
            workload = import_model(plumb_binary, source, folder, Path(sys.executable))
            inputs = Inputs(plumb_binary, workload, folder, source=source)
            return ModuleGate(inputs, reference, PRECISIONS["fp32"]), runner

        yield gate_of


@pytest.mark.full
def test_the_gate_catches_planted_faults(gate_of):
    gate, runner = gate_of(Source(MODEL_FILE))
    gate.check(runner, {})
    gradients = (
        "conv.weight",
        "norm.weight",
        "norm.bias",
        "embed.weight",
        "faint.weight",
        "faint.bias",
        "head.bias",
    )
    faults = [(f"grad.{name}", lambda x, by=by: x * by) for name in gradients for by in (0, 0.5, -1, 1.02)]
    faults += [(f"norm.running_{name}", lambda x: x * 1.01) for name in ("mean", "var")]
    faults += [(name, lambda x: np.asarray(x + 1)) for name in ("norm.num_batches_tracked", "grad.conv.bias")]
    faults += [(name, lambda x: x * np.float32(1 - 1e-5)) for name in ("frozen.weight", "unused.weight")]
    faults += [("loss", lambda x: x * 1.01), ("grad.frozen.bias", lambda _: np.ones(16, np.float32))]
    for tensor, change in faults:
        with pytest.raises(MismatchError, match=f"in the model, {tensor} "):
            gate.check(Faulty(runner, tensor, change), {})

    for key, value in (("lr_scale", 0.34), ("weight_decay", 0.01)):

        def with_wrong_group(workload, key=key, value=value):
            return workload | {"parameter_groups": [workload["parameter_groups"][0] | {key: value}]}

        with pytest.raises(MismatchError, match=r"in the optimiser alone, .* moved conv\."):
            gate.check(Faulty(runner, workload=with_wrong_group), {})


@pytest.mark.full
def test_the_reference_follows_what_the_model_file_reads(gate_of, tmp_path):
    """The model file, the weights and the batch are the same both times."""
    (tmp_path / "model.py").write_text(READS_A_FILE)
    for factor in ("1", "2"):
        (tmp_path / "factor").write_text(factor)
        gate, runner = gate_of(Source(tmp_path / "model.py"))
        gate.check(runner, {})


@pytest.mark.full
def test_a_variant_that_fails_on_the_module_gives_way(harness):
    done = harness.run(str(MODEL_FILE), "--with", "torch,torch-compile", "--settings", "tuned")
    assert done.returncode == 0, done.stderr
    for result in harness.results():
        assert result["checked"] and result["variant"].endswith("channels-first")
        assert "fused optimiser" in result["description"]
        assert "view" in next(iter(result["trial"].values()))


@pytest.mark.full
def test_every_precision_passes_the_gate(harness, with_jax):
    stacks = ["--with", "plumb,torch,jax", "--settings", "default", "--gate-only"]
    done = harness.run(str(MODEL_FILE), *stacks, "--precision", "mixed-bf16,mixed-fp16,bf16,fp16")
    assert done.returncode == 0, done.stdout
    # PyTorch has no Adam in fp16.
    assert done.stdout.count("passed") == 11


@pytest.mark.full
@pytest.mark.parametrize(
    ("family", "precision"),
    [
        *(
            (family, "fp32")
            for family in ("mobilenet_v3", "convnext", "vit", "gpt2", "unet", "lstm_language_model")
        ),
        *((family, "mixed-fp16") for family in ("gpt2", "lstm_language_model")),
    ],
)
def test_a_family_passes_the_gate(harness, with_jax, family, precision):
    stacks = ["--with", "plumb,torch,jax", "--settings", "tuned"]
    done = harness.run(f"{FAMILIES}:{family}", *stacks, "--precision", precision, "--gate-only")
    assert done.stdout.count("passed") == 3 and "left out" not in done.stdout, done.stdout + done.stderr
