"""The examples' pretrained models are trained by Plumb, and then predict the same in PyTorch."""

import csv
import json
import math
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

from plumb_harness.importer.model import import_model
from plumb_harness.importer.source import Source

pytestmark = pytest.mark.full

EXAMPLES = Path(__file__).parents[2] / "examples"


def loss_in(printed):
    return float(printed.split("test loss")[1].split()[0])


def fine_tune(plumb, binary, folder, example, size, data, steps):
    """Gives the model file's dict with the trained weights, the test loss, and Plumb's predictions."""
    file = folder / "smaller.py"
    file.write_text(
        f"import runpy\nbuild = lambda: runpy.run_path({str(EXAMPLES / example)!r})['build']({size})"
    )
    import_model(Source.parse(str(file)), folder / "model", binary)
    workload, weights = folder / "model/workload.json", folder / "run/model.safetensors"
    trained = plumb("train", workload, "--data", data, "--steps", steps, "--out", folder / "run")
    after = plumb(
        "eval", workload, "--data", data, "--weights", weights, "--predictions", folder / "p.csv"
    ).stdout
    print(trained.stderr, trained.stdout, after)
    given = runpy.run_path(str(file))["build"]()
    given["model"].eval().load_state_dict(load_file(weights), strict=True)
    return given, loss_in(after), list(csv.DictReader((folder / "p.csv").read_text().splitlines()))


def check_resnet(plumb, binary, folder, photos, steps):
    given, after, rows = fine_tune(plumb, binary, folder, "timm_resnet.py", 64, photos, steps)
    assert after < math.log(len({row["label"] for row in rows})) / 2
    config = timm.data.resolve_model_data_config(given["model"], {"img_size": 64})
    transform = timm.data.create_transform(**config)
    with torch.no_grad():
        expected = given["model"](
            torch.stack([transform(Image.open(photos / row["sample"])) for row in rows])
        )
    found = torch.tensor([[float(row[key]) for key in row if key.startswith("logit_")] for row in rows])
    print(f"logits differ by {(found - expected).abs().max():.2g}")
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


def check_gpt2(plumb, binary, folder, texts, steps):
    given, after, rows = fine_tune(plumb, binary, folder, "distilgpt2.py", 32, texts, steps)
    assert json.loads((folder / "model/workload.json").read_text())["token_labels"] == "same"
    assert after < loss_in(plumb("eval", folder / "model/workload.json", "--data", texts).stdout)
    ids = given["tokenizer"]((texts / "test.txt").read_text(), return_tensors="pt")["input_ids"][0]
    ids = ids[: len(ids) // 32 * 32].reshape(-1, 32)
    with torch.no_grad():
        output = given["model"](input_ids=ids, labels=ids)
    likeliest = output.logits.double().softmax(-1).flatten(0, 1).max(-1)
    found = torch.tensor([float(row["probability"]) for row in rows], dtype=torch.float64)
    difference = (found - likeliest.values).abs().max()
    print(f"PyTorch's loss is {output.loss:.4f}; probabilities differ by {difference:.2g}")
    assert after == pytest.approx(output.loss.item(), abs=1e-4)
    assert [int(row["predicted"]) for row in rows] == likeliest.indices.tolist()
    torch.testing.assert_close(found, likeliest.values, rtol=0, atol=1e-4)


def test_resnet_18_on_a_folder_of_photos(plumb, plumb_binary, tmp_path):
    draw = np.random.default_rng(0)
    for part, count in (("train", 32), ("test", 4)):
        for name, cells in {"across": (9, 1), "down": (1, 9), "spots": (9, 9)}.items():
            (tmp_path / "photos" / part / name).mkdir(parents=True)
            for number in range(count):
                image = Image.fromarray(draw.integers(256, size=(*cells, 3), dtype=np.uint8))
                image = image.resize(draw.integers(50, 150, size=2).tolist())
                image.save(tmp_path / "photos" / part / name / f"{number}.jpg")
    check_resnet(plumb, plumb_binary, tmp_path, tmp_path / "photos", steps=15)


def test_distilgpt2_on_text(plumb, plumb_binary, tmp_path):
    draw = random.Random(0)
    (tmp_path / "texts").mkdir()
    for part, count in (("train", 100), ("test", 20)):
        lines = (
            f"Café {draw.choice(['north', 'south'])} sold {draw.randint(2, 9)} cakes.\n" for _ in range(count)
        )
        (tmp_path / f"texts/{part}.txt").write_text("".join(lines))
    check_gpt2(plumb, plumb_binary, tmp_path, tmp_path / "texts", steps=6)
