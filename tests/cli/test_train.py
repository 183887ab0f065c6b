"""`plumb train`, and `plumb eval` on what it writes."""

import csv
import resource
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from cli import samples
from cli.samples import contents, result_of


@pytest.mark.parametrize("kernels", ["tuned", "library"])
@pytest.mark.parametrize(
    ("description", "write_set"),
    [
        (samples.MLP, samples.write_idx_set),
        (samples.CNN | {"augment": {"crop": 2, "flip": True}}, samples.write_cifar_set),
        (samples.GRU, samples.write_imdb_set),
    ],
    ids=["idx", "cifar", "imdb"],
)
def test_learns_and_eval_agrees(plumb, tmp_path, description, write_set, kernels):
    workload = samples.write_workload(tmp_path / "w.json", description)
    common = [workload, "--data", write_set(tmp_path / "data"), "--kernels", kernels]
    run = tmp_path / "runs" / "first"
    trained = plumb("train", *common, "--epochs", 6, "--out", run)
    result = result_of(run)
    assert result["test_accuracy"] >= 0.9
    assert result["train_loss"] < result["epochs"][0]["train_loss"] / 2

    scores = f"test loss {result['test_loss']:.4f}  test accuracy {result['test_accuracy']:.2%}"
    assert scores in trained.stdout.splitlines()[5]
    assert scores in plumb("eval", *common, "--weights", run / "model.safetensors").stdout


def test_result_and_checkpoint_describe_the_run(plumb, tmp_path, mlp, idx):
    run = tmp_path / "run"
    done = plumb("train", mlp, "--data", idx, "--out", run, "--steps", 13, "--seed", "010", "--threads", 1)
    result = result_of(run)
    expected = {
        "format_version": 1,
        "workload": "mlp",
        "seed": 10,
        "threads": 1,
        "steps": 13,
        "batch_size": 10,
    }
    assert {key: result[key] for key in expected} == expected
    assert [(epoch["epoch"], epoch["steps"]) for epoch in result["epochs"]] == [(1, 10), (2, 13)]
    assert result["seconds"] >= result["train_seconds"] > 0
    assert result["device"] in done.stderr

    assert sorted(contents(run)) == samples.RUN_FILES
    with safe_open(run / "model.safetensors", "np") as checkpoint:
        assert checkpoint.metadata() == {
            "format": "pt",
            "plumb_format_version": "1",
            "plumb_reading_version": "2",
            "plumb_classes": '["0","1","2"]',
            "plumb_pixels": '{"bytes":true,"divisor":255.0,"least":0.0,"most":1.0}',
        }
        assert checkpoint.get_tensor("hidden.weight").shape == (12, 16)
        assert checkpoint.get_tensor("norm.num_batches_tracked") == 13
        assert np.isfinite(checkpoint.get_tensor("norm.running_var")).all()


def test_the_seed_decides_every_byte(plumb, tmp_path, mlp, idx):
    def checkpoint(seed):
        plumb("train", mlp, "--data", idx, "--epochs", 2, "--seed", seed, "--out", tmp_path, "--overwrite")
        return (tmp_path / "model.safetensors").read_bytes()

    assert checkpoint(1) == checkpoint(1) != checkpoint(2)


def test_synthetic_data_skips_evaluation(plumb, tmp_path):
    plumb("train", "lstm-simple", "--data", "synthetic", "--steps", 9, "--batch-size", 2, "--out", tmp_path)
    result = result_of(tmp_path)
    assert (result["steps"], result["batch_size"], result["test_accuracy"]) == (9, 2, None)
    assert [epoch["steps"] for epoch in result["epochs"]] == [8, 9]


def test_a_diverging_run_fails_and_saves_nothing(fails, tmp_path):
    workload = samples.write_workload(
        tmp_path / "w.json", samples.LINEAR, loss="mse", optimizer={"type": "sgd", "lr": 1e10}
    )
    run = tmp_path / "run"
    fails(["train", workload, "--data", "synthetic", "--steps", 50, "--out", run], "loss", status=1)
    assert contents(run) == {}


