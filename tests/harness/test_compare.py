"""Whole comparisons that go well, and calls that are refused."""

import html
import os
import statistics
import sys

import pytest


def test_every_stack_is_checked_timed_and_reported(plumb, harness):
    done = plumb("compare", "tiny.json", "--python", sys.executable, *harness.BRIEFLY, cwd=harness.folder)

    document = harness.document()
    assert [(r["stack"], r["setting"], r["status"], r["checked"]) for r in document["results"]] == [
        ("plumb", "tuned", "ok", True),
        ("plumb-library", "default", "ok", True),
        ("torch", "default", "ok", True),
        ("torch", "tuned", "ok", True),
    ]
    for result in document["results"]:
        samples = result["samples_ms"]
        assert (result["workload"], result["precision"], result["batch"], len(samples)) == (
            "tiny",
            "fp32",
            4,
            2,
        )
        assert result["step_ms"] == {
            "median": statistics.median(samples),
            "low": min(samples),
            "high": max(samples),
        }
    assert "channels-last, fused optimiser" in document["results"][3]["description"]
    assert document["version"] == 1
    assert document["command"].startswith("plumb compare ")
    assert "--plumb" not in document["command"]
    assert {"plumb", "torch"} <= document["versions"].keys()
    assert document["hardware"]["processor"]

    assert str(harness.folder / "out/report.html") in done.stdout
    for report in (done.stdout, harness.page()):
        assert "matched PyTorch in float64" in report
    assert "http" not in harness.page()


@pytest.mark.parametrize(
    "precision",
    ["mixed-fp16", *(pytest.param(p, marks=pytest.mark.full) for p in ("tf32", "mixed-bf16", "bf16"))],
)
def test_an_emulated_precision_is_checked_and_marked_and_gets_no_headline(harness, precision):
    done = harness.run("tiny.json", "--with", "plumb,torch", "--precision", precision)
    assert [(r["precision"], r["status"], r["checked"], r["emulated"]) for r in harness.results()] == [
        (precision, "ok", True, emulated) for emulated in (True, False, False)
    ], done.stdout
    for report in (done.stdout, harness.page()):
        assert f"Plumb only emulates {precision}" in report
        assert "emulated" in report
        assert "as fast as" not in report


@pytest.mark.full
@pytest.mark.parametrize("workload", ["vgg16", "cnn-complex", "mlp-simple", "lstm-simple", "gru-imdb"])
def test_real_workloads_pass_the_gate(harness, workload):
    done = harness.run(workload, "--batch-size", "4")
    assert [(result["status"], result["checked"]) for result in harness.results()] == [("ok", True)] * 4, (
        done.stdout
    )


def test_without_pytorch_the_rest_is_timed_and_said_to_be_unchecked(torchless):
    done = torchless.run("tiny.json", "--with", "plumb,torch")
    assert done.returncode == 0
    ours, *theirs = torchless.results()
    assert (ours["status"], ours["checked"]) == ("ok", False)
    assert [result["status"] for result in theirs] == ["unavailable"] * 2
    assert "cannot import torch" in theirs[0]["reason"]
    for report in (done.stdout, torchless.page()):
        assert "Nothing was checked" in report


def test_shared_options_apply(torchless):
    options = "--device cpu --precision fp32 --kernels library --threads 1 --batch-size 3 --with plumb"
    assert torchless.run("tiny.json", *options.split(), "mlp-mnist").returncode == 0
    assert [(result["workload"], result["stack"], result["batch"]) for result in torchless.results()] == [
        ("tiny", "plumb-library", 3),
        ("mlp-mnist", "plumb-library", 3),
    ]
    assert torchless.document()["threads"] == 1


def test_the_thread_count_follows_cpu_affinity(torchless):
    one_core = [min(os.sched_getaffinity(0))]
    process = torchless.start(
        "tiny.json", "--with", "plumb", preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    stdout, _ = process.communicate()
    assert "1 thread," in stdout
    assert torchless.document()["threads"] == 1


def test_names_stay_text(torchless):
    name = "<script>alert(1)</script> [bold] :smile: {{7*7}} ../x"
    torchless.write_workload(name=name)
    done = torchless.run("tiny.json", "--with", "plumb")
    assert done.returncode == 0
    assert name in done.stdout
    assert html.escape(name) in torchless.page()
    assert "<script" not in torchless.page()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--device tpu", "cuda:N"),
        ("--device cuda:999", "GPU"),
        ("--precision fp8", "mixed-bf16"),
        ("--with plumb,caffe", "'caffe'"),
        ("--threads 0", "--threads"),
        ("--window nan", "--window"),
        ("--out tiny.json", "tiny.json"),
        ("--colour", "--colour"),
        ("absent.json", "absent.json"),
        ("tiny.json tiny.json", "'tiny'"),
    ],
)
def test_a_wrong_call_gets_one_message(harness, arguments, cause):
    done = harness.run(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    (message,) = done.stderr.splitlines()
    assert cause in message


def test_a_missing_dependency_gets_one_message(harness):
    harness.hide("jinja2")
    done = harness.run()
    assert done.returncode == 2
    (message,) = done.stderr.splitlines()
    assert "jinja2" in message
    assert "pip install -r" in message
