"""The order in which a cell's runners are started, timed and stopped."""

from types import SimpleNamespace

import pytest

from plumb_harness.compare import suite, timed_rounds
from plumb_harness.compare.benchmark import Benchmark, TimingRules
from plumb_harness.compare.tuning import Tuning
from plumb_harness.errors import StackError
from plumb_harness.results import Result
from plumb_harness.variants import Variant


@pytest.fixture
def events(monkeypatch):
    """Runs two rounds of two windows. `+a` starts stack a, `a` times a window of it, and `-a` stops it."""

    def run(free_bytes, failing=None):
        log = []

        def noting(sign):
            def action(benchmark, **_):
                log.append(sign + benchmark.result.stack)
                benchmark.peak_bytes = 1
                if log[-1] == failing:
                    raise StackError("broken")

            return action

        for method, sign in (("start", "+"), ("time_training", ""), ("stop", "-")):
            monkeypatch.setattr(Benchmark, method, noting(sign))
        for method in ("warm_up", "finish_training", "compile_prediction", "check_drained"):
            monkeypatch.setattr(Benchmark, method, lambda *_, **__: None)
        monkeypatch.setattr(suite, "available_memory", lambda _: free_bytes)
        monkeypatch.setattr(timed_rounds, "measure_ceiling", lambda *_: (1, 1))

        rules = TimingRules(processes=2, windows=2, window_seconds=1)
        launcher = SimpleNamespace(device="cpu", threads=1, stopped=False)
        results = (Result("", "w", "fp32", 1, 1, stack, "default") for stack in "abc")
        benchmarks = [Benchmark(Tuning(result, (), [Variant("only")], launcher), rules) for result in results]
        plan = SimpleNamespace(plumb=None, device="cpu", rules=rules, inference_kinds=[], profiles=False)
        timed_rounds.time_rounds(
            suite.Suite(benchmarks, launcher, print), plan, SimpleNamespace(timed=None, least_rows=1)
        )
        return " ".join(log)

    return run


def test_those_that_fit_in_half_the_free_memory_take_turns(events):
    assert events(free_bytes=4) == "+a +b a b b a -a -b +c c c -c +b +c b c c b -b -c +a a a -a"


def test_one_that_fails_to_start_makes_room_for_the_next(events):
    assert events(free_bytes=4, failing="+b") == "+a +b -b +c a c c a -a -c +c +a c a a c -c -a"
