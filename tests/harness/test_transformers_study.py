"""The model files of the transformers study."""

import json
import math
import runpy
import sys

import pytest
import torch

from plumb_harness.environments import ENVIRONMENT_OF, interpreter
from plumb_harness.importer.source import STUDIES, Source

WORKLOADS = json.loads((STUDIES / "transformers.json").read_text())["workloads"]


def built(name):
    source = Source.parse(name)
    return runpy.run_path(str(source.path))[source.function]()


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "width", "heads", "hidden", "depth"),
    [
        ("transformers/encoder_decoder", 128, 4, 256, 1),
        ("transformers/encoder_decoder:large", 512, 8, 2048, 2),
    ],
)
def test_an_encoder_decoder_has_the_size_of_pytorchs(name, width, heads, hidden, depth):
    theirs = torch.nn.Transformer(width, heads, depth, depth, hidden, batch_first=True)
    layers = count(theirs.encoder.layers) + count(theirs.decoder.layers)
    assert count(built(name)["model"]) == layers + 2 * (5 + 1) * width + width + 1


def test_the_vit_has_the_size_of_deit_tiny():
    assert count(built("transformers/vit")["model"]) == 5_717_416


def test_no_forecast_sees_the_step_that_it_predicts():
    given = built("transformers/encoder_decoder")
    window = given["inputs"][0][:1]
    slopes = torch.autograd.functional.jacobian(lambda x: given["model"].eval()(x).earlier_errors[0], window)
    for place, slope in enumerate(slopes[:, 0]):
        answer = torch.zeros_like(slope[144 + place :])
        answer[0, 0] = -1
        assert torch.equal(slope[144 + place :], answer)
        assert slope[143 + place].all()


@pytest.mark.full
@pytest.mark.all_cores
@pytest.mark.parametrize("name", WORKLOADS)
def test_plumb_pytorch_and_jax_pass_the_gate(harness, missing_stack, name):
    if not interpreter(ENVIRONMENT_OF["jax"]).exists():
        missing_stack("JAX is not installed")
    harness.usual_options = ["--device", "cpu", "--settings", "default", "--gate-only"]
    done = harness.run(name, "--with", "plumb,torch,jax", "--python", sys.executable)
    assert done.returncode == 0, done.stdout + done.stderr
    for stack in ("plumb (tuned)", "torch (default)", "jax (default)"):
        assert f"{stack} passed" in done.stdout + done.stderr


@pytest.mark.full
def test_the_gpt_learns_a_text_file(plumb, tmp_path):
    (tmp_path / "book.txt").write_text("the quick brown fox jumps over the lazy dog\n" * 250)
    plumb("import", "transformers/gpt:tiny", "--out", tmp_path / "gpt", "--python", sys.executable)
    options = ("--data", tmp_path / "book.txt", "--epochs", 10, "--out", tmp_path / "run")
    assert "as the bytes of UTF-8" in plumb("train", tmp_path / "gpt/workload.json", *options).stderr
    assert json.loads((tmp_path / "run/result.json").read_text())["validation_loss"] < math.log(2)
