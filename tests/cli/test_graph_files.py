"""Every command on a workload that names a graph file."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from cli import graphs


@pytest.fixture
def step(plumb, tmp_path):
    def run(workload, *options, batch=None):
        out = tmp_path / "out.safetensors"
        plumb(
            "step",
            workload,
            "--batch",
            batch or workload.parent / "batch.safetensors",
            "--out",
            out,
            *options,
        )
        return load_file(out)

    return run


def files_of(workload):
    return [load_file(workload.parent / f"{name}.safetensors") for name in ("model", "batch")]


def tagger_by_hand(workload):
    """The output, the loss and the gradients, with no dropout."""
    weights, batch = files_of(workload)
    table, factor = (
        weights["embed.weight"].astype(float),
        np.array([1, 0.5, 2, -1]) * batch["mask"][..., None],
    )
    hidden = table[batch["ids"]] * factor
    logits = hidden @ table.T + weights["head.bias"]
    chances = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    wanted = batch["labels"][..., None] == np.arange(7)
    slopes = (chances - wanted) * wanted.any(-1, keepdims=True) / wanted.sum()
    of_table = np.einsum("ntv,ntf->vf", slopes, hidden)
    np.add.at(of_table, batch["ids"], slopes @ table * factor)
    return logits, -np.log(chances[wanted]).mean(), of_table, slopes.sum((0, 1))


def test_a_step_gives_the_gradients_and_the_state_dict(step, tmp_path):
    groups = [{"parameters": ["head.bias"], "lr_scale": 0.1, "weight_decay": 0}]
    optimizer = {"type": "sgd", "lr": 0.5, "weight_decay": 0.25}
    workload = graphs.tagger(tmp_path / "m", random_ops=False, optimizer=optimizer, parameter_groups=groups)
    weights, _ = files_of(workload)
    logits, loss, of_table, of_bias = tagger_by_hand(workload)
    table = weights["embed.weight"] - 0.5 * (of_table + 0.25 * weights["embed.weight"])
    expected = {
        "output": logits,
        "loss": [loss],
        "grad.embed.weight": of_table,
        "grad.head.bias": of_bias,
        "embed.weight": table,
        "head.weight": table,
        "head.bias": weights["head.bias"] - 0.05 * of_bias,
        "unused.weight": weights["unused.weight"],
        "num_batches_tracked": 4,
    }
    found = step(workload)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-5, atol=1e-5, err_msg=name)


def test_freezing_one_name_of_a_tied_weight_freezes_it(step, tmp_path):
    workload = graphs.tagger(tmp_path / "m", freeze=["head.weight"])
    found = step(workload)
    assert [name for name in found if name.startswith("grad.")] == ["grad.head.bias"]
    assert_array_equal(found["embed.weight"], files_of(workload)[0]["embed.weight"])


def test_evaluation_needs_no_target_and_takes_the_general_names(step, tmp_path):
    workload = graphs.tagger(tmp_path / "m")
    _, batch = files_of(workload)
    save_file({"input": batch["ids"], "mask": batch["mask"].astype(bool)}, tmp_path / "batch")
    found = step(workload, "--eval", batch=tmp_path / "batch")
    assert_allclose(found["output"], tagger_by_hand(workload)[0], rtol=1e-5, atol=1e-5)


def test_draws_follow_the_seed_or_give_their_means(step, tmp_path):
    workload = graphs.autoencoder(tmp_path / "drawn")
    first, again, other = (step(workload, "--seed", seed)["output"] for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    x = files_of(workload)[1]["x"]
    found = step(graphs.autoencoder(tmp_path / "means", random_ops=False))
    assert_allclose(found["output"], 0.75 * x, rtol=1e-6)
    assert_allclose(found["loss"], [np.mean((0.25 * x) ** 2)], rtol=1e-5)


def test_describe_lists_the_modules_and_writes_a_workload_for_any_folder(plumb, tmp_path):
    workload = graphs.tagger(tmp_path / "m")
    lines = [line.split() for line in plumb("describe", workload).stdout.splitlines()]
    for row in ("input mask [5]", "embedding embed [5, 4] 28", "linear head [5, 7] 7", "parameters 37"):
        assert row.split() in lines
    assert "in head's gradient" in plumb("describe", workload, "--plan").stdout
    (tmp_path / "copy.json").write_text(
        plumb("describe", "workload.json", "--json", cwd=workload.parent).stdout
    )
    assert plumb("describe", tmp_path / "copy.json").stdout == plumb("describe", workload).stdout


@pytest.mark.parametrize("precision", ["fp32", "mixed-bf16", "mixed-fp16", "bf16"])
def test_training_on_the_example_batch_lowers_the_loss(plumb, tmp_path, precision):
    workload = graphs.tagger(tmp_path / "m", random_ops=False)
    options = ["--data", "synthetic", "--steps", 40, "--precision", precision, "--out", tmp_path / "run"]
    printed = plumb("train", workload, *options).stdout
    assert float(printed.split("train loss")[1].split()[0]) < tagger_by_hand(workload)[1] / 2
    with safe_open(tmp_path / "run/model.safetensors", "numpy") as saved:
        assert set(saved.keys()) == set(files_of(workload)[0])


def test_a_run_resumes_after_its_model_has_moved_but_not_after_it_has_changed(plumb, fails, tmp_path):
    def train(folder, steps, out, *options):
        return (
            "train",
            folder / "workload.json",
            "--data",
            "synthetic",
            "--steps",
            steps,
            "--out",
            out,
            *options,
        )

    first, moved = graphs.tagger(tmp_path / "m").parent, tmp_path / "moved"
    plumb(*train(first, 6, tmp_path / "whole"))
    plumb(*train(first, 3, tmp_path / "halves"))
    first.rename(moved)
    assert "resuming at step 3" in plumb(*train(moved, 6, tmp_path / "halves", "--resume")).stderr
    whole, halves = ((tmp_path / run / "model.safetensors").read_bytes() for run in ("whole", "halves"))
    assert whole == halves
    (moved / "graph.json").write_text((moved / "graph.json").read_text().replace("0.25", "0.5"))
    fails(train(moved, 9, tmp_path / "halves", "--resume"), "another run", "graph")


def test_no_command_writes_over_the_imported_files(fails, tmp_path):
    workload = graphs.classifier(tmp_path / "m")
    folder = workload.parent
    fails(
        ["train", workload, "--data", "synthetic", "--out", folder, "--overwrite"], "holds the imported model"
    )
    batch, weights = folder / "batch.safetensors", folder / "model.safetensors"
    fails(["step", workload, "--batch", batch, "--out", weights], "would overwrite")


def points(path, rows=14, features=4, classes=3):
    x = np.random.default_rng(1).standard_normal((rows, features), dtype=np.float32)
    y = np.arange(rows) % classes
    np.savez(path, x_train=x, y_train=y, x_test=x, y_test=y)
    return path


def test_it_is_trained_and_scored_on_data_but_never_adapted(plumb, fails, tmp_path):
    workload = graphs.classifier(tmp_path / "m")
    fewer = points(tmp_path / "fewer.npz", classes=2)
    plumb("train", workload, "--data", fewer, "--out", tmp_path / "run")
    assert load_file(tmp_path / "run/model.safetensors")["fc.weight"].shape == (3, 4)
    assert (
        "accuracy"
        in plumb("eval", workload, "--data", fewer, "--weights", tmp_path / "run/model.safetensors").stdout
    )

    data = np.load(points(tmp_path / "data.npz"))
    accuracy = np.mean(data["x_test"][:, :3].argmax(1) == data["y_test"])
    assert f"{100 * accuracy:.2f}%" in plumb("eval", workload, "--data", tmp_path / "data.npz").stdout

    train = ["train", workload, "--out", tmp_path / "other", "--data"]
    fails([*train, points(tmp_path / "more.npz", classes=5)], "5 classes", "model file")
    fails([*train, points(tmp_path / "wide.npz", features=6)], "[6]", "model file")


def test_rows_that_the_graph_does_not_take_are_refused_at_the_start(fails, tmp_path):
    workload = graphs.classifier(tmp_path / "m", rows=(6, 6))
    data = points(tmp_path / "data.npz")
    fails(
        ["train", workload, "--data", data, "--out", tmp_path / "run"],
        "last training batch has 2",
        "exactly 6",
    )
    assert not (tmp_path / "run").exists()
    fails(["describe", workload, "--batch-size", 5], "5 rows", "exactly 6")


def test_bench_times_it(plumb, tmp_path):
    workloads = graphs.tagger(tmp_path / "tagger"), graphs.autoencoder(tmp_path / "autoencoder")
    assert plumb("bench", *workloads, "--seconds", 0.01).stdout.count("small") == 2


def test_the_runner_updates_and_predicts(plumb, tmp_path):
    workload = graphs.tagger(tmp_path / "m", parameter_groups=[{"parameters": ["head.bias"], "lr_scale": 2}])
    weights, _ = files_of(workload)
    batch, start = (str(workload.parent / f"{name}.safetensors") for name in ("batch", "model"))
    save_file(
        {name: np.ones_like(weights[name]) for name in ("embed.weight", "head.bias")}, tmp_path / "slopes"
    )
    requests = [
        {"op": "load", "workload": str(workload), "weights": start, "batches": [batch]},
        {"op": "predict", "rows": 2, "out": str(tmp_path / "predicted")},
        {"op": "update", "gradients": [str(tmp_path / "slopes")], "out": str(tmp_path / "updated")},
        {"op": "time", "steps": 2},
        {"op": "infer", "rows": 1, "steps": 2, "wait_each": True},
        {"op": "initialize", "workload": str(workload), "seed": 0, "out": str(tmp_path / "first")},
        {"op": "hold", "train": batch, "test": batch, "rows": 3},
        {"op": "begin", "weights": str(tmp_path / "first"), "seed": 0},
        {"op": "evaluate"},
    ]
    printed = plumb("runner", input="".join(json.dumps(request) + "\n" for request in requests)).stdout
    replies = [json.loads(line) for line in printed.splitlines()]
    assert [reply for reply in replies if "error" in reply] == []

    logits, loss, *_ = tagger_by_hand(workload)
    assert_allclose(load_file(tmp_path / "predicted")["output"], logits[:2], rtol=1e-5, atol=1e-5)
    updated = load_file(tmp_path / "updated")
    for name, change in {"head.weight": 0.5, "head.bias": 1, "unused.weight": 0}.items():
        assert_allclose(updated[name], weights[name] - change, atol=1e-6)
    labels = load_file(batch)["labels"]
    accuracy = np.mean((logits.argmax(-1) == labels)[labels != -100])
    assert replies[-1] == pytest.approx({"loss": loss, "accuracy": accuracy}, rel=1e-5)
