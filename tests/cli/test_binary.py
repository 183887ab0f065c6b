"""Imported models whose loss is binary cross-entropy."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.numpy import save_file

from cli import graphs
from cli.graphs import node, stored

BINARY = {"name": "y", "shape": [], "probability": True, "output": "logit"}
WHOLE = BINARY | {"shape": [1], "limit": 2}
PIXELS = {"name": "y", "shape": [1, 2, 2], "probability": True}


@pytest.fixture
def model(tmp_path):
    """Its logit is the sum of its inputs."""

    def write(target, shape=(1,), **more):
        nodes = [
            node("cast", ["$x", "float32"], "%0"),
            node("reshape", ["%0", [{"rows": 1}, -1]], "%1"),
            node("linear", ["%1", "w"], "%logit"),
            node("sigmoid", ["%logit"], "%probability"),
            node("cast", ["$y", "float32"], "%2"),
            node("reshape", ["%2", [{"rows": 1}, -1]], "%3"),
            node("binary_cross_entropy_with_logits", ["%logit", "%3"], "%loss"),
        ]
        each = {"nodes": nodes, "output": "%" + target.get("output", "logit"), "loss": "%loss"}
        weight = np.ones([int(np.prod(size)) for size in (target["shape"], shape)], np.float32)
        inputs, tensors = [{"name": "x", "shape": shape} | more], [stored("parameter", weight.shape, "w")]
        graph = {"inputs": inputs, "target": target, "tensors": tensors, "train": each, "eval": each}
        return graphs.write(tmp_path / "m", graph, {"w": weight}, {})

    return write


def table(tmp_path, labels, values=None):
    rows = zip(np.arange(len(labels)) % 2 - 0.5 if values is None else values, labels, strict=True)
    (tmp_path / "t.csv").write_text("a,label\n" + "".join(f"{a},{label}\n" for a, label in rows))
    return tmp_path / "t.csv"


def arrays(tmp_path, **named):
    np.savez(tmp_path / "set.npz", **named)
    return tmp_path / "set.npz"


@pytest.mark.parametrize("target", [BINARY, WHOLE])
@pytest.mark.parametrize(
    ("labels", "given"), [(["No", "Yes"], []), (["1", "2"], []), (["ok", "bad"], ["--classes", "ok,bad"])]
)
def test_two_labels_of_a_table_are_0_and_1(model, export, tmp_path, target, labels, given):
    found = export(model(target), table(tmp_path, labels * 10), *given)
    assert found["data"]["classes"] == labels
    assert found["train"]["y"].shape == (16, *target["shape"])
    assert_array_equal(found["train"]["y"].ravel(), found["train"]["x"].ravel() > 0)


@pytest.mark.parametrize(
    ("target", "values"),
    [(BINARY, [0.25, 0.75]), ({"name": "y", "shape": [], "limit": 2**31 - 1}, [3, 10])],
)
def test_numbers_that_the_model_takes_are_kept(model, export, tmp_path, target, values):
    found = export(model(target), table(tmp_path, values * 10))
    assert_array_equal(found["train"]["y"], np.where(found["train"]["x"].ravel() > 0, *values[::-1]))
    assert "2147483647" not in str(found["data"]["notices"])


@pytest.mark.parametrize("target", [BINARY, WHOLE])
@pytest.mark.parametrize("kind", ["images", "texts"])
def test_two_folders_are_0_and_1(model, export, fails, tmp_path, target, kind):
    def add(name, label):
        (tmp_path / "set" / name).mkdir(parents=True)
        for number in range(5):
            file = tmp_path / "set" / name / str(number)
            if kind == "images":
                Image.new("L", (2, 2), 255 * label).save(file.with_suffix(".png"))
            else:
                file.with_suffix(".txt").write_text("good " * (1 + label))

    workload = model(target, [1, 2, 2]) if kind == "images" else model(target, [2], limit=9)
    add("cat", 0)
    add("dog", 1)
    found = export(workload, tmp_path / "set")
    assert found["data"]["classes"] == ["cat", "dog"]
    assert found["train"]["y"].dtype == (np.int64 if "limit" in target else np.float32)
    assert_array_equal(found["train"]["y"].ravel(), found["train"]["x"].reshape(8, -1).all(axis=1))
    add("fox", 1)
    fails(["train", workload, "--data", tmp_path / "set"], "3 classes", "only two")


@pytest.mark.parametrize("target", [BINARY, WHOLE, BINARY | {"output": "probability"}])
def test_one_output_is_scored_as_two_classes(plumb, model, tmp_path, target):
    x, y = np.float32([[-2], [-1], [0], [0.25], [3]]), np.float32([0, 1, 0, 1, 1])
    files = ["--predictions", tmp_path / "p.csv", "--confusion", tmp_path / "c.csv"]
    data = arrays(tmp_path, x=x, y=y)
    done = plumb("eval", model(target), "--data", data, "--classes", "No,Yes", "--top", 1, *files)
    assert "test accuracy 80.00%  top-1 accuracy 80.00%" in done.stdout
    assert "scores the imported weights" in done.stderr
    assert (tmp_path / "c.csv").read_text() == "label/predicted,No,Yes\nNo,2,0\nYes,1,2\n"
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["No", "Yes", "No", "Yes", "Yes"]
    assert [row["predicted"] for row in rows] == ["No", "No", "No", "Yes", "Yes"]
    yes = 1 / (1 + np.exp(-x.ravel()))
    assert_allclose([float(row["probability_of_Yes"]) for row in rows], yes, rtol=1e-5)
    assert_allclose([float(row["probability_1"]) for row in rows], np.maximum(yes, 1 - yes), rtol=1e-5)


def test_the_weights_keep_which_class_is_1(plumb, fails, model, tmp_path):
    workload, data = model(BINARY), table(tmp_path, ["ok", "bad"] * 10)
    trained = plumb("train", workload, "--data", data, "--classes", "ok,bad", "--out", tmp_path / "run")
    assert "test accuracy 100.00%" in trained.stdout
    command = ["eval", workload, "--data", table(tmp_path, ["bad"] * 4, [1, 2, 3, -1]), "--weights"]
    assert "test accuracy 75.00%" in plumb(*command, tmp_path / "run/model.safetensors").stdout
    fails([*command, tmp_path / "run"], "is a folder", tmp_path / "run/model.safetensors")


def test_a_table_of_other_values_is_refused(fails, model, tmp_path):
    command = ["train", model(BINARY), "--data"]
    fails([*command, table(tmp_path, [0, 1, 2] * 5)], "holds 2", "from 0 to 1")
    fails([*command, table(tmp_path, ["a", "b", "c"] * 5)], "3 classes")


def test_a_series_of_probabilities_is_not_scaled(export, fails, model, tmp_path):
    workload = model(BINARY, [2, 2])
    found = export(workload, table(tmp_path, [0, 1, 1] * 10), "--target", "label")
    assert set(found["train"]["y"]) == {0, 1}
    fails(["train", workload, "--data", table(tmp_path, [1, 2] * 15), "--target", "label"], "holds 2")


def test_arrays_and_batches_must_be_from_0_to_1(plumb, export, fails, model, tmp_path):
    workload = model(PIXELS, [1, 2, 2], probability=True)
    pixels = np.arange(200, 240, dtype=np.uint8).reshape(10, 1, 2, 2)
    command = ["train", workload, "--data"]
    fails([*command, arrays(tmp_path, x=pixels, y=pixels)], "ambiguous", "--target-scale 255")
    found = export(workload, tmp_path / "set.npz", "--target-scale", 255)["train"]
    assert_array_equal(found["y"], found["x"])
    fails([*command, arrays(tmp_path, x=pixels, y=np.float32(pixels))], "(y)", "holds 200", "from 0 to 1")
    fails([*command, arrays(tmp_path, x=np.float32(pixels), y=pixels > 9)], "(x)", "--pixel-scale")
    good = np.float32(pixels) / 255
    plumb(*command, arrays(tmp_path, x=pixels, y=pixels), "--target-scale", 255, "--out", tmp_path / "run")
    scoring = ["eval", workload, "--weights", tmp_path / "run/model.safetensors", "--data"]
    fails([*scoring, arrays(tmp_path, x=pixels, y=good)], "ambiguous", "--target-scale 1 or 255")
    for name in "xy":
        save_file({"x": good, "y": good} | {name: -good}, tmp_path / "batch")
        step = ["step", workload, "--batch", tmp_path / "batch", "--out", tmp_path / "out"]
        fails(step, f"'{name}' holds -0.78", "from 0 to 1")
