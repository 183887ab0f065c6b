"""What `plumb train --resume` goes on with, what it refuses, and what a failed run leaves."""

import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from cli import samples
from cli.samples import contents, result_of

VERSION_1 = Path(__file__).parent / "checkpoint-v1"


def weights(run):
    return (run / "model.safetensors").read_bytes()


@pytest.mark.parametrize("precision", ["fp32", "mixed-fp16", "bf16"])
def test_a_finished_run_stays_as_it_is_or_goes_further(plumb, tmp_path, mlp, idx, precision):
    command = [
        "train",
        mlp,
        "--data",
        idx,
        "--precision",
        precision,
        "--validation",
        0.2,
        "--keep-best",
        "--resume",
    ]
    run, whole = tmp_path / "run", tmp_path / "whole"
    assert "starts afresh" in plumb(*command, "--out", run, "--steps", 13).stderr
    before = contents(run)
    assert "already finished" in plumb(*command, "--out", run, "--steps", 13).stderr
    assert contents(run) == before

    assert "resuming at step 13 of 24" in plumb(*command, "--out", run, "--epochs", 3).stderr
    plumb(*command, "--out", whole, "--epochs", 3)
    assert weights(run) == weights(whole)
    losses = [[epoch["train_loss"] for epoch in result_of(folder)["epochs"]] for folder in (run, whole)]
    assert losses[0] == losses[1]


def test_another_run_is_refused_and_named(plumb, fails, tmp_path, mlp, idx):
    run = tmp_path / "run"

    def command(*options, workload=mlp, epochs=2):
        return ["train", workload, "--data", idx, "--out", run, "--resume", "--epochs", epochs, *options]

    plumb(*command("--threads", 1))
    before = contents(run)
    fails(command("--seed", 5), run, "seed is 0, not 5", "--overwrite")
    fails(command("--batch-size", 5), "batch size is 10, not 5")
    fails(command("--precision", "bf16"), "precision is fp32, not bf16")
    fails(command("--validation", 0.2), "training samples is 101, not 81")
    fails(command("--weights", run / "model.safetensors"), "--weights is none")
    fails(command(epochs=1), "at step 20, past the 10")
    layers = [samples.linear(13, "hidden"), *samples.MLP["layers"][1:]]
    wider = samples.write_workload(tmp_path / "wider.json", samples.MLP, layers=layers)
    fails(command(workload=wider), "/layers/0/features is 12, not 13")
    images = idx / "train-images-idx3-ubyte"
    original = images.read_bytes()
    images.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
    fails(command(), "data set")
    images.write_bytes(original)
    assert contents(run) == before

    renamed = samples.write_workload(tmp_path / "renamed.json", samples.MLP, name="renamed")
    assert "bits may differ" in plumb(*command("--threads", 2, workload=renamed, epochs=3)).stderr
    assert "starts afresh" in plumb(*command("--seed", 5, "--overwrite")).stderr
    assert result_of(run)["seed"] == 5


def test_a_schedule_laid_out_for_the_run_cannot_be_stretched(plumb, fails, tmp_path):
    workload = samples.write_workload(tmp_path / "w.json", samples.MLP, schedule={"type": "cosine"})
    command = ["train", workload, "--data", "synthetic", "--out", tmp_path / "run", "--resume", "--steps"]
    plumb(*command, 5)
    fails([*command, 6], "schedule", "5 steps, not 6")


def test_a_damaged_or_missing_checkpoint_costs_no_other_file(plumb, fails, tmp_path, mlp):
    run = tmp_path / "run"
    command = ["train", mlp, "--data", "synthetic", "--out", run, "--resume"]
    plumb(*command)
    before = weights(run)
    checkpoint = run / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    fails(command, checkpoint, "cut off")
    checkpoint.unlink()
    fails(command, run, "no checkpoint", "--overwrite")
    assert weights(run) == before


def test_a_full_disk_leaves_the_checkpoint_and_only_our_leftovers_are_cleared(plumb, fails, tmp_path, mlp):
    run = tmp_path / "run"
    command = ["train", mlp, "--data", "synthetic", "--out", run, "--resume", "--epochs"]
    plumb(*command, 1)
    (run / "metrics.csv.mine.tmp").write_text("the user's")
    before = contents(run)
    (run / "checkpoint.safetensors.123.tmp").write_text("half")

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    fails([*command, 2], "checkpoint.safetensors", "cannot write", status=1, preexec_fn=fill_the_disk)
    assert contents(run) == before


def test_a_diverged_run_leaves_a_checkpoint_to_start_from(plumb, fails, tmp_path):
    def command(lr, out):
        optimizer = {"type": "sgd", "lr": lr}
        workload = samples.write_workload(
            tmp_path / "w.json", samples.LINEAR, loss="mse", optimizer=optimizer
        )
        return ["train", workload, "--data", "synthetic", "--out", tmp_path / out]

    fails([*command(10, "run"), "--epochs", 50], "non-finite", status=1)
    assert sorted(contents(tmp_path / "run")) == ["checkpoint.safetensors", "curves.svg", "metrics.csv"]
    checkpoint = tmp_path / "run" / "checkpoint.safetensors"
    saved = load_file(checkpoint)
    assert all(np.isfinite(values).all() for values in saved.values())

    plumb(*command(0, "next"), "--weights", checkpoint)
    kept = load_file(tmp_path / "next" / "model.safetensors")
    np.testing.assert_array_equal(kept["head.weight"], saved["model.head.weight"])


def test_a_checkpoint_of_version_1_still_resumes(plumb, tmp_path):
    """This command wrote the fixture, with --steps 11. It stands for users' files: never write it again."""
    command = [
        "train",
        VERSION_1 / "workload.json",
        "--data",
        "synthetic",
        "--steps",
        20,
        "--resume",
        "--out",
    ]
    run = shutil.copytree(VERSION_1, tmp_path / "run")
    assert "resuming at step 11 of 20" in plumb(*command, run).stderr
    plumb(*command, tmp_path / "whole")
    resumed = load_file(run / "model.safetensors")
    # It was written on another processor.
    for name, expected in load_file(tmp_path / "whole" / "model.safetensors").items():
        np.testing.assert_allclose(resumed[name], expected, atol=1e-4, err_msg=name)
    assert [epoch["steps"] for epoch in result_of(run)["epochs"]] == [8, 16, 20]
