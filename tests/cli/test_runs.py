"""Validation, starting from saved weights, and a run's metrics and curves."""

import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import load_file

from cli import samples
from cli.samples import result_of


def test_patience_keeps_the_best_weights_by_the_validation_part_alone(plumb, fails, tmp_path, mlp, idx):
    # Noise can be learnt by heart, which makes the validation loss rise.
    rng = np.random.default_rng(0)
    samples.write_idx(idx / "train-labels-idx1-ubyte", rng.integers(0, 3, 101).astype(np.uint8))
    command = ["train", mlp, "--data", idx, "--validation", 0.3, "--out"]
    patient = ["--patience", 3, "--epochs", 100]
    assert "stopped early" in plumb(*command, tmp_path / "run", *patient).stdout
    result = result_of(tmp_path / "run")
    best = min(result["epochs"], key=lambda epoch: epoch["validation_loss"])
    assert (result["stopped_early"], result["weights_epoch"]) == (True, best["epoch"])
    assert len(result["epochs"]) == best["epoch"] + 3
    assert result["test_loss"] == best["test_loss"]
    assert "already finished" in plumb(*command, tmp_path / "run", *patient, "--resume").stderr

    plumb(*command, tmp_path / "short", "--epochs", best["epoch"])
    samples.write_idx(idx / "t10k-labels-idx1-ubyte", rng.integers(0, 3, 31).astype(np.uint8))
    plumb(*command, tmp_path / "other test part", *patient)
    assert len({file.read_bytes() for file in tmp_path.glob("*/model.safetensors")}) == 1

    fails(["train", mlp, "--data", idx, "--keep-best"], "--keep-best", "--validation")


def test_the_head_follows_the_classes_and_the_rest_starts_from_saved_weights(plumb, tmp_path, mlp, idx):
    plumb("train", mlp, "--data", idx, "--out", tmp_path / "three")
    start = tmp_path / "three" / "model.safetensors"
    before = load_file(start)
    still = samples.write_workload(tmp_path / "still.json", samples.MLP, optimizer={"type": "sgd", "lr": 0})
    plumb("train", still, "--data", idx, "--weights", start, "--out", tmp_path / "same")
    same = load_file(tmp_path / "same" / "model.safetensors")
    np.testing.assert_array_equal(same["head.weight"], before["head.weight"])

    for part, count in [("train", 101), ("t10k", 31)]:
        samples.write_idx(idx / f"{part}-labels-idx1-ubyte", np.arange(count, dtype=np.uint8) % 5)
    notices = plumb("train", still, "--data", idx, "--weights", start, "--out", tmp_path / "five").stderr
    assert "given 5 outputs" in notices
    assert 'layer "head" starts afresh' in notices
    five = tmp_path / "five" / "model.safetensors"
    assert load_file(five)["head.weight"].shape == (5, 12)
    np.testing.assert_array_equal(load_file(five)["hidden.weight"], before["hidden.weight"])
    scores = plumb("eval", mlp, "--data", idx, "--weights", five).stdout
    assert f"test loss {result_of(tmp_path / 'five')['test_loss']:.4f}" in scores


@pytest.mark.parametrize("epochs", [1, 3])
def test_metrics_and_curves_show_every_epoch(plumb, tmp_path, idx, epochs):
    name = "<b>R&D</b>"
    workload = samples.write_workload(tmp_path / "w.json", samples.MLP, name=name)
    plumb("train", workload, "--data", idx, "--validation", 0.2, "--epochs", epochs, "--out", tmp_path)
    rows = csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines())
    assert [{key: float(cell) for key, cell in row.items()} for row in rows] == [
        {key: value for key, value in epoch.items() if value is not None}
        for epoch in result_of(tmp_path)["epochs"]
    ]
    picture = ElementTree.parse(tmp_path / "curves.svg")
    assert name in [text.text for text in picture.iterfind(".//{*}text")]
    assert [len(line.get("points").split()) for line in picture.iterfind(".//{*}polyline")] == [epochs] * 5
