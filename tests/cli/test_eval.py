"""What `plumb eval` says of classes: the likeliest few, and which are confused."""

import csv
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from cli import samples
from cli.terminal import on_terminal


@pytest.fixture
def classifier(tmp_path):
    """A model whose logits are its inputs, with a set that has labels and one that has none."""

    def make(classes, count=200):
        rng = np.random.default_rng(0)
        logits = rng.normal(100, 2, (count, classes)).astype(np.float32)
        labels = rng.integers(0, classes, count)
        np.savez(tmp_path / "known.npz", x_test=logits, y_test=labels)
        np.save(tmp_path / "new.npy", logits)
        layers = [samples.linear(classes, "head") | {"bias": False}]
        workload = samples.write_workload(
            tmp_path / "w.json", samples.workload("w", [classes], layers), batch=64
        )
        save_file({"head.weight": np.eye(classes, dtype=np.float32)}, tmp_path / "w.safetensors")
        command = ["eval", workload, "--weights", tmp_path / "w.safetensors", "--data"]
        powers = np.exp(logits.astype(float) - 100)
        return SimpleNamespace(
            labels=labels,
            ranked=np.argsort(-logits, axis=1, kind="stable"),
            probabilities=powers / powers.sum(axis=1, keepdims=True),
            known=[*command, tmp_path / "known.npz"],
            new=[*command, tmp_path / "new.npy"],
        )

    return make


@pytest.fixture
def shown(plumb_binary):
    return lambda *words: on_terminal([plumb_binary, *map(str, words)], 100, "stdout").splitlines()


def test_a_terminal_gets_the_likeliest_classes(classifier, shown):
    model = classifier(1000, count=3)
    for options, count in [([], 5), (["--top", 2], 2)]:
        for row, (line, ranked) in enumerate(zip(shown(*model.new, *options), model.ranked, strict=True)):
            likely = " ".join(f"{model.probabilities[row, c]:.1%} class {c}" for c in ranked[:count])
            assert line.split() == [str(row), *likely.split()]


def test_a_terminal_gets_names_and_no_escape_codes(classifier, shown):
    model = classifier(2, count=2)
    for line, ranked in zip(shown(*model.new, "--classes", "c\u009bat,\x1bdog"), model.ranked, strict=True):
        assert line.split()[2::2] == [["c?at", "?dog"][label] for label in ranked]


def test_top_adds_columns_to_what_is_piped(plumb, classifier):
    model = classifier(4)
    plain = list(csv.DictReader(plumb(*model.new).stdout.splitlines()))
    assert list(plain[0]) == ["sample", "predicted", "logit_0", "logit_1", "logit_2", "logit_3"]
    rows = list(csv.DictReader(plumb(*model.new, "--top", 2).stdout.splitlines()))
    assert [{key: row[key] for key in plain[0]} for row in rows] == plain
    assert len(rows[0]) == len(plain[0]) + 4
    for rank in range(2):
        labels = [int(row[f"top_{rank + 1}"]) for row in rows]
        assert labels == list(model.ranked[:, rank])
        given = [float(row[f"probability_{rank + 1}"]) for row in rows]
        np.testing.assert_allclose(given, model.probabilities[range(200), labels], rtol=1e-6)


def test_top_accuracy(plumb, classifier):
    model = classifier(6)
    (plain,) = plumb(*model.known).stdout.splitlines()
    expected = (model.ranked[:, :3] == model.labels[:, None]).any(axis=1).mean()
    assert plumb(*model.known, "--top", 3).stdout == f"{plain}  top-3 accuracy {expected:.2%}\n"
    assert "top-6 accuracy 100.00%" in plumb(*model.known, "--top", 50).stdout


