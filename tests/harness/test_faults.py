"""Stacks that are wrong, crash or hang, and comparisons that are stopped."""

import signal

import pytest

from harness.processes import has_ended, restore_signals, wait_until
from plumb_harness.environments import ENVIRONMENT_OF, interpreter

WITH_FAULTY = ("--with", "faulty.json,plumb")
LSTM = {"input": [4, 3], "layers": [{"type": "lstm", "hidden": 3}]}
TWO_VARIANTS = [{"name": "one"}, {"name": "two"}]


def fault_found(harness, *options, status="failed", workload="tiny.json"):
    """Checks that the other stack went on, and returns the faulty one's result."""
    done = harness.run(workload, *WITH_FAULTY, *options)
    faulty, sound = harness.results()
    assert (done.returncode, faulty["status"], sound["status"]) == (1, status, "ok"), done.stdout
    assert "step_ms" not in faulty
    assert faulty["reason"] in " ".join(done.stdout.split())
    return faulty


def start_until_hung(harness, *arguments):
    process = harness.start(*arguments, preexec_fn=restore_signals)
    wait_until(lambda: (harness.folder / "hanging").exists() or process.poll() is not None)
    assert process.returncode is None, process.communicate()
    return process


def assert_nothing_is_left(harness):
    hanging = harness.folder / "hanging"
    pids = hanging.read_text().split()
    wait_until(lambda: all(map(has_ended, pids)) and not harness.litter())
    hanging.unlink()


def interrupt(harness, *arguments, number=signal.SIGINT):
    process = start_until_hung(harness, *arguments)
    process.send_signal(number)
    _, stderr = process.communicate()
    assert (process.returncode, stderr.splitlines()[-1]) == (130, "plumb compare: interrupted")
    assert_nothing_is_left(harness)


@pytest.mark.parametrize(
    ("fault", "model", "reason"),
    [
        ("larger_epsilon", {}, "in the optimiser alone, 5 gradients of about 1e-10 moved 0.weight"),
        ("epsilon_before_bias_correction", {}, "in the optimiser alone, 5 gradients of about 1e-10 moved"),
        ("swapped_gates", LSTM, "in the model, output is off"),
        ("asymmetric_padding", {}, "in the smooth twin, output is off"),
    ],
)
def test_another_convention_in_pytorch_is_a_mismatch(harness, fault, model, reason):
    harness.write_workload(**model)
    harness.plant("pytorch", fault, script="faulty_framework.py")
    result = fault_found(harness, status="mismatch")
    assert result["reason"].startswith(reason)
    assert not result["samples"]


def test_a_gradient_one_percent_off_is_a_mismatch(harness):
    harness.plant("gradient")
    assert "grad.head.bias is off" in fault_found(harness, status="mismatch")["reason"]


def test_jax_without_its_wait_is_caught(torchless, missing_stack):
    if not (python := interpreter(ENVIRONMENT_OF["jax"])).exists():
        missing_stack("JAX is not installed")
    torchless.plant("jax", "missing_wait", script="faulty_framework.py", python=python)
    result = fault_found(torchless, "--window", "0.3", workload="mlp-complex")
    assert "stops its clock without waiting for the device" in result["reason"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("early-clock", "stops its clock without waiting for the device"),
        ("early-answer", "answers without waiting for the device: steps that it gave"),
        ("no-work", "its steps take no time"),
    ],
)
def test_a_runner_that_does_not_wait_is_caught(torchless, fault, reason):
    torchless.plant(fault)
    assert reason in fault_found(torchless, "--window", "0.3", "--windows", "1")["reason"]


def test_the_gate_waits_for_the_loss_scale(harness):
    done = harness.run("tiny.json", "--with", harness.plant("overflow"), "--precision", "mixed-fp16")
    assert harness.results("status", "checked") == [("ok", True)], done.stdout


def test_a_model_without_gradients_passes_nothing(harness):
    dead_end = [{"type": "linear", "features": 1}, {"type": "layer_norm"}]
    harness.write_workload(input=[5], layers=[*dead_end, {"type": "linear", "features": 2}])
    assert harness.run("tiny.json", "--with", "plumb").returncode == 1
    ((status, reason),) = harness.results("status", "reason")
    assert status == "failed"
    assert "no gradient reaches layer 0" in reason


