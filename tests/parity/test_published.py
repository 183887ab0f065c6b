"""The ImageNet models against torchvision's, and with published weights."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file, save_model
from torchvision import transforms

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


def published_transform(architecture):
    if architecture.startswith("resnet"):
        # What timm's create_transform makes of its configuration.
        text = Path(hf_hub_download(f"timm/{architecture}.a1_in1k", "config.json")).read_text()
        config = json.loads(text)["pretrained_cfg"]
        side = config["input_size"][-1]
        return side, int(side / config["crop_pct"]), transforms.InterpolationMode(config["interpolation"])
    preset = torchvision.models.get_model_weights(architecture).IMAGENET1K_V1.transforms()
    return preset.crop_size[0], preset.resize_size[0], preset.interpolation


@pytest.mark.parametrize(
    ("workload", "architecture"),
    [
        ("resnet18-imagenet", "resnet18"),
        ("resnet50", "resnet50"),
        ("alexnet", "alexnet"),
        ("vgg16-imagenet", "vgg16"),
        ("inception-v3", "inception_v3"),
    ],
)
def test_photos_are_resized_and_cropped_as_the_weights_expect(plumb, tmp_path, workload, architecture):
    side, shorter, interpolation = published_transform(architecture)
    transform = transforms.Compose(
        [transforms.Resize(shorter, interpolation), transforms.CenterCrop(side), transforms.ToTensor()]
    )
    torch.manual_seed(1)
    photos = [transforms.ToPILImage()(torch.rand(3, *size)) for size in [(375, 500), (401, 233), (90, 90)]]
    for name, photo in zip(["train/a", "train/b", "test/a"], photos, strict=True):
        (tmp_path / "set" / name).mkdir(parents=True)
        photo.save(tmp_path / "set" / name / "0.bmp")
    plumb("data", "export", workload, "--data", tmp_path / "set", "--out", tmp_path / "out")
    normalize = transforms.Normalize(**json.loads((tmp_path / "out/workload.json").read_text())["normalize"])
    actual = torch.cat(
        [load_file(tmp_path / f"out/{part}.safetensors")["input"] for part in ["train", "test"]]
    )
    assert torch.equal(actual, torch.stack([normalize(transform(photo)) for photo in photos]))


def test_a_tied_weight_that_was_saved_under_one_name_loads(plumb, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
    model[1].weight = model[0].weight
    save_model(model, tmp_path / "weights")
    layers = [{"type": "linear", "features": 3}] * 2
    (tmp_path / "w.json").write_text(json.dumps({"input": [3], "layers": layers, "loss": "mse"}))
    save_file({"input": torch.eye(3)}, tmp_path / "batch")
    files = ["--weights", tmp_path / "weights", "--batch", tmp_path / "batch", "--out", tmp_path / "out"]
    plumb("step", tmp_path / "w.json", "--eval", *files)
    torch.testing.assert_close(load_file(tmp_path / "out")["output"], model(torch.eye(3)).detach())


def test_the_fine_tuning_example_changes_only_its_groups_and_pytorch_loads_it(plumb_binary, tmp_path):
    pretrained = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    subprocess.run([plumb_binary.with_name("fine_tune"), pretrained, tmp_path / "tuned"], check=True)
    before, after = load_file(pretrained), load_file(tmp_path / "tuned")
    torchvision.models.resnet18(num_classes=2).load_state_dict(after)
    changed = {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])}
    assert changed == {"layer4", "fc"}


def test_the_readme_shows_the_first_example_whole():
    assert (ROOT / "examples/first_cnn.cpp").read_text() in (ROOT / "README.md").read_text()
