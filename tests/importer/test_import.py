import json
import os
import re
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from importer import behaviours
from importer.agreement import assert_agrees, imported, plumb_steps, pytorch_steps
from plumb_harness.errors import UsageError
from plumb_harness.importer.model import import_model
from plumb_harness.importer.source import Source

FILE = Path(behaviours.__file__)


@pytest.fixture
def take(plumb_binary, tmp_path):
    return lambda name: import_model(Source(FILE, name), tmp_path / "out", plumb_binary)


@pytest.mark.parametrize("name", ["stateful", "with_adam", "with_sgd", "with_clipping", "with_rmsprop"])
def test_buffers_ties_groups_and_frozen_weights_follow_pytorch(plumb_binary, tmp_path, name):
    found = plumb_steps(plumb_binary, imported(plumb_binary, f"{FILE}:{name}", tmp_path), "--steps", "3")
    expected = pytorch_steps(f"{FILE}:{name}", 3)
    # The optimiser was not given these, so Plumb does not work out their gradients.
    assert_agrees(found, {key: value for key, value in expected.items() if "grad.untrained" not in key})


def test_trained_weights_load_back_and_predict_alike(plumb, plumb_binary, tmp_path):
    workload = imported(plumb_binary, f"{FILE}:stateful", tmp_path)
    plumb("train", workload, "--data", "synthetic", "--steps", 10, "--out", tmp_path / "run")
    weights, out = tmp_path / "run/model.safetensors", tmp_path / "predicted.safetensors"
    plumb(
        "step",
        workload,
        "--eval",
        "--weights",
        weights,
        "--batch",
        tmp_path / "batch.safetensors",
        "--out",
        out,
    )

    torch.manual_seed(0)
    model, batch = behaviours.stateful()["model"], load_file(tmp_path / "batch.safetensors")
    model.load_state_dict(load_file(weights), strict=True)
    trained = pytorch_steps(f"{FILE}:stateful", 10)
    torch.testing.assert_close(
        model.state_dict(),
        {key: trained[key] for key in model.state_dict()},
        check_dtype=False,
        rtol=1e-4,
        atol=1e-5,
    )
    torch.testing.assert_close(load_file(out)["output"], model.eval()(batch["input"]))


def test_dropout_and_stochastic_depth_drop_what_pytorchs_do(take, plumb_binary, tmp_path):
    take("drops")
    workload = tmp_path / "out/workload.json"
    output = plumb_steps(plumb_binary, workload)["output"]
    for kind, (rate, dropped_together) in enumerate([(0.1, 1), (0.4, 8), (0.25, 4)]):
        values = output[:, kind].reshape(-1, dropped_together)
        assert values.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
        assert (values == values[:, :1]).all()
        assert (values[::2] != values[1::2]).any()
        assert (values == 0).float().mean() == pytest.approx(rate, abs=0.04)
    assert (plumb_steps(plumb_binary, workload, "--eval")["output"] == 1).all()


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("one_row", [1, None]),
        ("by_len", [1, None]),
        ("kept_for_plots", [1, None]),
        ("one_row_trains_otherwise", [2, None]),
        ("large_batches_differ", [1, 10]),
        ("one_row_differs", [2, None]),
        ("fixed_rows", [6, 6]),
    ],
)
def test_a_graph_takes_only_the_rows_for_which_it_is_the_module(take, tmp_path, name, rows):
    notes = take(name)
    assert json.loads((tmp_path / "out/graph.json").read_text())["rows"] == rows
    assert any("a batch must have" in note for note in notes) == (rows != [1, None])


def test_a_scheduler_does_not_leave_its_first_rate(take, tmp_path):
    assert any("the scheduler is left out" in note for note in take("lazy_with_a_warm_up"))
    assert json.loads((tmp_path / "out/workload.json").read_text())["optimizer"]["lr"] == 0.25


def line_of(text):
    return next(number for number, line in enumerate(FILE.read_text().splitlines(), 1) if text in line)


