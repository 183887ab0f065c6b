"""How tensors and windows become verdicts. The clocks and meters here are made up."""

import itertools
import os
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness.processes import wait_until
from plumb_harness.compare import timing
from plumb_harness.compare.agreement import differences, statistics_differences
from plumb_harness.compare.benchmark import Benchmark, TimingRules
from plumb_harness.compare.gate import SMOOTH
from plumb_harness.compare.machine import Usage
from plumb_harness.compare.process import Process
from plumb_harness.compare.runner import Greeting, Loaded, Window
from plumb_harness.compare.tuning import Tuning
from plumb_harness.errors import StackError
from plumb_harness.results import Result
from plumb_harness.variants import Variant

EXPECTED = {"output": np.ones(4), "grad.a.weight": np.ones(4), "grad.a.bias": np.zeros(4), "loss": np.ones(3)}


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"output": np.array([1, 1, np.nan, 1])}, "output is off by nan"),
        ({"output": np.ones((4, 1))}, "output has shape [4, 1], not [4]"),
        ({"grad.a.weight": np.zeros(4)}, "grad.a.weight is off"),
        ({"grad.a.bias": np.full(4, 2e-3)}, "grad.a.bias is off"),
        ({"loss": np.array([1, 1, 1.02])}, "loss is off"),
        ({"loss": None}, "loss is missing"),
    ],
)
def test_a_wrong_tensor_is_named(changes, verdict):
    actual = {name: values for name, values in (EXPECTED | changes).items() if values is not None}
    (found,) = differences(actual, EXPECTED, SMOOTH)
    assert found.startswith(verdict)


def test_rounding_is_no_difference_even_in_a_gradient_of_zero():
    assert not list(differences({name: values + 1e-6 for name, values in EXPECTED.items()}, EXPECTED, SMOOTH))


def test_a_biased_running_variance_passes_only_as_a_departure():
    expected = {"a.running_mean": np.zeros(4), "a.running_var": np.ones(4)}
    actual = expected | {"a.running_var": np.full(4, 0.99)}
    (found,) = statistics_differences(actual, expected, SMOOTH, with_variance=True)
    assert found.startswith("a.running_var is off")
    assert not list(statistics_differences(actual, expected, SMOOTH, with_variance=False))


class Machine:
    """One core, on which a runner takes the given windows, each with some seconds of others' work."""

    cores = (0,)

    def __init__(self, monkeypatch, windows, others=()):
        self._windows, self._others = iter(windows), iter(others)
        self._own = self._busy = 0
        self.group = SimpleNamespace(
            usage=lambda: Usage(self._own, 0), is_running=lambda: False, peak_bytes=int
        )
        monkeypatch.setattr(timing, "busy_seconds", lambda _: self._busy)

    def time(self, steps):
        window = next(self._windows)
        window = window(steps) if callable(window) else window
        other = next(self._others, 0)
        self._own += window.wall_seconds - other
        self._busy += window.wall_seconds
        return window

    def failure(self, what):
        return StackError(what)


@pytest.mark.parametrize(
    ("skips", "milliseconds"),
    [([0], 250), ([2], 500), ([4, 4, 3], 3000)],
    ids=["none", "some", "whole windows"],
)
def test_skipped_steps_take_time_and_do_not_count(monkeypatch, skips, milliseconds):
    machine = Machine(monkeypatch, [Window(1, 1, skipped) for skipped in skips])
    sample, _ = timing.take_sample(machine, machine.time, 4)
    assert (sample.milliseconds, sample.window.skipped_steps) == (milliseconds, sum(skips))


@pytest.mark.parametrize(
    ("others", "milliseconds", "repeats", "busy"),
    [([0.05], 1050, 0, False), ([1, 0], 1000, 1, False), ([2, 1, 3], 2000, 2, True)],
    ids=["quiet", "busy once", "busy throughout"],
)
def test_a_busy_window_is_repeated(monkeypatch, others, milliseconds, repeats, busy):
    machine = Machine(monkeypatch, [Window(1 + other, 1 + other) for other in others], others)
    sample, thrown_away = timing.take_sample(machine, machine.time, 1)
    assert (sample.milliseconds, thrown_away, sample.busy) == (milliseconds, repeats, busy)


def test_a_late_reply_is_a_missing_wait_only_if_it_recurs_and_has_no_large_output(monkeypatch):
    late = Window(1, 2)
    machine = Machine(monkeypatch, [late, Window(3, 3), *[late] * 4])
    assert timing.take_sample(machine, machine.time, 1)[0].milliseconds == 3000
    assert timing.take_sample(machine, machine.time, 1, reading=1)[0].milliseconds == 1000
    with pytest.raises(StackError, match="without waiting for the device"):
        timing.take_sample(machine, machine.time, 1)


def steady(step_seconds):
    return lambda steps: Window(steps * step_seconds, steps * step_seconds)


@pytest.mark.parametrize(("step_seconds", "steps"), [(2**-10, 1024), (0.5, 4), (2, 2), (60, 1)])
def test_a_window_is_filled_and_stretches_a_little_for_slow_steps(step_seconds, steps):
    assert timing.steps_for(steady(step_seconds), window_seconds=1) == steps


def test_a_second_compilation_does_not_leave_the_windows_short(monkeypatch):
    machine = Machine(monkeypatch, itertools.chain([Window(9, 9)] * 2, itertools.repeat(steady(2**-10))))
    requested = []
    runner = SimpleNamespace(
        process=machine,
        load=lambda *_: Loaded("", {}, None),
        time=lambda steps: requested.append(steps) or machine.time(steps),
    )
    launcher = SimpleNamespace(start=lambda *_: (runner, Greeting(1, {}, "", "", False)))
    result = Result("run", "workload", "fp32", 8, 1, "stack", "default")
    benchmark = Benchmark(
        Tuning(result, (), [Variant("only")], launcher), TimingRules(1, 1, window_seconds=1)
    )
    benchmark.start(model=None, timed=True)
    benchmark.warm_up()
    benchmark.time_training()
    assert requested[-1] == 1024


def test_a_runner_that_never_stops_spinning_is_paused_until_its_next_request():
    script = "import os\nspin = os.fork() == 0\nwhile True: spin or print(input() or os.getpid(), flush=True)"
    with closing(Process([sys.executable, "-c", script], {}, os.sched_getaffinity(0), 120)) as process:
        pid = int(process.exchange("", "hello"))
        timing.settle(process)
        wait_until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
        assert int(process.exchange("", "hello")) == pid
