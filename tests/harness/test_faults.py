"""Stacks that are wrong, crash or hang."""

import signal

import pytest

from harness.processes import has_ended, wait_until

BOTH_PLUMBS = ("tiny.json", "--with", "plumb,plumb-library")


def assert_hung_processes_end(harness):
    pids = (harness.folder / "hanging").read_text().split()
    assert len(pids) == 2
    wait_until(lambda: all(map(has_ended, pids)))


def failure_of_plumb(harness, *options):
    """Checks that the other stack went on, and returns the faulty one's result."""
    done = harness.run(*BOTH_PLUMBS, *options)
    faulty, sound = harness.results()
    assert (done.returncode, sound["status"]) == (1, "ok")
    assert "step_ms" not in faulty
    assert "Traceback" not in done.stderr
    assert faulty["reason"] in done.stdout
    return faulty


def test_a_gradient_one_percent_off_is_a_mismatch(harness):
    harness.plant("gradient")
    result = failure_of_plumb(harness)
    assert (result["status"], result["samples_ms"]) == ("mismatch", [])
    assert "grad.head.bias" in result["reason"]


def test_the_check_waits_for_the_loss_scale(harness):
    harness.plant("overflow")
    harness.run("tiny.json", "--with", "plumb", "--precision", "mixed-fp16")
    (result,) = harness.results()
    assert (result["status"], result["checked"]) == ("ok", True), result["reason"]


def test_a_model_without_gradients_passes_nothing(harness):
    dead_end = [{"type": "dropout", "rate": 0}, {"type": "linear", "features": 1}, {"type": "layer_norm"}]
    harness.write_workload(input=[5], layers=[*dead_end, {"type": "linear", "features": 2}])
    assert harness.run("tiny.json", "--with", "plumb").returncode == 1
    (result,) = harness.results()
    assert result["status"] == "failed"
    assert "no gradient reaches layer 1" in result["reason"]


def test_a_crash_is_recorded_with_its_log(torchless):
    torchless.plant("crash")
    result = failure_of_plumb(torchless)
    assert result["status"] == "failed"
    assert "signal" in result["reason"]
    assert "<b>last words</b>" in result["log"]
    assert "&lt;b&gt;last words" in torchless.page()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("chatter", "Welcome!"),
        ("refuse", "out of memory"),
        ("threads", "threads"),
        ("diverge", "non-finite"),
        ("skip", "steps in a row"),
    ],
)
def test_a_runner_that_breaks_the_rules_fails(torchless, fault, cause):
    torchless.plant(fault)
    result = failure_of_plumb(torchless)
    assert result["status"] == "failed"
    assert cause in result["reason"]


def test_a_hung_runner_is_ended(torchless):
    torchless.plant("hang")
    result = failure_of_plumb(torchless, "--timeout", "5")
    assert result["status"] == "failed"
    assert "did not answer `time`" in result["reason"]
    assert_hung_processes_end(torchless)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process(torchless, number):
    torchless.plant("hang")
    # A job that a shell started in the background would pass on an ignored Ctrl-C.
    process = torchless.start(*BOTH_PLUMBS, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    wait_until((torchless.folder / "hanging").exists)
    process.send_signal(number)
    _, stderr = process.communicate()
    assert (process.returncode, stderr.splitlines()[-1]) == (130, "plumb compare: interrupted")
    assert_hung_processes_end(torchless)
