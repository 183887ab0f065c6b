"""--precision in the commands."""

import json

import pytest
import torch
from safetensors.torch import load_file


@pytest.mark.parametrize(
    ("precision", "stored"),
    [
        ("tf32", torch.float32),
        ("mixed-bf16", torch.float32),
        ("mixed-fp16", torch.float32),
        ("bf16", torch.bfloat16),
        ("fp16", torch.float16),
    ],
)
def test_learns_and_its_checkpoint_loads_in_any_precision(
    plumb, tmp_path, mlp, idx, has_bf16, precision, stored
):
    emulated = not (has_bf16 and precision.endswith("bf16"))
    common = [mlp, "--data", idx, "--device", "cpu"]
    trained = plumb("train", *common, "--precision", precision, "--epochs", 6, "--out", tmp_path / "run")
    assert (f"emulating {precision}" in trained.stderr) == emulated
    assert ("loss scaling skipped" in trained.stdout) == (precision == "mixed-fp16")
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert (result["precision"], result["emulated"]) == (precision, emulated)
    assert result["test_accuracy"] >= 0.9

    weights = tmp_path / "run" / "model.safetensors"
    tensors = load_file(weights)
    assert (tensors["norm.weight"].dtype, tensors["norm.running_var"].dtype) == (stored, torch.float32)
    same = plumb("eval", *common, "--weights", weights, "--precision", precision)
    assert f"test loss {result['test_loss']:.4f}" in same.stdout
    assert (f"emulating {precision}" in same.stderr) == emulated
    for other in ("fp32", "bf16", "fp16"):
        words = plumb("eval", *common, "--weights", weights, "--precision", other).stdout.split()
        assert float(words[words.index("loss") + 1]) == pytest.approx(result["test_loss"], abs=0.01)


def test_bench_says_when_it_emulates(plumb, mlp):
    bench = ["bench", mlp, "--device", "cpu", "--seconds", 0.01]
    assert "emulating" not in plumb(*bench).stdout
    assert "emulating mixed-bf16" in plumb(*bench, "--precision", "mixed-bf16", "--kernels", "library").stdout
    report = json.loads(plumb(*bench, "--precision", "mixed-fp16", "--json").stdout)
    assert report["emulated"]
    assert "skipped_steps" in report["results"][0]
