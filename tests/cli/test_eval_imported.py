"""`plumb eval` on imported models: a class for each pixel or token, or no classes."""

import csv

import numpy as np
import pytest

from cli import graphs, samples
from cli.graphs import node, stored
from cli.terminal import on_terminal


def write(tmp_path, nodes, inputs, target, weight, batch):
    each = {"nodes": nodes, "output": "%out", "loss": "%loss"}
    tensors = [stored("parameter", weight.shape, "w")]
    graph = {"inputs": [inputs], "target": target, "tensors": tensors, "train": each, "eval": each}
    np.savez(tmp_path / "set.npz", **{f"{name}_test": values for name, values in batch.items()})
    return ["eval", graphs.write(tmp_path / "m", graph, {"w": weight}, batch), "--data", tmp_path / "set.npz"]


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def pixels(tmp_path):
    """Its output is [classes, height, width], all of one size, and holds log-probabilities."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((8, 3, 3, 3), dtype=np.float32), rng.choice([0, 1, 2, -100], (8, 3, 3))
    nodes = [
        node("mul", ["$x", "w"], "%0"),
        node("log_softmax", ["%0", 1], "%out"),
        node("cross_entropy", ["%out", "$y", [None, -100]], "%loss"),
    ]
    target = {"name": "y", "shape": [3, 3], "limit": 3, "ignored": -100}
    command = write(
        tmp_path, nodes, {"name": "x", "shape": [3, 3, 3]}, target, np.ones(1, "f"), {"x": x, "y": y}
    )
    return command, softmax(x.transpose(0, 2, 3, 1).reshape(8, 9, 3)), y.reshape(8, 9)


def tokens(tmp_path, shifted=False):
    """Its output is [tokens, classes], both of one size."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((5, 5), dtype=np.float32)
    x, y = rng.integers(5, size=(8, 5)), rng.choice([0, 1, 2, 3, 4, -100], (8, 5))
    nodes = [
        node("embedding", ["$x", "w"], "%out"),
        node("reshape", ["%out", [-1, 5]], "%0"),
        *([node("roll", ["$y", [-1], [1]], "%next")] if shifted else []),
        node("reshape", ["%next" if shifted else "$y", [-1]], "%1"),
        node("cross_entropy", ["%0", "%1", [None, -100]], "%loss"),
    ]
    target = {"name": "y", "shape": [5], "limit": 5, "ignored": -100}
    command = write(tmp_path, nodes, {"name": "x", "shape": [5], "limit": 5}, target, table, {"x": x, "y": y})
    return command, softmax(table[x]), y


def columns(file):
    header, *rows = csv.reader(file.read_text().splitlines())
    return dict(zip(header, np.array(rows).T, strict=True))


@pytest.mark.parametrize("model", [pixels, tokens])
def test_a_row_for_each_position(plumb, tmp_path, model):
    command, probabilities, labels = model(tmp_path)
    files = ["--predictions", tmp_path / "p.csv", "--confusion", tmp_path / "c.csv"]
    said = plumb(*command, *files, "--top", 2).stdout
    ranked = np.argsort(-probabilities).reshape(labels.size, -1)
    table = columns(tmp_path / "p.csv")
    assert list(table)[:6] == ["sample", "position", "label", "predicted", "probability", "top_1"]
    np.testing.assert_array_equal(
        np.array([table["sample"], table["position"]], int).T, list(np.ndindex(labels.shape))
    )
    assert list(table["label"]) == ["" if label < 0 else str(label) for label in labels.ravel()]
    np.testing.assert_array_equal(np.array([table["predicted"], table["top_2"]], int).T, ranked[:, :2])
    np.testing.assert_allclose(table["probability"].astype(float), probabilities.max(-1).ravel(), rtol=1e-5)

    ranked, labels = ranked[labels.ravel() >= 0], labels[labels >= 0]
    hits = ranked == labels[:, None]
    assert (
        f"test accuracy {hits[:, 0].mean():.2%}  top-2 accuracy {hits[:, :2].any(axis=1).mean():.2%}" in said
    )
    counts = np.zeros((ranked.shape[1],) * 2, int)
    np.add.at(counts, (ranked[:, 0], labels), 1)
    np.testing.assert_array_equal(np.array(list(columns(tmp_path / "c.csv").values())[1:], int), counts)


def test_a_terminal_gets_the_commonest_classes(plumb_binary, tmp_path):
    command, probabilities, _ = pixels(tmp_path)
    np.save(tmp_path / "new.npy", np.load(command[-1])["x_test"])
    _, *lines = on_terminal(
        [plumb_binary, *command[:-1], tmp_path / "new.npy", "--top", "1"], 100, "stdout"
    ).splitlines()
    counts = [np.bincount(sample.argmax(-1)) for sample in probabilities]
    assert [line.split()[1:] for line in lines] == [
        [f"{c.max() / 9:.1%}", "class", str(c.argmax())] for c in counts
    ]


