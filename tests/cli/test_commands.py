"""`plumb list`, `describe`, `bench` and `compare`, and wrong calls of any command."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from cli import samples


def test_list(plumb):
    rows = [line.split() for line in plumb("list").stdout.splitlines()[1:]]
    assert len(rows) == 20
    assert rows[0][:2] == ["cnn-mnist", "34,826"]


def test_describe(plumb):
    text = plumb("describe", "cnn-mnist").stdout
    assert re.search(r"conv2d .* \[32, 26, 26\] +320\n", text)
    assert re.search(r"parameters +34,826\n", text)
    flops = 2 * (26 * 26 * 32 * 9 + 11 * 11 * 64 * 32 * 9 + 1600 * 10)
    assert f"{flops / 1e6:.2f} MFLOP a sample" in text
    assert re.search(r"planned memory +[\d.]+ MiB", text)
    assert "float32[7, 10]" in plumb("describe", "cnn-mnist", "--plan", "--batch-size", 7).stdout


def test_described_json_is_the_same_workload(plumb, tmp_path):
    path = tmp_path / "copy.json"
    path.write_text(plumb("describe", "cnn-simple", "--json").stdout)
    assert plumb("describe", path).stdout == plumb("describe", "cnn-simple").stdout


def test_described_layers_have_their_defaults_names_and_shapes(plumb, tmp_path):
    pool = {"type": "max_pool2d", "kernel": [2, 1]}
    block = {"type": "residual", "body": [{"type": "batch_norm"}], "shortcut": [{"type": "relu"}]}
    layers = [pool, {"type": "concat", "name": "both", "branches": [[], [block]]}, {"type": "flatten"}]
    path = tmp_path / "w.json"
    path.write_text(json.dumps({"input": [2, 4, 3], "layers": layers, "loss": "mse"}))
    first, joined, last = json.loads(plumb("describe", path, "--layers").stdout)
    shapes = {"input_shape": [2, 4, 3], "output_shape": [2, 2, 3]}
    assert first == pool | {"name": "0", "stride": [2, 1], "padding": 0} | shapes
    ((inner,),) = joined["branches"][1:]
    names = [layer["name"] for layer in (joined, inner, *inner["body"], *inner["shortcut"], last)]
    assert names == [
        "both",
        "both.branches.1.0",
        "both.branches.1.0.body.0",
        "both.branches.1.0.shortcut.0",
        "2",
    ]
    assert (joined["output_shape"], last["output_shape"]) == ([4, 2, 3], [24])


def test_bench(plumb, mlp):
    command = ["bench", mlp, mlp, "--seconds", 0.01, "--threads", 1, "--batch-size", 4, "--profile"]
    report = json.loads(plumb(*command, "--json").stdout)
    assert (report["format_version"], report["threads"], len(report["results"])) == (1, 1, 2)
    result = report["results"][0]
    assert (result["workload"], result["batch_size"]) == ("mlp", 4)
    assert 0 < result["step_ms"]["low"] <= result["step_ms"]["median"] <= result["step_ms"]["high"]
    assert sum(kernel["flops"] for kernel in result["profile"]) == result["flops"] > 0

    text = plumb(*command).stdout
    assert all(
        kernel["node"] and kernel["kernel"] and kernel["layer"] in text for kernel in result["profile"]
    )
    assert text.splitlines()[-1].split()[:2] == ["mlp", "4"]


def test_a_profile_has_a_row_for_each_layer_and_phase(plumb, mlp):
    command = ["bench", mlp, "--seconds", 0.01, "--threads", 1, "--profile"]
    kernels = json.loads(plumb(*command, "--json").stdout)["results"][0]["profile"]
    flops = Counter()
    for kernel in kernels:
        flops[kernel["layer"], kernel["phase"]] += kernel["flops"]
    assert flops["hidden", "forward"] == flops["hidden", "backward"] == 2 * 10 * 16 * 12
    assert flops["head", "backward"] == 2 * flops["head", "forward"] > 0
    phases = {re.match(r"\w+", kernel["node"])[0]: kernel["phase"] for kernel in kernels}
    assert (phases["cross_entropy"], phases["update"]) == ("forward", "update")

    rows = re.findall(r"(\S+) +\S+% .*?(\(.+?\)|\S+) +(forward|backward|update) ", plumb(*command).stdout)
    assert sorted(
        (layer.replace("(optimizer)", "").replace("(no layer)", ""), phase) for _, layer, phase in rows
    ) == sorted(flops)
    times = [float(ms) for ms, *_ in rows]
    assert times == sorted(times, reverse=True)


@pytest.mark.parametrize(
    ("call", "parts"),
    [
        ("", ["no command", "train"]),
        ("fit", ["unknown command 'fit'", "train"]),
        ("describe", ["WORKLOAD"]),
        ("describe cnn-mnst", ["cnn-mnst"]),
        ("bench cnn-mnist absent.json", ["absent.json"]),
        ("train cnn-mnist", ["--data"]),
        ("train cnn-mnist --data synthetic --batch 4", ["--batch", "plumb train --help"]),
        ("train cnn-mnist --data synthetic --epochs 1 --steps 1", ["--epochs", "--steps"]),
        ("train cnn-mnist --data synthetic --epochs 0", ["--epochs is '0'"]),
        ("train cnn-mnist --data synthetic --steps 1.5", ["--steps is '1.5'", "whole number"]),
        ("train cnn-mnist --data synthetic --seed -1", ["--seed is '-1'"]),
        ("bench cnn-mnist --seconds nan", ["--seconds"]),
        ("bench cnn-mnist --threads 0", ["--threads"]),
        ("bench cnn-mnist --batch-size 0", ["--batch-size"]),
        ("bench cnn-mnist --device cuda:1", ["--device cuda:1", "no usable GPU"]),
        ("runner --device cuda", ["no usable GPU"]),
        ("bench cnn-mnist --device cuda:-1", ["unknown device 'cuda:-1'"]),
        ("bench cnn-mnist --device cuda:0x", ["unknown device 'cuda:0x'"]),
        ("bench cnn-mnist --device gpu", ["unknown device 'gpu'"]),
        ("bench cnn-mnist --precision half", ["unknown precision 'half'", "mixed-bf16"]),
        ("bench cnn-mnist --kernels fast", ["tuned or library"]),
    ],
)
def test_wrong_calls(fails, call, parts):
    fails(call.split(), *parts)


def test_wrong_workload_files(fails, tmp_path):
    path = tmp_path / "w.json"
    fails(["describe", samples.write_workload(path, samples.MLP, epochs=3)], path, "epochs")
    fails(["describe", samples.write_workload(path, samples.CNN, input=[3, 2, 2])], path, "conv2d")
    path.write_text(json.dumps(samples.MLP)[:-9])
    fails(["describe", path], path)


def test_help(plumb):
    assert "compare" in plumb("--help").stdout
    assert "--epochs" in plumb("train", "--help").stdout


@pytest.mark.parametrize("command", ["compare", "install", "report", "sweep"])
def test_the_harness_has_help(plumb, command):
    assert f"plumb {command}" in plumb(command, "--help", env={"PLUMB_PYTHON": sys.executable}).stdout


def fake_python(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('#!/bin/sh\nprintf "%s\\n" "$0" "$PYTHONPATH" "$@"\nexit 7\n')
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("command", ["compare", "install", "report", "sweep"])
def test_a_command_becomes_the_harness(plumb, plumb_binary, tmp_path, command):
    environment = {"PLUMB_PYTHON": fake_python(tmp_path / "python"), "PYTHONPATH": "mine"}
    done = plumb(command, "a b", "--help", check=False, env=environment)
    _, search_path, *arguments = done.stdout.splitlines()
    assert done.returncode == 7
    assert arguments == ["-m", "plumb_harness", command, "--plumb", str(plumb_binary), "a b", "--help"]
    harness, rest = search_path.split(":")
    assert (Path(harness) / "plumb_harness/__main__.py").is_file()
    assert rest == "mine"


def test_compare_finds_python(plumb, fails, tmp_path):
    environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}

    def chosen(*arguments):
        return plumb("compare", *arguments, check=False, env=environment).stdout.splitlines()[0]

    fails(["compare"], "'python3'", "--python", env=environment)
    assert fake_python(tmp_path / "bin/python3") == chosen()
    given = fake_python(tmp_path / "from option")
    assert given == chosen("--python", given) == chosen(f"--python={given}")
    assert fake_python(tmp_path / ".cache/plumb/env/bin/python") == chosen() == chosen("--python", given)
    environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    assert fake_python(tmp_path / "cache/plumb/env/bin/python") == chosen()
    environment["PLUMB_PYTHON"] = fake_python(tmp_path / "from environment")
    assert environment["PLUMB_PYTHON"] == chosen()
