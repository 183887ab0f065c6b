"""--lr, --weight-decay and --freeze."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from cli import samples
from cli.samples import result_of


def test_the_options_do_what_the_file_would(plumb, tmp_path, mlp):
    optimizer = {"type": "adam", "lr": 0.005, "weight_decay": 0.25}
    edited = samples.write_workload(tmp_path / "edited.json", samples.MLP, optimizer=optimizer)
    batch = tmp_path / "batch.safetensors"
    save_file({"input": np.eye(3, 16, dtype=np.float32), "target": np.arange(3)}, batch)

    def results(name, *workload):
        plumb("train", *workload, "--data", "synthetic", "--out", tmp_path / name)
        plumb("step", *workload, "--batch", batch, "--out", tmp_path / name / "step")
        files = [(tmp_path / name / file).read_bytes() for file in ["model.safetensors", "step"]]
        return [*files, plumb("describe", *workload, "--json").stdout]

    given = results("given", mlp, "--lr", "5e-3", "--weight-decay", 0.25)
    assert given == results("edited", edited)
    assert not set(given) & set(results("plain", mlp))


def test_they_are_part_of_a_run(plumb, fails, tmp_path, mlp):
    command = ["train", mlp, "--data", "synthetic", "--out", tmp_path / "run", "--resume"]
    plumb(*command, "--lr", 0.5, "--weight-decay", 0.25)
    fails([*command, "--weight-decay", 0.25], "lr is 0.5, not 0.02")
    fails([*command, "--lr", 0.5, "--weight-decay", 0.125], "weight_decay is 0.25, not 0.125")
    assert "resuming at step 8" in plumb(*command, "--lr", 0.5, "--weight-decay", 0.25, "--epochs", 2).stderr


def test_frozen_parts_stay_as_they_were(plumb, fails, tmp_path, mlp):
    command = ["train", mlp, "--data", "synthetic", "--resume", "--weight-decay", 0.5, "--out"]
    plumb(*command, tmp_path / "start", "--lr", 0)
    plumb(*command, tmp_path / "run", "--freeze", "norm,hidden", "--freeze", "head.bias")
    start, end = (load_file(tmp_path / run / "model.safetensors") for run in ["start", "run"])
    assert [name for name in end if not np.array_equal(start[name], end[name])] == ["head.weight"]
    assert result_of(tmp_path / "run")["optimizer"]["freeze"] == ["head.bias", "hidden", "norm"]

    command += [tmp_path / "run", "--epochs", 2]
    fails([*command, "--freeze", "head.bias,hidden"], "freeze/2 is norm, not absent")
    assert "resuming at step 8" in plumb(*command, "--freeze", "hidden,head.bias,norm,norm").stderr


@pytest.mark.parametrize("call", ["describe --json", "bench", "train --data nowhere"])
def test_a_wrong_part_is_refused_at_once(fails, mlp, call):
    command = [*call.split(), mlp, "--freeze"]
    fails([*command, "hid"], '"hid"', "it has hidden, norm, head")
    fails([*command, "norm.running_mean"], "it has norm.weight, norm.bias")
    fails([*command, "hidden,norm,head"], "every parameter is frozen")
    fails([*command, ""], "--freeze")


def test_the_options_with_groups_and_parts_that_the_file_freezes(plumb, tmp_path):
    groups = [
        {"parameters": ["hidden"], "lr_scale": 0.5, "weight_decay": 0.125},
        {"parameters": ["norm"], "lr_scale": 1, "weight_decay": 0},
        {"parameters": ["head"], "lr_scale": 2},
    ]
    workload = samples.write_workload(
        tmp_path / "w.json", samples.MLP, parameter_groups=groups, freeze=["head.bias"]
    )
    options = ["--lr", 0.25, "--weight-decay", 0.5, "--freeze", "hidden"]
    plumb("train", workload, "--data", "synthetic", *options, "--out", tmp_path / "run")
    recorded = result_of(tmp_path / "run")["optimizer"]
    assert (recorded["lr"], recorded["weight_decay"], recorded["freeze"]) == (
        0.25,
        0.5,
        ["head.bias", "hidden"],
    )
    assert recorded["parameter_groups"] == [groups[0] | {"weight_decay": 0.5}, *groups[1:]]
    described = json.loads(plumb("describe", workload, "--json", *options).stdout)
    assert described["parameter_groups"] == recorded["parameter_groups"]


def test_the_result_records_the_optimiser(plumb, tmp_path):
    keys = {"optimizer": {"type": "sgd", "momentum": 0.9}, "schedule": {"type": "cosine"}, "clip_norm": 2}
    workload = samples.write_workload(tmp_path / "w.json", samples.MLP, **keys)
    plumb("train", workload, "--data", "synthetic", "--steps", 5, "--lr", 0.25, "--out", tmp_path / "run")
    assert result_of(tmp_path / "run")["optimizer"] == {
        "type": "sgd",
        "lr": 0.25,
        "momentum": 0.9,
        "dampening": 0,
        "weight_decay": 0,
        "nesterov": False,
        "maximize": False,
        "schedule": {"type": "cosine", "warmup_steps": 0, "total_steps": 5, "final_factor": 0},
        "clip_norm": 2,
        "parameter_groups": [],
        "freeze": [],
    }


@pytest.mark.parametrize("option", ["--lr", "--weight-decay"])
@pytest.mark.parametrize("value", ["-1", "nan", "0,1"])
def test_a_wrong_number_is_refused(fails, mlp, option, value):
    fails(["bench", mlp, option, value], option, value)