def test_shifted_labels_are_not_set_beside_the_predictions(plumb, fails, tmp_path):
    command, probabilities, _ = tokens(tmp_path, shifted=True)
    assert plumb(*command, "--predictions", tmp_path / "p.csv").stdout.split()[:-1] == [
        "8",
        "samples",
        "test",
        "loss",
    ]
    table = columns(tmp_path / "p.csv")
    assert list(table) == ["sample", "position", "predicted", "probability"]
    np.testing.assert_array_equal(table["predicted"].astype(int), probabilities.argmax(-1).ravel())
    fails([*command, "--confusion", tmp_path / "c.csv"], "leave out --confusion")


@pytest.mark.parametrize("loss", ["mse", "mean"])
def test_only_a_squared_error_has_an_rmse(plumb, fails, tmp_path, loss):
    x, y = np.random.default_rng(0).standard_normal((2, 8, 2), dtype=np.float32)
    nodes = [node("mul", ["$x", "w"], "%out"), node("mse", ["%out", "$y"], "%loss")]
    if loss == "mean":
        nodes[1:] = [
            node("sub", ["%out", "$y"], "%0"),
            node("abs", ["%0"], "%1"),
            node("mean", ["%1", [0, 1], False], "%loss"),
        ]
    shapes = [{"name": name, "shape": [2]} for name in "xy"]
    command = write(tmp_path, nodes, *shapes, np.ones(1, "f"), {"x": x, "y": y})
    said = plumb(*command, "--predictions", tmp_path / "p.csv").stdout.split()
    expected = (
        [np.mean((x - y) ** 2), np.mean((x - y) ** 2) ** 0.5] if loss == "mse" else [np.abs(x - y).mean()]
    )
    assert [float(word) for word in said[4::3]] == pytest.approx(expected, abs=1e-4)
    assert list(columns(tmp_path / "p.csv")) == [
        "sample",
        "target_0",
        "target_1",
        "predicted_0",
        "predicted_1",
    ]
    fails([*command, "--top", 1], "does not predict classes")


def test_outputs_beyond_the_named_classes_go_by_number(plumb, tmp_path):
    nodes = [
        node("mean", ["$x", [2, 3], False], "%0"),
        node("linear", ["%0", "w"], "%out"),
        node("cross_entropy", ["%out", "$y"], "%loss"),
    ]
    # Red, green and blue go to classes 0, 1 and 4.
    weight = np.eye(5, dtype=np.float32)[:, [0, 1, 4]].copy()
    batch = {"x": np.zeros((2, 3, 4, 4), np.float32), "y": np.arange(2)}
    target = {"name": "y", "shape": [], "limit": 5}
    command = write(tmp_path, nodes, {"name": "x", "shape": [3, 4, 4]}, target, weight, batch)
    photos = samples.write_image_set(tmp_path / "photos", "abc", count=2)
    files = ["--confusion", tmp_path / "c.csv", "--predictions", tmp_path / "p.csv"]
    plumb(*command[:-1], photos, "--classes", "a,b,c", *files)
    assert list(columns(tmp_path / "p.csv")["predicted"]) == [*"aabb", "output 4", "output 4"]
    assert (tmp_path / "c.csv").read_text().splitlines() == [
        "label/predicted,a,b,c,output 4",
        "a,2,0,0,0",
        "b,0,2,0,0",
        "c,0,0,0,2",
        "output 4,0,0,0,0",
    ]


def test_a_model_with_no_target_is_scored(plumb, tmp_path):
    np.save(tmp_path / "x.npy", np.full((8, 4), 2, np.float32))
    workload = graphs.autoencoder(tmp_path / "m", random_ops=False)
    assert plumb("eval", workload, "--data", tmp_path / "x.npy").stdout == "8 samples  test loss 0.2500\n"


def test_a_label_with_no_output_is_never_among_the_top(plumb, tmp_path):
    nodes = [node("mul", ["$x", "w"], "%out"), node("mse", ["%out", "$x"], "%loss")]
    batch = {"x": np.float32([[1, 2], [-1, -2]]), "y": np.array([0, 2])}
    target = {"name": "y", "shape": [], "limit": 3}
    command = write(tmp_path, nodes, {"name": "x", "shape": [2]}, target, np.ones(1, "f"), batch)
    assert "top-2 accuracy 50.00%" in plumb(*command, "--top", 2).stdout