def test_an_earlier_run_is_kept(plumb, fails, tmp_path, mlp):
    run = tmp_path / "run"
    command = ["train", mlp, "--data", "synthetic", "--out", run]
    plumb(*command)
    before = contents(run)
    fails([*command, "--seed", 1], run, "--overwrite")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    fails(
        [*command, "--seed", 1, "--overwrite"],
        "checkpoint.safetensors",
        "cannot write",
        status=1,
        preexec_fn=fill_the_disk,
    )
    assert contents(run) == before


def test_an_unusable_out_is_found_before_training(fails, tmp_path, mlp):
    command = ["train", mlp, "--data", "synthetic", "--out"]
    fails([*command, mlp], "--out", mlp)
    fails([*command, mlp / "run"], "--out", mlp)
    fails([*command, ""], "--out", "empty")
    (tmp_path / "run" / "result.json").mkdir(parents=True)
    fails([*command, tmp_path / "run", "--overwrite"], "result.json", "not a regular file")
    own_input = shutil.copy(mlp, tmp_path / "result.json")
    fails(["train", own_input, "--data", "synthetic", "--out", tmp_path, "--overwrite"], "would overwrite")


def test_bad_data_is_named(fails, tmp_path, mlp, idx):
    fails(["train", mlp, "--data", tmp_path / "absent"], "absent", "no such file or folder")
    fails(["train", "cnn-mnist", "--data", idx], "[1, 4, 4]", "[1, 28, 28]")
    fails(["train", "lstm-imdb", "--data", idx], "images", "token ids")
    labels = idx / "t10k-labels-idx1-ubyte"
    samples.write_idx(labels, np.full(31, 3, np.uint8))
    fails(["train", mlp, "--data", idx], labels, "label 3", "out of range")
    labels.write_bytes(labels.read_bytes()[:-1])
    fails(["train", mlp, "--data", idx], labels, "cut off")
    labels.unlink()
    fails(["train", mlp, "--data", idx], labels, "missing")


def test_predictions_are_those_of_the_weights(plumb, fails, tmp_path, idx):
    workload = samples.write_workload(tmp_path / "w.json", samples.LINEAR)
    weight = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    weights = tmp_path / "weights.safetensors"
    save_file({"head.weight": weight, "head.bias": np.zeros(3, np.float32)}, weights)
    command = ["eval", workload, "--weights", weights, "--data", idx, "--predictions"]
    done = plumb(*command, tmp_path / "p.csv")

    pixels, labels = samples.idx_samples(31)
    logits = pixels / 255 @ weight.T
    header, *rows = csv.reader((tmp_path / "p.csv").read_text().splitlines())
    assert header == ["sample", "label", "predicted", "logit_0", "logit_1", "logit_2"]
    expected = np.column_stack([np.arange(31), labels, logits.argmax(1), logits])
    np.testing.assert_allclose(np.array(rows, float), expected, atol=1e-5)
    assert f"test accuracy {np.mean(logits.argmax(1) == labels):.2%}" in done.stdout

    for own_input in [workload, weights, idx / "t10k-images-idx3-ubyte"]:
        fails([*command, own_input], "would overwrite", own_input)


def test_eval_keeps_to_the_saved_vocabulary(plumb, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.GRU)
    data = samples.write_imdb_set(tmp_path / "aclImdb")
    plumb("train", workload, "--data", data, "--epochs", 2, "--out", tmp_path)
    saved, bare = tmp_path / "model.safetensors", tmp_path / "bare.safetensors"
    save_file(load_file(saved), bare)

    def score(weights):
        return plumb("eval", workload, "--data", data, "--weights", weights)

    expected = score(saved).stdout
    rebuilt = score(bare)
    assert rebuilt.stdout == expected
    assert "no vocabulary" in rebuilt.stderr

    (data / "train/pos/extra.txt").write_text("shifts every id " * 500)
    assert score(saved).stdout == expected != score(bare).stdout
