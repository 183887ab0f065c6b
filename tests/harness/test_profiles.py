"""`plumb compare --profile`, the trials of inference, and what a run keeps of its origin."""

import json
import sys
from pathlib import Path

import pytest

from plumb_harness.compare.profiles import LayerSizes, Turn, profile_of
from plumb_harness.compare.runner import KernelRow

# `slow` has over 100 times the products of all the others together.
PLANTED = [
    {"type": "linear", "name": "stem", "features": 1024},
    {"type": "linear", "name": "slow", "features": 1024},
    {"type": "tanh"},
    {"type": "linear", "name": "head", "features": 2},
]


def by_place(profile):
    return {(row.layer, row.phase): row.ms for row in profile}


def test_a_planted_slow_layer_is_the_first_row(harness):
    harness.write_workload(input=[4], layers=PLANTED, batch=256, optimizer={"type": "sgd", "lr": 1e-3})
    options = ["--with", "plumb,torch", "--settings", "default", "--python", sys.executable, "--profile"]
    done = harness.run("tiny.json", *options)
    assert done.returncode == 0, done.stdout
    for (profile,) in harness.results("profile"):
        first, *_ = (row for row in profile if row["layer"] != "(between kernels)")
        assert first["layer"] == "slow"
        assert [row["ms"] for row in profile] == sorted((row["ms"] for row in profile), reverse=True)
        flops = {(row["layer"], row["phase"]): row["flops"] for row in profile}
        product = 2 * 256 * 1024 * 1024
        assert [flops["slow", phase] for phase in ("forward", "backward", "update")] == [
            product,
            2 * product,
            0,
        ]
        assert {("stem", "forward"), ("head", "backward"), ("head", "update")} <= flops.keys()
    assert "slow" in done.stdout
    assert "slow" in harness.page()


def test_rows_are_shares_of_the_step_and_the_rest_lies_between_kernels():
    def turn(slowness):
        rows = [("a", "forward", 2, 1), ("a", "backward", 3, 2), ("(optimizer)", "update", 1, 1)]
        return Turn(
            [KernelRow(layer, phase, ms * slowness, n) for layer, phase, ms, n in rows], 10 * slowness
        )

    disturbed = Turn([KernelRow("a", "forward", 500)], 10)
    sizes = LayerSizes({("a", "forward"): 7}, {"a": 30, "b": 10})
    profile = profile_of([turn(1), disturbed, turn(2), turn(3), turn(1)], step_ms=20, sizes=sizes)
    assert by_place(profile) == pytest.approx(
        {
            ("a", "forward"): 4,
            ("a", "backward"): 6,
            ("a", "update"): 1.5,
            ("b", "update"): 0.5,
            ("(between kernels)", "forward"): 2,
            ("(between kernels)", "backward"): 4,
            ("(between kernels)", "update"): 2,
        }
    )
    assert [row.flops for row in profile if row.flops] == [7]


def test_kernels_that_outlast_the_step_are_not_scaled_to_fit():
    profile = profile_of([Turn([KernelRow("a", "forward", 15)], 10)], step_ms=10, sizes=LayerSizes())
    assert by_place(profile) == {("a", "forward"): 15}


def test_a_runner_that_crashes_in_its_profile_keeps_its_times(torchless):
    torchless.plant("crash", "profile")
    done = torchless.run("tiny.json", "--with", "faulty.json", "--profile", "--measure", "latency")
    (result,) = torchless.results()
    assert (done.returncode, result["profile"], len(result["samples"]["latency_ms"])) == (0, [], 1)
    assert "during `profile`" in result["profile_failure"]


def slowed(name, **milliseconds):
    return {"name": name, "options": {"delay": milliseconds}}


def test_inference_and_latency_have_trials_of_their_own(harness):
    tuned = [
        slowed("trains", infer=30, latency=30),
        slowed("streams", time=30, latency=30),
        slowed("answers", time=30, infer=30) | {"environment": {"FLAVOUR": "mint"}},
    ]
    harness.plant("none", tuned=tuned)
    assert harness.run("tiny.json", "--with", "faulty.json", "--measure", "inference,latency").returncode == 0
    (result,) = harness.results()
    assert result["variant"] == "trains"
    choices = result["inference_choices"]
    assert {kind: choice["variant"] for kind, choice in choices.items()} == {
        "inference": "streams",
        "latency": "answers",
    }
    assert all(len(choice["trial"]) == 3 for choice in choices.values())
    assert [choice["description"].split()[-1] for choice in choices.values()] == ["plain", "mint"]