@pytest.mark.parametrize("moment", ["hello", "time", "infer"])
def test_a_crash_is_recorded_with_its_log(torchless, moment):
    torchless.plant("crash", moment)
    result = fault_found(torchless, "--measure", "latency", "--processes", "2")
    assert result["reason"].endswith(f"when memory runs out (SIGKILL) during `{moment}`")
    assert "<b>last words</b>" in result["log"]
    assert "&lt;b&gt;last words" in torchless.page()
    assert len(torchless.results()[1]["samples"]["latency_ms"]) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("chatter", "Welcome!"),
        ("refuse", "out of memory"),
        ("threads", "on 2 threads, not 1"),
        ("diverge", "non-finite"),
        ("skip", "steps in a row"),
    ],
)
def test_a_runner_that_breaks_the_rules_fails(torchless, fault, cause):
    torchless.plant(fault)
    assert cause in fault_found(torchless)["reason"]


def test_a_runner_that_hangs_beside_another_is_ended(torchless):
    torchless.plant("hang", "infer")
    assert (
        "did not answer `infer`" in fault_found(torchless, "--measure", "latency", "--timeout", "5")["reason"]
    )
    assert_nothing_is_left(torchless)


@pytest.mark.parametrize(("stage", "moment"), [("trial", "time"), ("gate", "step")])
def test_an_interrupt_before_the_timing_gives_no_verdict(harness, stage, moment):
    harness.plant("hang", moment, tuned=TWO_VARIANTS if stage == "trial" else TWO_VARIANTS[:1])
    interrupt(harness, "tiny.json", *WITH_FAULTY)
    assert harness.results() == []


def test_an_interrupt_of_the_reference_gives_no_verdict(torchless):
    hang = "open('pid', 'w').write(str(os.getpid())); os.rename('pid', 'hanging'); signal.pause()"
    (torchless.folder / "hidden/torch.py").write_text(f"import os, signal; {hang}")
    interrupt(torchless, "tiny.json", "--with", "plumb", number=signal.SIGHUP)
    assert torchless.results() == []


def test_a_harness_that_is_killed_leaves_nothing_behind(torchless):
    torchless.plant("hang", "time")
    process = start_until_hung(torchless, "tiny.json", *WITH_FAULTY)
    process.kill()
    process.communicate()
    assert_nothing_is_left(torchless)


def test_an_interrupted_run_keeps_what_was_measured_and_resumes(torchless):
    torchless.plant("hang", "infer:mlp-mnist")
    arguments = ("tiny.json", "mlp-mnist", *WITH_FAULTY, "--measure", "latency")
    interrupt(torchless, *arguments, number=signal.SIGTERM)
    before = torchless.results()
    assert [(r["status"], r["complete"]) for r in before] == [("ok", True)] * 2 + [("ok", False)] * 2
    assert "mlp-mnist" in torchless.page()

    (torchless.folder / "mended").touch()
    assert "resuming" in torchless.run(*arguments).stderr
    assert torchless.results()[:2] == before[:2]
    assert torchless.results("workload", "complete")[2:] == [("mlp-mnist", True)] * 2
    assert torchless.document()["runs"][0]["finished"]


@pytest.mark.parametrize("change", ["--fresh", "--batch-size=5"])
def test_another_plan_does_not_resume_and_loses_nothing(torchless, change):
    torchless.plant("hang", "predict")
    interrupt(torchless, "tiny.json", *WITH_FAULTY)
    earlier = (torchless.folder / "out/results.json").read_text()
    (torchless.folder / "mended").touch()
    assert "resuming" not in torchless.run("tiny.json", *WITH_FAULTY, change).stderr
    assert (torchless.folder / "out/earlier/1/results.json").read_text() == earlier


def test_two_comparisons_cannot_share_a_folder(torchless):
    torchless.plant("hang", "hello")
    first = start_until_hung(torchless, "tiny.json", *WITH_FAULTY)
    second = torchless.run("tiny.json", "--with", "plumb")
    first.terminate()
    first.communicate()
    assert second.returncode == 2
    assert "another comparison is writing to out" in second.stderr


def test_what_a_runner_caches_does_not_reach_the_next_comparison(torchless):
    script = '[ ! -e "$TMPDIR/half" ] || exit 9; : >"$TMPDIR/half"; exec "$0" runner "$@"'
    torchless.write("caching.json", {"command": ["sh", "-c", script, "{plumb}"]})
    for _ in range(2):
        torchless.run("tiny.json", "--with", "caching.json")
        assert torchless.results("status") == [("ok",)]
