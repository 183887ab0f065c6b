"""How tensors and times become verdicts."""

from types import SimpleNamespace

import numpy as np
import pytest

from plumb_harness import summary, timing
from plumb_harness.compare.agreement import differences
from plumb_harness.compare.gate import SMOOTH
from plumb_harness.results import Result
from plumb_harness.compare.runner import Window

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


@pytest.mark.parametrize(
    ("skips", "milliseconds"),
    [([0], 250), ([2], 500), ([4, 4, 3], 3000)],
    ids=["none", "some", "whole windows"],
)
def test_skipped_steps_take_time_and_do_not_count(monkeypatch, skips, milliseconds):
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)
    windows = (Window(1.0, skipped, "") for skipped in skips)
    runner = SimpleNamespace(time=lambda _: next(windows))
    assert timing.milliseconds_per_update(runner, 4) == (milliseconds, sum(skips))


def timed(plumb, default, tuned):
    times = {("plumb", "tuned"): plumb, ("torch", "default"): default, ("torch", "tuned"): tuned}
    return [
        Result("w", *key, 8, status="ok" if ms else "failed", samples_ms=[ms]) for key, ms in times.items()
    ]


@pytest.mark.parametrize(
    ("times", "answer", "standings"),
    [
        (
            (10, 40, 20),
            "plumb (tuned) is 2.00× as fast as torch (tuned), 10.0 against 20.0",
            "fastest|4.00× slower|2.00× slower",
        ),
        (
            (10, 15, 20),
            "plumb (tuned) is 1.50× as fast as torch (default)",
            "fastest|1.50× slower|2.00× slower",
        ),
        (
            (30, 40, 20),
            "torch (tuned) is 1.50× as fast as plumb (tuned)",
            "1.50× slower|2.00× slower|fastest",
        ),
        ((10, 40, 10.9), "plumb (tuned) ties with torch (tuned)", "tie|4.00× slower|tie"),
        ((10, None, None), "plumb (tuned) takes 10.0 ms a step.", "fastest|failed|failed"),
        ((None, None, None), "nothing was timed.", "failed|failed|failed"),
    ],
)
def test_plumb_is_set_against_the_best_of_the_rest(times, answer, standings):
    results = timed(*times)
    assert summary.answer(results).startswith(answer)
    assert [summary.standing(result, results) for result in results] == standings.split("|")
