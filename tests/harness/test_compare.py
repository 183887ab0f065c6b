"""Whole comparisons that go well, and calls that are refused."""

import html
import json
import os
import statistics
import sys

import pytest

from plumb_harness.compare.binary import describe
from plumb_harness.compare.inputs import Inputs
from plumb_harness.compare.options import parse
from plumb_harness.compare.plan import open_plan
from plumb_harness.errors import UnavailableError, UsageError
from plumb_harness.results import MEASURES


@pytest.fixture
def plan_of(harness, monkeypatch):
    """What a call would do, with no process of the harness's own."""
    monkeypatch.chdir(harness.folder)

    def plan_of(*arguments):
        with open_plan(parse(["--plumb", str(harness.binary), *arguments])) as plan:
            return plan

    return plan_of


def test_every_setting_is_checked_measured_and_reported(plumb, harness):
    options = ["--with", "plumb,plumb-library,torch", "--python", sys.executable, *harness.usual_options]
    options += ["--measure", "step,inference,latency"]
    done = plumb("compare", "tiny.json", *options, cwd=harness.folder, env=harness.environment)

    assert harness.results("stack", "setting", "status", "checked", "complete") == [
        ("plumb", "tuned", "ok", True, True),
        ("plumb-library", "default", "ok", True, True),
        ("torch", "default", "ok", True, True),
        ("torch", "tuned", "ok", True, True),
    ]
    for result in harness.results():
        assert (result["workload"], result["precision"], result["batch"]) == ("tiny", "fp32", 4)
        assert result["samples"].keys() == MEASURES.keys() - {"peak_device_bytes"}
        (windows,) = result["samples"]["step_ms"]
        step = result["step_ms"]
        assert len(windows) == 2
        assert step == {"median": pytest.approx(statistics.median(windows)), "low": None, "high": None}
        assert result["ceiling_share"] > 0
        assert result["stack"].partition("-")[0] in result["versions"]

    (run,) = harness.document()["runs"]
    assert run["command"].startswith("plumb compare tiny.json --with ")
    assert "--plumb" not in run["command"]
    assert run["hardware"]["processor"]
    assert str(harness.folder / "out/report.html") in done.stdout
    assert "torch" in harness.page()
    assert not harness.litter()


def test_a_cached_reference_needs_no_pytorch_and_the_gate_alone_writes_nothing(harness):
    arguments = ("tiny.json", "--with", "plumb", "--gate-only")
    harness.run(*arguments)
    harness.hide("torch")
    done = harness.run(*arguments)
    assert (done.returncode, done.stdout.split(": ")[1]) == (0, "plumb (tuned) passed\n")
    assert not (harness.folder / "out").exists()

    harness.write_workload(optimizer={"type": "adam", "lr": 0.0123})
    assert "the gate needs PyTorch" in harness.run(*arguments).stderr


def test_without_pytorch_the_rest_is_timed_and_said_to_be_unchecked(torchless):
    done = torchless.run("tiny.json", "--with", "plumb,torch")
    assert done.returncode == 0
    assert torchless.results("status", "checked") == [("ok", False), *[("unavailable", False)] * 2]
    assert "lacks the module torch" in torchless.results()[1]["reason"]
    assert "nothing is checked" in done.stderr


def test_an_emulated_precision_is_checked_and_marked_and_has_no_ceiling(harness):
    harness.run("tiny.json", "--with", "plumb", "--precision", "mixed-fp16")
    assert harness.results("status", "checked", "emulated", "ceiling_share") == [("ok", True, True, None)]


def test_bf16_has_a_ceiling_where_the_processor_has_its_products(harness, has_bf16):
    harness.run("tiny.json", "--with", "plumb", "--precision", "mixed-bf16")
    ((status, checked, emulated, share),) = harness.results("status", "checked", "emulated", "ceiling_share")
    assert (status, checked, emulated, share is None) == ("ok", True, not has_bf16, not has_bf16)