def test_a_wrong_variant_that_wins_inference_is_shown_and_not_timed(harness):
    wrong = {"name": "wrong", "options": {"delay": {"time": 30}, "negate": True}}
    harness.plant("none", tuned=[slowed("right", infer=30), wrong])
    assert harness.run("tiny.json", "--with", "faulty.json", "--measure", "inference").returncode == 0
    choice = harness.results()[0]["inference_choices"]["inference"]
    assert choice["variant"] == "right"
    assert choice["trial"]["wrong"].startswith("in evaluation mode, output is off")


def test_a_wrong_variant_that_wins_training_gives_way_to_the_next(harness):
    harness.plant("none", tuned=[{"name": "wrong", "options": {"negate": True}}, slowed("right", time=30)])
    assert harness.run("tiny.json", "--with", "faulty.json").returncode == 0
    (result,) = harness.results()
    assert (result["variant"], result["checked"]) == ("right", True)
    assert result["trial"]["wrong"].startswith("in evaluation mode, output is off")


def test_each_change_has_its_gain_or_its_failure(torchless):
    variant = {"name": "all", "options": {"delay": {"time": 30}}, "environment": {"FLAVOUR": "mint"}}
    torchless.plant("needs-flavour", tuned=[variant])
    assert torchless.run("tiny.json", "--with", "faulty.json", "--profile").returncode == 0
    delay, flavour = torchless.results()[0]["changes"]
    # The delay is planted, and is a loss.
    assert delay["gain"] < 1
    assert (flavour["environment"], flavour["gain"]) == ({"FLAVOUR": "mint"}, None)
    assert "no flavour" in flavour["failure"]


def test_a_run_names_its_build_and_keeps_copies_that_repeat_it(torchless):
    torchless.write_workload(name="../tiny")
    study = torchless.write("grid.json", {"workloads": ["tiny.json"], "stacks": ["plumb-library"]})
    torchless.run("--study", study)
    (run,) = torchless.document()["runs"]
    assert run["device_description"] == f"{run['hardware']['processor']}, {run['build']['instruction set']}"
    assert run["build"].keys() == {"plumb", "commit", "instruction set", "BLAS"}
    assert run["copies"] == ["provenance/___tiny.json", "provenance/grid.json"]
    out = torchless.folder / "out"
    assert (out / "provenance/grid.json").read_bytes() == (torchless.folder / study).read_bytes()

    assert torchless.run("out/provenance/___tiny.json", "--with", "plumb").returncode == 0
    assert torchless.results("workload") == [("../tiny",)]
    first, second = (
        json.loads((folder / run["copies"][0]).read_text()) for folder in (out / "earlier/1", out)
    )
    assert first == second


def test_an_old_blas_kernel_is_flagged(torchless):
    torchless.environment["OPENBLAS_CORETYPE"] = "Nehalem"
    done = torchless.run("tiny.json", "--with", "plumb,plumb-library")
    if torchless.document()["runs"][0]["build"]["instruction set"] not in ("AVX2", "AVX-512"):
        pytest.skip("those kernels are not old for this processor")
    (tuned,), (library,) = torchless.results("cautions")
    assert not tuned
    assert "OpenBLAS runs its kernels for Nehalem" in library[0]
    assert "OPENBLAS_CORETYPE" in done.stdout


def test_the_example_runner_passes_the_gate_and_is_timed(harness):
    stack = Path(__file__).parents[2] / "examples/numpy_stack.json"
    options = ["--with", str(stack), "--measure", "inference,latency", "--profile"]
    done = harness.run("mlp-mnist", "tiny.json", *options)
    assert harness.results("status", "checked") == [("ok", True), ("unavailable", False)], done.stdout
    assert harness.results()[0]["profile_failure"] == "this runner has no `profile`"