def test_the_confusion_matrix_of_a_few_classes(plumb, classifier, shown, tmp_path):
    model = classifier(3)
    counts = np.zeros((3, 3), int)
    np.add.at(counts, (model.labels, model.ranked[:, 0]), 1)
    names = ["=1+1", 'a"b', "c;d"]
    command = [*model.known, "--classes", ",".join(names)]
    header, *rows = (line.split() for line in shown(*command)[2:])
    assert header[3:] == [*names, "recall"]
    assert rows == [
        [name, *map(str, row), f"{row[c] / row.sum():.1%}"]
        for c, (name, row) in enumerate(zip(names, counts, strict=True))
    ]

    plumb(*command, "--confusion", tmp_path / "c.csv")
    cells = ["'=1+1", *names[1:]]
    assert list(csv.reader((tmp_path / "c.csv").read_text().splitlines())) == [
        ["label/predicted", *cells],
        *([name, *map(str, row)] for name, row in zip(cells, counts, strict=True)),
    ]


def test_the_most_confused_pairs_of_many_classes(classifier, shown):
    model = classifier(20)
    mistakes = Counter(
        pair for pair in zip(model.labels, model.ranked[:, 0], strict=True) if pair[0] != pair[1]
    )
    expected = sorted(mistakes.items(), key=lambda item: (-item[1], item[0]))[:10]
    assert [line.split() for line in shown(*model.known)[4:]] == [
        f"{times} {times / sum(model.labels == label):.1%} {label} {predicted}".split()
        for (label, predicted), times in expected
    ]


def test_wrong_calls_lose_nothing(fails, classifier, tmp_path):
    model = classifier(3)
    file = tmp_path / "c.csv"
    fails([*model.new, "--confusion", file], "--confusion", "labels")
    fails([*model.new, "--top", 0], "--top")
    fails([*model.known, "--confusion", tmp_path / "known.npz"], "--confusion would overwrite")
    fails([*model.known, "--confusion", file, "--predictions", "c.csv"], "same file", cwd=tmp_path)
    layers = [samples.linear(3, "head") | {"bias": False}]
    samples.write_workload(tmp_path / "w.json", samples.workload("w", [3], layers), loss="mse")
    fails([*model.new, "--top", 2], "--top", "does not predict classes")
    assert not file.exists()


def test_weights_of_another_built_in_model_say_which(plumb, fails, tmp_path):
    data = tmp_path / "data.npz"
    x, y = np.zeros((12, 28, 28), np.uint8), np.arange(12)
    np.savez(data, x_train=x, y_train=y, x_test=x, y_test=y)
    plumb("train", "cnn-mnist", "--data", data, "--out", tmp_path / "run")
    weights = ["--weights", tmp_path / "run/model.safetensors"]
    for command in ["train", "eval"]:
        fails([command, "mlp-mnist", "--data", data, *weights], "; they fit the built-in cnn-mnist")

    tensors = load_file(weights[1])
    weights[1] = tmp_path / "bare.safetensors"
    save_file(tensors, weights[1])
    save_file({"input": np.zeros((2, 16), np.float32), "target": y[:2]}, tmp_path / "batch")
    mlp = samples.write_workload(tmp_path / "mlp.json", samples.MLP)
    step = ["step", mlp, *weights, "--batch", tmp_path / "batch", "--out", tmp_path / "out"]
    fails(step, "; they fit the built-in cnn-mnist, apart from its last layer")

    transposed = {name: np.ascontiguousarray(tensor.T) for name, tensor in tensors.items()}
    for other in [transposed, tensors | {"extra.weight": np.zeros(1, np.float32)}]:
        save_file(other, weights[1])
        assert "built-in" not in plumb(*step, check=False).stderr


def test_classes_that_were_saved_as_numbers_can_be_named(plumb, fails, classifier, tmp_path):
    model = classifier(3)
    weights = tmp_path / "w.safetensors"
    save_file(load_file(weights), weights, {"plumb_classes": '["0", "1", "2"]'})
    rows = csv.DictReader(plumb(*model.new, "--classes", "c,a,b").stdout.splitlines())
    assert [row["predicted"] for row in rows] == ["cab"[label] for label in model.ranked[:, 0]]
    for others in ("a,b", "1,0,2"):
        fails((*model.new, "--classes", others), "other classes")