@pytest.mark.all_cores
def test_a_grid_has_every_cell(torchless):
    threads = sorted({1, min(2, len(os.sched_getaffinity(0)))})
    options = ["--kernels", "library", "--batch-size", "3,5", "--threads", ",".join(map(str, threads))]
    assert torchless.run("tiny.json", *options, "--with", "plumb", "--processes", "2").returncode == 0
    assert torchless.results("stack", "batch", "threads") == [
        ("plumb-library", batch, count) for batch in (3, 5) for count in threads
    ]
    assert all(len(samples["step_ms"]) == 2 for (samples,) in torchless.results("samples"))


def test_a_batch_that_nothing_can_train_on_spoils_only_its_cell(torchless):
    torchless.write_workload(input=[5], layers=[{"type": "linear", "features": 3}, {"type": "batch_norm"}])
    assert torchless.run("tiny.json", "--with", "plumb", "--batch-size", "1,999999999,2").returncode == 0
    single, huge, sound = torchless.results()
    assert [result["status"] for result in (single, huge, sound)] == ["unavailable", "unavailable", "ok"]
    assert "more than one value a channel" in single["reason"]
    assert "GiB" in huge["reason"]


def test_the_free_memory_is_what_the_binary_finds(plumb_binary, tmp_path):
    confined = tmp_path / "plumb"
    confined.write_text(f'#!/bin/sh\n[ "$1" = free-memory ] && echo 1000 || exec "{plumb_binary}" "$@"\n')
    confined.chmod(0o755)
    with pytest.raises(UnavailableError, match="not free"):
        Inputs(confined, describe(plumb_binary, "mlp-mnist"), tmp_path)


def test_a_device_that_no_stack_has_is_a_failure_with_reasons(torchless):
    done = torchless.run("tiny.json", "--with", "plumb,torch", "--device", "tpu")
    assert done.returncode == 1
    assert torchless.results("status") == [("unavailable",)] * 3
    assert "not on tpu" in torchless.results()[0]["reason"]


