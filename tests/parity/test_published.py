"""The ImageNet models against torchvision's, and with published weights."""

import subprocess
from pathlib import Path

import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]


def assert_same_logits(plumb, workload, weights, model, side, folder):
    images = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(1))
    save_file({"input": images}, folder / "batch")
    plumb(
        "step", workload, "--eval", "--weights", weights, "--batch", folder / "batch", "--out", folder / "out"
    )
    with torch.no_grad():
        expected = model.eval()(images)
    actual = load_file(folder / "out")["output"]
    error = ((actual - expected).abs().max() / expected.abs().max()).item()
    print(f"{workload}: relative error {error:.2g}")
    assert error < 1e-4
    assert (expected[0] - expected[1]).abs().max() > 1e-3 * expected.abs().max(), "the input does not matter"


@pytest.mark.parametrize(
    ("workload", "architecture"), [("resnet18-imagenet", "resnet18"), ("resnet50", "resnet50")]
)
def test_pretrained_weights_give_pytorchs_logits(plumb, tmp_path, workload, architecture):
    weights = hf_hub_download(f"timm/{architecture}.a1_in1k", "model.safetensors")
    model = torchvision.models.get_model(architecture)
    model.load_state_dict(load_file(weights))
    assert_same_logits(plumb, workload, weights, model, 224, tmp_path)


@pytest.mark.parametrize(
    ("workload", "architecture", "side", "options"),
    [
        ("inception-v3", "inception_v3", 299, {"init_weights": False}),
        pytest.param("alexnet", "alexnet", 224, {}, marks=pytest.mark.full),
        pytest.param("vgg16-imagenet", "vgg16", 224, {"init_weights": False}, marks=pytest.mark.full),
    ],
)
def test_torchvisions_state_dict_loads_unchanged(plumb, tmp_path, workload, architecture, side, options):
    torch.manual_seed(1)
    model = torchvision.models.get_model(architecture, **options)
    # With the default weights, the input fades away before it reaches the logits.
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.kaiming_uniform_(weight)
    save_file(model.state_dict(), tmp_path / "weights")
    assert_same_logits(plumb, workload, tmp_path / "weights", model, side, tmp_path)


def test_the_fine_tuning_example_changes_only_its_groups_and_pytorch_loads_it(plumb_binary, tmp_path):
    pretrained = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    subprocess.run([plumb_binary.with_name("fine_tune"), pretrained, tmp_path / "tuned"], check=True)
    before, after = load_file(pretrained), load_file(tmp_path / "tuned")
    torchvision.models.resnet18(num_classes=2).load_state_dict(after)
    changed = {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])}
    assert changed == {"layer4", "fc"}


def test_the_readme_shows_the_first_example_whole():
    assert (ROOT / "examples/first_cnn.cpp").read_text() in (ROOT / "README.md").read_text()