def test_all_missing_ops_are_listed_with_their_module_and_line(take):
    with pytest.raises(UsageError) as refusal:
        take("missing_ops")
    found = re.findall(r"^  (\S.*)\n    in (.*) at .*behaviours.py:(\d+)$", str(refusal.value), re.MULTILINE)
    assert {(what, module, int(line)) for what, module, line in found} == {
        ("lgamma", "odd", line_of("lgamma")),
        ("cumprod", "odd", line_of("cumprod")),
        ("atan", "odd", line_of("atan")),
        (
            "index.Tensor with a shape that depends on a tensor's values",
            "the model",
            line_of("x[x[:, 0] > 0]"),
        ),
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("own_backward", "Reversed has its own backward"),
        ("gradient_hook", "a hook on the gradient of first.bias"),
        ("counter", "steps changes at each forward pass"),
        ("carried_tensor", "last_mean as the last forward pass left it"),
        ("clamped_weight", "changes last.weight in place"),
        ("clamped_without_gradient", "changes a tensor that has a gradient in place"),
        ("replaced_data", r"assigns to .data at .*behaviours.py:\d+"),
        ("transposed_tie", "different views of one tensor"),
        ("earlier_view", "a view of first.weight"),
        ("own_generator", "a generator of its own"),
        ("loss_on_the_example", "the example's own input"),
        ("nested", "holds tensors of rows"),
        ("python_state", r"evaluation mode the graph does not compute.*\n  output is off"),
        ("python_draws", "Python's or NumPy's random numbers"),
        ("branch_on_values", r"(?s)depends on a tensor's values.*x if x.sum\(\) > 0"),
        ("other_optimizer", "the optimiser is torch.optim.adagrad.Adagrad"),
        ("other_betas", "groups differ in betas"),
        ("negative_clip", '"clip_norm" must be a positive number'),
        ("misspelt", "unknown key 'optimiser'"),
        ("failing", r"(?s)return 1 / 0.*ZeroDivisionError"),
        ("absent", r"has no function absent\(\)"),
    ],
)
def test_a_model_that_would_be_another_is_refused_and_leaves_nothing(take, tmp_path, capsys, name, message):
    with pytest.raises(UsageError, match=message):
        take(name)
    assert list(tmp_path.iterdir()) == []
    assert capsys.readouterr().err == ""


def test_an_import_loses_no_file(take, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "model.safetensors").write_text("trained")
    with pytest.raises(UsageError, match="would be overwritten"):
        take("build")
    assert (out / "model.safetensors").read_text() == "trained"

    (out / "model.safetensors").unlink()
    take("build")
    (out / "workload.json").write_text("edited")
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    with pytest.raises(UsageError):
        take("python_draws")
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before
    take("build")
    assert (out / "workload.old-1.json").read_text() == "edited"


def test_the_command_runs_the_named_file_in_the_named_python_and_no_other_file(plumb, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('the working folder was searched')")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho chosen >&2\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    done = plumb("import", FILE, "--out", "my model", "--python", python, cwd=tmp_path)
    assert done.stderr.startswith("chosen\n")
    assert done.stdout.endswith("try: plumb train 'my model/workload.json' --data synthetic\n")
    without_python = {**os.environ, "PLUMB_PYTHON": "/nowhere", "PATH": ""}
    plumb(
        "train",
        "my model/workload.json",
        "--data",
        "synthetic",
        "--steps",
        2,
        cwd=tmp_path,
        env=without_python,
    )


@pytest.mark.parametrize("name", ["model.pt", "model.pt2", "model.onnx"])
def test_a_saved_model_gets_the_model_file_to_write(plumb, tmp_path, name):
    done = plumb("import", name, "--out", tmp_path / "out", check=False)
    assert done.returncode == 2
    compile(done.stderr.partition("\n\n")[2], "shown", "exec")
    assert "def build():" in done.stderr