@pytest.mark.all_cores
def test_the_thread_count_follows_cpu_affinity(torchless):
    torchless.usual_options = ["--processes", "1", "--window", "0.002", "--out", "out"]
    one_core = [max(os.sched_getaffinity(0))]
    torchless.run("tiny.json", "--with", "plumb", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert torchless.results("status", "threads") == [("ok", 1)]


def test_a_users_stack_has_its_variants_tried(harness):
    tuned = [
        {"name": "greedy", "options": {"refuse": True}},
        {"name": "mint", "environment": {"FLAVOUR": "mint"}},
    ]
    mine = harness.plant("none", name="mine", default=[{"name": "usual"}], tuned=tuned)
    absent = harness.write("absent.json", {"command": ["{folder}/runner"]})
    assert harness.run("tiny.json", "--with", f"{mine},{absent}").returncode == 0

    usual, best, missing = harness.results()
    assert (usual["stack"], usual["checked"], usual["versions"]["flavour"]) == ("mine", True, "plain")
    assert (best["variant"], best["checked"], best["versions"]["flavour"]) == ("mint", True, "mint")
    assert "out of memory" in best["trial"]["greedy"]
    assert missing["status"] == "unavailable"
    assert str(harness.folder / "runner") in missing["reason"]


def test_names_stay_text(torchless):
    name = "<script>alert(1)</script> [bold] :smile: {{7*7}} ../x"
    torchless.write_workload(name=name)
    done = torchless.run("tiny.json", "--with", "plumb")
    assert done.returncode == 0
    assert name in done.stdout
    assert html.escape(name) in torchless.page()
    assert "<script>alert" not in torchless.page()


@pytest.mark.parametrize(("study", "cells"), [("end-to-end", 3), ("framework-matters", 30)])
def test_a_shipped_study_makes_a_grid(plan_of, study, cells):
    plan = plan_of("--study", study)
    assert len(list(plan.cells(""))) == cells
    assert "plumb" in [stack.name for stack in plan.stacks]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_study_finds_its_files_beside_it_and_gives_way_to_the_command_line(harness, plan_of, encoding):
    folder = harness.folder / "études, 1"
    folder.mkdir()
    (harness.folder / "tiny.json").rename(folder / "tiny.json")
    study = {
        "workloads": ["tiny.json"],
        "stacks": ["plumb", "mine.json"],
        "batch_sizes": [2, 3],
        "windows": 7,
    }
    for name, document in {"study": study | {"threads": 1, "window": 9}, "mine": {"command": ["é"]}}.items():
        text = json.dumps(document, indent=2, ensure_ascii=False)
        (folder / f"{name}.json").write_text(text, encoding, newline="\r\n")

    plan = plan_of("--study", str(folder / "study.json"), "--window", "2")
    assert [cell[1:] for cell, _ in plan.cells("")] == [("tiny", "fp32", 2, 1), ("tiny", "fp32", 3, 1)]
    assert (plan.stacks[1].name, plan.stacks[1].command) == ("mine", ("é",))
    assert (plan.rules.windows, plan.rules.window_seconds) == (7, 2)


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--study", "", "not valid JSON"),
        ("--study", "[]", "must hold a JSON object"),
        ("--study", "{}", "'workloads' must be a list"),
        ("--study", '{"workloads": ["vgg16"], "stack": []}', "unknown key 'stack'"),
        ("--study", '{"workloads": ["vgg16"], "stacks": []}', "'stacks' must not be empty"),
        ("--study", '{"workloads": ["vgg16"], "stacks": ["caffe"]}', "'stacks': there is no 'caffe'"),
        ("--study", '{"workloads": ["vgg16"], "threads": [1, null]}', "'threads'"),
        ("--study", '{"workloads": ["vgg16"], "windows": [1, 2]}', "'windows'"),
        ("--with", '{"command": ["a"], "command": ["b"]}', "'command' is repeated"),
        ("--with", '{"command": "python3 runner.py"}', "'command' must be a list"),
        ("--with", r'{"command": ["a\u0000"]}', "'command' must be a list"),
        ("--with", '{"command": ["a"], "name": "torch"}', "not a built-in stack's"),
        ("--with", '{"command": ["a"], "tuned": []}', "'tuned' must be a list"),
        ("--with", '{"command": ["a"], "tuned": [{"name": "x"}, {"name": "x"}]}', "the same name"),
        ("--with", '{"command": ["a"], "tuned": [{"name": "x", "environment": {"N": 1}}]}', "'environment'"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(harness, plan_of, option, text, cause):
    (harness.folder / "bad.json").write_text(text)
    with pytest.raises(UsageError, match=rf"^bad\.json.*{cause}"):
        plan_of(option, "bad.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--device gpu", "cuda:N"),
        ("--device cuda:999", "GPU"),
        ("--precision fp8", "mixed-bf16"),
        ("--with plumb,caffe", "'caffe'"),
        ("--threads 0", "--threads"),
        ("--threads 1,99999", "cores"),
        ("--window nan", "--window"),
        ("--window 100", "--timeout of 800"),
        ("--study absent", "framework-matters"),
        ("--colour", "--colour"),
        ("absent.json", "absent.json"),
        ("tiny.json tiny.json", "'tiny'"),
    ],
)
def test_a_wrong_call_is_refused(plan_of, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        plan_of(*arguments.split())


def test_the_frameworks_may_have_a_gpu_that_plumb_cannot_use(plan_of):
    assert plan_of("--with", "torch", "--device", "cuda:999").device == "cuda:999"


@pytest.mark.parametrize(
    ("hidden", "arguments", "cause"),
    [("torch", ["--out", "tiny.json"], "tiny.json"), ("jinja2", [], "jinja2")],
)
def test_a_refusal_is_one_message(harness, hidden, arguments, cause):
    harness.hide(hidden)
    done = harness.run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    (message,) = done.stderr.splitlines()
    assert cause in message


def test_python_files_in_the_working_folder_are_not_imported(harness):
    for module in ("argparse", "numpy", "torch"):
        (harness.folder / f"{module}.py").write_text("raise SystemExit('the wrong module')")
    done = harness.run("tiny.json", "--with", "torch", "--settings", "default", "--gate-only")
    assert (done.returncode, done.stdout.split()[-1]) == (0, "passed"), done.stderr


@pytest.mark.full
@pytest.mark.parametrize(
    "workload", ["alexnet", "vgg16-imagenet", "resnet18-imagenet", "resnet50", "inception-v3"]
)
def test_the_imagenet_models_pass_the_gate(harness, workload):
    options = ["--with", "plumb", "--gate-only", "--batch-size", "2", "--python", sys.executable]
    assert "plumb (tuned) passed" in harness.run(workload, *options).stdout
