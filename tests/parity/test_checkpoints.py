"""Checkpoints move between Plumb and ordinary PyTorch modules, which owe nothing to the harness's builder."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(16, 16, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(16)

    def forward(self, x):
        return x + self.norm(self.conv(x))


class TinyResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, padding=1)
        self.block = Block()
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        return self.head(self.block(self.stem(x)).relu().mean(dim=(2, 3)))


class TextClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(50, 12)
        self.lstm = nn.LSTM(12, 9, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(18)
        self.gru = nn.GRU(18, 7, batch_first=True)
        self.head = nn.Linear(7, 2)

    def forward(self, tokens):
        sequence, _ = self.lstm(self.words(tokens))
        _, last = self.gru(self.norm(sequence))
        return self.head(last[0])


def mnist_cnn():
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(1600, 10)),
    )


MODELS = {
    "by-position": (
        mnist_cnn,
        [1, 28, 28],
        [
            {"type": "conv2d", "channels": 32, "kernel": 3},
            {"type": "relu"},
            {"type": "max_pool2d", "kernel": 2},
            {"type": "conv2d", "channels": 64, "kernel": 3},
            {"type": "relu"},
            {"type": "max_pool2d", "kernel": 2},
            {"type": "flatten"},
            {"type": "linear", "features": 10},
        ],
    ),
    "residual": (
        TinyResNet,
        [3, 12, 10],
        [
            {"type": "conv2d", "name": "stem", "channels": 16, "kernel": 3, "padding": 1},
            {
                "type": "residual",
                "body": [
                    {
                        "type": "conv2d",
                        "name": "block.conv",
                        "channels": 16,
                        "kernel": 3,
                        "padding": 1,
                        "bias": False,
                    },
                    {"type": "batch_norm", "name": "block.norm"},
                ],
            },
            {"type": "relu"},
            {"type": "global_avg_pool"},
            {"type": "linear", "name": "head", "features": 10},
        ],
    ),
    "recurrent": (
        TextClassifier,
        [11],
        [
            {"type": "embedding", "name": "words", "vocabulary": 50, "features": 12},
            {"type": "lstm", "name": "lstm", "hidden": 9, "bidirectional": True, "output": "sequence"},
            {"type": "layer_norm", "name": "norm"},
            {"type": "gru", "name": "gru", "hidden": 7},
            {"type": "linear", "name": "head", "features": 2},
        ],
    ),
}


@pytest.fixture(params=MODELS)
def model(request):
    make_module, shape, layers = MODELS[request.param]
    torch.manual_seed(0)
    workload = {
        "name": request.param,
        "input": shape,
        "layers": layers,
        "loss": "cross_entropy",
        "optimizer": {"type": "adam", "lr": 0.01},
        "batch": 8,
    }
    x = torch.randint(50, (6, *shape)) if len(shape) == 1 else torch.rand(6, *shape)
    return SimpleNamespace(module=make_module(), workload=workload, x=x)


def assert_same_predictions(step, model, tensors):
    weights = {name: tensor.numpy() for name, tensor in tensors.items()}
    actual = step(model.workload, weights, {"input": model.x.numpy()}, "--eval")["output"]
    expected = model.module.eval()(model.x).detach().numpy()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def test_plumbs_checkpoint_loads_into_pytorch(plumb, step, kernels, model, tmp_path):
    path = tmp_path / "trained.json"
    path.write_text(json.dumps(model.workload))
    plumb("train", path, "--data", "synthetic", "--steps", 5, "--kernels", kernels, "--out", tmp_path / "run")

    checkpoint = load_file(tmp_path / "run/model.safetensors")
    model.module.load_state_dict(checkpoint, strict=True)
    # Even a strict load makes up a missing num_batches_tracked, and converts types.
    types = {name: tensor.dtype for name, tensor in model.module.state_dict().items()}
    assert {name: tensor.dtype for name, tensor in checkpoint.items()} == types
    assert all(count == 5 for name, count in checkpoint.items() if name.endswith("num_batches_tracked"))
    assert_same_predictions(step, model, checkpoint)


def test_pytorchs_checkpoint_loads_into_plumb(step, model):
    optimizer = torch.optim.Adam(model.module.parameters(), lr=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.module(model.x), torch.arange(len(model.x)) % 2).backward()
        optimizer.step()

    checkpoint = model.module.state_dict()
    assert_same_predictions(step, model, checkpoint)
    assert_same_predictions(step, model, {k: v for k, v in checkpoint.items() if "num_batches" not in k})
